//! Kubernetes' dialect of JSONPath, as far as a printer column can use it.
//!
//! It differs from RFC 9535: a dot in a key is escaped by a backslash, even in `['…']`; and an
//! index out of range, or a comparison of unlike types, fails the whole path.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use serde_json::Value;

/// Unions and `..` multiply the matches, and a CRD's author chooses both path and object.
const MOST_MATCHES: usize = 100_000;
const COMPARISONS: [(&str, &[Ordering]); 6] = [
    ("==", &[Equal]),
    ("!=", &[Less, Greater]),
    ("<=", &[Less, Equal]),
    (">=", &[Greater, Equal]),
    ("<", &[Less]),
    (">", &[Greater]),
];

pub struct Path(Vec<Step>);

enum Step {
    Field(String),
    Children,
    /// The value and all below it, but for those with no children.
    Descendants,
    Index(i64),
    Slice([Option<i64>; 3]),
    Union(Vec<Path>),
    Filter(Path, Option<(&'static [Ordering], Operand)>),
}

enum Operand {
    Literal(Value),
    Path(Path),
}

impl Path {
    pub fn parse(mut text: &str) -> Option<Self> {
        let mut steps = Vec::new();
        loop {
            text = text.trim_start_matches([' ', '@', '$']);
            text = if text.is_empty() {
                return Some(Self(steps));
            } else if let Some(rest) = text.strip_prefix("[?(") {
                // The first parenthesis ends it, so filters do not nest.
                let end = unquoted(rest, &[')'])?;
                steps.push(filter(&rest[..end])?);
                rest[end..].strip_prefix(")]")?
            } else if let Some(rest) = text.strip_prefix('[') {
                let (inside, rest) = rest.split_once(']')?;
                steps.push(Step::Union(
                    inside.split(',').map(subscript).collect::<Option<_>>()?,
                ));
                rest
            } else if let Some(rest) = text.strip_prefix("..") {
                steps.push(Step::Descendants);
                match rest.starts_with(|c: char| c.is_alphanumeric() || c == '_') {
                    true => field(rest, &mut steps),
                    false => rest,
                }
            } else {
                field(text.strip_prefix('.')?, &mut steps)
            };
        }
    }

    pub fn first<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        self.find(vec![root])?.first().copied()
    }

    fn find<'a>(&self, mut values: Vec<&'a Value>) -> Option<Vec<&'a Value>> {
        for step in &self.0 {
            for value in std::mem::take(&mut values) {
                step.apply(value, &mut values)?;
                if values.len() > MOST_MATCHES {
                    return None;
                }
            }
        }
        Some(values)
    }
}

/// Where the first of `wanted` is, outside quotes.
fn unquoted(text: &str, wanted: &[char]) -> Option<usize> {
    let mut quote = None;
    text.find(|c| {
        match quote {
            None if c == '"' || c == '\'' => quote = Some(c),
            Some(open) if c == open => quote = None,
            _ => {}
        }
        quote.is_none() && wanted.contains(&c)
    })
}

/// Takes a key, and returns what follows it.
fn field<'a>(text: &'a str, steps: &mut Vec<Step>) -> &'a str {
    let mut escaped = false;
    let end = text.find(|c| {
        let ends = !escaped && " \t\r\n.,[]$@{}".contains(c);
        escaped = !escaped && c == '\\';
        ends
    });
    let (name, rest) = text.split_at(end.unwrap_or(text.len()));
    steps.push(match name {
        "*" => Step::Children,
        _ => Step::Field(name.replace('\\', "")),
    });
    rest
}

fn subscript(text: &str) -> Option<Path> {
    let text = text.trim();
    if let Some(key) = text
        .strip_prefix('\'')
        .and_then(|rest| rest.strip_suffix('\''))
    {
        return Path::parse(&format!(".{key}"));
    }
    let mut bounds = [None; 3];
    for (index, part) in text.split(':').enumerate() {
        if !part.is_empty() && text != "*" {
            *bounds.get_mut(index)? = Some(part.parse().ok()?);
        }
    }
    Some(Path(vec![match bounds {
        [Some(index), ..] if !text.contains(':') => Step::Index(index),
        _ => Step::Slice(bounds),
    }]))
}

fn filter(text: &str) -> Option<Step> {
    let Some(at) = unquoted(text, &['!', '<', '>', '=']) else {
        return Some(Step::Filter(Path::parse(text)?, None));
    };
    let (left, rest) = text.split_at(at);
    let (right, passing) = COMPARISONS
        .iter()
        .find_map(|(sign, passing)| Some((rest.strip_prefix(sign)?.trim(), *passing)))?;
    let operand = match right
        .strip_prefix('\'')
        .and_then(|rest| rest.strip_suffix('\''))
    {
        Some(text) => Operand::Literal(text.into()),
        None if right.starts_with(['@', '$', '.']) => Operand::Path(Path::parse(right)?),
        None => Operand::Literal(serde_json::from_str(right).ok()?),
    };
    Some(Step::Filter(Path::parse(left)?, Some((passing, operand))))
}

impl Step {
    fn apply<'a>(&self, value: &'a Value, found: &mut Vec<&'a Value>) -> Option<()> {
        match self {
            Self::Field(name) => found.extend(value.get(name)),
            Self::Children => found.extend(children(value)),
            Self::Descendants => {
                if children(value).next().is_some() {
                    found.push(value);
                }
                children(value).try_for_each(|child| self.apply(child, found))?;
            }
            Self::Union(paths) => {
                for path in paths {
                    found.extend(path.find(vec![value])?);
                }
            }
            Self::Index(_) | Self::Slice(_) if value.is_null() => {}
            Self::Index(index) => {
                let items = value.as_array()?;
                found.push(items.get(position(*index, items)?)?);
            }
            Self::Slice([start, end, step]) => {
                let items = value.as_array()?;
                let start = position(start.unwrap_or(0), items)?;
                let end = end.map_or(Some(items.len()), |end| position(end, items))?;
                let step = usize::try_from(step.unwrap_or(1))
                    .ok()
                    .filter(|&step| step > 0)?;
                found.extend(items.get(start..end)?.iter().step_by(step));
            }
            Self::Filter(left, test) => {
                for item in value.as_array()? {
                    let lefts = left.find(vec![item])?;
                    let passes = match test {
                        None => !lefts.is_empty(),
                        Some((passing, Operand::Literal(right))) => {
                            compare(&lefts, &[right], passing)?
                        }
                        Some((passing, Operand::Path(right))) => {
                            compare(&lefts, &right.find(vec![item])?, passing)?
                        }
                    };
                    found.extend(passes.then_some(item));
                }
            }
        }
        Some(())
    }
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    let members = value
        .as_object()
        .into_iter()
        .flat_map(|members| members.values());
    value.as_array().into_iter().flatten().chain(members)
}

/// A negative index counts from the end.
fn position(index: i64, items: &[Value]) -> Option<usize> {
    let offset = if index < 0 { items.len() as i64 } else { 0 };
    usize::try_from(index + offset).ok()
}

fn compare(left: &[&Value], right: &[&Value], passing: &[Ordering]) -> Option<bool> {
    let order = match (left, right) {
        ([], _) | (_, []) => return Some(false),
        ([Value::String(a)], [Value::String(b)]) => a.cmp(b),
        ([Value::Bool(a)], [Value::Bool(b)]) => a.cmp(b),
        ([a], [b]) if a.is_f64() && b.is_f64() => a.as_f64().partial_cmp(&b.as_f64())?,
        ([a], [b]) => a.as_i64()?.cmp(&b.as_i64()?),
        _ => return None,
    };
    Some(passing.contains(&order))
}
