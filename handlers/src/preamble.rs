//! A handshake that precedes a connection's payload, and leaves no trace in it.
//!
//! To the later stages the connection begins when the handshake has succeeded: they get
//! `channel_active` then, and the handler leaves the pipeline.

use std::mem;
use std::time::Duration;

use nioxide_channel::bytes::BytesMut;
use nioxide_channel::{
    Bytes, CloseReason, Error, ErrorKind, HandlerContext, HandlerTask, HandshakeHold, ReadyHold,
    Result,
};

use crate::shaping::is_throttling;

/// The timeout is counted in ticks, so that a tick does not count if the delay is this side's.
const TICKS_PER_TIMEOUT: u32 = 4;
const SHORTEST_TICK: Duration = Duration::from_millis(1);

type Context<'a, H> = HandlerContext<'a, H, Bytes, Bytes>;

/// The handler that a [`Preamble`] is part of.
pub(crate) trait HasPreamble: Sized + 'static {
    /// What errors call the handshake.
    const NAME: &str;

    fn preamble(&mut self) -> &mut Preamble;
}

pub(crate) struct Preamble {
    progress: Progress,
    ready: Option<ReadyHold>,
    reads: Option<HandshakeHold>,
    input: BytesMut,
    keeps_active: bool,
    /// A later stage has asked for a read, which only payload can satisfy.
    is_read_wanted: bool,
}

enum Progress {
    NotBegun { timeout: Option<Duration> },
    Begun { timer: Option<HandlerTask> },
    Succeeded,
}

impl Preamble {
    pub(crate) fn new(timeout: Option<Duration>) -> Self {
        Self {
            progress: Progress::NotBegun { timeout },
            ready: None,
            reads: None,
            input: BytesMut::new(),
            keeps_active: false,
            is_read_wanted: false,
        }
    }

    #[cfg(feature = "tunnel")]
    pub(crate) fn has_begun(&self) -> bool {
        !matches!(self.progress, Progress::NotBegun { .. })
    }

    pub(crate) fn has_succeeded(&self) -> bool {
        matches!(self.progress, Progress::Succeeded)
    }

    /// What has arrived, and the handshake has not consumed.
    pub(crate) fn input(&mut self) -> &mut BytesMut {
        &mut self.input
    }

    pub(crate) fn has_input(&self) -> bool {
        !self.input.is_empty()
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.input.capacity()
    }

    pub(crate) fn handler_added<H>(&mut self, ctx: &mut Context<H>) {
        self.ready = Some(ctx.hold_ready());
        self.reads = Some(ctx.hold_handshake());
        self.is_read_wanted = ctx.is_read_requested();
    }

    pub(crate) fn channel_active<H>(&mut self, ctx: &mut Context<H>) {
        if self.has_succeeded() {
            ctx.fire_channel_active();
        } else {
            self.keeps_active = true;
        }
    }

    /// The stages that never heard of the connection do not hear of its end, as after a failed connect.
    pub(crate) fn channel_inactive<H>(&self, ctx: &mut Context<H>, reason: CloseReason) {
        if !self.keeps_active {
            ctx.fire_channel_inactive(reason);
        }
    }

    pub(crate) fn read<H>(&mut self, ctx: &mut Context<H>) {
        self.is_read_wanted = true;
        ctx.read();
    }

    pub(crate) fn channel_read_complete<H>(&self, ctx: &mut Context<H>) {
        if self.has_succeeded() { ctx.fire_channel_read_complete() } else { ctx.read() }
    }

    pub(crate) fn handler_removed<H: HasPreamble>(&mut self, ctx: &mut Context<H>) {
        self.reads = None;
        if ctx.channel().is_open() && !self.has_succeeded() {
            let message = format!("an edit removed the handler that waited for {}", H::NAME);
            fail(ctx, Error::new(ErrorKind::Pipeline, message));
        }
    }

    /// Starts the timeout and the reading, unless that is done. Returns whether this call did.
    pub(crate) fn begin<H: HasPreamble>(&mut self, ctx: &mut Context<H>) -> bool {
        let Progress::NotBegun { timeout } = self.progress else { return false };
        self.progress = Progress::Begun { timer: None };
        if timeout == Some(Duration::ZERO) {
            let message =
                format!("the timeout of {} must be above zero; None turns it off", H::NAME);
            fail(ctx, Error::new(ErrorKind::InvalidInput, message));
            return false;
        }
        if let Some(limit) = timeout {
            self.schedule_tick(ctx, limit, TICKS_PER_TIMEOUT);
        }
        ctx.read();
        true
    }

    /// Opens the connection to the later stages, and removes the handler. The input that is left is
    /// their first.
    pub(crate) fn succeed<H>(&mut self, ctx: &mut Context<H>) -> Result<()> {
        self.succeed_with(ctx, |ctx| ctx.remove_self())
    }

    /// [`succeed`](Self::succeed), with the edit by which the handler leaves.
    pub(crate) fn succeed_with<H>(
        &mut self,
        ctx: &mut Context<H>,
        leave: impl FnOnce(&mut Context<H>) -> Result<()>,
    ) -> Result<()> {
        self.reads = None;
        if self.is_read_wanted {
            ctx.read();
        }
        if ctx.channel().is_open() {
            leave(ctx)?;
        }
        let progress = mem::replace(&mut self.progress, Progress::Succeeded);
        if let Progress::Begun { timer: Some(timer) } = progress {
            timer.cancel();
        }
        if mem::take(&mut self.keeps_active) {
            ctx.fire_channel_active();
        }
        // Behind the edit, the payload goes back to where it came from. There it waits for the end
        // of a pause, and for a read if auto-read is off.
        if self.has_input() && ctx.channel().is_active() {
            ctx.queue_channel_read(mem::take(&mut self.input).freeze());
        }
        if let Some(ready) = self.ready.take() {
            ready.complete(Ok(()));
        }
        Ok(())
    }

    fn schedule_tick<H: HasPreamble>(&mut self, ctx: &mut Context<H>, limit: Duration, left: u32) {
        let tick = move |handler: &mut H, ctx: &mut Context<H>| {
            match left - u32::from(ctx.waiting_input() == 0 && !is_throttling(ctx)) {
                0 => {
                    let message = format!("{} took more than {limit:?}", H::NAME);
                    fail(ctx, Error::new(ErrorKind::TimedOut, message));
                }
                left => handler.preamble().schedule_tick(ctx, limit, left),
            }
            Ok(())
        };
        // A loop that refuses the timer has shut down, which closes the channel.
        let timer = ctx.schedule((limit / TICKS_PER_TIMEOUT).max(SHORTEST_TICK), tick).ok();
        self.progress = Progress::Begun { timer };
    }
}

/// Ends the connection as a failed connect does. Its readiness fails with the same error.
pub(crate) fn fail<H>(ctx: &mut Context<H>, error: Error) {
    ctx.abort_with(error.clone());
    ctx.fire_exception_caught(error);
}
