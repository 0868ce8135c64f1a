//! Which resources exist now: the built-in ones, and those of the stored CRDs.
//!
//! CRDs are read through the router like anything else, so the catalog has no copy to keep in
//! step. Only their parsed form is cached.

mod activity;
mod cluster;
mod index;
mod inventory;
mod layout;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arc_swap::ArcSwapOption;
use bytes::Bytes;
use quick_cache::sync::Cache;
use tokio_util::sync::CancellationToken;

pub use self::activity::observe;
pub use self::cluster::{LateFailures, Mode};
pub use self::index::{ObjectIndexer, label_term, node_term};
pub use self::layout::{Layout, Owner};
use crate::api::custom;
use crate::api::nesting::Nesting;
use crate::api::resource::Resource;
use crate::metrics::ResourceMetrics;
use crate::store::mirror::{Entry, Snapshot};
use crate::store::origin::etcd::{Key, KeyRange};
use crate::store::router::{self, Query, Router, Shape, Trace, Want};

/// More CRDs than this are parsed again when they are used.
const PARSED_DEFINITIONS: usize = 8192;

/// A resource that can be read, and where.
pub struct Served {
    pub resource: Arc<Resource>,
    /// Differs between two readings of a CRD, so what was rendered under the old one is not reused.
    pub id: u64,
    /// The prefix of its keys, with a final slash.
    pub folder: Key,
    /// The key of its CRD, if it has one.
    pub definition: Option<Key>,
    /// Named in `--exclude-resources`: it exists, but the mirror does not hold it.
    pub excluded: bool,
    pub nesting: Nesting,
    pub metrics: ResourceMetrics,
    pub late_failures: LateFailures,
}

impl Served {
    fn new(layout: &Layout, resource: Arc<Resource>, definition: Option<Key>) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            folder: layout.folder(&resource.directory),
            definition,
            excluded: layout.excludes(&resource.directory),
            nesting: layout.nesting,
            metrics: ResourceMetrics::new(&resource.group, &resource.plural),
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
    Route(#[from] router::Error),
    /// Not the same as no CRD: a client would take a 404 for its objects' deletion.
    #[error("cannot read the CRD at {key}: {cause}")]
    Definition { key: Key, cause: String },
    #[error(
        "the APIService at {0} hands this group to another server, or cannot be read; ask kube-apiserver"
    )]
    Aggregated(Key),
    #[error("kube-apiserver has not named a release that watchcache knows; the log says why")]
    Release,
}

/// Every served version of one CRD.
type Versions = Result<Arc<[Arc<Served>]>, Error>;

pub struct Catalog {
    layout: Arc<Layout>,
    router: Arc<Router>,
    /// One for each of the layout's resources.
    builtin: Vec<Arc<Served>>,
    /// The built-in resources that are served: `None` until `adopted`, in [`Mode::Following`].
    offered: ArcSwapOption<Vec<Arc<Served>>>,
    adopted: CancellationToken,
    /// By the CRD's key: the value that was parsed, and what came of it.
    parsed: Cache<Key, (Bytes, Versions)>,
}

impl Catalog {
    pub fn new(layout: Arc<Layout>, router: Arc<Router>) -> Arc<Self> {
        let builtin: Vec<_> = layout
            .resources()
            .iter()
            .map(|resource| Served::new(&layout, resource.clone(), None))
            .collect();
        let offered = (layout.mode != Mode::Following).then(|| builtin.clone());
        Arc::new(Self {
            offered: ArcSwapOption::from_pointee(offered),
            adopted: CancellationToken::new(),
            layout,
            router,
            builtin,
            parsed: Cache::new(PARSED_DEFINITIONS),
        })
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
            let source = self
                .router
                .open(Query::new(want, Shape::Get), &mut Trace::default())
                .await?;
            if let Some(entry) = source.get(&self.router, &key).await?
                && let Some(found) = self.versions(&entry)?.iter().find(wanted)
            {
                return Ok(Some(found.clone()));
            }
        }
        Ok(None)
    }

    /// One version of each resource that `snapshot` holds, the built-in ones first.
    pub fn stored(&self, snapshot: &Snapshot) -> Vec<Arc<Served>> {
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
            .filter(|served| !served.excluded)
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
        let same = |value: &Bytes| {
            value.as_ptr() == definition.value.as_ptr() || *value == definition.value
        };
        if let Some((_, versions)) = self
            .parsed
            .get(&definition.key)
            .filter(|(value, _)| same(value))
        {
            return versions;
        }
        let serve = |resource| {
            Served::new(
                &self.layout,
                Arc::new(resource),
                Some(definition.key.clone()),
            )
        };
        let versions = match custom::resources(&definition.value, self.layout.nesting) {
            Ok(resources) => Ok(resources.into_iter().map(serve).collect()),
            Err(cause) => Err(Error::Definition {
                key: definition.key.clone(),
                cause: cause.to_string(),
            }),
        };
        self.parsed.insert(
            definition.key.clone(),
            (definition.value.clone(), versions.clone()),
        );
        versions
    }
}
