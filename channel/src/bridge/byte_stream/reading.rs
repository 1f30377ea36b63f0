//! A byte stream's input.

use std::io;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};

use super::ByteStream;
use super::traits::into_io_error;

impl ByteStream {
    /// The next unread bytes, of which there are none only at the peer's EOF.
    #[inline]
    pub(super) fn poll_unread(&mut self, cx: &Context<'_>) -> Poll<io::Result<&[u8]>> {
        if self.chunk.is_empty() {
            let popped = self.shared.lock().inbox.poll_pop(cx);
            let (chunk, _ended_pause) = ready!(popped).map_err(into_io_error)?;
            self.chunk = chunk;
        }
        Poll::Ready(Ok(&self.chunk))
    }

    #[inline]
    pub(super) fn mark_read(&mut self, len: usize) {
        if len < self.chunk.len() {
            self.chunk.advance(len);
        } else {
            // An empty view would keep its block from the pool.
            self.chunk = Bytes::new();
        }
    }

    /// Gives `put` at most `room` bytes, and says how many.
    #[inline]
    pub(super) fn poll_read_into(
        &mut self,
        cx: &Context<'_>,
        room: usize,
        put: impl FnOnce(&[u8]),
    ) -> Poll<io::Result<usize>> {
        if room == 0 {
            return Poll::Ready(Ok(0));
        }
        let unread = ready!(self.poll_unread(cx))?;
        let len = unread.len().min(room);
        put(&unread[..len]);
        self.mark_read(len);
        Poll::Ready(Ok(len))
    }
}
