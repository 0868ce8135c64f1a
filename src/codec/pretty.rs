//! Indents compact JSON as kube-apiserver does for `pretty=true`, a piece at a time.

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
        while let [byte, ..] = *compact {
            let mut len = 1;
            match self.place {
                Place::InString => {
                    let stop = memchr::memchr2(b'"', b'\\', compact);
                    len = stop.map_or(compact.len(), |stop| stop + 1);
                    out.extend_from_slice(&compact[..len]);
                    self.place = match compact[len - 1] {
                        b'"' => Place::Between,
                        b'\\' => Place::AfterBackslash,
                        _ => Place::InString,
                    };
                }
                Place::AfterBackslash => {
                    out.push(byte);
                    self.place = Place::InString;
                }
                Place::Between | Place::Opened => self.token(byte, out),
            }
            compact = &compact[len..];
        }
    }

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

    fn new_line(&self, out: &mut Vec<u8>) {
        out.push(b'\n');
        out.resize(out.len() + 2 * self.depth, b' ');
    }
}
