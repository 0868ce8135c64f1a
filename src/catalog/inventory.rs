//! Every resource that exists now, for discovery.

use std::collections::HashSet;
use std::sync::Arc;

use super::index::aggregated_term;
use super::layout::API_SERVICES;
use super::{Catalog, Error, Mode, Served};
use crate::api::builtin::{self, NEWEST_MINOR};
use crate::api::discovery::Offer;
use crate::store::{KeyRange, Query, Shape, Source, Term, Trace, Want};

pub struct Inventory {
    /// In the order of kube-apiserver's discovery.
    pub served: Vec<Arc<Served>>,
    /// The group of each CRD that cannot be read, and why not.
    pub unreadable: Vec<(String, Error)>,
    /// Each group and version that has an APIService, and whose resources are not known here.
    pub foreign: Vec<(String, String)>,
}

impl Catalog {
    /// The minor release of Kubernetes that the built-in resources are those of.
    pub async fn release(&self) -> Result<u32, Error> {
        let offered = self.offered().await?;
        let release = offered.first().and_then(|served| served.resource.release);
        Ok(release.unwrap_or(NEWEST_MINOR))
    }

    /// Beside a kube-apiserver, discovery describes the cluster, and not what can be read here.
    pub fn offer(&self) -> Offer {
        match self.layout.mode {
            Mode::Alone => Offer::Reads,
            Mode::Beside | Mode::Following => Offer::Cluster,
        }
    }

    pub async fn builtin_inventory(&self, offer: Offer) -> Result<Inventory, Error> {
        let offered = self.offered().await?;
        let listed = offered.iter().filter(|served| is_listed(served, offer));
        Ok(Inventory {
            served: listed.cloned().collect(),
            unreadable: Vec::new(),
            foreign: Vec::new(),
        })
    }

    /// What can be read here.
    pub async fn inventory(&self) -> Result<Inventory, Error> {
        self.inventory_of(Offer::Reads).await
    }

    /// A ready mirror answers without etcd. One that is still starting refuses, as it does a list.
    pub async fn inventory_of(&self, offer: Offer) -> Result<Inventory, Error> {
        let query = Query::new(Want::Any, Shape::Scan);
        let source = self.stores[0].read(query, &mut Trace::default()).await?;
        let mut pages = source.pages(self.layout.definitions(), None);
        let (mut inventory, mut custom) = (self.builtin_inventory(offer).await?, Vec::new());
        while let page @ [_, ..] = &pages.next(usize::MAX).await?[..] {
            for entry in page {
                match self.versions(entry) {
                    Ok(versions) => {
                        custom.extend(versions.iter().filter(|it| is_listed(it, offer)).cloned());
                    }
                    Err(error) => {
                        // A CRD's name is its plural, a dot and its group.
                        let key = String::from_utf8_lossy(&entry.key);
                        let name = key.rsplit('/').next().unwrap_or_default();
                        let group = name.split_once('.').map(|(_, group)| group);
                        let group = group.filter(|group| !group.is_empty());
                        inventory
                            .unreadable
                            .extend(group.map(|group| (group.to_owned(), error)));
                    }
                }
            }
        }
        custom.sort_by(|a, b| a.resource.group.cmp(&b.resource.group));
        inventory.served.append(&mut custom);
        if offer == Offer::Cluster {
            inventory.foreign = self.foreign_versions(&source, &inventory.served).await?;
        }
        Ok(inventory)
    }

    /// Those of aggregated groups, and those that kube-apiserver has on and the sidecar has not.
    async fn foreign_versions(
        &self,
        source: &Source,
        served: &[Arc<Served>],
    ) -> Result<Vec<(String, String)>, Error> {
        let resources = served.iter().map(|served| &served.resource);
        let known: HashSet<_> = resources.map(|it| (&*it.group, &*it.version)).collect();
        let folder = self.layout.folder(API_SERVICES);
        let mut pages = source.pages(KeyRange::prefix(folder.clone()), None);
        let mut foreign = Vec::new();
        while let page @ [_, ..] = &pages.next(usize::MAX).await?[..] {
            for entry in page {
                // An APIService's name is its version, a dot and its group.
                let name = String::from_utf8_lossy(&entry.key[folder.len()..]);
                let Some((version, group)) = name.split_once('.') else {
                    continue;
                };
                let is_known = known.contains(&(group, version))
                    || (version == "v1" && builtin::has_only_virtual(group));
                if !is_known || entry.has(aggregated_term()) || entry.has(Term::UNREADABLE) {
                    foreign.push((group.to_owned(), version.to_owned()));
                }
            }
        }
        Ok(foreign)
    }
}

fn is_listed(served: &Served, offer: Offer) -> bool {
    offer == Offer::Cluster || (!served.excluded && served.resource.needs_conversion.is_none())
}
