//! The one evaluator of paths into JSON: Kubernetes' dialect of JSONPath, as client-go reads it.
//!
//! It differs from RFC 9535. A dot in a key is escaped by a backslash, even in `['…']`. An index
//! out of range, a comparison of unlike types, an unknown operator or an unquoted word is no fault
//! of syntax: it fails the whole path, for those objects in which it is reached.

mod output;
mod parser;
mod select;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::str::FromStr;

use serde_json::Value;

pub use self::output::OutputTemplate;
pub use self::parser::{SyntaxError, escape};
pub use self::select::Move;

/// Unions and `..` multiply the matches, and a CRD's author chooses both path and object.
const MOST_MATCHES: usize = 100_000;
/// A command's user chooses the path, and may run `..` over every pod of a cluster.
const MOST_MATCHES_IN_OUTPUT: usize = 50_000_000;

/// The value at a path of plain keys, such as `spec.nodeName`, or null. The empty path is the value
/// itself. It needs no parsing, and so suits the paths that are in the program's own tables.
#[inline]
pub fn at<'a>(value: &'a Value, path: &str) -> &'a Value {
    path.split_terminator('.')
        .fold(value, |value, key| &value[key])
}

/// What stands between two braces, such as `.status.conditions[?(@.type=="Ready")].status`.
#[derive(Debug, Clone, PartialEq)]
pub struct Path(Vec<Step>);

/// A printer column's path. kube-apiserver puts it in braces, so `.a}/{.b` is two paths.
#[derive(Debug)]
pub struct Template(Vec<Path>);

#[derive(Debug, Clone, PartialEq)]
enum Step {
    Field(String),
    Children,
    /// The value and all below it, but for those that hold nothing.
    Descendants,
    Index(i64),
    Slice([Option<i64>; 3]),
    Union(Vec<Path>),
    /// The items in which the path finds something.
    Having(Path),
    /// The items for which a comparison holds. With no operator, Go knows none of that spelling.
    Comparing(Path, Option<Operator>, Path),
    Literal(Value),
    /// Neither quoted nor a key.
    Word,
}

/// The orders for which a comparison holds.
type Operator = &'static [Ordering];

impl FromStr for Path {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let [path] = parser::paths(text)?
            .try_into()
            .map_err(|_| SyntaxError("it is more than one path"))?;
        Ok(path)
    }
}

impl FromStr for Template {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        parser::paths(text).map(Self)
    }
}

impl Template {
    /// The first match of the first path, if no path fails.
    pub fn first<'a>(&'a self, root: &'a Value) -> Option<&'a Value> {
        let (first, others) = self.0.split_first()?;
        let found = *first.find(root)?.first()?;
        let is_sound = others.iter().all(|path| path.find(root).is_some());
        is_sound.then_some(found)
    }
}

impl Path {
    /// Every match, in order; `None` if the path fails. A missing key only matches nothing.
    pub fn find<'a>(&'a self, root: &'a Value) -> Option<Vec<&'a Value>> {
        self.follow(vec![root], MOST_MATCHES)
    }

    /// The same, with room for the matches in a whole list.
    fn find_many<'a>(&'a self, root: &'a Value) -> Option<Vec<&'a Value>> {
        self.follow(vec![root], MOST_MATCHES_IN_OUTPUT)
    }

    /// Whether it fails wherever it is reached, for an unknown operator or an unquoted word.
    pub fn is_futile(&self) -> bool {
        self.0.iter().any(|step| match step {
            Step::Word | Step::Comparing(_, None, _) => true,
            Step::Comparing(left, _, right) => left.is_futile() || right.is_futile(),
            Step::Having(path) => path.is_futile(),
            Step::Union(paths) => paths.iter().any(Self::is_futile),
            _ => false,
        })
    }

    /// One side of a comparison may be absent, but fails if it is several values.
    fn operand<'a>(&'a self, item: &'a Value) -> Option<Option<&'a Value>> {
        let found = self.find(item)?;
        (found.len() <= 1).then(|| found.first().copied())
    }

    fn follow<'a>(&'a self, values: Vec<&'a Value>, most: usize) -> Option<Vec<&'a Value>> {
        self.0
            .iter()
            .try_fold(values, |values, step| step.apply(&values, most))
    }
}

impl Step {
    fn apply<'a>(&'a self, values: &[&'a Value], most: usize) -> Option<Vec<&'a Value>> {
        let mut found = Vec::new();
        let is_bounded = |found: &[&Value]| (found.len() <= most).then_some(());
        match self {
            Self::Word => return None,
            Self::Literal(text @ Value::String(_)) => return Some(vec![text]),
            Self::Union(paths) => {
                for path in paths {
                    found.extend(path.follow(values.to_vec(), most)?);
                    is_bounded(&found)?;
                }
                return Some(found);
            }
            _ => {}
        }
        for &value in values {
            match self {
                Self::Field(name) => found.extend(value.get(name)),
                Self::Children => found.extend(children(value)),
                Self::Descendants => descend(value, &mut found),
                Self::Literal(literal) => found.push(literal),
                Self::Index(_) | Self::Slice(_) if value.is_null() => {}
                Self::Index(index) => {
                    let items = value.as_array()?;
                    found.push(items.get(usize::try_from(position(*index, items)).ok()?)?);
                }
                Self::Slice([start, end, step]) => {
                    let items = value.as_array()?;
                    let start = position(start.unwrap_or(0), items);
                    let end = end.map_or(items.len() as i64, |end| position(end, items));
                    // In Go an empty slice ends the step, whatever the later arrays hold.
                    if start == end {
                        break;
                    }
                    let [start, end, step] =
                        [start, end, step.unwrap_or(1)].map(|n| usize::try_from(n).ok());
                    let step = step.filter(|&step| step > 0)?;
                    found.extend(items.get(start?..end?)?.iter().step_by(step));
                }
                Self::Having(path) => {
                    // Go overlooks a failure here, and keeps the item.
                    let has = |item: &&Value| path.find(item).is_none_or(|all| !all.is_empty());
                    found.extend(value.as_array()?.iter().filter(has));
                }
                Self::Comparing(left, operator, right) => {
                    for item in value.as_array()? {
                        if let Some(left) = left.operand(item)?
                            && let Some(right) = right.operand(item)?
                            && holds(left, (*operator)?, right)?
                        {
                            found.push(item);
                        }
                    }
                }
                Self::Word | Self::Union(_) => {}
            }
            is_bounded(&found)?;
        }
        Some(found)
    }
}

/// The items of an array, or the members of an object.
pub fn children(value: &Value) -> impl Iterator<Item = &Value> {
    let members = value.as_object().into_iter().flat_map(|map| map.values());
    value.as_array().into_iter().flatten().chain(members)
}

fn descend<'a>(value: &'a Value, found: &mut Vec<&'a Value>) {
    // To Go, a string holds its bytes.
    if children(value).next().is_some() || value.as_str().is_some_and(|text| !text.is_empty()) {
        found.push(value);
    }
    children(value).for_each(|child| descend(child, found));
}

/// A negative index counts from the end.
fn position(index: i64, items: &[Value]) -> i64 {
    index + if index < 0 { items.len() as i64 } else { 0 }
}

/// `None` if Go cannot compare the two. It keeps integers apart from other numbers.
fn holds(left: &Value, operator: Operator, right: &Value) -> Option<bool> {
    let is_equality = operator.contains(&Ordering::Less) == operator.contains(&Ordering::Greater);
    let order = match (left, right) {
        (Value::String(a), Value::String(b)) => a.cmp(b),
        (Value::Bool(a), Value::Bool(b)) if is_equality => a.cmp(b),
        (a, b) if a.is_i64() || b.is_i64() => a.as_i64()?.cmp(&b.as_i64()?),
        (a, b) => a.as_f64()?.partial_cmp(&b.as_f64()?)?,
    };
    Some(operator.contains(&order))
}
