//! What `etcdctl get -w json` prints: any number of keys, each with its value in base64.

use anyhow::{Context, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Deserializer, Value, json};

use crate::cli::list::{self, List};
use crate::cli::terminal::{Data, Terminal, printable};
use crate::codec;
use crate::proto::v1::Storage;

/// etcdctl leaves out whatever is zero or empty.
#[derive(Deserialize)]
struct Reply {
    #[serde(rename = "header")]
    _header: IgnoredAny,
    #[serde(default)]
    kvs: Vec<KeyValue>,
    #[serde(default)]
    more: bool,
}

#[derive(Deserialize)]
struct KeyValue {
    key: String,
    create_revision: i64,
    mod_revision: i64,
    version: i64,
    #[serde(default)]
    value: String,
}

/// Whether it begins with a reply. A stored object may have a `header` too, but it has a `kind`.
pub fn is_reply(text: &str) -> bool {
    #[derive(Deserialize)]
    struct Marks {
        header: Option<IgnoredAny>,
        kind: Option<IgnoredAny>,
    }
    let first = Deserializer::from_str(text).into_iter::<Marks>().next();
    matches!(first, Some(Ok(marks)) if marks.header.is_some() && marks.kind.is_none())
}

/// Prints the keys of all replies as one list. A value that cannot be decoded keeps its place, with
/// an `error` instead of an `object`, and fails the command once the list is whole.
pub fn print(text: &str, terminal: &mut Terminal) -> anyhow::Result<()> {
    let replies = Deserializer::from_str(text).into_iter::<Reply>();
    let replies = replies.collect::<Result<Vec<_>, _>>();
    let replies = replies.context("cannot read this as the output of etcdctl get -w json")?;
    let (mut list, mut keys, mut faults) = (List::new(Data::Json), 0, Vec::new());
    for pair in replies.iter().flat_map(|reply| &reply.kvs) {
        let (stored, value) = pair.open()?;
        let mut item = json!({"storage": list::storage(&stored)});
        match object(&value) {
            Ok(object) => item["object"] = object,
            Err(fault) => {
                item["error"] = fault.to_string().into();
                faults.push(format!("{}: {fault}", printable(&stored.key)));
            }
        }
        list.item(&item, terminal)?;
        keys += 1;
    }
    // A reply's header has etcd's latest revision, even when --rev asked for another.
    list.end("", terminal);
    terminal.flush();
    if replies.iter().any(|reply| reply.more) {
        eprintln!("warning: etcd has more keys than --limit let through");
    } else if keys == 0 {
        eprintln!("No keys found");
    }
    let (failed, causes) = (faults.len(), faults.join("\n"));
    ensure!(
        failed == 0,
        "cannot decode {failed} of {keys} values:\n{causes}"
    );
    Ok(())
}

impl KeyValue {
    fn open(&self) -> anyhow::Result<(Storage, Vec<u8>)> {
        let key = BASE64_STANDARD.decode(&self.key);
        let key = key.with_context(|| format!("the key {:?} is not base64", self.key))?;
        let key = String::from_utf8_lossy(&key).into_owned();
        let value = BASE64_STANDARD.decode(&self.value);
        let value = value.with_context(|| format!("the value of {key:?} is not base64"))?;
        let stored = Storage {
            key,
            create_revision: self.create_revision,
            mod_revision: self.mod_revision,
            version: self.version,
            size: value.len() as i64,
        };
        Ok((stored, value))
    }
}

fn object(value: &[u8]) -> anyhow::Result<Value> {
    ensure!(
        !value.is_empty(),
        "the value is empty, or --keys-only left it out"
    );
    Ok(codec::parse(&codec::decode(value)?)?)
}
