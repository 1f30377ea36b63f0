//! hyper's I/O traits.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_io::{AsyncBufRead, AsyncWrite};
use hyper::rt::{Read, ReadBufCursor, Write};
use nioxide_channel::{ByteStream, Channel};

use super::driven::Driven;
use super::failed_write::FailedWrites;
use super::gauge::HttpClientGauge;
use super::http2::{Side, Wire};
use super::read_buffer::ReadBuffer;
use super::upload::UploadGuard;

/// hyper doubles its buffer whenever a read fills it, and a client's stays that large while idle.
const MAX_HTTP1_CLIENT_READ: usize = 32 << 10;

/// A [`ByteStream`] with hyper's I/O traits. It is `Send`, and works on any runtime.
///
/// A flush does not wait: the channel sends what was written in any case, and merges the responses
/// of one read burst into one system call.
#[derive(Debug)]
pub struct HyperIo {
    /// This field comes first, so that it is dropped before the stream closes the channel.
    role: Role,
    stream: ByteStream,
}

#[derive(Debug)]
enum Role {
    Plain,
    Server(Driven),
    Http1Client(Box<UploadGuard>, Option<Box<FailedWrites>>, ReadBuffer, HttpClientGauge),
    Http2Client(Box<Wire>, HttpClientGauge),
}

impl Role {
    /// `Ok` if the write that met `error` is to pass for a success. A client would drop the responses
    /// that it has yet to read, and meets the failure behind those.
    #[cold]
    fn poll_excuse(&mut self, cx: &mut Context<'_>, error: io::Error) -> Poll<io::Result<()>> {
        match self {
            Self::Http2Client(..) => Poll::Ready(Ok(())),
            Self::Http1Client(guard, failed, ..) if guard.is_connection(cx) => {
                failed.get_or_insert_default().poll_excuse(cx, error)
            }
            Self::Http1Client(..) | Self::Server(_) | Self::Plain => Poll::Ready(Err(error)),
        }
    }
}

impl HyperIo {
    /// Wraps `stream`.
    pub fn new(stream: ByteStream) -> Self {
        Self { role: Role::Plain, stream }
    }

    /// The stream, with all that hyper has not read.
    pub fn into_inner(self) -> ByteStream {
        self.stream
    }

    pub(super) fn driven(stream: ByteStream, driven: Driven) -> Self {
        Self { role: Role::Server(driven), stream }
    }

    pub(super) fn of_http1_client(stream: ByteStream, channel: Channel) -> Self {
        let gauge = HttpClientGauge::added_to(&channel);
        let guard = Box::new(UploadGuard::new(channel));
        Self { role: Role::Http1Client(guard, None, ReadBuffer::default(), gauge), stream }
    }

    pub(super) fn of_http2_client(stream: ByteStream, channel: &Channel, side: Side) -> Self {
        let gauge = HttpClientGauge::added_to(channel);
        Self { role: Role::Http2Client(Box::new(Wire::new(side)), gauge), stream }
    }
}

impl Read for HyperIo {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { role, stream } = self.get_mut();
        let mut room = buffer.remaining();
        match role {
            Role::Server(driven) if driven.is_connection(cx) => {
                return driven.poll_read(stream, buffer);
            }
            Role::Http2Client(wire, gauge) => {
                ready!(wire.poll_turn(cx.waker()));
                let polled = wire.poll_read(stream, cx, buffer);
                gauge.set(wire.held_bytes());
                return polled;
            }
            Role::Http1Client(guard, _, read_buffer, gauge) if guard.is_connection(cx) => {
                read_buffer.note_room(room);
                gauge.set(read_buffer.held_bytes());
                room = room.min(MAX_HTTP1_CLIENT_READ);
            }
            Role::Http1Client(.., gauge) => gauge.set(0),
            Role::Server(_) | Role::Plain => {}
        }
        let unread = ready!(Pin::new(&mut *stream).poll_fill_buf(cx))?;
        let len = unread.len().min(room);
        buffer.put_slice(&unread[..len]);
        Pin::new(stream).consume(len);
        Poll::Ready(Ok(()))
    }
}

impl Write for HyperIo {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    #[inline]
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let len = match ready!(Pin::new(&mut self.stream).poll_write_vectored(cx, slices)) {
            Ok(len) => len,
            Err(error) => {
                ready!(self.role.poll_excuse(cx, error))?;
                slices.iter().map(|it| it.len()).sum()
            }
        };
        match &mut self.role {
            Role::Plain => {}
            Role::Server(driven) => driven.note_write(slices, len),
            Role::Http1Client(guard, ..) => guard.note_write(cx, slices, len),
            Role::Http2Client(wire, gauge) => {
                wire.note_write(slices, len);
                gauge.set(wire.held_bytes());
            }
        }
        Poll::Ready(Ok(len))
    }

    /// Without vectored writes, hyper copies each body, however large, into a buffer that it keeps.
    fn is_write_vectored(&self) -> bool {
        true
    }

    #[inline]
    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { role, stream } = self.get_mut();
        if let Role::Server(driven) = role
            && driven.is_connection(cx)
        {
            driven.note_flush(stream);
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match &mut self.role {
            // The handler closes the channel next.
            Role::Server(driven) if driven.is_connection(cx) => return Poll::Ready(Ok(())),
            Role::Http1Client(guard, ..) => guard.note_shutdown(cx),
            Role::Server(_) | Role::Http2Client(..) | Role::Plain => {}
        }
        Pin::new(&mut self.stream).poll_close(cx)
    }
}
