//! Overload: each limit gives a quick answer, and no reader holds up another.

use std::time::Duration;

use futures_util::future::join_all;
use support::{Etcd, Object, Sidecar, eventually, within};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::common::{
    CONFIGMAPS, PODS, config, limited, lists, relayed, rest, revision_of, store_all, take,
    watch_from,
};

/// More than the sockets between the sidecar and a client can hold.
async fn store_much(etcd: &Etcd) {
    for batch in 0..12 {
        store_all(etcd, (0..256).map(|i| config(batch * 256 + i).size(10_000))).await;
    }
}

#[tokio::test]
async fn a_slow_watcher_has_no_gap_and_a_stalled_one_is_dropped() {
    let etcd = Etcd::start().await;
    // History holds a small part of the events, so the slow watcher falls out of it.
    let sidecar = Sidecar::on(etcd.url())
        .flag("--stall-timeout=15s")
        .flag("--history-size=2MiB")
        .start()
        .await;
    let path = watch_from(CONFIGMAPS, etcd.revision().await);
    let (mut normal, mut slow) = (
        sidecar.http().watch(&path).await,
        sidecar.http().watch(&path).await,
    );
    let mut stalled = [
        sidecar.http().watch(&path).await,
        sidecar.http().http2().watch(&path).await,
    ];
    let read = async |watch: &mut support::Stream, pause| {
        for i in 0..20_000 {
            assert_eq!(
                watch.event().await["object"]["metadata"]["name"],
                format!("{i:05}")
            );
            if i % 100 == 0 {
                tokio::time::sleep(pause).await;
            }
        }
    };
    let write = store_all(
        &etcd,
        (0..20_000).map(|i| config(format!("{i:05}")).size(700)),
    );
    tokio::join!(
        write,
        read(&mut normal, Duration::ZERO),
        read(&mut slow, Duration::from_millis(40))
    );
    eventually("the stalled watchers are dropped", async || {
        limited(&sidecar, "stall").await == 2.0
    })
    .await;
    assert_eq!(sidecar.metric("watchcache_watchers", &[]).await, 2.0);
    for watch in &mut stalled {
        while let Ok(line) = watch.line().await {
            assert!(line.is_some(), "it ended as if it had been told everything");
        }
    }
}

#[tokio::test]
async fn unread_lists_hold_little_memory_and_hold_up_no_event() {
    let etcd = Etcd::start().await;
    store_much(&etcd).await;
    let sidecar = Sidecar::on(etcd.url())
        .flag("--check-period=500ms")
        .flag("--render-cache-size=0")
        .exact_memory()
        .start()
        .await;
    let mut watch = sidecar
        .http()
        .watch(&watch_from(PODS, etcd.revision().await))
        .await;
    let rounds = || sidecar.logged("a digest round").len();
    eventually("a round ends", async || rounds() > 0).await;
    let (before, rounds_before) = (sidecar.process.resident(), rounds());

    let streaming =
        format!("{CONFIGMAPS}?watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan");
    let http = sidecar.http().accept(support::PROTOBUF);
    let unread =
        join_all((0..70).map(|i| http.stream(if i < 20 { CONFIGMAPS } else { &streaming }))).await;
    assert!(unread.iter().all(|stream| stream.status == 200));
    let written = etcd.store(&Object::pod("a", "web")).await;
    assert_eq!(take(&mut watch, 1).await, [format!("ADDED web {written}")]);
    eventually("another round ends", async || rounds() > rounds_before + 1).await;
    // Buffered, the 70 replies would take 2 GB.
    let grown = sidecar.process.resident().saturating_sub(before);
    assert!(grown < 100 << 20, "it grew by {grown} bytes");
}

#[tokio::test]
async fn a_stalled_or_dawdling_list_gives_up_its_place() {
    let etcd = Etcd::start().await;
    store_much(&etcd).await;
    let sidecar = Sidecar::on(etcd.url())
        .flag("--max-lists=1")
        .flag("--stall-timeout=3s")
        .start()
        .await;
    let _stalled = sidecar.http().stream(CONFIGMAPS).await;
    let refused = sidecar.http().get(PODS).await;
    assert!(
        refused.status == 429 && refused.text().contains("--max-lists"),
        "{refused:?}"
    );
    eventually("the place is free", async || {
        sidecar.http().is_ok(PODS).await
    })
    .await;

    let sidecar = Sidecar::on(etcd.url())
        .flag("--request-timeout=1s")
        .start()
        .await;
    let mut reply = sidecar
        .http()
        .request("GET", CONFIGMAPS)
        .send()
        .await
        .unwrap();
    while let Ok(chunk) = reply.chunk().await {
        tokio::time::sleep(Duration::from_micros(
            chunk.expect("an aborted reply").len() as u64 / 8,
        ))
        .await;
    }
    assert_eq!(limited(&sidecar, "request-timeout").await, 1.0);
}

#[tokio::test]
async fn past_a_limit_the_answer_is_quick_and_names_the_flag() {
    let etcd = Etcd::start().await;
    let builder = Sidecar::on(etcd.url())
        .flag("--max-watchers=2")
        .flag("--max-selector-length=100")
        .flag("--max-request-size=8KiB");
    let sidecar = builder.start().await;
    let watch = format!("{PODS}?watch=1");
    let open = [
        sidecar.http().watch(&watch).await,
        sidecar.http().watch(&watch).await,
    ];
    for (path, status, flag) in [
        (watch.clone(), 429, "--max-watchers"),
        (
            format!("{PODS}?labelSelector={}a", "a,".repeat(50)),
            400,
            "--max-selector-length",
        ),
    ] {
        let reply = sidecar.http().get(&path).await;
        assert!(
            reply.status == status && reply.text().contains(flag),
            "{reply:?}"
        );
    }
    for http in [sidecar.http(), sidecar.http().http2()] {
        assert_eq!(
            http.header("x-large", &"x".repeat(9000))
                .get(PODS)
                .await
                .status,
            431
        );
    }
    drop(open);
    eventually("a watcher fits again", async || {
        sidecar.http().stream(&watch).await.status == 200
    })
    .await;

    let sidecar = Sidecar::on(etcd.url())
        .flag("--max-connections=3")
        .start()
        .await;
    let mut open = Vec::new();
    eventually("three connections are open", async || {
        open.extend(
            Some(sidecar.http().stream(&watch).await).filter(|stream| stream.status == 200),
        );
        open.len() == 3
    })
    .await;
    let reply = sidecar.http().get(PODS).await;
    assert!(
        reply.status == 429 && reply.text().contains("--max-connections"),
        "{reply:?}"
    );
    drop(open);
    sidecar.ready().await;
}

#[tokio::test]
async fn history_and_the_render_cache_stay_within_their_budgets() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::on(etcd.url())
        .flag("--history-size=1MiB")
        .flag("--history-age=5s")
        .flag("--render-cache-size=1MiB")
        .start()
        .await;
    for _ in 0..4 {
        store_all(&etcd, (0..200).map(|i| config(i).size(10_000))).await;
    }
    let last = etcd.store(&config(0)).await;
    assert_eq!(sidecar.http().get(CONFIGMAPS).await.revision(), last);
    let used = async |by| {
        sidecar
            .metric("watchcache_memory_bytes", &[("use", by)])
            .await
    };
    for by in ["history", "render-cache"] {
        assert!((1.0..=1048576.0).contains(&used(by).await), "{by}");
    }
    eventually("history ages", async || used("history").await == 0.0).await;
    etcd.client()
        .delete(
            "/registry/",
            Some(etcd_client::DeleteOptions::new().with_prefix()),
        )
        .await
        .unwrap();
    eventually("renderings go with their objects", async || {
        used("render-cache").await == 0.0
    })
    .await;
}

#[tokio::test]
async fn the_render_cache_grows_with_the_mirror_and_makes_room_for_a_rebuild() {
    const LEAST: f64 = (256 << 20) as f64;
    let (etcd, relay, sidecar) = relayed().await;
    for index in 0..280 {
        etcd.store(&config(index).size(1_000_000)).await;
    }
    let sidecar = sidecar.start().await;
    let budget = async || {
        sidecar
            .metric("watchcache_memory_limit_bytes", &[("use", "render-cache")])
            .await
    };
    eventually("the budget grows", async || budget().await > LEAST).await;
    assert!((280e6..300e6).contains(&budget().await));

    relay.refuse().await;
    etcd.store(&config("missed")).await;
    etcd.compact(etcd.store(&config("last")).await).await;
    relay.delay(Duration::from_millis(500));
    relay.accept();
    eventually("the budget shrinks", async || budget().await == LEAST).await;
    relay.heal();
    eventually("it grows again", async || budget().await > LEAST).await;
    assert_eq!(lists(&sidecar, "compaction").await, 1.0);
}

#[tokio::test]
async fn past_its_ceiling_the_mirror_says_so_forwards_and_recovers() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::on(etcd.url())
        .flag("--max-mirror-size=1MiB")
        .flag("--max-forwarded-watches=1")
        .start()
        .await;
    let mut watch = sidecar
        .http()
        .watch(&watch_from(CONFIGMAPS, etcd.revision().await))
        .await;
    let mut written = Vec::new();
    for i in 0..4 {
        written.push(etcd.store(&config(i).size(400_000)).await);
    }
    for revision in &written {
        assert_eq!(revision_of(&watch.event().await["object"]), *revision);
    }
    let reply = sidecar.http().get(CONFIGMAPS).await;
    assert_eq!(
        (reply.names().len(), reply.header("cache-status")),
        (4, "watchcache; fwd=miss; detail=overflowed")
    );
    assert_eq!(sidecar.logged("--max-mirror-size")[0]["level"], "ERROR");
    assert_eq!(sidecar.metric("watchcache_mirror_keys", &[]).await, 0.0);
    assert_eq!(sidecar.http().get("/readyz").await.status, 200);
    let refused = sidecar.http().get(&format!("{PODS}?watch=1")).await;
    assert!(
        refused.status == 429 && refused.text().contains("--max-forwarded-watches"),
        "{refused:?}"
    );
    assert_eq!(limited(&sidecar, "forwarded-watches").await, 1.0);

    let deleted = [
        etcd.delete(config(0).key()).await,
        etcd.delete(config(1).key()).await,
    ];
    eventually("it mirrors again", async || {
        lists(&sidecar, "overflow").await == 1.0
    })
    .await;
    let last = etcd.store(&config("last")).await;
    sidecar.http().get(PODS).await.success();
    assert_eq!(
        take(&mut watch, 3).await,
        [
            format!("DELETED 0 {}", deleted[0]),
            format!("DELETED 1 {}", deleted[1]),
            format!("ADDED last {last}")
        ]
    );
    assert!(sidecar.stop().await.success());
    assert!(rest(&mut watch).await.is_empty());
}

#[tokio::test]
async fn many_header_lines_and_cancelled_requests_are_ordinary() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let with = |count| {
        (0..count).fold(sidecar.http(), |http, i| {
            http.header(&format!("x-{i}"), "a")
        })
    };
    assert_eq!(with(900).get(PODS).await.status, 200);
    assert_eq!(with(1001).get(PODS).await.status, 431);

    // In one write, so that the resets are there before the streams are accepted.
    let frame = |kind: u8, flags: u8, stream: u32, payload: &[u8]| {
        [
            &[0, 0, payload.len() as u8, kind, flags][..],
            &stream.to_be_bytes(),
            payload,
        ]
        .concat()
    };
    let get = |stream, path: &str| {
        let block = [
            b"\x82\x86\x01\x09localhost\x04",
            &[path.len() as u8][..],
            path.as_bytes(),
        ];
        frame(1, 5, stream, &block.concat())
    };
    let mut bytes = [
        &b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..],
        &frame(4, 0, 0, b""),
    ]
    .concat();
    bytes.extend(get(1, &format!("{CONFIGMAPS}?watch=1")));
    for stream in (3..).step_by(2).take(300) {
        bytes.extend([get(stream, PODS), frame(3, 0, stream, &[0, 0, 0, 8])].concat());
    }
    let mut socket = TcpStream::connect(sidecar.address("http")).await.unwrap();
    socket.write_all(&bytes).await.unwrap();
    etcd.store(&config("after-the-resets")).await;
    let mut read = Vec::new();
    while !String::from_utf8_lossy(&read).contains("after-the-resets") {
        let more = within("the event", socket.read_buf(&mut read))
            .await
            .unwrap();
        assert!(more > 0, "{}", read.escape_ascii());
    }
}

#[tokio::test]
async fn only_so_many_reads_hold_compiled_patterns() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let http = sidecar.http();
    let with = |term: &str| format!("{CONFIGMAPS}?fieldSelector=.metadata.name{term}");
    let path = format!("{}&watch=true", with("=~a"));
    let mut open = join_all((0..64).map(|_| http.watch(&path))).await;
    let refused = http.get(&with("=~b")).await;
    assert_eq!(refused.status, 429);
    assert_eq!(limited(&sidecar, "patterns").await, 1.0);
    assert!(http.is_ok(&with("=b")).await);
    open.pop();
    eventually("there is room", async || http.is_ok(&with("=~b")).await).await;
}
