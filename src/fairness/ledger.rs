//! Who holds a limit's permits, who waits for one, and whose turn is next.
//!
//! The next permit goes to the level that holds the fewest for its shares, and there to the flow
//! that holds the fewest. Between equals it goes to the one that has held permits for the least
//! time. So a flow is charged what its requests really took, and needs no estimate beforehand.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use fnv::FnvHashMap;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::{Flow, Level, Reply};

/// How many flows with no request keep their debt while others of their level wait.
const IDLE_FLOWS: usize = 1024;
/// One part in this many of the seats is kept from flows that hold as many already.
const RESERVE_DIVISOR: usize = 16;

/// The ids of a level and of a flow in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Owner {
    pub level: u64,
    pub flow: u64,
}

/// Names one request, whether it waits or holds a permit. Numbers rise with arrival.
#[derive(Debug, Clone, Copy)]
pub(super) struct Key {
    pub owner: Owner,
    pub number: u64,
}

pub(super) struct Request {
    /// When it began to wait, or to hold its permit.
    pub since: Instant,
    pub reply: Option<Weak<dyn Reply>>,
}

#[derive(Default)]
pub(super) struct FlowState {
    pub held: BTreeMap<u64, Request>,
    /// To drop the sender is to refuse the request.
    pub waiting: BTreeMap<u64, (Request, oneshot::Sender<()>)>,
    /// The seconds for which it has held permits.
    spent: f64,
    /// The two ends of the queue take turns, so that a newcomer need not outlast a flood, and
    /// nobody waits for ever.
    newest_next: bool,
}

impl FlowState {
    fn is_idle(&self) -> bool {
        self.held.is_empty() && self.waiting.is_empty()
    }
}

pub(super) struct LevelState {
    /// As its latest request had it.
    pub level: Arc<Level>,
    pub flows: FnvHashMap<u64, FlowState>,
    pub held: usize,
    pub waiting: usize,
    /// The seconds for which it has held permits, divided by its weight.
    spent: f64,
    /// Where a flow that was idle starts, so that it cannot save up turns.
    clock: f64,
}

/// After every change, no request waits that could start.
pub(super) struct Ledger {
    pub capacity: usize,
    /// Whether the permits are seats, to which ceilings and the reserve apply.
    is_seats: bool,
    pub levels: FnvHashMap<u64, LevelState>,
    pub held: usize,
    pub waiting: usize,
    /// As [`LevelState::clock`], for levels.
    clock: f64,
    arrivals: u64,
}

impl Ledger {
    pub fn new(capacity: usize, is_seats: bool) -> Self {
        Self {
            capacity,
            is_seats,
            levels: FnvHashMap::default(),
            held: 0,
            waiting: 0,
            clock: 0.0,
            arrivals: 0,
        }
    }

    /// Opens the accounts of a new request. [`remove`](Self::remove) must follow in the end.
    pub fn arrive(&mut self, flow: &Flow) -> Key {
        let level = self.levels.entry(flow.level.id);
        let level = level.or_insert_with(|| LevelState {
            level: flow.level.clone(),
            flows: FnvHashMap::default(),
            held: 0,
            waiting: 0,
            spent: 0.0,
            clock: 0.0,
        });
        if level.held + level.waiting == 0 {
            level.spent = level.spent.max(self.clock);
        }
        let state = level.flows.entry(flow.id).or_default();
        if state.is_idle() {
            state.spent = state.spent.max(level.clock);
        }
        if !Arc::ptr_eq(&level.level, &flow.level) {
            level.level = flow.level.clone();
            self.dispatch();
        }
        self.arrivals += 1;
        Key {
            owner: Owner {
                level: flow.level.id,
                flow: flow.id,
            },
            number: self.arrivals,
        }
    }

    pub fn level(&self, owner: Owner) -> &LevelState {
        &self.levels[&owner.level]
    }

    pub fn flow(&self, owner: Owner) -> Option<&FlowState> {
        self.levels.get(&owner.level)?.flows.get(&owner.flow)
    }

    pub fn held_by(&self, owner: Owner) -> usize {
        self.flow(owner).map_or(0, |flow| flow.held.len())
    }

    pub fn flows(&self) -> impl Iterator<Item = (Owner, &FlowState)> {
        self.levels.iter().flat_map(|(&level, state)| {
            let flows = state.flows.iter();
            flows.map(move |(&flow, state)| (Owner { level, flow }, state))
        })
    }

    pub fn is_at_ceiling(&self, level: &LevelState) -> bool {
        let ceiling = level.level.ceiling(self.capacity).filter(|_| self.is_seats);
        ceiling.is_some_and(|ceiling| level.held >= ceiling)
    }

    pub fn can_start(&self, owner: Owner) -> bool {
        self.held < self.capacity
            && !self.is_at_ceiling(self.level(owner))
            && !self.is_kept_from(owner)
    }

    /// The reserve lets a client with few requests start at once beside one with very many.
    fn is_kept_from(&self, owner: Owner) -> bool {
        let reserve = self.capacity / RESERVE_DIVISOR;
        self.is_seats && self.capacity - self.held <= reserve && self.held_by(owner) >= reserve
    }

    pub fn start(&mut self, key: Key, reply: Option<Weak<dyn Reply>>) {
        let Some(level) = self.levels.get_mut(&key.owner.level) else {
            return;
        };
        let flow = level.flows.entry(key.owner.flow).or_default();
        let since = Instant::now();
        flow.held.insert(key.number, Request { since, reply });
        level.clock = level.clock.max(flow.spent);
        self.clock = self.clock.max(level.spent);
        level.held += 1;
        self.held += 1;
    }

    pub fn enqueue(&mut self, key: Key, reply: Option<Weak<dyn Reply>>) -> oneshot::Receiver<()> {
        let (granted, grant) = oneshot::channel();
        if let Some(level) = self.levels.get_mut(&key.owner.level) {
            let flow = level.flows.entry(key.owner.flow).or_default();
            let since = Instant::now();
            let waiter = (Request { since, reply }, granted);
            flow.waiting.insert(key.number, waiter);
            level.waiting += 1;
            self.waiting += 1;
        }
        grant
    }

    /// If a queue of `owner`'s level is too long, refuses the oldest request of the longest. The
    /// newest would often be that of a client who has done nothing to fill the queue.
    pub fn shed(&mut self, owner: Owner) {
        let level = self.level(owner);
        let Some(most) = level.level.queuing else {
            return;
        };
        let length = |flow: &FlowState| flow.waiting.len();
        let longest = match level.flows.get_key_value(&owner.flow) {
            Some(own) if length(own.1) > most.per_flow => Some(own),
            _ if level.waiting <= most.in_all => None,
            _ => level.flows.iter().max_by_key(|(_, flow)| length(flow)),
        };
        let oldest = longest.and_then(|(&flow, state)| {
            let (owner, number) = (Owner { flow, ..owner }, *state.waiting.keys().next()?);
            Some(Key { owner, number })
        });
        if let Some(key) = oldest {
            self.remove(key);
        }
    }

    /// Ends a request in any state, and gives its permit to the next. A second call does nothing.
    pub fn remove(&mut self, key: Key) {
        let Some(level) = self.levels.get_mut(&key.owner.level) else {
            return;
        };
        let sharers = level.flows.len() as f64;
        if let Some(flow) = level.flows.get_mut(&key.owner.flow) {
            if let Some(request) = flow.held.remove(&key.number) {
                let seconds = request.since.elapsed().as_secs_f64();
                flow.spent += seconds;
                // Otherwise an endless run of new flows would always be ahead of one that returns.
                level.clock += seconds / sharers;
                level.spent += seconds / level.level.weight();
                level.held -= 1;
                self.held -= 1;
            } else if flow.waiting.remove(&key.number).is_some() {
                level.waiting -= 1;
                self.waiting -= 1;
            }
            if flow.is_idle() && level.waiting == 0 {
                level.flows.remove(&key.owner.flow);
            }
        }
        if level.flows.len() > level.held + level.waiting + IDLE_FLOWS {
            level.flows.retain(|_, flow| !flow.is_idle());
        }
        match self.waiting {
            0 => self.levels.retain(|_, level| level.held > 0),
            _ => self.dispatch(),
        }
    }

    /// The flow whose turn is next, among the levels' first ones that are `eligible`.
    pub fn next(&self, eligible: impl Fn(Owner) -> bool) -> Option<Owner> {
        let by_rank = |a: &((f64, f64), Owner), b: &((f64, f64), Owner)| {
            let ((a, _), (b, _)) = (a, b);
            a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1))
        };
        let levels = self.levels.iter().filter(|(_, state)| state.waiting > 0);
        let firsts = levels.filter_map(|(&level, state)| {
            let flows = state.flows.iter().filter(|(_, f)| !f.waiting.is_empty());
            let ranked =
                flows.map(|(&flow, f)| ((f.held.len() as f64, f.spent), Owner { level, flow }));
            let (_, first) = ranked.min_by(by_rank)?;
            let rank = (state.held as f64 / state.level.weight(), state.spent);
            eligible(first).then_some((rank, first))
        });
        Some(firsts.min_by(by_rank)?.1)
    }

    fn dispatch(&mut self) {
        while self.held < self.capacity
            && let Some(owner) = self.next(|owner| self.can_start(owner))
            && let Some((number, (request, granted))) = self.dequeue(owner)
        {
            self.start(Key { owner, number }, request.reply);
            // If it has just given up, it removes itself.
            _ = granted.send(());
        }
    }

    fn dequeue(&mut self, owner: Owner) -> Option<(u64, (Request, oneshot::Sender<()>))> {
        let level = self.levels.get_mut(&owner.level)?;
        let flow = level.flows.get_mut(&owner.flow)?;
        let next = match flow.newest_next {
            true => flow.waiting.pop_last(),
            false => flow.waiting.pop_first(),
        }?;
        flow.newest_next ^= true;
        level.waiting -= 1;
        self.waiting -= 1;
        Some(next)
    }
}
