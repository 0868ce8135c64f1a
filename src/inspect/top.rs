//! Who is loading the cluster now: what each client's requests have cost over the last minutes.

mod table;

use std::cmp::Reverse;
use std::net::IpAddr;
use std::ops::AddAssign;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

pub use self::table::{Key, RowId, Table};
use crate::api::status::Status;

/// Also what RBAC calls it, on gRPC too.
pub const TOP_PATH: &str = "/watchcache/top";
pub const DEFAULT_ROWS: u32 = 20;
pub const MOST_ROWS: u32 = 1000;
pub const MOST_MINUTES: u32 = 5;

/// What some requests have cost.
#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub requests: u64,
    /// Those of the requests that got 401, 403 or 429.
    pub refusals: u64,
    /// Of the replies' bodies, as they were sent.
    pub bytes: u64,
    pub objects_examined: u64,
    /// From arrival to the last byte. A watch counts only until it has begun.
    pub seconds: f64,
    /// How long the sidecar's threads worked on them.
    pub busy_seconds: f64,
}

impl Usage {
    /// Writing to a socket is not measured, and takes about a nanosecond a byte with TLS.
    fn cost(&self) -> u64 {
        ((self.busy_seconds * 1e9) as u64).saturating_add(self.bytes)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.requests += more.requests;
        self.refusals += more.refusals;
        self.bytes += more.bytes;
        self.objects_examined += more.objects_examined;
        self.seconds += more.seconds;
        self.busy_seconds += more.busy_seconds;
    }
}

/// Whose requests a row counts, and which. It names no object and no namespace.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Client {
    /// Empty if it is not known. The peer's address then stands for it, if there is one.
    pub user: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
    pub user_agent: String,
    pub verb: String,
    /// Such as `deployments.apps/scale`, or the start of a non-resource URL.
    pub resource: String,
}

impl Client {
    /// The user, or else the address in brackets.
    pub fn name(&self) -> String {
        match (&*self.user, self.address) {
            ("", Some(address)) => format!("({address})"),
            ("", None) => "(socket)".to_owned(),
            (user, _) => user.to_owned(),
        }
    }
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Load {
    #[serde(flatten)]
    pub usage: Usage,
    pub open_watches: u64,
}

impl AddAssign for Load {
    fn add_assign(&mut self, more: Self) {
        self.usage += more.usage;
        self.open_watches += more.open_watches;
    }
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    #[serde(flatten)]
    pub client: Client,
    #[serde(flatten)]
    pub load: Load,
}

/// The rows and `others` add up to all requests.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Top {
    /// How far back the figures reach.
    pub window_seconds: u64,
    pub clients: Vec<Row>,
    pub others: Load,
}

/// What to rank by, the largest first.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Order {
    Cost,
    Requests,
    Refusals,
    Watches,
    Objects,
    Bytes,
    Time,
}

impl Order {
    fn score(
        self,
        Load {
            usage,
            open_watches,
        }: &Load,
    ) -> u64 {
        match self {
            Self::Cost => usage.cost(),
            Self::Requests => usage.requests,
            Self::Refusals => usage.refusals,
            Self::Watches => *open_watches,
            Self::Objects => usage.objects_examined,
            Self::Bytes => usage.bytes,
            Self::Time => (usage.seconds * 1e9) as u64,
        }
    }
}

impl Table {
    /// Zero and an empty `sort` mean the defaults.
    pub fn top(&self, rows: u32, minutes: u32, sort: &str) -> Result<Top, Status> {
        use clap::ValueEnum;

        let within = |name: &str, given, default, most| match given {
            0 => Ok(default),
            _ if given <= most => Ok(given),
            _ => Err(Status::bad_request(format!("{name} is at most {most}"))),
        };
        let rows = within("top", rows, DEFAULT_ROWS, MOST_ROWS)?;
        let minutes = within("minutes", minutes, MOST_MINUTES, MOST_MINUTES)?;
        let order = match sort {
            "" => Order::Cost,
            _ => Order::from_str(sort, true).map_err(|_| {
                Status::bad_request(
                    "sort is one of cost, requests, refusals, watches, objects, bytes and time",
                )
            })?,
        };
        let window = Duration::from_secs(u64::from(minutes) * 60);
        Ok(self.ranked(Instant::now(), window, order, rows as usize))
    }

    fn ranked(&self, now: Instant, window: Duration, order: Order, most: usize) -> Top {
        let (window, mut rows, mut others) = self.read(now, window);
        rows.sort_by_key(|(_, load)| Reverse((order.score(load), load.usage.cost())));
        for (_, load) in rows.drain(most.min(rows.len())..) {
            others += load;
        }
        let rows = rows.into_iter().map(|(client, load)| Row {
            client: Client::clone(&client),
            load,
        });
        Top {
            window_seconds: window.as_secs(),
            clients: rows.collect(),
            others,
        }
    }
}
