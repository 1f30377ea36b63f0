//! The receive buffers of one loop.
//!
//! Every read lands in a large block that belongs to no socket, the landing block, so an idle
//! connection holds no buffer. A small read is then copied into a block of the next power of two,
//! and a large one takes the landing block with it. Either way a message pins little more than it
//! holds.
//!
//! Nothing is ever given back. The pool keeps a second reference to each block it lends, and
//! reuses the block once that reference is the only one left.

#[allow(unsafe_code)]
mod block;
mod copy_class;
pub(crate) mod pooled_buffer;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem;
use std::ops::Deref;

use bytes::{Bytes, BytesMut};
use nioxide_executor_core::context;

use self::copy_class::CopyClass;
use crate::event_loop::CurrentLoop;

const SMALLEST_COPY: usize = 64;
pub(crate) const LARGEST_COPY: usize = 32 * 1024;
const COPY_CLASSES: usize = (LARGEST_COPY / SMALLEST_COPY).ilog2() as usize + 1;

/// A class tracks this many bytes, but no fewer blocks than its user has in use at once.
const BYTES_PER_CLASS: usize = 256 * 1024;
const MOST_BLOCKS: usize = 1024;

/// Large blocks start on a cache line. On AMD's Zen 3 the kernel's copy takes up to four times as long
/// if its target lies 1 to 31 bytes further into a page than its source. A socket's pages are mostly
/// filled from their start, and a large allocation begins 16 bytes into a page.
pub(crate) const ALIGNMENT: usize = 64;
/// A smaller block would gain little for the padding.
const SMALLEST_ALIGNED: usize = 2 * 1024;

/// How many old loans are looked at before a new block is allocated.
const PROBES: usize = 4;

/// The loop-local blocks of [`pooled_copy`].
struct CopyPool(RefCell<[CopyClass; COPY_CLASSES]>);

impl Default for CopyPool {
    fn default() -> Self {
        // On io_uring, all that one turn writes is in use until the next.
        Self(RefCell::new(copy_blocks(64)))
    }
}

/// Copies `bytes` into a block of about their size, so that keeping them pins no larger buffer.
///
/// Unlike [`Bytes::copy_from_slice`] it allocates nothing once warm, for up to 32 KiB: the running
/// loop, or else the thread, uses a block again when its bytes have been dropped, and keeps less
/// than 6 MiB of such blocks.
#[inline]
pub fn pooled_copy(bytes: &[u8]) -> Bytes {
    pooled_concat(&[bytes], bytes.len())
}

/// [`pooled_copy`] that changes the bytes on their way, in one pass: `convert` gets `bytes`, and as many
/// to overwrite. Until then those hold parts of earlier messages.
///
/// # Panics
///
/// If `convert` makes a pooled copy itself.
#[inline(always)]
pub fn pooled_map(bytes: &[u8], convert: impl FnOnce(&[u8], &mut [u8])) -> Bytes {
    let (len, class) = (bytes.len(), copy_class(bytes.len()));
    if len > 0
        && class < COPY_CLASSES
        && let Some(pool) = context::get::<CopyPool>()
    {
        return pool.0.borrow_mut()[class].build(len, |block| convert(bytes, block));
    }
    let mut unpooled = vec![0; len];
    convert(bytes, &mut unpooled);
    unpooled.into()
}

/// [`pooled_copy`] of several slices, whose lengths add up to `len`.
#[inline]
pub fn pooled_concat(slices: &[impl Deref<Target = [u8]>], len: usize) -> Bytes {
    let unpooled = || {
        let mut block = BytesMut::with_capacity(len);
        slices.iter().for_each(|it| block.extend_from_slice(it));
        block.freeze()
    };
    let class = copy_class(len);
    if len == 0 || class >= COPY_CLASSES {
        return unpooled();
    }
    context::with(|pool: &CopyPool| pool.0.borrow_mut()[class].copy(slices))
        .unwrap_or_else(unpooled)
}

pub(crate) struct BufferPool {
    landing_blocks: SizeClass,
    copy_blocks: [CopyClass; COPY_CLASSES],
}

impl BufferPool {
    /// Allocates nothing until the first read. It tracks at least `blocks_in_use` of each size.
    pub(crate) fn new(landing_size: usize, blocks_in_use: usize) -> Self {
        Self {
            landing_blocks: SizeClass::new(landing_size, blocks_in_use),
            copy_blocks: copy_blocks(blocks_in_use),
        }
    }

    /// Makes `landing` an empty block to read into. Its capacity may include some padding.
    #[inline(always)]
    pub(crate) fn renew(&mut self, landing: &mut BytesMut) {
        if landing.capacity() == 0 {
            self.replace_landing_block(landing);
        }
        landing.clear();
    }

    /// Makes a message of what was read into `landing`, which then needs [renewing](Self::renew).
    #[inline]
    pub(crate) fn message_from(&mut self, landing: &mut BytesMut) -> Bytes {
        match landing.len() {
            ..=LARGEST_COPY => self.copy(landing),
            _ => self.landing_blocks.lend(mem::take(landing)),
        }
    }

    /// Copies a read of at most [`LARGEST_COPY`] bytes.
    #[inline(always)]
    pub(crate) fn copy(&mut self, read: &[u8]) -> Bytes {
        self.copy_blocks[copy_class(read.len())].copy(&[read])
    }

    /// [`copy`](Self::copy), where the last message is mostly still in use, as one is that io_uring
    /// has yet to send.
    #[cfg(all(feature = "io-uring", target_os = "linux"))]
    #[inline(always)]
    pub(crate) fn copy_to_oldest(&mut self, read: &[u8]) -> Bytes {
        self.copy_blocks[copy_class(read.len())].copy_to_oldest(&[read])
    }

    #[inline(never)]
    fn replace_landing_block(&mut self, landing: &mut BytesMut) {
        *landing = self.landing_blocks.take();
    }
}

fn copy_blocks(blocks_in_use: usize) -> [CopyClass; COPY_CLASSES] {
    std::array::from_fn(|class| CopyClass::new(SMALLEST_COPY << class, blocks_in_use))
}

/// Out of range for a read that is too large to copy.
fn copy_class(len: usize) -> usize {
    (usize::BITS - (len.saturating_sub(1) / SMALLEST_COPY).leading_zeros()) as usize
}

/// The blocks of one size, roughly in the order they were lent.
struct SizeClass {
    block_size: usize,
    max_blocks: usize,
    loans: VecDeque<Loan>,
    loans_made: usize,
}

struct Loan {
    /// A clone of the message. It starts where the block does, and so can turn into all of it.
    message: Bytes,
    number: usize,
}

impl SizeClass {
    fn new(block_size: usize, fewest_blocks: usize) -> Self {
        let max_blocks = max_blocks(block_size, fewest_blocks);
        Self { block_size, max_blocks, loans: VecDeque::new(), loans_made: 0 }
    }

    fn count_forgotten_block(&self) {
        CurrentLoop::count(|counters| counters.pooled_bytes.subtract(self.block_size));
    }

    /// Prefers the block lent last, which is still in the cache.
    fn take(&mut self) -> BytesMut {
        let is_returned = self.loans.back().is_some_and(|loan| loan.message.is_unique());
        match is_returned.then(|| self.loans.pop_back()).flatten() {
            Some(loan) => emptied(loan.message),
            None => self.take_older(),
        }
    }

    #[inline]
    fn take_older(&mut self) -> BytesMut {
        let is_returned = self.loans.front().is_some_and(|loan| loan.message.is_unique());
        match is_returned.then(|| self.loans.pop_front()).flatten() {
            Some(loan) => emptied(loan.message),
            None => self.search_or_allocate(),
        }
    }

    #[cold]
    fn search_or_allocate(&mut self) -> BytesMut {
        for _ in 0..self.loans.len().min(PROBES) {
            let Some(loan) = self.loans.pop_front() else { break };
            if loan.message.is_unique() {
                return emptied(loan.message);
            }
            // A block that stays retained is forgotten, and freed along with its message.
            if self.loans_made.wrapping_sub(loan.number) < self.max_blocks {
                self.loans.push_back(loan);
            } else {
                self.count_forgotten_block();
            }
        }
        if self.loans.len() == self.max_blocks {
            self.loans.pop_front();
            self.count_forgotten_block();
        }
        CurrentLoop::count(|counters| counters.pooled_bytes.add(self.block_size));
        new_block(self.block_size)
    }

    #[inline(always)]
    fn lend(&mut self, block: BytesMut) -> Bytes {
        let message = block.freeze();
        self.loans.push_back(Loan { message: message.clone(), number: self.loans_made });
        self.loans_made = self.loans_made.wrapping_add(1);
        message
    }
}

fn max_blocks(block_size: usize, fewest_blocks: usize) -> usize {
    (BYTES_PER_CLASS / block_size).clamp(fewest_blocks, MOST_BLOCKS)
}

fn alignment_for(block_size: usize) -> usize {
    if block_size < SMALLEST_ALIGNED { 1 } else { ALIGNMENT }
}

/// An empty block for `size` bytes, and less than [`ALIGNMENT`] more.
fn new_block(size: usize) -> BytesMut {
    let alignment = alignment_for(size);
    let mut allocation = BytesMut::with_capacity(size + alignment - 1);
    let address = allocation.as_ptr().addr();
    // A split also gives the block a reference count for good. Otherwise each loan would make one.
    allocation.split_off(address.next_multiple_of(alignment) - address)
}

/// The block of a message that has no other reference.
#[inline]
fn emptied(message: Bytes) -> BytesMut {
    let mut block = BytesMut::from(message);
    block.clear();
    block
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    const LANDING_SIZE: usize = 128 * 1024;

    fn new_pool() -> BufferPool {
        BufferPool::new(LANDING_SIZE, 16)
    }

    fn read(pool: &mut BufferPool, len: usize, byte: u8) -> Bytes {
        thread_local!(static LANDING: RefCell<BytesMut> = RefCell::default());
        LANDING.with_borrow_mut(|landing| {
            pool.renew(landing);
            landing.resize(len, byte);
            pool.message_from(landing)
        })
    }

    fn tracked_bytes(pool: &BufferPool) -> usize {
        let copies: usize = pool.copy_blocks.iter().map(CopyClass::tracked_bytes).sum();
        copies + pool.landing_blocks.loans.len() * LANDING_SIZE
    }

    #[test]
    fn a_dropped_message_frees_its_block_for_the_next() {
        for len in [1, 64, 65, LARGEST_COPY, LARGEST_COPY + 1, LANDING_SIZE] {
            let mut pool = new_pool();
            let first = read(&mut pool, len, 1).as_ptr();
            assert_eq!(read(&mut pool, len, 2).as_ptr(), first, "{len} bytes");
        }
    }

    #[test]
    fn a_large_block_is_aligned_when_new_and_when_used_again() {
        for len in [SMALLEST_ALIGNED, LARGEST_COPY, LANDING_SIZE] {
            let mut pool = new_pool();
            for _ in 0..2 {
                let messages = [1, 2, 3, 4].map(|byte| read(&mut pool, len, byte));
                assert_eq!(messages.map(|it| it.as_ptr().addr() % ALIGNMENT), [0; 4], "{len}");
            }
        }
    }

    #[test]
    fn small_reads_are_copied_and_large_ones_are_not() {
        let mut pool = new_pool();
        for (len, is_copied) in [(LARGEST_COPY, true), (LARGEST_COPY + 1, false)] {
            let mut landing = BytesMut::zeroed(len);
            let landed_at = landing.as_ptr();
            assert_eq!(pool.message_from(&mut landing).as_ptr() != landed_at, is_copied);
        }
    }

    #[test]
    fn retained_messages_keep_their_bytes() {
        let mut pool = new_pool();
        let mut retained = Vec::new();
        for round in 0..600_usize {
            let (len, byte) = ([3, 64, 5000, 40_000][round % 4], round as u8);
            let message = read(&mut pool, len, byte);
            if round % 3 == 0 {
                retained.push((message, len, byte));
            }
        }
        for (message, len, byte) in retained {
            assert_eq!(message, vec![byte; len]);
        }
    }

    #[test]
    fn a_part_of_a_message_keeps_its_block_on_any_thread() {
        let mut pool = new_pool();
        let (to_reader, parts) = std::sync::mpsc::sync_channel::<(Bytes, u8)>(4);
        let reader =
            std::thread::spawn(move || parts.iter().all(|(part, byte)| part == [byte; 8][..]));
        for byte in (0..=u8::MAX).cycle().take(2000) {
            to_reader.send((read(&mut pool, 50, byte).slice(20..28), byte)).unwrap();
        }
        drop(to_reader);
        assert!(reader.join().unwrap());
    }

    #[test]
    fn messages_in_flight_circulate_among_a_few_blocks() {
        let mut pool = new_pool();
        let _retained = read(&mut pool, 64, 0);
        let mut in_flight = VecDeque::new();
        let mut blocks = HashSet::new();
        for _ in 0..10_000 {
            in_flight.push_back(read(&mut pool, 64, 1));
            blocks.extend(in_flight.back().map(|message| message.as_ptr()));
            if in_flight.len() > 8 {
                in_flight.pop_front();
            }
        }
        assert!(blocks.len() < 32, "{} blocks", blocks.len());
    }

    #[test]
    fn a_block_that_stays_retained_is_forgotten() {
        let mut pool = new_pool();
        let retained = read(&mut pool, 64, 0);
        assert!(!retained.is_unique());
        for _ in 0..2 * MOST_BLOCKS {
            let _in_flight = [read(&mut pool, 64, 1), read(&mut pool, 64, 2)];
        }
        assert!(retained.is_unique());
    }

    #[test]
    fn idle_memory_is_bounded() {
        let mut pool = new_pool();
        for len in (6..=17).map(|power| 1 << power) {
            let flood = (8 * 1024 * 1024 / len).min(4 * MOST_BLOCKS);
            drop((0..flood).map(|_| read(&mut pool, len, 0)).collect::<Vec<_>>());
        }
        assert!(tracked_bytes(&pool) < 5 * 1024 * 1024);
    }
}
