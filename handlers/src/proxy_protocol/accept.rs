//! The stage that requires a header.

use std::fmt;
use std::time::Duration;

use nioxide_channel::bytes::Buf;
use nioxide_channel::{
    Address, AttributeKey, Bytes, ChannelPromise, CloseReason, DuplexContext, DuplexHandler, Error,
    ErrorKind, Exchange, FinishedPipeline, IntoPipeline, Pipeline, Result,
};

use super::{ProxyHeader, v1, v2};
use crate::preamble::{self, HasPreamble, Preamble};

/// The header that a channel has accepted, if its handler [keeps](AcceptProxyHeader::keep_header) it.
pub const PROXY_HEADER: AttributeKey<ProxyHeader> = AttributeKey::new("PROXY header");

/// The address of the proxy that sent the header, if the handler [keeps](AcceptProxyHeader::keep_header) it.
pub const PROXY_PEER: AttributeKey<Address> = AttributeKey::new("PROXY peer");

/// Long enough for a retransmission, and shorter than that of a TLS handshake, which runs meanwhile.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

type Build = dyn FnOnce(Pipeline) -> Result<FinishedPipeline>;
type Context<'a> = DuplexContext<'a, AcceptProxyHeader>;

/// Requires a PROXY header of either version, and makes its addresses those of the channel.
///
/// **Anyone who can connect can claim any address**, so only your proxies must be able to reach
/// the listener. A connection without a header is refused, and never taken for a direct client.
///
/// The later stages get `channel_active` after the header, and the channel is not
/// [ready](nioxide_channel::Channel::ready) before. From then on `peer_addr`, `local_addr` and the
/// log show the header's addresses; an initializer and `handler_added` still see the socket's,
/// unless they come through [`then`](Self::then). A header without addresses, such as that of a health check, changes nothing.
///
/// The header is read even with auto-read off or during a later stage's pause, and the payload waits.
///
/// A header that is malformed, cut off or late aborts the channel. The later stages then get the
/// error, and neither `channel_active` nor `channel_inactive`. A header takes at most 107 bytes in
/// version 1, and 64 KiB in version 2. Its checksum, if it has one and has addresses, must be right.
#[must_use]
pub struct AcceptProxyHeader {
    preamble: Preamble,
    keeps_header: bool,
    rest: Option<Box<Build>>,
}

impl AcceptProxyHeader {
    /// A handler with the default timeout.
    pub fn new() -> Self {
        Self { preamble: Preamble::new(Some(DEFAULT_TIMEOUT)), keeps_header: false, rest: None }
    }

    /// Fails a connection whose header takes longer, with [`ErrorKind::TimedOut`]. The default is 5 s.
    /// `None` waits for ever, and zero fails the channel with [`ErrorKind::InvalidInput`].
    pub fn timeout(self, limit: impl Into<Option<Duration>>) -> Self {
        Self { preamble: Preamble::new(limit.into()), ..self }
    }

    /// Sets the attributes [`PROXY_HEADER`], with the header's TLVs, and [`PROXY_PEER`]. They take up
    /// to 64 KiB until you remove them, which no budget counts.
    pub fn keep_header(self) -> Self {
        Self { keeps_header: true, ..self }
    }

    /// Builds the rest of the pipeline only after the header, in this handler's place. It is for an
    /// initializer that looks at the peer's address. An error from `build` aborts the channel.
    pub fn then<P: IntoPipeline>(self, build: impl FnOnce(Pipeline) -> P + 'static) -> Self {
        Self { rest: Some(Box::new(|pipeline| build(pipeline).into_pipeline())), ..self }
    }

    fn advance(&mut self, ctx: &mut Context) -> Result<()> {
        let Some((header, len)) = decode(self.preamble.input())? else { return Ok(()) };
        self.preamble.input().advance(len);
        let proxy = ctx.channel().peer_addr();
        if let Some((source, destination)) = header.source().zip(header.destination()) {
            ctx.override_addresses(destination.clone(), source.clone())?;
        }
        if self.keeps_header {
            ctx.channel().set_attr(PROXY_HEADER, header);
            if let Some(proxy) = proxy {
                ctx.channel().set_attr(PROXY_PEER, proxy);
            }
        }
        match self.rest.take() {
            Some(build) => self.preamble.succeed_with(ctx, |ctx| ctx.replace_self(build)),
            None => self.preamble.succeed(ctx),
        }
    }
}

impl Default for AcceptProxyHeader {
    fn default() -> Self {
        Self::new()
    }
}

impl HasPreamble for AcceptProxyHeader {
    const NAME: &str = "the PROXY header";

    fn preamble(&mut self) -> &mut Preamble {
        &mut self.preamble
    }
}

impl DuplexHandler for AcceptProxyHeader {
    type In = Bytes;
    type Next = Bytes;
    type Write = Bytes;
    type Out = Bytes;
    const LEAVES_BYTES_UNCHANGED: bool = true;

    fn handler_added(&mut self, ctx: &mut Context) -> Result<()> {
        self.preamble.handler_added(ctx);
        if ctx.channel().is_active() {
            self.preamble.begin(ctx);
        }
        Ok(())
    }

    fn channel_active(&mut self, ctx: &mut Context) -> Result<()> {
        self.preamble.channel_active(ctx);
        self.preamble.begin(ctx);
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
            preamble::fail(ctx, error);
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
            let message = "the connection ended before its PROXY header did";
            preamble::fail(ctx, Error::new(ErrorKind::Decode, message));
        }
        Ok(())
    }

    fn exchange(&self) -> Exchange {
        if self.preamble.has_input() { Exchange::WaitingForPeer } else { Exchange::Idle }
    }

    fn held_bytes(&self) -> usize {
        self.preamble.held_bytes()
    }

    fn write(&mut self, ctx: &mut Context, bytes: Bytes, promise: ChannelPromise) -> Result<()> {
        ctx.forward_write(bytes, promise);
        Ok(())
    }

    fn channel_inactive(&mut self, ctx: &mut Context, reason: CloseReason) -> Result<()> {
        self.preamble.channel_inactive(ctx, reason);
        Ok(())
    }

    fn handler_removed(&mut self, ctx: &mut Context) -> Result<()> {
        self.preamble.handler_removed(ctx);
        Ok(())
    }
}

impl fmt::Debug for AcceptProxyHeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AcceptProxyHeader").finish_non_exhaustive()
    }
}

/// Refuses other input at its first byte that fits neither signature.
fn decode(input: &[u8]) -> Result<Option<(ProxyHeader, usize)>> {
    let fits = |signature: &[u8]| input.iter().zip(signature).all(|(got, wanted)| got == wanted);
    if fits(v2::SIGNATURE) {
        v2::decode(input)
    } else if fits(v1::SIGNATURE) {
        v1::decode(input)
    } else {
        Err(Error::new(ErrorKind::Decode, "the connection does not begin with a PROXY header"))
    }
}
