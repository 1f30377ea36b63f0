//! Waiting for a channel to turn writable.
//!
//! A waiter looks at the channel and leaves its promise under one lock. The loop changes the
//! channel first and takes that lock second, so one of the two sees what the other did.

use super::Channel;
use crate::ChannelFuture;

/// Waiting for room.
impl Channel {
    /// Succeeds once the channel is [writable](Self::is_writable), and fails once its output is
    /// closed. Writes that nobody flushes keep it waiting.
    ///
    /// Dropping the future has no effect, and it cannot be cancelled.
    #[must_use]
    pub fn writable(&self) -> ChannelFuture {
        let (promise, future) = self.new_promise();
        promise.set_uncancellable();
        let mut guarded = self.guarded();
        let is_writable = self.is_writable();
        if !is_writable && !self.is_output_shutdown() {
            return guarded
                .watchers
                .get_or_insert_default()
                .writable
                .get_or_insert(promise)
                .future();
        }
        drop(guarded);
        promise.try_complete(if is_writable { Ok(()) } else { Err(self.closed_error()) });
        future
    }

    /// The channel has turned writable, or its output has closed.
    pub(crate) fn end_wait_for_writability(&self) {
        let promise = self.guarded().watchers.as_mut().and_then(|it| it.writable.take());
        if let Some(promise) = promise {
            let is_closed = self.is_output_shutdown();
            promise.try_complete(if is_closed { Err(self.closed_error()) } else { Ok(()) });
        }
    }
}
