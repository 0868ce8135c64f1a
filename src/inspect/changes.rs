//! Every held change of many objects, a page at a time. It names fields, and never gives a value.

mod fields;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use self::fields::Fields;
use super::history::{self, Reach};
use super::past::collection;
use super::{Inspector, needs_mirror, writers};
use crate::access::{Access, Attributes, Caller, Permission};
use crate::api::options::Params;
use crate::api::path::{ResourcePath, validate_segment};
use crate::api::resource::Resource;
use crate::api::status::Status;
use crate::catalog::{Known, Served};
use crate::fairness::Ticket;
use crate::proto::v1::ChangesRequest;
use crate::reads::{ReadError, Target};
use crate::store::{Change, Key, KeyRange, Revision, State};

/// A page ends with the revision that takes it past this many changes...
const PAGE_CHANGES: usize = 2000;
/// ...or past this many bytes of values.
const PAGE_BYTES: usize = 4 << 20;
const REVIEWS_AT_ONCE: usize = 8;

#[derive(Serialize, Deserialize)]
pub struct Page {
    #[serde(flatten)]
    pub reach: Reach,
    /// It has the changes after this revision, which is the one asked for if history reaches that...
    pub after: i64,
    /// ...up to and including this one.
    pub through: i64,
    pub changes: Vec<Listed>,
    /// How many were counted and not listed.
    pub heartbeats: usize,
    /// The resources that the caller may not look back at, whether or not they have changed.
    pub forbidden: Vec<String>,
    /// Those for which that takes a review, while kube-apiserver cannot be asked.
    pub undecided: Vec<String>,
    /// Those of `--exclude-resources`.
    pub excluded: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    /// When the sidecar saw it. A backup does not say.
    pub time: Option<String>,
    pub revision: i64,
    #[serde(rename = "type")]
    pub kind: String,
    pub resource: String,
    pub namespace: Option<String>,
    pub name: String,
    pub manager: Option<String>,
    /// For MODIFIED: the first few paths at which the object differs.
    pub fields: Vec<String>,
    pub more_fields: usize,
    /// A value is encrypted or damaged, so that neither the manager nor the fields are known.
    pub is_unreadable: bool,
}

/// The keys that the caller may see, by the start of each range. No two ranges overlap.
#[derive(Default)]
struct Visible {
    ranges: BTreeMap<Key, (KeyRange, Arc<Served>)>,
    forbidden: Vec<String>,
    undecided: Vec<String>,
    excluded: Vec<String>,
}

impl Visible {
    fn add(&mut self, range: KeyRange, served: Arc<Served>) {
        self.ranges.insert(range.start.clone(), (range, served));
    }

    fn owner(&self, key: &Key) -> Option<&Served> {
        let (range, served) = self.ranges.range::<Key, _>(..=key).next_back()?.1;
        range.contains(key).then_some(served)
    }
}

/// The keys of [`collection`].
fn keys(served: &Served, namespace: &str) -> KeyRange {
    match namespace {
        "" => served.range(),
        _ => KeyRange::prefix(served.folder.join([namespace, "/"].concat())),
    }
}

fn is(resource: &Resource, group: &str, plural: &str) -> bool {
    resource.group == group && resource.plural == plural
}

impl Inspector {
    pub async fn changes(
        &self,
        access: &Access,
        caller: &Caller,
        mut request: ChangesRequest,
    ) -> Result<Page, ReadError> {
        if !request.namespace.is_empty() {
            validate_segment("Namespace", &request.namespace)?;
        }
        let (visible, etcd) = match &*request.resource {
            "" => self.every_resource(access, caller, &request).await?,
            _ => self.one_resource(access, caller, &request).await?,
        };
        // Whoever names Leases wants to see them.
        request.heartbeats |= fields::is_lease(&request.group, &request.resource);
        let store = self.reads.catalog().stores().get(etcd);
        let store = store.ok_or_else(|| Status::bad_request(format!("there is no etcd {etcd}")))?;
        self.in_turn(store, move |state| page(state, visible, &request))
            .await
    }

    async fn known(&self) -> Result<Vec<Known>, ReadError> {
        self.reads.take_seat(&Ticket::current(), true).await?;
        let catalog = self.reads.catalog();
        let state = catalog.stores()[0].view().map_err(needs_mirror)?;
        Ok(catalog.known(&state, &[]).await?)
    }

    /// Authorizes the read, and only then looks up its resource.
    async fn one_resource(
        &self,
        access: &Access,
        caller: &Caller,
        request: &ChangesRequest,
    ) -> Result<(Visible, usize), ReadError> {
        let path = ResourcePath {
            group: request.group.clone(),
            plural: request.resource.clone(),
            namespace: Some(request.namespace.clone()).filter(|name| !name.is_empty()),
            ..ResourcePath::default()
        };
        access
            .permit_past(caller, &path, &Params::default())
            .await?;
        let mut known = self.known().await?.into_iter().map(|known| known.served);
        let served = known.find(|served| is(&served.resource, &path.group, &path.plural));
        let served = served.ok_or_else(Status::unknown_path)?;
        // A right within a namespace is none over what has no namespace.
        if path.namespace.is_some() && !served.resource.namespaced {
            let name = served.resource.qualified_name();
            return Err(Status::bad_request(format!("{name} have no namespace")).into());
        }
        if served.excluded {
            let (served, namespace, name) = (served.clone(), None, None);
            Target::check_servable(&Target {
                served,
                namespace,
                name,
            })?;
        }
        self.reads.check_coverage(&served, false).await?;
        let layout = self.reads.catalog().layout();
        let (mut visible, etcd) = (
            Visible::default(),
            layout.store_of(&served.resource.directory),
        );
        visible.add(keys(&served, &request.namespace), served);
        Ok((visible, etcd))
    }

    /// Each resource is judged by itself. Within a namespace, its Namespace object counts too.
    async fn every_resource(
        &self,
        access: &Access,
        caller: &Caller,
        request: &ChangesRequest,
    ) -> Result<(Visible, usize), ReadError> {
        // The answer names resources, as discovery does.
        let discovery = Attributes::url("get", "/apis");
        access.permit(caller, &discovery).await?;
        let (namespace, etcd) = (&*request.namespace, request.etcd as usize);
        let (layout, mut folders) = (self.reads.catalog().layout(), HashSet::new());
        let mut reviews = Vec::new();
        for known in self.known().await? {
            let (served, mut params) = (&known.served, Params::default());
            let resource = &served.resource;
            let range = match resource.namespaced || namespace.is_empty() {
                true => keys(served, namespace),
                // A selector would read anything but a plain name as more terms.
                false
                    if is(resource, "", "namespaces") && !namespace.contains([',', '=', '\\']) =>
                {
                    params.field_selector = format!("metadata.name={namespace}");
                    KeyRange::single(served.folder.join(namespace))
                }
                false => continue,
            };
            if layout.store_of(&resource.directory) == etcd && folders.insert(served.folder.clone())
            {
                let path = collection(resource, namespace);
                reviews.push(async move {
                    let permission = access.may_look_back(caller, &path, &params).await?;
                    if permission == Permission::Allowed {
                        caller.note_part(&Attributes::selection("list", &path, &params));
                    }
                    Ok::<_, Status>((known, range, permission))
                });
            }
        }
        let mut verdicts = stream::iter(reviews).buffered(REVIEWS_AT_ONCE);
        let mut visible = Visible::default();
        while let Some((known, range, permission)) = verdicts.try_next().await? {
            let name = known.served.resource.qualified_name();
            match permission {
                Permission::Allowed if known.served.excluded => visible.excluded.push(name),
                Permission::Allowed => visible.add(range, known.served),
                _ if known.is_deleted => {}
                Permission::Refused => visible.forbidden.push(name),
                Permission::Undecided => visible.undecided.push(name),
            }
        }
        Ok((visible, etcd))
    }
}

fn page(state: &State, visible: Visible, request: &ChangesRequest) -> Page {
    let after = Revision(request.after).max(state.oldest());
    let mut through = match request.through {
        0 => state.revision(),
        through => Revision(through).min(state.revision()),
    };
    let (mut changes, mut heartbeats, mut bytes) = (Vec::new(), 0, 0);
    for commit in state.commits_after(after) {
        if commit.revision > through || visible.ranges.is_empty() {
            break;
        }
        for change in commit.changes.iter() {
            let Some(served) = visible.owner(&change.key) else {
                continue;
            };
            let resource = &served.resource;
            if !request.heartbeats && fields::is_lease(&resource.group, &resource.plural) {
                heartbeats += 1;
                continue;
            }
            bytes += change.sides().map(|entry| entry.size()).sum::<usize>();
            match describe(change, served, history::time(state, commit.applied)) {
                (_, true) if !request.heartbeats => heartbeats += 1,
                (listed, _) => changes.push(listed),
            }
        }
        if changes.len() >= PAGE_CHANGES || bytes >= PAGE_BYTES {
            through = commit.revision;
        }
    }
    Page {
        reach: Reach::of(state),
        after: after.0,
        through: through.0,
        changes,
        heartbeats,
        forbidden: visible.forbidden,
        undecided: visible.undecided,
        excluded: visible.excluded,
    }
}

/// The change, and whether it is a heartbeat.
fn describe(change: &Change, served: &Served, time: Option<String>) -> (Listed, bool) {
    let path = String::from_utf8_lossy(&change.key[served.folder.len()..]);
    let (namespace, name) = match path.split_once('/') {
        Some((namespace, name)) => (Some(namespace.to_owned()), name),
        None => (None, &*path),
    };
    // Why a value cannot be read is dropped: a parser's message may quote it.
    let compared = change.current.as_ref().map(|current| {
        let new = history::object(current, served).ok()?;
        let old = change.previous.as_ref();
        let old = old
            .map(|old| history::object(old, served))
            .transpose()
            .ok()?;
        let manager = writers::manager(old.as_ref(), &new).map(String::from);
        let fields = old.map(|old| Fields::between(&old, &new));
        Some((manager, fields.unwrap_or_default()))
    });
    let is_unreadable = matches!(compared, Some(None));
    let (manager, fields) = compared.flatten().unwrap_or_default();
    let is_heartbeat = fields.are_heartbeat(&served.resource);
    let listed = Listed {
        time,
        revision: change.revision.0,
        kind: history::kind(change).into(),
        resource: served.resource.qualified_name(),
        namespace,
        name: name.into(),
        manager,
        fields: fields.paths,
        more_fields: fields.more,
        is_unreadable,
    };
    (listed, is_heartbeat)
}
