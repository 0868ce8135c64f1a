//! The values of `-o`, and what the two that hold paths make of an object.

use std::ffi::OsStr;

use anyhow::Context;
use clap::builder::{PossibleValue, TypedValueParser};
use serde_json::Value;

use crate::api::go;
use crate::api::jsonpath::{OutputTemplate, Path};
use crate::cli::terminal::Data;
use crate::codec;

/// Why a path that is well written can fail on an object.
pub const PATH_FAULTS: &str = "an index is out of range, what it indexes or filters is not a list, or it compares unlike values";
const FORMATS: [&str; 6] = [
    "json",
    "yaml",
    "name",
    "wide",
    "jsonpath=TEMPLATE",
    "custom-columns=TITLE:PATH,...",
];

#[derive(Clone)]
pub enum Output {
    Data(Data),
    Name,
    Wide,
    JsonPath(OutputTemplate),
    Columns(Vec<CustomColumn>),
}

#[derive(Clone)]
pub struct CustomColumn {
    pub title: String,
    path: Path,
}

/// Reads an [`Output`], and names the formats for the help and for completions.
#[derive(Clone)]
pub struct Parser;

impl TypedValueParser for Parser {
    type Value = Output;

    fn parse_ref(
        &self,
        command: &clap::Command,
        arg: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<Output, clap::Error> {
        parse.parse_ref(command, arg, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        let openings = FORMATS.iter().flat_map(|it| it.split_inclusive('=').next());
        Some(Box::new(openings.map(PossibleValue::new)))
    }
}

fn parse(text: &str) -> Result<Output, String> {
    Ok(match text.split_once('=').unwrap_or((text, "")) {
        ("json", "") => Output::Data(Data::Json),
        ("yaml", "") => Output::Data(Data::Yaml),
        ("name", "") => Output::Name,
        ("wide", "") => Output::Wide,
        ("jsonpath", template) if !template.is_empty() => {
            Output::JsonPath(template.parse().map_err(|fault| format!("{fault}"))?)
        }
        ("custom-columns", columns) if !columns.is_empty() => {
            let columns = columns.split(',').map(CustomColumn::parse);
            Output::Columns(columns.collect::<Result<_, _>>()?)
        }
        _ => return Err(format!("write one of {}", FORMATS.join(", "))),
    })
}

impl CustomColumn {
    fn parse(text: &str) -> Result<Self, String> {
        let parts = text.split_once(':');
        let (title, path) = parts.ok_or_else(|| format!("write {text:?} as TITLE:PATH"))?;
        Ok(Self {
            title: title.into(),
            path: Path::relaxed(path).map_err(|fault| format!("in {text:?}, {fault}"))?,
        })
    }

    pub fn cell(&self, object: &Value, name: &str) -> anyhow::Result<String> {
        let found = self.path.find(object).with_context(|| {
            format!(
                "the column {:?} fails on {name:?}: {PATH_FAULTS}",
                self.title
            )
        })?;
        Ok(match found.is_empty() {
            true => "<none>".into(),
            false => Vec::from_iter(found.into_iter().map(go_text)).join(","),
        })
    }
}

/// The text of a template: lists and maps as JSON, and a space between the matches of one path.
pub fn fill(template: &OutputTemplate, root: &Value) -> anyhow::Result<String> {
    let parts = template.evaluate(root);
    let parts = parts.with_context(|| format!("a path of -o jsonpath fails: {PATH_FAULTS}"))?;
    let text = |value: &Value| match value {
        Value::Null | Value::Array(_) | Value::Object(_) => {
            let mut json = Vec::new();
            codec::write_value(value, &mut json);
            String::from_utf8_lossy(&json).into_owned()
        }
        scalar => go_text(scalar),
    };
    let joined = |found: Vec<&Value>| Vec::from_iter(found.into_iter().map(text)).join(" ");
    Ok(parts.into_iter().map(joined).collect())
}

/// As Go's `%v` prints it.
fn go_text(value: &Value) -> String {
    match value {
        Value::Null => "<nil>".into(),
        Value::String(text) => text.clone(),
        Value::Number(number) if !number.is_i64() => {
            go::print_float(number.as_f64().unwrap_or_default())
        }
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(go_text)).join(" ")),
        Value::Object(map) => {
            let members = map.iter().map(|(key, it)| format!("{key}:{}", go_text(it)));
            format!("map[{}]", Vec::from_iter(members).join(" "))
        }
    }
}
