//! Noticing a peer that has stopped taking bytes.

use nioxide_event_loop::executor::TimerId;
use nioxide_event_loop::{Error, ErrorKind};

use super::LocalChannel;
use crate::CloseReason;

/// How many looks in a row must find no progress. Sending costs no clock reading this way.
const LOOKS: u32 = 4;

pub(super) struct Watch {
    pub(super) timer: TimerId,
    /// The bytes that the peer had taken at the last look.
    taken: u64,
    fruitless_looks: u32,
}

impl LocalChannel {
    /// A send is pending. If it waits for the peer, the watch runs until a look finds none.
    pub(super) fn watch_for_stall(&self) {
        if !self.backend().is_send_blocked(self.key.get()) {
            return;
        }
        if self.peek_rare(|rare| rare.stall.as_ref().map(drop)).is_none() {
            self.look_again_later(self.bytes_taken_by_peer(), 0);
        }
        // From now on the backlog counts against the group's budget.
        self.review_backlog();
    }

    pub(super) fn restart_stall_watch(&self) {
        self.cancel_timer(self.peek_rare(|rare| Some(rare.stall.take()?.timer)));
        if self.writing.is_send_pending.get() {
            self.watch_for_stall();
        }
    }

    fn look_again_later(&self, taken: u64, fruitless_looks: u32) {
        let Some(limit) = self.settings().write_stall_timeout else { return };
        let timer = self.schedule(limit / LOOKS, Self::look_for_progress);
        self.rare().stall = timer.map(|timer| Watch { timer, taken, fruitless_looks });
    }

    fn look_for_progress(&self) {
        let watch = self.peek_rare(|rare| rare.stall.take());
        let Some(watch) = watch.filter(|_| self.writing.is_send_pending.get()) else { return };
        let taken = self.bytes_taken_by_peer();
        if taken != watch.taken || self.is_suspended.get() {
            return self.look_again_later(taken, 0);
        }
        if watch.fruitless_looks + 1 < LOOKS {
            return self.look_again_later(taken, watch.fruitless_looks + 1);
        }
        let limit = self.settings().write_stall_timeout.unwrap_or_default();
        let message = format!("the peer took no bytes for {limit:?} (WriteStallTimeout)");
        self.abort(CloseReason::Error(Error::new(ErrorKind::WriteStalled, message)));
    }

    /// The kernel reports room only once much of its buffer is free, so completed sends alone
    /// would make a slow reader look like a dead one.
    pub(crate) fn bytes_taken_by_peer(&self) -> u64 {
        let in_kernel = self.backend().unacknowledged(self.key.get()).unwrap_or(0);
        self.writing.bytes_sent.get().saturating_sub(in_kernel as u64)
    }
}
