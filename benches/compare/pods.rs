//! The benchmark's pods, and the check that both servers answer with them alike.
//!
//! kube-apiserver stores one pod of each shape. Their bytes are then copied straight into etcd, which
//! takes seconds rather than minutes. The copies of a shape form workloads of 100, 20, 5 or 1 pods,
//! each with its own image, settings and owner, and each pod has its own ids, addresses and times.
//! Pod `i` is `load-<i % 100>/web-<i>`, on `node-<i / 50>`, labelled `app=app-<i % 200>`.

use std::ops::Range;

use bytes::Bytes;
use fastrand::Rng;
use jiff::Timestamp;
use memchr::memmem;
use prost::Message;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use support::{ApiServer, Etcd, PROTOBUF};

use crate::bench::{Bench, Server};
use crate::shapes::{self, Blank, NAME, NAMESPACE, SHAPES, STARTED};

/// The path that lists them.
pub const ALL: &str = "/api/v1/pods";
/// Both lists are held at once, and a large cluster's kube-apiserver leaves little memory for that.
const MOST_COMPARED: u32 = 20_000;

/// The namespace and the name of a pod.
pub fn name(index: u32) -> (String, String) {
    (
        format!("load-{:03}", index % 100),
        format!("web-{index:07}"),
    )
}

/// A running pod of each shape, as kube-apiserver stored it.
pub struct Template(Vec<Stored>);

struct Stored {
    value: Vec<u8>,
    uid: String,
    created: String,
    blanks: Vec<Blank>,
}

impl Template {
    /// Has kube-apiserver store each pod, and takes it out of etcd again.
    pub async fn store(api: &ApiServer, etcd: &Etcd) -> Self {
        let namespace = json!({"metadata": {"name": NAMESPACE}});
        api.create("/api/v1/namespaces", namespace).await;
        let pods = format!("/api/v1/namespaces/{NAMESPACE}/pods");
        let key = format!("/registry/pods/{NAMESPACE}/{NAME}");
        let mut stored = Vec::new();
        for shape in (0..SHAPES).map(shapes::shape) {
            let path = format!("{pods}?fieldManager=kube-controller-manager");
            let pod = api.create(&path, shape.pod).await;
            let path = format!("{pods}/{NAME}/status?fieldManager=kubelet");
            api.patch(&path, shape.status).await;
            let text = |name| pod["metadata"][name].as_str().expect(name).to_owned();
            let kv = etcd.get(key.as_str()).await.expect("the stored pod");
            stored.push(Stored {
                value: kv.value().to_vec(),
                uid: text("uid"),
                created: text("creationTimestamp"),
                blanks: shape.blanks,
            });
            etcd.delete(key.clone()).await;
        }
        Self(stored)
    }

    /// Writes these pods straight into `etcd`.
    pub async fn fill(&self, etcd: &Etcd, pods: Range<u32>) {
        etcd.put_all(pods.map(|index| self.copy(index))).await;
    }

    /// The size of `count` pods.
    pub fn bytes(&self, count: u32) -> usize {
        let shapes = self.0.iter().cycle().take(count as usize);
        shapes.map(|shape| shape.value.len()).sum()
    }

    /// The key and the value of a pod.
    pub fn copy(&self, index: u32) -> (String, Vec<u8>) {
        let (shape, (namespace, name)) = (&self.0[(index % SHAPES) as usize], name(index));
        let key = format!("/registry/pods/{namespace}/{name}");
        let workload = index / SHAPES / [100, 20, 5, 1][index as usize % 4];
        let mut shared = Rng::with_seed(u64::from(workload + 1) << 32 | u64::from(index % SHAPES));
        let mut own = Rng::with_seed(index.into());
        let address =
            |net, host: u32| format!("10.{net}.{}.{}", 100 + host / 150 % 150, 100 + host % 150);
        let tag = format!(
            "v{}.{:02}.{}",
            shared.u8(1..9),
            shared.u8(..100),
            shared.u8(..10)
        );
        let mut value = shape.value.clone();
        for (old, new) in [
            (NAMESPACE, namespace),
            (NAME, name),
            (shapes::APP, format!("app-{:03}", index % SHAPES)),
            (shapes::NODE, format!("node-{:05}", index / 50)),
            (
                shapes::TOKEN_VOLUME,
                format!("kube-api-access-{}", hex(&mut own, 5)),
            ),
            (shapes::TAG, tag),
            (shapes::POD_IP, address(244, index)),
            (shapes::HOST_IP, address(100, index / 50)),
            (shapes::OWNER, uid(&mut shared)),
            (&shape.uid, uid(&mut own)),
        ] {
            replace(&mut value, old, new);
        }
        for Blank { text, is_shared } in &shape.blanks {
            let random = if *is_shared { &mut shared } else { &mut own };
            replace(&mut value, text, hex(random, text.len()));
        }
        move_back(&mut value, STARTED, own.u64(..3_000_000));
        (key, value)
    }

    /// The same, but created between a day and a month ago.
    pub fn old_copy(&self, index: u32) -> (String, Vec<u8>) {
        let (key, mut value) = self.copy(index);
        let age = Rng::with_seed(index.into()).u64(86_400..2_600_000);
        move_back(&mut value, &self.0[(index % SHAPES) as usize].created, age);
        (key, value)
    }
}

/// `new` is as long as `old`, which keeps the protobuf valid.
fn replace(value: &mut [u8], old: impl AsRef<[u8]>, new: impl AsRef<[u8]>) {
    let old = old.as_ref();
    for start in Vec::from_iter(memmem::find_iter(value, old)) {
        value[start..start + old.len()].copy_from_slice(new.as_ref());
    }
}

fn move_back(value: &mut [u8], time: &str, seconds: u64) {
    let time = time.parse::<Timestamp>().expect("a time").as_second() as u64;
    replace(
        value,
        time.encode_to_vec(),
        (time - seconds).encode_to_vec(),
    );
}

fn hex(random: &mut Rng, len: usize) -> String {
    (0..len).map(|_| random.digit(16)).collect()
}

fn uid(random: &mut Rng) -> String {
    [8, 4, 4, 4, 12].map(|len| hex(random, len)).join("-")
}

/// Fails unless both servers list the same pods, and enough of them: as JSON values, and as protobuf bytes.
pub async fn compare(bench: &Bench, sidecar: &Server) {
    let path = match bench.pods > MOST_COMPARED {
        true => format!("{ALL}?limit={MOST_COMPARED}"),
        false => ALL.to_owned(),
    };
    let lists = async |media| {
        let theirs = bench.apiserver.http.accept(media).get(&path).await;
        let ours = sidecar.http.accept(media).get(&path).await;
        [theirs.success().body, ours.success().body]
    };
    let bodies = lists("application/json").await;
    assert_same(
        bench,
        "JSON",
        bodies.each_ref().map(|body| json_items(body)),
    );
    assert_same(bench, "protobuf", lists(PROTOBUF).await.map(protobuf_items));
}

fn assert_same<T: PartialEq + std::fmt::Debug>(
    bench: &Bench,
    format: &str,
    [theirs, ours]: [impl ExactSizeIterator<Item = T>; 2],
) {
    assert_eq!(
        [theirs.len(), ours.len()],
        [bench.pods.min(MOST_COMPARED) as usize; 2],
        "pods listed as {format}"
    );
    for (index, (theirs, ours)) in theirs.zip(ours).enumerate() {
        assert_eq!(
            theirs, ours,
            "kube-apiserver's and watchcache's {format} item {index}"
        );
    }
}

/// Parses one item at a time: a tree of the whole list would take gigabytes.
fn json_items(body: &[u8]) -> impl ExactSizeIterator<Item = Value> {
    #[derive(Deserialize)]
    struct List<'a> {
        #[serde(borrow)]
        items: Vec<&'a RawValue>,
    }
    let list: List = serde_json::from_slice(body).expect("a JSON list");
    list.items
        .into_iter()
        .map(|item| serde_json::from_str(item.get()).expect("a JSON item"))
}

fn protobuf_items(body: Bytes) -> impl ExactSizeIterator<Item = Bytes> {
    #[derive(Message)]
    struct Envelope {
        #[prost(message, required, tag = "2")]
        list: List,
    }
    #[derive(Message)]
    struct List {
        #[prost(bytes = "bytes", repeated, tag = "2")]
        items: Vec<Bytes>,
    }
    assert!(body.starts_with(b"k8s\0"), "the list is not protobuf");
    Envelope::decode(body.slice(4..))
        .expect("a protobuf list")
        .list
        .items
        .into_iter()
}
