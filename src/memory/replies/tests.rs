use futures_util::FutureExt;
use futures_util::future::AbortHandle;

use super::*;

const LIMIT: usize = 8 << 20;
const PART: usize = 2 << 20;

fn budget() -> Arc<ReplyBudget> {
    let budget = ReplyBudget::new(LIMIT, Duration::from_secs(60), Meters::default());
    tokio::spawn(budget.clone().enforce());
    budget
}

fn open(budget: &Arc<ReplyBudget>) -> (Account, HangUp) {
    open_as(budget, "anyone")
}

fn open_as(budget: &Arc<ReplyBudget>, flow: &str) -> (Account, HangUp) {
    let hang_up = HangUp {
        stream: AbortHandle::new_pair().0,
        connection: AbortHandle::new_pair().0,
        socket_is_full: Arc::new(true.into()),
    };
    (
        budget.open(hang_up.clone(), Flow::unclassified(flow)),
        hang_up,
    )
}

#[tokio::test(start_paused = true)]
async fn a_stalled_client_is_dropped_only_for_room_or_at_its_timeout() {
    let budget = budget();
    let clients = [(); 3].map(|()| open(&budget));
    let mut held = Vec::new();
    for (account, _) in &clients {
        held.push(account.hold(PART));
        sleep(Duration::from_secs(5)).await;
    }
    let dropped = || clients.each_ref().map(|(_, ends)| ends.stream.is_aborted());
    assert_eq!(dropped(), [false; 3]);

    let (newcomer, _) = open(&budget);
    assert!(newcomer.try_reserve(1000), "a small reply does not wait");
    let mut reserving = Box::pin(newcomer.reserve(PART));
    assert!((&mut reserving).now_or_never().is_none());
    sleep(BUSY_PERIOD * 3).await;
    assert_eq!(dropped(), [true, false, false]);
    held.remove(0);
    reserving.await;

    sleep(Duration::from_secs(60)).await;
    assert_eq!(dropped(), [true; 3]);
    let hung_up = clients.map(|(_, ends)| ends.connection.is_aborted());
    assert_eq!(hung_up, [false, true, true], "those that kept their bytes");
}

#[tokio::test(start_paused = true)]
async fn a_flow_that_holds_little_neither_waits_for_a_greedy_one_nor_pays_for_it() {
    let budget = budget();
    let (paused, paused_ends) = open_as(&budget, "polite");
    let _unread = paused.hold(SMALL);
    sleep(GRACE * 2).await;
    let greedy = [(); 5].map(|()| open_as(&budget, "greedy"));
    let _hoard = [0, 1, 2].map(|index| greedy[index].0.hold(PART));
    for (account, _) in &greedy[3..] {
        let account = account.clone();
        tokio::spawn(async move { account.reserve(SMALL * 4).await });
    }
    sleep(BUSY_PERIOD * 3).await;
    let (polite, _) = open_as(&budget, "polite");
    let reserved = timeout(BUSY_PERIOD * 3, polite.reserve(SMALL * 4)).await;
    assert!(reserved.is_ok());
    assert_eq!(budget.used(), PART * 3 + SMALL * 5);
    sleep(GRACE).await;
    assert!(greedy.iter().any(|(_, ends)| ends.stream.is_aborted()));
    assert!(!paused_ends.stream.is_aborted());
}

#[tokio::test(start_paused = true)]
async fn old_values_cost_the_slowest_reader_its_reply() {
    let budget = budget();
    let readers = [1000, 10, 100].map(|speed| (open(&budget), speed));
    let _held = readers.each_ref().map(|((account, _), _)| account.hold(1));
    let mut pinned = None;
    let dropped = || {
        readers
            .each_ref()
            .map(|((_, ends), _)| ends.stream.is_aborted())
    };
    for tick in 0.. {
        for ((account, _), speed) in &readers {
            account.note_sent(*speed);
        }
        if tick == 1000 {
            pinned = Some(budget.meters.values.charge(LIMIT * 2));
        }
        sleep(Duration::from_millis(7)).await;
        if dropped() != [false; 3] {
            break;
        }
    }
    assert!(pinned.is_some(), "there was room for all until then");
    assert_eq!(dropped(), [false, true, false]);
}

#[tokio::test(start_paused = true)]
async fn a_reply_larger_than_the_budget_is_served_alone() {
    let budget = budget();
    let [(first, _), (second, _)] = [(); 2].map(|()| open(&budget));
    first.reserve(LIMIT * 2).await;
    let mut waiting = Box::pin(second.reserve(LIMIT * 2));
    assert!(timeout(GRACE, &mut waiting).await.is_err());
    drop(first);
    waiting.await;
    second.release_to(0);
    assert_eq!(budget.used(), 0);
}
