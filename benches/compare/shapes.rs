//! The 200 kinds of pod that the benchmark copies, as their owners and their kubelets write them.
//!
//! What differs between the copies is a placeholder here, of the length that it will have.

use fastrand::Rng;
use serde_json::{Map, Value, json};

pub const SHAPES: u32 = 200;

pub const NAMESPACE: &str = "load-zzz";
pub const NAME: &str = "web-zzzzzzz";
pub const APP: &str = "app-zzz";
pub const NODE: &str = "node-zzzzz";
pub const TOKEN_VOLUME: &str = "kube-api-access-zzzzz";
pub const TAG: &str = "v9.99.9";
pub const OWNER: &str = "eeeeeeee-eeee-4eee-8eee-eeeeeeeeeeee";
pub const POD_IP: &str = "10.244.199.199";
pub const HOST_IP: &str = "10.100.199.199";
pub const STARTED: &str = "2026-01-05T10:00:00Z";

const WORDS: &str = "account alert archive basket broker catalog checkout cluster consumer coupon \
    deadline delivery domain email engine event fraud ingest invoice issuer journal label loader \
    locale member notify partner payment policy profile quota ranking refund replica review \
    scheduler shard signer supply ticket upload user wallet webhook window zone";

/// Stands for random hexadecimal digits.
pub struct Blank {
    pub text: String,
    /// Whether the pods of one workload have the same.
    pub is_shared: bool,
}

pub struct Shape {
    pub pod: Value,
    pub status: Value,
    pub blanks: Vec<Blank>,
}

struct Maker {
    random: Rng,
    blanks: Vec<Blank>,
}

impl Maker {
    fn words(&mut self, count: usize) -> Vec<&'static str> {
        let mut words = Vec::from_iter(WORDS.split_whitespace());
        self.random.shuffle(&mut words);
        words[..count].to_vec()
    }

    fn word(&mut self) -> &'static str {
        self.words(1)[0]
    }

    fn blank(&mut self, len: usize, is_shared: bool) -> String {
        let text = format!("{:q<len$}", format!("q{:03}", self.blanks.len()));
        self.blanks.push(Blank {
            text: text.clone(),
            is_shared,
        });
        text
    }

    fn setting(&mut self, index: usize) -> Value {
        let len = self.random.usize(8..33);
        let value = match self.random.u8(..10) {
            ..3 => self.blank(len, true),
            _ => self.words(2).join("."),
        };
        let name = format!("{}_{index}", self.words(2).join("_").to_uppercase());
        json!({"name": name, "value": value})
    }

    fn container(&mut self, name: &str) -> Value {
        let port = self.random.u16(3000..9999);
        let (args, settings) = (self.random.usize(..7), self.random.usize(2..24));
        let arg = |_| format!("--{}={}", self.words(2).join("-"), self.random.u16(..5000));
        let args = Vec::from_iter((0..args).map(arg));
        let mut container = json!({
            "name": name,
            "image": format!("registry.example/{}/{name}:{TAG}", self.word()),
            "args": args,
            "env": Vec::from_iter((0..settings).map(|index| self.setting(index))),
            "ports": [{"name": format!("port-{port}"), "containerPort": port}],
            "resources": {"requests": {
                "cpu": format!("{}m", self.random.u16(1..20) * 50),
                "memory": format!("{}Mi", self.random.u16(1..15) * 64),
            }},
            "volumeMounts": [
                {"name": "config", "mountPath": format!("/etc/{name}")},
                {"name": TOKEN_VOLUME, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"},
            ],
        });
        let check = json!({"path": format!("/{}/healthz", self.word()), "port": port});
        let probe = json!({"httpGet": check, "periodSeconds": self.random.u8(5..30)});
        for kind in ["livenessProbe", "readinessProbe"] {
            if self.random.u8(..10) < 7 {
                container[kind] = probe.clone();
            }
        }
        container
    }

    fn container_status(&mut self, container: &Value) -> Value {
        let image = container["image"].as_str().expect("an image");
        let repository = image.trim_end_matches(TAG).trim_end_matches(':');
        json!({
            "name": container["name"], "ready": true, "started": true, "restartCount": 0,
            "image": image,
            "imageID": format!("{repository}@sha256:{}", self.blank(64, true)),
            "containerID": format!("containerd://{}", self.blank(64, false)),
            "state": {"running": {"startedAt": STARTED}},
        })
    }
}

pub fn shape(number: u32) -> Shape {
    let mut maker = Maker {
        random: Rng::with_seed(number.into()),
        blanks: Vec::new(),
    };
    let names = maker.words([1, 1, 2, 2, 3][number as usize / 4 % 5]);
    let containers = Vec::from_iter(names.iter().map(|name| maker.container(name)));
    let hash = maker.blank(10, true);
    let mut labels = Map::new();
    for key in maker.words(number as usize % 6) {
        labels.insert(format!("example.com/{key}"), maker.word().into());
    }
    labels.insert("app".into(), APP.into());
    labels.insert("pod-template-hash".into(), hash.clone().into());
    let pod = json!({
        "metadata": {
            "name": NAME,
            "labels": labels,
            "annotations": {"shop.example/change": "change-0000000", "checksum/config": maker.blank(64, true)},
            "ownerReferences": [{
                "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("web-{hash}"),
                "uid": OWNER, "controller": true,
            }],
        },
        "spec": {
            "nodeName": NODE,
            "serviceAccountName": names[0],
            "containers": containers,
            "volumes": [
                {"name": "config", "configMap": {"name": format!("{}-config", names[0])}},
                {"name": TOKEN_VOLUME, "projected": {"sources": [
                    {"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}},
                    {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
                ]}},
            ],
        },
    });
    let conditions = [
        "PodReadyToStartContainers",
        "Initialized",
        "Ready",
        "ContainersReady",
        "PodScheduled",
    ]
    .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": STARTED}));
    let statuses = Vec::from_iter(containers.iter().map(|each| maker.container_status(each)));
    let status = json!({"status": {
        "phase": "Running", "hostIP": HOST_IP, "podIP": POD_IP, "startTime": STARTED,
        "conditions": conditions, "containerStatuses": statuses,
    }});
    Shape {
        pod,
        status,
        blanks: maker.blanks,
    }
}
