//! Stored objects of every built-in kind and version, made from a seed, with optional fields left
//! out at random. They are not valid: kube-apiserver does not validate what it reads.

mod words;

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use prost::encoding::{WireType, encode_key, encode_varint};

use self::words::{BULKY, DEFINITIONS, KINDS, QUANTITIES, WORDS};

const SCHEMA: &str = include_str!("../../src/codec/schema.txt");
/// Long enough ago that no age in a table ticks.
const TIME: u64 = 1_400_000_000;

/// The seed that the tests use unless told another.
pub const SEED: u64 = 1;
/// The releases that seeded objects are read on, with their `--feature-gates`. Between them, each
/// gate that decides a default is both on and off.
pub const SEEDED_RUNS: [(u32, &str); 4] = [
    (
        32,
        "DynamicResourceAllocation=true,PodLevelResources=true,AnyVolumeDataSource=false",
    ),
    (
        33,
        "DynamicResourceAllocation=true,PodLevelResources=true,JobPodReplacementPolicy=false",
    ),
    (34, ""),
    (
        34,
        "AllAlpha=false,ImageVolume=true,MaxUnavailableStatefulSet=1,PodLevelResources=false,SELinuxMountReadWriteOncePod=false,ClusterTrustBundle=true,PodCertificateRequest=true,StorageVersionMigrator=true",
    ),
];

/// A key and its value.
pub struct Seeded {
    /// Such as `Pod`.
    pub kind: &'static str,
    /// Under `/registry/`.
    pub key: String,
    /// As kube-apiserver would store it.
    pub value: Vec<u8>,
}

/// Objects in every stored version that Kubernetes 1.`minor` can read, with only the fields that
/// it knows. Names are like `seeded-v1-0.test`, since an APIService needs a dot.
pub fn seeded(minor: u32, seed: u64) -> Vec<Seeded> {
    let schema = parse(minor);
    let mut all = Vec::new();
    for (kind, folder, count, versions) in KINDS {
        for (api_version, _) in versions
            .iter()
            .filter(|(_, releases)| releases.contains(&minor))
        {
            for n in 0..*count {
                let name = format!(
                    "seeded-{}-{n}.test",
                    api_version.rsplit('/').next().unwrap()
                );
                let mut hasher = DefaultHasher::new();
                (seed, kind, &name).hash(&mut hasher);
                let namespace = if folder.ends_with("/seeded") {
                    "seeded"
                } else {
                    ""
                };
                let mut maker = Maker {
                    schema: &schema,
                    is_small: n > count / 10,
                    state: hasher.finish() | 1,
                    identity: Some([name.clone(), namespace.to_owned()]),
                };
                let body = maker.message(&format!("{api_version}.{kind}"));
                let type_meta = [bytes(1, api_version), bytes(2, kind)].concat();
                let value = [b"k8s\0".to_vec(), bytes(1, type_meta), bytes(2, body)].concat();
                let key = format!("/registry/{folder}/{name}");
                all.push(Seeded { kind, key, value });
            }
        }
    }
    all.extend(DEFINITIONS.iter().map(|(name, json)| Seeded {
        kind: "CustomResourceDefinition",
        key: format!("/registry/apiextensions.k8s.io/customresourcedefinitions/{name}"),
        value: json.replace("NAME", name).into(),
    }));
    all
}

#[derive(Default)]
struct Message {
    /// The number, name and type of each field.
    fields: Vec<(u32, &'static str, &'static str)>,
    retired: Vec<u32>,
}

fn parse(minor: u32) -> HashMap<String, Message> {
    let (mut schema, mut current) = (HashMap::<_, Message>::new(), String::new());
    let is_known = |flag: &&str| {
        let span = flag
            .strip_prefix("releases=")
            .and_then(|span| span.split_once('-'));
        span.is_none_or(|(first, last)| {
            (first.parse().unwrap_or(0)..=last.parse().unwrap_or(99)).contains(&minor)
        })
    };
    for line in SCHEMA.lines().filter(|line| !line.starts_with('#')) {
        let message = schema.entry(current.clone()).or_default();
        match Vec::from_iter(line.split_whitespace())[..] {
            [_, api_version, name] if !line.starts_with(' ') => {
                current = format!("{api_version}.{name}");
                schema.entry(current.clone()).or_default();
            }
            ["retired", ref numbers @ ..] => {
                message.retired = numbers.iter().map(|n| n.parse().unwrap()).collect()
            }
            [number, name, ty, ref flags @ ..] if flags.iter().all(is_known) => {
                message.fields.push((number.parse().unwrap(), name, ty));
                message.fields.sort();
            }
            _ => {}
        }
    }
    schema
}

struct Maker<'a> {
    schema: &'a HashMap<String, Message>,
    /// Whether the [`BULKY`] fields are left out. They would be most of the cost of every test.
    is_small: bool,
    state: u64,
    /// The name and namespace, until the first metadata takes them.
    identity: Option<[String; 2]>,
}

impl Maker<'_> {
    /// Xorshift, so that a seed means the same objects whatever crates are in use.
    fn below(&mut self, bound: usize) -> usize {
        self.state ^= self.state << 13;
        self.state ^= self.state >> 7;
        self.state ^= self.state << 17;
        (self.state >> 16) as usize % bound
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn message(&mut self, full_name: &str) -> Vec<u8> {
        let (message, name) = (
            &self.schema[full_name],
            full_name.rsplit('.').next().unwrap(),
        );
        let identity = self.identity.take_if(|_| name == "ObjectMeta");
        // Some messages are bare and some nearly full, since defaults depend on either.
        let (percent, mut out) = (self.pick(&[0, 30, 50, 50, 80]), Vec::new());
        for &(number, field, ty) in &message.fields {
            let words = words(name, field);
            let is_set = self.below(100) < percent || words::ALWAYS.contains(&(name, field));
            if let (Some([name, namespace]), 1 | 3) = (&identity, number) {
                out.extend(bytes(number, if number == 1 { name } else { namespace }));
            } else if words.is_some_and(<[_]>::is_empty)
                || (self.is_small && BULKY.contains(&field))
            {
                continue;
            } else if let Some(ty) = ty.strip_prefix("{}") {
                let mut keys = words.unwrap_or(&["a", "b"]).to_vec();
                keys.retain(|_| is_set && self.below(2) == 0);
                keys.sort_unstable();
                for key in keys {
                    let value = self.value(2, ty, self::words(field, key));
                    out.extend(bytes(number, [bytes(1, key), value].concat()));
                }
            } else if let Some(ty) = ty.strip_prefix("[]") {
                for _ in 0..usize::from(is_set) * (1 + self.below(2)) {
                    out.extend(self.value(number, ty, words));
                }
            } else if is_set
                || (self.schema.contains_key(ty) && self.below(20) > 0)
                || ty.ends_with(".ObjectMeta")
                || ty == "quantity"
            {
                out.extend(self.value(number, ty.trim_start_matches('*'), words));
            } else if ty == "string" && self.below(2) == 0 {
                out.extend(bytes(number, ""));
            }
        }
        if self.below(2) == 0 {
            out.extend(message.retired.iter().flat_map(|&number| bytes(number, "")));
        }
        out
    }

    fn value(&mut self, number: u32, ty: &str, words: Option<&'static [&'static str]>) -> Vec<u8> {
        match ty {
            "string" | "bytes" => bytes(number, self.pick(words.unwrap_or(&["a", "b", "c"]))),
            "bool" => integer(number, self.pick(&[0, 1, 1])),
            "int32" | "int64" => integer(
                number,
                self.pick(words.unwrap_or(&["0", "2", "7"]))
                    .parse()
                    .unwrap(),
            ),
            "time" | "microtime" => bytes(number, integer(1, TIME as i64)),
            "quantity" => bytes(number, bytes(1, self.pick(words.unwrap_or(QUANTITIES)))),
            "json" => bytes(number, bytes(1, r#"{"f:b":{},"f:a":{}}"#)),
            "intorstring" if words.is_some() => {
                let text = self.value(3, "string", words);
                bytes(number, [integer(1, 1), text].concat())
            }
            "intorstring" => {
                let (is_text, value, text) =
                    self.pick(&[(0, 0, ""), (0, 80, ""), (1, 0, ""), (1, 0, "a")]);
                bytes(
                    number,
                    [integer(1, is_text), integer(2, value), bytes(3, text)].concat(),
                )
            }
            message => bytes(number, self.message(message)),
        }
    }
}

fn words(holder: &str, field: &str) -> Option<&'static [&'static str]> {
    let row = WORDS
        .iter()
        .find(|(end, name, _)| holder.ends_with(end) && *name == field);
    row.map(|(.., words)| *words)
}

fn bytes(number: u32, payload: impl AsRef<[u8]>) -> Vec<u8> {
    let mut out = Vec::new();
    encode_key(number, WireType::LengthDelimited, &mut out);
    encode_varint(payload.as_ref().len() as u64, &mut out);
    out.extend(payload.as_ref());
    out
}

fn integer(number: u32, value: i64) -> Vec<u8> {
    let mut out = Vec::new();
    prost::encoding::int64::encode(number, &value, &mut out);
    out
}
