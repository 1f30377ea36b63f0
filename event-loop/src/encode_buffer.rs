//! A queue of bytes whose small pieces are packed into blocks.
//!
//! It belongs to the channel layer, which uses the hidden methods. It is defined here because that
//! layer forbids `unsafe`, and `BufMut` is an unsafe trait.

use std::collections::VecDeque;
use std::ops::Range;
use std::{fmt, io, mem, ptr};

use bytes::buf::UninitSlice;
use bytes::{BufMut, Bytes, BytesMut};

use crate::Result;

/// Up to this size, copying a piece costs less than sending it as a chunk of its own.
const COPY_LIMIT: usize = 1 << 10;
/// Blocks grow with the queue between these sizes, so that a short queue pins little.
const MIN_BLOCK: usize = 4 << 10;
const MAX_BLOCK: usize = 64 << 10;
/// A message that was read may pin a block of this size, while a backlog counts only its length. So
/// shorter ones are copied when they join a long queue, where they are likely to stay.
const READ_BLOCK: usize = 128 << 10;
const LONG_QUEUE: usize = 256 << 10;

/// Where an encoder puts its bytes. It is a [`BufMut`], for `put_u32` and the like, and takes `write!`.
///
/// Its own [`put_bytes`](Self::put_bytes) hides the trait's, which repeats a byte. Call that one as
/// `BufMut::put_bytes(output, 0, count)`.
#[derive(Default)]
pub struct EncodeBuffer {
    /// None is empty.
    chunks: VecDeque<Bytes>,
    /// Comes after the chunks. Its block is used again once every chunk cut from it is gone.
    tail: BytesMut,
    block_size: usize,
    /// The bytes in `chunks`.
    sealed: usize,
}

impl EncodeBuffer {
    /// Appends a copy of `bytes`.
    #[inline(always)]
    #[expect(unsafe_code, reason = "`extend_from_slice` is often left a call, of 20 instructions")]
    pub fn put_slice(&mut self, bytes: &[u8]) {
        let len = self.tail.len();
        let Some(room) = self.tail.spare_capacity_mut().get_mut(..bytes.len()) else {
            return self.put_across_blocks(bytes);
        };
        let target = room.as_mut_ptr().cast();
        // SAFETY: `room` is as long as `bytes`, follows the tail's content, and is borrowed exclusively.
        // The copy initializes all of it before anything can read. It comes last so that no register
        // has to outlive the call.
        unsafe {
            self.tail.set_len(len + bytes.len());
            ptr::copy_nonoverlapping(bytes.as_ptr(), target, bytes.len());
        }
    }

    /// Appends `bytes`, without a copy unless they are few, or under 128 KiB behind a long backlog.
    #[inline(always)]
    pub fn put_bytes(&mut self, bytes: Bytes) {
        if bytes.len() <= COPY_LIMIT { self.put_slice(&bytes) } else { self.put_many(bytes) }
    }

    #[inline(never)]
    fn put_many(&mut self, bytes: Bytes) {
        let may_pin_more = self.sealed >= LONG_QUEUE && bytes.len() < READ_BLOCK;
        self.put_chunk(if may_pin_more { Bytes::copy_from_slice(&bytes) } else { bytes });
    }

    /// Appends what `body` writes, behind `N` bytes that `prefix` then makes of its length. The body
    /// is written once, in place. Calls may nest, and one that fails appends nothing.
    ///
    /// ```
    /// # use nioxide_event_loop::{EncodeBuffer, Error, Result};
    /// fn encode(name: &str, output: &mut EncodeBuffer) -> Result<()> {
    ///     output.put_prefixed(
    ///         |len| Ok(u16::try_from(len).map_err(Error::other)?.to_be_bytes()),
    ///         |body| Ok(write!(body, "Hello, {name}!")?),
    ///     )
    /// }
    /// ```
    pub fn put_prefixed<const N: usize>(
        &mut self,
        prefix: impl FnOnce(usize) -> Result<[u8; N]>,
        body: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let start = self.len();
        self.put_slice(&[0; N]);
        let prefix = body(self).and_then(|()| prefix(self.len() - start - N));
        let prefix = prefix.inspect_err(|_| self.truncate(start))?;
        match start.checked_sub(self.sealed) {
            Some(offset) => self.tail[offset..][..N].copy_from_slice(&prefix),
            None => self.replace_sealed(start, &prefix),
        }
        Ok(())
    }

    /// Chunks cannot be changed, so this cuts them around the bytes at `start`.
    #[cold]
    fn replace_sealed(&mut self, start: usize, bytes: &[u8]) {
        self.seal_tail();
        let (end, mut later) = (start + bytes.len(), Vec::new());
        while self.sealed > end
            && let Some(mut chunk) = self.chunks.pop_back()
        {
            self.sealed -= chunk.len();
            later.push(chunk.split_off(end.saturating_sub(self.sealed)));
            self.put_chunk(chunk);
        }
        self.truncate(start);
        self.put_slice(bytes);
        later.into_iter().rev().for_each(|chunk| self.put_chunk(chunk));
    }

    /// Appends formatted text; this is what `write!` calls.
    #[inline]
    pub fn write_fmt(&mut self, text: fmt::Arguments<'_>) -> io::Result<()> {
        fmt::Write::write_fmt(&mut Text(self), text).map_err(io::Error::other)
    }

    /// Goes back to the start of the block if all of it has been sent. A batch
    /// that ran over its end would need a second block, since its own first part keeps this one in use.
    #[inline]
    #[doc(hidden)]
    pub fn rewind(&mut self) {
        _ = self.tail.try_reclaim(self.block_size);
    }

    #[cold]
    fn put_across_blocks(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            self.make_room(bytes.len());
            let room = self.tail.capacity() - self.tail.len();
            let (now, later) = bytes.split_at(room.min(bytes.len()));
            self.tail.extend_from_slice(now);
            bytes = later;
        }
    }

    /// Begins a new block if this one is full. It may have room for less than `len`.
    #[inline]
    fn make_room(&mut self, len: usize) {
        if self.tail.capacity() == self.tail.len() {
            self.seal_tail();
            let wanted = (self.sealed + len).clamp(MIN_BLOCK, MAX_BLOCK).next_power_of_two();
            if !self.tail.try_reclaim(wanted) {
                self.tail = BytesMut::with_capacity(wanted);
                self.block_size = wanted;
            }
        }
    }

    /// Appends `bytes` as a chunk of their own.
    #[inline(never)]
    #[doc(hidden)]
    pub fn put_chunk(&mut self, bytes: Bytes) {
        if !bytes.is_empty() {
            self.seal_tail();
            self.sealed += bytes.len();
            self.chunks.push_back(bytes);
        }
    }

    #[inline]
    fn seal_tail(&mut self) {
        if !self.tail.is_empty() {
            self.sealed += self.tail.len();
            self.chunks.push_back(self.tail.split().freeze());
        }
    }

    #[inline]
    #[doc(hidden)]
    #[expect(clippy::len_without_is_empty, reason = "it is no part of the public API")]
    pub fn len(&self) -> usize {
        self.sealed + self.tail.len()
    }

    /// Moves the first `count` bytes to the back of `batch`.
    #[inline]
    #[doc(hidden)]
    pub fn move_front(&mut self, mut count: usize, batch: &mut VecDeque<Bytes>) {
        self.seal_tail();
        self.sealed -= count;
        if self.sealed == 0 && batch.is_empty() {
            return mem::swap(&mut self.chunks, batch);
        }
        while self.chunks.front().is_some_and(|chunk| chunk.len() <= count)
            && let Some(chunk) = self.chunks.pop_front()
        {
            count -= chunk.len();
            batch.push_back(chunk);
        }
        if let Some(chunk) = self.chunks.front_mut().filter(|_| count > 0) {
            batch.push_back(chunk.split_to(count));
        }
    }

    #[inline]
    #[doc(hidden)]
    pub fn is_in_pieces(&self) -> bool {
        self.chunks.len() + usize::from(!self.tail.is_empty()) > 1
    }

    /// Copies all that it holds into one chunk.
    #[doc(hidden)]
    pub fn join(&mut self) {
        self.seal_tail();
        let mut whole = Vec::with_capacity(self.sealed);
        self.chunks.drain(..).for_each(|chunk| whole.extend_from_slice(&chunk));
        self.chunks.push_back(whole.into());
    }

    /// Takes all that it holds, if that was copied into one block.
    #[inline]
    #[doc(hidden)]
    pub fn take_only_chunk(&mut self) -> Option<Bytes> {
        (self.chunks.is_empty() && !self.tail.is_empty()).then(|| self.tail.split().freeze())
    }

    /// Takes the first chunk.
    #[doc(hidden)]
    pub fn pop_chunk(&mut self) -> Option<Bytes> {
        self.seal_tail();
        self.chunks.pop_front().inspect(|chunk| self.sealed -= chunk.len())
    }

    /// Forgets all but the first `len` bytes.
    #[doc(hidden)]
    pub fn truncate(&mut self, len: usize) {
        self.seal_tail();
        while self.sealed > len
            && let Some(mut chunk) = self.chunks.pop_back()
        {
            self.sealed -= chunk.len();
            chunk.truncate(len.saturating_sub(self.sealed));
            self.put_chunk(chunk);
        }
    }

    /// Drops the chunks that stand at `ranges`, which are in order.
    #[doc(hidden)]
    pub fn cut_chunks(&mut self, ranges: &[Range<usize>]) {
        let mut ranges = ranges.iter().peekable();
        let mut end = 0;
        self.chunks.retain(|chunk| {
            end += chunk.len();
            let cut = ranges.next_if(|range| range.end == end).is_some();
            self.sealed -= if cut { chunk.len() } else { 0 };
            !cut
        });
    }

    /// The heap that it holds while empty.
    #[inline]
    #[doc(hidden)]
    pub fn footprint(&self) -> usize {
        self.block_size + self.chunks.capacity() * size_of::<Bytes>()
    }
}

// SAFETY: `chunk_mut` and `advance_mut` are those of the tail, which is a `BufMut` itself. The tail is
// replaced only before its spare room is lent, and only if it has none.
#[expect(unsafe_code, reason = "the trait lends uninitialized memory")]
unsafe impl BufMut for EncodeBuffer {
    #[inline]
    fn remaining_mut(&self) -> usize {
        usize::MAX - self.len()
    }

    #[inline]
    fn chunk_mut(&mut self) -> &mut UninitSlice {
        self.make_room(1);
        self.tail.chunk_mut()
    }

    #[inline]
    unsafe fn advance_mut(&mut self, count: usize) {
        // SAFETY: The caller has initialized `count` bytes of `chunk_mut`, which is the tail's.
        unsafe { self.tail.advance_mut(count) }
    }

    #[inline]
    fn put_slice(&mut self, bytes: &[u8]) {
        Self::put_slice(self, bytes);
    }
}

/// Takes formatted text with no step through `io::Write`.
struct Text<'a>(&'a mut EncodeBuffer);

impl fmt::Write for Text<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.put_slice(text.as_bytes());
        Ok(())
    }
}

impl io::Write for EncodeBuffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.put_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Debug for EncodeBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EncodeBuffer").finish_non_exhaustive()
    }
}
