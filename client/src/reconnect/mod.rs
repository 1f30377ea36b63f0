//! A client that keeps one connection up, and queues messages while it has none.
//!
//! Handles put messages in the [`queue`]. The [`supervisor`] dials, pauses between attempts, and
//! fails what has waited too long. On each connection's own loop a [`session`] runs the hooks and
//! empties the queue, so it knows exactly which messages that connection has taken.

mod backoff;
mod builder;
mod multiplexer;
mod pending_write;
mod queue;
mod session;
mod status;
mod supervisor;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use nioxide_bootstrap::channel::{
    Channel, EventExecutor, EventLoopHandle, IntoPipeline, Pipeline, PromiseFuture,
};
use nioxide_bootstrap::{Bootstrap, IntoEndpoint};

pub use self::builder::ReconnectingClientBuilder;
pub use self::multiplexer::{Call, Multiplexer};
pub use self::pending_write::{PendingWrite, SendError};
use self::queue::Queue;
use self::status::Status;
use crate::{Error, ErrorKind};

/// Sends messages of type `M` over one connection, which it replaces whenever that is lost.
///
/// Messages go out in the order of their writes, and none is ever sent twice. One that a connection
/// has not taken waits for the next. Its [`PendingWrite`] tells how it ended.
///
/// Any thread or runtime can use it, and clones share the connection. Dropping the last one
/// [closes](Self::close) the client.
pub struct ReconnectingClient<M: Send + 'static>(Arc<Owner<M>>);

struct Owner<M: Send + 'static> {
    queue: Arc<Queue<M>>,
    status: Arc<Status>,
    /// The supervisor's loop, by whose clock messages expire.
    event_loop: EventLoopHandle,
    queue_timeout: Duration,
    size_hint: fn(&M) -> usize,
}

impl<M: Send + 'static> ReconnectingClient<M> {
    /// Describes a client of `remote`. Each of its connections has the options and the resolver of
    /// `bootstrap`, and a new pipeline from `build`.
    pub fn builder<P: IntoPipeline<Out = M>>(
        bootstrap: Bootstrap,
        remote: impl IntoEndpoint,
        build: impl Fn(Pipeline) -> P + Send + Sync + 'static,
    ) -> ReconnectingClientBuilder<P::In, M> {
        let build = Box::new(move |pipeline| build(pipeline).into_open());
        ReconnectingClientBuilder::new(bootstrap, remote.into_endpoint(), build)
    }

    /// Queues `message`, to be written and flushed once a connection is up and writable.
    ///
    /// It does not wait for room: if the queue is full, its future fails at once with
    /// [`ErrorKind::QueueFull`]. A task that awaits each write goes at the peer's pace.
    pub fn write(&self, message: impl Into<M>) -> PendingWrite<M> {
        self.write_sized(message.into(), 0)
    }

    /// The connection, as soon as one is up and has passed its
    /// [hook](ReconnectingClientBuilder::on_connect). It fails once the client has stopped.
    #[must_use]
    pub fn connected(&self) -> PromiseFuture<Channel> {
        self.0.status.connected()
    }

    /// Why the latest attempt failed or the latest connection was lost, unless one is up again.
    pub fn last_error(&self) -> Option<Error> {
        self.0.status.last_error()
    }

    /// How many messages wait for a connection to take them.
    pub fn queued(&self) -> usize {
        self.0.queue.len()
    }

    /// Refuses further messages, and stops once each queued one has been sent or has timed out. It
    /// does not wait for replies.
    pub fn close(&self) -> PromiseFuture<()> {
        self.0.queue.close();
        self.closed()
    }

    /// Stops at once: queued messages fail as not sent, and the connection is reset.
    pub fn abort(&self) -> PromiseFuture<()> {
        self.0.queue.fail(Error::new(ErrorKind::Closed, "the client was aborted"));
        if let Some(channel) = self.0.status.connection() {
            channel.abort();
        }
        self.closed()
    }

    /// Ends when the client has stopped. It fails with the cause if the client has
    /// [given up](ReconnectingClientBuilder::give_up_if), or its loop has shut down.
    #[must_use]
    pub fn closed(&self) -> PromiseFuture<()> {
        self.0.status.stopped()
    }

    /// `message` counts as `least` bytes, if its size hint says less.
    fn write_sized(&self, message: M, least: usize) -> PendingWrite<M> {
        let Owner { queue, event_loop, queue_timeout, size_hint, .. } = &*self.0;
        let deadline = event_loop.as_executor().now().checked_add(*queue_timeout);
        let size = size_hint(&message).max(least);
        let (ticket, outcome) = queue.push(message, size, deadline);
        PendingWrite::new(outcome, Arc::downgrade(queue), ticket)
    }
}

impl<M: Send + 'static> Clone for ReconnectingClient<M> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<M: Send + 'static> fmt::Debug for ReconnectingClient<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReconnectingClient")
            .field("connection", &self.0.status.connection())
            .field("queued", &self.queued())
            .finish()
    }
}

impl<M: Send + 'static> Drop for Owner<M> {
    fn drop(&mut self) {
        self.queue.close();
    }
}
