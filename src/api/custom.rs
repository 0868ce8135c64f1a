//! What a CustomResourceDefinition says about reading one served version.

mod definition;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use self::definition::{Definition, Version};
use super::nesting::{Nesting, TooDeep};
use super::path::validate_segment;
use super::resource::{Resource, SelectableField};
use super::status::Status;
use super::version::preferred_first;

/// The parts of a CRD that shape a served custom resource.
#[derive(Debug, Clone, PartialEq)]
pub struct CustomSchema {
    /// The version that this resource is served as.
    pub served: String,
    /// Each version's name and `openAPIV3Schema`, stored-only versions included.
    pub schemas: Vec<(String, Value)>,
    /// `spec.preserveUnknownFields`: nothing is pruned.
    pub preserve_unknown_fields: bool,
    /// The served version's `additionalPrinterColumns`.
    pub columns: Vec<PrinterColumn>,
    /// Whether the served version has `NAME/scale`, which only kube-apiserver answers.
    pub has_scale: bool,
}

/// One of a CRD's `additionalPrinterColumns`.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct PrinterColumn {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub format: String,
    pub description: String,
    pub priority: i32,
    #[serde(rename = "jsonPath", alias = "JSONPath")]
    pub json_path: String,
}

/// Why a stored value defines no resources.
#[derive(Debug, thiserror::Error)]
pub enum CrdError {
    #[error("not the JSON of a CustomResourceDefinition: {0}")]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    TooDeep(#[from] TooDeep),
    #[error("{0:?} is not a known apiVersion of CustomResourceDefinition")]
    ApiVersion(String),
    #[error("the CustomResourceDefinition names no folder in etcd: {0}")]
    Directory(#[from] Status),
}

/// The served versions of a CRD as etcd stores it, the preferred one first. There are none until
/// kube-apiserver has accepted its names.
pub fn resources(stored_crd: &[u8], nesting: Nesting) -> Result<Vec<Resource>, CrdError> {
    let crd = Definition::parse(stored_crd, nesting)?;
    validate_segment("Group", &crd.spec.group)?;
    validate_segment("Plural", &crd.spec.names.plural)?;
    if !crd.is_served() {
        return Ok(Vec::new());
    }
    let served = crd.spec.versions.iter().filter(|version| version.served);
    let mut resources: Vec<_> = served.map(|version| resource(&crd, version)).collect();
    resources.sort_by(|a, b| preferred_first(&a.version, &b.version));
    Ok(resources)
}

fn resource(crd: &Definition, version: &Version) -> Resource {
    let (spec, names) = (&crd.spec, &crd.status.accepted_names);
    let namespaced = spec.scope != "Cluster";
    let mut fields = SelectableField::metadata(namespaced);
    fields.extend(version.selectable_paths(spec).map(SelectableField::text));
    let schema = |version: &Version| Some((version.name.clone(), version.schema(spec)?.clone()));
    Resource {
        group: spec.group.clone(),
        version: version.name.clone(),
        plural: spec.names.plural.clone(),
        singular: names.singular.clone(),
        kind: names.kind.clone(),
        list_kind: names.list_kind.clone(),
        namespaced,
        directory: format!("{}/{}", spec.group, spec.names.plural),
        short_names: names.short_names.clone().unwrap_or_default(),
        categories: names.categories.clone().unwrap_or_default(),
        has_status: version.has_status(spec),
        deprecation: version.deprecated.then(|| warning(crd, version)),
        fields,
        needs_conversion: needs_conversion(crd, version),
        release: None,
        settings: Default::default(),
        custom: Some(Arc::new(CustomSchema {
            served: version.name.clone(),
            schemas: spec.versions.iter().filter_map(schema).collect(),
            preserve_unknown_fields: crd.preserves_unknown_fields(),
            columns: version.columns(spec).to_vec(),
            has_scale: version.has_scale(spec),
        })),
    }
}

/// The CRD's own warning, or one that points to the best version above this one.
fn warning(crd: &Definition, version: &Version) -> String {
    if let Some(own) = &version.deprecation_warning {
        return own.clone();
    }
    let describe = |name: &str| format!("{}/{name} {}", crd.spec.group, crd.spec.names.kind);
    let current = crd
        .spec
        .versions
        .iter()
        .filter(|other| other.served && !other.deprecated);
    let best = current
        .map(|other| &other.name)
        .min_by(|a, b| preferred_first(a, b));
    let text = format!("{} is deprecated", describe(&version.name));
    match best.filter(|best| preferred_first(best, &version.name).is_lt()) {
        Some(best) => format!("{text}; use {}", describe(best)),
        None => text,
    }
}

fn needs_conversion(crd: &Definition, version: &Version) -> Option<String> {
    crd.spec
        .conversion
        .as_ref()
        .filter(|conversion| conversion.strategy == "Webhook")?;
    let other = crd
        .status
        .stored_versions
        .iter()
        .flatten()
        .find(|name| **name != version.name)?;
    Some(format!(
        "{}.{} may be stored as {other}, and only their conversion webhook can turn that into {}",
        crd.spec.names.plural, crd.spec.group, version.name
    ))
}
