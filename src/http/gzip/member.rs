//! One ordinary gzip member, written from parts that were compressed apart or not at all.

use bytes::Bytes;
use flate2::Crc;

use crate::reads::Run;

/// Deflate, with no name and no time, from an unknown system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
const FINAL_BLOCK: [u8; 5] = [1, 0, 0, 0xff, 0xff];

/// A reader can inflate all that was added as soon as it has the bytes.
pub struct Member {
    /// Not sent yet.
    pub out: Vec<u8>,
    crc: Crc,
}

impl Member {
    pub fn new() -> Self {
        Self {
            out: HEADER.to_vec(),
            crc: Crc::new(),
        }
    }

    /// Before compression, modulo 4 GiB.
    pub fn len(&self) -> usize {
        self.crc.amount() as usize
    }

    pub fn add(&mut self, run: &Run) {
        self.out.reserve_exact(run.deflated.len());
        self.out.extend_from_slice(&run.deflated);
        self.crc.combine(&run.crc);
    }

    /// Adds bytes without compressing them.
    pub fn store(&mut self, plain: &[u8]) {
        for block in plain.chunks(u16::MAX.into()) {
            let len = block.len() as u16;
            self.out.reserve(block.len() + 2 * FINAL_BLOCK.len());
            self.out.push(0);
            self.out.extend(len.to_le_bytes());
            self.out.extend((!len).to_le_bytes());
            self.out.extend_from_slice(block);
        }
        self.crc.update(plain);
    }

    /// An empty block, which makes Go's reader hand over what came before it.
    pub fn flush(&mut self) {
        self.out.extend([0, 0, 0, 0xff, 0xff]);
    }

    pub fn finish(&mut self) {
        self.out.extend(FINAL_BLOCK);
        self.out.extend(self.crc.sum().to_le_bytes());
        self.out.extend(self.crc.amount().to_le_bytes());
    }

    /// Takes what is to be sent, and leaves room for `capacity` bytes more.
    pub fn take(&mut self, capacity: usize) -> Bytes {
        std::mem::replace(&mut self.out, Vec::with_capacity(capacity)).into()
    }
}
