//! Whether an empty folder means an empty resource.
//!
//! It does not if kube-apiserver keeps the resource in an etcd that the sidecar was not told of, or
//! if the sidecar looks at another etcd or prefix altogether.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use super::{Catalog, Mode, Served};
use crate::store::{KeyRange, Snapshot, Store};

/// How long a read waits for the first attempt to ask kube-apiserver.
const FIRST_WAIT: Duration = Duration::from_secs(3);

/// What kube-apiserver has shown of its storage. `None` is what it would not, or cannot, tell.
#[derive(Debug, Default, Clone, PartialEq)]
pub struct Storage {
    /// How many etcds it has beside the main one.
    pub overrides: Option<usize>,
    /// The resources that it has objects of, as `events` or `deployments.apps`.
    pub filled: Option<HashSet<String>>,
}

/// What to make of a resource that looks empty.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Emptiness {
    /// It has objects here, or none anywhere.
    Trusted,
    /// kube-apiserver should answer, if it can be asked.
    Unproven,
    /// The set-up is wrong, so an empty answer would be too. With the way to mend it.
    Wrong(&'static str),
}

const OTHER_ETCD: &str = "kube-apiserver uses an etcd that watchcache was not told of; give watchcache the same --etcd-servers-overrides";
const NO_CLUSTER: &str = "etcd holds no namespace under the prefix, and so no cluster; check --etcd-prefix and --etcd-endpoints";

impl Catalog {
    /// Takes note of kube-apiserver's storage. Returns what is wrong with the set-up, if anything.
    pub fn learn(&self, storage: Storage) -> Option<&'static str> {
        let storage = Arc::new(storage);
        self.storage.send_replace(Some(storage.clone()));
        let offered = self.offered.load_full().unwrap_or_default();
        let viewed = offered
            .iter()
            .filter(|served| !served.excluded && served.store.view().is_ok());
        viewed
            .map(|served| self.judge(served, &storage))
            .find_map(|emptiness| match emptiness {
                Emptiness::Wrong(why) => Some(why),
                _ => None,
            })
            .or(self.has_unknown_etcd(&storage).then_some(OTHER_ETCD))
    }

    fn has_unknown_etcd(&self, storage: &Storage) -> bool {
        storage
            .overrides
            .is_some_and(|count| count >= self.stores.len())
    }

    pub async fn emptiness(&self, served: &Served) -> Emptiness {
        if self.layout.mode == Mode::Alone || served.definition.is_some() || has_objects(served) {
            return Emptiness::Trusted;
        }
        let mut known = self.storage.subscribe();
        _ = Box::pin(tokio::time::timeout(
            FIRST_WAIT,
            known.wait_for(Option::is_some),
        ))
        .await;
        let storage = known.borrow().clone().unwrap_or_default();
        self.judge(served, &storage)
    }

    fn judge(&self, served: &Served, storage: &Storage) -> Emptiness {
        let (resource, is_viewed) = (&served.resource, served.store.view().is_ok());
        let has_unknown_etcd = self.has_unknown_etcd(storage);
        let is_counted = storage
            .filled
            .as_ref()
            .map(|filled| filled.contains(&resource.qualified_name()));
        // kube-apiserver counts only once a minute.
        let was_emptied = self.emptied.lock().contains(&resource.directory);
        let is_in_main = Arc::ptr_eq(&served.store, &self.stores[0]);
        // Events are nearly always what is kept apart, so for them a count of none proves nothing.
        let is_events = resource.directory == "events";
        match (storage.overrides, is_counted) {
            _ if has_objects(served) => Emptiness::Trusted,
            _ if self.stores[0]
                .view()
                .is_ok_and(|state| self.lacks_cluster(state.snapshot())) =>
            {
                Emptiness::Wrong(NO_CLUSTER)
            }
            (Some(0), _) if is_in_main => Emptiness::Trusted,
            (_, Some(true)) if is_viewed && !was_emptied => Emptiness::Wrong(OTHER_ETCD),
            _ if has_unknown_etcd
                && is_viewed
                && is_in_main
                && (is_events || is_counted.is_none()) =>
            {
                Emptiness::Wrong(OTHER_ETCD)
            }
            (None, _) if is_in_main && is_events => Emptiness::Unproven,
            (_, Some(false)) if !has_unknown_etcd => Emptiness::Trusted,
            _ => Emptiness::Unproven,
        }
    }

    /// With a kube-apiserver, [`learn`](Self::learn) tells. The store itself warns of no key at all.
    pub(super) fn warn_of_no_cluster(&self, store: &Arc<Store>, snapshot: &Snapshot) {
        let is_main = Arc::ptr_eq(store, &self.stores[0]);
        if self.layout.mode == Mode::Alone
            && is_main
            && !snapshot.is_empty()
            && self.lacks_cluster(snapshot)
        {
            tracing::warn!(prefix = %store.range().start, "{NO_CLUSTER}");
        }
    }

    /// Every cluster has namespaces. `snapshot` is the main store's.
    fn lacks_cluster(&self, snapshot: &Snapshot) -> bool {
        let namespaces = KeyRange::prefix(self.layout.folder("namespaces"));
        match self.stores[0].holds(&namespaces) {
            true => snapshot.range(&namespaces).next().is_none(),
            false => snapshot.is_empty(),
        }
    }
}

fn has_objects(served: &Served) -> bool {
    let view = served.store.view();
    view.is_ok_and(|state| state.snapshot().has_prefix(&served.folder))
}
