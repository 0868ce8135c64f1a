//! `watchcache serve`: check the flags, bind, run until a signal, drain.

mod apiserver;
mod args;
mod audit;
mod coverage;
mod etcd_port;
mod local;
mod overrides;
mod parts;
mod plan;
mod release;
mod snapshot;
mod values;

use std::sync::Arc;

use anyhow::{Context, anyhow};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

pub use self::args::Args;
use self::parts::Parts;
use self::plan::Plan;
use super::logging;
use crate::access::audit::Audit;
use crate::api::nesting::Nesting;
use crate::apiserver::forward::Forwarder;
use crate::descriptors::Claimant;
use crate::net::{self, Address, Lifecycle, Limits, Listener, Recorder};
use crate::tls::ServerTls;
use crate::{grpc, http};
use crate::{memory, metrics};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn run(args: Args) -> anyhow::Result<()> {
    let log = logging::init(args.log_format, args.log_level)?;
    memory::configure_allocator();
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
    // Printing the error would block as the log does.
    if !log.finish() && outcome.is_err() {
        std::process::exit(1);
    }
    outcome
}

fn runtime(builder: &mut Builder) -> anyhow::Result<Runtime> {
    let runtime = builder
        .enable_all()
        .thread_stack_size(Nesting::STACK)
        .on_thread_park(memory::release_when_idle)
        .build();
    runtime.context("cannot start the runtime")
}

async fn serve(args: Args, writer: &Handle) -> anyhow::Result<()> {
    let mut plan = Plan::new(&args)?;
    if let Some(score) = args.behaviour.oom_score_adj {
        std::fs::write("/proc/self/oom_score_adj", score.to_string()).context(
            "cannot set --oom-score-adj, which needs Linux, and CAP_SYS_RESOURCE to lower the score",
        )?;
    }
    // Kept until the drain has ended.
    let audit_log = plan.audit.take();
    let audit = audit_log.as_ref().map(|log| &log.audit);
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
    let listeners = Listeners::bind(&args, &plan)?;
    let (parts, mut workers) = Parts::start(&args, &plan, lifecycle.draining.clone(), writer)?;
    listen(&args, plan, audit, listeners, &parts, &lifecycle)?;
    tokio::select! {
        Some(error) = workers.failure() => return Err(error),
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

/// `None` for one that is off.
struct Listeners {
    http: Option<Listener>,
    grpc: Option<Listener>,
    etcd: Option<Listener>,
    metrics: Option<Listener>,
}

impl Listeners {
    fn bind(args: &Args, plan: &Plan) -> anyhow::Result<Self> {
        Ok(Self {
            http: bind("http", &args.listen.http_listen, &plan.tls)?,
            grpc: bind("grpc", &args.listen.grpc_listen, &plan.tls)?,
            etcd: bind("etcd", &args.etcd_port.etcd_listen, &plan.etcd_port.tls)?,
            metrics: bind("metrics", &args.listen.metrics_listen, &None)?,
        })
    }
}

fn listen(
    args: &Args,
    plan: Plan,
    audit: Option<&Arc<Audit>>,
    listeners: Listeners,
    parts: &Parts,
    lifecycle: &Lifecycle,
) -> anyhow::Result<()> {
    let (reads, health, tasks) = (&parts.reads, &parts.health, &lifecycle.connections);
    let limits = Limits {
        connections: args.limits.max_connections,
        head_bytes: args.limits.max_request_size,
        replies: parts.replies.clone(),
        claimant: Claimant::Client,
        streams_requests: false,
        escapes_urls: false,
        recorder: None,
    };
    let recorder = |listener| {
        Arc::new(Recorder {
            listener,
            top: parts.inspector.clients.clone(),
            audit: audit.cloned(),
            access_log: args.access.access_log,
        })
    };
    if let Some((listener, access)) = listeners.http.zip(plan.http) {
        let api = http::Api {
            reads: reads.clone(),
            inspector: parts.inspector.clone(),
            health: health.clone(),
            access,
            grpc: match &listeners.grpc {
                Some(listener) => listener.address()?,
                None => Address::Off,
            },
            forwarder: plan.cluster.map(|cluster| Forwarder {
                apiserver: cluster.apiserver,
                impersonate: args.apiserver.forward_by_impersonation,
                draining: lifecycle.draining.clone(),
                tunnels: lifecycle.connections.clone(),
            }),
        };
        let recorder = recorder("http");
        let handler = recorder.clone().wrap(api.handler());
        let limits = Limits {
            escapes_urls: true,
            recorder: Some(recorder),
            ..limits.clone()
        };
        tasks.spawn(net::serve(listener, handler, limits, lifecycle.clone()));
    }
    if let Some((listener, access)) = listeners.grpc.zip(plan.grpc) {
        let api = grpc::Api {
            reads: reads.clone(),
            inspector: parts.inspector.clone(),
            health: health.clone(),
            access,
            max_request_bytes: limits.head_bytes,
        };
        let recorder = recorder("grpc");
        let handler = recorder.clone().wrap(api.handler()?);
        let limits = Limits {
            recorder: Some(recorder),
            ..limits.clone()
        };
        tasks.spawn(net::serve(listener, handler, limits, lifecycle.clone()));
    }
    if let Some((listener, etcd)) = listeners.etcd.zip(parts.etcd.clone()) {
        let handler = crate::etcd_port::Port::handler(
            parts.store.clone(),
            etcd,
            plan.etcd_port.settings,
            reads.watchers().clone(),
            lifecycle.draining.clone(),
        );
        let limits = Limits {
            streams_requests: true,
            ..limits.clone()
        };
        tasks.spawn(net::serve(listener, handler, limits, lifecycle.clone()));
    }
    if let Some(listener) = listeners.metrics {
        let limits = Limits {
            claimant: Claimant::Brief,
            ..limits
        };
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
