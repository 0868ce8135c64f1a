//! The one scanner of JSON text, for whatever reads or rewrites it without building a tree.
//!
//! It finds where tokens end, and validates nothing: that is left to serde_json.

/// What a run of bytes is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Token {
    /// `{` or `[`.
    Open,
    /// `}` or `]`.
    Close,
    Comma,
    Colon,
    Space,
    /// A string with its quotes, or as much of it as the piece holds.
    String,
    /// A number, `true`, `false` or `null`, or as much of it as the piece holds.
    Literal,
}

/// Splits text that may come in pieces, cut at any byte. Every byte is in exactly one token.
#[derive(Debug, Default)]
pub struct Scanner(State);

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
enum State {
    #[default]
    BetweenTokens,
    InString,
    AfterBackslash,
}

/// The token that each byte begins.
const BEGINS: [Token; 256] = {
    let mut table = [Token::Literal; 256];
    let mut byte = 0;
    while byte < 256 {
        table[byte] = match byte as u8 {
            b'{' | b'[' => Token::Open,
            b'}' | b']' => Token::Close,
            b',' => Token::Comma,
            b':' => Token::Colon,
            b' ' | b'\t' | b'\r' | b'\n' => Token::Space,
            b'"' => Token::String,
            _ => Token::Literal,
        };
        byte += 1;
    }
    table
};

impl Scanner {
    /// The token that `text` starts with, and its length. The next call is for what follows it.
    #[inline(always)]
    pub fn token(&mut self, text: &[u8]) -> Option<(Token, usize)> {
        let begins = |byte: &u8| BEGINS[usize::from(*byte)];
        let token = begins(text.first()?);
        let inside = match (self.0, token) {
            (State::BetweenTokens, Token::String) | (State::AfterBackslash, _) => 1,
            (State::InString, _) => 0,
            (State::BetweenTokens, Token::Literal) => {
                let end = text.iter().position(|byte| begins(byte) != Token::Literal);
                return Some((token, end.unwrap_or(text.len())));
            }
            (State::BetweenTokens, _) => return Some((token, 1)),
        };
        Some((Token::String, self.string_end(text, inside)))
    }

    /// Where the string ends that `at` is inside of.
    #[inline(always)]
    fn string_end(&mut self, text: &[u8], mut at: usize) -> usize {
        while let Some(stop) = quote_or_backslash(&text[at..]) {
            at += stop + 1;
            if text[at - 1] == b'"' {
                self.0 = State::BetweenTokens;
                return at;
            }
            if at == text.len() {
                self.0 = State::AfterBackslash;
                return at;
            }
            at += 1;
        }
        self.0 = State::InString;
        text.len()
    }
}

/// The tokens of a whole text.
#[inline]
pub fn tokens(mut text: &[u8]) -> impl Iterator<Item = (Token, &[u8])> {
    let mut scanner = Scanner::default();
    std::iter::from_fn(move || {
        let (token, len) = scanner.token(text)?;
        Some((token, text.split_off(..len)?))
    })
}

/// Most strings end within 32 bytes, which are searched eight at a time and without a call.
#[inline(always)]
fn quote_or_backslash(text: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // The lowest set bit marks the first byte that equals `byte`.
    let equal = |word: u64, byte: u8| {
        let difference = word ^ (ONES * u64::from(byte));
        difference.wrapping_sub(ONES) & !difference & (ONES << 7)
    };
    if let Some(block) = text.first_chunk::<32>() {
        for (index, bytes) in block.as_chunks().0.iter().enumerate() {
            let word = u64::from_le_bytes(*bytes);
            let found = equal(word, b'"') | equal(word, b'\\');
            if found != 0 {
                return Some(index * 8 + found.trailing_zeros() as usize / 8);
            }
        }
    }
    memchr::memchr2(b'"', b'\\', text)
}

#[cfg(test)]
mod tests {
    use super::Token::*;
    use super::*;

    #[test]
    fn each_byte_is_in_the_same_token_wherever_the_text_is_cut() {
        let long = format!(r#""{0}\"{0}\\""#, "[x]".repeat(15));
        let expected = [
            (Open, "{"),
            (String, r#""a\\""#),
            (Colon, ":"),
            (Space, "\n"),
            (Open, "["),
            (Literal, "-1.5e3"),
            (Comma, ","),
            (String, &long),
            (Comma, ","),
            (String, r#""""#),
            (Literal, "null"),
            (Close, "]"),
            (Close, "}"),
        ]
        .map(|(token, text)| (token, text.as_bytes()));
        let text = expected.map(|(_, text)| text).concat();
        assert_eq!(Vec::from_iter(tokens(&text)), expected);

        let of_bytes = expected.map(|(token, text)| vec![token; text.len()]);
        for size in 1..text.len() {
            let (mut scanner, mut seen) = (Scanner::default(), Vec::new());
            for mut piece in text.chunks(size) {
                while let Some((token, len)) = scanner.token(piece) {
                    seen.extend(std::iter::repeat_n(token, len));
                    piece = &piece[len..];
                }
            }
            assert_eq!(seen, of_bytes.concat(), "pieces of {size}");
        }
    }
}
