//! The held changes of one object, each as a diff.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use similar::TextDiff;
use tokio::time::Instant;

use super::{Inspector, wall_time, writers};
use crate::access::{Access, Attributes, Caller};
use crate::api::path::ResourcePath;
use crate::api::status::Status;
use crate::catalog::Served;
use crate::codec::{self, Encoder, Format, yaml};
use crate::reads::{EventKind, ReadError};
use crate::store::{Change, Entry, Key, State, Term};

/// Once the diffs take this much, older changes are only counted.
const MOST_BYTES: usize = 16 << 20;
/// After this a diff is still right, but may be longer than it need be.
const DIFF_TIME: Duration = Duration::from_millis(100);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    pub key: String,
    #[serde(flatten)]
    pub reach: Reach,
    /// How many older changes are held but left out for their size.
    pub omitted: usize,
    /// Oldest first.
    pub changes: Vec<Revised>,
}

/// How far back history reaches.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reach {
    pub revision: i64,
    /// Every change after this revision is held.
    pub oldest_revision: i64,
    /// When the first of them came, if there is one.
    pub oldest_time: Option<String>,
    /// Every change after this time is held.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<String>,
    /// Set for a backup, which can be listed from this revision on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oldest_in_backup: Option<i64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Revised {
    pub revision: i64,
    #[serde(rename = "type")]
    pub kind: String,
    /// When the sidecar saw it. A backup does not say.
    pub time: Option<String>,
    pub manager: Option<String>,
    /// Unified, of the object as YAML without `resourceVersion` and `managedFields`.
    pub diff: String,
    /// Why there is no diff.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Reach {
    pub(super) fn of(state: &State) -> Self {
        let first = state.commits_after(state.oldest()).next();
        Self {
            revision: state.revision().0,
            oldest_revision: state.oldest().0,
            oldest_time: first.and_then(|commit| time(state, commit.applied)),
            // Rounded up, so that history reaches the time that is shown.
            since: state
                .since()
                .map(|since| wall_time(since + Duration::from_secs(1))),
            oldest_in_backup: state.oldest_in_backup().map(|revision| revision.0),
        }
    }
}

/// The time of a commit of `state`, unless that came from a backup.
pub(super) fn time(state: &State, applied: Instant) -> Option<String> {
    state.since().map(|_| wall_time(applied))
}

pub(super) fn kind(change: &Change) -> &'static str {
    let kind = match (&change.previous, &change.current) {
        (_, None) => EventKind::Deleted,
        (None, _) => EventKind::Added,
        _ => EventKind::Modified,
    };
    kind.as_str()
}

impl Inspector {
    /// It tells what a watch of the object would have told, and so needs that right.
    pub async fn history(
        &self,
        access: &Access,
        caller: &Caller,
        path: ResourcePath,
    ) -> Result<History, ReadError> {
        access
            .permit(caller, &Attributes::resource("watch", &path))
            .await?;
        let target = self.reads.target(path).await?;
        target.check_servable()?;
        let name = target.name.as_deref().unwrap_or_default();
        let key = target.key(name)?;
        let resource = &target.served.resource;
        let served = target.served.clone();
        let found = self
            .study(&target.served.store, move |state| {
                gather(state, &key, &served)
            })
            .await?;
        found.map_err(
            |Reach {
                 oldest_revision, ..
             }| {
                let mut status = Status::not_found(resource, name);
                status.message +=
                    &format!(", now or since revision {oldest_revision}, where history begins");
                status.into()
            },
        )
    }
}

/// Fails if the key neither exists nor has changed.
fn gather(state: &State, key: &Key, served: &Served) -> Result<History, Reach> {
    let (mut changes, mut bytes, mut omitted) = (Vec::new(), 0, 0);
    for commit in state.commits_after(state.oldest()).rev() {
        let Some(change) = commit.changes.iter().find(|change| change.key == *key) else {
            continue;
        };
        if bytes >= MOST_BYTES {
            omitted += 1;
            continue;
        }
        let (manager, diff, error) = match compare(change, served) {
            Ok((manager, diff)) => (manager, diff, None),
            Err(error) => (None, String::new(), Some(error.to_string())),
        };
        bytes += diff.len();
        changes.push(Revised {
            revision: commit.revision.0,
            kind: kind(change).into(),
            time: time(state, commit.applied),
            manager,
            diff,
            error,
        });
    }
    changes.reverse();
    if changes.is_empty() && state.snapshot().get(key).is_none() {
        return Err(Reach::of(state));
    }
    Ok(History {
        key: key.to_string(),
        reach: Reach::of(state),
        omitted,
        changes,
    })
}

type Fault = Box<dyn std::error::Error>;

/// The object as it is served, or as it is stored if only a webhook could convert it.
pub(super) fn object(entry: &Entry, served: &Served) -> Result<Value, Fault> {
    if entry.has(Term::UNREADABLE) {
        codec::check(Some(&served.resource), &entry.value, served.nesting)?;
    }
    if served.resource.needs_conversion.is_some() {
        return Ok(codec::parse(&codec::decode(&entry.value)?)?);
    }
    let encoder = Encoder::new(served.resource.clone(), Format::Json);
    let (mut item, mut json) = (Vec::new(), Vec::new());
    encoder.item(&entry.value, entry.mod_revision.0, &mut item)?;
    encoder.object(&item, entry.mod_revision.0, &mut json);
    Ok(codec::parse(&json)?)
}

/// The change's manager and its diff.
fn compare(change: &Change, served: &Served) -> Result<(Option<String>, String), Fault> {
    let read = |entry: &Entry| object(entry, served);
    let old = change.previous.as_deref().map(read).transpose()?;
    let new = change.current.as_deref().map(read).transpose()?;
    let manager = new
        .as_ref()
        .and_then(|new| writers::manager(old.as_ref(), new).map(String::from));
    let (old, new) = (text(old)?, text(new)?);
    let diff = TextDiff::configure()
        .timeout(DIFF_TIME)
        .diff_lines(&old, &new);
    Ok((manager, diff.unified_diff().to_string()))
}

fn text(object: Option<Value>) -> Result<String, Fault> {
    let mut out = Vec::new();
    if let Some(mut object) = object {
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            metadata.remove("managedFields");
            metadata.remove("resourceVersion");
        }
        yaml::document(&serde_json::to_vec(&object)?, &mut out)?;
    }
    Ok(String::from_utf8(out)?)
}
