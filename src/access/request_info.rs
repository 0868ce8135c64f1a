//! What a request is, as kube-apiserver reads it from the method and the URL before it routes.
//!
//! Unlike [`path::parse`](crate::api::path::parse) it refuses nothing, since writes and malformed
//! requests are audited and counted too. It decides no access.

use http::{Method, Uri};
use percent_encoding::percent_decode_str;

use super::Attributes;
use crate::api::options::Params;
use crate::api::path::ResourcePath;

/// An empty string is an attribute that the request does not have.
#[derive(Debug, Clone, Default)]
pub struct RequestInfo {
    pub verb: String,
    /// Set for a non-resource URL, which has none of the attributes below.
    pub path: Option<String>,
    pub group: String,
    pub version: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
}

impl RequestInfo {
    pub fn of(method: &Method, uri: &Uri) -> Self {
        let path = percent_decode_str(uri.path()).decode_utf8_lossy();
        let parts = Vec::from_iter(path.trim_matches('/').split('/'));
        let (group, version, rest) = match parts[..] {
            ["api", version, ref rest @ ..] if !rest.is_empty() => ("", version, rest),
            ["apis", group, version, ref rest @ ..] if !rest.is_empty() => (group, version, rest),
            _ => {
                return Self {
                    verb: method.as_str().to_ascii_lowercase(),
                    path: Some(path.to_string()),
                    ..Self::default()
                };
            }
        };
        let (verb, rest) = match (rest, method.as_str()) {
            ([verb @ ("watch" | "proxy"), rest @ ..], _) => (*verb, rest),
            (_, "GET" | "HEAD") => ("get", rest),
            (_, "POST") => ("create", rest),
            (_, "PUT") => ("update", rest),
            (_, "PATCH") => ("patch", rest),
            (_, "DELETE") => ("delete", rest),
            _ => ("", rest),
        };
        let (namespace, rest) = match rest {
            ["namespaces", name] | ["namespaces", name, "status" | "finalize", ..] => (*name, rest),
            ["namespaces", namespace, rest @ ..] => (*namespace, rest),
            _ => ("", rest),
        };
        let part = |index: usize| rest.get(index).copied().unwrap_or_default();
        let query = uri.query().unwrap_or_default();
        let (verb, name) = match (verb, part(1)) {
            ("get", "") if Params::watch_in(query) => ("watch", selected_name(query)),
            ("get", "") => ("list", selected_name(query)),
            ("delete", "") => ("deletecollection", String::new()),
            (verb, name) => (verb, name.to_owned()),
        };
        Self {
            verb: verb.to_owned(),
            path: None,
            group: group.to_owned(),
            version: version.to_owned(),
            resource: part(0).to_owned(),
            subresource: if verb == "proxy" { "" } else { part(2) }.to_owned(),
            namespace: namespace.to_owned(),
            name,
        }
    }

    /// `pods` or `deployments.apps`; empty for a non-resource URL.
    pub fn qualified_resource(&self) -> String {
        let dot = if self.group.is_empty() { "" } else { "." };
        [&self.resource, dot, &self.group].concat()
    }
}

impl From<&Attributes<'_>> for RequestInfo {
    fn from(asked: &Attributes<'_>) -> Self {
        Self {
            verb: asked.verb.to_owned(),
            path: asked.path.map(str::to_owned),
            group: asked.group.to_owned(),
            version: asked.version.to_owned(),
            resource: asked.resource.to_owned(),
            subresource: asked.subresource.to_owned(),
            namespace: asked.namespace.to_owned(),
            name: asked.name.to_string(),
        }
    }
}

fn selected_name(query: &str) -> String {
    let params = Params::from_query(query).unwrap_or_default();
    let collection = ResourcePath::default();
    Attributes::selection("list", &collection, &params)
        .name
        .into_owned()
}
