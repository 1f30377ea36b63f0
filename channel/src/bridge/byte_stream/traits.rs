//! The I/O traits of `futures-io` and of Tokio.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use nioxide_event_loop::{Error, ErrorKind};

use super::ByteStream;

type IoPoll<T> = Poll<io::Result<T>>;

impl futures_io::AsyncRead for ByteStream {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut [u8]) -> IoPoll<usize> {
        let room = buffer.len();
        self.get_mut().poll_read_into(cx, room, |it| buffer[..it.len()].copy_from_slice(it))
    }
}

#[cfg(feature = "tokio")]
impl tokio::io::AsyncRead for ByteStream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut tokio::io::ReadBuf<'_>,
    ) -> IoPoll<()> {
        self.get_mut()
            .poll_read_into(cx, buffer.remaining(), |it| buffer.put_slice(it))
            .map_ok(drop)
    }
}

/// The two families agree on these traits but for a name and a method.
macro_rules! buffered_reads_and_writes {
    ($buf_read:path, $write:path, $close:ident, $($more:tt)*) => {
        impl $buf_read for ByteStream {
            #[inline]
            fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> IoPoll<&[u8]> {
                self.get_mut().poll_unread(cx)
            }

            #[inline]
            fn consume(self: Pin<&mut Self>, len: usize) {
                self.get_mut().mark_read(len);
            }
        }

        impl $write for ByteStream {
            fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> IoPoll<usize> {
                self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
            }

            fn poll_write_vectored(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                slices: &[IoSlice<'_>],
            ) -> IoPoll<usize> {
                self.get_mut().poll_send(cx, slices).map_err(into_io_error)
            }

            fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> IoPoll<()> {
                self.get_mut().poll_sent(cx).map_err(into_io_error)
            }

            fn $close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> IoPoll<()> {
                self.get_mut().poll_shut_down(cx).map_err(into_io_error)
            }

            $($more)*
        }
    };
}

buffered_reads_and_writes!(futures_io::AsyncBufRead, futures_io::AsyncWrite, poll_close,);

#[cfg(feature = "tokio")]
buffered_reads_and_writes!(
    tokio::io::AsyncBufRead,
    tokio::io::AsyncWrite,
    poll_shutdown,
    fn is_write_vectored(&self) -> bool {
        true
    }
);

/// Has the kind that a socket would have reported, and `error` inside.
#[cold]
pub(super) fn into_io_error(error: Error) -> io::Error {
    let kind = match (error.downcast_ref::<io::Error>(), error.kind()) {
        (Some(cause), _) => cause.kind(),
        (None, ErrorKind::TimedOut | ErrorKind::WriteStalled) => io::ErrorKind::TimedOut,
        (None, ErrorKind::Decode) => io::ErrorKind::InvalidData,
        (None, ErrorKind::Closed) => io::ErrorKind::BrokenPipe,
        (None, _) => io::ErrorKind::ConnectionAborted,
    };
    io::Error::new(kind, error)
}
