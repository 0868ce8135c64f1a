//! One served version of one resource, and where etcd keeps it.

use std::sync::Arc;

use super::builtin::{DEFAULT_MINOR, Settings};
use super::custom::CustomSchema;

/// A resource at one API version, such as `apps/v1` `deployments`.
#[derive(Debug, Clone, PartialEq)]
pub struct Resource {
    /// Empty for the core group.
    pub group: String,
    pub version: String,
    pub plural: String,
    pub singular: String,
    pub kind: String,
    pub list_kind: String,
    pub namespaced: bool,
    /// The folder under the etcd prefix, with no slash at either end: `minions`, `example.com/widgets`.
    pub directory: String,
    pub short_names: Vec<String>,
    pub categories: Vec<String>,
    /// Whether `NAME/status` exists.
    pub has_status: bool,
    /// The text of the `Warning` header, if this version is deprecated.
    pub deprecation: Option<String>,
    /// Every field that a field selector may name, `metadata.name` included.
    pub fields: Vec<SelectableField>,
    /// Why stored objects cannot be served in this version without kube-apiserver.
    pub needs_conversion: Option<String>,
    /// The minor release of Kubernetes that this describes. A CRD does not tell it.
    pub release: Option<u32>,
    /// The flags of kube-apiserver that decide a built-in object's defaults.
    pub settings: Settings,
    /// Present for a custom resource.
    pub custom: Option<Arc<CustomSchema>>,
}

/// A field that a field selector may name.
#[derive(Debug, Clone, PartialEq)]
pub struct SelectableField {
    /// The name in a selector: `spec.nodeName`.
    pub label: String,
    /// Dotted JSON paths into the served object. The first with a value wins; with no path, the
    /// field is always `missing`.
    pub paths: Vec<String>,
    /// The value of an absent field: `""`, `"false"` or `"0"`.
    pub missing: &'static str,
}

impl Resource {
    /// The release whose answers are given.
    pub fn minor(&self) -> u32 {
        self.release.unwrap_or(DEFAULT_MINOR)
    }

    /// `v1`, or `apps/v1`.
    pub fn api_version(&self) -> String {
        match self.group.as_str() {
            "" => self.version.clone(),
            group => format!("{group}/{}", self.version),
        }
    }

    /// `pods`, or `deployments.apps`: the name in messages and flags.
    pub fn qualified_name(&self) -> String {
        match self.group.as_str() {
            "" => self.plural.clone(),
            group => format!("{}.{group}", self.plural),
        }
    }
}

impl SelectableField {
    /// A string field whose label is its path.
    pub fn text(path: &str) -> Self {
        Self {
            label: path.to_owned(),
            paths: vec![path.to_owned()],
            missing: "",
        }
    }

    /// The fields that every resource starts from.
    pub(super) fn metadata(with_namespace: bool) -> Vec<Self> {
        let namespace = with_namespace.then(|| Self::text("metadata.namespace"));
        [Self::text("metadata.name")]
            .into_iter()
            .chain(namespace)
            .collect()
    }
}
