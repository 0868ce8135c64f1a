//! The built-in resources to serve: those of `--kubernetes-version`, or of kube-apiserver's release.

use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;

use super::values::{Gate, Switch, minor_version};
use crate::api::builtin::{self, NEWEST_MINOR, OLDEST_MINOR};
use crate::api::resource::Resource;
use crate::apiserver::ApiServer;
use crate::catalog::Catalog;

const PERIOD: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(1);

const DEFAULT_MINOR: u32 = 34;

/// The flags that say which kube-apiserver the sidecar answers as.
#[derive(Clone, clap::Args)]
#[group(id = "release")]
pub struct Flags {
    /// The cluster's release, which decides the built-in resources [default: kube-apiserver's, or else 1.34]
    #[arg(long, value_name = "X.Y", value_parser = minor_version)]
    kubernetes_version: Option<u32>,
    /// API versions to turn on or off, as on kube-apiserver: storage.k8s.io/v1beta1=true
    #[arg(long, value_name = "GROUP/VERSION=BOOL,...", value_delimiter = ',')]
    runtime_config: Vec<Switch<String>>,
    /// ConsistentListFromCache, DetectCacheInconsistency, ListFromCacheSnapshot, ResilientWatchCacheInitialization and WatchList; all are on by default
    #[arg(long, value_name = "NAME=BOOL,...", value_delimiter = ',')]
    feature_gates: Vec<Switch<Gate>>,
}

impl Flags {
    /// Whether the release is given, rather than learnt from kube-apiserver.
    pub fn is_fixed(&self) -> bool {
        self.kubernetes_version.is_some()
    }

    pub fn is_on(&self, gate: Gate) -> bool {
        gate.is_on(&self.feature_gates)
    }

    /// The resources whose keys the mirror must know. If `following`, those of every release.
    pub fn folders(&self, following: bool) -> anyhow::Result<Vec<Resource>> {
        let minor = self.kubernetes_version.unwrap_or(DEFAULT_MINOR);
        folders(minor, following, &self.runtime_config)
    }
}

/// The resources of 1.`minor`, and with `others`, those that only other releases have a folder for.
fn folders(minor: u32, others: bool, switches: &[Switch<String>]) -> anyhow::Result<Vec<Resource>> {
    let rest = (OLDEST_MINOR..=NEWEST_MINOR).rev().filter(|_| others);
    let minors: Vec<_> = [minor].into_iter().chain(rest).collect();
    let is_known = |switch: &&Switch<String>| {
        let mut known = minors.iter().flat_map(|&minor| candidates(minor));
        known.any(|(resource, _)| names(switch, &resource))
    };
    if let Some(unknown) = switches.iter().find(|switch| !is_known(switch)) {
        let release = if others {
            String::new()
        } else {
            format!(" 1.{minor}")
        };
        bail!(
            "--runtime-config: Kubernetes{release} stores nothing under {:?}; write GROUP/VERSION or GROUP/VERSION/RESOURCE",
            unknown.name
        );
    }
    let mut all: Vec<Resource> = Vec::new();
    for minor in minors {
        let mut more = resources(minor, switches);
        more.retain(|new| all.iter().all(|old| old.directory != new.directory));
        all.extend(more);
    }
    Ok(all)
}

/// The release's resources after `--runtime-config`, whose last word on each wins.
fn resources(minor: u32, switches: &[Switch<String>]) -> Vec<Resource> {
    let keep = |(resource, default)| {
        let switch = switches.iter().rfind(|switch| names(switch, &resource));
        switch.map_or(default, |s| s.on).then_some(resource)
    };
    candidates(minor).filter_map(keep).collect()
}

/// Each resource, and whether it is on by default.
fn candidates(minor: u32) -> impl Iterator<Item = (Resource, bool)> {
    let standard = builtin::resources(minor).into_iter().map(|r| (r, true));
    let optional = builtin::optional_resources(minor).into_iter();
    standard.chain(optional.map(|r| (r, false)))
}

fn names(switch: &Switch<String>, resource: &Resource) -> bool {
    let version = resource.api_version();
    switch.name == version || switch.name == format!("{version}/{}", resource.plural)
}

/// Keeps the catalog on kube-apiserver's release, unless one is `fixed`. It also logs when
/// kube-apiserver is lost and found, which no single request does.
pub async fn follow(apiserver: Arc<ApiServer>, catalog: Arc<Catalog>, flags: Flags) {
    let (fixed, switches) = (flags.kubernetes_version, flags.runtime_config);
    let (mut known, mut failing) = (None, false);
    loop {
        let answer = apiserver.release().await;
        match &answer {
            Err(error) if !failing => tracing::warn!(
                error = error.to_string(),
                "cannot ask kube-apiserver; requests that need a review will fail"
            ),
            Ok(_) if failing => tracing::info!("kube-apiserver answers again"),
            _ => {}
        }
        failing = answer.is_err();
        if let Ok(minor) = answer
            && known.replace(minor) != Some(minor)
        {
            let release = format!("1.{minor}");
            match fixed {
                Some(fixed) if fixed == minor => {}
                Some(_) => tracing::warn!(release, "kube-apiserver is not --kubernetes-version"),
                None if (OLDEST_MINOR..=NEWEST_MINOR).contains(&minor) => {
                    tracing::info!(release, "serving the resources of kube-apiserver's release");
                    catalog.adopt(resources(minor, &switches));
                }
                None => {
                    tracing::warn!(
                        release,
                        "kube-apiserver's release is unknown, so every read is forwarded; \
                         upgrade watchcache, or set --kubernetes-version"
                    );
                    catalog.adopt(Vec::new());
                }
            }
        }
        let pause = if failing { RETRY } else { PERIOD };
        tokio::time::sleep(pause).await;
    }
}
