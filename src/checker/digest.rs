//! The two digests of a run of objects.

use xxhash_rust::xxh3::Xxh3Default;

use crate::store::KeyValue;

/// FNV-1, 64 bits: multiply, then xor. The `fnv` crate is FNV-1a, which does the reverse.
struct Fnv1(u64);

impl Default for Fnv1 {
    fn default() -> Self {
        Self(0xcbf2_9ce4_8422_2325)
    }
}

impl Fnv1 {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |hash, &byte| {
            hash.wrapping_mul(0x0100_0000_01b3) ^ u64::from(byte)
        });
    }
}

#[derive(Default)]
pub struct Digests {
    names: Fnv1,
    values: Xxh3Default,
    pub items: usize,
}

impl Digests {
    /// `path` is the key within its resource: `namespace/name`, or `name`.
    pub fn add(&mut self, path: &[u8], namespaced: bool, kv: &KeyValue) {
        self.items += 1;
        let empty_namespace: &[u8] = if namespaced { b"" } else { b"/" };
        for part in [
            empty_namespace,
            path,
            b"/",
            itoa::Buffer::new().format(kv.mod_revision.0).as_bytes(),
        ] {
            self.names.write(part);
        }
        for number in [
            kv.key.len() as i64,
            kv.value.len() as i64,
            kv.create_revision.0,
            kv.version,
            kv.lease,
        ] {
            self.values.update(&number.to_be_bytes());
        }
        self.values.update(&kv.key);
        self.values.update(&kv.value);
    }

    /// kube-apiserver's digest, spelt as in its log: each item's `namespace/name/resourceVersion`.
    pub fn of_names(&self) -> String {
        format!("{:x}", self.names.0)
    }

    /// Covers what that one does not: the values, and the rest of what etcd keeps for a key.
    pub fn of_values(&self) -> String {
        format!("{:032x}", self.values.digest128())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Revision;

    fn digests(namespaced: bool, items: &[(&str, i64, &'static str)]) -> Digests {
        let mut digests = Digests::default();
        for &(path, revision, value) in items {
            let kv = KeyValue {
                mod_revision: Revision(revision),
                value: value.into(),
                ..KeyValue::default()
            };
            digests.add(path.as_bytes(), namespaced, &kv);
        }
        digests
    }

    #[test]
    fn the_digest_of_names_is_the_one_that_kube_apiserver_logs() {
        let pods = [
            ("a/host", 242, ""),
            ("shop/web-1", 240, ""),
            ("shop/web-2", 241, ""),
        ];
        assert_eq!(digests(true, &pods).of_names(), "edaad29691918668");
        assert_eq!(
            digests(false, &[("extra", 283, ""), ("kubernetes", 12, "")]).of_names(),
            "d28c2988a3dc9739"
        );
        assert_eq!(digests(true, &[]).of_names(), "cbf29ce484222325");
    }

    #[test]
    fn only_the_digest_of_values_sees_a_changed_value() {
        let (one, other) = (
            digests(true, &[("a/b", 7, "one")]),
            digests(true, &[("a/b", 7, "two")]),
        );
        assert_eq!(one.of_names(), other.of_names());
        assert_ne!(one.of_values(), other.of_values());
    }
}
