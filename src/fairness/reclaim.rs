//! Takes permits back from flows that hold more than their share, when others need them.
//!
//! Turns alone cannot share what is never given back: a watch, or a list that is not read.

use std::cmp::Reverse;
use std::sync::{Arc, Weak};
use std::time::Duration;

use fnv::FnvHashMap;

use super::ledger::{Key, Ledger, Owner};
use super::{Kind, Reply};

/// No reply is dropped before it has waited this long for its client.
const GRACE: Duration = Duration::from_secs(2);
/// Clients that read, however slowly, may keep others of their own flow waiting this long.
const OWN_FLOW_PATIENCE: Duration = Duration::from_secs(10);

/// A reply that holds a permit, and has waited long for its client.
pub(super) struct Slow {
    key: Key,
    stalled: Duration,
}

impl Slow {
    /// Not under the ledger's lock: a reply that ends here gives its permits back.
    pub fn of(key: Key, reply: &Weak<dyn Reply>) -> Option<Self> {
        let reply = reply.upgrade().filter(|reply| reply.waited() >= GRACE)?;
        let stalled = reply.stalled();
        Some(Self { key, stalled })
    }
}

impl Ledger {
    /// What `a` and `b` hold for their weight: their levels, or their flows if the level is one.
    fn loads(&self, a: Owner, b: Owner) -> [(f64, f64); 2] {
        [a, b].map(|owner| match a.level == b.level {
            true => (self.held_by(owner) as f64, 1.0),
            false => {
                let state = self.level(owner);
                (state.held as f64, state.level.weight())
            }
        })
    }

    fn holds_more(&self, holder: Owner, other: Owner) -> bool {
        let [(held, weight), (other, other_weight)] = self.loads(holder, other);
        held / weight > other / other_weight
    }

    /// Whether `holder` would still have its share after giving `other` this many permits.
    fn owes(&self, holder: Owner, other: Owner, permits: usize) -> bool {
        let [(held, weight), (other, other_weight)] = self.loads(holder, other);
        let moved = permits as f64;
        let is_first = other == 0.0 && permits == 1 && held > 1.0;
        is_first || (held - moved) / weight >= (other + moved) / other_weight
    }

    /// Of the flows that owe `owner` a permit, beyond those for which it waits already, the largest
    /// in the level that is furthest past its share.
    pub fn debtor(&self, owner: Owner) -> Option<Owner> {
        let wanted = 1 + self.flow(owner).map_or(0, |flow| flow.waiting.len());
        let holders = self.flows().filter(|(_, flow)| !flow.held.is_empty());
        let debtors = holders.filter(|(holder, _)| self.owes(*holder, owner, wanted));
        let ranked = debtors.map(|(holder, flow)| {
            let state = self.level(holder);
            (
                state.held as f64 / state.level.weight(),
                flow.held.len(),
                holder,
            )
        });
        Some(
            ranked
                .max_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)))?
                .2,
        )
    }

    /// Gives `key` the newest permit of its [`debtor`](Self::debtor), and returns the reply to abort.
    pub fn preempt(&mut self, key: Key, reply: Option<Weak<dyn Reply>>) -> Option<Weak<dyn Reply>> {
        let owner = self.debtor(key.owner)?;
        let (&number, request) = self.flow(owner)?.held.last_key_value()?;
        let victim = request.reply.clone()?;
        self.start(key, reply);
        self.remove(Key { owner, number });
        Some(victim)
    }

    pub fn replies(&self) -> Vec<(Key, Weak<dyn Reply>)> {
        let held = self.flows().flat_map(|(owner, flow)| {
            flow.held.iter().filter_map(move |(&number, request)| {
                Some((Key { owner, number }, request.reply.clone()?))
            })
        });
        held.collect()
    }

    /// Gives the permits of slow replies to those who have a better claim, and returns the replies
    /// to abort. A flow never loses a permit to one that holds as many.
    pub fn reclaim(&mut self, mut slow: Vec<Slow>) -> Vec<Weak<dyn Reply>> {
        // Of those that still read, the newest go first, so that the oldest can finish.
        slow.sort_by_cached_key(|Slow { key, stalled }| {
            let stalled = Some(*stalled).filter(|stalled| *stalled >= GRACE);
            Reverse((self.held_by(key.owner), stalled, key.number))
        });
        let (mut victims, mut heirs) = (Vec::new(), FnvHashMap::default());
        for Slow { key, stalled } in slow {
            let holder = key.owner;
            let request = self.flow(holder).and_then(|f| f.held.get(&key.number));
            let Some(reply) = request.and_then(|request| request.reply.clone()) else {
                continue;
            };
            let heir = *heirs.entry(holder.level).or_insert_with(|| {
                self.next(|heir| {
                    heir.level == holder.level || !self.is_at_ceiling(self.level(heir))
                })
            });
            let Some(heir) = heir else { continue };
            let oldest = self.flow(heir).and_then(|f| f.waiting.values().next());
            let queued = oldest.map_or(Duration::ZERO, |(request, _)| request.since.elapsed());
            let has_claim = if heir != holder {
                (stalled >= GRACE && self.holds_more(holder, heir))
                    || (queued >= GRACE && self.owes(holder, heir, 1))
            } else {
                self.level(holder).level.kind == Kind::Default
                    && self.held_by(holder) > 1
                    && (stalled >= GRACE || (queued >= OWN_FLOW_PATIENCE && victims.is_empty()))
            };
            if has_claim {
                self.remove(key);
                victims.push(reply);
                heirs.clear();
            }
        }
        victims
    }
}

/// Returns whether the reply was still there.
pub(super) fn abort(reply: &Weak<dyn Reply>) -> bool {
    let reply: Option<Arc<dyn Reply>> = reply.upgrade();
    reply.inspect(|reply| reply.abort()).is_some()
}
