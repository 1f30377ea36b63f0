//! The handler's settings, its phases and its callbacks. `input.rs` reads and `output.rs` writes.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use nioxide_channel::executor::{Promise, promise};
use nioxide_channel::{
    Bytes, Channel, ChannelPromise, CloseReason, DuplexContext, DuplexHandler, Error, ErrorKind,
    Exchange, PromiseFuture, Result,
};
use rustls::server::ClientHello;
use rustls::{ClientConfig, ServerConfig};

use super::engine::Engine;
use super::first_request::FirstRequest;
use super::handshake::Handshake;
use super::hello::Decision;
use super::output::Ending;
use super::{ServerNames, TlsSession};
use super::{input, output};

pub(super) type Context<'a> = DuplexContext<'a, TlsHandler>;

/// Encrypts what the later stages write, and decrypts what they read. See the [module](super).
///
/// **Handshake.** It begins once the channel is active, which the later stages hear at once. They
/// may write already; that waits for the handshake, and counts toward writability. With auto-read
/// off the handler asks for the reads that it needs, and plain text waits until it is asked for. A
/// [pause](nioxide_channel::ReadPause) holds it up, unless it is that of a
/// [`link`](nioxide_channel::link). The channel is not [ready](nioxide_channel::Channel::ready) until it has
/// succeeded, so a connect that gives a stream waits for it.
///
/// **Writes** are merged into records of up to 16 KiB until the flush, and the flushes of one read
/// burst count as one. A write cannot be cancelled once it has come here, and it succeeds when its
/// record is in the kernel.
///
/// **Closing**, or shutting down the output, sends what was written and then `close_notify`, and
/// waits for no answer. The peer's `close_notify` is the EOF, so half-closure works as on TCP.
/// Since it says that the output is whole, none is sent after a failure, or by a close that
/// [cuts an exchange short](nioxide_channel::HandlerContext::is_cut_short).
///
/// **A drain** waits for a handshake or a record that has begun. A server also gives its client a
/// second from the handshake's end to send something.
///
/// **Failures** close the channel, even if a handler keeps the error. Those of the protocol are of
/// kind [`ErrorKind::Decode`], with a [`rustls::Error`] to [downcast](Error::downcast_ref) to.
///
/// Early data, if the server's configuration allows it, is delivered after the handshake, when it
/// can no longer be a replay.
pub struct TlsHandler {
    pub(super) engine: Engine,
    pub(super) phase: Phase,
    pub(super) input: input::State,
    pub(super) output: output::State,
    pub(super) first_request: FirstRequest,
}

pub(super) enum Phase {
    Handshake(Box<Handshake>),
    Established,
    /// The connection has failed or closed, for this reason.
    Over(Error),
}

impl TlsHandler {
    /// The server's end of a connection.
    pub fn server(config: Arc<ServerConfig>) -> Self {
        Self::server_with(move |_| Some(Arc::clone(&config)))
    }

    /// The server's end, with the configuration that `choose` picks for the client's hello. `None`
    /// refuses the client, with the alert `unrecognized_name`.
    ///
    /// ```
    /// # use std::{collections::HashMap, sync::Arc};
    /// # use nioxide_handlers::tls::{TlsHandler, rustls::ServerConfig};
    /// fn by_name(sites: Arc<HashMap<String, Arc<ServerConfig>>>) -> TlsHandler {
    ///     TlsHandler::server_with(move |hello| sites.get(hello.server_name()?).cloned())
    /// }
    /// ```
    pub fn server_with(
        mut choose: impl FnMut(ClientHello<'_>) -> Option<Arc<ServerConfig>> + 'static,
    ) -> Self {
        Self::new(Engine::server(Box::new(move |hello| Decision::Now(Ok(choose(hello))))))
    }

    /// The server's end, with the configuration that `names` has or fetches for the name that the
    /// client asks for.
    pub fn server_by_name(names: &ServerNames) -> Self {
        let names = names.clone();
        Self::new(Engine::server(Box::new(move |hello| names.choose(hello.server_name()))))
    }

    /// The client's end of a connection. `server_name`, a host name or an IP address, is what the
    /// server's certificate must be valid for; anything else is an [`ErrorKind::InvalidInput`].
    pub fn client(config: Arc<ClientConfig>, server_name: &str) -> Result<Self> {
        Engine::client(config, server_name).map(Self::new)
    }

    /// Fails a handshake that takes longer, with [`ErrorKind::TimedOut`]. The default is 10 s.
    /// `None` waits for ever, and zero fails the channel with [`ErrorKind::InvalidInput`].
    ///
    /// Time in which the peer's input waits unread, as during a pause, does not count. Nor does the
    /// wait for a [fetch](super::CertificateFetcher) or for a [shaper](crate::TrafficShaper).
    #[must_use]
    pub fn handshake_timeout(mut self, limit: impl Into<Option<Duration>>) -> Self {
        if let Phase::Handshake(handshake) = &mut self.phase {
            handshake.set_timeout(limit.into());
        }
        self
    }

    /// Takes a stream that ends without `close_notify` for an ordinary EOF.
    ///
    /// By default that is an error, whose source is [`std::io::ErrorKind::UnexpectedEof`], and no
    /// EOF is fired: anyone on the path can forge the end of a TCP stream. Accept it where the
    /// protocol marks the end of its own messages, as HTTP requests do.
    /// [`TlsEvent::Truncated`](super::TlsEvent::Truncated) comes either way.
    #[must_use]
    pub fn accept_truncation(mut self) -> Self {
        self.input.accepts_truncation = true;
        self
    }

    /// What the handshake agreed on, once it has succeeded. A later handler gets at it with
    /// `ctx.pipeline().with_handler(|tls: &mut TlsHandler| tls.session())`.
    pub fn session(&self) -> Option<TlsSession> {
        self.engine.session()
    }

    /// How the handshake of `channel`'s first `TlsHandler` ends, or has ended. Any thread may ask.
    ///
    /// A failure keeps its cause after the channel has closed. A success does not outlast the
    /// channel, so the future also fails then, or if there is no such handler.
    #[must_use]
    pub fn handshake(channel: &Channel) -> PromiseFuture<TlsSession> {
        let (outcome, future) = promise();
        let outcome = Arc::new(outcome);
        let watcher = Arc::clone(&outcome);
        let found =
            channel.with_pipeline(|live| live.with_handler(|tls: &mut Self| tls.watch(watcher)));
        let channel = channel.clone();
        found.add_listener(move |found| {
            if let Err(absence) = found {
                let failure = channel.ready().result().and_then(Result::err);
                outcome.try_complete(Err(failure.unwrap_or(absence)));
            }
        });
        future
    }

    fn new(engine: Engine) -> Self {
        let (input, output, first_request) = Default::default();
        Self { engine, phase: Phase::Handshake(Box::default()), input, output, first_request }
    }

    fn watch(&mut self, watcher: Arc<Promise<TlsSession>>) {
        match (self.session(), &mut self.phase) {
            (Some(session), _) => _ = watcher.try_complete(Ok(session)),
            (None, Phase::Handshake(handshake)) => handshake.watch(watcher),
            (None, Phase::Over(error)) => _ = watcher.try_complete(Err(error.clone())),
            (None, Phase::Established) => unreachable!("a session establishes the connection"),
        }
    }

    fn begin_handshake(&mut self, ctx: &mut Context) {
        let Phase::Handshake(handshake) = &mut self.phase else { return };
        match handshake.begin(ctx) {
            Ok(true) => {
                // Running the engine on no input makes a client send its hello.
                self.receive(ctx, &[]);
                ctx.read();
            }
            Ok(false) => {}
            Err(error) => self.fail(ctx, error),
        }
    }

    /// Ends the connection for `error`.
    #[cold]
    pub(super) fn fail(&mut self, ctx: &mut Context, error: Error) {
        self.give_up(ctx, &error);
        ctx.fire_exception_caught(error.clone());
        ctx.close_with(error);
    }

    pub(super) fn give_up_on_closing(&mut self, ctx: &mut Context) {
        let error = match (ctx.channel().close_reason(), &self.phase) {
            (Some(CloseReason::Error(error)), _) => error,
            (_, Phase::Handshake(_)) => {
                Error::new(ErrorKind::Closed, "the channel closed during the TLS handshake")
            }
            _ => Error::new(ErrorKind::Closed, "the channel is closed"),
        };
        self.give_up(ctx, &error);
    }

    /// Fails the handshake and the held writes. Later writes fail with the same error.
    fn give_up(&mut self, ctx: &mut Context, error: &Error) {
        if matches!(self.phase, Phase::Over(_)) {
            return;
        }
        let phase = mem::replace(&mut self.phase, Phase::Over(error.clone()));
        self.input.end();
        self.first_request.stop_waiting();
        mem::take(&mut self.output.held).fail(error);
        if let Phase::Handshake(handshake) = phase {
            let deferred = handshake.conclude(ctx, Err(error.clone()));
            for (ending, promise) in deferred.endings {
                self.end_output(ctx, ending, promise);
            }
        }
    }
}

impl DuplexHandler for TlsHandler {
    type In = Bytes;
    type Next = Bytes;
    type Write = Bytes;
    type Out = Bytes;

    fn handler_added(&mut self, ctx: &mut Context) -> Result<()> {
        self.input.is_wanted = ctx.is_read_requested();
        if let Phase::Handshake(handshake) = &mut self.phase {
            handshake.hold_ready(ctx);
        }
        if ctx.discard_later_input() {
            let message = "the peer sent plain text behind the command that started TLS";
            self.fail(ctx, Error::new(ErrorKind::Decode, message));
        } else if ctx.channel().is_active() {
            self.begin_handshake(ctx);
        }
        Ok(())
    }

    fn channel_active(&mut self, ctx: &mut Context) -> Result<()> {
        ctx.fire_channel_active();
        self.begin_handshake(ctx);
        Ok(())
    }

    fn read(&mut self, ctx: &mut Context) -> Result<()> {
        self.input.is_wanted = true;
        self.request_input(ctx);
        Ok(())
    }

    fn channel_read(&mut self, ctx: &mut Context, ciphertext: Bytes) -> Result<()> {
        self.input.is_in_burst = ctx.is_in_read_burst();
        self.receive(ctx, &ciphertext);
        Ok(())
    }

    fn channel_read_complete(&mut self, ctx: &mut Context) -> Result<()> {
        self.end_burst(ctx);
        self.read_more_if_needed(ctx);
        ctx.fire_channel_read_complete();
        Ok(())
    }

    fn channel_eof(&mut self, ctx: &mut Context) -> Result<()> {
        self.end_burst(ctx);
        self.stream_ended(ctx);
        Ok(())
    }

    fn channel_drain(&mut self, ctx: &mut Context) -> Result<()> {
        self.first_request.hold_drain(ctx);
        self.encrypt_held(ctx);
        ctx.fire_channel_drain();
        Ok(())
    }

    fn exchange(&self) -> Exchange {
        let is_waiting = !self.input.has_ended() && self.engine.is_mid_exchange();
        if is_waiting { Exchange::WaitingForPeer } else { Exchange::Idle }
    }

    #[inline]
    fn held_bytes(&self) -> usize {
        let of_handshake = match &self.phase {
            Phase::Handshake(handshake) => handshake.held_bytes(),
            Phase::Established | Phase::Over(_) => self.input.withheld_bytes(),
        };
        self.engine.held_bytes().saturating_add(of_handshake)
    }

    fn holds_input(&self) -> bool {
        self.input.is_withholding()
    }

    fn discard_held_input(&mut self) -> bool {
        self.input.discard_withheld()
    }

    fn exception_caught(&mut self, ctx: &mut Context, error: Error) -> Result<()> {
        self.release_withheld(ctx);
        if !self.is_reset_after_close_notify(ctx, &error) {
            ctx.fire_exception_caught(error);
        }
        Ok(())
    }

    fn write(&mut self, ctx: &mut Context, bytes: Bytes, promise: ChannelPromise) -> Result<()> {
        self.take_write(ctx, bytes, promise);
        Ok(())
    }

    fn flush(&mut self, ctx: &mut Context) -> Result<()> {
        self.take_flush(ctx);
        Ok(())
    }

    fn before_edit(&mut self, ctx: &mut Context) -> Result<()> {
        self.encrypt_held(ctx);
        Ok(())
    }

    fn shutdown_output(&mut self, ctx: &mut Context, promise: ChannelPromise) -> Result<()> {
        self.end_output(ctx, Ending::Shutdown, promise);
        Ok(())
    }

    fn close(&mut self, ctx: &mut Context, promise: ChannelPromise) -> Result<()> {
        self.end_output(ctx, Ending::Close, promise);
        Ok(())
    }

    fn channel_inactive(&mut self, ctx: &mut Context, reason: CloseReason) -> Result<()> {
        self.give_up_on_closing(ctx);
        ctx.fire_channel_inactive(reason);
        Ok(())
    }

    fn handler_removed(&mut self, ctx: &mut Context) -> Result<()> {
        if !ctx.channel().is_open() {
            self.give_up_on_closing(ctx);
        } else if matches!(self.phase, Phase::Handshake(_)) {
            let message = "the TLS handler was removed during its handshake";
            self.fail(ctx, Error::new(ErrorKind::Pipeline, message));
        } else {
            self.release_withheld(ctx);
            self.encrypt_held(ctx);
            self.end_burst(ctx);
        }
        Ok(())
    }
}

impl fmt::Debug for TlsHandler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsHandler").field("session", &self.session()).finish_non_exhaustive()
    }
}
