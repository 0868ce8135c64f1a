//! What is used of the two kinds of `flowcontrol.apiserver.k8s.io/v1`, as they are served.

use serde::Deserialize;

use crate::api::go::null_is_empty;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub name: String,
    pub uid: String,
}

#[derive(Deserialize)]
pub struct FlowSchema {
    pub metadata: Metadata,
    pub spec: SchemaSpec,
}

impl FlowSchema {
    /// The lowest is tried first.
    pub fn rank(&self) -> (i32, &str) {
        (self.spec.matching_precedence, &self.metadata.name)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SchemaSpec {
    pub priority_level_configuration: Name,
    pub matching_precedence: i32,
    pub distinguisher_method: Option<Distinguisher>,
    #[serde(deserialize_with = "null_is_empty")]
    pub rules: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Name {
    pub name: String,
    pub namespace: String,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(tag = "type")]
pub enum Distinguisher {
    ByUser,
    ByNamespace,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    #[serde(deserialize_with = "null_is_empty")]
    pub subjects: Vec<Subject>,
    #[serde(deserialize_with = "null_is_empty")]
    pub resource_rules: Vec<ResourceRule>,
    #[serde(deserialize_with = "null_is_empty")]
    pub non_resource_rules: Vec<NonResourceRule>,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all_fields = "camelCase")]
pub enum Subject {
    User { user: Name },
    Group { group: Name },
    ServiceAccount { service_account: Name },
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceRule {
    #[serde(deserialize_with = "null_is_empty")]
    pub verbs: Vec<String>,
    #[serde(deserialize_with = "null_is_empty")]
    pub api_groups: Vec<String>,
    #[serde(deserialize_with = "null_is_empty")]
    pub resources: Vec<String>,
    pub cluster_scope: bool,
    #[serde(deserialize_with = "null_is_empty")]
    pub namespaces: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NonResourceRule {
    #[serde(deserialize_with = "null_is_empty")]
    pub verbs: Vec<String>,
    #[serde(rename = "nonResourceURLs", deserialize_with = "null_is_empty")]
    pub urls: Vec<String>,
}

#[derive(Deserialize)]
pub struct PriorityLevel {
    pub metadata: Metadata,
    pub spec: LevelSpec,
}

/// A level that is not limited is exempt.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LevelSpec {
    pub limited: Option<Limited>,
    exempt: Option<Exempt>,
}

impl LevelSpec {
    pub fn shares(&self) -> u32 {
        let limited = self.limited.as_ref().map(|l| l.nominal_concurrency_shares);
        let exempt = self.exempt.as_ref().map(|e| e.nominal_concurrency_shares);
        limited.or(exempt).unwrap_or_default()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Exempt {
    nominal_concurrency_shares: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Limited {
    nominal_concurrency_shares: u32,
    pub borrowing_limit_percent: Option<u32>,
    pub limit_response: LimitResponse,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LimitResponse {
    /// Absent if the level rejects.
    pub queuing: Option<Queues>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Queues {
    pub queues: usize,
    pub hand_size: usize,
    pub queue_length_limit: usize,
}
