//! Decodes each header block, and writes it again as plain literals. A path cannot be edited in
//! place, since a later request may refer to it by its index. Other frames pass as they are.

use std::io;

use bytes::{Buf, BytesMut};
use httlib_huffman::DecoderSpeed;
use loona_hpack::Decoder;
use loona_hpack::encoder::encode_integer;

use super::escape;

pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const FRAME_HEAD: usize = 9;
/// The sizes of a frame and of the table, which hyper leaves at their defaults.
const LONGEST_FRAME: usize = 16 << 10;
const TABLE_BYTES: usize = 4096;
/// What a field counts for beside its name and value.
const FIELD_OVERHEAD: usize = 32;
/// So that a head well past the limit still gets a 431, and not a closed connection.
const SPARE_FRAMES: usize = 8;

const HEADERS: u8 = 1;
const CONTINUATION: u8 = 9;
const END_STREAM: u8 = 0x1;
const END_HEADERS: u8 = 0x4;
const PADDED: u8 = 0x8;
const PRIORITY: u8 = 0x20;

pub struct Http2 {
    decoder: Decoder<'static>,
    head_bytes: usize,
    input: BytesMut,
    /// What is left of a frame that passes.
    passing: usize,
    /// The frames of a header block that has not ended.
    block: Vec<BytesMut>,
    is_first: bool,
}

fn broken(why: &str) -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        format!("an HTTP/2 header block {why}"),
    )
}

impl Http2 {
    pub fn new(head_bytes: usize) -> Self {
        let mut decoder = Decoder::new();
        decoder.set_max_allowed_table_size(TABLE_BYTES);
        Self {
            decoder,
            head_bytes,
            input: BytesMut::new(),
            passing: 0,
            block: Vec::new(),
            is_first: true,
        }
    }

    /// Whether [`edit`](Self::edit) can go on without more bytes.
    pub fn has_more(&self) -> bool {
        match self.input.first_chunk::<FRAME_HEAD>() {
            _ if self.passing > 0 => !self.input.is_empty(),
            Some(head) => {
                !self.is_edited(head)
                    || self.input.len() >= frame_len(head).min(FRAME_HEAD + LONGEST_FRAME + 1)
            }
            None => false,
        }
    }

    fn is_edited(&self, head: &[u8]) -> bool {
        head[3] == HEADERS || !self.block.is_empty()
    }

    /// Stops once it has written as much as one head may take, since a few bytes can stand for that.
    pub fn edit(&mut self, bytes: &[u8], out: &mut BytesMut) -> io::Result<()> {
        self.input.extend_from_slice(bytes);
        while self.has_more() && out.len() < self.head_bytes {
            if self.passing > 0 {
                let ready = self.passing.min(self.input.len());
                out.extend_from_slice(&self.input[..ready]);
                self.input.advance(ready);
                self.passing -= ready;
            } else if self.is_edited(&self.input) {
                self.take_frame(out)?;
            } else {
                self.passing = frame_len(&self.input);
            }
        }
        if self.input.is_empty() {
            self.input = BytesMut::new();
        }
        Ok(())
    }

    fn take_frame(&mut self, out: &mut BytesMut) -> io::Result<()> {
        let length = frame_len(&self.input);
        let most_frames = self.head_bytes / LONGEST_FRAME + SPARE_FRAMES;
        if length > FRAME_HEAD + LONGEST_FRAME || self.block.len() >= most_frames {
            return Err(broken("is too long"));
        }
        let frame = self.input.split_to(length);
        if self
            .block
            .first()
            .is_some_and(|first| frame[3] != CONTINUATION || frame[5..9] != first[5..9])
        {
            return Err(broken("is interrupted"));
        }
        let ends = frame[4] & END_HEADERS != 0;
        self.block.push(frame);
        if !ends {
            return Ok(());
        }
        let frames = std::mem::take(&mut self.block);
        let Some(fields) = self.rewrite(&frames)? else {
            // The table is as the client believes, since nothing has been edited.
            self.passing = usize::MAX;
            frames.iter().for_each(|frame| out.extend_from_slice(frame));
            return Ok(());
        };
        let (mut kind, mut flags, mut rest) = (HEADERS, frames[0][4] & END_STREAM, &fields[..]);
        while flags & END_HEADERS == 0 {
            let payload;
            (payload, rest) = rest.split_at(rest.len().min(LONGEST_FRAME));
            flags |= if rest.is_empty() { END_HEADERS } else { 0 };
            out.extend_from_slice(&(payload.len() as u32).to_be_bytes()[1..]);
            out.extend_from_slice(&[kind, flags]);
            out.extend_from_slice(&frames[0][5..FRAME_HEAD]);
            out.extend_from_slice(payload);
            (kind, flags) = (CONTINUATION, flags & END_HEADERS);
        }
        Ok(())
    }

    /// `None` if the connection is client-go's, which escapes its URLs and should not pay for this.
    fn rewrite(&mut self, frames: &[BytesMut]) -> io::Result<Option<Vec<u8>>> {
        let (flags, first) = (frames[0][4], &frames[0][FRAME_HEAD..]);
        let padding = first
            .first()
            .filter(|_| flags & PADDED != 0)
            .map(|&bytes| usize::from(bytes));
        let start = usize::from(padding.is_some()) + if flags & PRIORITY != 0 { 5 } else { 0 };
        let end = first.len().checked_sub(padding.unwrap_or(0));
        let mut block = end
            .and_then(|end| first.get(start..end))
            .ok_or_else(|| broken("is malformed"))?
            .to_vec();
        frames[1..]
            .iter()
            .for_each(|frame| block.extend_from_slice(&frame[FRAME_HEAD..]));

        let block = without_huffman(&block).ok_or_else(|| broken("is malformed"))?;
        let (mut fields, mut counted) = (Vec::new(), 0);
        let (mut is_client_go, mut is_changed) = (false, false);
        let decoded = self.decoder.decode_with_cb(&block, |name, mut value| {
            // Past its limit hyper answers 431, whatever else there is.
            if counted > self.head_bytes {
                return;
            }
            if *name == *b":path" {
                let mut path = Vec::new();
                escape(&value, &mut path);
                is_changed |= path.len() != value.len();
                value = path.into();
            }
            is_client_go |=
                *name == *b"user-agent" && memchr::memmem::find(&value, b") kubernetes/").is_some();
            counted += name.len() + value.len() + FIELD_OVERHEAD;
            fields.push(0);
            for text in [name, value] {
                fields.extend(encode_integer(text.len(), 7));
                fields.extend_from_slice(&text);
            }
        });
        decoded.map_err(|_| broken("cannot be decoded"))?;
        let is_first = std::mem::take(&mut self.is_first);
        Ok((!is_first || !is_client_go || is_changed).then_some(fields))
    }
}

/// With its head.
fn frame_len(head: &[u8]) -> usize {
    FRAME_HEAD + u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize
}

/// The same block with plain strings. The decoder would build its Huffman table anew for each.
fn without_huffman(mut block: &[u8]) -> Option<Vec<u8>> {
    let mut out = Vec::with_capacity(block.len() * 2);
    while let [first, ..] = block {
        let (prefix, is_literal) = match first.leading_zeros() {
            0 => (7, false),
            1 => (6, true),
            2 => (5, false),
            _ => (4, true),
        };
        let (index, rest) = integer(block, prefix)?;
        out.extend_from_slice(&block[..block.len() - rest.len()]);
        block = rest;
        let strings = usize::from(is_literal) * (1 + usize::from(index == 0));
        for _ in 0..strings {
            let (length, rest) = integer(block, 7)?;
            let (is_coded, mut decoded) = (block[0] >= 0x80, Vec::new());
            let mut text;
            (text, block) = rest.split_at_checked(length)?;
            if is_coded && length > 0 {
                httlib_huffman::decode(text, &mut decoded, DecoderSpeed::FourBits).ok()?;
                text = &decoded;
            }
            out.extend(encode_integer(text.len(), 7));
            out.extend_from_slice(text);
        }
    }
    Some(out)
}

/// An integer that begins in the last `prefix` bits of the first byte, and what follows it.
fn integer(bytes: &[u8], prefix: u8) -> Option<(usize, &[u8])> {
    let (first, rest) = bytes.split_first()?;
    let full = (1 << prefix) - 1;
    if first & full < full {
        return Some(((first & full).into(), rest));
    }
    let last = rest.iter().take(4).position(|&byte| byte < 0x80)?;
    let (digits, rest) = rest.split_at(last + 1);
    let digits = digits.iter().rev().map(|digit| usize::from(digit & 0x7f));
    let more = digits.fold(0, |sum, digit| sum << 7 | digit);
    Some((usize::from(full) + more, rest))
}

#[cfg(test)]
mod tests {
    use loona_hpack::huffman::HuffmanDecoder;

    use super::*;

    #[test]
    fn huffman_strings_are_read_as_the_decoder_reads_them() {
        let mut reference = HuffmanDecoder::new();
        let every_byte = Vec::from_iter(0..=255);
        let mut texts = Vec::from_iter((0..=u16::MAX).map(|pair| pair.to_be_bytes().to_vec()));
        for start in 0..256 {
            let mut coded = Vec::new();
            httlib_huffman::encode(&every_byte[start..], &mut coded).unwrap();
            texts.push(coded);
        }
        for coded in texts {
            let mut length = encode_integer(coded.len(), 7);
            length[0] |= 0x80;
            let read = without_huffman(&[&[0x82, 0x44][..], &length, &coded, &[0x20]].concat());
            if let Ok(text) = reference.decode(&coded) {
                let length = encode_integer(text.len(), 7);
                let plain = [&[0x82, 0x44][..], &length, &text, &[0x20]].concat();
                assert_eq!(read, Some(plain), "{coded:?}");
            }
        }
        assert_eq!(without_huffman(&[0x44, 0x85, 0]), None);
    }
}
