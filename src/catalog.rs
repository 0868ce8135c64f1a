//! Which resources exist now: the built-in ones, and those of the stored CRDs.
//!
//! CRDs are read from the store like anything else, so the catalog has no copy to keep in
//! step. Only their parsed form is cached.

mod activity;
mod cluster;
mod coverage;
mod index;
mod inventory;
mod layout;
mod past;
mod release;
pub mod summary;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arc_swap::ArcSwapOption;
use bytes::Bytes;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use self::activity::{observe, sweep};
pub use self::cluster::{LateFailures, Mode};
pub use self::coverage::{Emptiness, Storage};
pub use self::index::{ObjectIndexer, label_term, node_term, stored_value, subject_term};
pub use self::layout::{Layout, Owner};
pub use self::past::Known;
use crate::api::custom;
use crate::api::nesting::Nesting;
use crate::api::resource::Resource;
use crate::metrics::ResourceMetrics;
use crate::store::{
    self, Entry, Key, KeyRange, Query, Revision, Shape, Snapshot, Source, Store, Trace, Want,
};

/// More CRDs than this are parsed again when they are used.
const PARSED_DEFINITIONS: usize = 8192;

/// A resource that can be read, and where.
pub struct Served {
    pub resource: Arc<Resource>,
    /// Differs between two readings of a CRD, so what was rendered under the old one is not reused.
    pub id: u64,
    /// The prefix of its keys, with a final slash.
    pub folder: Key,
    pub store: Arc<Store>,
    /// The key of its CRD, if it has one, and the revision that wrote what was read of it.
    pub definition: Option<(Key, Revision)>,
    /// Named in `--exclude-resources`: it exists, but the mirror does not hold it.
    pub excluded: bool,
    /// Whether the summaries of its entries were written for this version and these fields.
    pub has_summaries: bool,
    pub nesting: Nesting,
    pub metrics: Arc<ResourceMetrics>,
    pub late_failures: LateFailures,
}

impl Served {
    fn new(
        layout: &Layout,
        stores: &[Arc<Store>],
        resource: Arc<Resource>,
        definition: Option<(Key, Revision)>,
    ) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let folder = layout.folder(&resource.directory);
        let has_summaries = match layout.owner(&folder.join("x")) {
            Some(Owner::Builtin(index)) => {
                let indexed = &layout.resources()[index];
                indexed.api_version() == resource.api_version() && indexed.fields == resource.fields
            }
            _ => false,
        };
        Arc::new(Self {
            has_summaries,
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            folder,
            store: stores[layout.store_of(&resource.directory)].clone(),
            definition,
            excluded: layout.excludes(&resource.directory),
            nesting: layout.nesting,
            metrics: ResourceMetrics::of(&resource.group, &resource.plural),
            late_failures: LateFailures::default(),
            resource,
        })
    }

    pub fn range(&self) -> KeyRange {
        KeyRange::prefix(self.folder.clone())
    }
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] store::Error),
    /// Not the same as no CRD: a client would take a 404 for its objects' deletion.
    #[error("cannot read the CRD at {key}: {cause}")]
    Definition { key: Key, cause: String },
    #[error(
        "the APIService at {0} hands this group to another server, or cannot be read; ask kube-apiserver"
    )]
    Aggregated(Key),
    #[error("kube-apiserver has not named a release that watchcache knows; the log says why")]
    Release,
    #[error("its CRD no longer serves this version")]
    Withdrawn,
}

/// Every served version of one CRD.
type Versions = Result<Arc<[Arc<Served>]>, Error>;

/// Says which resources exist, and which store holds each.
pub struct Catalog {
    layout: Arc<Layout>,
    /// By the layout's numbers. The first holds the CRDs and the APIServices.
    stores: Vec<Arc<Store>>,
    /// One for each of the layout's resources.
    builtin: Vec<Arc<Served>>,
    /// The built-in resources that are served: `None` until `adopted`, in [`Mode::Following`].
    offered: ArcSwapOption<Vec<Arc<Served>>>,
    adopted: CancellationToken,
    /// By the CRD's key: the value that was parsed, for which release, and what came of it.
    parsed: Cache<Key, (Bytes, Option<u32>, Versions)>,
    /// `None` until kube-apiserver has been asked.
    storage: watch::Sender<Option<Arc<Storage>>>,
    /// The directories of built-in resources that an object has been deleted from.
    emptied: Mutex<HashSet<String>>,
}

impl Catalog {
    pub fn new(layout: Arc<Layout>, stores: Vec<Arc<Store>>) -> Arc<Self> {
        let builtin: Vec<_> = layout
            .resources()
            .iter()
            .map(|resource| Served::new(&layout, &stores, resource.clone(), None))
            .collect();
        let offered = (layout.mode != Mode::Following).then(|| builtin.clone());
        Arc::new(Self {
            offered: ArcSwapOption::from_pointee(offered),
            adopted: CancellationToken::new(),
            layout,
            stores,
            builtin,
            parsed: Cache::new(PARSED_DEFINITIONS),
            storage: watch::Sender::default(),
            emptied: Mutex::default(),
        })
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The main one first.
    pub fn stores(&self) -> &[Arc<Store>] {
        &self.stores
    }

    /// Finds a resource. An empty `version` means the preferred one.
    pub async fn resolve(
        &self,
        group: &str,
        version: &str,
        plural: &str,
    ) -> Result<Option<Arc<Served>>, Error> {
        let found = self.find(group, version, plural).await?;
        let version = found.as_ref().map_or(version, |s| &s.resource.version);
        self.check_local(group, version).await?;
        Ok(found)
    }

    async fn find(
        &self,
        group: &str,
        version: &str,
        plural: &str,
    ) -> Result<Option<Arc<Served>>, Error> {
        let wanted = |served: &&Arc<Served>| {
            let resource = &served.resource;
            resource.plural == plural
                && resource.group == group
                && (version.is_empty() || resource.version == version)
        };
        if let Some(found) = self.offered().await?.iter().find(wanted) {
            return Ok(Some(found.clone()));
        }
        // A CRD's group has a dot, and its name no slash.
        if !group.contains('.') || [group, plural].concat().contains('/') {
            return Ok(None);
        }
        // Only a consistent read may say that there is none: the CRD may be a moment old.
        let key = self.layout.definition(group, plural);
        for want in [Want::Any, Want::Latest] {
            let source = self.stores[0]
                .read(Query::new(want, Shape::Get), &mut Trace::default())
                .await?;
            if let Some(entry) = source.get(&key).await?
                && let Some(found) = self.versions(&entry)?.iter().find(wanted)
            {
                return Ok(Some(found.clone()));
            }
        }
        Ok(None)
    }

    /// The same version of a custom resource by the CRD that `source` holds, if that is a newer one.
    /// A read may wait for the mirror after it has found its resource, and must not then prune a
    /// fresh object by a stale schema.
    pub async fn redefined(
        &self,
        served: &Arc<Served>,
        source: &Source,
    ) -> Result<Option<Arc<Served>>, Error> {
        let Some((key, known)) = &served.definition else {
            return Ok(None);
        };
        let Some(newer) = source
            .get(key)
            .await?
            .filter(|entry| entry.mod_revision > *known)
        else {
            return Ok(None);
        };
        let found = self.same_version(served, &newer)?.ok_or(Error::Withdrawn)?;
        Ok(Some(found).filter(|found| !Arc::ptr_eq(found, served)))
    }

    /// What `definition` makes of the version that `served` is.
    pub fn same_version(
        &self,
        served: &Served,
        definition: &Entry,
    ) -> Result<Option<Arc<Served>>, Error> {
        let is_same = |other: &&Arc<Served>| other.resource.version == served.resource.version;
        Ok(self.versions(definition)?.iter().find(is_same).cloned())
    }

    /// Forgets the CRDs that `snapshot` lacks, and with them their metrics.
    fn forget_deleted(&self, snapshot: &Snapshot) {
        self.parsed.retain(|key, _| snapshot.get(key).is_some());
    }

    /// One version of each resource that a store's `snapshot` holds, the built-in ones first.
    pub fn stored(&self, store: &Arc<Store>, snapshot: &Snapshot) -> Vec<Arc<Served>> {
        let builtin = self
            .builtin
            .iter()
            .filter(|served| self.layout.is_primary(&served.resource))
            .cloned();
        let custom = snapshot
            .range(&self.layout.definitions())
            .filter_map(|entry| self.versions(entry).ok()?.first().cloned());
        builtin
            .chain(custom)
            .filter(|served| !served.excluded && Arc::ptr_eq(&served.store, store))
            .collect()
    }

    /// The resource that a key belongs to.
    pub fn owner(&self, snapshot: &Snapshot, key: &Key) -> Option<Arc<Served>> {
        match self.layout.owner(key)? {
            Owner::Builtin(index) => self.builtin.get(index).cloned(),
            Owner::Custom { group, plural } => self
                .versions(snapshot.get(&self.layout.definition(group, plural))?)
                .ok()?
                .first()
                .cloned(),
        }
    }

    fn versions(&self, definition: &Entry) -> Versions {
        self.parse(definition, true)
    }

    /// Only one definition of a CRD is kept, so one of the past must not be.
    fn parse(&self, definition: &Entry, keep: bool) -> Versions {
        let same = |value: &Bytes| {
            value.as_ptr() == definition.value.as_ptr() || *value == definition.value
        };
        let offered = self.offered.load();
        let builtin = offered
            .as_ref()
            .and_then(|all| Some(&all.first()?.resource));
        let release = builtin.and_then(|resource| resource.release);
        if let Some((.., versions)) = self
            .parsed
            .get(&definition.key)
            .filter(|(value, known, _)| *known == release && same(value))
        {
            return versions;
        }
        let serve = |resource| {
            Served::new(
                &self.layout,
                &self.stores,
                Arc::new(Resource {
                    release,
                    settings: builtin.map(|builtin| builtin.settings).unwrap_or_default(),
                    ..resource
                }),
                Some((definition.key.clone(), definition.mod_revision)),
            )
        };
        let versions = match custom::resources(&definition.value, self.layout.nesting) {
            Ok(resources) => Ok(resources.into_iter().map(serve).collect()),
            Err(cause) => Err(Error::Definition {
                key: definition.key.clone(),
                cause: cause.to_string(),
            }),
        };
        if keep {
            let parsed = (definition.value.clone(), release, versions.clone());
            self.parsed.insert(definition.key.clone(), parsed);
        }
        versions
    }
}
