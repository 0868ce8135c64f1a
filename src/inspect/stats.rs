//! Why etcd is full, or busy: one pass over the mirror's contents, and one over its history.

mod survey;

use std::cmp::Reverse;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Inspector;
use super::history::Reach;
use crate::access::{Access, Caller};
use crate::api::status::Status;
use crate::catalog::Served;
use crate::reads::ReadError;
use crate::store::Store;

pub const DEFAULT_TOP: u32 = 10;
pub const MOST_TOP: u32 = 100;

/// Bytes are those of keys and current values, without the old revisions that etcd keeps too.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stats {
    #[serde(flatten)]
    pub reach: Reach,
    pub total: Usage,
    /// Those with keys or changes, the largest first.
    pub resources: Vec<Group>,
    pub largest: Vec<Large>,
    pub most_rewritten: Vec<Rewritten>,
    /// The keys of no resource, by their folder.
    pub unowned: Vec<Group>,
    /// Folders that the mirror does not hold, and so does not count.
    pub excluded: Vec<String>,
    pub lagging_watcher_count: usize,
    pub lagging_watchers: Vec<Laggard>,
}

#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize)]
pub struct Usage {
    pub keys: usize,
    pub bytes: usize,
    /// Within history.
    pub changes: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Group {
    pub name: String,
    #[serde(flatten)]
    pub usage: Usage,
}

/// A key, or a watcher's folder.
#[derive(Serialize, Deserialize)]
pub struct Location {
    pub key: String,
    #[serde(skip)]
    owner: Option<Arc<Served>>,
}

#[derive(Serialize, Deserialize)]
pub struct Large {
    #[serde(flatten)]
    pub location: Location,
    pub bytes: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Rewritten {
    #[serde(flatten)]
    pub location: Location,
    /// Within history.
    pub changes: usize,
    /// etcd's count of the writes since the key was created. Zero if it is deleted.
    pub version: i64,
    /// The field managers of its latest changes, the busiest first.
    pub writers: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Laggard {
    #[serde(flatten)]
    pub location: Location,
    pub revisions_behind: i64,
    /// How long its oldest unsent change has waited. `None` if that has left history.
    pub seconds_behind: Option<u64>,
}

impl Inspector {
    /// `top` bounds each ranking; zero means the default. Objects are named only to a caller who
    /// may list them.
    pub async fn stats(
        &self,
        access: &Access,
        caller: &Caller,
        top: u32,
    ) -> Result<Stats, ReadError> {
        let top = match top {
            0 => DEFAULT_TOP,
            1..=MOST_TOP => top,
            _ => return Err(Status::bad_request(format!("top is at most {MOST_TOP}")).into()),
        };
        let study = |store: &'_ Arc<Store>| {
            let (reads, store) = (self.reads.clone(), store.clone());
            async move {
                let surveyed = store.clone();
                self.study(&store, move |state| {
                    survey::survey(state, &surveyed, reads.catalog(), top as usize)
                })
                .await
            }
        };
        let stores = self.reads.catalog().stores();
        let mut stats = study(&stores[0]).await?;
        for store in &stores[1..] {
            match study(store).await {
                Ok(more) => stats.add(more, top as usize),
                Err(_) => stats.excluded.push(store.range().start.to_string()),
            }
        }
        for served in stats.named() {
            let resource = &served.resource;
            if !access
                .may_name(caller, &resource.group, &resource.plural)
                .await
            {
                stats.hide(Some(&served));
            }
        }
        // A key of no resource may be what a deleted CRD left behind.
        if !access.may_name(caller, "*", "*").await {
            stats.hide(None);
        }
        Ok(stats)
    }
}

impl Stats {
    /// Adds the keys of another etcd. Revisions stay those of the main one.
    fn add(&mut self, other: Self, top: usize) {
        fn merge<T, K: Ord>(rows: &mut Vec<T>, more: Vec<T>, most: usize, score: fn(&T) -> K) {
            rows.extend(more);
            rows.sort_by_key(|row| Reverse(score(row)));
            rows.truncate(most);
        }
        self.total.keys += other.total.keys;
        self.total.bytes += other.total.bytes;
        self.total.changes += other.total.changes;
        self.lagging_watcher_count += other.lagging_watcher_count;
        merge(&mut self.resources, other.resources, usize::MAX, |row| {
            row.usage.bytes
        });
        merge(&mut self.largest, other.largest, top, |row| row.bytes);
        merge(&mut self.most_rewritten, other.most_rewritten, top, |row| {
            (row.changes, row.version)
        });
        merge(
            &mut self.lagging_watchers,
            other.lagging_watchers,
            top,
            |row| row.revisions_behind,
        );
    }

    fn locations(&mut self) -> impl Iterator<Item = &mut Location> {
        let largest = self.largest.iter_mut().map(|row| &mut row.location);
        let rewritten = self.most_rewritten.iter_mut().map(|row| &mut row.location);
        let lagging = self
            .lagging_watchers
            .iter_mut()
            .map(|row| &mut row.location);
        largest.chain(rewritten).chain(lagging)
    }

    /// The resources whose objects are named, each once.
    fn named(&mut self) -> Vec<Arc<Served>> {
        let mut owners: Vec<_> = self.locations().filter_map(|p| p.owner.clone()).collect();
        owners.sort_by_key(|served| served.id);
        owners.dedup_by_key(|served| served.id);
        owners
    }

    /// Leaves only sizes and counts of a resource's objects, or of the keys of no resource.
    fn hide(&mut self, served: Option<&Served>) {
        let is_its =
            |location: &Location| location.owner.as_ref().map(|o| o.id) == served.map(|s| s.id);
        let folder = served
            .map(|served| served.folder.clone())
            .unwrap_or_default();
        for row in self.most_rewritten.iter_mut() {
            row.writers.retain(|_| !is_its(&row.location));
        }
        for location in self.locations().filter(|location| is_its(location)) {
            location.key = format!("{folder}(hidden)");
        }
    }
}
