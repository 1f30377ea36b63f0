//! A backlog of many writes, and the promises that wait for them.
//!
//! ```text
//!        batch, or in flight │        queue
//! ─────┬─────────────────────┴──────────┬────────────┬────▶ the bytes ever written to this buffer
//!     sent                           flushed    sent + unsent
//! ```

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use bytes::Bytes;
use nioxide_event_loop::executor::unwind;
use nioxide_event_loop::seam::{SendBatch, SendOutcome, SocketBackend, SocketKey};
use nioxide_event_loop::{Error, Result};

use super::{ChannelPromise, EncodeBuffer};

/// What a promise counts toward writability, so that empty writes are bounded too.
const PROMISE_OVERHEAD: usize = 96;

#[derive(Default)]
pub(super) struct OutboundBuffer {
    queue: EncodeBuffer,
    batch: SendBatch,
    sent: u64,
    promises: VecDeque<Tracked>,
    /// How many of `promises`, from the front, belong to flushed writes.
    flushed_promises: usize,
    /// Where the last write without a promise ends. It is kept only while promises wait.
    untracked_end: u64,
}

/// Whether cancelling a write can take its bytes back, which needs a chunk of their own.
#[derive(PartialEq, Eq)]
pub(super) enum Withdrawal {
    Possible,
    Impossible,
}

struct Tracked {
    end: u64,
    /// The length of the chunk that cancelling withdraws.
    len: usize,
    promise: ChannelPromise,
}

/// `unsent` is always the count of the `Output`, with the write in question.
impl OutboundBuffer {
    pub(super) fn push(&mut self, bytes: Bytes, promise: ChannelPromise, unsent: usize) {
        let len = bytes.len();
        // A first write needs no packing, and one that can be cancelled must stay apart.
        if self.queue.len() == 0 || !promise.is_void() {
            self.queue.put_chunk(bytes);
        } else {
            self.queue.put_bytes(bytes);
        }
        self.end_write(len, Withdrawal::Possible, promise, unsent);
    }

    /// Queues what `encode` appends and returns its length, or queues nothing if it fails.
    #[inline(always)]
    pub(super) fn encode(
        &mut self,
        encode: impl FnOnce(&mut EncodeBuffer) -> Result<()>,
    ) -> Result<usize> {
        let before = self.queue.len();
        if let Err(error) = encode(&mut self.queue) {
            self.queue.truncate(before);
            return Err(error);
        }
        Ok(self.queue.len() - before)
    }

    /// [`encode`](Self::encode), for one that may decline by returning false.
    #[inline(always)]
    pub(super) fn try_encode(
        &mut self,
        encode: impl FnOnce(&mut EncodeBuffer) -> bool,
    ) -> Option<usize> {
        let before = self.queue.len();
        if encode(&mut self.queue) {
            return Some(self.queue.len() - before);
        }
        if self.queue.len() > before {
            self.queue.truncate(before);
        }
        None
    }

    #[inline]
    pub(super) fn end_write(
        &mut self,
        len: usize,
        withdrawal: Withdrawal,
        promise: ChannelPromise,
        unsent: usize,
    ) {
        let end = self.sent + unsent as u64;
        if promise.is_unattended() {
            self.untracked_end = end;
        } else if !self.has_promises() {
            self.untracked_end = end - len as u64;
        }
        if !promise.is_void() {
            let len = if withdrawal == Withdrawal::Possible { len } else { 0 };
            self.promises.push_back(Tracked { end, len, promise });
        }
    }

    /// Withdraws the writes that were cancelled, and rules that out for the others.
    #[inline]
    pub(super) fn flush(&mut self, unsent: &Cell<usize>) {
        if self.flushed_promises < self.promises.len() {
            unsent.set(self.flush_promises(unsent.get()));
        }
    }

    /// Returns what is unsent afterwards.
    #[inline(never)]
    fn flush_promises(&mut self, unsent: usize) -> usize {
        // An encoder that has panicked may have left bytes that were never counted.
        let queue_start = self.sent + unsent.saturating_sub(self.queue.len()) as u64;
        let (mut cancelled, mut removed) = (Vec::new(), 0);
        for tracked in self.promises.range_mut(self.flushed_promises..) {
            if !tracked.promise.set_uncancellable() && tracked.len > 0 {
                let end = (tracked.end - queue_start) as usize;
                cancelled.push(end - tracked.len..end);
                removed += tracked.len;
            }
            tracked.end -= removed as u64;
        }
        self.flushed_promises = self.promises.len();
        if removed > 0 {
            self.queue.cut_chunks(&cancelled);
            self.untracked_end = self.untracked_end.min(self.sent + (unsent - removed) as u64);
        }
        unsent - removed
    }

    /// Offers the back end all but the last `unflushed` bytes.
    pub(super) fn send(
        &mut self,
        backend: &dyn SocketBackend,
        key: SocketKey,
        unflushed: usize,
    ) -> SendOutcome {
        let outcome = if unflushed == 0
            && self.batch.is_empty()
            && let Some(chunk) = self.queue.take_only_chunk()
        {
            self.send_chunk(backend, key, chunk)
        } else {
            self.queue.move_front(self.queue.len() - unflushed, &mut self.batch);
            backend.send(key, &mut self.batch)
        };
        if let SendOutcome::Ready(Ok(sent)) = outcome {
            self.count_sent(sent);
        }
        outcome
    }

    /// The replies of a burst mostly lie in one block, which needs no batch.
    #[inline]
    fn send_chunk(
        &mut self,
        backend: &dyn SocketBackend,
        key: SocketKey,
        mut chunk: Bytes,
    ) -> SendOutcome {
        let outcome = backend.send_chunk(key, &mut chunk);
        if let SendOutcome::Ready(outcome) = &outcome {
            let sent = *outcome.as_ref().unwrap_or(&0);
            if sent < chunk.len() {
                self.batch.push_back(chunk.slice(sent..));
            }
        }
        outcome
    }

    #[inline]
    pub(super) fn count_sent(&mut self, sent: usize) {
        self.sent += sent as u64;
    }

    /// Takes back what is left of the batch that a pending send took.
    pub(super) fn take_back(&mut self, rest: SendBatch, sent: usize) {
        self.count_sent(sent);
        if rest.capacity() > 0 {
            self.batch = rest;
        }
    }

    /// The oldest promise, if its last byte has been sent.
    #[inline]
    pub(super) fn pop_fulfilled(&mut self) -> Option<ChannelPromise> {
        if self.flushed_promises == 0 || self.promises.front()?.end > self.sent {
            return None;
        }
        self.flushed_promises -= 1;
        Some(self.promises.pop_front()?.promise)
    }

    pub(super) fn discard(mut self, error: &Error) {
        // One by one, since a chunk's owner may have a destructor that panics.
        let queued = std::iter::from_fn(|| self.queue.pop_chunk());
        self.batch.drain(..).chain(queued).for_each(unwind::discard);
        self.promises.into_iter().for_each(|it| it.promise.complete(Err(error.clone())));
    }

    #[inline]
    pub(super) fn has_promises(&self) -> bool {
        !self.promises.is_empty()
    }

    /// What its promises count toward writability.
    #[inline]
    pub(super) fn overhead(&self) -> usize {
        self.promises.len() * PROMISE_OVERHEAD
    }

    /// Whether losing its content would go unreported by any promise.
    pub(super) fn has_untracked_bytes(&self, unsent: usize) -> bool {
        if self.has_promises() { self.untracked_end > self.sent } else { unsent > 0 }
    }

    /// The memory that it holds while empty.
    fn footprint(&self) -> usize {
        let lists = self.batch.capacity() * size_of::<Bytes>()
            + self.promises.capacity() * size_of::<Tracked>();
        size_of::<Self>() + self.queue.footprint() + lists
    }
}

/// Enough for thousands of small sends at once, as io_uring has in flight during one turn.
const SPARE_BYTES: usize = 4 << 20;

/// The empty outbound buffers that a loop keeps for its next writes.
#[derive(Default)]
pub(crate) struct SpareBuffers {
    /// Each with its footprint. The last is the one most likely to be in the cache.
    buffers: RefCell<Vec<(Box<OutboundBuffer>, usize)>>,
    footprint: Cell<usize>,
}

impl SpareBuffers {
    #[inline]
    pub(super) fn take(&self) -> Box<OutboundBuffer> {
        let (mut buffer, footprint) = self.buffers.borrow_mut().pop().unwrap_or_default();
        self.footprint.update(|total| total - footprint);
        buffer.queue.rewind();
        buffer
    }

    #[inline]
    pub(super) fn put(&self, buffer: Box<OutboundBuffer>) {
        let footprint = buffer.footprint();
        if self.footprint.get() + footprint <= SPARE_BYTES {
            self.footprint.update(|total| total + footprint);
            self.buffers.borrow_mut().push((buffer, footprint));
        }
    }
}
