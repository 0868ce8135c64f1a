//! The terms of a field selector that begin with a dot: `.spec.containers[*].image=~log4j`.
//!
//! They are watchcache's own. kube-apiserver refuses every one of them.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use crate::api::go;
use crate::api::jsonpath::Path;
use crate::api::status::Status;

const MOST_PATH_BYTES: usize = 1024;

/// It holds if some value at the path passes the test or, when negated, if none does.
#[derive(Debug, Clone, PartialEq)]
pub struct PathTerm {
    /// As it was written.
    pub text: String,
    pub path: Path,
    pub test: Test,
    pub negated: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Test {
    Exists,
    OneOf(Vec<String>),
    /// A regular expression.
    Matches(String),
    /// The value stands in one of these orders to the text.
    Compares(&'static [Ordering], String),
}

#[derive(Clone, Copy)]
enum Operator {
    Equals,
    In,
    Matches,
    Compares(&'static [Ordering]),
}

/// Each with whether it negates. One that begins another comes after that.
const OPERATORS: [(&str, Operator, bool); 12] = [
    ("==", Operator::Equals, false),
    ("=~", Operator::Matches, false),
    ("=", Operator::Equals, false),
    ("!=~", Operator::Matches, true),
    ("!=", Operator::Equals, true),
    ("!~", Operator::Matches, true),
    (">=", Operator::Compares(&[Greater, Equal]), false),
    ("<=", Operator::Compares(&[Less, Equal]), false),
    (">", Operator::Compares(&[Greater]), false),
    ("<", Operator::Compares(&[Less]), false),
    ("in", Operator::In, false),
    ("notin", Operator::In, true),
];

impl PathTerm {
    /// Whether a term of this kind begins `text`.
    pub(super) fn begins(text: &str) -> bool {
        let text = text.trim_start();
        text.strip_prefix('!').unwrap_or(text).starts_with('.')
    }

    /// Reads the term that [`begins`](Self::begins) `text`, and returns what follows its comma.
    pub(super) fn take(text: &str) -> Result<(Self, &str), Status> {
        let text = text.trim_start();
        let refuse = |why: &str| refusal(text, why);
        let (is_absent, rest) = text
            .strip_prefix('!')
            .map_or((false, text), |rest| (true, rest));
        let (path, rest) = rest.split_at(path_len(rest));
        if path.len() > MOST_PATH_BYTES {
            return Err(refuse(&format!(
                "a path may have at most {MOST_PATH_BYTES} bytes"
            )));
        }
        let path: Path = path.parse().map_err(|fault| refuse(&format!("{fault}")))?;
        path.routes().map_err(|fault| refuse(&format!("{fault}")))?;
        let rest = rest.trim_start();
        let found = OPERATORS.iter().find_map(|&(sign, operator, negated)| {
            Some((operator, negated, rest.strip_prefix(sign)?))
        });
        let (test, negated, rest) = match found {
            None => (Test::Exists, is_absent, rest),
            Some(_) if is_absent => {
                return Err(refuse("`!` goes only before a path that stands alone"));
            }
            Some((operator, negated, rest)) => {
                let read = operand(operator, rest);
                let (test, rest) = read.ok_or_else(|| refuse("a set is written (a,b)"))?;
                (test, negated, rest)
            }
        };
        let after = rest.strip_prefix(',').or(rest.is_empty().then_some(rest));
        let after = after.ok_or_else(|| {
            refuse("a path is followed by =, !=, =~, !~, <, <=, >, >=, in, notin, or a comma")
        })?;
        let text = text[..text.len() - rest.len()].to_owned();
        Ok((
            Self {
                text,
                path,
                test,
                negated,
            },
            after,
        ))
    }

    pub fn is_pattern(&self) -> bool {
        matches!(self.test, Test::Matches(_))
    }

    pub fn refusal(&self, why: &str) -> Status {
        refusal(&self.text, why)
    }
}

fn refusal(term: &str, why: &str) -> Status {
    Status::bad_request(format!("invalid field selector {}: {why}", go::quote(term)))
}

/// A path ends at an operator, a space or a comma, unless that is escaped or within brackets.
fn path_len(text: &str) -> usize {
    let (mut depth, mut quote, mut escaped) = (0_usize, None, false);
    let ends = |c: char| {
        match c {
            _ if std::mem::take(&mut escaped) => {}
            '\\' => escaped = true,
            _ if quote.is_some() => quote = quote.filter(|quote| *quote != c),
            '"' | '\'' if depth > 0 => quote = Some(c),
            '[' => depth += 1,
            ']' => depth = depth.saturating_sub(1),
            _ => return depth == 0 && (c.is_whitespace() || "=!<>,{}".contains(c)),
        }
        false
    };
    text.find(ends).unwrap_or(text.len())
}

/// `None` if a set lacks a parenthesis.
fn operand(operator: Operator, text: &str) -> Option<(Test, &str)> {
    let plain = |text| value(text, &[','], ",=\\");
    Some(match operator {
        Operator::Equals => {
            let (value, rest) = plain(text);
            (Test::OneOf(vec![value]), rest)
        }
        Operator::Compares(orders) => {
            let (bound, rest) = plain(text);
            (Test::Compares(orders, bound), rest)
        }
        Operator::Matches => {
            let (pattern, rest) = value(text, &[','], ",");
            (Test::Matches(pattern), rest)
        }
        Operator::In => {
            let (mut members, mut rest) = (Vec::new(), text.trim_start().strip_prefix('(')?);
            loop {
                let (member, after) = value(rest, &[',', ')'], ",=\\()");
                members.push(member);
                match after.strip_prefix(',') {
                    Some(more) => rest = more,
                    None => break (Test::OneOf(members), after.strip_prefix(')')?.trim_start()),
                }
            }
        }
    })
}

/// The text before one of `ends`, without spaces around it, and the rest. A backslash keeps the next
/// character from ending it, and is dropped if that is one of `escapable`.
fn value<'a>(text: &'a str, ends: &[char], escapable: &str) -> (String, &'a str) {
    let (mut value, mut chars) = (String::new(), text.chars());
    while !chars.as_str().starts_with(ends) {
        match chars.next() {
            Some('\\') => {
                let next = chars.next();
                value.extend(
                    next.is_none_or(|next| !escapable.contains(next))
                        .then_some('\\'),
                );
                value.extend(next);
            }
            Some(c) => value.push(c),
            None => break,
        }
    }
    (value.trim().to_owned(), chars.as_str())
}
