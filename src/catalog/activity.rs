//! Counts the mirror's changes by resource, and reports values that cannot be served in full.

use std::sync::Arc;

use prometheus::IntGauge;

use super::{Catalog, Served};
use crate::metrics::ResourceMetrics;
use crate::store::mirror::{Change, Entry, Filter, Interruption, Phase, Snapshot, Term};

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

/// Runs for ever, as one more watcher of the mirror.
pub async fn observe(catalog: Arc<Catalog>) {
    let mirror = catalog.router.mirror();
    let filter = Filter {
        range: catalog.layout.range(),
        term: None,
    };
    let mut interruption = Interruption::Rebuilt;
    loop {
        let state = mirror.until(|state| state.phase() == Phase::Ready).await;
        let Some(mut subscription) =
            mirror.subscribe(filter.clone(), state.revision(), state.lineage())
        else {
            continue;
        };
        if interruption == Interruption::Rebuilt {
            for served in catalog.stored(state.snapshot()) {
                served.metrics.initialized(state.revision().0);
            }
        }
        count_flaws(&catalog, state.snapshot());
        drop(state);
        interruption = loop {
            match subscription.next().await {
                Ok(batch) => {
                    let state = mirror.state();
                    batch
                        .changes
                        .iter()
                        .for_each(|change| count_change(&catalog, state.snapshot(), change));
                }
                Err(interruption) => break interruption,
            }
        };
    }
}

fn count_flaws(catalog: &Catalog, snapshot: &Snapshot) {
    ResourceMetrics::forget_flaws();
    let range = catalog.layout.range();
    for flaw in &FLAWS {
        for served in catalog.stored(snapshot) {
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
