//! Roles and bindings, and what they match, by the rules of kube-apiserver's RBAC authorizer.
//!
//! All comparisons are exact, and `*` is a wildcard only where a function here says so.

use serde::Deserialize;

use super::go::{self, null_is_empty};

pub const GROUP: &str = "rbac.authorization.k8s.io";
const ACCOUNT_PREFIX: &str = "system:serviceaccount:";

/// The name of the user that a service account is.
pub fn account_username(namespace: &str, name: &str) -> String {
    [ACCOUNT_PREFIX, namespace, ":", name].concat()
}

/// A Role or a ClusterRole. The controller manager writes an aggregated one's rules into it.
#[derive(Debug, Deserialize)]
pub struct Role {
    pub metadata: Names,
    #[serde(default, deserialize_with = "null_is_empty")]
    pub rules: Vec<Rule>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Names {
    pub name: String,
    /// Empty in a ClusterRole or a ClusterRoleBinding.
    pub namespace: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    #[serde(deserialize_with = "null_is_empty")]
    verbs: Vec<String>,
    #[serde(deserialize_with = "null_is_empty")]
    api_groups: Vec<String>,
    #[serde(deserialize_with = "null_is_empty")]
    resources: Vec<String>,
    #[serde(deserialize_with = "null_is_empty")]
    resource_names: Vec<String>,
    #[serde(rename = "nonResourceURLs", deserialize_with = "null_is_empty")]
    urls: Vec<String>,
}

/// What a verb is applied to. An empty string is an attribute that the request does not have.
#[derive(Debug, Clone, Copy)]
pub enum Target<'a> {
    Url(&'a str),
    Resource {
        group: &'a str,
        resource: &'a str,
        subresource: &'a str,
        name: &'a str,
    },
}

impl Rule {
    pub fn allows(&self, verb: &str, target: Target<'_>) -> bool {
        let covers = |listed: &[String], wanted| listed.iter().any(|it| it == "*" || it == wanted);
        covers(&self.verbs, verb)
            && match target {
                Target::Url(path) => self.urls.iter().any(|url| covers_path(url, path)),
                Target::Resource {
                    group,
                    resource,
                    subresource,
                    name,
                } => {
                    let mut resources = self.resources.iter();
                    let names = &self.resource_names;
                    covers(&self.api_groups, group)
                        && resources.any(|listed| covers_resource(listed, resource, subresource))
                        && (names.is_empty() || names.iter().any(|listed| listed == name))
                }
            }
    }
}

/// `*/status` covers every status, but `pods/*` covers no subresource of pods.
fn covers_resource(listed: &str, resource: &str, subresource: &str) -> bool {
    let is_below = |parent: &str| {
        let rest = listed.strip_prefix(parent);
        rest.and_then(|rest| rest.strip_prefix('/')) == Some(subresource)
    };
    match subresource {
        _ if listed == "*" => true,
        "" => listed == resource,
        _ => is_below(resource) || is_below("*"),
    }
}

fn covers_path(listed: &str, path: &str) -> bool {
    listed == path || (listed.ends_with('*') && path.starts_with(listed.trim_end_matches('*')))
}

/// A RoleBinding or a ClusterRoleBinding.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Binding {
    pub metadata: Names,
    #[serde(default, deserialize_with = "null_is_empty")]
    subjects: Vec<Subject>,
    #[serde(default)]
    pub role_ref: RoleRef,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct RoleRef {
    pub kind: String,
    pub name: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Subject {
    kind: String,
    name: String,
    namespace: String,
}

/// Whom a subject stands for. A service account is a user.
#[derive(Debug, Clone, Copy, Hash)]
pub enum Principal<'a> {
    User(&'a str),
    Group(&'a str),
}

impl Binding {
    /// Visits everyone whom it [applies to](Self::first_subject).
    pub fn for_each_principal(&self, mut visit: impl FnMut(Principal<'_>)) {
        for subject in &self.subjects {
            match (&*subject.kind, self.namespace_of(subject)) {
                ("User", _) => visit(Principal::User(&subject.name)),
                ("Group", _) => visit(Principal::Group(&subject.name)),
                ("ServiceAccount", namespace) if !namespace.is_empty() => {
                    visit(Principal::User(&account_username(namespace, &subject.name)));
                }
                _ => {}
            }
        }
    }

    /// The place of the first subject that is this user, or one of these groups.
    pub fn first_subject(&self, user: &str, groups: &[String]) -> Option<usize> {
        let account_in = |namespace: &str| {
            let rest = user.strip_prefix(ACCOUNT_PREFIX)?.strip_prefix(namespace)?;
            rest.strip_prefix(':').filter(|_| !namespace.is_empty())
        };
        self.subjects
            .iter()
            .position(|subject| match &*subject.kind {
                "User" => subject.name == user,
                "Group" => groups.contains(&subject.name),
                "ServiceAccount" => account_in(self.namespace_of(subject)) == Some(&subject.name),
                _ => false,
            })
    }

    /// A service account that names no namespace is in the binding's.
    fn namespace_of<'a>(&'a self, subject: &'a Subject) -> &'a str {
        match &*subject.namespace {
            "" => &self.metadata.namespace,
            own => own,
        }
    }

    /// The authorizer's reason, word for word, for allowing the subject at this place.
    pub fn reason(&self, subject: usize) -> String {
        let (Names { name, namespace }, role) = (&self.metadata, &self.role_ref);
        let binding = match &**namespace {
            "" => format!("ClusterRoleBinding {}", go::quote(name)),
            _ => format!("RoleBinding {}", go::quote(&format!("{name}/{namespace}"))),
        };
        let subject = &self.subjects[subject];
        let grantee = match &*subject.kind {
            "ServiceAccount" => format!("{}/{}", subject.name, self.namespace_of(subject)),
            _ => subject.name.clone(),
        };
        format!(
            "{REASON_PREFIX}{binding} of {} {} to {} {}",
            role.kind,
            go::quote(&role.name),
            subject.kind,
            go::quote(&grantee)
        )
    }
}

/// How the reason of every request that RBAC allows begins.
pub const REASON_PREFIX: &str = "RBAC: allowed by ";
