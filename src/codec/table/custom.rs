//! The columns of a custom resource: its name, then its definition's printer columns.

use serde_json::Value;

use super::{Column, Content, age};
use crate::api::custom::PrinterColumn;
use crate::api::go;
use crate::api::jsonpath::Template;
use crate::codec::json;

pub(super) fn columns(declared: &[PrinterColumn]) -> Vec<Column> {
    let standard = |name: &str, kind: &str, format: &str, path: &str, help: &str| PrinterColumn {
        name: name.into(),
        kind: kind.into(),
        format: format.into(),
        description: help.into(),
        priority: 0,
        json_path: path.into(),
    };
    let name = standard(
        "Name",
        "string",
        "name",
        ".metadata.name",
        "The object's name.",
    );
    let age = standard(
        "Age",
        "date",
        "",
        ".metadata.creationTimestamp",
        "Time since it was created.",
    );
    let rest = if declared.is_empty() {
        std::slice::from_ref(&age)
    } else {
        declared
    };
    // kube-apiserver too keeps the columns before the first that it cannot parse.
    let mut columns: Vec<_> = [&name].into_iter().chain(rest).map_while(column).collect();
    // A bookmark has no name, and its cell is empty rather than null.
    columns[0].read = Box::new(|object| {
        object["metadata"]["name"]
            .as_str()
            .unwrap_or_default()
            .into()
    });
    columns
}

fn column(declared: &PrinterColumn) -> Option<Column> {
    let path: Template = declared.json_path.parse().ok()?;
    let kind = declared.kind.clone();
    Some(Column {
        name: declared.name.clone(),
        kind: kind.clone(),
        format: declared.format.clone(),
        help: match &*declared.description {
            "" => format!("The value at {}.", declared.json_path),
            own => own.to_owned(),
        },
        priority: declared.priority,
        read: Box::new(move |object| {
            path.first(object)
                .map_or(Value::Null.into(), |value| cell(&kind, value))
        }),
    })
}

fn cell(kind: &str, value: &Value) -> Content {
    match (kind, value) {
        ("string", Value::String(_)) | ("boolean", Value::Bool(_)) => value.clone().into(),
        ("number", Value::Number(number)) => number.as_f64().into(),
        ("string", Value::Number(number)) if !number.is_i64() => {
            number.as_f64().map(go::print_float).into()
        }
        ("string", Value::Null) => "<no value>".into(),
        ("string", _) => {
            let mut text = Vec::new();
            json::write_value(value, &mut text);
            String::from_utf8_lossy(&text).into()
        }
        ("integer", Value::Number(number)) => {
            number.as_i64().or(number.as_f64().map(go::to_int64)).into()
        }
        ("date", Value::String(text))
            if go::parse_time(text).is_none() && !matches!(&**text, "" | "null") =>
        {
            "<invalid>".into()
        }
        ("date", Value::String(_)) => age::age(value),
        _ => Value::Null.into(),
    }
}
