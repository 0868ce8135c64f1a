//! The machine runs short: of a reader for the log, and of file descriptors.

use std::process::{Command, Stdio};

use support::{Etcd, Http, Port, Process, Relay, eventually, within};
use tokio::net::TcpStream;

use crate::common::{CONFIGMAPS, config, take, watch_from};

/// Runs the sidecar from a shell, which `setup` prepares.
fn sidecar(setup: &str, etcd: &str, http: &Port, flags: &[&str]) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{setup} exec \"$@\""), "sh"]);
    command.arg(support::watchcache(&[]).get_program());
    command.args(["serve", "--grpc-listen=off", "--etcd-endpoints", etcd]);
    command
        .arg(format!("--http-listen={}", http.address()))
        .args(flags);
    command
}

#[tokio::test]
async fn with_a_log_that_nobody_reads_lines_are_dropped_and_it_serves_on() {
    let (etcd, port) = (Etcd::start().await, Port::reserve());
    let mut command =
        tokio::process::Command::from(sidecar("", &etcd.url(), &port, &["--access-log"]));
    let mut child = command
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let http = Http::new(&port.url());
    eventually("it is ready", async || http.is_ok("/readyz").await).await;
    let long = format!("/api/v1/namespaces/{}/pods", "a".repeat(10_000));
    for _ in 0..200 {
        http.get(&long).await.success();
    }
    let dropped = http
        .metrics()
        .await
        .sum("watchcache_log_lines_dropped_total", &[]);
    assert!(dropped > Some(0.0) && http.is_ok("/livez").await);

    let id = nix::unistd::Pid::from_raw(child.id().unwrap().cast_signed());
    nix::sys::signal::kill(id, nix::sys::signal::SIGTERM).unwrap();
    assert!(within("it ends", child.wait()).await.unwrap().success());
}

#[tokio::test]
async fn it_reconnects_to_etcd_although_idle_clients_want_every_descriptor() {
    let (etcd, port, metrics) = (Etcd::start().await, Port::reserve(), Port::reserve());
    let relay = Relay::to(etcd.address());
    let flag = format!("--metrics-listen={}", metrics.address());
    let _process = Process::spawn(
        "watchcache",
        sidecar("ulimit -n 128;", &relay.url(), &port, &[&flag]),
    );
    let http = Http::new(&port.url());
    eventually("it is ready", async || http.is_ok("/readyz").await).await;
    let path = watch_from(CONFIGMAPS, etcd.revision().await);
    let mut watch = http.watch(&path).await;

    // While the link is down its own descriptor is free for the taking, too.
    relay.refuse().await;
    let mut idle = Vec::new();
    let refused = loop {
        match http.stream(&path).await {
            watch if watch.status == 200 => idle.push(watch),
            refused => break refused,
        }
    };
    assert_eq!(refused.status, 429);
    let mut silent = Vec::new();
    for _ in 0..100 {
        silent.push(TcpStream::connect(port.address()).await.unwrap());
    }
    let written = etcd.store(&config("one")).await;
    relay.accept();
    assert_eq!(take(&mut watch, 1).await, [format!("ADDED one {written}")]);
    let probes = Http::new(&metrics.url());
    eventually("the probes answer", async || probes.is_ok("/readyz").await).await;
}
