//! How deep a stored value may nest. It bounds the stack of every recursive walk.

use std::fmt;
use std::str::FromStr;

use super::scanner::{Token, tokens};

/// A limit, and how much of it a walk has used.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Nesting {
    level: u16,
    limit: u16,
}

#[derive(Debug, thiserror::Error)]
#[error("nested more than {0} levels deep (--max-nesting)")]
pub struct TooDeep(u16);

impl Nesting {
    pub const DEFAULT: Self = Self::of(128);
    /// Lower, and ordinary pods would be unreadable.
    const LEAST: u16 = 16;
    /// The most that can be set, and so the limit of whatever reads a value after its check.
    pub const MOST: Self = Self::of(1000);
    /// Of JSON that was rendered from such a value. A message in a list is two levels of JSON, and
    /// embedded JSON, like a CRD's default, has a limit of its own.
    pub const RENDERED: Self = Self::of(3 * Self::MOST.limit + 8);
    /// A thread with this much stack can walk any of them, even in a debug build.
    pub const STACK: usize = 16 << 20;

    const fn of(limit: u16) -> Self {
        Self { level: 0, limit }
    }

    /// The same limit, for a value that starts here.
    pub fn afresh(self) -> Self {
        Self::of(self.limit)
    }

    /// The nesting of a value's children.
    #[inline]
    pub fn descend(self) -> Result<Self, TooDeep> {
        let level = self.level + 1;
        (level <= self.limit)
            .then_some(Self { level, ..self })
            .ok_or(TooDeep(self.limit))
    }

    /// How many more times it can descend.
    pub fn left(self) -> usize {
        (self.limit - self.level).into()
    }

    /// Counts the brackets of JSON text, which need not be valid.
    pub fn check_json(self, text: &[u8]) -> Result<(), TooDeep> {
        let mut open = 0_usize;
        for (token, _) in tokens(text) {
            match token {
                Token::Open if open == self.left() => return Err(TooDeep(self.limit)),
                Token::Open => open += 1,
                Token::Close => open = open.saturating_sub(1),
                _ => {}
            }
        }
        Ok(())
    }
}

impl FromStr for Nesting {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (least, most) = (Self::LEAST, Self::MOST);
        let limit = text.trim().parse().ok();
        limit
            .filter(|limit| (least..=most.limit).contains(limit))
            .map(Self::of)
            .ok_or_else(|| format!("write a whole number from {least} to {most}"))
    }
}

impl fmt::Display for Nesting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.limit.fmt(f)
    }
}
