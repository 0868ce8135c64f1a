//! A stored custom resource as it is served: pruned and defaulted by its definition's present
//! schema, and relabelled if another version is asked for.

mod metadata;

use serde_json::Value;

use super::convert::{needs_conversion, wrong_kind};
use super::error::DecodeError;
use super::schema::split_api_version;
use super::tree;
use crate::api::custom::CustomSchema;
use crate::api::resource::Resource;

/// The version that an object is stored in, if it can be served as `resource`.
pub fn stored_version<'a>(
    resource: &Resource,
    api_version: &'a str,
    kind: &str,
) -> Result<&'a str, DecodeError> {
    let (group, version) = split_api_version(api_version);
    if group != resource.group || kind != resource.kind {
        return Err(wrong_kind(resource, api_version, kind));
    }
    match &resource.needs_conversion {
        Some(reason) if version != resource.version => {
            Err(needs_conversion(resource, api_version, reason))
        }
        _ => Ok(version),
    }
}

/// The served object, but for its resourceVersion. It always has an object as its metadata.
pub fn to_served(
    resource: &Resource,
    definition: &CustomSchema,
    text: &[u8],
) -> Result<Value, DecodeError> {
    let mut object = tree::parse(text)?;
    let text_of = |key| object[key].as_str().unwrap_or_default();
    let version = stored_version(resource, text_of("apiVersion"), text_of("kind"))?;
    let schema_of = |version: &str| {
        let found = definition.schemas.iter().find(|(name, _)| name == version);
        found
            .map(|(_, schema)| Schema(schema))
            .filter(|schema| schema.0.is_object())
    };
    let (relabel, stored_schema) = (version != resource.version, schema_of(version));
    let coerce = |object: &mut Value, schema: Option<Schema<'_>>| {
        if let (Some(schema), false) = (schema, definition.preserve_unknown_fields) {
            prune(object, schema, true, false);
        }
    };
    coerce(&mut object, stored_schema);
    if let Some(schema) = stored_schema {
        default(&mut object, schema);
    }
    if relabel {
        object["apiVersion"] = resource.api_version().into();
        coerce(&mut object, schema_of(&resource.version));
    }
    let metadata = &mut object["metadata"];
    if !metadata.is_object() {
        *metadata = Value::Null;
    }
    metadata::coerce(metadata);
    if metadata["generation"].is_null() {
        metadata["generation"] = 1.into();
    }
    if resource.minor() < 34 && metadata[metadata::CREATED].is_null() {
        metadata[metadata::CREATED] = Value::Null;
    }
    Ok(object)
}

/// A node of an OpenAPI schema. `null` describes nothing, so it prunes every member.
#[derive(Clone, Copy)]
struct Schema<'a>(&'a Value);

impl<'a> Schema<'a> {
    fn flag(self, name: &str) -> bool {
        self.0[name] == true
    }

    fn items(self) -> Self {
        Self(&self.0["items"])
    }

    /// The schema of an object's member; `None` if the member is unknown.
    fn member(self, key: &str) -> Option<Self> {
        self.0["properties"]
            .get(key)
            .or_else(|| self.0.get("additionalProperties"))
            .map(Self)
    }

    fn default(self) -> Option<&'a Value> {
        self.0.get("default").filter(|default| !default.is_null())
    }

    fn forbids_null(self) -> bool {
        self.0.is_object() && !self.flag("nullable")
    }
}

/// Removes unknown members, and the nulls that are neither allowed nor about to be defaulted.
/// `preserve` is inherited by the items of an array.
fn prune(value: &mut Value, schema: Schema<'_>, root: bool, preserve: bool) {
    let preserve = preserve || schema.flag("x-kubernetes-preserve-unknown-fields");
    match value {
        Value::Array(items) => {
            items
                .iter_mut()
                .for_each(|item| prune(item, schema.items(), false, preserve));
        }
        Value::Object(members) => {
            let is_resource = root || schema.flag("x-kubernetes-embedded-resource");
            members.retain(|key, member| match (key.as_str(), schema.member(key)) {
                ("apiVersion" | "kind", _) if is_resource => member.is_string(),
                ("metadata", _) if is_resource => {
                    // The root's is coerced last, with or without a schema.
                    if !root {
                        metadata::coerce(member);
                    }
                    true
                }
                (_, Some(schema)) if member.is_null() => {
                    !schema.forbids_null() || schema.default().is_some()
                }
                (_, Some(schema)) => {
                    if member.is_object() || member.is_array() {
                        prune(member, schema, false, false);
                    }
                    true
                }
                (_, None) => preserve,
            });
        }
        _ => {}
    }
}

fn default(value: &mut Value, schema: Schema<'_>) {
    if let (true, Some(default)) = (value.is_null() && schema.forbids_null(), schema.default()) {
        *value = default.clone();
    }
    match value {
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| default(item, schema.items())),
        Value::Object(members) => {
            for (key, property) in schema.0["properties"].as_object().into_iter().flatten() {
                if let Some(default) = Schema(property).default() {
                    members.entry(key).or_insert_with(|| default.clone());
                }
            }
            for (key, member) in members {
                if let Some(schema) = schema.member(key) {
                    default(member, schema);
                }
            }
        }
        _ => {}
    }
}
