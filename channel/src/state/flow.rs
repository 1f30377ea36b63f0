//! Back-pressure that crosses threads: pending bytes, writability and read pauses.
//!
//! **Writability.** Pending bytes are those in the outbound buffer, which only the loop changes,
//! and those of messages that wait in a task or a mailbox. The latter share one word with the
//! unwritable flag, so the flag is never cleared on a stale count.
//!
//! Anyone may set the flag; only the loop clears it, and only after announcing it. A producer that
//! [charges](Flow::charge) a message queues the task that carries it afterwards, and that task
//! calls [`Flow::next_flip`]. So whoever sees the flag set is owed an event, and gets it.
//!
//! **Pauses** are counted by [`Rank`], in one word. Whoever ends the last one of its rank or above
//! queues a task that resumes reading, so input that the loop held on seeing a pause is always
//! looked at again.
//!
//! Every access is relaxed: no other memory hangs on these words, and the task queue orders a
//! producer's change before the task that follows it.

use crate::sync::Ordering::Relaxed;
use crate::sync::{AtomicU64, AtomicUsize};

const UNWRITABLE: usize = 1;
/// A size hint is a user's word, and the sum of any number of them must not wrap.
const MAX_CHARGE: usize = usize::MAX >> 12;

#[derive(Clone, Copy, Debug)]
pub(crate) struct WaterMarks {
    pub(crate) low: usize,
    pub(crate) high: usize,
}

/// Which handshakes a pause holds up. Its value is the first bit of its count.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Rank {
    /// A link's, which holds up none.
    Link = 0,
    /// It holds up those that have no [`HandshakeHold`](crate::HandshakeHold).
    Plain = 8,
    /// It holds up all. It is the channel's own, or that of a stage in front of the handshake.
    Firm = 40,
}

impl Rank {
    fn unit(self) -> u64 {
        1 << self as u32
    }
}

#[derive(Default)]
pub(crate) struct Flow {
    /// Twice the bytes that wait outside the outbound buffer, plus [`UNWRITABLE`].
    waiting: AtomicUsize,
    buffered: AtomicUsize,
    pauses: AtomicU64,
}

impl Flow {
    #[inline]
    pub(crate) fn pending(&self) -> usize {
        self.total(self.waiting.load(Relaxed))
    }

    /// The part of [`pending`](Self::pending) that has reached the outbound buffer.
    #[inline]
    pub(crate) fn buffered(&self) -> usize {
        self.buffered.load(Relaxed)
    }

    #[inline]
    pub(crate) fn is_unwritable(&self) -> bool {
        self.waiting.load(Relaxed) & UNWRITABLE != 0
    }

    /// Whether it is writable, with nothing waiting outside the outbound buffer.
    #[inline]
    pub(crate) fn is_clear(&self) -> bool {
        self.waiting.load(Relaxed) == 0
    }

    /// Counts a message that is about to wait. Returns whether this call made the channel
    /// unwritable, in which case the loop must be woken to announce it.
    pub(crate) fn charge(&self, size: usize, high: usize) -> bool {
        let charge = size.min(MAX_CHARGE) << 1;
        let word = self.waiting.fetch_add(charge, Relaxed) + charge;
        word & UNWRITABLE == 0
            && self.total(word) > high
            && self.waiting.fetch_or(UNWRITABLE, Relaxed) & UNWRITABLE == 0
    }

    /// Takes a [`charge`](Self::charge) back. The loop must look for flips afterwards.
    pub(crate) fn discharge(&self, size: usize) {
        self.waiting.fetch_sub(size.min(MAX_CHARGE) << 1, Relaxed);
    }

    /// For the loop alone.
    #[inline]
    pub(crate) fn set_buffered(&self, bytes: usize) {
        self.buffered.store(bytes, Relaxed);
    }

    /// For the loop alone: whether writability differs from `announced_unwritable`, after moving
    /// the flag as the marks demand. The loop announces each flip, and asks until there is none.
    #[inline]
    pub(crate) fn next_flip(
        &self,
        announced_unwritable: bool,
        forced: bool,
        marks: WaterMarks,
    ) -> bool {
        if announced_unwritable {
            let drained = |word| !forced && self.total(word) < marks.low.max(1);
            let clear = |word| drained(word).then_some(word & !UNWRITABLE);
            return self.waiting.fetch_update(Relaxed, Relaxed, clear).is_ok();
        }
        let word = self.waiting.load(Relaxed);
        let unwritable = forced || word & UNWRITABLE != 0 || self.total(word) > marks.high;
        if unwritable {
            self.waiting.fetch_or(UNWRITABLE, Relaxed);
        }
        unwritable
    }

    #[inline]
    fn total(&self, word: usize) -> usize {
        (word >> 1) + self.buffered()
    }

    #[inline]
    pub(crate) fn is_paused(&self) -> bool {
        self.pauses.load(Relaxed) != 0
    }

    /// Whether there is a pause of `rank` or above.
    pub(crate) fn has_pause(&self, rank: Rank) -> bool {
        self.pauses.load(Relaxed) >= rank.unit()
    }

    pub(crate) fn pause(&self, rank: Rank) {
        self.pauses.fetch_add(rank.unit(), Relaxed);
    }

    /// Returns whether that was the last pause of `rank` or above, in which case the loop must be told.
    pub(crate) fn unpause(&self, rank: Rank) -> bool {
        self.pauses.fetch_sub(rank.unit(), Relaxed) < 2 * rank.unit()
    }
}
