//! One resource, paged through on both sides at once, so that little of it is ever in memory.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::apiserver::{ApiServer, Listable, text};
use super::fields::{Field, differences};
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

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Apiserver,
    Watchcache,
}

/// Compares at `revision`. If there is none yet, or it has been compacted, kube-apiserver's latest
/// takes its place: a sidecar that lags must not choose.
pub async fn compare(
    apiserver: &ApiServer,
    client: &Client,
    resource: &Listable,
    revision: &mut Option<i64>,
) -> Result<Compared, Fault> {
    match attempt(apiserver, client, resource, revision).await {
        Err(Fault::Expired(_)) => {
            *revision = None;
            attempt(apiserver, client, resource, revision).await
        }
        outcome => outcome,
    }
}

async fn attempt(
    apiserver: &ApiServer,
    client: &Client,
    resource: &Listable,
    revision: &mut Option<i64>,
) -> Result<Compared, Fault> {
    let first = apiserver.page(resource, *revision, "").await?;
    let at = first.metadata.resource_version.parse();
    let at = at.map_err(|_| Fault::Failed("kube-apiserver: its list has no revision".into()))?;
    let at = *revision.get_or_insert(at);
    let mut pairs = Pairs {
        unpaired: BTreeMap::new(),
        is_secret: resource.name() == "secrets",
        compared: Compared {
            resource: resource.name(),
            revision: at,
            objects: 0,
            differing: Vec::new(),
        },
    };
    let query = Query::new(&resource.group, &resource.plural).version(&resource.version);
    let mut theirs = Some(first);
    let mut ours = Some(ListOptions::default().at(At::Exact(at)).limit(PAGE));
    while theirs.is_some() || ours.is_some() {
        if let Some(page) = theirs.take() {
            for object in page.items.unwrap_or_default() {
                pairs.add(Side::Apiserver, object);
            }
            let token = page.metadata.r#continue;
            if !token.is_empty() {
                theirs = Some(apiserver.page(resource, None, &token).await?);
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

struct Pairs {
    unpaired: BTreeMap<Key, (Side, Value)>,
    is_secret: bool,
    compared: Compared,
}

impl Pairs {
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
        self.record(&key, None, differences(&theirs, &ours, self.is_secret));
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
