//! Recognises the JSON of managedFields, 64 bytes at a time.
//!
//! They are half of a typical object, and their keys are short, so a scan that branches at each key
//! mostly waits for the processor to take back a wrong guess. Here each kind of token is a mask with
//! a bit for each byte, and the grammar is a few rules for what may follow what.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, i8x64};

use crate::api::nesting::Nesting;

const BLOCK: usize = 64;

/// Whether `text` is compact JSON made of objects alone, with no escape but `\"` and nothing that
/// Go would escape. It may say no to one that is within a level of the limit on nesting.
pub(super) fn is_field_set(text: &[u8], nesting: Nesting) -> bool {
    dispatch!(Level::new(), simd => recognise(simd, text, nesting))
}

/// It must be inlined to be compiled for the instructions that `simd` stands for.
#[inline(always)]
fn recognise(simd: impl Simd, text: &[u8], nesting: Nesting) -> bool {
    let [b'{', members @ .., b'}'] = text else {
        return false;
    };
    let (blocks, rest) = members.as_chunks();
    // The first byte of the padding stands for the last brace.
    let mut last = [b'}'; BLOCK];
    last[..rest.len()].copy_from_slice(rest);
    let mut scan = Scan {
        before: Tokens {
            open: !0,
            ..Tokens::default()
        },
        ..Scan::default()
    };
    for block in blocks {
        scan.block(simd, block, !0);
    }
    scan.block(simd, &last, (1 << rest.len()) - 1);
    let is_closed = scan.before.in_string >> 63 == 0 && scan.depth == 0 && scan.lowest == 0;
    let is_shallow = scan.highest.unsigned_abs() + 2 < nesting.left();
    scan.flaws == 0 && is_closed && (is_shallow || (members.is_empty() && nesting.left() > 0))
}

/// Bit `i` stands for byte `i` of a block.
#[derive(Default)]
struct Tokens {
    backslash: u64,
    /// From an opening quote up to, but without, the closing one.
    in_string: u64,
    closing_quote: u64,
    // These lie outside strings.
    open: u64,
    close: u64,
    colon: u64,
    comma: u64,
}

#[derive(Default)]
struct Scan {
    before: Tokens,
    flaws: u64,
    /// Below the outermost object, and not counting empty ones.
    depth: isize,
    lowest: isize,
    highest: isize,
}

impl Scan {
    /// Only the bytes in `counted` can open or close an object.
    #[inline(always)]
    fn block(&mut self, simd: impl Simd, block: &[u8; BLOCK], counted: u64) {
        let bytes = i8x64::simd_from(simd, block.map(u8::cast_signed));
        let find = |byte: u8| bytes.simd_eq(byte.cast_signed()).to_bitmask();
        // Signed, so what is not ASCII is below a space too. The last test finds `<` as well.
        let unsafe_bytes = bytes.simd_lt(b' '.cast_signed())
            | bytes.simd_eq(b'&'.cast_signed())
            | (bytes | 2).simd_eq(b'>'.cast_signed());

        let after = |now: u64, before: u64| now << 1 | before >> 63;
        let (before, backslash, any_quote) = (&self.before, find(b'\\'), find(b'"'));
        let escaped = after(backslash, before.backslash);
        let quote = any_quote & !escaped;
        let in_string = running_parity(quote) ^ (before.in_string >> 63).wrapping_neg();
        let now = Tokens {
            backslash,
            in_string,
            closing_quote: quote & !in_string,
            open: find(b'{') & !in_string,
            close: find(b'}') & !in_string,
            colon: find(b':') & !in_string,
            comma: find(b',') & !in_string,
        };
        // Each token fixes what comes next, so no other byte can lie outside a string.
        self.flaws |= unsafe_bytes.to_bitmask()
            | escaped & !any_quote
            | after(now.closing_quote, before.closing_quote) & !now.colon
            | after(now.colon, before.colon) & !now.open
            | after(now.open, before.open) & !(quote | now.close)
            | after(now.close, before.close) & !(now.close | now.comma)
            | after(now.comma, before.comma) & !quote;

        let (open, close) = (now.open & counted, now.close & counted);
        let empty = open & close >> 1;
        let mut braces = (open | close) & !(empty | empty << 1);
        while braces != 0 {
            self.depth += (open >> braces.trailing_zeros() & 1) as isize * 2 - 1;
            (self.lowest, self.highest) =
                (self.lowest.min(self.depth), self.highest.max(self.depth));
            braces &= braces - 1;
        }
        self.before = now;
    }
}

/// Bit `i` tells whether an odd number of the bits up to and including `i` are set.
#[inline(always)]
fn running_parity(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32]
        .into_iter()
        .fold(bits, |bits, shift| bits ^ bits << shift)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::Value;

    use super::*;

    fn random_set(depth: usize, random: &mut Rng) -> String {
        const PARTS: [&str; 9] = ["f:name", ".", "k:{", "}", ",", ":", "\\\"", " ", "abcdefg"];
        let members = (0..random.usize(..=depth.min(4))).map(|_| {
            let key = (0..random.usize(..6)).map(|_| PARTS[random.usize(..PARTS.len())]);
            let key = String::from_iter(key);
            format!("\"{key}\":{}", random_set(depth - 1, random))
        });
        format!("{{{}}}", Vec::from_iter(members).join(","))
    }

    /// The same question, asked of a parser.
    fn is_by_parsing(text: &[u8]) -> bool {
        use crate::api::scanner::{Token, tokens};
        let is_plain = |byte: &u8| matches!(byte, b' '..0x80) && !b"<>&".contains(byte);
        let escapes_only_quotes = text.windows(2).all(|two| two[0] != b'\\' || two[1] == b'"');
        let mut shape = Vec::new();
        for (token, bytes) in tokens(text) {
            shape.extend(if token == Token::String { b"s" } else { bytes });
        }
        serde_json::from_slice::<Value>(text).is_ok_and(|value| value.is_object())
            && text.iter().all(is_plain)
            && escapes_only_quotes
            && shape.iter().all(|byte| b"{}:,s".contains(byte))
            && !shape.windows(2).any(|two| two == b":s")
    }

    #[test]
    fn it_agrees_with_a_parser_on_sound_and_damaged_texts() {
        const BYTES: &[u8] = b"{}{}\"\"\\:, a1[<>&\n\x7f\x80";
        let (mut random, mut outcomes) = (Rng::with_seed(1), [0; 2]);
        for _ in 0..60_000 {
            let mut text = random_set(random.usize(..5), &mut random).into_bytes();
            for _ in 0..random.usize(..3) {
                let (at, byte) = (
                    random.usize(..=text.len()),
                    BYTES[random.usize(..BYTES.len())],
                );
                match random.u8(..5) {
                    0 if at < text.len() => text[at] = byte,
                    1 if at < text.len() => _ = text.remove(at),
                    2 => _ = text.splice(at..at, *br#"},"a":{"#),
                    3 => _ = text.splice(at.., *b"}"),
                    _ => text.insert(at, byte),
                }
            }
            let expected = is_by_parsing(&text);
            let found = is_field_set(&text, Nesting::DEFAULT);
            assert_eq!(found, expected, "{}", text.escape_ascii());
            // Without the instructions that only some processors have.
            let plainly =
                dispatch!(Level::baseline(), simd => recognise(simd, &text, Nesting::DEFAULT));
            assert_eq!(plainly, expected, "{}", text.escape_ascii());
            outcomes[usize::from(found)] += 1;
        }
        assert!(outcomes.iter().all(|count| *count > 15_000), "{outcomes:?}");
    }

    #[test]
    fn it_takes_nothing_that_is_nested_past_the_limit() {
        let limit = Nesting::DEFAULT.left();
        for depth in 0..limit + 3 {
            let text = format!("{}{{}}{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
            let is_taken = is_field_set(text.as_bytes(), Nesting::DEFAULT);
            assert!(!is_taken || Nesting::DEFAULT.check_json(text.as_bytes()).is_ok());
            assert!(is_taken || depth + 3 > limit, "{depth}");
        }
    }
}
