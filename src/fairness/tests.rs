use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::task::{JoinHandle, yield_now};
use tokio::time::{Instant, sleep, timeout};

use super::*;

const MINUTE: Duration = Duration::from_secs(60);

fn level(name: &str, shares: u32) -> Level {
    Level {
        name: name.to_owned(),
        kind: Kind::Limited,
        shares,
        all_shares: 100,
        borrowing_percent: None,
        queuing: Some(Queuing::AMPLE),
        id: Level::id_of(name),
    }
}

fn flows<const N: usize>(level: Level) -> [Flow; N] {
    let level = Arc::new(level);
    std::array::from_fn(|name| Flow::new(level.clone(), name))
}

fn ticket(flow: &Flow) -> Ticket {
    Ticket::new(flow.clone(), None)
}

#[derive(Clone, Copy, PartialEq)]
enum Reads {
    Promptly,
    Slowly,
    Never,
}

struct Client {
    reads: Reads,
    since: Instant,
    aborted: AtomicBool,
}

impl Reply for Client {
    fn stalled(&self) -> Duration {
        self.since.elapsed() * (self.reads == Reads::Never).into()
    }

    fn waited(&self) -> Duration {
        self.since.elapsed() * (self.reads != Reads::Promptly).into()
    }

    fn abort(&self) {
        self.aborted.store(true, Relaxed);
    }
}

fn hold(limit: &Arc<Limit>, flow: &Flow, count: usize, reads: Reads) -> Vec<(Arc<Client>, Permit)> {
    let one = |_| {
        let (since, aborted) = (Instant::now(), false.into());
        let client = Arc::new(Client {
            reads,
            since,
            aborted,
        });
        let reply: Arc<dyn Reply> = client.clone();
        let ticket = Ticket::new(flow.clone(), Some(Arc::downgrade(&reply)));
        (client, limit.try_acquire(&ticket).unwrap())
    };
    (0..count).map(one).collect()
}

fn aborted(held: &[(Arc<Client>, Permit)]) -> usize {
    held.iter().filter(|(c, _)| c.aborted.load(Relaxed)).count()
}

async fn queue(limit: &Arc<Limit>, flow: &Flow) -> JoinHandle<Result<Permit, Full>> {
    let (limit, ticket) = (limit.clone(), ticket(flow));
    let task = tokio::spawn(async move { limit.acquire(&ticket, MINUTE).await });
    yield_now().await;
    task
}

/// How many requests each flow finishes in a minute, with so many clients and milliseconds a request.
async fn served<const N: usize>(capacity: usize, loads: [(&Flow, usize, u64); N]) -> [f64; N] {
    let (limit, counts) = (
        Limit::new("test", capacity),
        loads.map(|_| AtomicUsize::new(0)),
    );
    let client = async |index: usize| loop {
        let (flow, _, cost) = loads[index];
        let _permit = limit.acquire(&ticket(flow), MINUTE * 2).await.unwrap();
        sleep(Duration::from_millis(cost)).await;
        counts[index].fetch_add(1, Relaxed);
    };
    let clients = (0..N).flat_map(|index| std::iter::repeat_n(index, loads[index].1));
    _ = timeout(MINUTE, join_all(clients.map(client))).await;
    counts.map(|count| count.into_inner() as f64)
}

#[track_caller]
fn assert_near(ratio: f64, expected: f64) {
    assert!((ratio / expected - 1.0).abs() < 0.1, "{ratio}");
}

#[tokio::test(start_paused = true)]
async fn levels_are_served_by_their_shares_however_many_clients_they_have() {
    let ([low], [high]) = (flows(level("low", 20)), flows(level("high", 60)));
    for capacity in [1, 8] {
        let [low, high] = served(capacity, [(&low, 100, 100), (&high, 10, 100)]).await;
        assert_near(high / low, 3.0);
    }
    let [alone] = served(8, [(&low, 100, 100)]).await;
    assert_near(alone, 8.0 * 600.0);
}

#[tokio::test(start_paused = true)]
async fn flows_take_turns_by_what_their_requests_cost() {
    let [dear, cheap] = flows(level("one", 10));
    for (capacity, dear_clients) in [(1, 1), (1, 100), (4, 100)] {
        let loads = [(&dear, dear_clients, 500), (&cheap, 5, 50)];
        let [dear, cheap] = served(capacity, loads).await;
        assert_near(cheap / dear, 10.0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_ceiling_holds_while_seats_are_free_and_covers_gets_too() {
    let rejecting = |name, shares, borrowing_percent| Level {
        queuing: None,
        borrowing_percent,
        ..level(name, shares)
    };
    let exempt = Level {
        kind: Kind::Exempt,
        ..level("exempt", 0)
    };
    for (level, lists, gets) in [
        (rejecting("no shares", 0, None), 1, 1),
        (rejecting("half as much again", 35, Some(50)), 6, 6),
        (rejecting("any", 1, None), 10, 20),
        (exempt, 20, 20),
    ] {
        let [flow] = flows(level);
        for (large, expected) in [(true, lists), (false, gets)] {
            let (limit, tickets) = (
                Limit::of_seats("test", 10),
                [(); 20].map(|()| ticket(&flow)),
            );
            let seated = tickets
                .iter()
                .map(|t| limit.take_seat(t, large).now_or_never());
            let seated = seated.filter(|seated| seated.expect("no wait").is_ok());
            assert_eq!(seated.count(), expected, "{}", flow.level.name);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_level_that_rejects_waits_for_the_seats_that_it_lent() {
    let [borrower] = flows(level("borrower", 10));
    let [lender] = flows(Level {
        queuing: None,
        ..level("lender", 20)
    });
    let limit = Limit::of_seats("test", 10);
    let mut held = hold(&limit, &borrower, 10, Reads::Promptly);
    let _more = queue(&limit, &borrower).await;
    let owed = [queue(&limit, &lender).await, queue(&limit, &lender).await];
    let third = queue(&limit, &lender).await.await.unwrap();
    assert_eq!(third.err(), Some(Full::Rejected));
    held.truncate(7);
    assert!(join_all(owed).await.iter().all(|p| matches!(p, Ok(Ok(_)))));
}

#[tokio::test(start_paused = true)]
async fn a_full_queue_costs_the_longest_flow_and_a_wait_has_an_end() {
    let queuing = Some(Queuing {
        per_flow: 3,
        in_all: 3,
    });
    let [greedy, polite] = flows(Level {
        queuing,
        ..level("one", 10)
    });
    let limit = Limit::of_seats("test", 1);
    let held = hold(&limit, &greedy, 1, Reads::Promptly);
    let mut waiting = Vec::new();
    for flow in [&greedy, &greedy, &greedy, &greedy, &polite] {
        waiting.push(queue(&limit, flow).await);
    }
    sleep(Duration::from_secs(1)).await;
    drop(held);
    let outcomes = join_all(waiting).await;
    let outcomes = Vec::from_iter(outcomes.iter().map(|p| p.as_ref().unwrap().as_ref().err()));
    let (full, late) = (Some(&Full::Queue), Some(&Full::TimedOut));
    assert_eq!(outcomes[..2], [full, full]);
    assert_eq!(outcomes.iter().filter(|o| **o == late).count(), 2);
    assert_eq!(outcomes[4], None);
}

#[tokio::test(start_paused = true)]
async fn a_few_seats_are_kept_from_a_flow_that_has_many() {
    let [greedy, polite] = flows(level("one", 10));
    let limit = Limit::of_seats("test", 32);
    let _held = hold(&limit, &greedy, 30, Reads::Promptly);
    assert!(limit.check(&ticket(&greedy)).is_err());
    assert_eq!(hold(&limit, &polite, 2, Reads::Promptly).len(), 2);
}

#[tokio::test(start_paused = true)]
async fn only_slow_replies_of_a_larger_flow_are_dropped_for_a_seat() {
    let [greedy, polite] = flows(level("one", 10));
    for (reads, dropped) in [(Reads::Never, 1), (Reads::Slowly, 1), (Reads::Promptly, 0)] {
        let limit = Limit::of_seats("test", 5);
        let hoard = hold(&limit, &greedy, 4, reads);
        let paused = hold(&limit, &polite, 1, Reads::Never);
        let own = queue(&limit, &greedy).await.await.unwrap();
        assert_eq!(own.err(), Some(Full::TimedOut));
        assert_eq!((aborted(&hoard), aborted(&paused)), (0, 0));
        let second = queue(&limit, &polite).await.await.unwrap();
        assert_eq!(usize::from(second.is_ok()), dropped);
        assert_eq!((aborted(&hoard), aborted(&paused)), (dropped, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn an_unclassified_flow_makes_room_for_its_own_prompt_reader() {
    let flow = Flow::unclassified("shared address");
    for reads in [Reads::Never, Reads::Slowly] {
        let limit = Limit::of_seats("test", 4);
        let hoard = hold(&limit, &flow, 4, reads);
        assert!(queue(&limit, &flow).await.await.unwrap().is_ok());
        assert_eq!(aborted(&hoard), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_held_for_long_is_taken_back_down_to_the_share() {
    let ([greedy, polite], [high]) = (flows(level("low", 10)), flows(level("high", 20)));
    let limit = Limit::new("test", 12);
    let hoard = hold(&limit, &greedy, 12, Reads::Promptly);
    assert!(limit.try_acquire(&ticket(&greedy)).is_err());
    let first = hold(&limit, &high, 8, Reads::Promptly);
    let second = hold(&limit, &polite, 2, Reads::Promptly);
    for flow in [&greedy, &polite, &high] {
        assert!(limit.try_acquire(&ticket(flow)).is_err());
        assert!(limit.acquire_if_owed(&ticket(flow)).await.is_err());
    }
    assert_eq!([&hoard, &first, &second].map(|h| aborted(h)), [10, 0, 0]);
    drop((hoard, first, second));
    assert_eq!(aborted(&hold(&limit, &greedy, 12, Reads::Promptly)), 0);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_gives_up_leaves_nothing_behind() {
    let [flow] = flows(level("one", 10));
    let limit = Limit::new("test", 1);
    let held = hold(&limit, &flow, 1, Reads::Promptly);
    let [early, late] = [queue(&limit, &flow).await, queue(&limit, &flow).await];
    early.abort();
    assert!(early.await.is_err());
    // Granted, but never told.
    drop(held);
    late.abort();
    assert!(late.await.is_err());
    assert!(limit.try_acquire(&ticket(&flow)).is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_flow_that_returns_is_not_starved_by_ever_new_ones() {
    let (limit, level) = (Limit::new("test", 1), Arc::new(level("one", 10)));
    let (names, finished) = (AtomicUsize::new(1), AtomicUsize::new(0));
    let client = async |is_polite: bool| loop {
        let name = if is_polite {
            0
        } else {
            names.fetch_add(1, Relaxed)
        };
        let ticket = ticket(&Flow::new(level.clone(), name));
        let _permit = limit.acquire(&ticket, MINUTE * 2).await.unwrap();
        sleep(Duration::from_millis(100)).await;
        finished.fetch_add(is_polite.into(), Relaxed);
    };
    _ = timeout(MINUTE, join_all([false, false, false, true].map(client))).await;
    assert!(finished.load(Relaxed) >= 5, "{finished:?}");
}

#[tokio::test]
async fn a_permit_is_taken_from_the_level_that_is_past_its_share() {
    let limit = Limit::new("test", 50);
    let crowd: [Flow; 20] = flows(level("crowded", 10));
    let crowd = crowd.map(|flow| hold(&limit, &flow, 2, Reads::Promptly));
    let ([large], [new]) = (flows(level("large", 50)), flows(level("new", 10)));
    let large = hold(&limit, &large, 10, Reads::Promptly);
    let _new = hold(&limit, &new, 1, Reads::Promptly);
    assert_eq!(aborted(&large), 0);
    assert_eq!(crowd.iter().map(|held| aborted(held)).sum::<usize>(), 1);
}
