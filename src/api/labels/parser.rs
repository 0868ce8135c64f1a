//! The grammar of label selectors. Errors are worded as kube-apiserver words them.

use std::collections::BTreeSet;

use super::{Operator, Requirement, syntax};
use crate::api::go;
use crate::api::status::aggregate;

/// Longer ones first, so that the first match is the right one.
const SYMBOLS: [&str; 9] = ["==", "!=", "=", "!", "(", ")", ",", ">", "<"];
const SPACES: [char; 4] = [' ', '\t', '\r', '\n'];
/// The token at the end of the text.
const END: &str = "";
/// Earlier releases read two commas in a set as one step, and so refuse `(x,,)`.
const COMMAS_COUNT_SINGLY: u32 = 35;

pub fn parse(text: &str, minor: u32) -> Result<Vec<Requirement>, String> {
    let mut tokens = Tokens(text);
    let mut requirements = Vec::new();
    match tokens.peek() {
        END => return Ok(requirements),
        token if starts_requirement(token) => {}
        token => return Err(unexpected(token, "!, identifier, or 'end of string'")),
    }
    loop {
        let requirement = tokens.requirement(minor);
        requirements.push(requirement.map_err(|e| format!("unable to parse requirement: {e}"))?);
        match (tokens.take(), tokens.peek()) {
            (END, _) => return Ok(requirements),
            (",", next) if starts_requirement(next) => {}
            (",", next) => return Err(unexpected(next, "identifier after ','")),
            (token, _) => return Err(unexpected(token, "',' or 'end of string'")),
        }
    }
}

/// The text that is still to be read.
#[derive(Clone, Copy)]
struct Tokens<'a>(&'a str);

impl<'a> Tokens<'a> {
    fn take(&mut self) -> &'a str {
        let text = self.0.trim_start_matches(SPACES);
        let ends_word = |c| c == '\0' || SPACES.contains(&c) || "=!(),><".contains(c);
        let length = match SYMBOLS.iter().find(|symbol| text.starts_with(**symbol)) {
            Some(symbol) => symbol.len(),
            None => text.find(ends_word).unwrap_or(text.len()),
        };
        let (token, rest) = text.split_at(length);
        // To Kubernetes a NUL directly after a token ends that token, and any other the text.
        self.0 = if token == END {
            END
        } else {
            rest.strip_prefix('\0').unwrap_or(rest)
        };
        token
    }

    fn peek(mut self) -> &'a str {
        self.take()
    }

    fn word(&mut self) -> Result<&'a str, String> {
        let token = self.take();
        if is_word(token) {
            Ok(token)
        } else {
            Err(unexpected(token, "identifier"))
        }
    }

    fn requirement(&mut self, minor: u32) -> Result<Requirement, String> {
        let negated = self.peek() == "!";
        if negated {
            self.take();
        }
        let key = self.word()?;
        if let Some(fault) = syntax::key_fault(key) {
            return Err(format!("<nil>: Invalid value: {}: {fault}", go::quote(key)));
        }
        let operator = match self.peek() {
            _ if negated => Operator::Absent,
            END | "," => Operator::Exists,
            _ => self.operator()?,
        };
        let values = match operator {
            Operator::Exists | Operator::Absent => BTreeSet::new(),
            Operator::In | Operator::NotIn => self.set(minor)?,
            _ if matches!(self.peek(), END | ",") => [""].into(),
            _ => [self.word()?].into(),
        };
        check_values(key, operator, &values)?;
        let values = values.into_iter().map(str::to_owned).collect();
        Ok(Requirement {
            key: key.to_owned(),
            operator,
            values,
        })
    }

    fn operator(&mut self) -> Result<Operator, String> {
        Ok(match self.take() {
            "=" => Operator::Equals,
            "==" => Operator::DoubleEquals,
            "!=" => Operator::NotEquals,
            "in" => Operator::In,
            "notin" => Operator::NotIn,
            ">" => Operator::Greater,
            "<" => Operator::Less,
            token => return Err(unexpected(token, "in, notin, =, ==, !=, gt, lt")),
        })
    }

    /// `(a,b)`. A missing element is the empty value, in those places where Kubernetes allows one.
    fn set(&mut self, minor: u32) -> Result<BTreeSet<&'a str>, String> {
        match (self.take(), self.peek()) {
            ("(", next) if is_word(next) || next == "," || next == ")" => {}
            ("(", next) => return Err(unexpected(next, "',', ')' or identifier")),
            (token, _) => return Err(format!("found '{token}' expected: '('")),
        }
        let mut values = BTreeSet::new();
        loop {
            match (self.take(), self.peek()) {
                (")", _) if values.is_empty() => return Ok([""].into()),
                (",", next) => {
                    if values.is_empty() || next == "," || next == ")" {
                        values.insert("");
                    }
                    let takes_next = next == ")" || (next == "," && minor < COMMAS_COUNT_SINGLY);
                    if takes_next && self.take() == ")" {
                        return Ok(values);
                    }
                }
                (word, next) if is_word(word) => {
                    values.insert(word);
                    match next {
                        "," => {}
                        _ if self.take() == ")" => return Ok(values),
                        _ => return Err(unexpected(next, "',' or ')'")),
                    }
                }
                (token, _) => return Err(unexpected(token, "',', or identifier")),
            }
        }
    }
}

fn check_values(key: &str, operator: Operator, values: &BTreeSet<&str>) -> Result<(), String> {
    let mut faults = Vec::new();
    for (index, value) in values.iter().enumerate() {
        let mut report = |path: &str, fault: &str| {
            faults.push(format!(
                "values[{index}]{path}: Invalid value: {}: {fault}",
                go::quote(value)
            ));
        };
        if matches!(operator, Operator::Greater | Operator::Less) && value.parse::<i64>().is_err() {
            report("", "for 'Gt', 'Lt' operators, the value must be an integer");
        }
        if let Some(fault) = syntax::value_fault(value) {
            report(&format!("[{key}]"), &fault);
        }
    }
    if faults.is_empty() {
        Ok(())
    } else {
        Err(aggregate(&faults))
    }
}

fn is_word(token: &str) -> bool {
    token != END && !SYMBOLS.contains(&token)
}

fn starts_requirement(token: &str) -> bool {
    is_word(token) || token == "!"
}

fn unexpected(token: &str, expected: &str) -> String {
    format!("found '{token}', expected: {expected}")
}
