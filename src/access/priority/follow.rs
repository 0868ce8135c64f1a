//! Keeps the configuration equal to the mirror's. While the mirror is away, the last one holds.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::objects::PriorityLevel;
use super::{Configuration, Priorities};
use crate::api::resource::Resource;
use crate::catalog::{Catalog, stored_value};
use crate::codec::{Encoder, Format};
use crate::metrics;
use crate::store::{Entry, KeyRange, Observer};

const GROUP: &str = "flowcontrol.apiserver.k8s.io";

impl Priorities {
    /// Runs for ever.
    pub async fn follow(self: Arc<Self>, catalog: Arc<Catalog>) {
        let [Some(schemas), Some(levels)] =
            ["flowschemas", "prioritylevelconfigurations"].map(|plural| held(&catalog, plural))
        else {
            tracing::warn!(
                "Priority and Fairness needs flowschemas and prioritylevelconfigurations, which the mirror does not hold; all users get equal shares"
            );
            return std::future::pending().await;
        };
        let mut known = Vec::new();
        loop {
            let (schemas, mut schema_changes) = read(&catalog, schemas).await;
            let (levels, mut level_changes) = read::<PriorityLevel>(&catalog, levels).await;
            self.0.store(Arc::new(Configuration::new(schemas, &levels)));
            let names = Vec::from_iter(levels.into_iter().map(|level| level.metadata.name));
            if known.iter().any(|name| !names.contains(name)) {
                metrics::forget_levels_except(&names);
            }
            known = names;
            tokio::select! {
                _ = schema_changes.next() => {}
                _ = level_changes.next() => {}
            }
        }
    }
}

fn held<'a>(catalog: &'a Catalog, plural: &str) -> Option<&'a Arc<Resource>> {
    let mut resources = catalog.layout().resources().iter();
    resources
        .find(|r| (&*r.group, &*r.version, &*r.plural) == (GROUP, "v1", plural))
        .filter(|resource| !catalog.layout().excludes(&resource.directory))
}

/// All objects of a resource that can be read, and the changes that follow.
async fn read<T: DeserializeOwned>(
    catalog: &Catalog,
    resource: &Arc<Resource>,
) -> (Vec<T>, Observer) {
    let layout = catalog.layout();
    let range = KeyRange::prefix(layout.folder(&resource.directory));
    let store = &catalog.stores()[layout.store_of(&resource.directory)];
    let (state, changes) = store.observe_range(range.clone()).await;
    let encoder = Encoder::new(resource.clone(), Format::Json);
    let objects = state.snapshot().range(&range).filter_map(|entry| {
        let object = decode(&encoder, entry).inspect_err(|error| {
            let (key, error) = (entry.key.to_string(), error.to_string());
            tracing::warn!(
                key,
                error,
                "Priority and Fairness ignores an unreadable object"
            );
        });
        object.ok()
    });
    (objects.collect(), changes)
}

/// In v1 and with its defaults, whatever version is stored.
fn decode<T: DeserializeOwned>(encoder: &Encoder, entry: &Entry) -> Result<T, tower::BoxError> {
    let mut json = Vec::new();
    encoder.item(stored_value(entry), entry.mod_revision.0, &mut json)?;
    Ok(serde_json::from_slice(&json)?)
}
