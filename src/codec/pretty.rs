//! Indents compact JSON as kube-apiserver does for `pretty=true`, a piece at a time.

const BLOCK: usize = 32;
const NEW_LINE: &[u8; BLOCK] = b"\n                               ";

/// The first quote or backslash of a block, eight bytes at a time.
#[inline]
fn stop_in(block: &[u8; BLOCK]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // The lowest set bit marks the first byte that equals `byte`.
    let equal = |word: u64, byte: u8| {
        let difference = word ^ (ONES * u64::from(byte));
        difference.wrapping_sub(ONES) & !difference & (ONES << 7)
    };
    block
        .as_chunks()
        .0
        .iter()
        .enumerate()
        .find_map(|(index, bytes)| {
            let word = u64::from_le_bytes(*bytes);
            let found = equal(word, b'"') | equal(word, b'\\');
            (found != 0).then(|| index * 8 + found.trailing_zeros() as usize / 8)
        })
}

/// A streaming indenter. The pieces may be cut at any byte; a final newline is dropped.
#[derive(Debug, Default)]
pub struct Pretty {
    depth: usize,
    place: Place,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
enum Place {
    #[default]
    Between,
    /// Just after `{` or `[`. The next byte says whether a line break is due: `{}` stays whole.
    Opened,
    InString,
    AfterBackslash,
}

impl Pretty {
    /// Appends the indented form of the next piece.
    pub fn push(&mut self, mut compact: &[u8], out: &mut Vec<u8>) {
        while let [byte, ref rest @ ..] = *compact {
            compact = match self.place {
                Place::InString => self.string(compact, out),
                Place::AfterBackslash => {
                    out.push(byte);
                    self.place = Place::InString;
                    rest
                }
                Place::Between | Place::Opened => {
                    self.token(byte, out);
                    rest
                }
            };
        }
    }

    /// Copies up to and including the next quote or backslash, and returns what follows.
    #[inline]
    fn string<'a>(&mut self, text: &'a [u8], out: &mut Vec<u8>) -> &'a [u8] {
        // Most strings end within one block, and a block of fixed size is copied without a call.
        let stop = match text
            .first_chunk::<BLOCK>()
            .and_then(|block| Some((block, stop_in(block)?)))
        {
            Some((block, stop)) => {
                out.extend_from_slice(block);
                out.truncate(out.len() - BLOCK + stop + 1);
                stop
            }
            None => {
                let stop = memchr::memchr2(b'"', b'\\', text).unwrap_or(text.len() - 1);
                out.extend_from_slice(&text[..=stop]);
                stop
            }
        };
        self.place = match text[stop] {
            b'"' => Place::Between,
            b'\\' => Place::AfterBackslash,
            _ => Place::InString,
        };
        &text[stop + 1..]
    }

    #[inline]
    fn token(&mut self, byte: u8, out: &mut Vec<u8>) {
        if byte.is_ascii_whitespace() {
            return;
        }
        let opened = std::mem::take(&mut self.place) == Place::Opened;
        let closes = matches!(byte, b'}' | b']');
        self.depth = self.depth.saturating_sub(closes.into());
        if opened != closes {
            self.new_line(out);
        }
        out.push(byte);
        match byte {
            b'{' | b'[' => (self.depth, self.place) = (self.depth + 1, Place::Opened),
            b'"' => self.place = Place::InString,
            b',' => self.new_line(out),
            b':' => out.push(b' '),
            _ => {}
        }
    }

    #[inline]
    fn new_line(&self, out: &mut Vec<u8>) {
        let end = out.len() + 1 + 2 * self.depth;
        out.extend_from_slice(NEW_LINE);
        out.resize(end, b' ');
    }
}
