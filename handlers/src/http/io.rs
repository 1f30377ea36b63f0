//! hyper's I/O traits.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Waker, ready};

use futures_io::{AsyncBufRead, AsyncWrite};
use hyper::rt::{Read, ReadBufCursor, Write};
use nioxide_channel::ByteStream;

/// A [`ByteStream`] with hyper's I/O traits. It is `Send`, and works on any runtime.
///
/// A flush does not wait: the channel sends what was written in any case, and merges the responses
/// of one read burst into one system call.
#[derive(Debug)]
pub struct HyperIo {
    stream: ByteStream,
    driven: Option<Driven>,
}

/// Marks the stream of a connection that its handler polls after every input.
#[derive(Debug)]
pub(super) struct Driven {
    /// Tells the connection from whoever has the stream after an upgrade.
    pub(super) waker: Waker,
    /// Whether the connection's last read found nothing. Only its loop touches this; it is atomic
    /// because an upgrade needs a stream that is `Send`.
    pub(super) awaits_input: Arc<AtomicBool>,
}

impl HyperIo {
    /// Wraps `stream`.
    pub fn new(stream: ByteStream) -> Self {
        Self { stream, driven: None }
    }

    /// The stream, with all that hyper has not read.
    pub fn into_inner(self) -> ByteStream {
        self.stream
    }

    pub(super) fn driven(stream: ByteStream, driven: Driven) -> Self {
        Self { stream, driven: Some(driven) }
    }
}

impl Read for HyperIo {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { stream, driven } = self.get_mut();
        let unread = match driven {
            Some(driven) if driven.waker.will_wake(cx.waker()) => {
                // A wake-up would only queue a second poll behind the handler's.
                let cx = &mut Context::from_waker(Waker::noop());
                let unread = Pin::new(&mut *stream).poll_fill_buf(cx);
                driven.awaits_input.store(unread.is_pending(), Ordering::Relaxed);
                unread
            }
            _ => Pin::new(&mut *stream).poll_fill_buf(cx),
        };
        let unread = ready!(unread)?;
        let len = unread.len().min(buffer.remaining());
        buffer.put_slice(&unread[..len]);
        Pin::new(stream).consume(len);
        Poll::Ready(Ok(()))
    }
}

impl Write for HyperIo {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    #[inline]
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    /// Otherwise hyper copies each body, however large, into a buffer that it then keeps.
    fn is_write_vectored(&self) -> bool {
        true
    }

    #[inline]
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match &self.driven {
            // The handler drops the stream next, which closes the channel.
            Some(driven) if driven.waker.will_wake(cx.waker()) => Poll::Ready(Ok(())),
            _ => Pin::new(&mut self.stream).poll_close(cx),
        }
    }
}
