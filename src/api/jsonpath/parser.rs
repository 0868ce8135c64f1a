//! From text to steps. It refuses just what client-go refuses, since a printer column that cannot
//! be parsed takes the later columns with it.

use std::cmp::Ordering::{Equal, Greater, Less};

use serde_json::Value;

use super::{Operator, Path, Step};
use crate::api::go;

/// What ends a key or a word.
const TERMINATORS: &str = " \t\r\n.,[]$@{}";
const OPERATOR_SIGNS: [char; 4] = ['!', '<', '>', '='];
const OPERATORS: [(&str, Operator); 6] = [
    ("==", &[Equal]),
    ("!=", &[Less, Greater]),
    ("<=", &[Less, Equal]),
    (">=", &[Greater, Equal]),
    ("<", &[Less]),
    (">", &[Greater]),
];
/// Bounds the stack. Brackets can nest only by a trick with quotes, so no real path comes near it.
pub(super) const MOST_LEVELS: u8 = 32;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SyntaxError(pub(super) &'static str);

type Parsed<T> = Result<T, SyntaxError>;

/// `key` as it is written after a dot.
pub fn escape(key: &str) -> String {
    let mut text = String::new();
    for c in key.chars() {
        if TERMINATORS.contains(c) || key == "*" {
            text.push('\\');
        }
        text.push(c);
    }
    text
}

/// The paths of `text` once it is put in braces: at least one.
pub fn paths(text: &str) -> Parsed<Vec<Path>> {
    paths_at(text, 0)
}

fn paths_at(text: &str, level: u8) -> Parsed<Vec<Path>> {
    if level > MOST_LEVELS {
        return Err(SyntaxError("its brackets nest too deeply"));
    }
    let template = format!("{{{text}}}");
    let (mut rest, mut paths) = (&*template, Vec::new());
    while let Some((_, inside)) = rest.split_once('{') {
        let path;
        (path, rest) = up_to_brace(inside, level)?;
        paths.push(path);
    }
    Ok(paths)
}

/// What a pair of braces holds in a template.
pub enum Action {
    Print(Path),
    Range(Path),
    End,
}

/// Reads what follows an opening brace, and returns the text after the closing one too.
pub fn action(text: &str) -> Parsed<(Action, &str)> {
    let after = |word| {
        let rest = text.trim_start_matches(' ').strip_prefix(word);
        rest.filter(|rest: &&str| rest.starts_with(|c| TERMINATORS.contains(c)))
    };
    let (range, end) = (after("range"), after("end"));
    let (path, rest) = up_to_brace(range.or(end).unwrap_or(text), 0)?;
    let action = match (range, end) {
        (Some(_), _) => Action::Range(path),
        (_, Some(_)) => Action::End,
        _ => Action::Print(path),
    };
    Ok((action, rest))
}

fn up_to_brace(text: &str, level: u8) -> Parsed<(Path, &str)> {
    let mut parser = Parser {
        rest: text,
        steps: Vec::new(),
        level,
    };
    while !parser.skip("}") {
        parser.step()?;
    }
    Ok((Path(parser.steps), parser.rest))
}

struct Parser<'a> {
    rest: &'a str,
    steps: Vec<Step>,
    level: u8,
}

impl<'a> Parser<'a> {
    fn step(&mut self) -> Parsed<()> {
        let begins_word = |c: char| c.is_alphanumeric() || c == '_';
        let step = if self.skip(" ") || self.skip("@") || self.skip("$") {
            return Ok(());
        } else if self.skip("[?(") {
            self.filter()?
        } else if self.skip("[") {
            return self.brackets();
        } else if self.skip("..") {
            if matches!(self.steps.last(), Some(Step::Descendants)) {
                return Err(SyntaxError("it has `..` twice in a row"));
            }
            self.steps.push(Step::Descendants);
            if !self.rest.starts_with(begins_word) {
                return Ok(());
            }
            self.key()
        } else if self.skip(".") {
            self.key()
        } else {
            match self.rest.chars().next() {
                Some(quote @ ('"' | '\'')) => self.string(quote)?,
                Some('+' | '-' | '0'..='9') => self.number()?,
                Some(c) if begins_word(c) => match self.take_until(|c| TERMINATORS.contains(c)) {
                    "true" => Step::Literal(true.into()),
                    "false" => Step::Literal(false.into()),
                    _ => Step::Word,
                },
                Some(_) => return Err(SyntaxError("it has a character that begins no step")),
                None => {
                    return Err(SyntaxError(
                        "a brace is not closed, or it ends in a backslash",
                    ));
                }
            }
        };
        self.steps.push(step);
        Ok(())
    }

    fn skip(&mut self, prefix: &str) -> bool {
        let rest = self.rest.strip_prefix(prefix);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn take_until(&mut self, ends: impl FnMut(char) -> bool) -> &'a str {
        let end = self.rest.find(ends).unwrap_or(self.rest.len());
        let taken;
        (taken, self.rest) = self.rest.split_at(end);
        taken
    }

    fn nested(&self, text: &str) -> Parsed<Path> {
        Ok(paths_at(text, self.level + 1)?.swap_remove(0))
    }

    fn key(&mut self) -> Step {
        let mut escaped = false;
        let name = self.take_until(|c| {
            let ends = !escaped && TERMINATORS.contains(c);
            escaped = !escaped && c == '\\';
            ends
        });
        match name {
            "*" => Step::Children,
            _ => Step::Field(name.replace('\\', "")),
        }
    }

    fn string(&mut self, quote: char) -> Parsed<Step> {
        self.rest = &self.rest[1..];
        let mut last = quote;
        let inside = self.take_until(|c| {
            let is_escaped = std::mem::replace(&mut last, c) == '\\';
            c == '\n' || (c == quote && !is_escaped)
        });
        let rest = self.rest.strip_prefix(quote);
        self.rest = rest.ok_or(SyntaxError("a quote is not closed"))?;
        let text = go::unescape(inside, quote).ok_or(SyntaxError("a string has a bad escape"))?;
        Ok(Step::Literal(text.into()))
    }

    fn number(&mut self) -> Parsed<Step> {
        let mut is_first = true;
        let text =
            self.take_until(|c| !(std::mem::take(&mut is_first) || c.is_ascii_digit() || c == '.'));
        let float = || text.parse::<f64>().ok().filter(|float| float.is_finite());
        let integer = text.parse::<i64>().ok().map(Value::from);
        let number = integer.or_else(|| float().map(Value::from));
        number
            .map(Step::Literal)
            .ok_or(SyntaxError("a number is malformed"))
    }

    /// After `[`: an index, a slice, a quoted key, or several of them.
    fn brackets(&mut self) -> Parsed<()> {
        let inside = self.take_until(|c| c == ']' || c == '\n');
        if !self.skip("]") {
            return Err(SyntaxError("a bracket is not closed"));
        }
        let quoted = inside.strip_prefix('\'').and_then(|s| s.strip_suffix('\''));
        if inside.contains(',') {
            let part = |part: &str| self.nested(&format!("[{}]", part.trim_matches(' ')));
            let parts = inside.split(',').map(part).collect::<Parsed<_>>()?;
            self.steps.push(Step::Union(parts));
        } else if let Some(key) = quoted.filter(|key| !key.contains('\'')) {
            self.steps.extend(self.nested(&format!(".{key}"))?.0);
        } else {
            self.steps.push(subscript(inside).ok_or(SyntaxError(
                "brackets must hold an index, a slice, *, or a key in single quotes",
            ))?);
        }
        Ok(())
    }

    /// After `[?(`. Only the first quoted string can hide a parenthesis.
    fn filter(&mut self) -> Parsed<Step> {
        let (mut first_quote, mut is_quoted, mut last) = (None, false, '(');
        let inside = self.take_until(|c| {
            match first_quote {
                None if c == '"' || c == '\'' => (first_quote, is_quoted) = (Some(c), true),
                Some(quote) if c == quote && last != '\\' => is_quoted = false,
                _ => {}
            }
            last = c;
            c == '\n' || (c == ')' && !is_quoted)
        });
        if !self.skip(")]") {
            return Err(SyntaxError("a filter does not end in `)]`"));
        }
        let (left, rest) = inside.split_at(inside.find(OPERATOR_SIGNS).unwrap_or(0));
        // A sign at the very end is not a part of the operator.
        let signs = rest.len() - rest.trim_start_matches(OPERATOR_SIGNS).len();
        let (sign, right) = rest.split_at(signs.min(rest.len().saturating_sub(1)));
        if left.is_empty() || sign.is_empty() {
            return Ok(Step::Having(self.nested(inside)?));
        }
        let operator = OPERATORS.iter().find(|(known, _)| *known == sign);
        Ok(Step::Comparing(
            self.nested(left)?,
            operator.map(|(_, operator)| *operator),
            self.nested(right)?,
        ))
    }
}

fn subscript(text: &str) -> Option<Step> {
    let mut bounds = [None; 3];
    for (index, part) in text.split(':').enumerate() {
        *bounds.get_mut(index)? = match part {
            _ if part.is_empty() || text == "*" => None,
            _ if part.starts_with('+') => return None,
            _ => Some(part.parse().ok()?),
        };
    }
    Some(match text == "*" || text.contains(':') {
        true => Step::Slice(bounds),
        false => Step::Index(bounds[0].unwrap_or(0)),
    })
}
