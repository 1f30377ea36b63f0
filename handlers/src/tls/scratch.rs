//! The buffers that a thread's connections share, so that an idle one holds none.

use std::cell::Cell;
use std::collections::VecDeque;
use std::mem;

use nioxide_channel::bytes::BytesMut;
use nioxide_channel::{Bytes, pooled_copy};

const MIN_BLOCK: usize = 32 << 10;
/// Sizes are multiples of this, so that a block fits messages a little longer than its first.
const BLOCK_STEP: usize = 16 << 10;
/// A buffer that has grown past this is not kept.
const MAX_KEPT: usize = 256 << 10;
/// A message shares its block unless the block is more than this many times its size.
const MAX_SHARE: usize = 8;
/// How many bytes of earlier blocks are kept, in use or free. On io_uring, all that one turn
/// encrypts is in use until the next.
const MAX_LENT: usize = 4 << 20;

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
    /// Earlier blocks and their sizes, oldest first. A new one would cost a fault for each page.
    lent: VecDeque<(BytesMut, usize)>,
}

impl Block {
    #[inline]
    pub(super) fn reserve(&mut self, room: usize) {
        if self.bytes.capacity() - self.bytes.len() < room && !self.bytes.try_reclaim(room) {
            self.move_to_block_of(self.bytes.len() + room.max(self.bytes.len()));
        }
    }

    fn move_to_block_of(&mut self, least: usize) {
        let returned = self.lent.iter_mut().position(|(block, _)| block.try_reclaim(least));
        let (mut next, size) = returned.and_then(|at| self.lent.remove(at)).unwrap_or_else(|| {
            let size = least.max(MIN_BLOCK).next_multiple_of(BLOCK_STEP);
            (BytesMut::with_capacity(size), size)
        });
        next.extend_from_slice(&self.bytes);
        self.bytes.clear();
        let former = (mem::replace(&mut self.bytes, next), mem::replace(&mut self.size, size));
        if (1..=MAX_KEPT).contains(&former.1) {
            self.lent.push_back(former);
        }
        let mut total: usize = self.lent.iter().map(|(_, size)| size).sum();
        while total > MAX_LENT
            && let Some((_, size)) = self.lent.pop_front()
        {
            total -= size;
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
            (self.bytes, self.size) = Default::default();
        }
        message
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LARGE: usize = 64 << 10;

    fn message_of(block: &mut Block, byte: u8) -> Bytes {
        block.append(&[byte; LARGE]);
        block.take()
    }

    #[test]
    fn messages_in_flight_circulate_among_as_many_blocks() {
        let (mut block, mut in_flight) = (Block::default(), VecDeque::new());
        for byte in 0..=255 {
            in_flight.push_back((message_of(&mut block, byte), byte));
            if in_flight.len() > 8 {
                let (message, byte) = in_flight.pop_front().unwrap();
                assert_eq!(message, vec![byte; LARGE]);
            }
        }
        assert_eq!(block.lent.len(), 8);
    }

    #[test]
    fn slowly_growing_messages_leave_few_blocks_behind() {
        let mut block = Block::default();
        for len in (MIN_BLOCK..=LARGE).step_by(512) {
            block.append(&vec![7; len]);
            assert_eq!(block.take().len(), len);
        }
        assert_eq!(block.lent.len(), 2);
    }

    #[test]
    fn the_oldest_of_many_retained_blocks_are_forgotten() {
        let mut block = Block::default();
        let retained: Vec<_> = (0..100).map(|byte| message_of(&mut block, byte)).collect();
        let remembered = retained.iter().skip_while(|it| it.is_unique()).count();
        assert_eq!(remembered, MAX_LENT / LARGE + 1);
    }
}
