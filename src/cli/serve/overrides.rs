//! `--etcd-servers-overrides`: the resources that kube-apiserver keeps in another etcd.

use std::str::FromStr;

use crate::catalog::Layout;
use crate::store::origin::etcd::Endpoint;

/// `GROUP/RESOURCE#URL;URL`.
#[derive(Debug, Clone)]
pub struct Override {
    group: String,
    resource: String,
    pub endpoints: Vec<Endpoint>,
}

impl FromStr for Override {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text
            .trim()
            .split_once('#')
            .and_then(|(name, urls)| Some((name.split_once('/')?, urls)));
        let ((group, resource), urls) = parts
            .filter(|((_, resource), _)| !resource.is_empty() && !resource.contains('/'))
            .ok_or("write GROUP/RESOURCE#URL;URL, as in /events#https://10.0.0.2:2379. Only `;` joins the URLs of one etcd")?;
        Ok(Self {
            group: group.into(),
            resource: resource.into(),
            endpoints: urls.split(';').map(str::parse).collect::<Result<_, _>>()?,
        })
    }
}

/// Tells `layout` where each resource lies. Returns the endpoints of each further etcd, in the
/// order of the layout's numbers. Resources with the same endpoints share a store.
pub fn apply(overrides: &[Override], layout: &mut Layout) -> Vec<Vec<Endpoint>> {
    let mut etcds = Vec::<Vec<Endpoint>>::new();
    // A named resource wins over its group's `*`, and a later mention over an earlier one.
    let mut overrides = Vec::from_iter(overrides.iter().rev());
    overrides.sort_by_key(|each| each.resource == "*");
    for Override {
        group,
        resource,
        endpoints,
    } in overrides
    {
        let is_same = |known: &Vec<_>| {
            known.len() == endpoints.len() && known.iter().all(|url| endpoints.contains(url))
        };
        let index = etcds.iter().position(is_same).unwrap_or(etcds.len());
        if !layout.relocate(group, resource, index + 1) {
            let name = format!("{group}/{resource}");
            tracing::warn!(
                name,
                "this entry of --etcd-servers-overrides moves nothing: it must name a built-in resource that is not excluded or named again"
            );
        } else if index == etcds.len() {
            etcds.push(endpoints.clone());
        }
    }
    etcds
}
