//! `watchcache serve`: check the flags, bind, run until a signal, drain.

mod apiserver;
mod args;
mod etcd_port;
mod parts;
mod plan;
mod release;
mod values;

use std::sync::Arc;

use anyhow::{Context, anyhow};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

pub use self::args::Args;
use self::parts::Parts;
use self::plan::Plan;
use self::values::Gate;
use super::logging;
use crate::api::nesting::Nesting;
use crate::apiserver::forward::Forwarder;
use crate::net::{self, Address, Lifecycle, Limits, Listener, access_log};
use crate::tls::ServerTls;
use crate::{catalog, checker, metrics, switch};
use crate::{grpc, http};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn run(args: Args) -> anyhow::Result<()> {
    logging::init(args.log_format, args.log_level);
    // The usual soft limit of 1024 files is far below --max-connections.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    let readers = runtime(Builder::new_multi_thread().thread_name("reader"))?;
    // The follower has a thread to itself, so that no event or probe queues behind replies.
    let writer = runtime(
        Builder::new_multi_thread()
            .thread_name("follower")
            .worker_threads(1),
    )?;
    let outcome = readers.block_on(serve(args, writer.handle()));
    readers.shutdown_background();
    writer.shutdown_background();
    outcome
}

fn runtime(builder: &mut Builder) -> anyhow::Result<Runtime> {
    let runtime = builder
        .enable_all()
        .thread_stack_size(Nesting::STACK)
        .build();
    runtime.context("cannot start the runtime")
}

async fn serve(args: Args, writer: &Handle) -> anyhow::Result<()> {
    let plan = Plan::new(&args)?;
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    let mut signalled =
        async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
    metrics::register();
    metrics::BUILD_INFO.with_label_values(&[VERSION]).set(1);
    tracing::info!(version = VERSION, prefix = %plan.layout.range().start, "starting");

    let lifecycle = Lifecycle::default();
    let (parts, follower, on_demand) = Parts::new(&args, &plan, lifecycle.draining.clone());
    let apiserver = plan.cluster.as_ref().map(|c| c.apiserver.clone());
    listen(&args, plan, &parts, &lifecycle)?;

    // None of these ends. If one panics, the process must not go on serving without it.
    let mut workers = JoinSet::new();
    let upstream = parts.router.upstream();
    workers.spawn_on(endless(follower.run(upstream.clone())), writer);
    workers.spawn(endless(upstream.clone().track_versions()));
    workers.spawn(endless(catalog::observe(parts.catalog.clone())));
    let mirror = parts.router.mirror().clone();
    workers.spawn(endless(parts.reads.cache().clone().maintain(mirror)));
    if let Some(apiserver) = apiserver {
        workers.spawn(endless(release::follow(
            apiserver,
            parts.catalog.clone(),
            args.behaviour.release.clone(),
        )));
    }
    let periodic = checker_settings(&args)?;
    let fatal = periodic.is_some_and(|settings| settings.fatal);
    workers.spawn(async move { on_demand.run(fatal).await.into() });
    if let Some(settings) = periodic {
        let checker = parts.checker.clone();
        workers.spawn(async move { checker.run(settings).await.into() });
    }
    tokio::select! {
        Some(ended) = workers.join_next() => return Err(ended.unwrap_or_else(Into::into)),
        () = signalled() => {}
    }

    tracing::info!("draining");
    parts.health.stopping.cancel();
    tokio::select! {
        () = drain(&args.behaviour, &lifecycle) => tracing::info!("stopped"),
        () = signalled() => tracing::warn!("stopped at a second signal, without draining"),
    }
    Ok(())
}

async fn endless(worker: impl Future<Output = ()>) -> anyhow::Error {
    worker.await;
    anyhow!("a background task ended")
}

fn checker_settings(args: &Args) -> anyhow::Result<Option<checker::Settings>> {
    let fatal = switch::is_on("KUBE_WATCHCACHE_CONSISTENCY_CHECKER").map_err(anyhow::Error::msg)?;
    let enabled = fatal || args.behaviour.release.is_on(Gate::DetectCacheInconsistency);
    Ok(enabled.then_some(checker::Settings {
        period: args.behaviour.check_period,
        fatal,
    }))
}

fn listen(args: &Args, plan: Plan, parts: &Parts, lifecycle: &Lifecycle) -> anyhow::Result<()> {
    let (reads, health) = (&parts.reads, &parts.health);
    let limits = Limits {
        connections: args.limits.max_connections,
        head_bytes: args.limits.max_request_size,
        stall: args.limits.stall_timeout,
    };
    if let Some((listener, access)) =
        bind("http", &args.listen.http_listen, &plan.tls)?.zip(plan.http)
    {
        let api = http::Api {
            reads: reads.clone(),
            checker: parts.checker.clone(),
            inspector: parts.inspector.clone(),
            health: health.clone(),
            access,
            forwarder: plan.cluster.map(|cluster| Forwarder {
                apiserver: cluster.apiserver,
                impersonate: args.apiserver.forward_by_impersonation,
                lifecycle: lifecycle.clone(),
            }),
        };
        lifecycle.connections.spawn(net::serve(
            listener,
            access_log::wrap("http", args.access.access_log, api.handler()),
            limits,
            lifecycle.clone(),
        ));
    }
    if let Some((listener, access)) =
        bind("grpc", &args.listen.grpc_listen, &plan.tls)?.zip(plan.grpc)
    {
        let api = grpc::Api {
            reads: reads.clone(),
            inspector: parts.inspector.clone(),
            health: health.clone(),
            access,
            max_request_bytes: limits.head_bytes,
        };
        lifecycle.connections.spawn(net::serve(
            listener,
            access_log::wrap("grpc", args.access.access_log, api.handler()?),
            limits,
            lifecycle.clone(),
        ));
    }
    if let Some(listener) = bind("etcd", &args.etcd_port.etcd_listen, &plan.etcd_port.tls)? {
        let handler = crate::etcd_port::Port::handler(
            parts.router.clone(),
            plan.etcd_port.settings,
            reads.watchers().clone(),
            lifecycle.draining.clone(),
        );
        let serving = net::serve(listener, handler, limits, lifecycle.clone());
        lifecycle.connections.spawn(serving);
    }
    if let Some(listener) = bind("metrics", &args.listen.metrics_listen, &None)? {
        // It is never drained: the kubelet and Prometheus get answers to the end.
        tokio::spawn(net::serve(
            listener,
            http::probes_only(health.clone()),
            limits,
            Lifecycle::default(),
        ));
    }
    Ok(())
}

fn bind(
    name: &'static str,
    address: &Address,
    tls: &Option<Arc<ServerTls>>,
) -> anyhow::Result<Option<Listener>> {
    let listener = Listener::bind(name, address, tls.clone()).map_err(|error| {
        anyhow!("cannot listen on {address}: {error}; choose another address with --{name}-listen")
    })?;
    if let Some(listener) = &listener {
        tracing::info!(listener = name, address = %listener.address()?, tls = listener.tls.is_some(), "listening");
    }
    Ok(listener)
}

async fn drain(behaviour: &args::Behaviour, lifecycle: &Lifecycle) {
    sleep(behaviour.shutdown_delay_duration).await;
    lifecycle.draining.cancel();
    lifecycle.connections.close();
    if timeout(behaviour.shutdown_timeout, lifecycle.connections.wait())
        .await
        .is_err()
    {
        tracing::warn!(
            connections = lifecycle.connections.len(),
            "closing connections that outlasted --shutdown-timeout"
        );
    }
}
