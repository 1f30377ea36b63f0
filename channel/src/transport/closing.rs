//! Ending one half of a channel, or both: gracefully, at once, and the teardown that follows.

use std::net::Shutdown;
use std::task::Poll;
use std::time::Duration;
use std::{io, mem};

use nioxide_event_loop::{Error, ErrorKind, Result};

use super::LocalChannel;
use crate::handle::Phase;
use crate::pipeline::{Anchor, Event, Operation};
use crate::{ChannelPromise, CloseReason};

impl LocalChannel {
    pub(super) fn shutdown_output(&self, promise: ChannelPromise) {
        if !promise.set_uncancellable() {
            return;
        }
        let connected = self.check_connected("shut down the output");
        if connected.is_err() || self.writing.has_sent_fin.get() {
            return self.settle(promise, connected);
        }
        if !promise.is_void() {
            self.rare().shutdown_promises.push(promise);
        }
        self.handle.change_lifecycle(|it| it.with_output_closed());
        self.writing.backlog.borrow_mut().flush();
        self.send();
    }

    pub(super) fn check_connected(&self, action: &str) -> Result<()> {
        match self.lifecycle().phase() {
            Phase::Active if self.is_stream() => Ok(()),
            Phase::Flushing | Phase::Closed => Err(self.closed_error()),
            _ => {
                Err(Error::new(ErrorKind::NotConnected, format!("cannot {action}: not connected")))
            }
        }
    }

    /// Starts a close at the tail, so that outbound handlers can send what they hold first.
    pub(super) fn close_through_pipeline(&self, reason: CloseReason) {
        let mut guarded = self.handle.guarded();
        if guarded.close_reason.is_none() {
            guarded.close_reason = Some(reason);
            drop(guarded);
            self.start(Anchor::Tail, Operation::Close(ChannelPromise::void()));
        }
    }

    pub(crate) fn close_for_error(&self, error: Error) {
        if error.kind() == ErrorKind::Closed && self.is_linked() {
            // The linked channel has closed, but its last writes may be tasks from another loop.
            let pause = self.handle.pause_reading();
            return self.defer(move |this| {
                this.close_through_pipeline(CloseReason::Error(error));
                drop(pause);
            });
        }
        self.close_through_pipeline(CloseReason::Error(error));
    }

    #[inline]
    pub(super) fn close_if_both_halves_ended(&self) {
        let both_ended = self.reading.has_eof.get() && self.writing.has_sent_fin.get();
        if both_ended && !self.reading.is_in_burst.get() && !self.holds_input() {
            self.handle.guarded().close_reason.get_or_insert(CloseReason::Peer);
            self.close(ChannelPromise::void());
        }
    }

    pub(super) fn close(&self, promise: ChannelPromise) {
        if !promise.set_uncancellable() {
            return;
        }
        self.complete_once_closed(promise);
        if self.lifecycle().is_closing() {
            return;
        }
        if let Some(error) = self.take_send_failure() {
            return self.abort(CloseReason::Error(error));
        }
        // Without a connection, what is queued has nowhere to go.
        let drops_bytes = !self.handle.is_active() && self.writing.backlog.borrow().unsent() > 0;
        let reason = if drops_bytes { CloseReason::Aborted } else { CloseReason::Local };
        self.handle.guarded().close_reason.get_or_insert(reason);
        if !self.handle.is_active() || self.is_listener() {
            return self.close_socket(None);
        }
        self.handle.change_lifecycle(|it| it.advanced_to(Phase::Flushing));
        // A deregistered channel needs the selector once more, to send the rest.
        if let Err(error) = self.set_suspended(false) {
            return self.abort(CloseReason::Error(error));
        }
        if self.pending_datagram_bytes() > 0 {
            return self.flush_datagrams();
        }
        self.writing.backlog.borrow_mut().flush();
        self.send();
        self.sync_reading();
        self.close_linked_channel();
    }

    pub(super) fn complete_once_closed(&self, promise: ChannelPromise) {
        if promise.is_void() {
            return;
        }
        if self.handle.is_socket_closed() {
            promise.complete(Ok(()));
        } else {
            self.rare().close_promises.push(promise);
        }
    }

    /// The last byte of a closed output has gone to the kernel.
    pub(super) fn output_drained(&self) {
        match self.lifecycle().phase() {
            Phase::Flushing if self.pending_datagram_bytes() > 0 => {}
            Phase::Flushing if self.drain_waits_for_kernel() => {}
            Phase::Flushing => self.close_socket(self.linger_timeout()),
            Phase::Active if !self.writing.has_sent_fin.replace(true) => {
                let sent_fin = self.backend().shutdown(self.key.get(), Shutdown::Write);
                let failed =
                    |it| Error::with_source(ErrorKind::Io, "cannot shut down the output", it);
                self.complete_shutdown_promises(&sent_fin.map_err(failed));
                self.close_if_both_halves_ended();
            }
            _ => {}
        }
    }

    pub(super) fn complete_shutdown_promises(&self, outcome: &Result<()>) {
        let promises = self.peek_rare(|rare| Some(mem::take(&mut rare.shutdown_promises)));
        promises.into_iter().flatten().for_each(|promise| promise.complete(outcome.clone()));
    }

    /// Lingering protects bytes that were sent from input that is still to come.
    fn linger_timeout(&self) -> Option<Duration> {
        let more_may_come = !self.reading.has_eof.get() && !self.reading.has_failed.get();
        let settings = self.settings();
        let is_needed = more_may_come && self.writing.bytes_sent.get() > 0;
        settings.linger_timeout.filter(|_| is_needed && !settings.reset_on_close)
    }

    /// Closes at once. `reason` replaces that of a graceful close which this cuts short.
    pub(crate) fn abort(&self, reason: CloseReason) {
        if self.lifecycle().is_closed() {
            return;
        }
        let replaced = self.handle.guarded().close_reason.replace(reason);
        drop(replaced);
        let flow = self.handle.flow();
        if self.writing.backlog.borrow().unsent() > 0 || flow.pending() > flow.buffered() {
            // If this fails the connection is gone already.
            _ = self.with_socket(|socket| socket.set_linger(Some(Duration::ZERO)));
        }
        self.close_socket(None);
    }

    fn close_socket(&self, linger: Option<Duration>) {
        self.handle.change_lifecycle(|it| it.advanced_to(Phase::Closed));
        self.cancel_timer(self.peek_rare(|rare| Some(rare.stall.take()?.timer)));
        self.cancel_timer(self.peek_rare(|rare| rare.accept_retry.take()));
        self.remove_socket_file();
        self.close_account();
        self.note_what_the_drain_leaves();
        let connect_promise = self.stop_connecting();
        let closed = self.backend().close(self.key.get(), linger);
        if let Some(promise) = connect_promise {
            self.fail(promise, self.handle.failure());
        }
        if let Poll::Ready(result) = closed {
            self.socket_closed(result);
        }
    }

    pub(super) fn socket_closed(&self, result: io::Result<()>) {
        // Queued first, so that nothing below can keep it from happening.
        self.defer(Self::tear_down);
        let drained = self.writing.backlog.borrow().is_empty();
        self.handle.complete_close_future();
        let result = result.map_err(|it| Error::with_source(ErrorKind::Io, "cannot close", it));
        let promises = self.peek_rare(|rare| Some(mem::take(&mut rare.close_promises)));
        promises.into_iter().flatten().for_each(|promise| promise.complete(result.clone()));
        self.discard_writes(|| self.handle.failure());
        if self.peek_rare(|rare| rare.shutdown_promises.first().map(drop)).is_some() {
            self.complete_shutdown_promises(&if drained {
                Ok(())
            } else {
                Err(self.handle.failure())
            });
        }
        self.close_linked_channel();
        self.conclude_drain();
    }

    /// In a task of its own, so that no handler is in the middle of an event.
    fn tear_down(&self) {
        let last = self.lifecycle();
        if last.has_announced_active() {
            let reason = self.handle.close_reason().unwrap_or(CloseReason::Local);
            self.enter_afresh(|| self.fire(Event::Inactive(reason)));
        }
        if last.is_registered() {
            self.handle.change_lifecycle(|it| it.with_registered(false));
            self.enter_afresh(|| self.fire(Event::Unregistered));
        }
        self.dismantle_pipeline();
        self.delist();
    }
}
