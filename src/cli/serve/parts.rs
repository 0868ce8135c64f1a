//! Builds the modules and joins them. Nothing here runs until it is spawned.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::args::Args;
use super::plan::Plan;
use super::values::Gate;
use crate::catalog::{Catalog, ObjectIndexer};
use crate::checker::{Checker, Demands, OnDemand};
use crate::inspect::Health;
use crate::inspect::Inspector;
use crate::reads::{self, Reads};
use crate::store::mirror::{self, Follower, Mirror};
use crate::store::origin::etcd::Upstream;
use crate::store::router::{self, Gates, Router};

pub struct Parts {
    pub router: Arc<Router>,
    pub catalog: Arc<Catalog>,
    pub reads: Arc<Reads>,
    pub checker: Arc<Checker>,
    pub inspector: Arc<Inspector>,
    pub health: Arc<Health>,
}

impl Parts {
    pub fn new(
        args: &Args,
        plan: &Plan,
        draining: CancellationToken,
    ) -> (Self, Follower, OnDemand) {
        let (layout, limits, behaviour) = (&plan.layout, &args.limits, &args.behaviour);
        let is_on = |gate: Gate| behaviour.release.is_on(gate);

        let upstream = Upstream::new(
            plan.endpoints.clone(),
            plan.credentials.clone(),
            layout.range().start.successor(),
        );
        let settings = mirror::Settings {
            range: layout.range(),
            excluded: layout.excluded_ranges(),
            max_bytes: limits.max_mirror_size,
            history_age: limits.history_age,
            history_bytes: limits.history_size,
        };
        let (mirror, follower) = Mirror::new(settings, ObjectIndexer(layout.clone()));
        let settings = router::Settings {
            gates: Gates {
                consistent_list_from_cache: is_on(Gate::ConsistentListFromCache),
                list_from_cache_snapshot: is_on(Gate::ListFromCacheSnapshot),
                resilient_initialization: is_on(Gate::ResilientWatchCacheInitialization),
            },
            max_forwarded_lists: limits.max_forwarded_lists,
            max_forwarded_watches: limits.max_forwarded_watches,
            max_catch_ups: limits.max_catch_ups,
        };
        let router = Router::new(mirror.clone(), upstream, settings);
        let catalog = Catalog::new(layout.clone(), router.clone());
        let settings = reads::Settings {
            watch_list: is_on(Gate::WatchList),
            max_lists: limits.max_lists,
            max_watchers: limits.max_watchers,
            max_selector_length: limits.max_selector_length,
            cache_budget: limits.render_cache_size,
            request_timeout: limits.request_timeout,
            bookmark_period: behaviour.bookmark_period,
        };
        let reads = Reads::new(router.clone(), catalog.clone(), settings, draining);
        let checker = Checker::new(router.clone(), catalog.clone());
        let (rounds, on_demand) = Demands::new(checker.clone());
        let inspector = Inspector::new(router.clone(), reads.clone(), rounds);
        let health = Arc::new(Health {
            mirror,
            cache: reads.cache().clone(),
            max_staleness: behaviour.max_staleness,
            stopping: CancellationToken::new(),
        });
        (
            Self {
                router,
                catalog,
                reads,
                checker,
                inspector,
                health,
            },
            follower,
            on_demand,
        )
    }
}
