//! Flows without a cluster's FlowSchemas: a certificate's name, or a peer's address.

use etcd_client::{Client, GetOptions};
use futures_util::future::join_all;
use support::{Etcd, Http, PROTOBUF, Pki, Sidecar, eventually, within};

use crate::common::{CONFIGMAPS, PODS, config, limited};

#[tokio::test]
async fn a_prompt_reader_is_served_even_within_a_greedy_flow() {
    let etcd = Etcd::start().await;
    for index in 0..12 {
        etcd.store(&config(index).size(1_000_000)).await;
        etcd.put(format!("outside/{index}"), vec![0; 1 << 20]).await;
    }
    let sidecar = Sidecar::on(etcd.url())
        .listen("etcd")
        .flag("--max-lists=3")
        .flag("--max-forwarded-lists=3")
        .flag("--stall-timeout=1h")
        .start()
        .await;

    let http = sidecar.http().http2().accept(PROTOBUF);
    let _unread = join_all((0..3).map(|_| http.stream(CONFIGMAPS))).await;
    sidecar.http().get(PODS).await.success();
    assert_eq!(limited(&sidecar, "lists").await, 1.0);

    let port = Http::new(&sidecar.url("etcd")).http2();
    let port = port.header("content-type", "application/grpc");
    let range = || {
        let request = port.request("POST", "/etcdserverpb.KV/Range");
        request
            .body(b"\0\0\0\0\x06\x0a\x01o\x12\x01p".as_slice())
            .send()
    };
    let _unread = join_all((0..3).map(|_| range())).await;
    let mut client = Client::connect([sidecar.url("etcd")], None).await.unwrap();
    let prompt = client.get("outside/11", Some(GetOptions::new().with_prefix()));
    assert_eq!(within("its turn", prompt).await.unwrap().count(), 1);
    assert_eq!(limited(&sidecar, "forwarded-lists").await, 1.0);
}

#[tokio::test]
async fn watchers_are_shared_between_names_and_addresses_on_every_port() {
    let (etcd, pki) = (Etcd::start().await, Pki::new());
    let sidecar = Sidecar::on(etcd.url())
        .tls(&pki)
        .listen("etcd")
        .listen("metrics")
        .flag(format!("--client-ca-file={}", pki.ca()))
        .flag("--client-allowed-names=greedy,polite")
        .flag("--max-watchers=6")
        .start()
        .await;
    let [greedy, polite] =
        ["greedy", "polite"].map(|name| sidecar.http().identity(&pki.client(name, None)));
    let (path, mut watches) = (format!("{CONFIGMAPS}?watch=1"), Vec::new());
    for (http, count) in [(&greedy, 6), (&polite, 3)] {
        for _ in 0..count {
            watches.push(http.watch(&path).await);
        }
        assert_eq!(http.get(&path).await.status, 429);
    }
    let mut client = Client::connect([sidecar.url("etcd")], None).await.unwrap();
    let mut by_address = client.watch(config(0).key(), None).await.unwrap();
    let created = within("its creation", by_address.message()).await;
    assert!(!created.unwrap().unwrap().canceled());
    eventually("the limit holds", async || {
        sidecar.metric("watchcache_watchers", &[]).await == 6.0
    })
    .await;

    etcd.store(&config(0)).await;
    let event = within("an event", by_address.message()).await;
    assert_eq!(event.unwrap().unwrap().events().len(), 1);
    let lines = join_all(watches.iter_mut().map(|watch| watch.line())).await;
    let open = Vec::from_iter(lines.iter().map(Result::is_ok));
    assert_eq!(open[..2], [true; 2], "the oldest stay");
    assert_eq!(open[3..8], [false, false, false, true, true]);
    assert_ne!(open[2], open[8], "one of the two gave way to the address");
}
