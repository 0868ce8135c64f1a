//! Paths as selectors use them. Where client-go fails a whole path, here only the one value that it
//! stumbles on is passed over: a container with no ports does not hide its neighbour's.

use serde_json::Value;

use super::{MOST_MATCHES, Path, Step, SyntaxError, holds};

/// One level down in an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Move<'a> {
    Key(&'a str),
    /// Into some items of a list.
    Items,
    /// `.*`: into every member or item.
    Children,
}

impl Path {
    /// The way to the path's values, and after it the ways to what its filters read. Fails if it has
    /// a step that no schema can vouch for.
    pub fn routes(&self) -> Result<Vec<Vec<Move<'_>>>, SyntaxError> {
        let (mut own, mut others) = (Vec::new(), Vec::new());
        for step in &self.0 {
            let (next, operands) = match step {
                Step::Field(name) => (Move::Key(name), [None; 2]),
                Step::Children => (Move::Children, [None; 2]),
                Step::Index(_) | Step::Slice(_) => (Move::Items, [None; 2]),
                Step::Having(path) => (Move::Items, [Some(path), None]),
                Step::Comparing(left, Some(_), right) => (Move::Items, [Some(left), Some(right)]),
                Step::Comparing(..) => {
                    return Err(SyntaxError("a filter compares with ==, !=, <, <=, > or >="));
                }
                Step::Descendants => {
                    return Err(SyntaxError("`..` is not supported; name each level"));
                }
                Step::Union(_) => {
                    return Err(SyntaxError("brackets may hold only one index or key"));
                }
                Step::Word | Step::Literal(_) => {
                    return Err(SyntaxError(
                        "a key needs a dot before it, and a filter's text needs quotes",
                    ));
                }
            };
            own.push(next);
            for operand in operands.into_iter().flatten() {
                if !matches!(operand.0[..], [Step::Literal(_)]) {
                    others.extend(
                        operand
                            .routes()?
                            .iter()
                            .map(|route| [&own[..], route].concat()),
                    );
                }
            }
        }
        others.insert(0, own);
        Ok(others)
    }

    /// Whether `test` holds for some value at a path that has [`routes`](Self::routes). Null is no value.
    pub fn any(&self, root: &Value, test: &dyn Fn(&Value) -> bool) -> bool {
        any(&self.0, root, test)
    }
}

fn any(steps: &[Step], value: &Value, test: &dyn Fn(&Value) -> bool) -> bool {
    let Some((step, rest)) = steps.split_first() else {
        return !value.is_null() && test(value);
    };
    let next = |value: &Value| any(rest, value, test);
    let mut items = value.as_array().into_iter().flatten();
    match step {
        Step::Field(name) => value.get(name).is_some_and(next),
        Step::Slice([None, None, None]) => items.any(next),
        Step::Having(path) => items.any(|item| path.any(item, &|_| true) && next(item)),
        Step::Comparing(left, Some(operator), right) => items.any(|item| {
            let compared = || holds(left.operand(item)??, operator, right.operand(item)??);
            compared() == Some(true) && next(item)
        }),
        _ => step
            .apply(&[value], MOST_MATCHES)
            .into_iter()
            .flatten()
            .any(next),
    }
}
