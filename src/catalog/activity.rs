//! Counts the mirror's changes by resource, and reports values that cannot be served in full.

use std::sync::Arc;
use std::time::Duration;

use prometheus::IntGauge;

use super::{Catalog, Served};
use crate::metrics::ResourceMetrics;
use crate::store::{Change, Entry, Snapshot, Store, Term};

/// How soon what belonged to a deleted CRD is forgotten.
const SWEEP_PERIOD: Duration = Duration::from_secs(2);

struct Flaw {
    term: Term,
    gauge: fn(&ResourceMetrics) -> IntGauge,
    warning: &'static str,
}

const FLAWS: [Flaw; 2] = [
    Flaw {
        term: Term::UNREADABLE,
        gauge: ResourceMetrics::unreadable,
        warning: "a stored value cannot be decoded; reads that cover it will say why",
    },
    Flaw {
        term: Term::PARTLY_READABLE,
        gauge: ResourceMetrics::unknown_fields,
        warning: "a stored object has fields newer than this release knows, which JSON replies lack; upgrade watchcache",
    },
];

impl Flaw {
    /// Only a resource's first such object is logged: an encrypted resource has thousands.
    fn appeared(&self, served: &Served, entry: &Entry) {
        let gauge = (self.gauge)(&served.metrics);
        if gauge.get() == 0 {
            tracing::warn!(resource = served.resource.qualified_name(), key = %entry.key, "{}", self.warning);
        }
        gauge.inc();
    }
}

/// Runs for ever, as one more watcher of a store's mirror.
pub async fn observe(catalog: Arc<Catalog>, store: Arc<Store>) {
    let mut was_rebuilt = true;
    loop {
        let (state, mut observer) = store.observe().await;
        if was_rebuilt {
            catalog.warn_of_no_cluster(&store, state.snapshot());
            for served in catalog.stored(&store, state.snapshot()) {
                served.metrics.initialized(state.revision().0);
            }
        }
        count_flaws(&catalog, &store, state.snapshot());
        drop(state);
        while let Some(batch) = observer.next().await {
            let Ok(state) = store.view() else { continue };
            for change in batch.changes() {
                count_change(&catalog, state.snapshot(), change);
            }
        }
        was_rebuilt = observer.was_rebuilt();
    }
}

/// Runs for ever. It looks rather than listens, since a slow reader may parse a CRD after its end.
pub async fn sweep(catalog: Arc<Catalog>) {
    loop {
        tokio::time::sleep(SWEEP_PERIOD).await;
        catalog.forget_deleted(catalog.stores[0].ready().await.snapshot());
    }
}

fn count_flaws(catalog: &Catalog, store: &Arc<Store>, snapshot: &Snapshot) {
    let range = catalog.layout.range();
    for flaw in &FLAWS {
        for served in catalog.stored(store, snapshot) {
            (flaw.gauge)(&served.metrics).set(0);
        }
        for entry in snapshot.with_term(&range, flaw.term) {
            if let Some(served) = catalog.owner(snapshot, &entry.key) {
                flaw.appeared(&served, entry);
            }
        }
    }
}

fn count_change(catalog: &Catalog, snapshot: &Snapshot, change: &Change) {
    let Some(served) = catalog.owner(snapshot, &change.key) else {
        return;
    };
    served.metrics.changed(change.revision.0);
    if change.current.is_none() && served.definition.is_none() {
        catalog
            .emptied
            .lock()
            .insert(served.resource.directory.clone());
    }
    for flaw in &FLAWS {
        if let Some(entry) = change.current.as_ref().filter(|entry| entry.has(flaw.term)) {
            flaw.appeared(&served, entry);
        }
        if change
            .previous
            .as_ref()
            .is_some_and(|entry| entry.has(flaw.term))
        {
            let gauge = (flaw.gauge)(&served.metrics);
            gauge.set((gauge.get() - 1).max(0));
        }
    }
}
