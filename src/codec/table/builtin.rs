//! The columns of built-in kinds. The facts are in [`kinds`]; what takes more than a path is
//! computed by the modules beside it, from the object's JSON.

mod cluster;
mod kinds;
mod network;
mod pod;
mod read;
mod workloads;

use serde_json::Value;

use self::read::{at, is_set, items, labels, number, or, selector, text};
use super::{Column, Content, age};

pub(super) use self::pod::{FIELDS as POD_FIELDS, row_conditions};

/// One column, in the releases from `since` through `until`.
#[derive(Clone, Copy)]
struct Spec {
    name: &'static str,
    kind: &'static str,
    format: &'static str,
    help: &'static str,
    wide: bool,
    since: u32,
    until: u32,
    cell: Cell,
}

/// How a cell is read. The first text is a dotted path.
#[derive(Clone, Copy)]
enum Cell {
    Text(&'static str),
    /// With the text to show when that one is empty.
    TextOr(&'static str, &'static str),
    Number(&'static str),
    NumberOr(&'static str, &'static str),
    /// Two numbers around a slash.
    Ratio(&'static str, &'static str),
    /// Two texts around a slash, if the object at the path exists; else the last text.
    Pair(&'static str, [&'static str; 2], &'static str),
    Len(&'static str),
    Flag(&'static str),
    /// The time since then, or else the text.
    Since(&'static str, &'static str),
    /// One field of each element, with commas between; or else the last text.
    Each(&'static str, &'static str, &'static str),
    Labels(&'static str),
    Selector(&'static str),
    With(fn(&Value) -> String),
    /// A text that may hold an age.
    Timed(fn(&Value) -> Content),
    Counted(fn(&Value) -> i64),
    Holds(fn(&Value) -> bool),
}

const fn column(name: &'static str, cell: Cell, help: &'static str) -> Spec {
    Spec {
        name,
        kind: "string",
        format: "",
        help,
        wide: false,
        since: 0,
        until: u32::MAX,
        cell,
    }
}

const fn wide(name: &'static str, cell: Cell, help: &'static str) -> Spec {
    Spec {
        wide: true,
        ..column(name, cell, help)
    }
}

const fn integer(name: &'static str, cell: Cell, help: &'static str) -> Spec {
    Spec {
        kind: "integer",
        ..column(name, cell, help)
    }
}

const fn boolean(name: &'static str, cell: Cell, help: &'static str) -> Spec {
    Spec {
        kind: "boolean",
        ..column(name, cell, help)
    }
}

impl Spec {
    const fn since(self, since: u32) -> Self {
        Self { since, ..self }
    }

    const fn until(self, until: u32) -> Self {
        Self { until, ..self }
    }
}

/// Whether kube-apiserver has a printer for the kind, rather than its two default columns.
pub(super) fn has_printer(kind: &str) -> bool {
    kind != "CustomResourceDefinition"
        && kinds::COLUMNS
            .iter()
            .any(|(kinds, _)| kinds.contains(&kind))
}

pub(super) fn columns(kind: &str, release: u32) -> Vec<Column> {
    let found = kinds::COLUMNS
        .iter()
        .find(|(kinds, _)| kinds.contains(&kind));
    let specs = found.map_or(kinds::DEFAULT, |(_, specs)| specs).iter();
    specs
        .filter(|spec| (spec.since..=spec.until).contains(&release))
        .map(|spec| Column {
            name: spec.name.to_owned(),
            kind: spec.kind.to_owned(),
            format: spec.format.to_owned(),
            help: spec.help.to_owned(),
            priority: spec.wide.into(),
            read: Box::new(|object| spec.cell.read(object)),
        })
        .collect()
}

impl Cell {
    fn read(self, object: &Value) -> Content {
        match self {
            Self::Text(path) => text(object, path).into(),
            Self::TextOr(path, other) => or(text(object, path), other).into(),
            Self::Number(path) => number(object, path).into(),
            Self::NumberOr(path, other) => at(object, path)
                .as_i64()
                .map_or(other.into(), Content::from),
            Self::Ratio(part, all) => {
                format!("{}/{}", number(object, part), number(object, all)).into()
            }
            Self::Pair(path, keys, _) if is_set(object, path) => {
                keys.map(|key| text(at(object, path), key)).join("/").into()
            }
            Self::Pair(.., other) => other.into(),
            Self::Len(path) => read::len(object, path).into(),
            Self::Flag(path) => (*at(object, path) == true).into(),
            Self::Since(path, _) if is_set(object, path) => age::age(at(object, path)),
            Self::Since(_, other) => other.into(),
            Self::Each(path, _, other) if items(object, path).is_empty() => other.into(),
            Self::Each(path, key, _) => read::each(object, path, key).join(",").into(),
            Self::Labels(path) => labels(at(object, path)).into(),
            Self::Selector(path) => or(selector(at(object, path)), "<none>").into(),
            Self::With(compute) => compute(object).into(),
            Self::Timed(compute) => compute(object),
            Self::Counted(compute) => compute(object).into(),
            Self::Holds(test) => test(object).into(),
        }
    }
}
