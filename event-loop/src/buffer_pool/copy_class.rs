//! The blocks of one size into which messages are copied.
//!
//! They form a ring, in the order in which they were lent. So the block to use is nearly always the
//! last one again, where each message is dropped before the next comes, or else the one after it.

use std::ops::Deref;

use bytes::Bytes;

use super::block::{Block, FreeBlock};
use super::{PROBES, max_blocks};
use crate::event_loop::CurrentLoop;

pub(super) struct CopyClass {
    loans: Vec<Loan>,
    /// The index of the block that was lent last.
    last: usize,
    /// Counts the loans that have moved on to another block.
    loans_made: usize,
    block_size: usize,
    max_blocks: usize,
}

struct Loan {
    block: Block,
    number: usize,
}

impl CopyClass {
    pub(super) fn new(block_size: usize, fewest_blocks: usize) -> Self {
        let max_blocks = max_blocks(block_size, fewest_blocks);
        Self { loans: Vec::new(), last: 0, loans_made: 0, block_size, max_blocks }
    }

    /// Makes one message of `slices`, which must fit a block.
    #[inline(always)]
    pub(super) fn copy(&mut self, slices: &[impl Deref<Target = [u8]>]) -> Bytes {
        if let Some(block) = self.loans.get_mut(self.last).and_then(|it| it.block.claim()) {
            return fill(block, slices);
        }
        self.copy_to_oldest(slices)
    }

    /// [`copy`](Self::copy), for a caller whose last message is mostly still in use.
    #[inline(always)]
    pub(super) fn copy_to_oldest(&mut self, slices: &[impl Deref<Target = [u8]>]) -> Bytes {
        self.loans_made = self.loans_made.wrapping_add(1);
        let next = if self.last + 1 < self.loans.len() { self.last + 1 } else { 0 };
        if let Some(loan) = self.loans.get_mut(next)
            && let Some(block) = loan.block.claim()
        {
            (self.last, loan.number) = (next, self.loans_made);
            return fill(block, slices);
        }
        fill(self.claim_another(next), slices)
    }

    /// Makes a message of the `len` bytes that `write` leaves in a block.
    #[inline(always)]
    pub(super) fn build(&mut self, len: usize, write: impl FnOnce(&mut [u8])) -> Bytes {
        let mut block = match self.loans.get_mut(self.last).and_then(|it| it.block.claim()) {
            Some(block) => block,
            None => self.claim_next(),
        };
        write(block.extend(len));
        block.into_message()
    }

    #[inline(never)]
    fn claim_next(&mut self) -> FreeBlock<'_> {
        self.loans_made = self.loans_made.wrapping_add(1);
        self.claim_another(if self.last + 1 < self.loans.len() { self.last + 1 } else { 0 })
    }

    #[cold]
    fn claim_another(&mut self, oldest: usize) -> FreeBlock<'_> {
        self.last = self.search_or_allocate(oldest);
        let loan = &mut self.loans[self.last];
        loan.number = self.loans_made;
        loan.block.claim().expect("only this class makes messages of it")
    }

    /// Returns the index of a free block.
    fn search_or_allocate(&mut self, oldest: usize) -> usize {
        let len = self.loans.len();
        for index in (oldest..len).chain(0..oldest).take(PROBES) {
            if self.loans[index].block.is_free() {
                return index;
            }
            // A block that stays retained is forgotten, and freed along with its message.
            if self.loans_made.wrapping_sub(self.loans[index].number) >= self.max_blocks {
                self.loans[index] = self.new_loan();
                return index;
            }
        }
        if len == self.max_blocks {
            self.loans[oldest] = self.new_loan();
            return oldest;
        }
        CurrentLoop::count(|counters| counters.pooled_bytes.add(self.block_size));
        let index = len.min(self.last + 1);
        self.loans.insert(index, self.new_loan());
        index
    }

    fn new_loan(&self) -> Loan {
        Loan { block: Block::new(self.block_size), number: self.loans_made }
    }

    #[cfg(test)]
    pub(super) fn tracked_bytes(&self) -> usize {
        self.loans.len() * self.block_size
    }
}

#[inline(always)]
fn fill(mut block: FreeBlock<'_>, slices: &[impl Deref<Target = [u8]>]) -> Bytes {
    for slice in slices {
        block.append(slice);
    }
    block.into_message()
}
