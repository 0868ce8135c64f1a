//! client-go's opt-in detectors: a list is compared with an exact list at the same revision.

use std::collections::{BTreeSet, HashSet};

use serde::de::IgnoredAny;

use super::{At, Client, Error, ErrorKind, Key, List, ListOptions, Query};

const KEYS_NAMED: usize = 10;

#[derive(Debug, Clone, Copy)]
pub struct Detectors {
    pub streaming_lists: bool,
    pub cached_lists: bool,
}

impl Detectors {
    pub fn from_environment() -> Result<Self, Error> {
        let is_on =
            |name| crate::switch::is_on(name).map_err(|e| Error::new(ErrorKind::Settings, e));
        Ok(Self {
            streaming_lists: is_on("KUBE_WATCHLIST_INCONSISTENCY_DETECTOR")?,
            cached_lists: is_on("KUBE_LIST_FROM_CACHE_INCONSISTENCY_DETECTOR")?,
        })
    }
}

impl Client {
    /// Fails if `list`, which `options` gave, is not what its revision held.
    pub(super) async fn detect<T>(
        &self,
        query: &Query,
        options: &ListOptions,
        list: &List<T>,
    ) -> Result<(), Error> {
        let (resource, revision) = (query.resource(), list.revision);
        let limit = list.continue_token.as_ref().map_or(0, |_| options.limit);
        let exactly = ListOptions::default().at(At::Exact(revision)).limit(limit);
        let exact = match self.plain_list::<IgnoredAny>(query, &exactly).await {
            Err(error) if error.kind() == ErrorKind::Expired => {
                tracing::warn!(resource, revision, "a list expired before it was checked");
                return Ok(());
            }
            outcome => outcome?,
        };
        let (listed, held) = (contents(list), contents(&exact));
        let differing = listed.symmetric_difference(&held);
        let keys: BTreeSet<_> = differing.map(|(key, ..)| key.to_string()).collect();
        if keys.is_empty() {
            return Ok(());
        }
        let named: Vec<_> = keys.iter().take(KEYS_NAMED).collect();
        let message = format!(
            "a list of {resource} differs from the exact list at revision {revision} in {} of its objects: {named:?}",
            keys.len()
        );
        Err(Error::new(ErrorKind::Inconsistent, message))
    }
}

/// Each object's key and digest, and whether that key came before.
fn contents<T>(list: &List<T>) -> HashSet<(&Key, u128, bool)> {
    let mut seen = HashSet::new();
    let items = list.items.iter();
    items
        .map(|item| (item.key(), item.digest, !seen.insert(item.key())))
        .collect()
}
