//! Small objects in the form that kube-apiserver stores, for tests that need only etcd.
//!
//! They lack the defaults that kube-apiserver adds, so compare its answers on objects of its own.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use prost::encoding;

/// 2026-01-05T10:00:00Z.
const CREATED: i64 = 1_767_607_200;

#[derive(Clone, Copy, Debug)]
enum Kind {
    ConfigMap,
    Pod,
}

/// A ConfigMap or a Pod. Store it with [`Etcd::store`](crate::Etcd::store).
#[derive(Clone, Debug)]
pub struct Object {
    kind: Kind,
    namespace: String,
    name: String,
    labels: BTreeMap<String, String>,
    node: String,
    payload: Option<String>,
}

impl Object {
    /// An empty ConfigMap.
    pub fn config_map(namespace: &str, name: &str) -> Self {
        Self {
            kind: Kind::ConfigMap,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            labels: BTreeMap::new(),
            node: String::new(),
            payload: None,
        }
    }

    /// A running Pod with one container.
    pub fn pod(namespace: &str, name: &str) -> Self {
        Self {
            kind: Kind::Pod,
            ..Self::config_map(namespace, name)
        }
    }

    /// Sets a label.
    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.to_owned(), value.to_owned());
        self
    }

    /// Sets a Pod's `spec.nodeName`.
    pub fn node(mut self, node: &str) -> Self {
        assert!(matches!(self.kind, Kind::Pod), "only a Pod has a node");
        self.node = node.to_owned();
        self
    }

    /// Sets a ConfigMap's `data.payload`, or a Pod's annotation `payload`.
    pub fn payload(mut self, text: &str) -> Self {
        self.payload = Some(text.to_owned());
        self
    }

    /// Sets a payload of this many bytes.
    pub fn size(self, bytes: usize) -> Self {
        self.payload(&"x".repeat(bytes))
    }

    /// Its key in etcd.
    pub fn key(&self) -> String {
        format!(
            "/registry/{}/{}/{}",
            self.resource(),
            self.namespace,
            self.name
        )
    }

    /// Its path in the API.
    pub fn path(&self) -> String {
        format!(
            "/api/v1/namespaces/{}/{}/{}",
            self.namespace,
            self.resource(),
            self.name
        )
    }

    /// Its value in etcd.
    pub fn value(&self) -> Vec<u8> {
        let payload = || self.payload.iter().map(|text| ("payload", text));
        let mut created = Vec::new();
        encoding::int64::encode(1, &CREATED, &mut created);
        let mut metadata = [
            field(1, &self.name),
            field(3, &self.namespace),
            field(5, self.uid()),
            field(8, created),
            map(11, &self.labels),
        ]
        .concat();
        let (kind, rest) = match self.kind {
            Kind::ConfigMap => ("ConfigMap", map(2, payload())),
            Kind::Pod => {
                metadata.extend(map(12, payload()));
                // With every default, as kube-apiserver would store it.
                let container = [
                    field(1, "main"),
                    field(2, "registry.example/main"),
                    field(13, "/dev/termination-log"),
                    field(14, "Always"),
                    field(20, "File"),
                ];
                let mut spec = [field(2, container.concat()), field(3, "Always")].concat();
                encoding::int64::encode(4, &30, &mut spec);
                spec.extend([field(6, "ClusterFirst"), field(10, &self.node)].concat());
                spec.extend([field(14, ""), field(19, "default-scheduler")].concat());
                encoding::bool::encode(30, &true, &mut spec);
                (
                    "Pod",
                    [field(2, spec), field(3, field(1, "Running"))].concat(),
                )
            }
        };
        let type_meta = [field(1, "v1"), field(2, kind)].concat();
        let raw = [field(1, metadata), rest].concat();
        [
            b"k8s\0".to_vec(),
            field(1, type_meta),
            field(2, raw),
            field(3, ""),
            field(4, ""),
        ]
        .concat()
    }

    /// kube-apiserver takes an object with no uid for one that does not exist.
    fn uid(&self) -> String {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(self.key());
        format!("00000000-0000-4000-8000-{:012x}", hash >> 16)
    }

    fn resource(&self) -> &'static str {
        match self.kind {
            Kind::ConfigMap => "configmaps",
            Kind::Pod => "pods",
        }
    }
}

fn field(number: u32, content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoded = Vec::new();
    encoding::bytes::encode(number, &content.as_ref().to_vec(), &mut encoded);
    encoded
}

fn map<K: AsRef<[u8]>, V: AsRef<[u8]>>(
    number: u32,
    entries: impl IntoIterator<Item = (K, V)>,
) -> Vec<u8> {
    let entry = |(key, value)| field(number, [field(1, key), field(2, value)].concat());
    entries.into_iter().flat_map(entry).collect()
}
