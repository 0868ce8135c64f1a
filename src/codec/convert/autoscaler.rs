//! A HorizontalPodAutoscaler between v1 and v2.
//!
//! v1 has fields for CPU utilization alone, and keeps the rest as JSON in annotations. As in
//! kube-apiserver, an annotation that does not parse is ignored.

use serde_json::Value;
use serde_json::value::RawValue;

use super::fields;
use crate::api::nesting::Nesting;
use crate::codec::defaults::AUTOSCALER_ANNOTATIONS;
use crate::codec::draft::Draft;
use crate::codec::quantity::Quantity;
use crate::codec::schema::{self, Message, Shape};
use crate::codec::{json, to_json, to_protobuf, tree};

type Outcome = Result<(), &'static str>;

const ANNOTATIONS: &str = "metadata.annotations";
const BEHAVIOR: &str = AUTOSCALER_ANNOTATIONS[3];
/// Each array of v2, and its annotation in v1.
const ARRAYS: [(&str, &str); 3] = [
    ("spec.metrics", AUTOSCALER_ANNOTATIONS[0]),
    ("status.currentMetrics", AUTOSCALER_ANNOTATIONS[1]),
    ("status.conditions", AUTOSCALER_ANNOTATIONS[2]),
];
const TARGET: &str = "spec.targetCPUUtilizationPercentage";
const CURRENT: &str = "status.currentCPUUtilizationPercentage";
const DEFAULT_TARGET: i64 = 80;
const MALFORMED: &str = "its metrics are malformed";

pub fn to_v2(old: &Draft<'_>, new: &mut Draft<'_>, minor: u32) -> Outcome {
    if let Some(percent) = old.number(CURRENT) {
        let current = r#"[{"type":"Resource","resource":{"name":"cpu"}}]"#;
        new.set("status.currentMetrics", current);
        new.put_number(
            "status.currentMetrics.resource.current.averageUtilization",
            (percent as i32).into(),
        );
    }
    for (path, key) in ARRAYS {
        let (newer, older) = element(new, path)?;
        if let Some(items) = old
            .entry(ANNOTATIONS, key.as_bytes())
            .and_then(|text| parse_array(older, text))
        {
            let converted = items.iter().map(|item| fields::convert(item, newer, minor));
            new.put(path, converted.collect::<Result<Vec<_>, _>>()?);
        }
    }
    let default = (!new.is_set("spec.metrics")).then_some(DEFAULT_TARGET);
    if let Some(percent) = old.number(TARGET).or(default) {
        let mut cpu = Draft::zero(element(new, "spec.metrics")?.0);
        cpu.set("type", "Resource");
        cpu.set(
            "resource",
            r#"{"name":"cpu","target":{"type":"Utilization"}}"#,
        );
        cpu.put_number(
            "resource.target.averageUtilization",
            (percent as i32).into(),
        );
        let before = new.clone();
        new.put(
            "spec.metrics",
            before.all("spec.metrics").into_iter().chain([cpu.bytes()]),
        );
    }
    let behavior = old
        .entry(ANNOTATIONS, BEHAVIOR.as_bytes())
        .and_then(parse_behavior);
    new.put("spec.behavior", behavior.as_ref().map(Draft::bytes));
    for key in AUTOSCALER_ANNOTATIONS {
        new.put_entry(ANNOTATIONS, key.as_bytes(), None);
    }
    Ok(())
}

pub fn to_v1(new: &Draft<'_>, old: &mut Draft<'_>, minor: u32) -> Outcome {
    let target = |metric: &Draft<'_>| cpu(metric, "resource.target.averageUtilization");
    let current = |metric: &Draft<'_>| cpu(metric, "resource.current.averageUtilization");
    old.put(TARGET, new.items("spec.metrics").iter().find_map(target));
    old.put(
        CURRENT,
        new.items("status.currentMetrics")
            .iter()
            .rev()
            .find_map(current),
    );
    for (path, key) in ARRAYS {
        let (older, mut text) = (element(new, path)?.1, vec![b'[']);
        for item in new.items(path).iter().filter(|item| target(item).is_none()) {
            let bytes = fields::convert(item, older, minor)?;
            to_json::of_release(minor, older, b"{", &bytes, &mut text).map_err(|_| MALFORMED)?;
            text.push(b',');
        }
        json::close(b']', &mut text);
        old.put_entry(
            ANNOTATIONS,
            key.as_bytes(),
            (text != b"[]").then_some(&text),
        );
    }
    if let Some(behavior) = new.items("spec.behavior").last() {
        let mut text = Vec::new();
        write_internal(behavior, minor, &mut text)?;
        old.put_entry(ANNOTATIONS, BEHAVIOR.as_bytes(), Some(&text));
    }
    Ok(())
}

/// v1 tells the type of a target by which of its values are set.
pub fn target_type(_: &Draft<'_>, new: &mut Draft<'_>, _: u32) -> Outcome {
    let types = [
        ("target.averageUtilization", "Utilization"),
        ("target.value", "Value"),
    ];
    let found = types.into_iter().find(|(path, _)| new.is_set(path));
    new.set(
        "target.type",
        found.map_or("AverageValue", |(_, name)| name),
    );
    Ok(())
}

/// An object's `targetValue` is never absent in v1, so here the average decides.
pub fn object_target(_: &Draft<'_>, new: &mut Draft<'_>, minor: u32) -> Outcome {
    let is_average = new.is_set("target.averageValue");
    new.set(
        "target.type",
        if is_average { "AverageValue" } else { "Value" },
    );
    let is_zero = Quantity::read(new.text("target.value")).is_some_and(|value| value.nanos == 0);
    if is_average && is_zero && minor >= 35 {
        new.clear("target.value");
    }
    Ok(())
}

/// The payload of the utilization at `path`, in a metric of CPU.
fn cpu(metric: &Draft<'_>, path: &str) -> Option<Vec<u8>> {
    let is_cpu = metric.text("type") == b"Resource" && metric.text("resource.name") == b"cpu";
    metric.get(path).filter(|_| is_cpu).map(<[u8]>::to_vec)
}

/// The message of an array's elements in v2, and in v1.
fn element(
    v2: &Draft<'_>,
    path: &str,
) -> Result<(&'static Message, &'static Message), &'static str> {
    let newer = v2.message.at(path).and_then(|field| field.message());
    let older = newer.and_then(|newer| schema::find("autoscaling/v1", newer.name));
    newer.zip(older).ok_or(MALFORMED)
}

fn parse(message: &'static Message, text: &[u8]) -> Option<Draft<'static>> {
    let mut bytes = Vec::new();
    to_protobuf::message(message, text, Nesting::DEFAULT, &mut bytes).ok()?;
    Some(Draft::new(message, bytes))
}

fn parse_array(message: &'static Message, text: &[u8]) -> Option<Vec<Draft<'static>>> {
    let items: Vec<&RawValue> = serde_json::from_slice(text).ok()?;
    items
        .iter()
        .map(|item| parse(message, item.get().as_bytes()))
        .collect()
}

/// The annotation holds Go's internal type, whose keys begin with a capital.
fn parse_behavior(text: &[u8]) -> Option<Draft<'static>> {
    fn uncapitalized(value: Value) -> Value {
        match value {
            Value::Array(items) => items.into_iter().map(uncapitalized).collect(),
            Value::Object(members) => {
                let member = |(mut key, value): (String, Value)| {
                    key.get_mut(..1).map(str::make_ascii_lowercase);
                    (key, uncapitalized(value))
                };
                members.into_iter().map(member).collect()
            }
            other => other,
        }
    }
    let message = schema::find("autoscaling/v2", "HorizontalPodAutoscalerBehavior")?;
    let text = uncapitalized(tree::parse(text).ok()?).to_string();
    parse(message, text.as_bytes()).filter(|behavior| !behavior.bytes().is_empty())
}

/// Writes a part of the behavior as Go's internal type, which has no JSON tags: every field is
/// there, under its name in Go.
fn write_internal(part: &Draft<'_>, minor: u32, out: &mut Vec<u8>) -> Outcome {
    out.push(b'{');
    for field in part
        .message
        .fields
        .iter()
        .filter(|field| field.releases.contains(&minor))
    {
        let start = out.len();
        out.extend_from_slice(&field.key);
        out[start + 1].make_ascii_uppercase();
        match (field.shape, &part.items(field.name)[..]) {
            (Shape::Pointer | Shape::Repeated, _) if !part.is_set(field.name) => {
                out.extend_from_slice(b"null")
            }
            (Shape::Repeated, items) => {
                out.push(b'[');
                for item in items {
                    write_internal(item, minor, out)?;
                    out.push(b',');
                }
                json::close(b']', out);
            }
            (_, [.., inner]) => write_internal(inner, minor, out)?,
            (_, []) => {
                to_json::write_leaf(field.ty, part.text(field.name), out).map_err(|_| MALFORMED)?
            }
        }
        out.push(b',');
    }
    json::close(b'}', out);
    Ok(())
}
