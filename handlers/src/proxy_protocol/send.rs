//! The stage that begins a connection with a header.

use std::mem;

use nioxide_channel::{Bytes, ChannelPromise, DuplexContext, DuplexHandler, Result};

use super::{ProxyHeader, v1, v2};

type Context<'a> = DuplexContext<'a, SendProxyHeader>;

/// Sends a PROXY header as soon as the channel has connected, ahead of all that the later stages
/// write, and then leaves the pipeline. It stands in front of TLS, and behind a tunnel.
///
/// A header describes one client, so its connection must not be reused for another.
#[derive(Clone, Debug)]
#[must_use]
pub struct SendProxyHeader {
    encoded: Bytes,
}

impl SendProxyHeader {
    /// Sends `header` as text. That has no TLVs, and gives addresses other than IP as `UNKNOWN`.
    pub fn v1(header: &ProxyHeader) -> Self {
        Self { encoded: v1::encode(header).into() }
    }

    /// Sends `header` in the binary form. One without addresses has the command `LOCAL`.
    pub fn v2(header: &ProxyHeader) -> Self {
        Self { encoded: v2::encode(header).into() }
    }
}

impl DuplexHandler for SendProxyHeader {
    type In = Bytes;
    type Next = Bytes;
    type Write = Bytes;
    type Out = Bytes;
    const LEAVES_BYTES_UNCHANGED: bool = true;
    const IGNORES_FLUSH_AND_READ: bool = true;

    /// The header is queued now, so that no write or shutdown can get ahead of it.
    fn handler_added(&mut self, ctx: &mut Context) -> Result<()> {
        // A channel that has closed already has reported why.
        _ = ctx.write(mem::take(&mut self.encoded));
        if ctx.channel().is_active() {
            ctx.flush();
        }
        Ok(())
    }

    fn channel_active(&mut self, ctx: &mut Context) -> Result<()> {
        ctx.flush();
        ctx.fire_channel_active();
        if ctx.channel().is_open() { ctx.remove_self() } else { Ok(()) }
    }

    fn channel_read(&mut self, ctx: &mut Context, bytes: Bytes) -> Result<()> {
        ctx.fire_channel_read(bytes);
        Ok(())
    }

    fn write(&mut self, ctx: &mut Context, bytes: Bytes, promise: ChannelPromise) -> Result<()> {
        ctx.forward_write(bytes, promise);
        Ok(())
    }
}
