//! A block that holds one message after another.
//!
//! The safe way is to turn the `Bytes` into a `BytesMut` and back for each message, which
//! doubles the instructions of a small copy.

use std::sync::atomic::{Ordering, fence};
use std::{ptr, slice};

use bytes::{Buf, Bytes};

use super::alignment_for;

pub(super) struct Block {
    /// Every message is a clone of this, cut to its length. Nothing reads through it.
    whole: Bytes,
    /// Where `whole` starts, with the right to write.
    start: *mut u8,
}

// SAFETY: `start` points into memory that `whole` keeps, and `Bytes` may move to any thread.
unsafe impl Send for Block {}

/// A block that no message refers to, and in which the next is built.
pub(super) struct FreeBlock<'a> {
    block: &'a mut Block,
    len: usize,
}

impl Block {
    pub(super) fn new(size: usize) -> Self {
        let alignment = alignment_for(size);
        // With room to spare, `Bytes` takes the vector's pointer as it is, and counts its references
        // from the start.
        let mut memory = Vec::with_capacity(size + alignment);
        memory.resize(size + alignment - 1, 0);
        let first = memory.as_mut_ptr();
        let padding = first.addr().next_multiple_of(alignment) - first.addr();
        let (mut whole, start) = (Bytes::from(memory), first.wrapping_add(padding));
        whole.advance(padding);
        whole.truncate(size);
        assert!(ptr::eq(whole.as_ptr(), start), "`Bytes` takes over a vector without a copy");
        Self { whole, start }
    }

    #[inline(always)]
    pub(super) fn is_free(&self) -> bool {
        self.whole.is_unique()
    }

    /// `None` while its last message, or any part of that, is alive.
    #[inline(always)]
    pub(super) fn claim(&mut self) -> Option<FreeBlock<'_>> {
        if !self.is_free() {
            return None;
        }
        // Pairs with the release by which a message is dropped, perhaps on another thread.
        fence(Ordering::Acquire);
        Some(FreeBlock { block: self, len: 0 })
    }
}

impl FreeBlock<'_> {
    /// Panics unless `bytes` fit.
    #[inline(always)]
    pub(super) fn append(&mut self, bytes: &[u8]) {
        assert!(bytes.len() <= self.block.whole.len() - self.len);
        // SAFETY: the target is within the block. `claim` has found `whole` to be the only handle to
        // that memory, and none can be cloned from it while it is borrowed here. So nothing else
        // refers to the target, not even `bytes`.
        unsafe {
            ptr::copy_nonoverlapping(bytes.as_ptr(), self.block.start.add(self.len), bytes.len());
        }
        self.len += bytes.len();
    }

    /// The next `len` bytes, as the last message has left them. Panics unless they fit.
    #[inline(always)]
    pub(super) fn extend(&mut self, len: usize) -> &mut [u8] {
        assert!(len <= self.block.whole.len() - self.len);
        let start = self.block.start.wrapping_add(self.len);
        self.len += len;
        // SAFETY: they are within the block, all of which was initialized when it was made. As in
        // `append`, nothing else refers to them while it is borrowed.
        unsafe { slice::from_raw_parts_mut(start, len) }
    }

    #[inline(always)]
    pub(super) fn into_message(self) -> Bytes {
        let mut message = self.block.whole.clone();
        message.truncate(self.len);
        message
    }
}
