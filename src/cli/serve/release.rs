//! The built-in resources to serve: those of `--kubernetes-version`, or of kube-apiserver's release.

use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use tokio::time::{sleep, timeout};

use super::values::{Gate, Switch, api_switch, feature_gate, minor_version, network};
use crate::api::builtin::{self, DEFAULT_MINOR, NEWEST_MINOR, OLDEST_MINOR, Settings};
use crate::api::resource::Resource;
use crate::apiserver::ApiServer;
use crate::catalog::Catalog;

const PERIOD: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(1);
/// How long kube-apiserver may be silent before the mirror is asked. Reads wait a little longer.
const SILENCE: Duration = Duration::from_secs(2);

/// The flags that say which kube-apiserver the sidecar answers as.
#[derive(Clone, clap::Args)]
#[group(id = "release")]
pub struct Flags {
    /// The cluster's release, which decides the built-in resources and their defaults [default: kube-apiserver's, or else 1.34]
    #[arg(long, value_name = "X.Y", value_parser = minor_version)]
    kubernetes_version: Option<u32>,
    /// API versions to turn on or off, as on kube-apiserver: api/beta=true,batch/v1/cronjobs=false
    #[arg(long, value_name = "GROUP/VERSION=BOOL,...", value_delimiter = ',', value_parser = api_switch)]
    runtime_config: Vec<Switch>,
    /// kube-apiserver's own value. Some gates decide defaults; ConsistentListFromCache, DetectCacheInconsistency, ListFromCacheSnapshot, ResilientWatchCacheInitialization and WatchList are on here unless named
    #[arg(long, value_name = "NAME=BOOL,...", value_delimiter = ',', value_parser = feature_gate)]
    feature_gates: Vec<Switch>,
    /// kube-apiserver's own value. The family of the first range is that of headless Services from before dual stack [default: IPv4]
    #[arg(long, value_name = "CIDR,...", value_delimiter = ',', value_parser = network)]
    service_cluster_ip_range: Vec<IpAddr>,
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
        let others = (OLDEST_MINOR..=NEWEST_MINOR).rev().filter(|_| following);
        let mut all: Vec<Resource> = Vec::new();
        for minor in [minor].into_iter().chain(others) {
            let mut more = self.resources(minor);
            more.retain(|new| all.iter().all(|old| old.directory != new.directory));
            all.extend(more);
        }
        ensure!(
            !all.is_empty(),
            "--runtime-config turns every version off; turn one on, such as v1=true"
        );
        Ok(all)
    }

    /// What Kubernetes 1.`minor` serves with these flags.
    fn resources(&self, minor: u32) -> Vec<Resource> {
        let mut settings = Settings::new(|name| Switch::find(&self.feature_gates, name));
        settings.ipv6_first = self
            .service_cluster_ip_range
            .first()
            .is_some_and(IpAddr::is_ipv6);
        let all = builtin::all_resources(minor).into_iter();
        all.map(|resource| Resource {
            settings,
            ..resource
        })
        .filter(|resource| self.serves(resource))
        .collect()
    }

    /// As in kube-apiserver, the narrowest switch wins, whatever their order. A version that is
    /// named is served even if the gate that it needs there is not given here.
    fn serves(&self, resource: &Resource) -> bool {
        let switch = |name: &str| Switch::find(&self.runtime_config, name);
        let version = resource.api_version();
        let maturity = ["alpha", "beta"]
            .into_iter()
            .find(|word| resource.version.contains(word));
        let named = switch(&format!("{version}/{}", resource.plural)).or(switch(&version));
        let matched = switch(&format!("api/{}", maturity.unwrap_or("ga"))).or(switch("api/all"));
        let is_allowed = builtin::required_feature(resource)
            .is_none_or(|feature| resource.settings.is_on(feature, resource.minor()));
        named.unwrap_or(matched.unwrap_or(maturity.is_none()) && is_allowed)
    }
}

/// Keeps the catalog on kube-apiserver's release, unless one is `fixed`. It also logs when
/// kube-apiserver is lost and found, which no single request does.
pub async fn follow(apiserver: Arc<ApiServer>, catalog: Arc<Catalog>, flags: Flags) {
    let fixed = flags.kubernetes_version;
    let (mut known, mut failing) = (None, false);
    let mut is_settled = fixed.is_some();
    loop {
        let mut probe = pin!(apiserver.probe());
        let answer = loop {
            match timeout(SILENCE, &mut probe).await {
                Ok(answer) => break answer,
                Err(_) => is_settled = is_settled || infer(&catalog, &flags),
            }
        };
        is_settled = is_settled || answer.is_ok() || infer(&catalog, &flags);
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
                    catalog.adopt(flags.resources(minor));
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
        sleep(RETRY).await;
        if !failing {
            _ = timeout(PERIOD - RETRY, apiserver.doubted()).await;
        }
    }
}

/// Serves the oldest release that the mirror leaves possible, until kube-apiserver names its own.
/// Returns whether the mirror was ready to be asked.
fn infer(catalog: &Catalog, flags: &Flags) -> bool {
    let Some(possible) = catalog.possible_releases() else {
        return false;
    };
    let (Some(&oldest), Some(newest)) = (possible.first(), possible.last()) else {
        tracing::warn!(
            "etcd shows no release that watchcache knows, so reads fail until kube-apiserver answers; set --kubernetes-version"
        );
        return true;
    };
    tracing::warn!(
        release = format!("1.{oldest}"),
        newest_possible = format!("1.{newest}"),
        "until kube-apiserver answers, serving the oldest release that fits what etcd holds; set --kubernetes-version if that is not the cluster's"
    );
    catalog.adopt(flags.resources(oldest));
    true
}
