//! Closing a channel whose peer has fallen silent.

use std::marker::PhantomData;
use std::mem;
use std::time::{Duration, Instant};

use nioxide_channel::{Context, InboundHandler, Result};

use super::IdleState;
use super::silence::Silence;

/// Fires one [`ErrorKind::TimedOut`](crate::ErrorKind::TimedOut) and closes the channel when
/// nothing has been read for a while, even if that is because reading is paused.
///
/// In front of a decoder it waits for any byte. Behind one it waits for a whole message, and so
/// also stops a peer that sends a byte now and then.
#[derive(Debug)]
pub struct ReadTimeoutHandler<In, Out> {
    silence: Option<Silence>,
    is_reading: bool,
    messages: PhantomData<fn(Out) -> In>,
}

impl<In: 'static, Out: 'static> ReadTimeoutHandler<In, Out> {
    /// A handler that waits for `timeout`, or for ever if that is zero.
    pub fn new(timeout: Duration) -> Self {
        Self { silence: Silence::new(timeout), is_reading: false, messages: PhantomData }
    }

    fn start(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        let is_new = self.silence.as_mut().is_some_and(|it| it.start(ctx.executor().now()));
        if is_new { self.look(ctx) } else { Ok(()) }
    }

    fn look(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        let now = ctx.executor().now();
        self.end_burst(now);
        let Some(silence) = self.silence.filter(|_| ctx.channel().is_active()) else {
            return Ok(());
        };
        if let Some(left) = silence.time_left(now) {
            return ctx.schedule(left, Self::look).map(drop);
        }
        ctx.fire_exception_caught(IdleState::Reader.timed_out(silence.period));
        ctx.close();
        Ok(())
    }

    fn end_burst(&mut self, now: Instant) {
        if let (true, Some(silence)) = (mem::take(&mut self.is_reading), &mut self.silence) {
            silence.interrupt(now);
        }
    }
}

impl<In: 'static, Out: 'static> InboundHandler for ReadTimeoutHandler<In, Out> {
    type In = In;
    type Next = In;
    type Out = Out;

    fn handler_added(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        if ctx.channel().is_active() { self.start(ctx) } else { Ok(()) }
    }

    fn channel_active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        ctx.fire_channel_active();
        self.start(ctx)
    }

    fn channel_read(&mut self, ctx: &mut Context<Self>, message: In) -> Result<()> {
        self.is_reading = true;
        ctx.fire_channel_read(message);
        Ok(())
    }

    fn channel_read_complete(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.end_burst(ctx.executor().now());
        ctx.fire_channel_read_complete();
        Ok(())
    }
}
