//! The Watch protocol: ids, mixed streams, progress, fragments, catch-ups and limits.

use std::collections::BTreeMap;

use etcd_client::{Client, WatchOptions};
use support::{Etcd, eventually};

use super::{
    connect, event_revisions, events, from, next, next_or_progress, on, revision, start, watch,
    watchers_on,
};

/// A stream of mirrored, forwarded, refused and compacted watches, and all that it is told.
async fn mixed_stream(client: &Client, now: i64) -> Vec<String> {
    let mut stream = watch(client, "/app/", from(now + 1)).await;
    let mut replies = Vec::new();
    for (key, options) in [
        ("outside", from(now + 1).with_watch_id(2)),
        ("/app/", from(0).with_watch_id(2)),
        ("/app/z", WatchOptions::new().with_range("/app/a")),
        ("/app/a", from(0)),
        ("outside", from(0)),
        ("/app/", from(2)),
    ] {
        stream.watch(key, Some(options)).await.unwrap();
    }
    for _ in 0..7 {
        replies.push(next(&mut stream).await);
    }
    // The compacted watch, one that never was, and one of each kind that runs.
    for id in [4, 9, 1, 3] {
        stream.cancel(id).await.unwrap();
    }
    for _ in 0..3 {
        replies.push(next(&mut stream).await);
    }
    let brief = replies.into_iter().map(|mut reply| {
        reply.header = None;
        format!("{reply:?}")
    });
    brief.collect()
}

#[tokio::test]
async fn ids_refusals_and_cancels_on_a_mixed_stream_are_etcds() {
    let (etcd, _sidecar, client) = start().await;
    for _ in 0..4 {
        etcd.put("/app/a", "").await;
    }
    etcd.compact(4).await;
    let expected = mixed_stream(&etcd.client(), 5).await;
    assert_eq!(mixed_stream(&client, 5).await, expected);
}

#[tokio::test]
async fn progress_holds_for_every_watch_of_a_stream_under_writes() {
    let etcd = Etcd::start().await;
    let keys = ["/app/a", "outside", "/app/b"];
    let mut written = Vec::new();
    for id in [0, 1, 2].repeat(10) {
        written.push((id, etcd.put(keys[id], "").await));
    }
    etcd.compact(2).await;
    let sidecar = on(etcd.url()).start().await;
    // Catching up, forwarded, mirrored, and compacted.
    let starts = [2, 2, 32];
    let mut stream = watch(&connect(&sidecar).await, keys[0], from(starts[0])).await;
    for (key, start) in [(keys[1], starts[1]), (keys[2], starts[2]), ("/app/", 1)] {
        stream.watch(key, Some(from(start))).await.unwrap();
    }

    let end = 31 + 300;
    let write = async {
        for id in [0, 1, 2].repeat(100) {
            written.push((id, etcd.put(keys[id], "").await));
        }
    };
    let read = async {
        let (mut seen, mut told, mut cancelled) = (Vec::new(), BTreeMap::new(), Vec::new());
        loop {
            let reply = next_or_progress(&mut stream).await;
            let id = reply.watch_id;
            for event in event_revisions(&reply) {
                assert!(told.insert(id, event) < Some(event), "{reply:?} is late");
                seen.push((id as usize, event));
            }
            if reply.canceled {
                cancelled.push(id);
            } else if reply.events.is_empty() && !reply.created {
                let at = revision(&reply);
                for id in (0..3).filter(|each| id == -1 || id == *each) {
                    assert!(told.insert(id, at) <= Some(at), "{reply:?} goes back");
                }
                if id == -1 && at == end {
                    return (seen, cancelled);
                }
            }
        }
    };
    let ((), (mut seen, cancelled)) = tokio::join!(write, read);
    written.retain(|(id, revision)| *revision >= starts[*id]);
    seen.sort_by_key(|(_, revision)| *revision);
    assert_eq!((seen, cancelled), (written, vec![3]));
}

#[tokio::test]
async fn a_quiet_watch_is_told_of_writes_elsewhere() {
    let etcd = Etcd::start().await;
    let interval = "--watch-progress-notify-interval=50ms";
    let sidecar = on(etcd.url()).flag(interval).start().await;
    let client = connect(&sidecar).await;
    let mut asking = watch(&client, "/app/", from(0)).await;
    let mut notified = watch(&client, "/app/", from(0).with_progress_notify()).await;
    let written = etcd.put("outside", "").await;

    asking.request_progress().await.unwrap();
    let reply = next(&mut asking).await;
    assert_eq!((reply.watch_id, revision(&reply)), (-1, written));
    eventually("the watch is notified", async || {
        let reply = next(&mut notified).await;
        (reply.watch_id, revision(&reply)) == (0, written)
    })
    .await;
}

#[tokio::test]
async fn a_large_revision_comes_in_fragments_only_when_asked() {
    let (etcd, _sidecar, client) = start().await;
    for key in ["/app/a", "/app/b", "/app/c", "/app0a", "/app0b", "/app0c"] {
        etcd.put(key, vec![1; 900 << 10]).await;
    }
    for prefix in ["/app/", "/app0"] {
        let options = from(0).with_prev_key();
        let mut streams = Vec::new();
        for client in [&client, &etcd.client()] {
            streams.push(watch(client, prefix, options.clone()).await);
            streams.push(watch(client, prefix, options.clone().with_fragment()).await);
        }
        let everything = etcd_client::DeleteOptions::new().with_prefix();
        etcd.kv().delete(prefix, Some(everything)).await.unwrap();
        let mut replies = Vec::new();
        for index in [0, 1, 1, 2, 3, 3] {
            replies.push(next(&mut streams[index]).await);
        }
        assert!(replies[1].fragment && replies[..3] == replies[3..]);
    }
}

#[tokio::test]
async fn old_watches_catch_up_in_turn_and_then_leave_etcd() {
    let etcd = Etcd::start().await;
    let first = etcd.put("/app/a", "").await;
    let second = etcd.put("/app/a", "").await;
    let sidecar = on(etcd.url()).flag("--max-catch-ups=1").start().await;
    let client = connect(&sidecar).await;
    let mut streams = Vec::new();
    for _ in 0..3 {
        streams.push(watch(&client, "/app/", from(first)).await);
    }
    eventually("only the mirror watches etcd", async || {
        watchers_on(&etcd).await == 1.0
    })
    .await;
    let third = etcd.put("/app/a", "").await;
    for stream in &mut streams {
        assert_eq!(events(stream, 3).await, [first, second, third]);
    }
}

#[tokio::test]
async fn a_stalled_client_loses_its_place_and_delays_nobody() {
    let etcd = Etcd::start().await;
    let sidecar = on(etcd.url()).flag("--max-watchers=2");
    let sidecar = sidecar.flag("--stall-timeout=2s").start().await;
    let _stalled = watch(&connect(&sidecar).await, "/app/", from(0)).await;
    let client = connect(&sidecar).await;
    let mut reading = watch(&client, "/app/", from(0)).await;
    reading.watch("/app/a", None).await.unwrap();
    let refused = next(&mut reading).await;
    assert!(refused.created && refused.canceled, "{refused:?}");
    assert_eq!(refused.cancel_reason, "etcdserver: too many requests");

    for _ in 0..12 {
        let written = etcd.put("/app/a", vec![1; 1 << 20]).await;
        assert_eq!(events(&mut reading, 1).await, [written]);
    }
    eventually("the stalled watch is dropped", async || {
        sidecar.metric("watchcache_watchers", &[]).await == 1.0
    })
    .await;
    watch(&client, "/app/a", from(0)).await;
}

#[tokio::test]
async fn thousands_of_watches_can_be_created_without_waiting() {
    let (_etcd, _sidecar, client) = start().await;
    let (mut requests, mut replies) = watch(&client, "/app/", from(0)).await.split();
    let create = async {
        for _ in 0..3000 {
            requests.watch("/app/a", None).await.unwrap();
        }
    };
    let read = async {
        for id in 1..=3000 {
            let reply = replies.message().await.unwrap().unwrap();
            assert!(reply.created() && reply.watch_id() == id, "{reply:?}");
        }
    };
    support::within("every reply", async { tokio::join!(create, read) }).await;
}

#[tokio::test]
async fn a_client_that_reads_nothing_keeps_no_other_from_catching_up() {
    let etcd = Etcd::start().await;
    let mut written = Vec::new();
    for _ in 0..20 {
        written.push(etcd.put("/app/a", vec![1; 1 << 20]).await);
    }
    // From the compacted revision, only etcd can serve a watch. From the next, the store does.
    etcd.compact(written[0]).await;
    let sidecar = on(etcd.url()).flag("--max-catch-ups=1").start().await;
    for first in [0, 1] {
        let _unread = watch(&connect(&sidecar).await, "/app/", from(written[first])).await;
        let mut stream = watch(&connect(&sidecar).await, "/app/", from(written[first])).await;
        assert_eq!(events(&mut stream, 20 - first).await, written[first..]);
    }
    assert_eq!(crate::common::limited(&sidecar, "stall").await, 0.0);
}
