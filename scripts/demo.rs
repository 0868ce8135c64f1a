//! `make demo`: the sidecar in front of a real etcd, which a real kube-apiserver fills.

use std::io;
use std::net::TcpListener;

use support::{ADMIN, ApiServer, Etcd, Kubectl, Sidecar, tool, watchcache};
use tokio::signal::unix::{SignalKind, signal};

const DEFAULT_LISTENERS: [(&str, &str); 2] =
    [("http", "127.0.0.1:9379"), ("grpc", "127.0.0.1:9380")];

#[tokio::main]
async fn main() -> io::Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    // Dropping the demo stops its programs and removes their data. Signals come first because
    // Ctrl-C reaches those programs too, and their exit must not be taken for a failure.
    tokio::select! {
        biased;
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        _ = hangup.recv() => {}
        () = demo() => {}
    }
    Ok(())
}

async fn demo() {
    println!("Starting etcd and kube-apiserver, and creating objects of every kind...");
    let etcd = Etcd::start().await;
    let api = ApiServer::on(etcd.url()).start().await;
    api.apply_cluster().await;

    let mut sidecar = Sidecar::on(etcd.url()).flag("--check-period=10s");
    for (listener, address) in DEFAULT_LISTENERS {
        if TcpListener::bind(address).is_ok() {
            sidecar = sidecar.flag(format!("--{listener}-listen={address}"));
        }
    }
    let sidecar = sidecar.start().await;

    // A controller also writes, so it needs a sidecar that forwards. That one demands TLS and
    // credentials, which would get in the way of the lines for curl.
    let forwarding = Sidecar::on(etcd.url()).rbac(&api).await.start().await;
    let controller = Kubectl::secure(&forwarding.url("http"), &api.pki.ca(), ADMIN);
    let controller_kubeconfig = controller.kubeconfig();

    let (http, grpc, storage) = (sidecar.url("http"), sidecar.address("grpc"), etcd.url());
    let kubectl = format!(
        "{} --kubeconfig {}",
        tool("kubectl").display(),
        api.kubeconfig()
    );
    let program = watchcache(&[]).get_program().display().to_string();
    let kubeconfig = api.kubeconfig();
    println!(
        r#"
watchcache is serving the etcd at {storage}. In another terminal, try:

  curl {http}/api/v1/pods
  curl -i '{http}/api/v1/namespaces/shop/pods?labelSelector=app=web&limit=1'
  curl {http}/apis/example.com/v1/widgets
  curl {http}/watchcache/consistency
  curl -s {http}/metrics | grep 'apiserver_watchcache_consistent_read_total.*"pods"'

Watch, and meanwhile write through kube-apiserver:

  curl -N '{http}/api/v1/namespaces/default/configmaps?watch=true'
  {kubectl} create configmap hello --from-literal=to=you

Ask the sidecar what etcd holds, and whether it answers as kube-apiserver does:

  export WATCHCACHE_SERVER={grpc}
  {program} get pods -A
  {program} history configmap hello
  {program} stats
  {program} verify --kubeconfig {kubeconfig}

Run a controller, as in the README. This kubeconfig names a second sidecar, which applies
the cluster's RBAC and forwards writes to kube-apiserver:

  export KUBECONFIG={controller_kubeconfig}

With grpcurl:

  grpcurl -plaintext -d '{{"resource": "pods"}}' {grpc} watchcache.v1.WatchCache/List

Ctrl-C stops everything."#
    );
    std::future::pending().await
}
