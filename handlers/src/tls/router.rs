//! Building a pipeline by a client's hello, without answering it.

use std::fmt;
use std::time::Duration;

use nioxide_channel::{
    Bytes, CloseReason, Context, Error, ErrorKind, Exchange, FinishedPipeline, InboundHandler,
    IntoPipeline, Pipeline, Result,
};
use rustls::server::{Acceptor, ClientHello};

use super::hello::parse_hello;
use crate::preamble::{self, HasPreamble, Preamble};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

type Build = dyn FnOnce(Pipeline, ClientHello<'_>) -> Result<FinishedPipeline>;

/// Stands last in a pipeline, reads a client's TLS hello, and gives way to the stages that a closure
/// chooses by it. Those may relay the connection unopened, or begin with a
/// [`TlsHandler`](super::TlsHandler).
///
/// They get `channel_active`, and then every byte that the client has sent, as it came. A hello that
/// is malformed, cut off, late or over 64 KiB aborts the channel, as does an error from the closure.
///
/// ```
/// # use nioxide_channel::*;
/// # use nioxide_handlers::tls::SniRouter;
/// # fn relay_to(pipeline: Pipeline, _: &str) -> Pipeline { pipeline }
/// fn route(pipeline: Pipeline) -> Pipeline {
///     pipeline.inbound(SniRouter::new(|rest, hello| match hello.server_name() {
///         Some("mail.example.com") => Ok(relay_to(rest, "10.0.0.2:443")),
///         _ => Err(Error::other("no route for that name")),
///     }))
/// }
/// ```
#[must_use]
pub struct SniRouter {
    preamble: Preamble,
    acceptor: Box<Acceptor>,
    build: Option<Box<Build>>,
}

impl SniRouter {
    /// A handler that calls `build` with an empty pipeline and the hello, whose name is in lower
    /// case. Branches that end in different types join with [`Pipeline::finish`].
    pub fn new<P: IntoPipeline>(
        build: impl FnOnce(Pipeline, ClientHello<'_>) -> P + 'static,
    ) -> Self {
        let build = |pipeline, hello: ClientHello<'_>| build(pipeline, hello).into_pipeline();
        let preamble = Preamble::new(Some(DEFAULT_TIMEOUT));
        Self { preamble, acceptor: Box::default(), build: Some(Box::new(build)) }
    }

    /// Fails a connection whose hello takes longer, with [`ErrorKind::TimedOut`]. The default is 10 s.
    /// `None` waits for ever, and zero fails the channel with [`ErrorKind::InvalidInput`].
    pub fn timeout(self, limit: impl Into<Option<Duration>>) -> Self {
        Self { preamble: Preamble::new(limit.into()), ..self }
    }

    fn advance(&mut self, ctx: &mut Context<Self>, bytes: &[u8]) -> Result<()> {
        self.preamble.input().extend_from_slice(bytes);
        let Some(accepted) = parse_hello(&mut self.acceptor, bytes, |_alert| {})? else {
            return Ok(());
        };
        if let Some(build) = self.build.take() {
            ctx.edit().add_last(|rest| build(rest, accepted.client_hello())).apply()?;
        }
        self.preamble.succeed(ctx)
    }
}

impl HasPreamble for SniRouter {
    const NAME: &str = "the TLS hello";

    fn preamble(&mut self) -> &mut Preamble {
        &mut self.preamble
    }
}

impl InboundHandler for SniRouter {
    type In = Bytes;
    type Next = Bytes;
    type Out = Bytes;

    fn handler_added(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.preamble.handler_added(ctx);
        if ctx.channel().is_active() {
            self.preamble.begin(ctx);
        }
        Ok(())
    }

    fn channel_active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.preamble.channel_active(ctx);
        self.preamble.begin(ctx);
        Ok(())
    }

    fn channel_read(&mut self, ctx: &mut Context<Self>, bytes: Bytes) -> Result<()> {
        if self.preamble.has_succeeded() {
            ctx.fire_channel_read(bytes);
        } else if let Err(error) = self.advance(ctx, &bytes) {
            preamble::fail(ctx, error);
        }
        Ok(())
    }

    fn channel_read_complete(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.preamble.channel_read_complete(ctx);
        Ok(())
    }

    fn channel_eof(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        if self.preamble.has_succeeded() {
            ctx.fire_channel_eof();
        } else {
            let message = "the connection ended before its TLS hello did";
            preamble::fail(ctx, Error::new(ErrorKind::Decode, message));
        }
        Ok(())
    }

    fn exchange(&self) -> Exchange {
        if self.preamble.has_input() { Exchange::WaitingForPeer } else { Exchange::Idle }
    }

    /// rustls holds a second copy.
    fn held_bytes(&self) -> usize {
        2 * self.preamble.held_bytes()
    }

    fn channel_inactive(&mut self, ctx: &mut Context<Self>, reason: CloseReason) -> Result<()> {
        self.preamble.channel_inactive(ctx, reason);
        Ok(())
    }

    fn handler_removed(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.preamble.handler_removed(ctx);
        Ok(())
    }
}

impl fmt::Debug for SniRouter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SniRouter").finish_non_exhaustive()
    }
}
