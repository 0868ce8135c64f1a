//! etcd's data model: keys, ranges of keys, revisions and values.

use std::fmt;
use std::ops::{Bound, Deref};

use bytes::Bytes;
use etcd_client::proto::PbKeyValue;
use triomphe::ThinArc;

/// A point in etcd's history. Kubernetes calls it a resourceVersion.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Revision(pub i64);

impl Revision {
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Any bytes, ordered as etcd orders them. Displayed with everything but printable text escaped.
///
/// It is one word, because the index holds a copy for each label of each object.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(ThinArc<(), u8>);

impl Key {
    pub fn new(bytes: impl AsRef<[u8]>) -> Self {
        Self(ThinArc::from_header_and_slice((), bytes.as_ref()))
    }

    pub fn join(&self, suffix: impl AsRef<[u8]>) -> Self {
        Self::new([self, suffix.as_ref()].concat())
    }

    /// The least key greater than this one.
    pub fn successor(&self) -> Self {
        self.join([0])
    }
}

impl Deref for Key {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0.slice
    }
}

impl Default for Key {
    fn default() -> Self {
        Self::new([])
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.utf8_chunks().try_for_each(|chunk| {
            write!(
                f,
                "{}{}",
                chunk.valid().escape_debug(),
                chunk.invalid().escape_ascii()
            )
        })
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{self}\"")
    }
}

/// The keys from `start` up to, but without, `end`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeyRange {
    pub start: Key,
    /// `None` runs to the end of the keyspace.
    pub end: Option<Key>,
}

impl KeyRange {
    pub fn single(key: Key) -> Self {
        Self {
            end: Some(key.successor()),
            start: key,
        }
    }

    pub fn prefix(prefix: Key) -> Self {
        let end = prefix.iter().rposition(|&byte| byte < 0xff).map(|last| {
            let mut end = prefix[..=last].to_vec();
            end[last] += 1;
            Key::new(end)
        });
        Self { start: prefix, end }
    }

    pub fn is_single(&self) -> bool {
        self.end
            .as_ref()
            .is_some_and(|end| end.split_last() == Some((&0, &self.start)))
    }

    pub fn is_empty(&self) -> bool {
        !self.contains(&self.start)
    }

    pub fn contains(&self, key: &Key) -> bool {
        *key >= self.start && self.end.as_ref().is_none_or(|end| key < end)
    }

    /// The part of the range at or after `start`.
    pub fn starting_at(&self, start: Key) -> Self {
        Self {
            start: start.max(self.start.clone()),
            end: self.end.clone(),
        }
    }

    /// The part of the range after `key`.
    pub fn after(&self, key: &Key) -> Self {
        self.starting_at(key.successor())
    }

    /// What is left of the range without `holes`, in order.
    pub fn without(&self, mut holes: Vec<Self>) -> Vec<Self> {
        holes.sort_by(|a, b| a.start.cmp(&b.start));
        let mut parts = Vec::new();
        let mut rest = Some(self.clone());
        for hole in holes {
            let Some(current) = rest else { break };
            let end = current.end.clone().into_iter().chain([hole.start]).min();
            parts.push(Self {
                start: current.start.clone(),
                end,
            });
            rest = hole.end.map(|end| current.starting_at(end));
        }
        parts.extend(rest);
        parts.retain(|part| !part.is_empty());
        parts
    }

    /// Bounds for an ordered map. They never cross, even when the range is empty.
    pub fn bounds(&self) -> (Bound<Key>, Bound<Key>) {
        let end = self.end.as_ref().map(|end| end.max(&self.start).clone());
        (
            Bound::Included(self.start.clone()),
            end.map_or(Bound::Unbounded, Bound::Excluded),
        )
    }

    /// `key` and `range_end` as etcd spells them, where a lone NUL means no bound.
    pub fn to_wire(&self) -> (Vec<u8>, Vec<u8>) {
        let start = if self.start.is_empty() {
            vec![0]
        } else {
            self.start.to_vec()
        };
        let end = match &self.end {
            _ if self.is_single() => Vec::new(),
            Some(end) => end.to_vec(),
            None => vec![0],
        };
        (start, end)
    }
}

/// One stored value. It owns its allocation, so it keeps no page of a list alive.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct KeyValue {
    pub key: Key,
    pub value: Bytes,
    pub create_revision: Revision,
    pub mod_revision: Revision,
    pub version: i64,
    pub lease: i64,
}

impl KeyValue {
    pub fn size(&self) -> usize {
        self.key.len() + self.value.len()
    }
}

impl From<PbKeyValue> for KeyValue {
    fn from(kv: PbKeyValue) -> Self {
        Self {
            key: Key::new(kv.key),
            value: kv.value.into_boxed_slice().into(),
            create_revision: Revision(kv.create_revision),
            mod_revision: Revision(kv.mod_revision),
            version: kv.version,
            lease: kv.lease,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prefix(text: &str) -> KeyRange {
        KeyRange::prefix(Key::new(text))
    }

    #[test]
    fn a_prefix_holds_exactly_the_keys_that_start_with_it() {
        let range = prefix("/pods/");
        assert!(range.contains(&Key::new(b"/pods/\xff\xff")));
        assert!(!range.contains(&Key::new("/pods0")));
        assert!(!range.contains(&Key::new("/podtemplates/a")));
        assert_eq!(
            KeyRange::prefix(Key::new(b"a\xff")).end,
            Some(Key::new("b"))
        );
        assert_eq!(prefix("").end, None);
    }

    #[test]
    fn holes_may_nest_and_lie_outside() {
        let parts = prefix("/r/").without(vec![
            prefix("/r/b/x/"),
            prefix("/z"),
            prefix("/r/b/"),
            prefix("/a"),
        ]);
        let span = |start, end| KeyRange {
            start: Key::new(start),
            end: Some(Key::new(end)),
        };
        assert_eq!(parts, [span("/r/", "/r/b/"), span("/r/b0", "/r0")]);
    }

    #[test]
    fn keys_are_ordered_by_their_bytes_whatever_their_lengths() {
        assert!(["", "a", "a\0", "aaa", "b"].map(Key::new).is_sorted());
    }

    #[test]
    fn a_displayed_key_is_plain_text() {
        assert_eq!(
            Key::new(b"/a\n\x1b[0m\xff\xc3\xa9").to_string(),
            r"/a\n\u{1b}[0m\xffé"
        );
    }
}
