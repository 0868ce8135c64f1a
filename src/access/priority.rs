//! Classifies requests by the cluster's FlowSchemas and PriorityLevelConfigurations.

mod follow;
mod objects;
mod rules;

use std::collections::HashMap;
use std::sync::Arc;

use arc_swap::ArcSwap;
use http::HeaderValue;

use self::objects::{Distinguisher, FlowSchema, LevelSpec, PriorityLevel};
use super::attributes::Attributes;
use super::identity::{User, UserInfo};
use crate::fairness::{Flow, Kind, Level, Queuing, Ticket};

const EXEMPT: &str = "exempt";
const CATCH_ALL: &str = "catch-all";
const MASTERS: &str = "system:masters";
/// The subresources that kube-apiserver leaves unclassified.
const LONG_RUNNING: [&str; 5] = ["attach", "exec", "log", "portforward", "proxy"];

/// The configuration that the mirror last held. Until there is one, each user is a flow of the
/// default level.
#[derive(Default)]
pub struct Priorities(ArcSwap<Configuration>);

#[derive(Default)]
struct Configuration {
    /// Those whose level exists, in the order in which they are tried.
    schemas: Vec<Schema>,
    /// Set if the cluster lacks the FlowSchema `exempt`, which kube-apiserver then assumes.
    masters: Option<Arc<Level>>,
}

struct Schema {
    object: FlowSchema,
    level: Arc<Level>,
    uids: Option<Arc<[HeaderValue; 2]>>,
}

impl Priorities {
    /// Puts the current request into its flow.
    pub(super) fn classify(&self, user: &User, asked: &Attributes<'_>) {
        if !LONG_RUNNING.contains(&asked.subresource) {
            Ticket::current().classify(|| self.0.load().classify(&user.info, asked));
        }
    }
}

impl Configuration {
    fn new(mut schemas: Vec<FlowSchema>, levels: &[PriorityLevel]) -> Self {
        let shares = levels.iter().map(|level| u64::from(level.spec.shares()));
        let all_shares = shares.sum();
        let levels: HashMap<_, _> = levels
            .iter()
            .map(|PriorityLevel { metadata, spec }| {
                let level = level(&metadata.name, spec, all_shares);
                (&metadata.name, (&metadata.uid, level))
            })
            .collect();
        schemas.sort_by(|a, b| a.rank().cmp(&b.rank()));
        let schemas = Vec::from_iter(schemas.into_iter().filter_map(|object| {
            let (uid, level) = levels.get(&object.spec.priority_level_configuration.name)?;
            let uids = [&object.metadata.uid, *uid].map(|uid| HeaderValue::from_str(uid).ok());
            let [schema_uid, level_uid] = uids;
            Some(Schema {
                uids: schema_uid.zip(level_uid).map(|uids| Arc::new(uids.into())),
                level: level.clone(),
                object,
            })
        }));
        let has_exempt = schemas.iter().any(|s| s.object.metadata.name == EXEMPT);
        let masters = (!has_exempt).then(|| level(EXEMPT, &LevelSpec::default(), all_shares));
        Self { schemas, masters }
    }

    fn classify(
        &self,
        user: &UserInfo,
        asked: &Attributes<'_>,
    ) -> (Flow, Option<Arc<[HeaderValue; 2]>>) {
        if let Some(level) = &self.masters
            && user.groups.iter().any(|group| group == MASTERS)
        {
            return (Flow::new(level.clone(), &user.username), None);
        }
        let schemas = || self.schemas.iter();
        let matched = schemas()
            .find(|schema| schema.object.matches(user, asked))
            .or_else(|| schemas().find(|schema| schema.object.metadata.name == CATCH_ALL));
        let Some(schema) = matched else {
            return (Flow::unclassified(&user.username), None);
        };
        let distinguisher = match schema.object.spec.distinguisher_method {
            Some(Distinguisher::ByUser) => &user.username,
            Some(Distinguisher::ByNamespace) => asked.namespace,
            None => "",
        };
        let name = (&schema.object.metadata.name, distinguisher);
        (Flow::new(schema.level.clone(), name), schema.uids.clone())
    }
}

/// Each flow has a queue to itself, as long as the queues of its hand are in kube-apiserver.
fn level(name: &str, spec: &LevelSpec, all_shares: u64) -> Arc<Level> {
    let limited = spec.limited.as_ref();
    let queuing = match limited {
        Some(limited) => limited.limit_response.queuing.as_ref().map(|queuing| {
            let places = |queues: usize| queues.saturating_mul(queuing.queue_length_limit);
            Queuing {
                per_flow: places(queuing.hand_size),
                in_all: places(queuing.queues),
            }
        }),
        None => Some(Queuing::AMPLE),
    };
    Arc::new(Level {
        name: name.to_owned(),
        kind: limited.map_or(Kind::Exempt, |_| Kind::Limited),
        shares: spec.shares(),
        all_shares,
        borrowing_percent: limited.and_then(|limited| limited.borrowing_limit_percent),
        queuing,
        id: Level::id_of(name),
    })
}
