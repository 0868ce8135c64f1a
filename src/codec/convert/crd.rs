//! A CustomResourceDefinition from v1beta1, as it is stored, to v1.
//!
//! Only the spec changes. Schemas, which are most of the bytes, are moved as text.

use serde_json::value::{RawValue, to_raw_value};

use crate::codec::error::Fault;
use crate::codec::to_protobuf::{Members, parse};

/// What v1beta1 stores once when all versions agree, and its name within a version.
const SHARED: [(&str, &str); 4] = [
    ("validation", "schema"),
    ("subresources", "subresources"),
    ("additionalPrinterColumns", "additionalPrinterColumns"),
    ("selectableFields", "selectableFields"),
];

/// What moves from `conversion` to `conversion.webhook`, and its name there.
const WEBHOOK: [(&str, &str); 2] = [
    ("webhookClientConfig", "clientConfig"),
    ("conversionReviewVersions", "conversionReviewVersions"),
];

pub fn to_v1(text: &[u8]) -> Result<Vec<u8>, Fault> {
    let mut definition: Members<'_> = serde_json::from_slice(text)?;
    let spec =
        convert_spec(parse(definition.remove("spec"))?).map_err(|fault| fault.within("spec"))?;
    definition.insert("spec".into(), &spec);
    Ok(serde_json::to_vec(&definition)?)
}

fn convert_spec(mut spec: Members<'_>) -> Result<Box<RawValue>, Fault> {
    let mut versions: Vec<Members<'_>> = parse(spec.remove("versions"))?;
    if let (Some(name), true) = (spec.remove("version"), versions.is_empty()) {
        let only = [
            ("name", name),
            ("served", RawValue::TRUE),
            ("storage", RawValue::TRUE),
        ];
        versions.push(only.map(|(key, value)| (key.to_owned(), value)).into());
    }
    let shared = take(&mut spec, &SHARED);
    let versions = versions
        .into_iter()
        .map(|version| convert_version(version, &shared));
    let versions = to_raw_value(&versions.collect::<Result<Vec<_>, _>>()?)?;
    let conversion = convert_conversion(parse(spec.remove("conversion"))?)?;

    let scope = to_raw_value("Namespaced")?;
    let mut spec = spec;
    spec.insert("versions".into(), &versions);
    spec.insert("conversion".into(), &conversion);
    // The defaults of v1beta1 that v1 lacks, or reverses.
    spec.entry("scope".into()).or_insert(&scope);
    spec.entry("preserveUnknownFields".into())
        .or_insert(RawValue::TRUE);
    Ok(to_raw_value(&spec)?)
}

fn convert_version<'a>(
    mut version: Members<'a>,
    shared: &Members<'a>,
) -> Result<Box<RawValue>, Fault> {
    version.extend(shared.clone());
    let mut columns: Vec<Members<'_>> = parse(version.remove("additionalPrinterColumns"))?;
    for column in &mut columns {
        let path = take(column, &[("JSONPath", "jsonPath")]);
        column.extend(path);
    }
    let columns = to_raw_value(&columns)?;
    let mut version = version;
    version.insert("additionalPrinterColumns".into(), &columns);
    Ok(to_raw_value(&version)?)
}

fn convert_conversion(mut conversion: Members<'_>) -> Result<Box<RawValue>, Fault> {
    let reviews = to_raw_value(&["v1beta1"])?;
    let mut webhook = take(&mut conversion, &WEBHOOK);
    if parse::<String>(conversion.get("strategy").copied())? == "Webhook" {
        webhook
            .entry("conversionReviewVersions".into())
            .or_insert(&reviews);
    }
    let webhook = to_raw_value(&(!webhook.is_empty()).then_some(webhook))?;
    let strategy = to_raw_value("None")?;
    let mut conversion = conversion;
    conversion.insert("webhook".into(), &webhook);
    conversion.entry("strategy".into()).or_insert(&strategy);
    Ok(to_raw_value(&conversion)?)
}

/// Removes the members with the first names, and returns them under the second.
fn take<'a>(from: &mut Members<'a>, names: &[(&str, &str)]) -> Members<'a> {
    names
        .iter()
        .filter_map(|(old, new)| Some(((*new).to_owned(), from.remove(*old)?)))
        .collect()
}
