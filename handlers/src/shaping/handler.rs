//! The handler. `input.rs` shapes its reads, and `output.rs` its writes.

use std::fmt;
use std::time::Instant;

use nioxide_channel::{
    Bytes, ChannelPromise, DuplexContext, DuplexHandler, Error, HandlerContext, Result,
};

use super::RateLimit;
use super::input::Input;
use super::output::Output;

pub(super) type Context<'a> = DuplexContext<'a, TrafficShaper>;

/// Keeps a channel's reads and writes to [`RateLimit`]s, by back-pressure.
///
/// ```
/// use std::time::Duration;
/// use nioxide_channel::EmbeddedChannel;
/// use nioxide_handlers::{RateLimit, TrafficShaper};
///
/// let shaper = TrafficShaper::new().limit_writes(RateLimit::new(1000));
/// let channel = EmbeddedChannel::new(|pipeline| pipeline.duplex(shaper));
/// channel.write_outbound(vec![0; 5000]);
/// assert_eq!(channel.read_outbound().len(), 100);
/// channel.advance_time(Duration::from_secs(2));
/// assert_eq!(channel.read_outbound().len(), 2000);
/// ```
///
/// It cuts the bytes anywhere, so it stands in front of every codec. In front of TLS it counts the
/// bytes on the wire, and behind it the plain text.
///
/// **Reads.** What is over the rate passes in pieces. The socket is not read meanwhile, so the
/// handler holds no more than one read, and TCP slows the peer. An error from an earlier stage lets
/// the held bytes go at once, so as not to overtake them.
///
/// **Writes** that are over the rate wait, and leave in pieces, each with a flush. They count toward
/// writability and the limits on the backlog, and cannot be cancelled. A shutdown of the output, a
/// close and a drain wait for them, and an abort fails them. An edit that removes this handler, or
/// changes the stages in front of it as STARTTLS may, first lets them go whatever the rate.
///
/// **Timeouts** do not count the time that it makes the peer wait. That holds for the timeouts of
/// this crate's handlers and handshakes on either side of it, and for the channel's `WriteStallTimeout`.
#[derive(Default)]
#[must_use]
pub struct TrafficShaper {
    input: Input,
    output: Output,
}

impl TrafficShaper {
    /// A handler with no limit yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps reads to `limit`, besides those given before. Give a channel's own before a shared one,
    /// so that it takes its turn at that only when it can use it.
    pub fn limit_reads(mut self, limit: RateLimit) -> Self {
        self.input.add_limit(limit);
        self
    }

    /// Keeps writes to `limit`, as [`limit_reads`](Self::limit_reads) does reads.
    pub fn limit_writes(mut self, limit: RateLimit) -> Self {
        self.output.add_limit(limit);
        self
    }

    pub(super) fn input(&mut self) -> &mut Input {
        &mut self.input
    }

    pub(super) fn output(&mut self) -> &mut Output {
        &mut self.output
    }
}

impl DuplexHandler for TrafficShaper {
    type In = Bytes;
    type Next = Bytes;
    type Write = Bytes;
    type Out = Bytes;

    fn channel_active(&mut self, ctx: &mut Context) -> Result<()> {
        self.output.channel_active(ctx);
        ctx.fire_channel_active();
        Ok(())
    }

    fn read(&mut self, ctx: &mut Context) -> Result<()> {
        self.input.read(ctx);
        Ok(())
    }

    fn channel_read(&mut self, ctx: &mut Context, bytes: Bytes) -> Result<()> {
        if !self.output.discards_input() {
            self.input.channel_read(ctx, bytes);
        }
        Ok(())
    }

    fn channel_read_complete(&mut self, ctx: &mut Context) -> Result<()> {
        self.input.end_burst();
        ctx.fire_channel_read_complete();
        if self.output.discards_input() {
            ctx.read();
        }
        Ok(())
    }

    fn channel_eof(&mut self, ctx: &mut Context) -> Result<()> {
        self.input.channel_eof(ctx);
        Ok(())
    }

    fn exception_caught(&mut self, ctx: &mut Context, error: Error) -> Result<()> {
        self.input.release_all(ctx);
        ctx.fire_exception_caught(error);
        Ok(())
    }

    fn held_bytes(&self) -> usize {
        self.input.held_bytes()
    }

    fn holds_input(&self) -> bool {
        self.input.is_holding()
    }

    fn discard_held_input(&mut self) -> bool {
        self.input.discard()
    }

    fn write(&mut self, ctx: &mut Context, bytes: Bytes, promise: ChannelPromise) -> Result<()> {
        self.output.write(ctx, bytes, promise);
        Ok(())
    }

    fn before_edit(&mut self, ctx: &mut Context) -> Result<()> {
        self.output.let_go(ctx);
        Ok(())
    }

    fn shutdown_output(&mut self, ctx: &mut Context, promise: ChannelPromise) -> Result<()> {
        self.output.shutdown_output(ctx, promise);
        Ok(())
    }

    fn close(&mut self, ctx: &mut Context, promise: ChannelPromise) -> Result<()> {
        self.output.close(ctx, promise);
        Ok(())
    }

    fn handler_removed(&mut self, ctx: &mut Context) -> Result<()> {
        if ctx.channel().is_open() {
            self.input.end(ctx);
        }
        self.output.let_go(ctx);
        Ok(())
    }
}

impl fmt::Debug for TrafficShaper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TrafficShaper").finish_non_exhaustive()
    }
}

/// The last moment at which the channel's first shaper made writes wait for their rate.
pub(crate) fn last_throttled<H, Next: 'static, Out: 'static>(
    ctx: &HandlerContext<H, Next, Out>,
) -> Option<Instant> {
    let until = ctx.pipeline().with_handler(|it: &mut TrafficShaper| it.output.throttled_until());
    Some(until.ok()??.min(ctx.executor().now()))
}

/// Whether the channel's first shaper makes reads or writes wait for their rate now.
pub(crate) fn is_throttling<H, Next: 'static, Out: 'static>(
    ctx: &HandlerContext<H, Next, Out>,
) -> bool {
    let now = ctx.executor().now();
    let is_waiting =
        |it: &mut TrafficShaper| it.input.is_holding() || it.output.throttled_until() >= Some(now);
    ctx.pipeline().with_handler(is_waiting).unwrap_or(false)
}
