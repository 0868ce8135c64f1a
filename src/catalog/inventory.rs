//! Everything that can be served now, for discovery.

use std::sync::Arc;

use super::{Catalog, Error, Served};
use crate::api::builtin::NEWEST_MINOR;
use crate::store::{Query, Shape, Trace, Want};

pub struct Inventory {
    /// In the order of kube-apiserver's discovery.
    pub served: Vec<Arc<Served>>,
    /// The group of each CRD that cannot be read, and why not.
    pub unreadable: Vec<(String, Error)>,
}

impl Catalog {
    /// The minor release of Kubernetes that the built-in resources are those of.
    pub async fn release(&self) -> Result<u32, Error> {
        let offered = self.offered().await?;
        let release = offered.first().and_then(|served| served.resource.release);
        Ok(release.unwrap_or(NEWEST_MINOR))
    }

    pub async fn builtin_inventory(&self) -> Result<Inventory, Error> {
        let offered = self.offered().await?;
        Ok(Inventory {
            served: offered.iter().filter(is_servable).cloned().collect(),
            unreadable: Vec::new(),
        })
    }

    /// A ready mirror answers without etcd. One that is still starting refuses, as it does a list.
    pub async fn inventory(&self) -> Result<Inventory, Error> {
        let query = Query::new(Want::Any, Shape::Scan);
        let source = self.stores[0].read(query, &mut Trace::default()).await?;
        let mut pages = source.pages(self.layout.definitions(), None);
        let (mut inventory, mut custom) = (self.builtin_inventory().await?, Vec::new());
        while let page @ [_, ..] = &pages.next(usize::MAX).await?[..] {
            for entry in page {
                match self.versions(entry) {
                    Ok(versions) => custom.extend(versions.iter().filter(is_servable).cloned()),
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
        Ok(inventory)
    }
}

fn is_servable(served: &&Arc<Served>) -> bool {
    !served.excluded && served.resource.needs_conversion.is_none()
}
