//! Get, list and watch in Kubernetes' terms, once, for both HTTP and gRPC.

mod cache;
mod error;
mod list;
mod matches;
mod recent;
mod remainders;
mod render;
mod runs;
mod scan;
mod scope;
mod shared_pages;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

pub use self::cache::{Budget, RenderCache};
pub use self::error::ReadError;
pub use self::list::Listing;
pub use self::matches::Room;
use self::remainders::Remainders;
pub use self::render::Renderer;
pub use self::runs::{COMPRESSION, Run, Runs};
pub use self::scope::Target;
use self::shared_pages::SharedPages;
pub use self::watch::{Event, EventKind, Watching};
use crate::api::accept::Form;
use crate::api::options::{At, Params};
use crate::api::path::ResourcePath;
use crate::api::status::Status;
use crate::catalog::{Catalog, Emptiness, Served};
use crate::fairness::{Limit, Ticket};
use crate::metrics;
use crate::store::{Entry, Query, Revision, Shape, Source, Trace, Want};

/// The compiled patterns of one selector take up to 1 MiB.
const READS_WITH_PATTERNS: usize = 64;

#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// The feature gate WatchList.
    pub watch_list: bool,
    pub max_lists: usize,
    pub max_watchers: usize,
    pub max_selector_length: usize,
    pub cache_budget: Budget,
    pub request_timeout: Duration,
    pub bookmark_period: Duration,
}

/// Answers reads as kube-apiserver does, from whichever store holds the resource. Each read may
/// replace its [`Target`]'s resource by a newer definition, so make the renderer afterwards.
pub struct Reads {
    catalog: Arc<Catalog>,
    cache: Arc<RenderCache>,
    remainders: Remainders,
    shared_pages: SharedPages,
    settings: Settings,
    seats: Arc<Limit>,
    watchers: Arc<Limit>,
    patterns: Arc<Limit>,
    /// Once cancelled, every watch sends a last bookmark and ends.
    draining: CancellationToken,
}

impl Reads {
    pub fn new(
        catalog: Arc<Catalog>,
        settings: Settings,
        draining: CancellationToken,
    ) -> Arc<Self> {
        Arc::new(Self {
            catalog,
            cache: Arc::new(RenderCache::new(settings.cache_budget)),
            remainders: Remainders::default(),
            shared_pages: SharedPages::default(),
            settings,
            seats: Limit::of_seats("lists", settings.max_lists),
            watchers: Limit::new("watchers", settings.max_watchers),
            patterns: Limit::new("patterns", READS_WITH_PATTERNS),
            draining,
        })
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// The permits under the limit on watches, which all front ends share.
    pub fn watchers(&self) -> &Arc<Limit> {
        &self.watchers
    }

    pub fn cache(&self) -> &Arc<RenderCache> {
        &self.cache
    }

    /// What `path` names, for a caller that gives its parts by name. No version is the preferred one.
    pub async fn target(&self, path: ResourcePath) -> Result<Target, ReadError> {
        let (group, version, resource) = (&path.group, &path.version, &path.plural);
        let served = self.catalog.resolve(group, version, resource).await?;
        let served = served.ok_or_else(|| Status {
            message: format!("the server has no resource {resource:?} in group {group:?}, version {version:?}; name it by its plural"),
            ..Status::unknown_path()
        })?;
        self.check_coverage(&served, false).await?;
        Ok(Target {
            served,
            namespace: path.namespace,
            name: path.name,
        })
    }

    /// Fails if the resource looks empty and that may be wrong. Without proof, only a caller who
    /// `can_forward` is sent to kube-apiserver.
    pub async fn check_coverage(
        &self,
        served: &Served,
        can_forward: bool,
    ) -> Result<(), ReadError> {
        let why = match self.catalog.emptiness(served).await {
            Emptiness::Wrong(why) => why,
            Emptiness::Unproven if can_forward => "it may be kept in another etcd",
            _ => return Ok(()),
        };
        let name = served.resource.qualified_name();
        Err(ReadError::Unservable(format!(
            "watchcache cannot serve {name}: {why}"
        )))
    }

    pub fn renderer(&self, served: &Served, form: impl Into<Form>) -> Renderer {
        Renderer::new(self.cache.clone(), served, form.into())
    }

    pub async fn get(
        &self,
        target: &mut Target,
        params: &Params,
        room: &Room,
        trace: &mut Trace,
    ) -> Result<Arc<Entry>, ReadError> {
        let at = params.get()?;
        target.check_servable()?;
        let name = &target.name.clone().unwrap_or_default();
        let key = target.key(name)?;
        self.take_seat(room.ticket(), false).await?;
        let found = async {
            let source = target
                .served
                .store
                .read(Query::new(want(at), Shape::Get), trace)
                .await?;
            self.refresh(target, &source).await?;
            Ok::<_, ReadError>(source.get(&key).await?)
        }
        .await;
        trace.record(&target.served.metrics, found.is_ok());
        let entry = found?.ok_or_else(|| Status::not_found(&target.served.resource, name))?;
        crate::work::examine(1);
        target.check_readable(&entry)?;
        room.reserve_for(&entry).await;
        Ok(entry)
    }

    /// The seat lasts until the reply's last byte, or until it is released.
    pub async fn take_seat(&self, ticket: &Ticket, is_list: bool) -> Result<(), Status> {
        let seated = self.seats.take_seat(ticket, is_list).await;
        seated.map_err(|full| {
            Status::too_many_requests(match &*ticket.flow().level.name {
                "" => "too many lists are open (--max-lists); try again shortly".to_owned(),
                level => format!("too many requests in the priority level {level:?}: {full} (--max-lists); try again shortly"),
            })
        })
    }

    /// Moves `target` to the CRD that `source` holds. Returns whether that changed it.
    async fn refresh(&self, target: &mut Target, source: &Source) -> Result<bool, ReadError> {
        let Some(served) = self.catalog.redefined(&target.served, source).await? else {
            return Ok(false);
        };
        target.served = served;
        target.check_servable()?;
        Ok(true)
    }

    fn check_selectors(&self, params: &Params) -> Result<(), Status> {
        let limit = self.settings.max_selector_length;
        let selectors = [
            &params.label_selector,
            &params.field_selector,
            &params.shard_selector,
        ];
        if selectors.iter().any(|selector| selector.len() > limit) {
            metrics::count_limited("selector-length");
            return Err(Status::bad_request(format!(
                "a selector is longer than {limit} bytes (--max-selector-length)"
            )));
        }
        Ok(())
    }
}

fn want(at: At) -> Want {
    match at {
        At::Latest => Want::Latest,
        At::Any => Want::Any,
        At::NotOlderThan(revision) => Want::AtLeast(Revision(revision)),
        At::Exact(revision) => Want::Exactly(Revision(revision)),
    }
}
