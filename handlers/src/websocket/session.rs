//! The stage that writes frames, answers pings, keeps the connection alive, and makes the closing handshake.

use std::mem;
use std::ops::ControlFlow;
use std::time::Duration;

use nioxide_channel::executor::log_in;
use nioxide_channel::{
    ChannelPromise, CloseReason, DuplexContext, DuplexHandler, EncodeBuffer, Exchange,
};

use super::decoder::Incoming;
use super::deflate::Agreement;
use super::frame::Opcode;
use super::message::Content;
use super::sender::Sender;
use super::{Close, Message, Outgoing, Pong, Role};
use crate::http1::Burst;
use crate::timeout::{Patience, give_up_on_peer};
use crate::{Bytes, Error, ErrorKind, Result};

/// How long it waits for the peer's part of the closing handshake. The close that follows still sends
/// all that is queued.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
const KEEP_ALIVE_PAYLOAD: &[u8] = b"keep-alive";

type Context<'a> = DuplexContext<'a, WebSocketSession>;

pub(super) struct WebSocketSession {
    sender: Sender,
    peer: Peer,
    own: Own,
    has_eof: bool,
    /// The closes that wait for the handshake.
    closes: Vec<ChannelPromise>,
    keep_alive: Option<Duration>,
    patience: Patience,
    awaits_pong: bool,
    burst: Burst,
}

#[derive(Clone, Copy, PartialEq)]
enum Peer {
    Open,
    /// With the code of its Close.
    Closed(u16),
    /// With the code that tells it what it has done wrong.
    Failed(u16),
}

#[derive(Clone, Copy, PartialEq)]
enum Own {
    Open,
    HasSentClose,
    WaitsNoLonger,
}

impl DuplexHandler for WebSocketSession {
    type In = Incoming;
    type Next = Message;
    type Write = Outgoing;
    type Out = Bytes;
    const IGNORES_FLUSH_AND_READ: bool = true;
    const HAS_SHORTCUTS: bool = true;

    fn handler_added(&mut self, ctx: &mut Context) -> Result<()> {
        self.sample(ctx).inspect_err(|error| ctx.abort_with(error.clone()))
    }

    #[inline(always)]
    fn shortcut_read(&mut self, incoming: Incoming) -> ControlFlow<Message, Incoming> {
        match incoming {
            Incoming::Message(message) if self.closes.is_empty() => {
                self.burst.note_passed_on();
                ControlFlow::Break(message)
            }
            other => ControlFlow::Continue(other),
        }
    }

    fn channel_read(&mut self, ctx: &mut Context, incoming: Incoming) -> Result<()> {
        match self.shortcut_read(incoming) {
            ControlFlow::Break(message) => ctx.fire_channel_read(message),
            ControlFlow::Continue(other) => self.read_unusual(ctx, other)?,
        }
        Ok(())
    }

    #[inline]
    fn shortcut_read_complete(&mut self) -> bool {
        if self.peer == Peer::Open {
            self.patience.note_progress();
            self.awaits_pong = false;
        }
        self.closes.is_empty() && self.burst.try_end()
    }

    fn channel_read_complete(&mut self, ctx: &mut Context) -> Result<()> {
        if !self.shortcut_read_complete() {
            self.burst.end(ctx);
            self.read_for_close(ctx);
        }
        ctx.fire_channel_read_complete();
        Ok(())
    }

    fn channel_eof(&mut self, ctx: &mut Context) -> Result<()> {
        self.has_eof = true;
        if self.peer == Peer::Open {
            self.peer = Peer::Failed(Close::PROTOCOL_ERROR);
            let message = "bad WebSocket input: the stream ended without a Close";
            ctx.fire_exception_caught(Error::new(ErrorKind::Decode, message));
        }
        self.hang_up_if_done(ctx);
        Ok(())
    }

    fn exception_caught(&mut self, ctx: &mut Context, error: Error) -> Result<()> {
        // After both Closes nothing can be lost, and many peers then end TLS without their mark.
        if matches!(self.peer, Peer::Closed(_))
            && self.own != Own::Open
            && error.kind() == ErrorKind::Decode
        {
            return self.channel_eof(ctx);
        }
        ctx.fire_exception_caught(error);
        Ok(())
    }

    fn channel_inactive(&mut self, ctx: &mut Context, reason: CloseReason) -> Result<()> {
        if !matches!(self.peer, Peer::Closed(_)) {
            ctx.fire_user_event(Box::new(Close::new(Close::ABNORMAL, reason.to_string())));
        }
        ctx.fire_channel_inactive(reason);
        Ok(())
    }

    fn exchange(&self) -> Exchange {
        if self.sender.is_mid_message() && self.own == Own::Open {
            Exchange::Working
        } else {
            Exchange::Idle
        }
    }

    fn held_bytes(&self) -> usize {
        self.sender.held_bytes()
    }

    fn handler_removed(&mut self, ctx: &mut Context) -> Result<()> {
        self.closes.drain(..).for_each(|promise| ctx.forward_close(promise));
        Ok(())
    }

    #[inline(always)]
    fn shortcut_write(&mut self, message: &mut Outgoing, output: &mut EncodeBuffer) -> bool {
        self.own == Own::Open && self.sender.append_plain(&mut message.0, output)
    }

    fn write(
        &mut self,
        ctx: &mut Context,
        message: Outgoing,
        promise: ChannelPromise,
    ) -> Result<()> {
        match message.0 {
            _ if self.own != Own::Open => self.refuse_write(ctx, &promise),
            Content::Close(close) => {
                self.send_close(ctx, *close, promise)?;
                ctx.channel().close();
                Ok(())
            }
            content if promise.set_uncancellable() => self.sender.write(ctx, content, promise),
            _ => Ok(()),
        }
    }

    fn size_hint(message: &Outgoing) -> usize {
        message.len()
    }

    fn shutdown_output(&mut self, ctx: &mut Context, promise: ChannelPromise) -> Result<()> {
        // A Close is how a WebSocket ends its output, and the peer's messages still come after it.
        match self.own {
            Own::Open => self.send_close(ctx, Close::new(self.close_code(ctx), ""), promise),
            _ => {
                ctx.complete(promise, Ok(()));
                Ok(())
            }
        }
    }

    fn close(&mut self, ctx: &mut Context, promise: ChannelPromise) -> Result<()> {
        if !promise.set_uncancellable() {
            return Ok(());
        }
        let can_write = ctx.channel().is_open() && !ctx.channel().is_output_shutdown();

        if self.own == Own::Open && can_write {
            self.send_close(ctx, Close::new(self.close_code(ctx), ""), ChannelPromise::void())?;
        }
        let is_urgent = matches!(
            ctx.channel().close_reason(),
            Some(CloseReason::Error(_) | CloseReason::Shutdown)
        );
        // A client that has found a fault still lets the server end TCP, and keep the state for that.
        let may_wait = !is_urgent || matches!(self.peer, Peer::Failed(_));
        let waits = can_write && may_wait && !ctx.is_cut_short();
        if !waits || ctx.schedule(CLOSE_TIMEOUT, |this, ctx| this.stop_waiting(ctx)).is_err() {
            self.own = Own::WaitsNoLonger;
        }
        self.closes.push(promise);
        self.hang_up_if_done(ctx);
        self.read_for_close(ctx);
        Ok(())
    }
}

impl WebSocketSession {
    pub(super) fn new(role: Role, keep_alive: Option<Duration>) -> Self {
        Self {
            sender: Sender::new(role),
            peer: Peer::Open,
            own: Own::Open,
            has_eof: false,
            closes: Vec::new(),
            keep_alive,
            patience: Patience::default(),
            awaits_pong: false,
            burst: Burst::default(),
        }
    }

    pub(super) fn set_compression(&mut self, agreement: Option<Agreement>) {
        self.sender.set_compression(agreement);
    }

    fn read_unusual(&mut self, ctx: &mut Context, incoming: Incoming) -> Result<()> {
        self.burst.note_kept();
        match incoming {
            // A close reads nothing more, but a drain serves what has crossed its Close.
            Incoming::Message(message) if ctx.channel().is_draining() => {
                ctx.fire_channel_read(message)
            }
            Incoming::Ping(payload) if self.own == Own::Open => {
                self.send_control(ctx, Opcode::Pong, payload, ChannelPromise::void())?;
            }
            Incoming::Pong(payload) if payload != KEEP_ALIVE_PAYLOAD => {
                ctx.fire_user_event(Box::new(Pong(payload)));
            }
            Incoming::Message(_) | Incoming::Ping(_) | Incoming::Pong(_) => {}
            // As at any EOF, the end of the pipeline closes once the replies in flight are written.
            Incoming::Close { close, cuts_message } => {
                self.peer = Peer::Closed(close.code);
                let cut_off = || {
                    Error::new(ErrorKind::Decode, "the peer closed the WebSocket inside a message")
                };
                let is_missed =
                    cuts_message && (self.closes.is_empty() || ctx.channel().is_draining());
                let failure = close.failure().or_else(|| is_missed.then(cut_off));
                ctx.fire_user_event(close);
                match failure {
                    Some(error) => ctx.fire_exception_caught(error),
                    None => ctx.fire_channel_eof(),
                }
            }
            Incoming::Violation(violation) => {
                self.peer = Peer::Failed(violation.code);
                ctx.fire_exception_caught(violation.into_error());
            }
            Incoming::TurnSpent => {
                let pause = ctx.pause_reading();
                ctx.schedule(Duration::ZERO, move |_, _| {
                    drop(pause);
                    Ok(())
                })?;
            }
        }
        self.hang_up_if_done(ctx);
        Ok(())
    }

    #[cold]
    fn refuse_write(&self, ctx: &Context, promise: &ChannelPromise) -> Result<()> {
        if !promise.is_void() {
            return Err(Error::new(ErrorKind::Closed, "the WebSocket has sent its Close"));
        }
        // An error would reset a connection that is closing as it should.
        log_in!("websocket", DEBUG, on = ctx.channel(), "dropped a message behind the Close");
        Ok(())
    }

    fn close_code(&self, ctx: &Context) -> u16 {
        match (self.peer, ctx.channel().close_reason()) {
            (Peer::Failed(code), _) => code,
            _ if ctx.is_cut_short() => Close::INTERNAL_ERROR,
            (Peer::Closed(code), _) => code,
            (_, Some(CloseReason::Error(_))) => Close::INTERNAL_ERROR,
            (_, Some(CloseReason::Shutdown)) => Close::GOING_AWAY,
            _ if ctx.channel().is_draining() => Close::GOING_AWAY,
            _ => Close::NORMAL,
        }
    }

    fn send_close(
        &mut self,
        ctx: &mut Context,
        close: Close,
        promise: ChannelPromise,
    ) -> Result<()> {
        let payload = close.payload()?;
        if promise.set_uncancellable() {
            self.own = Own::HasSentClose;
            self.send_control(ctx, Opcode::Close, payload, promise)?;
        }
        Ok(())
    }

    fn send_control(
        &mut self,
        ctx: &mut Context,
        opcode: Opcode,
        payload: Bytes,
        promise: ChannelPromise,
    ) -> Result<()> {
        self.sender.write(ctx, Content::Control(opcode, payload), promise)?;
        ctx.flush();
        Ok(())
    }

    /// With auto-read off, nobody else asks for the peer's part of the closing handshake.
    fn read_for_close(&self, ctx: &mut Context) {
        if !self.closes.is_empty() {
            ctx.read();
        }
    }

    fn stop_waiting(&mut self, ctx: &mut Context) -> Result<()> {
        self.own = Own::WaitsNoLonger;
        self.hang_up_if_done(ctx);
        Ok(())
    }

    /// The server ends TCP first, so that it is not the client's port which has to rest.
    fn hang_up_if_done(&mut self, ctx: &mut Context) {
        let is_servers_turn = self.sender.role() == Role::Server && self.peer != Peer::Open;
        if is_servers_turn || self.has_eof || self.own == Own::WaitsNoLonger {
            mem::take(&mut self.closes).into_iter().for_each(|promise| ctx.forward_close(promise));
        }
    }

    fn sample(&mut self, ctx: &mut Context) -> Result<()> {
        let Some(interval) = Patience::interval("keep_alive", self.keep_alive)? else {
            return Ok(());
        };
        // A peer that has sent its Close may not answer a ping, and is waiting for this side.
        let may_answer = ctx.channel().is_active() && !matches!(self.peer, Peer::Closed(_));
        let limit = self.keep_alive.filter(|_| may_answer);
        if self.patience.has_run_out(ctx, limit) {
            if mem::replace(&mut self.awaits_pong, true) {
                let limit = limit.unwrap_or_default();
                let message = format!("the peer was silent for twice {limit:?} (keep_alive)");
                give_up_on_peer(ctx, Error::new(ErrorKind::TimedOut, message));
                return Ok(());
            }
            if self.own == Own::Open {
                self.send_control(
                    ctx,
                    Opcode::Ping,
                    KEEP_ALIVE_PAYLOAD.into(),
                    ChannelPromise::void(),
                )?;
            }
            self.patience.note_progress();
            self.patience.has_run_out(ctx, limit);
        }
        ctx.schedule(interval, |this, ctx| this.sample(ctx)).map(drop)
    }
}
