//! The flags of kube-apiserver that change what it answers: feature gates and the service range.

use super::{NEWEST_MINOR, OLDEST_MINOR, RELEASES, release_index};

/// A feature gate that decides a default, or what is served and how.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Feature {
    AnyVolumeDataSource,
    ClusterTrustBundle,
    H2CContainerProbe,
    ImageVolume,
    JobPodReplacementPolicy,
    MaxUnavailableStatefulSet,
    PodCertificateRequest,
    PodLevelResources,
    PodLevelResourcesFixDefaulting,
    SELinuxMountReadWriteOncePod,
    StorageVersionMigrator,
    VolumeLimitScaling,
    WatchListCompression,
}

#[derive(Clone, Copy)]
enum Stage {
    /// Off by default.
    Alpha,
    /// With its default.
    Beta(bool),
    /// On by default.
    Stable,
    /// On, whatever the flag says.
    Locked,
}

/// Each gate's stages, with the release in which each begins. Before the first, a gate is off.
#[rustfmt::skip]
const STAGES: &[(Feature, &[(u32, Stage)])] = {
    use Feature::*;
    use Stage::*;
    &[
        (AnyVolumeDataSource, &[(32, Beta(true)), (33, Locked)]),
        (ClusterTrustBundle, &[(32, Alpha), (33, Beta(false)), (37, Stable)]),
        (H2CContainerProbe, &[(37, Alpha)]),
        (ImageVolume, &[(32, Alpha), (33, Beta(false)), (35, Beta(true)), (36, Locked)]),
        (JobPodReplacementPolicy, &[(32, Beta(true)), (34, Locked)]),
        (MaxUnavailableStatefulSet, &[(32, Alpha), (35, Beta(false)), (37, Beta(true))]),
        (PodCertificateRequest, &[(34, Alpha), (35, Beta(false)), (37, Stable)]),
        (PodLevelResources, &[(32, Alpha), (34, Beta(true))]),
        (PodLevelResourcesFixDefaulting, &[(37, Beta(true))]),
        (SELinuxMountReadWriteOncePod, &[(32, Beta(true)), (36, Locked)]),
        (StorageVersionMigrator, &[(32, Alpha), (35, Beta(false)), (37, Stable)]),
        (VolumeLimitScaling, &[(35, Alpha), (37, Beta(true))]),
        (WatchListCompression, &[(37, Beta(true))]),
    ]
};

/// What kube-apiserver's flags come to in every supported release. The flags are fixed for the
/// life of the process, while the release may be learnt late and may change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Settings {
    /// For each release, a bit for each [`Feature`] that is on.
    features: [u32; RELEASES],
    /// Whether the first of `--service-cluster-ip-range` is IPv6.
    pub ipv6_first: bool,
}

impl Settings {
    /// `given` tells what `--feature-gates` says of a name, if anything.
    pub fn new(given: impl Fn(&str) -> Option<bool>) -> Self {
        let mut features = [0; RELEASES];
        for (feature, stages) in STAGES {
            let own = given(&format!("{feature:?}"));
            for minor in OLDEST_MINOR..=NEWEST_MINOR {
                let on = match stages.iter().rfind(|(since, _)| *since <= minor) {
                    None => false,
                    Some((_, Stage::Alpha)) => own.or(given("AllAlpha")).unwrap_or(false),
                    Some((_, Stage::Beta(on))) => own.or(given("AllBeta")).unwrap_or(*on),
                    Some((_, Stage::Stable)) => own.unwrap_or(true),
                    Some((_, Stage::Locked)) => true,
                };
                features[release_index(minor)] |= u32::from(on) << *feature as u32;
            }
        }
        Self {
            features,
            ipv6_first: false,
        }
    }

    pub fn is_on(&self, feature: Feature, minor: u32) -> bool {
        self.features[release_index(minor)] & 1 << feature as u32 != 0
    }

    /// The names of the gates that matter here.
    pub fn gate_names() -> impl Iterator<Item = String> {
        let own = STAGES.iter().map(|(feature, _)| format!("{feature:?}"));
        own.chain(["AllAlpha", "AllBeta"].map(str::to_owned))
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::new(|_| None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gate_follows_its_own_switch_then_its_stage_then_the_release() {
        let releases = |switches: &[(&str, bool)]| {
            let given = |name: &str| switches.iter().find(|s| s.0 == name).map(|s| s.1);
            let settings = Settings::new(given);
            Vec::from_iter((32..=37).filter(|&minor| settings.is_on(Feature::ImageVolume, minor)))
        };
        assert_eq!(releases(&[]), [35, 36, 37]);
        assert_eq!(releases(&[("AllAlpha", true)]), [32, 35, 36, 37]);
        assert_eq!(releases(&[("AllBeta", true)]), [33, 34, 35, 36, 37]);
        let both = [("AllBeta", true), ("ImageVolume", false)];
        assert_eq!(releases(&both), [36, 37]);
    }
}
