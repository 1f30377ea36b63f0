//! Watching an HTTP/2 connection's frames on their way to and from hyper.

mod buffers;
mod frames;
mod hpack;
mod table;
mod unread;

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use futures_io::AsyncBufRead;
use hyper::rt::ReadBufCursor;
use nioxide_channel::ByteStream;

pub(super) use self::frames::{Frames, PREFACE};
use self::frames::{Header, Token};
use self::hpack::Block;
use self::table::Table;
pub(super) use self::unread::Side;
use self::unread::UnreadBodies;

/// How much of a body h2 takes ahead of the channel. hyper's own limits are 400 KiB and 1 MiB.
pub(super) const SEND_BUFFER: usize = 128 << 10;

/// h2 reads for as long as there is input, so it is made to yield after this many frames.
const FRAMES_PER_TURN: u8 = 128;
/// A request is far more work than any other frame, and counts as this many.
const FRAMES_PER_HEAD: u8 = 4;

/// Counts the input that h2 holds, and keeps from it the frames that it would only warn about.
#[derive(Debug)]
pub(super) struct Wire {
    input: Frames,
    /// A header is passed on only once it is whole. This is the last one, and how much is to come.
    header: Header,
    header_due: usize,
    /// The padding of the DATA frame in progress, with the byte that gives its length.
    padding: u32,
    frames_in_turn: u8,
    output: Frames,
    /// The last four bytes of payload that were written for a WINDOW_UPDATE.
    increment: u32,
    unanswered_pings: u32,
    unread: UnreadBodies,
    block: Block,
    table: Table,
}

impl Wire {
    pub(super) fn new(side: Side) -> Self {
        let (input, output) = match side {
            Side::Server => (Frames::with_preface(), Frames::default()),
            Side::Client { .. } => (Frames::default(), Frames::with_preface()),
        };
        let (header, header_due, padding, increment, unanswered_pings) = Default::default();
        let unread = UnreadBodies::new(side);
        Self {
            input,
            header,
            header_due,
            padding,
            frames_in_turn: 0,
            output,
            increment,
            unanswered_pings,
            unread,
            block: Block::default(),
            table: Table::default(),
        }
    }

    #[inline]
    pub(super) fn held_bytes(&self) -> usize {
        // h2 decodes each whole frame of a block of header fields as it comes.
        let is_mid_block = self.header.is_continued()
            || self.header.is_continuation() && self.input.is_mid_payload();
        let fields = self.table.bytes() + usize::from(is_mid_block) * unread::DECODED_BLOCK;
        self.unread.bytes().saturating_add(fields)
    }

    /// At least as many as are open.
    #[inline]
    pub(super) fn open_streams(&self) -> usize {
        self.unread.open_streams()
    }

    /// Comes before each read. After a turn's worth of frames it is pending, and wakes `task`.
    #[inline]
    pub(super) fn poll_turn(&mut self, task: &Waker) -> Poll<()> {
        if self.frames_in_turn < FRAMES_PER_TURN {
            return Poll::Ready(());
        }
        self.frames_in_turn = 0;
        task.wake_by_ref();
        Poll::Pending
    }

    pub(super) fn poll_read(
        &mut self,
        stream: &mut ByteStream,
        cx: &mut Context<'_>,
        mut buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        let carried = match self.input.is_mid_payload() {
            true => Header::LEN - self.header_due + self.input.payload_taken() as usize,
            false => 0,
        };
        self.unread.begin_read(&mut buffer, carried);
        let polled = self.poll_fill(stream, cx, &mut buffer);
        self.unread.end_read(&buffer);
        polled
    }

    fn poll_fill(
        &mut self,
        stream: &mut ByteStream,
        cx: &mut Context<'_>,
        buffer: &mut ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        self.put_header(buffer);
        // An empty read would mean EOF, so part of a header is not enough.
        while room > 0 && buffer.remaining() == room {
            let Poll::Ready(bytes) = Pin::new(&mut *stream).poll_fill_buf(cx)? else {
                self.frames_in_turn = 0;
                return Poll::Pending;
            };
            match bytes.is_empty() {
                true if self.input.is_mid_header() => {
                    // h2 would take the kind `UnexpectedEof` for a clean end.
                    return Poll::Ready(Err(io::Error::other("the stream ended within a frame")));
                }
                true => break,
                false => {}
            }
            let len = self.put_frames(bytes, buffer);
            Pin::new(&mut *stream).consume(len);
        }
        Poll::Ready(Ok(()))
    }

    /// Returns how many of `bytes` it has taken.
    fn put_frames(&mut self, bytes: &[u8], buffer: &mut ReadBufCursor<'_>) -> usize {
        let mut rest = bytes;
        while buffer.remaining() > 0 {
            match self.input.next(&mut rest, buffer.remaining()) {
                Some(Token::Payload(payload)) => {
                    buffer.put_slice(payload);
                    if self.header.kind() == frames::DATA {
                        self.note_data(payload);
                    } else if self.header.has_fields() {
                        self.note_fields(payload);
                    }
                }
                Some(Token::Header(header)) => {
                    self.unread.note_received(header);
                    if header.has_fields() {
                        if header.is_continuation() {
                            self.table.begin_continuation(self.block.len());
                        }
                        self.block.begin_frame(header);
                    }
                    (self.header, self.header_due) = (self.screen(header), Header::LEN);
                    self.put_header(buffer);
                    let frames = if header.kind() == frames::HEADERS { FRAMES_PER_HEAD } else { 1 };
                    self.frames_in_turn = self.frames_in_turn.saturating_add(frames);
                    if self.frames_in_turn >= FRAMES_PER_TURN {
                        break;
                    }
                }
                None => break,
            }
        }
        bytes.len() - rest.len()
    }

    fn note_data(&mut self, payload: &[u8]) {
        if self.input.payload_taken() as usize == payload.len() {
            self.padding = if self.header.is_padded() { 1 + u32::from(payload[0]) } else { 0 };
        }
        if !self.input.is_mid_payload() {
            self.unread.note_data(self.header, self.padding);
        }
    }

    fn note_fields(&mut self, mut payload: &[u8]) {
        while let Some(field) = self.block.next_literal(self.header, &mut payload) {
            self.table.note_literal(field);
        }
        if !self.input.is_mid_payload() {
            let buffer = self.unread.current_buffer();
            match self.header.is_continuation() {
                true => self.table.end_continuation(buffer, self.block.len()),
                false => self.table.end_frame(buffer, 0),
            }
        }
    }

    #[inline]
    fn put_header(&mut self, buffer: &mut ReadBufCursor<'_>) {
        let len = self.header_due.min(buffer.remaining());
        if len > 0 {
            buffer.put_slice(&self.header.bytes()[Header::LEN - self.header_due..][..len]);
            self.header_due -= len;
            if self.header_due == 0
                && self.header.kind() == frames::DATA
                && !self.input.is_mid_payload()
            {
                self.unread.note_data(self.header, 0);
            }
        }
    }

    /// h2 ignores the acknowledgement of a PING that it never sent, but logs a warning for each. It
    /// ignores a frame of an unknown type in silence.
    ///
    /// A PUSH_PROMISE and an empty field name should end the connection. But h2 goes on if the first is
    /// also malformed, or the second's block continues, and its table then gets fields that we miss.
    fn screen(&mut self, header: Header) -> Header {
        match header.kind() {
            frames::PING if header.is_ping_ack() => match self.unanswered_pings.checked_sub(1) {
                Some(left) => self.unanswered_pings = left,
                None => return header.of_unknown_kind(),
            },
            frames::PUSH_PROMISE => return header.without_stream(),
            frames::CONTINUATION if self.table.has_met_empty_name() => {
                return header.without_stream();
            }
            _ => {}
        }
        header
    }

    /// Records that the channel has taken the first `len` bytes of `slices`.
    pub(super) fn note_write(&mut self, slices: &[IoSlice<'_>], mut len: usize) {
        for slice in slices {
            let mut rest = &slice[..slice.len().min(len)];
            len -= rest.len();
            while let Some(token) = self.output.next(&mut rest, usize::MAX) {
                self.note_sent(token);
            }
        }
    }

    #[inline]
    fn note_sent(&mut self, token: Token<'_>) {
        let header = self.output.header();
        match token {
            Token::Header(_) if header.kind() == frames::PING => {
                self.unanswered_pings += u32::from(!header.is_ping_ack());
            }
            Token::Header(_) => self.unread.note_sent(header),
            Token::Payload(bytes) if header.kind() == frames::WINDOW_UPDATE => {
                for &byte in bytes {
                    self.increment = self.increment << 8 | u32::from(byte);
                }
                if !self.output.is_mid_payload() {
                    self.unread.note_window_update(header.stream(), self.increment);
                }
            }
            Token::Payload(_) => {}
        }
    }
}
