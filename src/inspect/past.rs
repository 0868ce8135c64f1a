//! From a revision, a duration or a time to a revision of each etcd, and the resources to look at.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::history::Reach;
use super::resources::Names;
use super::{Inspector, needs_mirror};
use crate::access::{Access, Caller, Permission};
use crate::api::options::Params;
use crate::api::path::ResourcePath;
use crate::api::resource::Resource;
use crate::api::status::Status;
use crate::catalog::Known;
use crate::fairness::Ticket;
use crate::reads::{ReadError, Reads, Target};
use crate::store::{Revision, State, Store, Trace};

/// A point in the past, as a user writes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    Revision(i64),
    Ago(Duration),
    Time(Timestamp),
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if let Ok(revision @ 0..) = text.parse() {
            return Ok(Self::Revision(revision));
        }
        let ago = humantime::parse_duration(text).ok().map(Self::Ago);
        ago.or_else(|| text.parse().ok().map(Self::Time)).ok_or(
            "write a revision such as 4711, a duration such as 10m, or a time with its zone such as 2026-01-05T10:00:00Z",
        )
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Revision(revision) => revision.fmt(f),
            Self::Ago(duration) => humantime::format_duration(*duration).fmt(f),
            Self::Time(time) => time.fmt(f),
        }
    }
}

impl Moment {
    /// `None` for a time that history does not reach. A revision may still be had from the origin.
    fn revision(self, state: &State, now: (Instant, Timestamp)) -> Result<Option<i64>, Status> {
        let ago = match self {
            Self::Revision(revision) => return Ok(Some(revision)),
            _ if state.since().is_none() => {
                return Err(Status::bad_request(format!(
                    "a backup has no times for its changes; give a revision from {} to {}",
                    state.oldest_in_backup().unwrap_or(state.oldest()),
                    state.revision()
                )));
            }
            Self::Ago(duration) => duration,
            Self::Time(time) => now.1.duration_since(time).try_into().map_err(|_| {
                Status::bad_request(format!("{time} lies in the future; it is {:.0}", now.1))
            })?,
        };
        let revision = now.0.checked_sub(ago).and_then(|at| state.revision_at(at));
        Ok(revision.map(|revision| revision.0))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Located {
    /// One for each etcd, the main one first. `None` for another one whose mirror is not ready.
    pub points: Vec<Option<Point>>,
    pub resources: Vec<PastResource>,
    /// Groups with a CRD that cannot be read, whose resources are missing above.
    pub unreadable_groups: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Point {
    /// `None` if the moment is a time before history.
    pub at: Option<i64>,
    /// Whether the mirror has every write made before the call. It has not while etcd is down.
    pub is_current: bool,
    #[serde(flatten)]
    pub reach: Reach,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PastResource {
    #[serde(flatten)]
    pub names: Names,
    /// Its place in the points.
    pub etcd: usize,
    /// Set for one of the names and versions under which the same objects are served.
    pub is_preferred: bool,
    /// Its CRD is gone.
    pub is_deleted: bool,
}

/// The objects of `resource` in a namespace, or with an empty one in all.
pub(super) fn collection(resource: &Resource, namespace: &str) -> ResourcePath {
    ResourcePath {
        group: resource.group.clone(),
        version: resource.version.clone(),
        plural: resource.plural.clone(),
        namespace: Some(namespace.to_owned()).filter(|it| resource.namespaced && !it.is_empty()),
        ..ResourcePath::default()
    }
}

impl Inspector {
    /// It tells nothing of any object. A deleted resource is named only to a caller who may look
    /// back at it in `namespace`. An empty `at` is now.
    pub async fn locate(
        &self,
        access: &Access,
        caller: &Caller,
        at: &str,
        namespace: &str,
    ) -> Result<Located, ReadError> {
        let moment = Some(at).filter(|at| !at.is_empty()).map(Moment::from_str);
        let moment = moment.transpose().map_err(Status::bad_request)?;
        self.reads.take_seat(&Ticket::current(), true).await?;
        let (catalog, now) = (self.reads.catalog(), (Instant::now(), Timestamp::now()));
        let mut points = Vec::new();
        for store in catalog.stores() {
            points.push(point(store, moment, now).await?);
        }
        let state = catalog.stores()[0].view().map_err(needs_mirror)?;
        let may = async |path| {
            let permission = access
                .may_look_back(caller, &path, &Params::default())
                .await;
            permission.map(|permission| permission == Permission::Allowed)
        };

        // These are read from the origin, which is work that not everyone may ask for.
        let mut earlier = Vec::new();
        if let Some(Moment::Revision(at @ 1..)) = moment
            && at < state.oldest().0
            && may(definitions()).await?
        {
            earlier = match catalog.definitions_at(Revision(at)).await {
                Err(error) if ReadError::from(error.clone()).is_compacted() => Vec::new(),
                found => found?,
            };
        }
        let (mut resources, mut folders) = (Vec::new(), HashSet::new());
        for Known { served, is_deleted } in catalog.known(&state, &earlier).await? {
            if is_deleted && !may(collection(&served.resource, namespace)).await? {
                continue;
            }
            resources.push(PastResource {
                names: Names::of(&served.resource),
                etcd: catalog.layout().store_of(&served.resource.directory),
                is_preferred: folders.insert(served.folder.clone()),
                is_deleted,
            });
        }
        let unreadable_groups = self.resources().await?.unreadable_groups;
        Ok(Located {
            points,
            resources,
            unreadable_groups,
        })
    }
}

fn definitions() -> ResourcePath {
    ResourcePath {
        group: "apiextensions.k8s.io".into(),
        version: "v1".into(),
        plural: "customresourcedefinitions".into(),
        ..ResourcePath::default()
    }
}

async fn point(
    store: &Arc<Store>,
    moment: Option<Moment>,
    now: (Instant, Timestamp),
) -> Result<Option<Point>, Status> {
    let is_current = store.latest_view(&mut Trace::default()).await.is_ok();
    let Ok(state) = store.view() else {
        return Ok(None);
    };
    let moment = moment.unwrap_or(Moment::Revision(state.revision().0));
    Ok(Some(Point {
        at: moment.revision(&state, now)?,
        is_current,
        reach: Reach::of(&state),
    }))
}

/// As [`Reads::target`], but for an exact list: a custom resource is as the CRD of its revision
/// defined it, since today's may be gone, or prune what the object had.
pub async fn target(
    reads: &Reads,
    path: ResourcePath,
    params: &Params,
) -> Result<Target, ReadError> {
    let found = reads.target(path.clone()).await;
    let Ok(revision @ 1..) = params.resource_version.parse() else {
        return found;
    };
    let has_changed = match &found {
        Ok(target) => matches!(target.served.definition, Some((_, since)) if since.0 > revision),
        Err(error) => matches!(error, ReadError::Refused(status) if status.code == 404),
    };
    if !has_changed {
        return found;
    }
    let (group, version, plural) = (&path.group, &path.version, &path.plural);
    let catalog = reads.catalog();
    let served = catalog.resolve_at(group, version, plural, Revision(revision));
    served.await?.map_or(found, |served| {
        Ok(Target {
            served,
            namespace: path.namespace,
            name: path.name,
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_a_revision_a_duration_or_a_time_and_reads_back() {
        let time = Moment::Time(Timestamp::from_second(1_767_607_200).unwrap());
        for (text, expected) in [
            (" 4711 ", Moment::Revision(4711)),
            ("0", Moment::Revision(0)),
            ("0s", Moment::Ago(Duration::ZERO)),
            ("1h30m", Moment::Ago(Duration::from_secs(5400))),
            ("2026-01-05T10:00:00Z", time),
            ("2026-01-05 11:00:00+01:00", time),
        ] {
            assert_eq!(text.parse(), Ok(expected), "{text}");
            assert_eq!(expected.to_string().parse(), Ok(expected));
        }
        for bad in ["", "-1", "-10m", "10:00", "2026-01-05T10:00:00", "now"] {
            assert!(bad.parse::<Moment>().is_err(), "{bad}");
        }
    }
}
