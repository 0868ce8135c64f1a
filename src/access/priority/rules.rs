//! Whether a FlowSchema matches a request. These rules are close to RBAC's, and not the same.

use super::objects::{FlowSchema, NonResourceRule, ResourceRule, Subject};
use crate::access::attributes::Attributes;
use crate::access::identity::UserInfo;

const ANY: &str = "*";

impl FlowSchema {
    pub(super) fn matches(&self, user: &UserInfo, asked: &Attributes<'_>) -> bool {
        self.spec.rules.iter().any(|rule| {
            rule.subjects.iter().any(|subject| subject.matches(user))
                && match asked.path {
                    Some(path) => {
                        let mut rules = rule.non_resource_rules.iter();
                        rules.any(|rule| rule.matches(asked.verb, path))
                    }
                    None => rule.resource_rules.iter().any(|rule| rule.matches(asked)),
                }
        })
    }
}

impl Subject {
    fn matches(&self, caller: &UserInfo) -> bool {
        match self {
            Self::User { user } => user.name == ANY || user.name == caller.username,
            Self::Group { group } => group.name == ANY || caller.groups.contains(&group.name),
            Self::ServiceAccount { service_account } => (caller.username)
                .strip_prefix("system:serviceaccount:")
                .and_then(|rest| rest.strip_prefix(&service_account.namespace))
                .and_then(|rest| rest.strip_prefix(':'))
                .is_some_and(|name| [ANY, name].contains(&&*service_account.name)),
        }
    }
}

impl ResourceRule {
    fn matches(&self, asked: &Attributes<'_>) -> bool {
        let is_resource = |entry: &str| match asked.subresource {
            "" => entry == asked.resource,
            subresource => entry.split_once('/') == Some((asked.resource, subresource)),
        };
        lists(&self.verbs, |verb| verb == asked.verb)
            && lists(&self.api_groups, |group| group == asked.group)
            && lists(&self.resources, is_resource)
            && match asked.namespace {
                "" => self.cluster_scope,
                asked => lists(&self.namespaces, |namespace| namespace == asked),
            }
    }
}

impl NonResourceRule {
    /// An entry covers the paths below it, with or without a `*` at its end.
    fn matches(&self, verb: &str, path: &str) -> bool {
        let covers = |url: &String| {
            let folder = url.strip_suffix('*').unwrap_or(url);
            let below = path.strip_prefix(folder);
            url == ANY
                || url == path
                || below.is_some_and(|rest| folder.ends_with('/') || rest.starts_with('/'))
        };
        lists(&self.verbs, |entry| entry == verb) && self.urls.iter().any(covers)
    }
}

/// A `*` stands for everything only when it is the one entry.
fn lists(entries: &[String], is_asked: impl Fn(&str) -> bool) -> bool {
    entries == [ANY] || entries.iter().any(|entry| is_asked(entry))
}
