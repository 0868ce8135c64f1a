//! The queue's promises, on paused time.

use futures_util::FutureExt;

use super::*;

#[tokio::test(start_paused = true)]
async fn a_key_that_is_added_while_held_waits_for_its_worker_and_comes_once() {
    let queue = WorkQueue::new();
    queue.add("a");
    let held = queue.next().await.unwrap();
    for key in ["a", "b", "a", "b"] {
        queue.add(key);
    }
    let other = queue.next().await.unwrap();
    assert_eq!(*other.key(), "b");
    other.done();
    let mut waiting = Box::pin(queue.next());
    assert!((&mut waiting).now_or_never().is_none());
    held.done();
    let again = waiting.await.unwrap();
    assert_eq!(*again.key(), "a");
    again.done();
    assert!(queue.next().now_or_never().is_none());
}

#[tokio::test(start_paused = true)]
async fn retries_of_a_key_slow_down_until_it_is_done() {
    let queue = WorkQueue::new();
    queue.add("a");
    for (failures, millis) in (0..).zip([0, 5, 10, 20, 40]) {
        let started = Instant::now();
        let work = queue.next().await.unwrap();
        assert_eq!(work.failures(), failures);
        assert_eq!(started.elapsed(), Duration::from_millis(millis));
    }
    queue.next().await.unwrap().done();
    queue.add("a");
    assert_eq!(queue.next().await.unwrap().failures(), 0);
}

#[tokio::test(start_paused = true)]
async fn retries_beyond_the_burst_come_ten_a_second() {
    let (queue, started) = (WorkQueue::new(), Instant::now());
    (0..150).for_each(|key| queue.add(key));
    for _ in 0..150 {
        drop(queue.next().await);
    }
    for _ in 0..150 {
        queue.next().await.unwrap().done();
    }
    assert_eq!(started.elapsed(), Duration::from_secs(5));
}

#[tokio::test(start_paused = true)]
async fn the_earliest_delay_of_a_key_counts_and_no_other() {
    let (queue, started) = (WorkQueue::new(), Instant::now());
    for seconds in [9, 3, 6, u64::MAX] {
        queue.add_after("a", Duration::from_secs(seconds));
    }
    queue.next().await.unwrap().done();
    assert_eq!(started.elapsed(), Duration::from_secs(3));
    let later = started + Duration::from_secs(60);
    assert!(timeout_at(later, queue.next()).await.is_err());
}
