//! The stage that asks a proxy for a tunnel, and keeps the later stages' writes until it is open.

use std::time::Duration;
use std::{fmt, io};

use nioxide_channel::bytes::BytesMut;
use nioxide_channel::executor::log_in;
use nioxide_channel::{
    Bytes, ChannelPromise, CloseReason, DuplexContext, DuplexHandler, Error, ErrorKind, Exchange,
    Result,
};

use super::Step;
use super::connect::Connect;
use super::socks5::Socks5;
use crate::held_output::HeldOutput;
use crate::preamble::{self, HasPreamble, Preamble};

type Context<'a> = DuplexContext<'a, TunnelHandler>;

/// Opens one tunnel, and then leaves the pipeline. It comes from [`Tunnel::to`](super::Tunnel::to).
///
/// **The later stages** get `channel_active` when the tunnel is open, and the channel is not
/// [ready](nioxide_channel::Channel::ready) before. They may write already; that waits, and counts
/// toward writability. A shutdown of the output waits too, and so does a close behind either.
///
/// **Reading.** The handshake gets the reads that it needs, even with auto-read off or during a
/// [pause](nioxide_channel::ReadPause), unless an earlier handler has taken that. The target's bytes
/// wait until they are wanted.
///
/// **A failure** aborts the channel, and is logged as a warning. As after a failed connect, the
/// later stages get the error, and neither `channel_active` nor `channel_inactive`. A proxy's
/// [`Refusal`](super::Refusal) is the error's source.
///
/// The channel's [`peer_addr`](nioxide_channel::Channel::peer_addr) stays the proxy's. Two handlers
/// in a row reach a target through two proxies.
pub struct TunnelHandler {
    dialogue: Dialogue,
    target: String,
    preamble: Preamble,
    held: HeldOutput,
    is_flush_held: bool,
}

pub(super) enum Dialogue {
    Socks5(Socks5),
    Connect(Connect),
}

impl TunnelHandler {
    pub(super) fn new(dialogue: Dialogue, target: String, timeout: Option<Duration>) -> Self {
        let (preamble, held) = (Preamble::new(timeout), HeldOutput::default());
        Self { dialogue, target, preamble, held, is_flush_held: false }
    }

    fn begin(&mut self, ctx: &mut Context) {
        if self.preamble.begin(ctx) {
            send(ctx, self.dialogue.opening());
        }
    }

    fn advance(&mut self, ctx: &mut Context) -> Result<()> {
        loop {
            match self.dialogue.advance(self.preamble.input())? {
                Step::AwaitMore => return Ok(()),
                Step::Send(message) => send(ctx, message),
                Step::Open => break,
            }
        }
        self.held.release(ctx, usize::MAX);
        if self.is_flush_held {
            ctx.flush();
        }
        self.preamble.succeed(ctx)
    }

    fn fail(&self, ctx: &mut Context, cause: Error) {
        let message = format!("cannot open a tunnel to {}", self.target);
        preamble::fail(ctx, Error::with_source(cause.kind(), message, cause));
    }
}

impl HasPreamble for TunnelHandler {
    const NAME: &str = "the handshake with the proxy";

    fn preamble(&mut self) -> &mut Preamble {
        &mut self.preamble
    }
}

impl DuplexHandler for TunnelHandler {
    type In = Bytes;
    type Next = Bytes;
    type Write = Bytes;
    type Out = Bytes;

    fn handler_added(&mut self, ctx: &mut Context) -> Result<()> {
        self.preamble.handler_added(ctx);
        if ctx.channel().is_active() {
            self.begin(ctx);
        }
        Ok(())
    }

    fn channel_active(&mut self, ctx: &mut Context) -> Result<()> {
        self.preamble.channel_active(ctx);
        self.begin(ctx);
        Ok(())
    }

    fn read(&mut self, ctx: &mut Context) -> Result<()> {
        self.preamble.read(ctx);
        Ok(())
    }

    fn channel_read(&mut self, ctx: &mut Context, bytes: Bytes) -> Result<()> {
        if self.preamble.has_succeeded() {
            ctx.fire_channel_read(bytes);
            return Ok(());
        }
        self.preamble.input().extend_from_slice(&bytes);
        if let Err(error) = self.advance(ctx) {
            self.fail(ctx, error);
        }
        Ok(())
    }

    fn channel_read_complete(&mut self, ctx: &mut Context) -> Result<()> {
        self.preamble.channel_read_complete(ctx);
        Ok(())
    }

    fn channel_eof(&mut self, ctx: &mut Context) -> Result<()> {
        if self.preamble.has_succeeded() {
            ctx.fire_channel_eof();
        } else {
            let (message, eof) = ("the proxy closed the connection", io::ErrorKind::UnexpectedEof);
            self.fail(ctx, Error::with_source(ErrorKind::Io, message, io::Error::from(eof)));
        }
        Ok(())
    }

    fn exchange(&self) -> Exchange {
        let is_waiting = self.preamble.has_begun() && !self.preamble.has_succeeded();
        if is_waiting { Exchange::WaitingForPeer } else { Exchange::Idle }
    }

    fn held_bytes(&self) -> usize {
        self.preamble.held_bytes()
    }

    fn write(&mut self, ctx: &mut Context, bytes: Bytes, promise: ChannelPromise) -> Result<()> {
        if self.preamble.has_succeeded() {
            ctx.forward_write(bytes, promise);
        } else {
            self.held.write(ctx, bytes, promise);
        }
        Ok(())
    }

    fn flush(&mut self, ctx: &mut Context) -> Result<()> {
        if self.preamble.has_succeeded() {
            ctx.flush();
        } else {
            self.is_flush_held = true;
        }
        Ok(())
    }

    fn shutdown_output(&mut self, ctx: &mut Context, promise: ChannelPromise) -> Result<()> {
        if self.preamble.has_succeeded() || !ctx.channel().is_active() {
            ctx.forward_shutdown_output(promise);
        } else {
            self.held.shutdown_output(promise);
        }
        Ok(())
    }

    fn close(&mut self, ctx: &mut Context, promise: ChannelPromise) -> Result<()> {
        if self.held.is_empty() {
            ctx.forward_close(promise);
        } else if ctx.channel().is_active() {
            self.held.close(promise);
        } else {
            // A close does not wait for a connect, and then the writes have nowhere to go.
            ctx.abort();
            ctx.forward_close(promise);
        }
        Ok(())
    }

    fn channel_inactive(&mut self, ctx: &mut Context, reason: CloseReason) -> Result<()> {
        if let (CloseReason::Error(error), false) = (&reason, self.preamble.has_succeeded()) {
            let (channel, error) = (ctx.channel(), error.to_string());
            log_in!("tunnel", WARN, on = channel, error, "a tunnel was not opened");
        }
        self.preamble.channel_inactive(ctx, reason);
        Ok(())
    }

    fn handler_removed(&mut self, ctx: &mut Context) -> Result<()> {
        self.preamble.handler_removed(ctx);
        self.held.fail(ctx);
        Ok(())
    }
}

impl fmt::Debug for TunnelHandler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TunnelHandler").field("target", &self.target).finish_non_exhaustive()
    }
}

impl Dialogue {
    fn opening(&mut self) -> Bytes {
        match self {
            Self::Socks5(socks5) => socks5.greeting(),
            Self::Connect(connect) => connect.take_request(),
        }
    }

    fn advance(&mut self, input: &mut BytesMut) -> Result<Step> {
        match self {
            Self::Socks5(socks5) => socks5.advance(input),
            Self::Connect(connect) => connect.advance(input),
        }
    }
}

fn send(ctx: &mut Context, message: Bytes) {
    ctx.forward_write(message, ChannelPromise::void());
    ctx.flush();
}
