//! Waiting for a channel to close, to turn writable, or to finish its handshakes.
//!
//! A waiter looks at the channel and leaves its promise under one lock. The loop changes the
//! channel first and takes that lock second, so one of the two sees what the other did.

use std::sync::Arc;

use nioxide_event_loop::executor::{Promise, promise};
use nioxide_event_loop::{Error, ErrorKind, PromiseFuture, Result};

use super::Channel;
use super::shared::Guarded;
use super::writer_positions::WriterPositions;

/// The outcome of an operation on a channel.
pub type ChannelFuture = PromiseFuture<()>;

/// What only a channel that others hold on to needs.
#[derive(Default)]
pub(super) struct Watchers {
    closed: Option<Promise<()>>,
    writable: Option<Promise<()>>,
    /// Shared, so that it can be failed outside the lock and still stay here.
    ready: Option<Arc<Promise<()>>>,
    pub(super) writers: WriterPositions,
}

/// Waiting.
impl Channel {
    /// Succeeds once it has closed, whatever the reason. It cannot be cancelled.
    #[must_use]
    pub fn closed(&self) -> ChannelFuture {
        let (promise, _) = self.new_promise();
        promise.set_uncancellable();
        let mut guarded = self.guarded();
        if guarded.is_socket_closed {
            promise.try_complete(Ok(()));
            return promise.future();
        }
        guarded.watchers.get_or_insert_default().closed.get_or_insert(promise).future()
    }

    pub(crate) fn is_socket_closed(&self) -> bool {
        self.guarded().is_socket_closed
    }

    pub(crate) fn complete_close_future(&self) {
        let mut guarded = self.guarded();
        guarded.is_socket_closed = true;
        let promise = guarded.watchers.as_mut().and_then(|watchers| watchers.closed.take());
        drop(guarded);
        if let Some(promise) = promise {
            promise.try_complete(Ok(()));
        }
        self.end_wait_for_writability();
    }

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

    /// Succeeds once no handler has a [`ReadyHold`], and fails with the cause if one of them
    /// fails. Either outcome outlasts the channel.
    ///
    /// It does not wait for the connect, so ask after that. Dropping the future has no effect, and
    /// it cannot be cancelled.
    #[must_use]
    pub fn ready(&self) -> ChannelFuture {
        let mut guarded = self.guarded();
        if guarded.ready_holds == 0 {
            return ChannelFuture::ready(Ok(()));
        }
        ready_promise(&mut guarded).future()
    }

    /// Whether a stream that joins the pipeline now need not wait for `channel_active`. An accepted
    /// channel is active from the start, but a handshake may hold the event back, as for a PROXY header.
    pub(crate) fn may_start_when_added(&self) -> bool {
        self.is_active() && (self.lifecycle().has_announced_active() || !self.has_ready_holds())
    }

    pub(crate) fn has_ready_holds(&self) -> bool {
        self.guarded().ready_holds > 0
    }

    /// Whether a handshake is under way, and none has failed.
    pub(crate) fn may_become_ready(&self) -> bool {
        let guarded = self.guarded();
        let ready = guarded.watchers.as_ref().and_then(|it| it.ready.as_ref());
        guarded.ready_holds > 0 && !ready.is_some_and(|it| it.is_done())
    }

    pub(crate) fn hold_ready(&self) -> ReadyHold {
        self.guarded().ready_holds += 1;
        ReadyHold(Some(self.clone()))
    }

    /// The failed promise stays, for those who ask later.
    fn fail_ready(&self, error: Error) {
        let ready = Arc::clone(ready_promise(&mut self.guarded()));
        ready.try_complete(Err(error));
    }

    fn release_ready_hold(&self) {
        let mut guarded = self.guarded();
        guarded.ready_holds -= 1;
        let is_last = guarded.ready_holds == 0;
        let ready = guarded.watchers.as_mut().and_then(|it| it.ready.take_if(|_| is_last));
        drop(guarded);
        if let Some(ready) = ready {
            ready.try_complete(Ok(()));
        }
    }
}

fn ready_promise(guarded: &mut Guarded) -> &Arc<Promise<()>> {
    guarded.watchers.get_or_insert_default().ready.get_or_insert_with(|| {
        let (ready, _) = promise();
        ready.set_uncancellable();
        Arc::new(ready)
    })
}

/// Stands for a handshake, such as that of TLS or of a proxy, which must succeed before the
/// connection is of use. A connect that gives a stream waits for it, through [`Channel::ready`].
///
/// It comes from [`HandlerContext::hold_ready`](crate::HandlerContext::hold_ready). It holds no reads
/// or writes back, and a failure closes nothing: both are up to the handler. Dropping it unfinished is a failure, so a handler
/// that keeps it in a field reports the channel's close with no code.
///
/// A [`link`](crate::link) does not pause the channel until the handshake has ended, so pass no input on before.
#[derive(Debug)]
#[must_use = "dropping this fails the handshake"]
pub struct ReadyHold(Option<Channel>);

impl ReadyHold {
    /// Tells how the handshake has ended.
    pub fn complete(mut self, outcome: Result<()>) {
        let Some(channel) = self.0.take() else { return };
        match outcome {
            Ok(()) => channel.release_ready_hold(),
            Err(error) => channel.fail_ready(error),
        }
    }
}

impl Drop for ReadyHold {
    fn drop(&mut self) {
        let Some(channel) = self.0.take() else { return };
        channel.fail_ready(match channel.close_reason() {
            Some(_) => channel.failure(),
            None => Error::new(ErrorKind::Abandoned, "a handler gave its handshake up"),
        });
    }
}
