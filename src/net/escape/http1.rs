//! Follows HTTP/1.1's framing just far enough to know where each request line is.

use bytes::BytesMut;

use super::escape;

/// No line that decides the framing is this long.
const LONGEST_LINE: usize = 128;
const FRAMING_HEADERS: [&str; 3] = ["content-length", "transfer-encoding", "upgrade"];

#[derive(Default)]
pub struct Http1 {
    part: Part,
    /// The start of the present line.
    line: Vec<u8>,
}

#[derive(Default, Clone, Copy)]
enum Part {
    #[default]
    RequestLine,
    /// With what follows them, by those so far.
    Headers(Body),
    /// This many bytes, and then a chunk's size if it is `chunked`.
    Bytes {
        left: u64,
        chunked: bool,
    },
    ChunkSize,
    Trailers,
    /// Another protocol, or something that hyper will refuse.
    Unknown,
}

/// Where headers disagree, the later kind here wins.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Body {
    Length(u64),
    Chunked,
    Unknown,
}

impl Http1 {
    pub fn edit(&mut self, mut bytes: &[u8], out: &mut BytesMut) {
        while !bytes.is_empty() {
            let (end, is_line_end) = match self.part {
                Part::Unknown => (bytes.len(), false),
                Part::Bytes { left, .. } => (left.min(bytes.len() as u64) as usize, false),
                _ => memchr::memchr(b'\n', bytes).map_or((bytes.len(), false), |at| (at + 1, true)),
            };
            let piece;
            (piece, bytes) = bytes.split_at(end);
            match self.part {
                Part::RequestLine => escape(piece, out),
                _ => out.extend_from_slice(piece),
            }
            match &mut self.part {
                Part::Unknown => {}
                Part::Bytes { left, chunked } => {
                    *left -= end as u64;
                    if *left == 0 {
                        self.part = if *chunked {
                            Part::ChunkSize
                        } else {
                            Part::RequestLine
                        };
                    }
                }
                _ => {
                    let room = LONGEST_LINE - self.line.len();
                    self.line.extend_from_slice(&piece[..end.min(room)]);
                }
            }
            if is_line_end {
                self.part = self.after_line();
                self.line.clear();
            }
        }
    }

    fn after_line(&mut self) -> Part {
        self.line.make_ascii_lowercase();
        let (line, is_cut) = (&self.line[..], self.line.len() == LONGEST_LINE);
        let is_blank = matches!(line, b"\n" | b"\r\n");
        match self.part {
            Part::RequestLine | Part::Trailers if is_blank => Part::RequestLine,
            Part::Trailers => Part::Trailers,
            Part::RequestLine => Part::Headers(Body::Length(0)),
            Part::Headers(Body::Length(0)) if is_blank => Part::RequestLine,
            Part::Headers(Body::Length(left)) if is_blank => Part::Bytes {
                left,
                chunked: false,
            },
            Part::Headers(Body::Chunked) if is_blank => Part::ChunkSize,
            Part::Headers(Body::Unknown) if is_blank => Part::Unknown,
            Part::Headers(body) => {
                let named = |name: &'static str| {
                    let value = line.strip_prefix(name.as_bytes())?.strip_prefix(b":")?;
                    Some((name, str::from_utf8(value).unwrap_or_default().trim()))
                };
                let told = match FRAMING_HEADERS.into_iter().find_map(named) {
                    Some(("content-length", value)) if !is_cut => {
                        value.parse().map_or(Body::Unknown, Body::Length)
                    }
                    Some(("transfer-encoding", "chunked")) if !is_cut => Body::Chunked,
                    // `curl --http2` offers this, and it is never taken up.
                    Some(("upgrade", "h2c")) if !is_cut => body,
                    Some(_) => Body::Unknown,
                    None => body,
                };
                Part::Headers(if told > body { told } else { body })
            }
            Part::ChunkSize if !is_cut => {
                let line = String::from_utf8_lossy(line);
                let digits = line.split(';').next().unwrap_or_default().trim_end();
                match u64::from_str_radix(digits, 16).map(|size| size.checked_add(2)) {
                    Ok(Some(2)) => Part::Trailers,
                    Ok(Some(left)) => Part::Bytes {
                        left,
                        chunked: true,
                    },
                    _ => Part::Unknown,
                }
            }
            _ => Part::Unknown,
        }
    }
}
