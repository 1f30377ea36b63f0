//! Aborting a channel whose writes take too long.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::time::{Duration, Instant};

use nioxide_channel::{
    ChannelFuture, ChannelPromise, Error, ErrorKind, OutboundContext, OutboundHandler, Result,
};

use crate::shaping::last_throttled;

/// Fires one [`ErrorKind::TimedOut`] and aborts the channel when a write has not ended in time,
/// counted from the write and not from its flush. It costs a promise for each write that passes.
///
/// This bounds each write however large it is. To give up only on a peer that takes nothing at all,
/// see [`WriteStallTimeout`](nioxide_channel::ChannelOption::WriteStallTimeout).
///
/// The time starts again whenever a [`TrafficShaper`](crate::TrafficShaper) makes writes wait.
#[derive(Debug)]
pub struct WriteTimeoutHandler<Out> {
    timeout: Option<Duration>,
    /// When each write began, oldest first, so that one timer serves them all.
    writes: VecDeque<(Instant, ChannelFuture)>,
    has_timer: bool,
    messages: PhantomData<fn(Out)>,
}

impl<Out: 'static> WriteTimeoutHandler<Out> {
    /// A handler that gives each write `timeout`, or for ever if that is zero.
    pub fn new(timeout: Duration) -> Self {
        let timeout = super::period(timeout);
        Self { timeout, writes: VecDeque::new(), has_timer: false, messages: PhantomData }
    }

    fn check(&mut self, ctx: &mut OutboundContext<Self>) -> Result<()> {
        self.forget_ended();
        let (Some(timeout), Some((began, _))) = (self.timeout, self.writes.front()) else {
            (self.writes, self.has_timer) = Default::default();
            return Ok(());
        };
        let now = ctx.executor().now();
        let left_since = |began| timeout.saturating_sub(now.duration_since(began));
        let mut left = left_since(*began);
        if left.is_zero() {
            left = last_throttled(ctx).map_or(left, left_since);
        }
        if !left.is_zero() {
            return ctx.schedule(left, Self::check).map(drop);
        }
        let error = Error::new(ErrorKind::TimedOut, format!("a write took more than {timeout:?}"));
        ctx.fire_exception_caught(error.clone());
        // A graceful close would wait for the very write that is late.
        ctx.abort_with(error);
        Ok(())
    }

    fn forget_ended(&mut self) {
        while self.writes.front().is_some_and(|(_, write)| write.is_done()) {
            self.writes.pop_front();
        }
    }
}

impl<Out: 'static> OutboundHandler for WriteTimeoutHandler<Out> {
    type Write = Out;
    type Out = Out;
    const LEAVES_BYTES_UNCHANGED: bool = true;

    fn write(
        &mut self,
        ctx: &mut OutboundContext<Self>,
        message: Out,
        promise: ChannelPromise,
    ) -> Result<()> {
        let Some(timeout) = self.timeout else {
            ctx.forward_write(message, promise);
            return Ok(());
        };
        self.forget_ended();
        let began = ctx.executor().now();
        self.writes.push_back((began, ctx.forward_write_tracked(message, promise)));
        // A loop that refuses the timer has shut down, which ends the write too.
        self.has_timer = self.has_timer || ctx.schedule(timeout, Self::check).is_ok();
        Ok(())
    }
}
