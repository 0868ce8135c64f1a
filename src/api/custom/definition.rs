//! A CustomResourceDefinition's JSON, in both its versions. etcd holds `v1beta1`, which states once
//! in `spec` whatever all versions share; `v1` repeats it in each.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{CrdError, PrinterColumn};
use crate::api::nesting::Nesting;

const V1: &str = "apiextensions.k8s.io/v1";
const V1BETA1: &str = "apiextensions.k8s.io/v1beta1";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Definition {
    api_version: String,
    pub spec: Spec,
    #[serde(default)]
    pub status: State,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub group: String,
    pub names: Names,
    #[serde(default)]
    pub scope: String,
    #[serde(default)]
    pub versions: Vec<Version>,
    pub conversion: Option<Conversion>,
    /// The oldest CRDs have this in place of `versions`.
    version: Option<String>,
    preserve_unknown_fields: Option<bool>,
    #[serde(flatten)]
    shared: Shape,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Version {
    pub name: String,
    pub served: bool,
    pub deprecated: bool,
    pub deprecation_warning: Option<String>,
    #[serde(flatten)]
    own: Shape,
}

/// What may be stated for one version or for all.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Shape {
    #[serde(alias = "validation")]
    schema: Option<Validation>,
    subresources: Option<Subresources>,
    additional_printer_columns: Option<Vec<PrinterColumn>>,
    selectable_fields: Option<Vec<Selectable>>,
}

#[derive(Deserialize)]
struct Validation {
    #[serde(rename = "openAPIV3Schema")]
    schema: Option<Value>,
}

#[derive(Deserialize)]
struct Subresources {
    status: Option<IgnoredAny>,
    scale: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Selectable {
    json_path: String,
}

#[derive(Deserialize)]
pub struct Conversion {
    pub strategy: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Names {
    pub plural: String,
    pub singular: String,
    pub kind: String,
    pub list_kind: String,
    pub short_names: Option<Vec<String>>,
    pub categories: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    pub accepted_names: Names,
    pub stored_versions: Option<Vec<String>>,
    conditions: Option<Vec<Condition>>,
}

#[derive(Deserialize)]
struct Condition {
    r#type: String,
    status: String,
}

impl Definition {
    pub fn parse(json: &[u8], nesting: Nesting) -> Result<Self, CrdError> {
        nesting.check_json(json)?;
        let mut source = serde_json::Deserializer::from_slice(json);
        source.disable_recursion_limit();
        let mut crd = Self::deserialize(&mut source)?;
        source.end()?;
        if crd.api_version != V1 && crd.api_version != V1BETA1 {
            return Err(CrdError::ApiVersion(crd.api_version));
        }
        if let Some(name) = crd
            .spec
            .version
            .take()
            .filter(|_| crd.spec.versions.is_empty())
        {
            crd.spec.versions.push(Version {
                name,
                served: true,
                ..Version::default()
            });
        }
        Ok(crd)
    }

    /// Either condition is enough: an established CRD keeps its old names through a later conflict.
    pub fn is_served(&self) -> bool {
        self.status.conditions.iter().flatten().any(|condition| {
            matches!(&*condition.r#type, "NamesAccepted" | "Established")
                && condition.status == "True"
        })
    }

    pub fn preserves_unknown_fields(&self) -> bool {
        self.spec
            .preserve_unknown_fields
            .unwrap_or(self.api_version == V1BETA1)
    }
}

impl Version {
    fn part<'a, T>(&'a self, spec: &'a Spec, pick: fn(&Shape) -> &Option<T>) -> Option<&'a T> {
        pick(&self.own).as_ref().or(pick(&spec.shared).as_ref())
    }

    pub fn schema<'a>(&'a self, spec: &'a Spec) -> Option<&'a Value> {
        self.part(spec, |shape| &shape.schema)?.schema.as_ref()
    }

    pub fn has_status(&self, spec: &Spec) -> bool {
        self.part(spec, |shape| &shape.subresources)
            .is_some_and(|found| found.status.is_some())
    }

    pub fn has_scale(&self, spec: &Spec) -> bool {
        self.part(spec, |shape| &shape.subresources)
            .is_some_and(|found| found.scale.is_some())
    }

    pub fn columns<'a>(&'a self, spec: &'a Spec) -> &'a [PrinterColumn] {
        self.part(spec, |shape| &shape.additional_printer_columns)
            .map_or(&[], Vec::as_slice)
    }

    /// Without their first dot.
    pub fn selectable_paths<'a>(&'a self, spec: &'a Spec) -> impl Iterator<Item = &'a str> {
        let fields = self
            .part(spec, |shape| &shape.selectable_fields)
            .into_iter()
            .flatten();
        fields.map(|field| {
            field
                .json_path
                .strip_prefix('.')
                .unwrap_or(&field.json_path)
        })
    }
}
