//! The messages that no connection has taken yet. Wakers, receipts and messages leave the lock
//! before they act or are dropped.

use std::any::Any;
use std::collections::VecDeque;
use std::iter;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use nioxide_bootstrap::channel::{Bytes, PromiseFuture, Rejected};
use nioxide_bootstrap::executor::promise;
use parking_lot::{Mutex, MutexGuard};

use super::pending_write::{Outcome, Receipt, SendError};
use crate::{Error, ErrorKind};

/// It is full once it has reached either.
#[derive(Clone, Copy)]
pub(super) struct Capacity {
    pub(super) messages: usize,
    pub(super) bytes: usize,
}

pub(super) struct Queue<M> {
    capacity: Capacity,
    state: Mutex<State<M>>,
}

struct State<M> {
    /// In the order of their tickets.
    entries: VecDeque<Entry<M>>,
    /// The sum of their sizes, which no size hint can overflow.
    bytes: u128,
    next_ticket: Ticket,
    intake: Intake,
    /// The session, which waits for a message.
    taker: Option<Waker>,
    /// The supervisor, while it has no deadline to wait for.
    timekeeper: Option<Waker>,
    /// The supervisor, which waits for the queue's end.
    finisher: Option<Waker>,
}

enum Intake {
    Open,
    /// What is queued may still be taken.
    Closed,
    Failed(Error),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket(u64);

pub(super) struct Entry<M> {
    pub(super) message: M,
    pub(super) stub: Stub<M>,
}

/// What is kept of an entry while a connection has its message.
pub(super) struct Stub<M> {
    pub(super) receipt: Receipt<M>,
    ticket: Ticket,
    size: usize,
    /// `None` lies beyond what an `Instant` can express.
    deadline: Option<Instant>,
}

impl<M: 'static> Queue<M> {
    pub(super) fn new(capacity: Capacity) -> Self {
        let state = State {
            entries: VecDeque::new(),
            bytes: 0,
            next_ticket: Ticket(0),
            intake: Intake::Open,
            taker: None,
            timekeeper: None,
            finisher: None,
        };
        Self { capacity, state: Mutex::new(state) }
    }

    pub(super) fn len(&self) -> usize {
        self.state.lock().entries.len()
    }

    pub(super) fn push(
        &self,
        message: M,
        size: usize,
        deadline: Option<Instant>,
    ) -> (Ticket, PromiseFuture<Outcome<M>>) {
        let (receipt, outcome) = promise();
        let mut state = self.state.lock();
        let ticket = state.next_ticket;
        state.next_ticket.0 += 1;
        let stub = Stub { receipt: Receipt(receipt), ticket, size, deadline };
        let (entry, Capacity { messages, bytes }) = (Entry { message, stub }, self.capacity);
        let full = |amount, setting| {
            let text = format!("{amount} are waiting for the connection ({setting})");
            Error::new(ErrorKind::QueueFull, text)
        };
        let refusal = match &state.intake {
            Intake::Open if state.entries.len() >= messages => {
                full(format!("{messages} messages"), "max_queued")
            }
            Intake::Open if state.bytes >= bytes as u128 => {
                full(format!("{} bytes", state.bytes), "max_queued_bytes")
            }
            Intake::Open => {
                let end = state.entries.len();
                state.insert(end, entry);
                announce_entry(state);
                return (ticket, outcome);
            }
            Intake::Closed => closed(),
            Intake::Failed(error) => error.clone(),
        };
        drop(state);
        entry.refuse(refusal);
        (ticket, outcome)
    }

    pub(super) fn poll_pop(&self, cx: &Context<'_>) -> Poll<Entry<M>> {
        let mut state = self.state.lock();
        let Some(entry) = state.remove(0) else {
            let _displaced = state.taker.replace(cx.waker().clone());
            drop(state);
            return Poll::Pending;
        };
        announce_if_finished(state);
        Poll::Ready(entry)
    }

    /// Returns the entry that was popped last, which the connection has refused.
    pub(super) fn put_back(&self, entry: Entry<M>) {
        let mut state = self.state.lock();
        if let Intake::Failed(error) = &state.intake {
            let error = error.clone();
            drop(state);
            return entry.refuse(error);
        }
        state.insert(0, entry);
        announce_entry(state);
    }

    pub(super) fn withdraw(&self, ticket: Ticket) -> bool {
        let mut state = self.state.lock();
        let index = state.entries.binary_search_by_key(&ticket, |entry| entry.stub.ticket);
        let Some(entry) = index.ok().and_then(|it| state.remove(it)) else { return false };
        announce_if_finished(state);
        entry.refuse(Error::new(ErrorKind::Cancelled, "the message was withdrawn"));
        true
    }

    /// Fails the entries whose time is up, and returns the deadline of the oldest that is left.
    pub(super) fn expire(&self, now: Instant, error: impl FnOnce() -> Error) -> Option<Instant> {
        let mut state = self.state.lock();
        let is_due = |entry: &&Entry<M>| entry.stub.deadline.is_some_and(|it| it <= now);
        let due = state.entries.iter().take_while(is_due).count();
        let expired: Vec<_> = (0..due).filter_map(|_| state.remove(0)).collect();
        let next = state.entries.front().and_then(|entry| entry.stub.deadline);
        announce_if_finished(state);
        if !expired.is_empty() {
            let error = error();
            expired.into_iter().for_each(|entry| entry.refuse(error.clone()));
        }
        next
    }

    /// Waits until a message has been queued since `seen`, or still is. Moves `seen` up to now.
    pub(super) fn poll_used(&self, cx: &Context<'_>, seen: &mut Option<Ticket>) -> Poll<()> {
        let mut state = self.state.lock();
        let is_new = seen.replace(state.next_ticket).is_some_and(|it| it != state.next_ticket);
        if is_new || !state.entries.is_empty() {
            return Poll::Ready(());
        }
        let _displaced = state.timekeeper.replace(cx.waker().clone());
        drop(state);
        Poll::Pending
    }

    /// Waits until no message is left, and none can come.
    pub(super) fn poll_finished(&self, cx: &Context<'_>) -> Poll<()> {
        let mut state = self.state.lock();
        if state.is_finished() {
            return Poll::Ready(());
        }
        let _displaced = state.finisher.replace(cx.waker().clone());
        drop(state);
        Poll::Pending
    }

    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        if let Intake::Open = state.intake {
            state.intake = Intake::Closed;
        }
        announce_if_finished(state);
    }

    /// Fails each queued and each later message, with the first `error` that it was given.
    pub(super) fn fail(&self, error: Error) {
        let mut state = self.state.lock();
        if let Intake::Failed(_) = state.intake {
            return;
        }
        state.intake = Intake::Failed(error.clone());
        let entries: Vec<_> = iter::from_fn(|| state.remove(0)).collect();
        announce_if_finished(state);
        entries.into_iter().for_each(|entry| entry.refuse(error.clone()));
    }
}

impl<M> State<M> {
    fn insert(&mut self, index: usize, entry: Entry<M>) {
        self.bytes += entry.stub.size as u128;
        self.entries.insert(index, entry);
    }

    fn remove(&mut self, index: usize) -> Option<Entry<M>> {
        let entry = self.entries.remove(index)?;
        self.bytes -= entry.stub.size as u128;
        Some(entry)
    }

    fn is_finished(&self) -> bool {
        !matches!(self.intake, Intake::Open) && self.entries.is_empty()
    }
}

impl<M> Entry<M> {
    fn refuse(self, error: Error) {
        self.stub.receipt.complete(Err(SendError::NotSent(Rejected::new(error, self.message))));
    }
}

fn announce_entry<M>(mut state: MutexGuard<'_, State<M>>) {
    let wakers = [state.taker.take(), state.timekeeper.take()];
    drop(state);
    wakers.into_iter().flatten().for_each(Waker::wake);
}

fn announce_if_finished<M>(mut state: MutexGuard<'_, State<M>>) {
    if state.is_finished()
        && let Some(waker) = state.finisher.take()
    {
        drop(state);
        waker.wake();
    }
}

/// The length of a byte string or a text, and zero for a type whose content is unknown.
pub(super) fn known_size(message: &dyn Any) -> usize {
    (message.downcast_ref().map(Bytes::len))
        .or_else(|| message.downcast_ref().map(String::len))
        .or_else(|| message.downcast_ref().map(Vec::<u8>::len))
        .unwrap_or(0)
}

pub(super) fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the client is closed")
}
