//! The results of digest rounds, as `/watchcache/consistency` shows them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::compare::Comparison;

/// Ordered so that a round's verdict is the greatest of its resources'.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// No round has finished yet.
    #[default]
    Pending,
    Success,
    /// The comparison could not finish, which says nothing about the mirror.
    Error,
    /// The mirror differs from etcd.
    Failure,
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Success => "success",
            Self::Error => "error",
            Self::Failure => "failure",
        }
    }
}

#[derive(Debug, Default, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    #[serde(flatten)]
    pub last: Round,
    /// The failed resources of the last round that had any. A repair follows within moments, so
    /// without this nobody would see them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_failure: Option<Round>,
}

impl Report {
    /// The reports of several stores as one.
    pub fn merged(reports: &[Arc<Self>]) -> Self {
        let failures = reports
            .iter()
            .filter_map(|report| report.last_failure.clone());
        Self {
            last: reports.iter().map(|report| report.last.clone()).collect(),
            last_failure: Some(Round::from_iter(failures)).filter(|all| !all.resources.is_empty()),
        }
    }

    pub(super) fn followed_by(&self, round: Round) -> Self {
        let mut last_failure = self.last_failure.clone();
        if round.status == Verdict::Failure {
            last_failure
                .insert(round.clone())
                .resources
                .retain(|report| report.status == Verdict::Failure);
        }
        Self {
            last: round,
            last_failure,
        }
    }
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Round {
    pub status: Verdict,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub finished: String,
    pub resources: Vec<ResourceReport>,
}

impl FromIterator<Self> for Round {
    /// The rounds of several stores as one.
    fn from_iter<I: IntoIterator<Item = Self>>(rounds: I) -> Self {
        rounds.into_iter().fold(Self::default(), |mut all, round| {
            all.status = all.status.max(round.status);
            all.finished = all.finished.max(round.finished);
            all.resources.extend(round.resources);
            all
        })
    }
}

impl Round {
    pub(super) fn new(resources: Vec<ResourceReport>) -> Self {
        let status = resources
            .iter()
            .map(|report| report.status)
            .max()
            .unwrap_or_default();
        Self {
            status,
            finished: format!("{:.0}", jiff::Timestamp::now()),
            resources,
        }
    }
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceReport {
    pub group: String,
    pub resource: String,
    pub resource_version: String,
    pub items: usize,
    pub mirror_digest: String,
    pub etcd_digest: String,
    pub mirror_value_digest: String,
    pub etcd_value_digest: String,
    pub status: Verdict,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub differing_keys: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl ResourceReport {
    /// An error, until a comparison is recorded.
    pub(super) fn new(group: &str, resource: &str) -> Self {
        Self {
            group: group.into(),
            resource: resource.into(),
            status: Verdict::Error,
            ..Self::default()
        }
    }

    pub(super) fn record(&mut self, comparison: &Comparison) {
        self.items = comparison.etcd.items;
        self.mirror_digest = comparison.mirror.of_names();
        self.etcd_digest = comparison.etcd.of_names();
        self.mirror_value_digest = comparison.mirror.of_values();
        self.etcd_value_digest = comparison.etcd.of_values();
        self.differing_keys = comparison
            .examples
            .iter()
            .map(ToString::to_string)
            .collect();
        let agree = self.mirror_digest == self.etcd_digest
            && self.mirror_value_digest == self.etcd_value_digest;
        self.status = if agree {
            Verdict::Success
        } else {
            Verdict::Failure
        };
    }
}
