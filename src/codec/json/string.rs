//! Strings, with Go's escapes. Most have none, which is found out sixteen bytes at a time.

use wide::i8x16;

const BLOCK: usize = 16;

/// Bit `i` is set if a string cannot be relied on to carry `block[i]` as it is.
#[inline(always)]
fn specials(block: &[u8; BLOCK]) -> u32 {
    let bytes = i8x16::from_array(block.map(u8::cast_signed));
    let all = |byte: u8| i8x16::splat(byte.cast_signed());
    // Signed, so what is not ASCII is below a space too. The last test finds `<` as well.
    let marks = bytes.simd_lt(all(b' '))
        | bytes.simd_eq(all(b'"'))
        | bytes.simd_eq(all(b'\\'))
        | bytes.simd_eq(all(b'&'))
        | (bytes | all(2)).simd_eq(all(b'>'));
    marks.to_bitmask()
}

/// The same, for one byte at a time.
const SPECIAL: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < 256 {
        table[byte] = matches!(byte as u8, ..b' ' | 0x80.. | b'"' | b'\\' | b'&' | b'<' | b'>');
        byte += 1;
    }
    table
};

/// How many bytes at the start of `block` need no escape.
#[inline(always)]
fn plain_in(block: &[u8; BLOCK]) -> usize {
    (specials(block) | 1 << BLOCK).trailing_zeros() as usize
}

/// How many bytes at the start of `text` need no escape.
#[inline(always)]
fn plain_len(text: &[u8]) -> usize {
    let Some(last) = text.last_chunk() else {
        return text
            .iter()
            .take_while(|byte| !SPECIAL[usize::from(**byte)])
            .count();
    };
    for (index, block) in text.as_chunks().0.iter().enumerate() {
        if let plain @ ..BLOCK = plain_in(block) {
            return index * BLOCK + plain;
        }
    }
    // It overlaps what was found plain.
    text.len() - BLOCK + plain_in(last)
}

/// Appends `text` in quotes. Each byte that is not UTF-8 becomes U+FFFD.
#[inline]
pub fn write_string(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    let (plain, rest) = text.split_at(plain_len(text));
    out.extend_from_slice(plain);
    if !rest.is_empty() {
        write_escaped(rest, out);
    }
    out.push(b'"');
}

fn write_escaped(mut text: &[u8], out: &mut Vec<u8>) {
    // Configuration files have an escape every few bytes, too close for a call to copy each run.
    while let Some(block) = text.first_chunk() {
        let plain = plain_in(block);
        out.extend_from_slice(block);
        out.truncate(out.len() - BLOCK + plain);
        text = &text[plain..];
        if plain < BLOCK {
            text = &text[write_special(text, out)..];
        }
    }
    while let [byte, rest @ ..] = text {
        text = match SPECIAL[usize::from(*byte)] {
            true => &text[write_special(text, out)..],
            false => {
                out.push(*byte);
                rest
            }
        };
    }
}

/// Writes the special character that `text` starts with, and returns its length there.
#[inline(always)]
pub(super) fn write_special(text: &[u8], out: &mut Vec<u8>) -> usize {
    let letter = match *text {
        [byte @ (b'"' | b'\\'), ..] => byte,
        [b'\n', ..] => b'n',
        _ => return write_rare(text, out),
    };
    out.extend_from_slice(&[b'\\', letter]);
    1
}

fn write_rare(text: &[u8], out: &mut Vec<u8>) -> usize {
    const HEX: &[u8; 16] = b"0123456789abcdef";
    let hex = |nibble: u8| HEX[usize::from(nibble & 15)];
    let (written, len): (&[u8], _) = match *text {
        [] => return 0,
        [b'\r', ..] => (br"\r", 1),
        [b'\t', ..] => (br"\t", 1),
        [0x08, ..] => (br"\b", 1),
        [0x0c, ..] => (br"\f", 1),
        [byte @ ..0x80, ..] => (&[b'\\', b'u', b'0', b'0', hex(byte >> 4), hex(byte)], 1),
        [0xe2, 0x80, 0xa8, ..] => (br"\u2028", 3),
        [0xe2, 0x80, 0xa9, ..] => (br"\u2029", 3),
        [first, ..] => match text.get(..first.leading_ones() as usize) {
            Some(character) if str::from_utf8(character).is_ok() => (character, character.len()),
            _ => (br"\ufffd", 1),
        },
    };
    out.extend_from_slice(written);
    len
}
