//! One resource, paged through on both sides at once, so that little of it is ever in memory.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::apiserver::{Cluster, Listable, Page, text};
use super::fields::{Field, Ignore, differences};
use crate::client::{self, At, Client, ErrorKind, Key, ListOptions, Query};
use crate::codec::{self, DecodeError};

pub const PAGE: u32 = 500;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// One side will not serve the resource.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Expired(String),
    #[error("{0}")]
    Failed(String),
}

impl From<client::Error> for Fault {
    fn from(error: client::Error) -> Self {
        let said = format!("watchcache: {error}");
        match error.kind() {
            ErrorKind::Denied | ErrorKind::NotFound => Self::Refused(said),
            ErrorKind::Unservable if said.ends_with(&DecodeError::Encrypted.to_string()) => {
                Self::Refused(said)
            }
            ErrorKind::Expired => Self::Expired(said),
            _ => Self::Failed(said),
        }
    }
}

#[derive(Serialize)]
pub struct Compared {
    pub resource: String,
    pub revision: i64,
    pub objects: usize,
    pub differing: Vec<Differing>,
    /// For each ignored path, the objects in which it hid a difference.
    #[serde(skip)]
    pub ignored: Vec<usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Differing {
    pub key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only_in: Option<Side>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<Field>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Apiserver,
    Watchcache,
}

/// Compares at the revision of kube-apiserver's own list: a sidecar that lags must not choose, and
/// another resource's revision may be that of another etcd. After a compaction it starts over, once.
pub async fn compare(
    cluster: &Cluster,
    client: &Client,
    resource: &Listable,
    ignore: &[Ignore],
) -> Result<Compared, Fault> {
    match attempt(cluster, client, resource, ignore).await {
        Err(Fault::Expired(_)) => attempt(cluster, client, resource, ignore).await,
        outcome => outcome,
    }
}

/// kube-apiserver's first page, and its revision. If both sides read one etcd, that revision lies
/// between those of the sidecar's consistent reads before and after it.
async fn first_page(
    cluster: &Cluster,
    client: &Client,
    resource: &Listable,
    query: &Query,
) -> Result<(Page, i64), Fault> {
    let latest = async || {
        let options = ListOptions::default().limit(1);
        let list = client.list::<Box<RawValue>>(query, &options).await;
        list.map(|list| list.revision)
    };
    let before = latest().await?;
    let page = cluster.page(resource, "").await?;
    let at: Result<i64, _> = page.metadata.resource_version.parse();
    let at = at.map_err(|_| Fault::Failed("kube-apiserver: its list has no revision".into()))?;
    if at < before || (at > before && at > latest().await?) {
        return Err(Fault::Failed(format!(
            "kube-apiserver keeps it in another etcd, which is at revision {at} where watchcache's is at {before}; \
             give watchcache the --etcd-servers and --etcd-servers-overrides of kube-apiserver"
        )));
    }
    Ok((page, at))
}

async fn attempt(
    cluster: &Cluster,
    client: &Client,
    resource: &Listable,
    ignore: &[Ignore],
) -> Result<Compared, Fault> {
    let query = Query::new(&resource.group, &resource.plural).version(&resource.version);
    let (first, at) = first_page(cluster, client, resource, &query).await?;
    let mut pairs = Pairs {
        unpaired: BTreeMap::new(),
        is_secret: resource.name() == "secrets",
        ignore,
        compared: Compared {
            resource: resource.name(),
            revision: at,
            objects: 0,
            differing: Vec::new(),
            ignored: vec![0; ignore.len()],
        },
    };
    let mut theirs = Some(first);
    let mut ours = Some(ListOptions::default().at(At::Exact(at)).limit(PAGE));
    while theirs.is_some() || ours.is_some() {
        if let Some(page) = theirs.take() {
            for object in page.items.unwrap_or_default() {
                pairs.add(Side::Apiserver, object);
            }
            let token = page.metadata.r#continue;
            if !token.is_empty() {
                theirs = Some(cluster.page(resource, &token).await?);
            }
        }
        if let Some(options) = ours.take() {
            let page = match client
                .list::<Box<RawValue>>(&query, &options)
                .await
                .map_err(Fault::from)
            {
                // One encrypted object must not hide the differences found before it.
                Err(Fault::Refused(_)) if !pairs.compared.differing.is_empty() => {
                    return Ok(pairs.compared);
                }
                page => page?,
            };
            for object in page.items {
                let tree = codec::parse(object.get().as_bytes());
                let failed = |error| Fault::Failed(format!("watchcache: {error}"));
                pairs.add(Side::Watchcache, tree.map_err(failed)?);
            }
            ours = page
                .continue_token
                .map(|token| options.continue_from(token));
        }
    }
    Ok(pairs.finish())
}

struct Pairs<'a> {
    unpaired: BTreeMap<Key, (Side, Value)>,
    is_secret: bool,
    ignore: &'a [Ignore],
    compared: Compared,
}

impl Pairs<'_> {
    fn add(&mut self, side: Side, object: Value) {
        let metadata = &object["metadata"];
        let key = Key::new(text(&metadata["namespace"]), text(&metadata["name"]));
        let (theirs, mut ours) = match (self.unpaired.remove(&key), side) {
            (Some((Side::Watchcache, ours)), Side::Apiserver) => (object, ours),
            (Some((Side::Apiserver, theirs)), Side::Watchcache) => (theirs, object),
            (twin, _) => {
                if twin.is_some() {
                    self.record(&key, Some(side), Vec::new());
                }
                self.unpaired.insert(key, (side, object));
                return;
            }
        };
        // In a list of a built-in kind, only the list says what its items are.
        if let Some(members) = ours
            .as_object_mut()
            .filter(|_| theirs.get("kind").is_none())
        {
            members.remove("kind");
            members.remove("apiVersion");
        }
        let found = differences(&theirs, &ours, self.is_secret, self.ignore);
        for index in found.ignored {
            self.compared.ignored[index] += 1;
        }
        self.record(&key, None, found.fields);
    }

    fn record(&mut self, key: &Key, only_in: Option<Side>, fields: Vec<Field>) {
        self.compared.objects += 1;
        if only_in.is_some() || !fields.is_empty() {
            let key = key.to_string();
            self.compared.differing.push(Differing {
                key,
                only_in,
                fields,
            });
        }
    }

    fn finish(mut self) -> Compared {
        for (key, (side, _)) in std::mem::take(&mut self.unpaired) {
            self.record(&key, Some(side), Vec::new());
        }
        self.compared
    }
}
