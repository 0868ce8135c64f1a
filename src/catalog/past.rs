//! The resources of the past. Deleting a CRD deletes its objects, which is when they are looked for.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Catalog, Error, Served};
use crate::store::{Entry, Key, Query, Revision, Shape, State, Trace, Want};

/// One version of a resource that exists, or did.
pub struct Known {
    pub served: Arc<Served>,
    pub is_deleted: bool,
}

impl Catalog {
    /// What is served now, then what deleted CRDs served, and last what cannot be served. `state`
    /// is the main store's. The CRDs are its own, those that its history has lost, and `earlier`.
    pub async fn known(&self, state: &State, earlier: &[Arc<Entry>]) -> Result<Vec<Known>, Error> {
        let range = self.layout.definitions();
        let commits = state.commits_after(state.oldest());
        let changes = commits.flat_map(|commit| commit.changes.iter());
        let deletes = changes.filter(|it| it.current.is_none() && range.contains(&it.key));
        let mut definitions = BTreeMap::<&Key, (&Entry, bool)>::new();
        for entry in earlier.iter().chain(deletes.flat_map(|it| &it.previous)) {
            definitions.insert(&entry.key, (entry, true));
        }
        for entry in state.snapshot().range(&range) {
            definitions.insert(&entry.key, (entry, false));
        }
        let mut known = Vec::new();
        let mut add = |versions: &[Arc<Served>], is_deleted| {
            let versions = versions.iter().cloned();
            known.extend(versions.map(|served| Known { served, is_deleted }));
        };
        add(&self.offered().await?, false);
        for (entry, is_deleted) in definitions.into_values() {
            add(&self.versions(entry).unwrap_or_default(), is_deleted);
        }
        known.sort_by_key(|Known { served, is_deleted }| {
            let is_unservable = served.excluded || served.resource.needs_conversion.is_some();
            (is_unservable, *is_deleted)
        });
        Ok(known)
    }

    /// The CRDs of a revision.
    pub async fn definitions_at(&self, revision: Revision) -> Result<Vec<Arc<Entry>>, Error> {
        let query = Query::new(Want::Exactly(revision), Shape::Scan);
        let source = self.stores[0].read(query, &mut Trace::default()).await?;
        let (mut pages, mut all) = (source.pages(self.layout.definitions(), None), Vec::new());
        while let page @ [_, ..] = &pages.next(usize::MAX).await?[..] {
            all.extend_from_slice(page);
        }
        Ok(all)
    }

    /// A custom resource as the CRD of `revision` defined it. An empty `version` is the preferred one.
    pub async fn resolve_at(
        &self,
        group: &str,
        version: &str,
        plural: &str,
        revision: Revision,
    ) -> Result<Option<Arc<Served>>, Error> {
        let query = Query::new(Want::Exactly(revision), Shape::Get);
        let source = self.stores[0].read(query, &mut Trace::default()).await?;
        let Some(entry) = source.get(&self.layout.definition(group, plural)).await? else {
            return Ok(None);
        };
        // Access was judged by these names, and more than one pair of them leads to a key.
        let is_wanted = |served: &&Arc<Served>| {
            let resource = &served.resource;
            (&*resource.group, &*resource.plural) == (group, plural)
                && (version.is_empty() || resource.version == version)
        };
        Ok(self.parse(&entry, false)?.iter().find(is_wanted).cloned())
    }
}
