//! A backup is refused, or has a sound history.

use std::sync::LazyLock;

use crate::backup::sample;

static SAMPLE: LazyLock<Vec<u8>> = LazyLock::new(sample::file);

/// Random bytes seldom get past the first page, so the input is also read as edits to a sound
/// file: two bytes of position, one of length, and then what to write there.
pub fn holds(input: &[u8]) {
    sample::check(&input.to_vec());
    let (mut file, mut edits) = (SAMPLE.clone(), input);
    while let [high, low, length, rest @ ..] = edits {
        let position = usize::from(u16::from_be_bytes([*high, *low])) % file.len();
        let (bytes, rest) = rest.split_at(rest.len().min(usize::from(length % 32) + 1));
        for (old, new) in file[position..].iter_mut().zip(bytes) {
            *old = *new;
        }
        edits = rest;
    }
    sample::seal(&mut file);
    sample::check(&file);
}
