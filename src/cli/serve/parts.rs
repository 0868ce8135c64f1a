//! Builds the modules, joins them, and starts their tasks.

use std::sync::Arc;

use anyhow::anyhow;
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::args::Args;
use super::plan::Plan;
use super::values::Gate;
use super::{coverage, release, snapshot};
use crate::catalog::{self, Catalog, ObjectIndexer};
use crate::checker::{self, Checker, Demands};
use crate::inspect::{Health, Inspector};
use crate::memory::{self, Meters, ReplyBudget};
use crate::reads::{self, Reads};
use crate::store::origin::Origin;
use crate::store::origin::etcd::Etcd;
use crate::store::{self, Gates, Store};
use crate::switch;

pub struct Parts {
    /// The main etcd, unless a backup is served, and its store.
    pub etcd: Option<Arc<Etcd>>,
    pub store: Arc<Store>,
    pub reads: Arc<Reads>,
    pub inspector: Arc<Inspector>,
    pub health: Arc<Health>,
    pub replies: Arc<ReplyBudget>,
}

/// The tasks that never end. If one does, or panics, the process must not go on serving without it.
#[derive(Default)]
pub struct Workers(JoinSet<anyhow::Error>);

impl Workers {
    fn spawn(&mut self, worker: impl Future<Output = ()> + Send + 'static) {
        self.spawn_on(worker, &Handle::current());
    }

    fn spawn_on(&mut self, worker: impl Future<Output = ()> + Send + 'static, runtime: &Handle) {
        let ended = async {
            worker.await;
            anyhow!("a background task ended")
        };
        self.0.spawn_on(ended, runtime);
    }

    pub async fn failure(&mut self) -> Option<anyhow::Error> {
        Some(self.0.join_next().await?.unwrap_or_else(Into::into))
    }
}

impl Parts {
    /// The stores follow etcd on the runtime `writer`.
    pub fn start(
        args: &Args,
        plan: &Plan,
        draining: CancellationToken,
        writer: &Handle,
    ) -> anyhow::Result<(Self, Workers)> {
        let (limits, behaviour) = (&args.limits, &args.behaviour);
        let (mut workers, meters) = (Workers::default(), Meters::default());
        let program_bytes = memory::resident();
        let (mut etcds, mut stores) = (Vec::new(), Vec::new());
        for (number, endpoints) in plan.endpoints.iter().enumerate() {
            let settings = store_settings(args, plan, number);
            let probe_key = settings.mirror.range.start.successor();
            let origin: Arc<dyn Origin> = match &plan.backup {
                Some(backup) => Arc::new(backup.clone()),
                None => {
                    let etcd = Etcd::new(endpoints.clone(), plan.credentials.clone(), probe_key);
                    workers.spawn(etcd.clone().track_versions());
                    etcds.push(etcd.clone());
                    etcd
                }
            };
            let indexer = ObjectIndexer(plan.layout.clone());
            let (store, tasks) = Store::new(origin, settings, indexer, meters.clone());
            workers.spawn_on(tasks.follow, writer);
            workers.spawn(tasks.catch_up);
            stores.push(store);
        }
        if let Some(backup) = plan.backup.clone() {
            tokio::spawn(snapshot::show_loading(backup, stores[0].clone()));
        }

        let catalog = Catalog::new(plan.layout.clone(), stores.clone());
        workers.spawn(catalog::sweep(catalog.clone()));
        if let Some(cluster) = &plan.cluster {
            workers.spawn(coverage::follow(cluster.apiserver.clone(), catalog.clone()));
            workers.spawn(cluster.reviews.priorities.clone().follow(catalog.clone()));
            workers.spawn(release::follow(
                cluster.apiserver.clone(),
                catalog.clone(),
                behaviour.release.clone(),
            ));
            let (apiserver, reviews) = (cluster.apiserver.clone(), cluster.reviews.clone());
            let local = &cluster.local;
            workers.spawn(local.start(&catalog, behaviour.max_staleness, apiserver, reviews));
        }
        let periodic = checker_settings(args)?;
        let mut checkers = Vec::new();
        for store in &stores {
            workers.spawn(catalog::observe(catalog.clone(), store.clone()));
            let checker = Checker::new(store.clone(), catalog.clone());
            let (demands, on_demand) = Demands::new(checker.clone());
            checkers.push((checker.clone(), demands));
            let fatal = periodic.is_some_and(|settings| settings.fatal);
            workers
                .0
                .spawn(async move { on_demand.run(fatal).await.into() });
            if let Some(settings) = periodic {
                workers
                    .0
                    .spawn(async move { checker.run(settings).await.into() });
            }
        }

        let settings = reads::Settings {
            watch_list: behaviour.release.is_on(Gate::WatchList),
            max_lists: limits.max_lists,
            max_watchers: limits.max_watchers,
            max_selector_length: limits.max_selector_length,
            cache_budget: limits.render_cache_size,
            request_timeout: limits.request_timeout,
            bookmark_period: behaviour.bookmark_period,
        };
        let reads = Reads::new(catalog, settings, draining);
        workers.spawn(reads.cache().clone().maintain(stores[0].clone()));
        let replies = ReplyBudget::new(limits.max_reply_memory, limits.stall_timeout, meters);
        workers.spawn(replies.clone().enforce());
        workers.spawn(memory::release_periodically());
        let health = Arc::new(Health {
            reads: reads.clone(),
            replies: replies.clone(),
            program_bytes,
            max_staleness: behaviour.max_staleness,
            stopping: CancellationToken::new(),
        });
        let parts = Self {
            etcd: etcds.into_iter().next(),
            store: stores.swap_remove(0),
            inspector: Inspector::new(reads.clone(), checkers),
            reads,
            health,
            replies,
        };
        Ok((parts, workers))
    }
}

fn store_settings(args: &Args, plan: &Plan, number: usize) -> store::Settings {
    let (limits, release) = (&args.limits, &args.behaviour.release);
    let (range, excluded) = plan.layout.keys_of(number);
    store::Settings {
        name: number
            .checked_sub(1)
            .map_or_else(String::new, |n| format!("etcd-override-{n}")),
        mirror: store::MirrorSettings {
            range,
            excluded,
            max_bytes: limits.max_mirror_size,
            history_age: limits.history_age,
            history_bytes: limits.history_size / plan.endpoints.len(),
        },
        gates: Gates {
            consistent_list_from_cache: release.is_on(Gate::ConsistentListFromCache),
            list_from_cache_snapshot: release.is_on(Gate::ListFromCacheSnapshot),
            resilient_initialization: release.is_on(Gate::ResilientWatchCacheInitialization),
        },
        max_forwarded_lists: limits.max_forwarded_lists,
        max_forwarded_watches: limits.max_forwarded_watches,
    }
}

fn checker_settings(args: &Args) -> anyhow::Result<Option<checker::Settings>> {
    let fatal = switch::is_on("KUBE_WATCHCACHE_CONSISTENCY_CHECKER").map_err(anyhow::Error::msg)?;
    let enabled = fatal || args.behaviour.release.is_on(Gate::DetectCacheInconsistency);
    Ok(enabled.then_some(checker::Settings {
        period: args.behaviour.check_period,
        fatal,
    }))
}
