//! The list-watch loop, on a scripted origin.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::store::origin::Error as Fault;
use crate::store::origin::scripted::Scripted;
use crate::store::testing::{drain, everything, settings, spawn, started};
use crate::store::{Error, Query, Reason, Revision, Route, Shape, Store, Trace, Unavailable, Want};

const SETTLE: Duration = Duration::from_secs(5);

/// A consistent list, as `key=value`, and who answered it.
async fn list(store: &Arc<Store>) -> (String, Route) {
    let mut trace = Trace::default();
    let source = store
        .read(Query::new(Want::Latest, Shape::Scan), &mut trace)
        .await
        .unwrap();
    let page = source
        .pages(everything().range, None)
        .next(usize::MAX)
        .await
        .unwrap();
    let rows = page
        .iter()
        .map(|entry| format!("{}={}", entry.key, entry.value.escape_ascii()));
    (Vec::from_iter(rows).join(" "), trace.route.unwrap())
}

fn disconnect(origin: &Scripted) {
    origin.edit(|script| {
        script.refusal = Some(Fault::Connect("refused".into()));
        script.cuts += 1;
    });
}

fn reconnect(origin: &Scripted) {
    origin.edit(|script| script.refusal = None);
}

#[tokio::test(start_paused = true)]
async fn it_resumes_after_a_cut_with_no_gap_and_no_new_list() {
    let origin = Scripted::new();
    let start = origin.put("/r/a", "1");
    let store = started(&origin, usize::MAX).await;
    let mut feed = store.admit_any_watch().feed(everything(), start);
    disconnect(&origin);
    let last = (0..25).map(|_| origin.put("/r/b", "2")).max().unwrap();
    sleep(SETTLE).await;
    assert_eq!(
        store.fresh_view(SETTLE / 2).err(),
        Some(Unavailable::Lagging)
    );
    reconnect(&origin);
    assert_eq!(
        drain(&mut feed, last).await.unwrap(),
        Vec::from_iter(3..=27)
    );
    assert_eq!(
        (store.view().unwrap().oldest(), origin.asked().replayed),
        (start, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_consistent_read_sees_a_write_outside_the_prefix() {
    let origin = Scripted::new();
    let store = started(&origin, usize::MAX).await;
    let written = origin.put("outside", "");
    assert_eq!(list(&store).await.1, Route::Mirror(Reason::ConsistentRead));
    assert_eq!(store.view().unwrap().revision(), written);
}

#[tokio::test(start_paused = true)]
async fn after_a_compaction_it_lists_again_and_reads_do_not_wait_for_that() {
    let origin = Scripted::new();
    let start = origin.put("/r/a", "1");
    let store = started(&origin, usize::MAX).await;
    let mut feed = store.admit_any_watch().feed(everything(), start);
    disconnect(&origin);
    origin.write([("/r/a", None)]);
    let last = origin.put("/r/b", "2");
    origin.edit(|script| (script.compacted, script.ranges_are_stalled) = (last, true));
    reconnect(&origin);
    sleep(SETTLE).await;

    let (asked, mut trace) = (Instant::now(), Trace::default());
    let source = store
        .read(Query::new(Want::Latest, Shape::Get), &mut trace)
        .await
        .unwrap();
    assert_eq!((source.revision(), asked.elapsed()), (last, Duration::ZERO));
    assert_eq!(
        store.view().unwrap().revision(),
        start,
        "the old contents stay meanwhile"
    );

    origin.edit(|script| script.ranges_are_stalled = false);
    assert!(matches!(
        drain(&mut feed, last).await,
        Err(Error::Expired { .. })
    ));
    assert_eq!(
        list(&store).await,
        ("/r/b=2".into(), Route::Mirror(Reason::ConsistentRead))
    );
}

#[tokio::test(start_paused = true)]
async fn a_restore_ends_watches_and_its_lost_revisions_stay_refused() {
    let origin = Scripted::new();
    origin.put("/r/a", "kept");
    let backup = origin.backup();
    let lost = (0..5).map(|_| origin.put("/r/a", "lost")).max().unwrap();
    let store = started(&origin, usize::MAX).await;
    let mut feed = store.admit_any_watch().feed(everything(), lost);
    origin.restore(backup);
    assert!(matches!(feed.next().await, Err(Error::Invalidated)));

    let listed = origin.put("/r/b", "new");
    assert_eq!(list(&store).await.0, "/r/a=kept /r/b=new");
    let beyond = (0..9).map(|_| origin.put("/r/b", "new")).max().unwrap();
    let starts = async |after: Revision| {
        store
            .admit_any_watch()
            .check_start(after, &mut Trace::default())
            .await
            .is_ok()
    };
    assert!(!starts(lost).await && !starts(lost.previous()).await);
    assert!(starts(listed).await && starts(beyond).await);
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_is_behind_and_silent_is_given_up() {
    let origin = Scripted::new();
    let _store = started(&origin, usize::MAX).await;
    origin.edit(|script| script.watches_are_stalled = true);
    sleep(Duration::from_secs(60)).await;
    assert_eq!(origin.asked().watches, 1, "silence alone is no fault");
    origin.put("/r/a", "1");
    sleep(Duration::from_secs(15)).await;
    assert_eq!(origin.asked().watches, 2);
}

#[tokio::test(start_paused = true)]
async fn past_its_ceiling_it_lists_ever_more_rarely_until_the_data_fits() {
    let origin = Scripted::new();
    origin.put("/r/a", &"x".repeat(5000));
    let mut small = settings(usize::MAX);
    small.mirror.max_bytes = 4000;
    let store = spawn(&origin, small);
    sleep(Duration::from_secs(100)).await;
    // At 0, 10, 30 and 70 s.
    assert_eq!(
        (store.view().err(), origin.asked().ranges),
        (Some(Unavailable::Overflowed), 4)
    );
    origin.put("/r/a", "1");
    store.ready().await;
    assert_eq!(
        list(&store).await,
        ("/r/a=1".into(), Route::Mirror(Reason::ConsistentRead))
    );
}
