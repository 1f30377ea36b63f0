//! What a request's body has given so far, kept for another attempt.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use nioxide_bootstrap::channel::Bytes;

/// How much of a body is kept, besides its latest piece.
const MAX_RECORDED: usize = 256 << 10;
/// So much of each record is free, so that long uploads which are stuck leave room for short ones.
const FREE: usize = 4 << 10;
const MAX_TOTAL: usize = 16 << 20;

/// The memory of one client's records.
#[derive(Clone, Default)]
pub(super) struct RecordedTotal(Arc<AtomicUsize>);

pub(super) struct Record {
    /// A copy, since in a gateway even a piece of one byte pins a read buffer.
    earlier: Vec<u8>,
    /// So a body of one piece is never copied.
    latest: Bytes,
    total: RecordedTotal,
    /// Its part of the total.
    share: usize,
}

impl Record {
    pub(super) fn new(total: &RecordedTotal) -> Self {
        Self { earlier: Vec::new(), latest: Bytes::new(), total: total.clone(), share: 0 }
    }

    /// `None` if that is too much.
    pub(super) fn with(mut self, piece: &Bytes) -> Option<Self> {
        let last = mem::replace(&mut self.latest, piece.clone());
        let len = self.earlier.len() + last.len();
        if len > self.earlier.capacity() {
            self.grow_to(len)?;
        }
        self.earlier.extend_from_slice(&last);
        Some(self)
    }

    pub(super) fn pieces(&self) -> VecDeque<Bytes> {
        let pieces = [Bytes::copy_from_slice(&self.earlier), self.latest.clone()];
        pieces.into_iter().filter(|it| !it.is_empty()).collect()
    }

    fn grow_to(&mut self, len: usize) -> Option<()> {
        let capacity = (len <= MAX_RECORDED).then(|| len.next_power_of_two())?;
        let more = capacity.saturating_sub(FREE) - self.share;
        let add = |total: usize| Some(total + more).filter(|&it| it <= MAX_TOTAL);
        self.total.0.fetch_update(Relaxed, Relaxed, add).ok()?;
        self.share += more;
        self.earlier.reserve_exact(capacity - self.earlier.len());
        Some(())
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        self.total.0.fetch_sub(self.share, Relaxed);
    }
}
