//! The bytes that have passed every stage and wait to be sent, and the state of their sending.
//!
//! This lies below both the pipeline and the core. The pipeline queues bytes here with no virtual
//! call, so that an encoder can write in place, and `core/sender/` sends them.
//!
//! Most writes and flushes take a **fast path**, which tells the core nothing. It is open while the
//! backlog stays below every water mark and limit, and the core closes it when it must see each change.

mod outbound_buffer;
mod promise;

use std::cell::{Cell, RefCell, RefMut};
use std::task::Poll;
use std::{io, mem};

use bytes::{Buf, Bytes};
pub use nioxide_event_loop::EncodeBuffer;
use nioxide_event_loop::executor::unwind;
use nioxide_event_loop::seam::{SendBatch, SendOutcome, SocketBackend, SocketKey};
use nioxide_event_loop::{Error, Result};

pub(crate) use self::outbound_buffer::SpareBuffers;
use self::outbound_buffer::{OutboundBuffer, Withdrawal};
pub use self::promise::ChannelPromise;

#[derive(Default)]
pub(crate) struct Output {
    store: RefCell<Store>,
    /// The bytes that are queued or in flight.
    unsent: Cell<usize>,
    /// Those of them that have been released for sending.
    flushed: Cell<usize>,
    bytes_sent: Cell<u64>,
    /// The backlog at which the fast path ends. Zero closes it.
    fast_path_limit: Cell<u32>,
    flush: Cell<Flush>,
    state: Cell<OutputState>,
    /// The write in progress is the first half of a `write_and_flush`.
    flush_follows: Cell<bool>,
}

/// Where the backlog lies, apart from what a pending send has taken.
#[derive(Default)]
enum Store {
    #[default]
    Empty,
    /// Most replies are one write that nobody waits for, which is kept as it came.
    Lone(Bytes),
    /// A second write, a promise or an encoder borrows this from the loop.
    Buffer(Box<OutboundBuffer>),
}

impl Store {
    #[inline(never)]
    fn return_buffer(&mut self, spares: &SpareBuffers) {
        if let Self::Buffer(buffer) = mem::take(self) {
            spares.put(buffer);
        }
    }

    #[inline]
    fn take_lone(&mut self) -> Option<Bytes> {
        match mem::take(self) {
            Self::Lone(bytes) => Some(bytes),
            other => {
                *self = other;
                None
            }
        }
    }
}

/// What a flush does at this moment.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Flush {
    /// It goes to the core.
    #[default]
    Direct,
    /// One waits for the end of a read burst or for a task, and a further one adds nothing.
    Held,
    /// The send loop is on the stack, and a listener or a handler that it calls must not recurse.
    Sending,
    /// That has happened, so the loop makes another round.
    SendingAgain,
}

/// The sending half of the socket. Writes may be refused before it has ended.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum OutputState {
    #[default]
    Idle,
    /// A send is pending, and the transport will report its end.
    InFlight,
    /// FIN has been sent.
    Shut,
    /// A send has failed. That is final, since a later one might succeed and leave a gap.
    Failed,
}

/// The backlog.
impl Output {
    /// Returns what is [pending](Self::pending) now.
    #[inline(always)]
    pub(crate) fn push(
        &self,
        spares: &SpareBuffers,
        bytes: Bytes,
        promise: ChannelPromise,
    ) -> usize {
        let (len, mut store) = (bytes.len(), self.store.borrow_mut());
        if matches!(*store, Store::Empty) && self.unsent() == 0 && len > 0 && promise.is_void() {
            // What it replaces owns nothing, and dropping that would be a call.
            mem::forget(mem::replace(&mut *store, Store::Lone(bytes)));
            self.unsent.set(len);
            return len;
        }
        drop(store);
        self.push_to_buffer(spares, bytes, promise)
    }

    #[inline(never)]
    fn push_to_buffer(
        &self,
        spares: &SpareBuffers,
        bytes: Bytes,
        promise: ChannelPromise,
    ) -> usize {
        let mut buffer = self.buffer(spares);
        self.unsent.update(|unsent| unsent + bytes.len());
        buffer.push(bytes, promise, self.unsent());
        self.unsent() + buffer.overhead()
    }

    /// Queues what `encode` appends, or nothing if it fails. Also returns what is pending now.
    #[inline(always)]
    pub(crate) fn push_encoded(
        &self,
        spares: &SpareBuffers,
        encode: impl FnOnce(&mut EncodeBuffer) -> Result<()>,
        promise: ChannelPromise,
    ) -> (Result<()>, usize) {
        let mut buffer = self.buffer(spares);
        let outcome = buffer.encode(encode).map(|len| {
            self.unsent.update(|unsent| unsent + len);
            buffer.end_write(len, Withdrawal::Impossible, promise, self.unsent());
        });
        (outcome, self.unsent() + buffer.overhead())
    }

    #[inline]
    fn buffer(&self, spares: &SpareBuffers) -> RefMut<'_, OutboundBuffer> {
        RefMut::map(self.store.borrow_mut(), |store| {
            if !matches!(store, Store::Buffer(_)) {
                self.borrow_buffer(store, spares);
            }
            let Store::Buffer(buffer) = store else { unreachable!("it has just become one") };
            &mut **buffer
        })
    }

    #[inline(never)]
    fn borrow_buffer(&self, store: &mut Store, spares: &SpareBuffers) {
        let mut buffer = spares.take();

        if let Store::Lone(bytes) = mem::take(store) {
            buffer.push(bytes, ChannelPromise::void(), self.unsent());
        }
        *store = Store::Buffer(buffer);
    }

    /// Whether user code, such as an encoder, is running with the backlog borrowed.
    #[inline]
    pub(crate) fn is_lent(&self) -> bool {
        self.store.try_borrow_mut().is_err()
    }

    /// Releases everything written so far for sending. Returns false if it [is empty](Self::is_empty).
    #[inline]
    pub(crate) fn mark_flushed(&self) -> bool {
        let has_buffer = match &mut *self.store.borrow_mut() {
            Store::Buffer(buffer) => {
                buffer.flush(&self.unsent);
                true
            }
            Store::Empty | Store::Lone(_) => false,
        };
        self.flushed.set(self.unsent());
        has_buffer || self.unsent() > 0
    }

    /// Whether it holds neither bytes nor a buffer.
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.unsent() == 0 && !self.has_buffer()
    }

    /// Whether it has borrowed a buffer from the loop, in which promises may wait.
    #[inline]
    pub(crate) fn has_buffer(&self) -> bool {
        matches!(*self.store.borrow_mut(), Store::Buffer(_))
    }

    #[inline(always)]
    pub(crate) fn has_promises(&self) -> bool {
        matches!(&*self.store.borrow_mut(), Store::Buffer(buffer) if buffer.has_promises())
    }

    /// What it counts toward writability.
    pub(crate) fn pending(&self) -> usize {
        let Store::Buffer(buffer) = &*self.store.borrow() else { return self.unsent() };
        self.unsent() + buffer.overhead()
    }

    pub(crate) fn unsent(&self) -> usize {
        self.unsent.get()
    }

    pub(crate) fn flushed_unsent(&self) -> usize {
        self.flushed.get()
    }

    /// Whether losing the backlog would go unreported by any promise.
    pub(crate) fn has_untracked_bytes(&self) -> bool {
        let Store::Buffer(buffer) = &*self.store.borrow() else { return self.unsent() > 0 };
        buffer.has_untracked_bytes(self.unsent())
    }

    /// The oldest promise, if its last byte has been sent.
    pub(crate) fn pop_fulfilled(&self) -> Option<ChannelPromise> {
        let Store::Buffer(buffer) = &mut *self.store.borrow_mut() else { return None };
        buffer.pop_fulfilled()
    }

    /// Gives a buffer in which nothing waits back to the loop, and returns whether there is none now.
    #[inline(always)]
    pub(crate) fn return_idle_buffer(&self, spares: &SpareBuffers) -> bool {
        let mut store = self.store.borrow_mut();
        let Store::Buffer(buffer) = &*store else { return true };
        let is_idle = self.unsent() == 0 && !buffer.has_promises();
        if is_idle {
            store.return_buffer(spares);
        }
        is_idle
    }

    /// Drops the backlog, and fails its promises with `error`.
    pub(crate) fn discard(&self, error: &Error) {
        self.unsent.set(0);
        self.flushed.set(0);
        match self.store.take() {
            Store::Buffer(buffer) => buffer.discard(error),
            store => unwind::discard(store),
        }
    }
}

/// The outbound buffer, lent for a write whose flush needs nothing but to join the one that is held.
pub(crate) struct Window<'a> {
    buffer: RefMut<'a, OutboundBuffer>,
    unsent: &'a Cell<usize>,
}

impl Window<'_> {
    /// Queues what `encode` appends, or nothing if it fails. Returns what is pending now.
    #[inline(always)]
    pub(crate) fn append(
        mut self,
        encode: impl FnOnce(&mut EncodeBuffer) -> Result<()>,
    ) -> Result<usize> {
        let len = self.buffer.encode(encode)?;
        let unsent = self.unsent.get() + len;
        self.unsent.set(unsent);
        Ok(unsent)
    }

    /// [`append`](Self::append), for an `encode` that may decline by returning false.
    #[inline(always)]
    pub(crate) fn try_append(
        mut self,
        encode: impl FnOnce(&mut EncodeBuffer) -> bool,
    ) -> Option<usize> {
        let unsent = self.unsent.get() + self.buffer.try_encode(encode)?;
        self.unsent.set(unsent);
        Some(unsent)
    }
}

/// The fast path.
impl Output {
    /// There is one while a flush is held, unless promises wait.
    #[inline(always)]
    pub(crate) fn window(&self) -> Option<Window<'_>> {
        if !self.is_flush_held() {
            return None;
        }
        let buffer = RefMut::filter_map(self.store.borrow_mut(), |store| match store {
            Store::Buffer(buffer) if !buffer.has_promises() => Some(&mut **buffer),
            _ => None,
        });
        Some(Window { buffer: buffer.ok()?, unsent: &self.unsent })
    }

    /// Gives an empty backlog a buffer, and holds a flush.
    pub(crate) fn open_window(&self, spares: &SpareBuffers) {
        drop(self.buffer(spares));
        self.hold_flush();
    }

    /// Takes the `len` bytes out of `slot` and holds their flush, if they are all of the backlog.
    #[inline(always)]
    pub(crate) fn hold_lone(&self, slot: &mut Option<Bytes>, len: usize) -> bool {
        let mut store = self.store.borrow_mut();
        if !matches!(*store, Store::Empty) || self.unsent() > 0 || len == 0 {
            return false;
        }
        let Some(bytes) = slot.take() else { return false };
        self.unsent.set(len);
        self.flushed.set(len);
        // What it replaces owns nothing, and dropping that would be a call.
        mem::forget(mem::replace(&mut *store, Store::Lone(bytes)));
        self.hold_flush();
        true
    }

    /// Flushes what was written through a [`Window`].
    #[inline]
    pub(crate) fn extend_held_flush(&self, unsent: usize) {
        self.flushed.set(unsent);
    }

    pub(crate) fn is_below_fast_path_limit(&self, backlog: usize) -> bool {
        backlog < self.fast_path_limit.get() as usize
    }

    pub(crate) fn open_fast_path(&self, limit: usize) {
        self.fast_path_limit.set(limit.try_into().unwrap_or(u32::MAX));
    }

    pub(crate) fn close_fast_path(&self) {
        self.fast_path_limit.set(0);
    }

    pub(crate) fn expect_flush(&self) {
        self.flush_follows.set(true);
    }

    /// Whether a flush was [expected](Self::expect_flush). It is so only for one caller.
    pub(crate) fn take_expected_flush(&self) -> bool {
        self.flush_follows.take()
    }
}

/// The transitions of [`Flush`].
impl Output {
    pub(crate) fn hold_flush(&self) {
        self.flush.set(Flush::Held);
    }

    pub(crate) fn is_flush_held(&self) -> bool {
        self.flush.get() == Flush::Held
    }

    pub(crate) fn is_sending(&self) -> bool {
        matches!(self.flush.get(), Flush::Sending | Flush::SendingAgain)
    }

    /// Returns false if the send loop is running already, and asks that one for another round.
    #[inline]
    pub(crate) fn begin_sending(&self) -> bool {
        let is_nested = self.is_sending();
        self.flush.set(if is_nested { Flush::SendingAgain } else { Flush::Sending });
        !is_nested
    }

    pub(crate) fn take_request_for_another_round(&self) -> bool {
        self.flush.replace(Flush::Sending) == Flush::SendingAgain
    }

    pub(crate) fn end_sending(&self) {
        self.flush.set(Flush::Direct);
    }
}

/// The transitions of [`OutputState`].
impl Output {
    pub(crate) fn state(&self) -> OutputState {
        self.state.get()
    }

    /// Whether bytes would have to wait: a send is pending, or has failed.
    #[inline]
    pub(crate) fn is_stuck(&self) -> bool {
        matches!(self.state(), OutputState::InFlight | OutputState::Failed)
    }

    pub(crate) fn bytes_sent(&self) -> u64 {
        self.bytes_sent.get()
    }

    /// Offers the back end what is flushed, and records the outcome. There must be
    /// some, and no send may be pending.
    #[inline(always)]
    pub(crate) fn send(&self, backend: &dyn SocketBackend, key: SocketKey) -> SendOutcome {
        let mut store = self.store.borrow_mut();
        let outcome = match &mut *store {
            Store::Buffer(buffer) => {
                buffer.send(backend, key, self.unsent() - self.flushed_unsent())
            }
            Store::Lone(chunk) => backend.send_chunk(key, chunk),
            Store::Empty => unreachable!("only a pending send takes the backlog away"),
        };
        if let Store::Lone(chunk) = &mut *store {
            match outcome {
                SendOutcome::Ready(Ok(sent)) if sent < chunk.len() => chunk.advance(sent),
                SendOutcome::Ready(Ok(_)) => unwind::discard(store.take_lone()),
                SendOutcome::Ready(Err(_)) => {}
                // The back end has taken the chunk, and dropping what it left would be a call.
                SendOutcome::Blocked | SendOutcome::Submitted => {
                    mem::forget(mem::take(&mut *store))
                }
            }
        }
        match outcome {
            SendOutcome::Ready(Ok(sent)) => self.advance(sent),
            SendOutcome::Ready(Err(_)) => {}
            SendOutcome::Blocked | SendOutcome::Submitted => self.state.set(OutputState::InFlight),
        }
        outcome
    }

    /// Counts what a send past the backlog has sent, or notes that it is pending. An error need not be final.
    #[inline]
    pub(crate) fn record(&self, outcome: &Poll<io::Result<usize>>) {
        match outcome {
            Poll::Ready(Ok(sent)) => self.bytes_sent.update(|total| total + *sent as u64),
            Poll::Ready(Err(_)) => {}
            Poll::Pending => self.state.set(OutputState::InFlight),
        }
    }

    /// A pending send of the backlog has sent `sent` bytes, and left `rest`.
    #[inline]
    pub(crate) fn complete_send(&self, mut rest: SendBatch, sent: usize) {
        self.end_flight();
        self.advance(sent);
        match &mut *self.store.borrow_mut() {
            Store::Buffer(buffer) => buffer.take_back(rest, sent),
            store => *store = rest.pop_front().map_or(Store::Empty, Store::Lone),
        }
    }

    /// A pending send of `len` bytes has sent them all.
    #[inline]
    pub(crate) fn complete_whole_send(&self, len: usize) {
        self.end_flight();
        self.advance(len);
        if let Store::Buffer(buffer) = &mut *self.store.borrow_mut() {
            buffer.count_sent(len);
        }
    }

    /// [`complete_whole_send`](Self::complete_whole_send), only if that leaves it
    /// [empty](Self::is_empty). Returns whether it does.
    #[inline]
    pub(crate) fn complete_lone_send(&self, len: usize, spares: &SpareBuffers) -> bool {
        let is_lone =
            self.unsent() == len && (!self.has_buffer() || self.retire_buffer(len, spares));
        if is_lone {
            self.end_flight();
            self.bytes_sent.update(|total| total + len as u64);
            self.unsent.set(0);
            self.flushed.set(0);
        }
        is_lone
    }

    /// Gives the buffer back, now that its last `len` bytes have gone, unless promises wait in it.
    #[inline(never)]
    fn retire_buffer(&self, len: usize, spares: &SpareBuffers) -> bool {
        match &mut *self.store.borrow_mut() {
            Store::Buffer(buffer) if !buffer.has_promises() => buffer.count_sent(len),
            _ => return false,
        }
        self.store.borrow_mut().return_buffer(spares);
        true
    }

    #[inline]
    fn advance(&self, sent: usize) {
        self.bytes_sent.update(|total| total + sent as u64);
        self.unsent.update(|unsent| unsent - sent);
        self.flushed.update(|flushed| flushed - sent);
    }

    #[inline]
    pub(crate) fn end_flight(&self) {
        if self.state() == OutputState::InFlight {
            self.state.set(OutputState::Idle);
        }
    }

    pub(crate) fn shut(&self) {
        self.state.set(OutputState::Shut);
    }

    pub(crate) fn fail(&self) {
        self.state.set(OutputState::Failed);
    }
}
