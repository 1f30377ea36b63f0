//! The buffers that a thread's connections share, so that an idle one holds none.

use std::cell::Cell;

use nioxide_channel::bytes::BytesMut;
use nioxide_channel::{Bytes, pooled_copy};

const MIN_BLOCK: usize = 32 << 10;
/// A buffer that has grown past this is not kept.
const MAX_KEPT: usize = 256 << 10;
/// A message shares its block unless the block is more than this many times its size.
const MAX_SHARE: usize = 8;

/// Empty between uses.
#[derive(Default)]
pub(super) struct Scratch {
    /// rustls decrypts in place, and what the pipeline delivers is immutable.
    pub(super) input: Vec<u8>,
    pub(super) output: Output,
}

#[derive(Default)]
pub(super) struct Output {
    pub(super) plaintext: Block,
    pub(super) ciphertext: Block,
}

impl Scratch {
    #[inline]
    pub(super) fn lend<T>(borrower: impl FnOnce(&mut Self) -> T) -> T {
        thread_local!(static SPARE: Cell<Option<Box<Scratch>>> = const { Cell::new(None) });

        let mut scratch = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default();
        let outcome = borrower(&mut scratch);
        scratch.input.clear();
        scratch.input.shrink_to(MAX_KEPT);
        _ = SPARE.try_with(|spare| spare.set(Some(scratch)));
        outcome
    }
}

/// Where one message is put together. It is used again once that message has been dropped.
#[derive(Default)]
pub(super) struct Block {
    bytes: BytesMut,
    size: usize,
}

impl Block {
    #[inline]
    pub(super) fn reserve(&mut self, room: usize) {
        if self.bytes.capacity() - self.bytes.len() < room && !self.bytes.try_reclaim(room) {
            self.size = (self.bytes.len() + room.max(self.bytes.len())).max(MIN_BLOCK);
            let mut larger = BytesMut::with_capacity(self.size);
            larger.extend_from_slice(&self.bytes);
            self.bytes = larger;
        }
    }

    pub(super) fn append(&mut self, bytes: &[u8]) {
        self.reserve(bytes.len());
        self.bytes.extend_from_slice(bytes);
    }

    /// Offers `write` that much `room`, and keeps as many bytes as it says it wrote.
    #[inline]
    pub(super) fn fill<E>(
        &mut self,
        room: usize,
        write: impl FnOnce(&mut [u8]) -> Result<usize, E>,
    ) -> Result<(), E> {
        self.reserve(room);
        let start = self.bytes.len();
        self.bytes.resize(start + room, 0);
        let written = write(&mut self.bytes[start..]);
        self.bytes.truncate(start + written.as_ref().map_or(0, |len| *len));
        written.map(drop)
    }

    #[inline]
    pub(super) fn take(&mut self) -> Bytes {
        let message = match self.bytes.len() {
            0 => Bytes::new(),
            len if len < self.size / MAX_SHARE => pooled_copy(&self.bytes),
            _ => self.bytes.split().freeze(),
        };
        self.bytes.clear();
        if self.size > MAX_KEPT {
            *self = Self::default();
        }
        message
    }
}
