//! The catch-up, on a scripted origin.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use crate::store::origin::scripted::Scripted;
use crate::store::testing::{drain, everything, settings, spawn, started};
use crate::store::{Error, Revision, Store, Trace};

const FIRST: Revision = Revision(1);

/// Writes `count` revisions of `size` bytes after [`FIRST`].
fn written(count: usize, size: usize) -> (Arc<Scripted>, Revision) {
    let (origin, value) = (Scripted::new(), "x".repeat(size));
    let last = (0..count)
        .map(|i| origin.put(&format!("/r/{i}"), &value))
        .max();
    (origin, last.unwrap())
}

/// Watches from `after`, and checks that it gets every revision up to `last`.
async fn resume(store: &Arc<Store>, after: Revision, last: Revision) {
    let mut feed = store
        .admit_any_watch()
        .feed(everything(), after)
        .capped(crate::fairness::Ticket::current());
    assert_eq!(
        drain(&mut feed, last).await.unwrap(),
        Vec::from_iter(after.0 + 1..=last.0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_crowd_reads_the_gap_once_whenever_each_comes() {
    let (origin, last) = written(500, 10);
    let store = started(&origin, 1 << 20).await;
    join_all(
        (1..=100)
            .rev()
            .map(|after| resume(&store, Revision(after), last)),
    )
    .await;
    sleep(Duration::from_secs(20)).await;
    resume(&store, Revision(7), last).await;
    assert_eq!((origin.asked().watches, origin.asked().replayed), (2, 500));
    sleep(Duration::from_secs(60)).await;
    assert_eq!(store.catch_up.footprint(), 0);
}

#[tokio::test(start_paused = true)]
async fn watchers_that_each_come_from_further_back_do_not_get_a_pass_each() {
    let (origin, last) = written(1000, 10);
    let store = started(&origin, 1 << 20).await;
    for after in (1..last.0).rev().step_by(5) {
        resume(&store, Revision(after), last).await;
    }
    assert!(
        origin.asked().watches < 15 && origin.asked().replayed < 1200,
        "{:?}",
        origin.asked()
    );
}

#[tokio::test(start_paused = true)]
async fn a_gap_larger_than_the_budget_is_read_once_and_a_stalled_watcher_gets_a_later_pass() {
    let (origin, last) = written(1000, 100_000);
    let store = started(&origin, 0).await;
    let mut stalled = store.admit_any_watch().feed(everything(), FIRST);
    let (began, most) = (Instant::now(), store.catch_up.budget() + (2 << 20));
    let crowd = join_all((0..20).map(|_| resume(&store, FIRST, last)));
    let weigh = async {
        loop {
            assert!(store.catch_up.footprint() <= most);
            sleep(Duration::from_millis(10)).await;
        }
    };
    let (taken, _) = tokio::select! {
        both = async { tokio::join!(stalled.next(), crowd) } => both,
        () = weigh => unreachable!(),
    };
    assert!(
        began.elapsed() < Duration::from_secs(3),
        "it held the others up"
    );
    assert_eq!(origin.asked().replayed, 1000);

    let taken = taken.unwrap().revision;
    assert_eq!(
        drain(&mut stalled, last).await.unwrap(),
        Vec::from_iter(taken.0 + 1..=last.0)
    );
    assert!(origin.asked().replayed < 2000);
}

#[tokio::test(start_paused = true)]
async fn a_compaction_expires_only_those_who_are_before_it() {
    let (origin, last) = written(30, 10);
    origin.edit(|script| script.compacted = Revision(10));
    let store = started(&origin, 1 << 20).await;
    let mut early = store.admit_any_watch().feed(everything(), Revision(9));
    let (expired, ()) = tokio::join!(early.next(), resume(&store, Revision(10), last));
    assert!(matches!(
        expired,
        Err(Error::Expired {
            compacted: Revision(10),
            ..
        })
    ));

    // What has been fetched is still held, but another replica would refuse this.
    origin.edit(|script| script.compacted = Revision(20));
    let admission = store.admit_any_watch();
    assert!(
        admission
            .check_start(Revision(15), &mut Trace::default())
            .await
            .is_err()
    );
    assert!(
        admission
            .check_start(Revision(20), &mut Trace::default())
            .await
            .is_ok()
    );
}

#[tokio::test(start_paused = true)]
async fn a_pass_that_is_cut_goes_on_where_it_was() {
    let (origin, last) = written(1000, 100_000);
    let store = started(&origin, 0).await;
    let mut feed = store.admit_any_watch().feed(everything(), FIRST);
    let taken = feed.next().await.unwrap().revision;
    origin.edit(|script| script.cuts += 1);
    assert_eq!(
        drain(&mut feed, last).await.unwrap(),
        Vec::from_iter(taken.0 + 1..=last.0)
    );
    assert_eq!(origin.asked().replayed, 1000);
}

#[tokio::test(start_paused = true)]
async fn a_revision_larger_than_history_waits_for_its_watchers_until_a_deadline() {
    let origin = Scripted::new();
    let keys = Vec::from_iter((0..100).map(|i| format!("/r/{i}")));
    let start = origin.write(keys.iter().map(|key| (key, Some("value"))));
    let store = started(&origin, 10_000).await;
    let [mut slow, mut stalled] =
        [(); 2].map(|()| store.admit_any_watch().feed(everything(), start));
    origin.write(keys.iter().map(|key| (key, None)));
    let last = origin.put("/r/later", "");
    sleep(Duration::from_secs(20)).await;
    assert_eq!(drain(&mut slow, last).await.unwrap().len(), 101);
    assert_eq!(origin.asked().replayed, 0);

    sleep(Duration::from_secs(20)).await;
    assert_eq!(store.view().unwrap().oversized_footprint(), 0);
    assert_eq!(drain(&mut stalled, last).await.unwrap().len(), 101);
}

#[tokio::test(start_paused = true)]
async fn catch_ups_go_on_over_one_watch_when_the_mirror_overflows() {
    let (origin, _) = written(30, 10);
    let mut small = settings(1 << 20);
    small.mirror.max_bytes = 100_000;
    let store = spawn(&origin, small);
    store.ready().await;
    origin.edit(|script| script.watches_are_stalled = true);
    let last = Revision(40);
    let crowd = join_all((1..=10).map(|after| resume(&store, Revision(after), last)));
    let write = async {
        sleep(Duration::from_secs(1)).await;
        origin.put("/r/large", &"x".repeat(200_000));
        origin.edit(|script| script.watches_are_stalled = false);
        while origin.put("/r/more", "") < last {
            sleep(Duration::from_millis(500)).await;
        }
    };
    tokio::join!(crowd, write);
    assert!(store.view().is_err());
    assert!(origin.asked().watches <= 3, "{:?}", origin.asked());
}
