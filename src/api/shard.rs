//! `shardSelector`, of Kubernetes 1.36: ranges of the FNV-1a hash of a UID or a namespace.
//!
//! The syntax is a corner of CEL: `shardRange(FIELD, 'START', 'END')`, joined by `||`.

use std::fmt;
use std::hash::Hasher;
use std::ops::Range;

use fnv::FnvHasher;

use super::go;
use super::status::Status;

const UID: &str = "object.metadata.uid";
const NAMESPACE: &str = "object.metadata.namespace";
/// One more than the largest hash.
const END: u128 = 1 << 64;

/// What is hashed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ShardKey {
    Uid,
    Namespace,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Shard {
    pub key: ShardKey,
    ranges: Vec<Range<u128>>,
}

impl Shard {
    /// `None` for the empty text, which selects everything.
    pub fn parse(text: &str) -> Result<Option<Self>, Status> {
        (!text.is_empty())
            .then(|| Parser(text).selector())
            .transpose()
            .map_err(|fault| Status::bad_request(format!("invalid shard selector: {fault}")))
    }

    pub fn contains(&self, value: &str) -> bool {
        let mut hasher = FnvHasher::default();
        hasher.write(value.as_bytes());
        let hash = u128::from(hasher.finish());
        self.ranges.iter().any(|range| range.contains(&hash))
    }
}

/// The canonical form, which a list's `metadata.shardInfo` echoes.
impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let field = match self.key {
            ShardKey::Uid => UID,
            ShardKey::Namespace => NAMESPACE,
        };
        for (index, Range { start, end }) in self.ranges.iter().enumerate() {
            let or = if index == 0 { "" } else { " || " };
            write!(f, "{or}shardRange({field}, '{start:#018x}', '{end:#018x}')")?;
        }
        Ok(())
    }
}

struct Parser<'a>(&'a str);

impl Parser<'_> {
    /// With `||` as the only operator, parentheses need only balance.
    fn selector(mut self) -> Result<Shard, String> {
        let (mut shard, mut depth) = (None, 0_usize);
        loop {
            while self.take("(") {
                depth += 1;
            }
            let (key, range) = self.call()?;
            let ranges = Vec::new();
            let mut so_far = shard.unwrap_or(Shard { key, ranges });
            if so_far.key != key {
                return Err("all shard ranges must use the same field".to_owned());
            }
            so_far.ranges.push(range);
            while depth > 0 && self.take(")") {
                depth -= 1;
            }
            if depth == 0 && self.0.trim().is_empty() {
                return Ok(so_far);
            }
            self.expect("||")?;
            shard = Some(so_far);
        }
    }

    fn call(&mut self) -> Result<(ShardKey, Range<u128>), String> {
        self.expect("shardRange")?;
        self.expect("(")?;
        let (field, rest) = self.0.split_once(',').unwrap_or((self.0, ""));
        let key = match field.trim() {
            UID => ShardKey::Uid,
            NAMESPACE => ShardKey::Namespace,
            other => {
                let other = go::quote(other);
                return Err(format!(
                    "unsupported field path {other}; supported: {UID}, {NAMESPACE}"
                ));
            }
        };
        self.0 = rest;
        let start = self.bound()?;
        self.expect(",")?;
        let end = self.bound()?;
        self.expect(")")?;
        if start >= end {
            return Err(format!(
                "shard range start {start:#018x} must be less than end {end:#018x}"
            ));
        }
        Ok((key, start..end))
    }

    fn bound(&mut self) -> Result<u128, String> {
        let quote = ["'", "\""].into_iter().find(|quote| self.take(quote));
        let (text, rest) = quote
            .and_then(|quote| self.0.split_once(quote))
            .ok_or("a bound must be a string literal")?;
        self.0 = rest;
        text.strip_prefix("0x")
            .and_then(|digits| u128::from_str_radix(digits, 16).ok())
            .filter(|&bound| bound <= END && format!("{bound:#018x}") == text)
            .ok_or_else(|| {
                let text = go::quote(text);
                format!("a bound must be 0x and 16 lower-case hex digits, or {END:#x}; got {text}")
            })
    }

    fn take(&mut self, token: &str) -> bool {
        let rest = self.0.trim_start().strip_prefix(token);
        self.0 = rest.unwrap_or(self.0);
        rest.is_some()
    }

    fn expect(&mut self, token: &str) -> Result<(), String> {
        match self.take(token) {
            true => Ok(()),
            false => Err(format!("expected {token} at {}", go::quote(self.0))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOW: &str = "shardRange(object.metadata.uid, '0x0000000000000000', '0x8000000000000000')";
    const HIGH: &str =
        "shardRange(object.metadata.uid, '0x8000000000000000', '0x10000000000000000')";

    fn shard(text: &str) -> Shard {
        Shard::parse(text).unwrap().unwrap()
    }

    #[test]
    fn what_kubernetes_accepts_is_echoed_in_its_canonical_form() {
        let both = format!("{LOW} || {HIGH}");
        let namespaces =
            "shardRange(object.metadata.namespace, '0x00000000000000aa', '0x00000000000000ff')";
        for text in [LOW, HIGH, &both, namespaces] {
            assert_eq!(shard(text).to_string(), text);
            assert_eq!(shard(&text.replace(' ', "")), shard(text));
            assert_eq!(shard(&text.replace('\'', "\"")), shard(text));
            assert_eq!(
                shard(&format!(" ( {} ) ", text.replace(',', " , "))),
                shard(text)
            );
        }
    }

    #[test]
    fn what_kubernetes_refuses_is_refused() {
        for text in [
            " ".to_owned(),
            LOW.replace("'0x0", "'0"),
            LOW.replace("'0x8", "'8"),
            LOW.replace("0x0000000000000000", "0x"),
            LOW.replace("0x0000000000000000", "0x0"),
            LOW.replace("0x8000000000000000", "0xff"),
            LOW.replace("0x8", "0xA"),
            LOW.replace("0x8", "0xg"),
            LOW.replace("0x8", "0x008"),
            LOW.replace("0x8", "0x0"),
            LOW.replace("0x0", "0xf"),
            HIGH.replace("0x1", "0x2"),
            LOW.replace("uid", "name"),
            LOW.replace("uid", "labels"),
            LOW.replace("shardRange", "invalidFunc"),
            LOW.replace('\'', ""),
            LOW.replace(", '0x8000000000000000'", ""),
            LOW.replace("'0x0000000000000000'", "hex(0)"),
            "object.metadata.uid > '0x0'".to_owned(),
            format!("{LOW} && {HIGH}"),
            format!("{LOW} ||"),
            format!("({LOW}"),
            format!("{LOW} || {}", HIGH.replace("uid", "namespace")),
        ] {
            assert_eq!(Shard::parse(&text).unwrap_err().code, 400, "{text}");
        }
    }

    #[test]
    fn a_range_holds_its_start_and_not_its_end() {
        // FNV-1a's published vectors.
        for (value, hash) in [
            ("", 0xcbf2_9ce4_8422_2325),
            ("foobar", 0x8594_4171_f739_67e8),
        ] {
            let holds = |range| {
                Shard {
                    key: ShardKey::Uid,
                    ranges: vec![range],
                }
                .contains(value)
            };
            assert!(holds(hash..hash + 1) && holds(0..END));
            assert!(!holds(0..hash) && !holds(hash + 1..END));
        }
    }
}
