//! The stream of a served connection, which its handler polls after every input.

use std::io::IoSlice;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::task::{Context, Poll, Waker};
use std::{error, fmt, io, mem};

use futures_io::AsyncBufRead;
use hyper::rt::ReadBufCursor;
use nioxide_channel::ByteStream;

use super::framing::Ends;
use super::http2::Wire;
use super::read_buffer::ReadBuffer;

/// What the connection's driver and its stream know of the latest poll. Only the loop touches it;
/// it is atomic because an upgrade needs a stream that is `Send`.
#[derive(Debug, Default)]
pub(super) struct LatestPoll {
    /// Whether its last read found nothing.
    awaits_input: AtomicBool,
    /// Whether it has flushed since its last read.
    has_flushed: AtomicBool,
    /// Whether it has used up its turn. h2 would otherwise read on after each stream that it accepts.
    has_yielded: AtomicBool,
    body_end: AtomicU64,
    request_end: AtomicU64,
    held_input: AtomicUsize,
    open_streams: AtomicUsize,
}

impl LatestPoll {
    #[inline]
    pub(super) fn begin(&self, http1_ends: Ends) {
        // hyper reads again in each poll for as long as it wants input.
        self.awaits_input.store(false, Relaxed);
        self.has_flushed.store(false, Relaxed);
        self.has_yielded.store(false, Relaxed);
        self.body_end.store(http1_ends.body, Relaxed);
        self.request_end.store(http1_ends.request, Relaxed);
    }

    /// The memory of the input that hyper has read, and still holds.
    #[inline]
    pub(super) fn held_input(&self) -> usize {
        self.held_input.load(Relaxed)
    }

    /// At least as many HTTP/2 streams as are open.
    pub(super) fn open_streams(&self) -> usize {
        self.open_streams.load(Relaxed)
    }

    pub(super) fn awaits_input(&self) -> bool {
        self.awaits_input.load(Relaxed)
    }

    #[inline]
    fn note_wire(&self, wire: &Wire) {
        self.held_input.store(wire.held_bytes(), Relaxed);
        self.open_streams.store(wire.open_streams(), Relaxed);
    }
}

#[derive(Debug)]
pub(super) struct Driven {
    waker: Waker,
    latest_poll: Arc<LatestPoll>,
    has_written_since_flush: bool,
    reader: Reader,
}

#[derive(Debug)]
enum Reader {
    Http1(Http1Reader),
    Http2(Box<Wire>),
}

#[derive(Debug, Default)]
struct Http1Reader {
    bytes_read: u64,
    /// Where the last read has left off, until the next is tried.
    position: Position,
    buffer: ReadBuffer,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Position {
    #[default]
    Elsewhere,
    /// At the end of a request that has no body.
    RequestEnd,
    BodyEnd,
}

impl Driven {
    /// Only an HTTP/2 connection has a `wire`.
    pub(super) fn new(waker: Waker, latest_poll: Arc<LatestPoll>, wire: Option<Box<Wire>>) -> Self {
        let reader = wire.map_or_else(|| Reader::Http1(Http1Reader::default()), Reader::Http2);
        Self { waker, latest_poll, has_written_since_flush: false, reader }
    }

    /// Whether the connection is polling, and not the task that has the stream after an upgrade.
    #[inline]
    pub(super) fn is_connection(&self, cx: &Context<'_>) -> bool {
        self.waker.will_wake(cx.waker())
    }

    #[inline]
    pub(super) fn poll_read(
        &mut self,
        stream: &mut ByteStream,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        let poll = &*self.latest_poll;
        // A wake-up would only queue a second poll behind the handler's.
        let cx = &mut Context::from_waker(Waker::noop());
        let polled = match &mut self.reader {
            Reader::Http1(reader) => {
                let polled = reader.poll_read(poll, stream, cx, buffer);
                poll.held_input.store(reader.buffer.held_bytes(), Relaxed);
                polled
            }
            Reader::Http2(wire) => {
                if poll.has_yielded.load(Relaxed) || wire.poll_turn(&self.waker).is_pending() {
                    poll.has_yielded.store(true, Relaxed);
                    return Poll::Pending;
                }
                let polled = wire.poll_read(stream, cx, buffer);
                poll.note_wire(wire);
                polled
            }
        };
        poll.has_flushed.store(false, Relaxed);
        poll.awaits_input.store(polled.is_pending(), Relaxed);
        polled
    }

    /// Records that the channel has taken the first `len` bytes of `slices`.
    #[inline]
    pub(super) fn note_write(&mut self, slices: &[IoSlice<'_>], len: usize) {
        self.has_written_since_flush = true;
        if let Reader::Http2(wire) = &mut self.reader {
            wire.note_write(slices, len);
            self.latest_poll.note_wire(wire);
        }
    }

    #[inline]
    pub(super) fn note_flush(&mut self, stream: &mut ByteStream) {
        self.latest_poll.has_flushed.store(true, Relaxed);
        if mem::take(&mut self.has_written_since_flush) && self.latest_poll.awaits_input() {
            // HTTP/2 writes after its last read. Without another read, the stream would take that
            // write for a request that the peer has yet to answer.
            _ = Pin::new(stream).poll_fill_buf(&mut Context::from_waker(Waker::noop()));
        }
    }
}

impl Http1Reader {
    #[inline]
    fn poll_read(
        &mut self,
        poll: &LatestPoll,
        stream: &mut ByteStream,
        cx: &mut Context<'_>,
        mut buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        self.buffer.note_room(buffer.remaining());
        // hyper reads past a request as soon as both it and its response have ended. If the response
        // was the later one, that is right after its flush.
        let position = mem::take(&mut self.position);
        if position == Position::BodyEnd && !poll.has_flushed.load(Relaxed) {
            return self.restart();
        }
        let unread = match Pin::new(&mut *stream).poll_fill_buf(cx)? {
            Poll::Ready(unread) => unread,
            Poll::Pending if position != Position::Elsewhere && self.buffer.has_grown() => {
                return self.restart();
            }
            Poll::Pending => return Poll::Pending,
        };

        let mut len = unread.len().min(buffer.remaining());
        let to_body_end = poll.body_end.load(Relaxed).saturating_sub(self.bytes_read);
        if (1..=len as u64).contains(&to_body_end) {
            // With more in its buffer, hyper would not make that read.
            len = to_body_end as usize;
            self.position = Position::BodyEnd;
        } else if self.bytes_read + len as u64 == poll.request_end.load(Relaxed) {
            self.position = Position::RequestEnd;
        }
        buffer.put_slice(&unread[..len]);
        Pin::new(stream).consume(len);
        self.bytes_read += len as u64;
        Poll::Ready(Ok(()))
    }

    #[cold]
    fn restart(&mut self) -> Poll<io::Result<()>> {
        self.buffer = ReadBuffer::default();
        Poll::Ready(Err(io::Error::other(Restart)))
    }
}

/// Fails the read that follows an HTTP/1 request. The server then goes on with a new connection of
/// hyper's.
#[derive(Debug)]
pub(super) struct Restart;

impl Restart {
    pub(super) fn is_cause_of(error: &hyper::Error) -> bool {
        let source = error::Error::source(error).and_then(|it| it.downcast_ref::<io::Error>());
        source.and_then(io::Error::get_ref).is_some_and(|it| it.is::<Self>())
    }
}

impl fmt::Display for Restart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the request has ended")
    }
}

impl error::Error for Restart {}
