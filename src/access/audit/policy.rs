//! kube-apiserver's audit policy: reading the file, and finding the first rule that fits a request.

use std::collections::BTreeMap;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

use crate::access::RequestInfo;
use crate::access::identity::UserInfo;
use crate::api::labels::is_subdomain;

pub const API_VERSION: &str = "audit.k8s.io/v1";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    RequestReceived,
    ResponseStarted,
    ResponseComplete,
    Panic,
}

/// A set of stages.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Stages(u8);

impl Stages {
    pub fn with(self, stages: impl IntoIterator<Item = Stage>) -> Self {
        let bits = stages.into_iter().map(|stage| 1 << stage as u8);
        Self(bits.fold(self.0, |all, bit| all | bit))
    }

    pub fn contains(self, stage: Stage) -> bool {
        self.with([stage]) == self
    }
}

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Deserialize)]
enum Level {
    None,
    Metadata,
    Request,
    RequestResponse,
}

type Unknown = BTreeMap<String, IgnoredAny>;

/// It has at least one rule, and kube-apiserver would accept each.
#[derive(Debug)]
pub struct Policy {
    omitted: Stages,
    rules: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a Policy")]
struct File {
    api_version: String,
    kind: String,
    omit_stages: Vec<Stage>,
    rules: Vec<Value>,
    #[serde(flatten)]
    unknown: Unknown,
}

/// An empty list fits everything.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a rule with a level")]
struct Rule {
    level: Option<Level>,
    users: Vec<String>,
    user_groups: Vec<String>,
    verbs: Vec<String>,
    resources: Vec<Resources>,
    namespaces: Vec<String>,
    #[serde(rename = "nonResourceURLs")]
    urls: Vec<String>,
    omit_stages: Vec<Stage>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a group and resources")]
struct Resources {
    group: String,
    resources: Vec<String>,
    resource_names: Vec<String>,
    #[serde(flatten)]
    unknown: Unknown,
}

impl Policy {
    /// Also returns the faults that kube-apiserver only warns of: unknown and repeated fields.
    pub fn parse(text: &[u8]) -> Result<(Self, Vec<String>), String> {
        let file: File = typed(document(text, DuplicateKeyPolicy::LastWins)?)?;
        let mut warnings = Vec::from_iter(document(text, DuplicateKeyPolicy::Error).err());
        if file.api_version != API_VERSION || !["Policy", ""].contains(&&*file.kind) {
            return Err(format!(
                "it must have apiVersion {API_VERSION} and kind Policy, not {:?} and {:?}",
                file.api_version, file.kind
            ));
        }
        if file.rules.is_empty() {
            return Err("it has no rules".into());
        }
        // Managed fields are part of a body, and none is logged.
        let mut note = |at: &str, unknown: &Unknown, unused: &[&str]| {
            let names = unknown.keys().filter(|name| !unused.contains(&&***name));
            warnings.extend(names.map(|name| format!("{at} has the unknown field {name:?}")));
        };
        note("it", &file.unknown, &["metadata", "omitManagedFields"]);
        let mut rules = Vec::new();
        for (index, rule) in file.rules.into_iter().enumerate() {
            let at = format!("rules[{index}]");
            let rule = typed(rule).and_then(Rule::checked);
            let rule = rule.map_err(|fault| format!("{at}: {fault}"))?;
            note(&at, &rule.unknown, &["omitManagedFields"]);
            for (index, resources) in rule.resources.iter().enumerate() {
                note(&format!("{at}.resources[{index}]"), &resources.unknown, &[]);
            }
            rules.push(rule);
        }
        let omitted = Stages::default().with(file.omit_stages);
        Ok((Self { omitted, rules }, warnings))
    }

    /// How many rules ask for the body of a request or a response.
    pub fn rules_with_bodies(&self) -> usize {
        let wants_body = |rule: &&Rule| rule.level > Some(Level::Metadata);
        self.rules.iter().filter(wants_body).count()
    }

    /// The stages to leave out, or `None` if the request is not audited at all.
    pub(super) fn judge(&self, user: Option<&UserInfo>, info: &RequestInfo) -> Option<Stages> {
        let rule = self.rules.iter().find(|rule| rule.fits(user, info))?;
        let stages = rule.omit_stages.iter().copied();
        (rule.level != Some(Level::None)).then(|| self.omitted.with(stages))
    }
}

/// The first YAML document. As in Go, a field that is null is absent.
fn document(mut text: &[u8], duplicate_keys: DuplicateKeyPolicy) -> Result<Value, String> {
    fn prune(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(prune),
            Value::Object(fields) => {
                fields.retain(|_, field| !field.is_null());
                fields.values_mut().for_each(prune);
            }
            _ => {}
        }
    }
    let options = serde_saphyr::options! { duplicate_keys: duplicate_keys };
    let first = serde_saphyr::read_with_options(&mut text, options).next();
    let first = first.ok_or("it is empty")?;
    let mut value = first.map_err(|error| format!("not valid YAML: {error}"))?;
    prune(&mut value);
    Ok(value)
}

fn typed<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    serde_json::from_value(value).map_err(|error| error.to_string())
}

fn admits(list: &[String], fits: impl Fn(&str) -> bool) -> bool {
    list.is_empty() || list.iter().any(|item| fits(item))
}

impl Rule {
    fn checked(self) -> Result<Self, String> {
        if self.level.is_none() {
            return Err("it needs a level: None, Metadata, Request or RequestResponse".into());
        }
        if !self.urls.is_empty() && self.is_for_resources() {
            return Err("it cannot have both nonResourceURLs and resources or namespaces".into());
        }
        for url in self.urls.iter().filter(|url| *url != "*") {
            if !url.starts_with('/') || url.strip_suffix('*').unwrap_or(url).contains('*') {
                return Err(format!(
                    "{url:?} in nonResourceURLs must begin with a /, and may have a * only at its end"
                ));
            }
        }
        for resources in &self.resources {
            let group = &resources.group;
            if !group.is_empty() && (group.len() > 253 || !is_subdomain(group)) {
                return Err(format!(
                    "{group:?} is not the name of an API group; write one such as apps, with no version"
                ));
            }
            if resources.resources.is_empty() && !resources.resource_names.is_empty() {
                return Err("resourceNames needs at least one resource beside it".into());
            }
        }
        Ok(self)
    }

    fn is_for_resources(&self) -> bool {
        !self.resources.is_empty() || !self.namespaces.is_empty()
    }

    fn fits(&self, user: Option<&UserInfo>, info: &RequestInfo) -> bool {
        let is_user = |name: &str| user.is_some_and(|user| user.username == name);
        let is_member = |name: &str| user.is_some_and(|user| user.groups.iter().any(|g| g == name));
        admits(&self.users, is_user)
            && admits(&self.user_groups, is_member)
            && admits(&self.verbs, |verb| verb == info.verb)
            && match &info.path {
                Some(path) => {
                    let covers = |url: &str| match url.strip_suffix('*') {
                        Some(prefix) => path.starts_with(prefix),
                        None => path == url,
                    };
                    !self.is_for_resources() && admits(&self.urls, covers)
                }
                None => {
                    self.urls.is_empty()
                        && admits(&self.namespaces, |namespace| namespace == info.namespace)
                        && (self.resources.is_empty()
                            || self.resources.iter().any(|resources| resources.fit(info)))
                }
            }
    }
}

impl Resources {
    fn fit(&self, info: &RequestInfo) -> bool {
        let covers = |pattern: &str| match pattern.split_once('/') {
            None => pattern == "*" || (pattern == info.resource && info.subresource.is_empty()),
            // As in kube-apiserver, `pods/*` covers pods themselves too.
            Some((resource, "*")) if resource == info.resource => true,
            Some((resource, subresource)) => {
                !subresource.is_empty()
                    && subresource == info.subresource
                    && (resource == "*" || resource == info.resource)
            }
        };
        self.group == info.group
            && admits(&self.resources, covers)
            && admits(&self.resource_names, |name| name == info.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(rules: &str) -> Result<Vec<String>, String> {
        let text = format!("apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: {rules}\n");
        Policy::parse(text.as_bytes()).map(|(_, warnings)| warnings)
    }

    #[test]
    fn a_faulty_rule_is_named_with_its_fault() {
        for (rule, fault) in [
            ("{users: [a]}", "it needs a level"),
            ("{level: metadata}", "unknown variant `metadata`"),
            ("{level: None, omitStages: [Done]}", "variant `Done`"),
            ("{level: None, verbs: get}", "\"get\", expected a sequence"),
            ("{level: None, namespaces: [7]}", "`7`, expected a string"),
            ("{level: None, nonResourceURLs: [api]}", "must begin with"),
            ("{level: None, nonResourceURLs: [/*/a]}", "only at its end"),
            (
                "{level: None, nonResourceURLs: [/a], namespaces: [a]}",
                "cannot have both",
            ),
            ("{level: None, resources: [{group: apps/v1}]}", "no version"),
            ("{level: None, resources: [pods]}", "a group and resources"),
            (
                "{level: None, resources: [{resourceNames: [a]}]}",
                "at least one resource",
            ),
        ] {
            let message = parse(&format!("[{{level: None}}, {rule}]")).unwrap_err();
            let is_clear = message.starts_with("rules[1]: ") && message.contains(fault);
            assert!(is_clear, "{rule}: {message}");
        }
        assert_eq!(parse("").unwrap_err(), "it has no rules");
        assert_eq!(Policy::parse(b"").unwrap_err(), "it is empty");
        let old = b"{apiVersion: audit.k8s.io/v1beta1, kind: Policy, rules: [{level: None}]}";
        assert!(Policy::parse(old).unwrap_err().contains("v1beta1"));
    }

    #[test]
    fn unknown_and_repeated_fields_are_warned_of_and_empty_ones_are_not() {
        let sound = "[{level: None, users: null, omitManagedFields: true}]\nmetadata: {name: p}";
        assert_eq!(parse(sound).unwrap(), [""; 0]);
        assert_eq!(
            parse("[{level: None, user: [a], resources: [{apiGroup: apps}]}]").unwrap(),
            [
                r#"rules[0] has the unknown field "user""#,
                r#"rules[0].resources[0] has the unknown field "apiGroup""#
            ]
        );
        let repeated = parse("[{level: None, level: Metadata}]").unwrap();
        assert!(repeated[0].contains("duplicate"), "{repeated:?}");
    }

    #[test]
    fn a_file_from_windows_gives_the_same_policy() {
        let text =
            "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n- level: None\n  users: [zoë]\n";
        let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = Vec::from_iter(saved.encode_utf16().flat_map(u16::to_le_bytes));
        let read = |bytes: &[u8]| format!("{:?}", Policy::parse(bytes).unwrap());
        assert_eq!(read(saved.as_bytes()), read(text.as_bytes()));
        assert_eq!(read(&utf16), read(text.as_bytes()));
    }
}
