//! Indents compact JSON as kube-apiserver does for `pretty=true`, a piece at a time.

use crate::api::scanner::{Scanner, Token};

const BLOCK: usize = 32;
const NEW_LINE: &[u8; BLOCK] = b"\n                               ";

/// A streaming indenter. The pieces may be cut at any byte; a final newline is dropped.
#[derive(Debug, Default)]
pub struct Pretty {
    scanner: Scanner,
    depth: usize,
    /// Just after `{` or `[`. The next token says whether a line break is due: `{}` stays whole.
    opened: bool,
}

impl Pretty {
    /// Appends the indented form of the next piece.
    pub fn push(&mut self, mut compact: &[u8], out: &mut Vec<u8>) {
        while let Some((token, len)) = self.scanner.token(compact) {
            match token {
                Token::Space => {}
                Token::Colon => out.extend_from_slice(b": "),
                Token::Comma => {
                    out.push(b',');
                    self.new_line(out);
                }
                Token::Close => {
                    self.depth = self.depth.saturating_sub(1);
                    if !std::mem::take(&mut self.opened) {
                        self.new_line(out);
                    }
                    out.push(compact[0]);
                }
                Token::Open | Token::String | Token::Literal => {
                    if std::mem::replace(&mut self.opened, token == Token::Open) {
                        self.new_line(out);
                    }
                    self.depth += usize::from(self.opened);
                    copy(compact, len, out);
                }
            }
            compact = &compact[len..];
        }
    }

    #[inline]
    fn new_line(&self, out: &mut Vec<u8>) {
        let end = out.len() + 1 + 2 * self.depth;
        out.extend_from_slice(NEW_LINE);
        out.resize(end, b' ');
    }
}

/// Most tokens fit in one block, and a block of fixed size is copied without a call.
#[inline(always)]
fn copy(text: &[u8], len: usize, out: &mut Vec<u8>) {
    match text.first_chunk::<BLOCK>() {
        Some(block) if len <= BLOCK => {
            out.extend_from_slice(block);
            out.truncate(out.len() - BLOCK + len);
        }
        _ => out.extend_from_slice(&text[..len]),
    }
}
