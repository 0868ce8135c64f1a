//! What a request asks to do, in the terms that kube-apiserver's authorizers judge.

mod owned;

use std::borrow::Cow;

use serde_json::{Value, json};

pub(super) use self::owned::Owned;
use super::cache::{Digest, digest};
use super::identity::User;
use crate::api::fields::FieldSelector;
use crate::api::go;
use crate::api::labels::LabelSelector;
use crate::api::options::Params;
use crate::api::path::{ResourcePath, validate_segment};
use crate::api::rbac::Target;
use crate::api::status::{Details, Status};

/// An empty string is an attribute that the request does not have.
#[derive(Debug, Default)]
pub struct Attributes<'a> {
    pub(super) verb: &'a str,
    /// Set for a non-resource URL, which has none of the attributes below.
    pub(super) path: Option<&'a str>,
    pub(super) group: &'a str,
    pub(super) version: &'a str,
    pub(super) resource: &'a str,
    pub(super) subresource: &'a str,
    pub(super) namespace: &'a str,
    pub(super) name: Cow<'a, str>,
    /// Only Kubernetes' own terms.
    field_selector: Cow<'a, str>,
    label_selector: &'a str,
}

impl<'a> Attributes<'a> {
    /// A non-resource URL. Its `verb` is an HTTP method in lower case.
    pub fn url(verb: &'a str, path: &'a str) -> Self {
        Self {
            verb,
            path: Some(path),
            ..Self::default()
        }
    }

    /// A `get`, `list` or `watch` of what `path` names.
    pub fn resource(verb: &'a str, path: &'a ResourcePath) -> Self {
        let name = path.name.as_deref().unwrap_or_default();
        // A Namespace object counts as lying within itself.
        let implied = if path.plural == "namespaces" {
            name
        } else {
            ""
        };
        Self {
            verb,
            group: &path.group,
            version: &path.version,
            resource: &path.plural,
            subresource: path.subresource.as_deref().unwrap_or_default(),
            namespace: path.namespace.as_deref().unwrap_or(implied),
            name: name.into(),
            ..Self::default()
        }
    }

    /// As [`resource`](Self::resource), narrowed by the selectors that the read will be served with.
    pub fn selection(verb: &'a str, path: &'a ResourcePath, params: &'a Params) -> Self {
        let mut attributes = Self::resource(verb, path);
        // kube-apiserver heeds no selector after a name, or below `/watch/`.
        if path.name.is_some() || path.legacy_watch {
            return attributes;
        }
        let fields = FieldSelector::parse(&params.field_selector).ok();
        let labels = LabelSelector::parse(&params.label_selector).ok();
        attributes.field_selector = match &fields {
            Some(fields) if fields.paths.is_empty() => params.field_selector.as_str().into(),
            Some(fields) => fields.to_string().into(),
            None => Cow::default(),
        };
        if labels.is_some() {
            attributes.label_selector = &params.label_selector;
        }
        if let (Some(fields), Some(_)) = (fields, labels)
            && let Some(name) = fields.required("metadata.name")
            && validate_segment("Name", name).is_ok()
        {
            attributes.name = name.to_owned().into();
        }
        attributes
    }

    /// Differs whenever [`review`](Self::review) does.
    pub(super) fn digest(&self, user: &User) -> Digest {
        let Self {
            verb,
            path,
            group,
            version,
            resource,
            subresource,
            namespace,
            name,
            field_selector,
            label_selector,
        } = self;
        let mut bytes = Vec::with_capacity(256);
        bytes.extend(user.digest);
        bytes.push(path.is_some().into());
        for text in [
            *verb,
            path.unwrap_or_default(),
            group,
            version,
            resource,
            subresource,
            namespace,
            name,
            field_selector,
            label_selector,
        ] {
            bytes.extend(text.as_bytes());
            // No UTF-8 text holds this byte.
            bytes.push(0xff);
        }
        digest(&bytes)
    }

    /// The `spec` of a SubjectAccessReview.
    pub(super) fn review(&self, user: &User) -> Value {
        let user = &user.info;
        let mut spec = json!({"user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra});
        if let Some(path) = self.path {
            spec["nonResourceAttributes"] = json!({"verb": self.verb, "path": path});
            return spec;
        }
        // Raw, so that kube-apiserver parses them just as it would those of a request.
        let selector = |text: &str| (!text.is_empty()).then(|| json!({"rawSelector": text}));
        spec["resourceAttributes"] = json!({
            "verb": self.verb,
            "group": self.group,
            "version": self.version,
            "resource": self.resource,
            "subresource": self.subresource,
            "namespace": self.namespace,
            "name": self.name,
            "fieldSelector": selector(&self.field_selector),
            "labelSelector": selector(self.label_selector),
        });
        spec
    }

    /// What RBAC's rules are matched against.
    pub(super) fn target(&self) -> Target<'_> {
        let resource = Target::Resource {
            group: self.group,
            resource: self.resource,
            subresource: self.subresource,
            name: &self.name,
        };
        self.path.map_or(resource, Target::Url)
    }

    /// `pods` or `deployments.apps`; empty for a non-resource URL.
    pub(super) fn qualified_resource(&self) -> String {
        let dot = if self.group.is_empty() { "" } else { "." };
        [self.resource, dot, self.group].concat()
    }

    /// kube-apiserver's 403, word for word.
    pub(super) fn refusal(&self, user: &User, reason: &str) -> Status {
        let (user, verb) = (go::quote(&user.info.username), self.verb);
        let denial = format!("User {user} cannot {verb} {}", self.object())
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;");
        let subject = match (self.path, &*self.name) {
            (Some(_), _) => String::new(),
            (None, "") => format!("{} is ", self.qualified_resource()),
            (None, name) => format!("{} {} is ", self.qualified_resource(), go::quote(name)),
        };
        let colon = if reason.is_empty() { "" } else { ": " };
        Status {
            details: Some(Box::new(Details {
                name: self.name.to_string(),
                group: self.group.to_owned(),
                kind: self.resource.to_owned(),
                ..Details::default()
            })),
            ..Status::forbidden(format!("{subject}forbidden: {denial}{colon}{reason}"))
        }
    }

    fn object(&self) -> String {
        if let Some(path) = self.path {
            return format!("path {}", go::quote(path));
        }
        let slash = if self.subresource.is_empty() { "" } else { "/" };
        let resource = go::quote(&[self.resource, slash, self.subresource].concat());
        let scope = match self.namespace {
            "" => "at the cluster scope".to_owned(),
            namespace => format!("in the namespace {}", go::quote(namespace)),
        };
        let group = go::quote(self.group);
        format!("resource {resource} in API group {group} {scope}")
    }
}
