//! The side of a byte stream that sits in the pipeline.

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use nioxide_event_loop::{Error, ErrorKind, Result};

use crate::bridge::shared::Shared;
use crate::handle::{Channel, CloseReason};
use crate::pipeline::{Context, Exchange, InboundHandler};

/// What a chunk counts besides its length: its place in the queue, and the smallest block.
const CHUNK_OVERHEAD: usize = 96;

/// Ends a pipeline in a [`ByteStream`](super::ByteStream).
///
/// If an edit removes it, the stream fails after what it has received, and no longer owns the
/// channel.
#[must_use = "the stream fails unless its handler joins a pipeline"]
pub struct ByteStreamHandler {
    shared: Arc<Shared<Bytes, Bytes>>,
    /// There from the moment it is active.
    channel: Option<Channel>,
}

impl ByteStreamHandler {
    pub(super) fn new(shared: Arc<Shared<Bytes, Bytes>>) -> Self {
        Self { shared, channel: None }
    }

    fn attach(&mut self, ctx: &mut Context<Self>) {
        self.channel = Some(ctx.channel().clone());
        if !self.shared.attach(ctx.writer()) {
            ctx.close();
        }
    }

    fn detach(&self, cause: impl FnOnce() -> Error) {
        if !self.shared.is_detached() {
            let cause = cause();
            self.shared.detach(Err(cause.clone()), cause);
        }
    }
}

impl InboundHandler for ByteStreamHandler {
    type In = Bytes;
    type Next = Infallible;
    type Out = Bytes;

    fn handler_added(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        if ctx.channel().is_input_shutdown() {
            self.channel_eof(ctx)?;
        }
        if ctx.channel().may_start_when_added() {
            self.attach(ctx);
        }
        if ctx.channel().is_draining() {
            self.shared.note_drain();
        }
        Ok(())
    }

    fn channel_active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.attach(ctx);
        ctx.fire_channel_active();
        Ok(())
    }

    #[inline]
    fn channel_read(&mut self, ctx: &mut Context<Self>, chunk: Bytes) -> Result<()> {
        if !chunk.is_empty() {
            let size = chunk.len() + CHUNK_OVERHEAD;
            self.shared.push(chunk, size, usize::MAX, ctx.channel());
        }
        Ok(())
    }

    fn channel_read_complete(&mut self, _: &mut Context<Self>) -> Result<()> {
        Ok(())
    }

    /// Keeps the event, so that the output stays open.
    fn channel_eof(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        // An earlier stage may have found the stream cut short, and said so first.
        self.shared.end(match ctx.channel().close_reason() {
            Some(CloseReason::Error(error)) => Err(error),
            _ => Ok(()),
        });
        Ok(())
    }

    /// Keeps the event, so that the stream's owner can finish.
    fn channel_drain(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.shared.note_drain();
        Ok(())
    }

    fn exchange(&self) -> Exchange {
        self.channel.as_ref().map_or(Exchange::Idle, |channel| self.shared.exchange(channel))
    }

    fn held_bytes(&self) -> usize {
        self.shared.unread_bytes()
    }

    fn discard_held_input(&mut self) -> bool {
        self.shared.discard_unread()
    }

    fn handler_removed(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        let reason = ctx.channel().close_reason();
        self.detach(|| match reason {
            Some(CloseReason::Error(error)) => error,
            Some(reason) => Error::new(ErrorKind::Closed, format!("the channel ended: {reason}")),
            None => Error::new(ErrorKind::Pipeline, "the stream's handler has left the pipeline"),
        });
        Ok(())
    }
}

impl Drop for ByteStreamHandler {
    fn drop(&mut self) {
        self.detach(|| Error::new(ErrorKind::Closed, "the stream's handler was dropped"));
    }
}

impl fmt::Debug for ByteStreamHandler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ByteStreamHandler").finish_non_exhaustive()
    }
}
