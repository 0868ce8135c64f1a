//! The counters behind `top`: a row for each client, in a fixed amount of memory.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Client, Load, MOST_MINUTES, Usage};
use crate::access::RequestInfo;

const SHARDS: usize = 16;
const ROWS_IN_SHARD: usize = 256;
const LONGEST_TEXT: usize = 256;
const PERIOD_SECONDS: u64 = 30;
/// The whole window, and the period that is running.
const PERIODS: usize = (MOST_MINUTES as u64 * 60 / PERIOD_SECONDS) as usize + 1;

/// Holds at most 4,096 rows, of under 2 KiB each. When a shard is full its cheaper half is merged
/// into one sum, so totals stay exact and a crowd of cheap clients cannot push out a dear one.
pub struct Table {
    started: Instant,
    /// Keyed at random, so that no client can aim at another's row.
    hasher: RandomState,
    shards: [Mutex<Shard>; SHARDS],
}

/// Which row a request belongs to.
#[derive(Hash)]
pub struct Key<'a> {
    user: &'a str,
    address: Option<IpAddr>,
    agent: &'a [u8],
    verb: &'a str,
    /// With its group and subresource.
    resource: [&'a str; 3],
}

/// Once its row has been merged, it stands for the sum.
#[derive(Clone, Copy)]
pub struct RowId {
    hash: u64,
    serial: u64,
}

#[derive(Default)]
struct Shard {
    rows: HashMap<u64, Box<Row>>,
    merged: Counters,
    rows_made: u64,
}

struct Row {
    serial: u64,
    client: Arc<Client>,
    counters: Counters,
}

/// A ring of periods, of which `newest` is the last.
#[derive(Default)]
struct Counters {
    newest: u64,
    periods: [Usage; PERIODS],
    open_watches: u64,
}

impl<'a> Key<'a> {
    pub fn new(
        user: &'a str,
        address: Option<IpAddr>,
        agent: &'a [u8],
        info: &'a RequestInfo,
    ) -> Self {
        let resource = match &info.path {
            Some(path) => [start_of(path), "", ""],
            None => [&*info.resource, &*info.group, &*info.subresource],
        };
        Self {
            user: cut(user),
            address: address.filter(|_| user.is_empty()),
            agent: &agent[..agent.len().min(LONGEST_TEXT)],
            verb: cut(&info.verb),
            resource: resource.map(cut),
        }
    }

    fn client(&self) -> Client {
        let [resource, group, subresource] = self.resource;
        let dot = if group.is_empty() { "" } else { "." };
        let slash = if subresource.is_empty() { "" } else { "/" };
        Client {
            user: self.user.to_owned(),
            address: self.address,
            user_agent: cut(&String::from_utf8_lossy(self.agent)).to_owned(),
            verb: self.verb.to_owned(),
            resource: cut(&[resource, dot, group, slash, subresource].concat()).to_owned(),
        }
    }
}

fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(LONGEST_TEXT)]
}

/// The first segment, or the first two of the sidecar's own pages. The rest may name an object.
fn start_of(path: &str) -> &str {
    let segments = 1 + usize::from(path.starts_with("/watchcache/"));
    let end = path.match_indices('/').nth(segments);
    end.map_or(path, |(end, _)| &path[..end])
}

impl Default for Table {
    fn default() -> Self {
        Self {
            started: Instant::now(),
            hasher: RandomState::new(),
            shards: Default::default(),
        }
    }
}

impl Table {
    /// Counts a request's first `usage`. A watch stays open until it is [closed](Self::add).
    pub fn open(&self, key: &Key<'_>, now: Instant, usage: Usage, is_watch: bool) -> RowId {
        let (hash, period) = (self.hasher.hash_one(key), self.period(now));
        let shard = &mut *self.shard(hash).lock();
        if shard.rows.len() >= ROWS_IN_SHARD && !shard.rows.contains_key(&hash) {
            shard.merge_cheaper_half(period);
        }
        let row = shard.rows.entry(hash).or_insert_with(|| {
            shard.rows_made += 1;
            Box::new(Row {
                serial: shard.rows_made,
                client: Arc::new(key.client()),
                counters: Counters::default(),
            })
        });
        row.counters.add(period, usage);
        row.counters.open_watches += u64::from(is_watch);
        let serial = row.serial;
        RowId { hash, serial }
    }

    pub fn add(&self, id: RowId, now: Instant, usage: Usage, closes_watch: bool) {
        let period = self.period(now);
        let shard = &mut *self.shard(id.hash).lock();
        let counters = match shard.rows.get_mut(&id.hash) {
            Some(row) if row.serial == id.serial => &mut row.counters,
            _ => &mut shard.merged,
        };
        counters.add(period, usage);
        counters.open_watches -= u64::from(closes_watch);
    }

    /// The time that is really covered, the rows that were not idle in it, and the merged ones.
    pub(super) fn read(
        &self,
        now: Instant,
        window: Duration,
    ) -> (Duration, Vec<(Arc<Client>, Load)>, Load) {
        let whole_periods = window.as_secs() / PERIOD_SECONDS;
        let first = self.period(now).saturating_sub(whole_periods);
        let (mut rows, mut merged) = (Vec::new(), Load::default());
        for shard in &self.shards {
            let shard = shard.lock();
            merged += shard.merged.since(first);
            for row in shard.rows.values() {
                let load = row.counters.since(first);
                if load != Load::default() {
                    rows.push((row.client.clone(), load));
                }
            }
        }
        let start = self.started + Duration::from_secs(first * PERIOD_SECONDS);
        (now - start, rows, merged)
    }

    fn period(&self, now: Instant) -> u64 {
        (now - self.started).as_secs() / PERIOD_SECONDS
    }

    fn shard(&self, hash: u64) -> &Mutex<Shard> {
        &self.shards[hash as usize % SHARDS]
    }
}

impl Shard {
    fn merge_cheaper_half(&mut self, period: u64) {
        let first = (period + 1).saturating_sub(PERIODS as u64);
        let mut ranks = Vec::from_iter(self.rows.iter().map(|(hash, row)| {
            let load = row.counters.since(first);
            (load.usage.cost(), load.open_watches, *hash)
        }));
        let (cheaper, ..) = ranks.select_nth_unstable(ROWS_IN_SHARD / 2);
        for row in cheaper.iter().filter_map(|rank| self.rows.remove(&rank.2)) {
            self.merged.open_watches += row.counters.open_watches;
            for (period, usage) in row.counters.held(first) {
                self.merged.add(period, usage);
            }
        }
    }
}

impl Counters {
    fn add(&mut self, period: u64, usage: Usage) {
        for begun in (self.newest..period).take(PERIODS) {
            self.periods[(begun + 1) as usize % PERIODS] = Usage::default();
        }
        self.newest = self.newest.max(period);
        if self.newest - period < PERIODS as u64 {
            self.periods[period as usize % PERIODS] += usage;
        }
    }

    fn held(&self, first: u64) -> impl Iterator<Item = (u64, Usage)> {
        let oldest = (self.newest + 1).saturating_sub(PERIODS as u64);
        let periods = first.max(oldest)..=self.newest;
        periods.map(|period| (period, self.periods[period as usize % PERIODS]))
    }

    fn since(&self, first: u64) -> Load {
        let mut usage = Usage::default();
        self.held(first).for_each(|(_, more)| usage += more);
        let open_watches = self.open_watches;
        Load {
            usage,
            open_watches,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Order, Top};
    use super::*;

    fn request(table: &Table, user: &str, second: u64, bytes: u64, is_watch: bool) -> RowId {
        let usage = Usage {
            requests: 1,
            bytes,
            ..Usage::default()
        };
        let (info, now) = (RequestInfo::default(), Duration::from_secs(second));
        let key = Key::new(user, None, b"", &info);
        table.open(&key, table.started + now, usage, is_watch)
    }

    fn top(table: &Table, second: u64, minutes: u64) -> Top {
        let now = table.started + Duration::from_secs(second);
        let window = Duration::from_secs(minutes * 60);
        table.ranked(now, window, Order::Cost, usize::MAX)
    }

    fn total(top: &Top) -> Load {
        let mut total = top.others;
        top.clients.iter().for_each(|row| total += row.load);
        total
    }

    #[test]
    fn a_request_counts_until_it_leaves_the_window_and_a_watch_while_it_is_open() {
        let table = Table::default();
        let watch = request(&table, "watcher", 0, 0, true);
        for second in (0..1000).step_by(10) {
            request(&table, "steady", second, 1, false);
        }
        let seen = |second, minutes| {
            let top = top(&table, second, minutes);
            let (requests, rows) = (total(&top).usage.requests, top.clients.len());
            (top.window_seconds, requests, rows)
        };
        assert_eq!(seen(995, 5), (305, 31, 2));
        assert_eq!(seen(995, 1), (65, 7, 2));
        assert_eq!(seen(1320, 5), (300, 0, 1));
        request(&table, "steady", 5000, 1, false);
        assert_eq!(seen(5000, 5), (320, 1, 2));
        table.add(watch, table.started, Usage::default(), true);
        assert_eq!(seen(5000, 5), (320, 1, 1));
    }

    #[test]
    fn a_crowd_neither_grows_the_table_nor_hides_the_dearest_nor_spoils_the_totals() {
        let table = Table::default();
        request(&table, "dear", 0, 1 << 20, false);
        let crowd = Vec::from_iter(
            (0..30_000_u64).map(|n| request(&table, &(n % 20_000).to_string(), n / 200, 10, true)),
        );
        let seen = top(&table, 150, 5);
        assert!(seen.clients.len() <= SHARDS * ROWS_IN_SHARD);
        assert_eq!(seen.clients[0].client.user, "dear");
        let Load {
            usage,
            open_watches,
        } = total(&seen);
        assert_eq!((usage.requests, open_watches), (30_001, 30_000));
        assert_eq!(usage.bytes, 300_000 + (1 << 20));

        for watch in crowd {
            table.add(watch, table.started, Usage::default(), true);
        }
        assert_eq!(total(&top(&table, 500, 5)), Load::default());
    }

    #[test]
    fn long_text_is_cut_and_a_path_names_no_object() {
        let long = "é".repeat(1000);
        let info = RequestInfo {
            verb: long.clone(),
            resource: long.clone(),
            group: long.clone(),
            ..RequestInfo::default()
        };
        let client = Key::new(&long, None, &[0xff; 1000], &info).client();
        for text in [client.user, client.user_agent, client.verb, client.resource] {
            assert!((200..=LONGEST_TEXT).contains(&text.len()), "{text}");
        }
        assert_eq!(start_of("/apis/apps/v1"), "/apis");
        assert_eq!(start_of("/version"), "/version");
        assert_eq!(
            start_of("/watchcache/history/api/v1/namespaces/a/secrets/b"),
            "/watchcache/history"
        );
    }
}
