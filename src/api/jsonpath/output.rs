//! The templates of `-o jsonpath`: text, paths in braces, and `{range PATH}…{end}`.

use std::str::FromStr;

use serde_json::Value;

use super::parser::{self, Action, MOST_LEVELS};
use super::{Path, Step, SyntaxError};

/// A template. Its text is kept as paths that are one string.
#[derive(Debug, Clone)]
pub struct OutputTemplate(Vec<Part>);

#[derive(Debug, Clone)]
enum Part {
    Print(Path),
    Range(Path, OutputTemplate),
}

impl FromStr for OutputTemplate {
    type Err = SyntaxError;

    fn from_str(mut text: &str) -> Result<Self, SyntaxError> {
        Self::read(&mut text, 0)
    }
}

impl OutputTemplate {
    /// The matches of each part in turn; `None` if a path fails.
    pub fn evaluate<'a>(&'a self, root: &'a Value) -> Option<Vec<Vec<&'a Value>>> {
        let mut all = Vec::new();
        for part in &self.0 {
            match part {
                Part::Print(path) => all.push(path.find_many(root)?),
                Part::Range(path, body) => {
                    for item in path.find_many(root)? {
                        all.extend(body.evaluate(item)?);
                    }
                }
            }
        }
        Some(all)
    }

    /// Takes parts from `rest`, up to the `{end}` of a range or, at level 0, to the last.
    fn read(rest: &mut &str, level: u8) -> Result<Self, SyntaxError> {
        if level > MOST_LEVELS {
            return Err(SyntaxError("its ranges nest too deeply"));
        }
        let literal = |text: &str| Part::Print(Path(vec![Step::Literal(text.into())]));
        let mut parts = Vec::new();
        while let Some((text, inside)) = rest.split_once('{') {
            parts.push(literal(text));
            let action;
            (action, *rest) = parser::action(inside)?;
            parts.push(match action {
                Action::Print(path) => Part::Print(path.workable()?),
                Action::Range(path) => Part::Range(path.workable()?, Self::read(rest, level + 1)?),
                Action::End if level > 0 => return Ok(Self(parts)),
                Action::End => return Err(SyntaxError("an {end} has no {range}")),
            });
        }
        if level > 0 {
            return Err(SyntaxError("a {range} has no {end}"));
        }
        parts.push(literal(rest));
        Ok(Self(parts))
    }
}

impl Path {
    /// A path as `--sort-by` and custom columns take it: the braces and the first dot are optional.
    pub fn relaxed(text: &str) -> Result<Self, SyntaxError> {
        let inside = text.strip_prefix('{').and_then(|s| s.strip_suffix('}'));
        let path = inside.unwrap_or(text);
        let dot = if path.starts_with('.') { "" } else { "." };
        format!("{dot}{path}").parse::<Self>()?.workable()
    }

    fn workable(self) -> Result<Self, SyntaxError> {
        match self.is_futile() {
            true => Err(SyntaxError(
                "a key needs a dot before it, text needs quotes, and a filter compares with ==, !=, <, <=, > or >=",
            )),
            false => Ok(self),
        }
    }
}
