//! Closing a channel at the first moment at which that loses no request.
//!
//! Whatever can make a channel busy has the drain reviewed when it ends: a read burst, a pause, a
//! blocked send, a hold, and an event that a handler kept. Only the kernel's queue of unsent bytes
//! empties without an event, and so is polled.

use std::mem;
use std::time::Duration;

use nioxide_event_loop::executor::{Promise, TimerId};
use nioxide_event_loop::{Error, ErrorKind, seam};
use socket2::Socket;

use super::LocalChannel;
use crate::pipeline::Event;
use crate::{CloseReason, DrainReport, ReadPause};

/// A listener takes in those who have connected already, since closing would reset them. At 16
/// for each burst that is a full backlog, and yet a flood cannot keep it open.
const LAST_ACCEPT_BURSTS: u16 = 256;
/// The wait between two looks at the kernel's queue doubles, so that many slow peers cost little.
const SHORTEST_WAIT: Duration = Duration::from_millis(1);
const LONGEST_WAIT: Duration = Duration::from_millis(128);

#[derive(Default)]
pub(super) struct Drain {
    /// One for each call, with its deadline.
    callers: Vec<(Promise<DrainReport>, Option<TimerId>)>,
    has_reached_tail: bool,
    is_review_queued: bool,
    has_left_bytes: bool,
    taken_at_first_lull: Option<u64>,
    next_look: Option<TimerId>,
    last_wait: Duration,
    accept_bursts: u16,
    /// Keeps further input from a linked channel that has been told of its end.
    pause: Option<ReadPause>,
    finisher: Option<Finisher>,
}

/// Leaves the close to a stage that has work in flight. Returns false if that stage is gone.
type Finisher = Box<dyn FnOnce(&LocalChannel) -> bool>;

impl LocalChannel {
    pub(crate) fn drain(&self, timeout: Duration, promise: Promise<DrainReport>) {
        if self.handle.is_socket_closed() {
            promise.try_complete(Ok(DrainReport::default()));
            return;
        }
        let deadline = self.schedule(timeout, move |this| this.cut_drain(timeout));
        self.rare().drain.get_or_insert_default().callers.push((promise, deadline));
        if self.lifecycle().is_drain_requested() || self.lifecycle().is_closing() {
            return;
        }
        self.handle.change_lifecycle(|it| it.with_drain_requested());
        self.fire(Event::Drain);
    }

    pub(super) fn drain_reached_tail(&self) {
        self.with_drain(|drain| drain.has_reached_tail = true);
        self.review_drain_soon();
    }

    /// Has `finisher` called in place of the close. Unlike a hold, that lets a stage stop reading
    /// at the first lull in the input, so that a peer who keeps it busy cannot outlast the drain.
    pub(crate) fn finish_drain_with(&self, finisher: impl FnOnce(&Self) -> bool + 'static) {
        self.with_drain(|drain| drain.finisher = Some(Box::new(finisher)));
    }

    pub(crate) fn add_drain_hold(&self) {
        self.drain_holds.update(|count| count + 1);
    }

    pub(crate) fn release_drain_hold(&self) {
        self.drain_holds.update(|count| count - 1);
        self.review_drain_soon();
    }

    /// For callers that may have a handler below them on the stack.
    #[inline]
    pub(super) fn review_drain_soon(&self) {
        if self.lifecycle().is_drain_requested() {
            self.queue_drain_review();
        }
    }

    #[cold]
    fn queue_drain_review(&self) {
        if self.with_drain(|drain| mem::replace(&mut drain.is_review_queued, true)) == Some(false) {
            self.defer(|this| {
                this.with_drain(|drain| drain.is_review_queued = false);
                this.review_drain();
            });
        }
    }

    #[cold]
    pub(super) fn review_drain(&self) {
        let is_due = self.with_drain(|drain| drain.has_reached_tail) == Some(true);
        if !is_due || self.lifecycle().is_closing() || self.drain_holds.get() > 0 {
            return;
        }
        let flow = self.handle.flow();
        if flow.pending() > flow.buffered() {
            // The tasks that carry those writes run first.
            return self.queue_drain_review();
        }
        if self.is_stream() && self.handle.is_active() && self.is_mid_exchange() {
            return;
        }
        if self.is_listener() && self.takes_another_accept_burst() {
            return;
        }
        let finisher = self.with_drain(|drain| drain.finisher.take()).flatten();
        if finisher.is_some_and(|finisher| finisher(self)) {
            return;
        }
        if self.is_linked() {
            // A relay cannot tell whether a reply is to come. The far end can, and then closes.
            let pause = self.handle.pause_reading();
            self.with_drain(|drain| drain.pause = Some(pause));
            self.end_linked_output();
        } else {
            self.close_drained();
        }
    }

    pub(crate) fn close_drained(&self) {
        self.close_through_pipeline(CloseReason::Drained);
    }

    fn is_mid_exchange(&self) -> bool {
        let is_eof_kept = self.reading.has_eof.get() && !self.lifecycle().is_input_ended();
        let is_backed_up = self.writing.is_send_pending.get()
            && (self.writing.is_announced_unwritable.get() || self.has_account());
        let has_input = || self.backend().has_input(self.key.get());
        is_eof_kept
            || is_backed_up
            || !self.may_deliver()
            || self.holds_input()
            || self.chain.is_mid_message()
            || has_input()
            || self.is_behind_in_kernel()
            // Again, as the peer may have caught up and sent more between the last two questions.
            || has_input()
    }

    /// Only what the kernel had taken at the first lull counts. Otherwise a peer that keeps asking
    /// for large replies would never be seen at rest.
    fn is_behind_in_kernel(&self) -> bool {
        let taken = self.writing.bytes_sent.get();
        let awaited = self.with_drain(|drain| *drain.taken_at_first_lull.get_or_insert(taken));
        let sent = taken.saturating_sub(self.unsent_in_kernel() as u64);
        Some(sent) < awaited && self.drain_waits_for_kernel()
    }

    /// Whether there is a drain, and the kernel has bytes for which the peer has yet to make room.
    /// Such a peer may well send again, and after a close that would destroy them.
    pub(super) fn drain_waits_for_kernel(&self) -> bool {
        // A connection that was reset has no peer, and its count stands still.
        let has_peer = || self.ask_socket(Socket::peer_addr).is_ok();
        if !(self.has_drain() && self.unsent_in_kernel() > 0 && has_peer()) {
            return false;
        }
        self.with_drain(|drain| {
            if drain.next_look.is_none() {
                drain.last_wait = (drain.last_wait * 2).clamp(SHORTEST_WAIT, LONGEST_WAIT);
                drain.next_look = self.schedule(drain.last_wait, Self::look_at_kernel_again);
            }
            drain.next_look.is_some()
        }) == Some(true)
    }

    fn look_at_kernel_again(&self) {
        self.with_drain(|drain| drain.next_look = None);
        if self.lifecycle().is_closing() { self.send() } else { self.review_drain() }
    }

    fn unsent_in_kernel(&self) -> usize {
        self.ask_socket(|socket| Ok(seam::unsent(socket))).unwrap_or(0)
    }

    fn takes_another_accept_burst(&self) -> bool {
        let bursts = self.with_drain(|drain| {
            drain.accept_bursts = drain.accept_bursts.saturating_add(1);
            drain.accept_bursts
        });
        bursts <= Some(LAST_ACCEPT_BURSTS)
            && self.is_reading()
            && self.backend().has_input(self.key.get())
    }

    fn cut_drain(&self, timeout: Duration) {
        let message = format!("still busy at the drain's deadline, after {timeout:?}");
        self.abort(CloseReason::Error(Error::new(ErrorKind::TimedOut, message)));
    }

    /// The socket is about to close.
    pub(super) fn note_what_the_drain_leaves(&self) {
        if self.has_drain() {
            let has_left_bytes = self.writing.backlog.borrow().unsent() > 0
                || self.pending_datagram_bytes() > 0
                || self.unsent_in_kernel() > 0;
            self.with_drain(|drain| drain.has_left_bytes = has_left_bytes);
        }
    }

    /// The socket has closed.
    pub(super) fn conclude_drain(&self) {
        let Some(drain) = self.peek_rare(|rare| rare.drain.take()) else { return };
        self.cancel_timer(drain.next_look);
        let was_cut = drain.has_left_bytes || self.handle.close_reason().is_some_and(cuts_short);
        for (promise, deadline) in drain.callers {
            self.cancel_timer(deadline);
            promise.try_complete(Ok(DrainReport::of_one(was_cut)));
        }
    }

    fn has_drain(&self) -> bool {
        self.with_drain(|_| ()).is_some()
    }

    fn with_drain<T>(&self, visit: impl FnOnce(&mut Drain) -> T) -> Option<T> {
        self.peek_rare(|rare| rare.drain.as_deref_mut().map(visit))
    }
}

/// Whether a close for `reason` may have cost a peer the answer that it was waiting for.
fn cuts_short(reason: CloseReason) -> bool {
    match reason {
        CloseReason::Local | CloseReason::Peer | CloseReason::Drained => false,
        CloseReason::Aborted | CloseReason::Shutdown => true,
        // Many a peer that has what it came for leaves with a reset.
        CloseReason::Error(error) => error.kind() != ErrorKind::Io,
    }
}
