//! Moving flushed bytes to the back end.

use std::io;
use std::task::Poll;

use nioxide_event_loop::seam::SendBatch;
use nioxide_event_loop::{Error, ErrorKind};

use super::LocalChannel;
use super::outbound_buffer::OutboundBuffer;
use crate::CloseReason;
use crate::handle::Phase;
use crate::pipeline::Event;

impl LocalChannel {
    #[inline]
    pub(super) fn flush(&self) {
        let state = &self.writing;
        let Some(pending) = self.mark_flushed() else { return };
        if self.lifecycle().phase() < Phase::Active {
            return self.fail_unconnected_writes();
        }
        let may_hold = self.host.is_in_burst() && !state.is_sending.get();
        if !may_hold || pending > self.settings().water_marks.high {
            return self.send();
        }
        if !state.is_flush_held.replace(true) && !self.reading.is_in_burst.get() {
            self.host.hold_flush(self);
        }
    }

    /// Releases what is queued for sending, and says how much is pending, if there is a buffer.
    #[inline]
    pub(super) fn mark_flushed(&self) -> Option<usize> {
        let mut buffer = self.writing.buffer.borrow_mut();
        let buffer = buffer.as_mut()?;
        buffer.flush();
        Some(buffer.pending())
    }

    #[cold]
    fn fail_unconnected_writes(&self) {
        let error = Error::new(ErrorKind::NotConnected, "cannot flush before the channel connects");
        if self.discard_writes(|| error.clone()) {
            self.fire(Event::Error(error));
        }
        self.backlog_changed();
    }

    #[inline]
    pub(super) fn release_held_flush(&self) {
        if self.writing.is_flush_held.get() {
            self.send();
        }
    }

    /// Sends until the kernel or the budget says stop. A flush from one of the listeners and
    /// handlers that this calls is picked up by the next round, and does not recurse.
    pub(super) fn send(&self) {
        let state = &self.writing;
        state.is_flush_held.set(false);
        if state.is_sending.replace(true) {
            return state.was_flushed_while_sending.set(true);
        }
        let mut budget = self.settings().max_sends_per_flush;
        loop {
            if self.can_send() {
                self.send_once();
            }
            self.report_progress();
            if !state.was_flushed_while_sending.take() && !self.can_send() {
                break;
            }
            budget -= 1;
            if budget == 0 {
                // The socket is still writable, so no event would bring the channel back.
                self.defer(Self::send);
                break;
            }
        }
        state.is_sending.set(false);
        if self.lifecycle().is_output_closed() && state.buffer.borrow().is_none() {
            self.output_drained();
        }
    }

    #[inline]
    fn can_send(&self) -> bool {
        self.writing.measure(OutboundBuffer::flushed_unsent) > 0
            && !self.writing.is_send_pending.get()
            && !self.is_suspended.get()
            && !self.lifecycle().is_closed()
    }

    #[inline]
    fn send_once(&self) {
        let outcome = match &mut *self.writing.buffer.borrow_mut() {
            Some(buffer) => self.backend().send(self.key.get(), buffer.batch()),
            None => return,
        };
        match outcome {
            Poll::Ready(result) => self.record_send(result),
            Poll::Pending => {
                self.writing.is_send_pending.set(true);
                self.watch_for_stall();
            }
        }
    }

    pub(super) fn complete_pending_send(&self, rest: SendBatch, result: io::Result<usize>) {
        self.writing.is_send_pending.set(false);
        if let Some(buffer) = &mut *self.writing.buffer.borrow_mut() {
            buffer.restore_batch(rest);
        }
        self.record_send(result);
        self.send();
    }

    #[inline]
    fn record_send(&self, result: io::Result<usize>) {
        match result {
            Ok(sent) => {
                self.writing.bytes_sent.update(|total| total + sent as u64);
                if let Some(buffer) = &mut *self.writing.buffer.borrow_mut() {
                    buffer.advance(sent);
                }
            }
            Err(cause) => self.send_failed(Error::with_source(ErrorKind::Io, "cannot send", cause)),
        }
    }

    #[cold]
    fn send_failed(&self, error: Error) {
        let unreported =
            self.writing.buffer.borrow().as_ref().is_some_and(|it| it.has_untracked_bytes());
        if self.settings().auto_close || self.lifecycle().is_closing() {
            self.abort(CloseReason::Error(error.clone()));
        } else {
            self.handle.change_lifecycle(|it| it.with_output_closed());
            self.discard_writes(|| error.clone());
            self.complete_shutdown_promises(&Err(error.clone()));
        }
        if unreported {
            self.fire(Event::Error(error));
        }
    }

    /// Completes the promises of what has been sent, and gives an empty buffer back to the loop.
    #[inline]
    fn report_progress(&self) {
        let buffer = &self.writing.buffer;
        let next_fulfilled = || buffer.borrow_mut().as_mut()?.pop_fulfilled();
        while let Some(promise) = next_fulfilled() {
            self.handle.flow().set_buffered(self.writing.measure(OutboundBuffer::pending));
            promise.complete(Ok(()));
        }
        let emptied = buffer.borrow_mut().take_if(|buffer| buffer.pending() == 0);
        if let Some(emptied) = emptied {
            self.host.take_back_buffer(emptied);
        }
        self.backlog_changed();
    }
}
