//! What has passed over a pooled connection, and the stage that sees it.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Release};

use nioxide_bootstrap::prelude::*;

/// How far the exchange on a lease has come. After a failure it tells whether the peer may have seen
/// the request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeaseProgress {
    /// No byte has left.
    Unsent,
    /// Bytes may have reached the peer, and none has come back.
    Unanswered {
        /// The connection was not opened for this lease, so the peer may have been closing it just
        /// as the request left.
        was_reused: bool,
    },
    /// The peer has sent something. A lease on a [shared](crate::Poolable::share) connection always
    /// says so.
    Answered,
}

impl LeaseProgress {
    /// Whether to make a failed request again: always if it was unsent, and if it is idempotent also
    /// when a reused connection has given no byte of a reply.
    pub fn may_repeat(self, is_idempotent: bool) -> bool {
        match self {
            Self::Unsent => true,
            Self::Unanswered { was_reused } => was_reused && is_idempotent,
            Self::Answered => false,
        }
    }
}

/// The directions in which bytes have passed during a lease. Only the connection's loop writes it.
#[derive(Clone, Default)]
pub(super) struct Traffic(Arc<AtomicU8>);

impl Traffic {
    const SENT: u8 = 1;
    const RECEIVED: u8 = 2;

    pub(super) fn progress(&self, was_reused: bool) -> LeaseProgress {
        match self.0.load(Acquire) {
            0 => LeaseProgress::Unsent,
            Self::SENT => LeaseProgress::Unanswered { was_reused },
            _ => LeaseProgress::Answered,
        }
    }

    #[inline]
    fn add(&self, direction: u8) {
        self.0.store(self.0.load(Acquire) | direction, Release);
    }
}

/// A connection that was released during a read burst, and waits for the end of that.
pub(super) trait Settle {
    fn settle(self: Rc<Self>);
}

/// What a connection's [`Sentry`] shares with the pool.
#[derive(Default)]
pub(super) struct Wire {
    channel: OnceCell<Channel>,
    traffic: Traffic,
    /// Nobody has the connection, so any input is stray.
    is_idle: Cell<bool>,
    is_in_burst: Cell<bool>,
    has_read_last: Cell<bool>,
    after_burst: Cell<Option<Rc<dyn Settle>>>,
}

impl Wire {
    /// `None` until the pipeline has been built.
    pub(super) fn channel(&self) -> Option<&Channel> {
        self.channel.get()
    }

    pub(super) fn traffic(&self) -> &Traffic {
        &self.traffic
    }

    #[inline]
    pub(super) fn begin_lease(&self) {
        self.is_idle.set(false);
        self.traffic.0.store(0, Release);
    }

    #[inline]
    pub(super) fn end_lease(&self) {
        self.is_idle.set(true);
    }

    /// Whether the last thing to happen was input, of which the pipeline still holds some or awaits more.
    #[inline]
    pub(super) fn has_leftovers(&self) -> bool {
        self.has_read_last.get()
            && self.channel().and_then(Channel::exchange) != Some(Exchange::Idle)
    }

    /// Input is being delivered. Returns false if that was known.
    #[inline]
    pub(super) fn begin_burst(&self) -> bool {
        !self.is_in_burst.replace(true)
    }

    /// Settles `connection` once all that came with the last message has been delivered.
    #[inline]
    pub(super) fn after_burst(&self, connection: Rc<impl Settle + 'static>) {
        if self.is_in_burst.get() {
            self.after_burst.set(Some(connection));
        } else {
            connection.settle();
        }
    }

    #[inline]
    pub(super) fn end_burst(&self) {
        self.is_in_burst.set(false);
        if let Some(connection) = self.after_burst.take() {
            connection.settle();
        }
    }
}

/// The first stage of a pooled connection that sees plain text.
pub(super) struct Sentry(Rc<Wire>);

impl Sentry {
    pub(super) fn new(wire: Rc<Wire>, channel: &Channel) -> Self {
        wire.channel.get_or_init(|| channel.clone());
        Self(wire)
    }
}

impl DuplexHandler for Sentry {
    type In = Bytes;
    type Next = Bytes;
    type Write = Bytes;
    type Out = Bytes;
    const LEAVES_BYTES_UNCHANGED: bool = true;
    const IGNORES_FLUSH_AND_READ: bool = true;

    #[inline]
    fn channel_read(&mut self, ctx: &mut DuplexContext<Self>, bytes: Bytes) -> Result<()> {
        if self.0.is_idle.get() {
            ctx.abort_with(stray_input());
            return Ok(());
        }
        self.0.traffic.add(Traffic::RECEIVED);
        self.0.has_read_last.set(true);
        self.0.begin_burst();
        ctx.fire_channel_read(bytes);
        Ok(())
    }

    fn channel_read_complete(&mut self, ctx: &mut DuplexContext<Self>) -> Result<()> {
        self.0.end_burst();
        ctx.fire_channel_read_complete();
        Ok(())
    }

    fn channel_eof(&mut self, ctx: &mut DuplexContext<Self>) -> Result<()> {
        // A stream would keep the event until somebody reads.
        if self.0.is_idle.get() {
            ctx.close();
        }
        ctx.fire_channel_eof();
        Ok(())
    }

    #[inline]
    fn write(
        &mut self,
        ctx: &mut DuplexContext<Self>,
        bytes: Bytes,
        promise: ChannelPromise,
    ) -> Result<()> {
        self.0.traffic.add(Traffic::SENT);
        self.0.has_read_last.set(false);
        ctx.forward_write(bytes, promise);
        Ok(())
    }

    fn handler_removed(&mut self, _: &mut DuplexContext<Self>) -> Result<()> {
        self.0.end_burst();
        Ok(())
    }
}

#[cold]
pub(super) fn stray_input() -> Error {
    Error::new(ErrorKind::Decode, "the peer sent what nobody had asked for")
}
