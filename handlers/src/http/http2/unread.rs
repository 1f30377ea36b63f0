//! How much of the peer's bodies waits in h2 for its readers, which hyper does not expose.
//!
//! A frame counts until something proves that it has been read: a WINDOW_UPDATE, which h2 sends when
//! a third of the window is used, or the reuse of the buffer that it or a later frame was in.
//!
//! Each frame also takes a slot in a queue of h2's, which never shrinks. With small frames the slots
//! outweigh the bytes.

use std::collections::{BTreeMap, VecDeque};

use hyper::rt::ReadBufCursor;

use super::buffers::{BufferId, ReadBuffers, Span};
use super::frames::{HEADERS, Header, RST_STREAM};

/// About the most memory of a block of header fields, which is far more than its compressed size.
pub(super) const DECODED_BLOCK: usize = 256 << 10;
/// What a stream's entry here takes.
const ENTRY: usize = 192;
/// About what a slot takes, with its share of the queue's spare room.
const SLOT: usize = 384;
/// So many slots are part of every connection's fixed cost.
const USUAL_SLOTS: usize = 32;

#[derive(Clone, Copy, Debug)]
pub(in crate::http) enum Side {
    Server,
    /// The peer cannot open streams here, so the part of a window that may have been read does not
    /// count. Otherwise many long responses would fill the budget with bytes that are gone.
    Client {
        stream_window: u32,
    },
}

#[derive(Debug)]
pub(super) struct UnreadBodies {
    side: Side,
    /// The peer's streams without a body whose end has not been sent. Those that were reset stay.
    bodiless: usize,
    /// The streams that have a body to receive, until they close. A body that is kept longer is its
    /// owner's, and aborting the channel would not free it.
    streams: BTreeMap<u32, Stream>,
    last_opened: u32,
    buffers: ReadBuffers,
    most_frames: usize,
    /// The number of streams whose trailers have come.
    trailers: usize,
    /// The bytes that a client does not count.
    maybe_read: usize,
}

/// Its offsets count the body's bytes, without padding.
#[derive(Debug, Default)]
struct Stream {
    received: u64,
    read: u64,
    /// The sum of its WINDOW_UPDATEs.
    announced: u64,
    /// h2 announces padding as read at once.
    padding: u64,
    /// Each buffer with frames past `read`, and the offset at which the last of those ends.
    runs: VecDeque<(BufferId, u64)>,
    has_trailers: bool,
    is_receiving: bool,
    is_sending: bool,
}

impl UnreadBodies {
    pub(super) fn new(side: Side) -> Self {
        let (bodiless, streams, last_opened, most_frames, trailers, maybe_read) =
            Default::default();
        let buffers = ReadBuffers::new();
        Self { side, bodiless, streams, last_opened, buffers, most_frames, trailers, maybe_read }
    }

    /// At least as many as are open.
    pub(super) fn open_streams(&self) -> usize {
        self.streams.len().saturating_add(self.bodiless)
    }

    pub(super) fn bytes(&self) -> usize {
        let slots = self.most_frames.saturating_sub(USUAL_SLOTS) * SLOT;
        let streams = self.streams.len() * ENTRY + self.trailers * DECODED_BLOCK;
        self.buffers.bytes().saturating_sub(self.maybe_read) + slots + streams
    }

    pub(super) fn current_buffer(&self) -> Span {
        self.buffers.current()
    }

    /// Comes before each read into `room`, when h2 has `carried` bytes of an unfinished frame.
    #[inline]
    pub(super) fn begin_read(&mut self, room: &mut ReadBufCursor<'_>, carried: usize) {
        for run in self.buffers.begin_read(room, carried) {
            self.change(run.stream, |stream, _| stream.read = stream.read.max(run.end));
        }
    }

    #[inline]
    pub(super) fn end_read(&mut self, room: &ReadBufCursor<'_>) {
        self.buffers.end_read(room);
    }

    #[inline]
    pub(super) fn note_received(&mut self, header: Header) {
        let (id, is_server) = (header.stream(), matches!(self.side, Side::Server));
        match header.kind() {
            // A client's streams are odd. h2 may reset an even one, and then still takes lower ones.
            HEADERS if is_server && id > self.last_opened && id % 2 == 1 => {
                self.open(id, !header.ends_stream());
            }
            RST_STREAM => self.change(id, |stream, _| stream.reset()),
            kind if header.ends_stream() => self.change(id, |stream, _| {
                stream.has_trailers |= kind == HEADERS;
                stream.is_receiving = false;
            }),
            _ => {}
        }
    }

    /// Records a DATA frame that has become whole.
    pub(super) fn note_data(&mut self, header: Header, padding: u32) {
        let (id, len) = (header.stream(), header.payload_len().saturating_sub(padding));
        self.change(id, |stream, buffers| {
            stream.padding += u64::from(padding);
            // h2 drops an empty frame unless it ends the stream. That one keeps its buffer, and counts
            // as a byte so that it lies past all that has been read.
            if len > 0 || header.ends_stream() {
                stream.received += u64::from(len.max(1));
                let buffer = buffers.add_frame(id, stream.received);
                match stream.runs.back_mut() {
                    Some((last, end)) if *last == buffer => *end = stream.received,
                    _ => stream.runs.push_back((buffer, stream.received)),
                }
            }
        });
        self.most_frames = self.most_frames.max(self.buffers.frames());
    }

    #[inline]
    pub(super) fn note_sent(&mut self, header: Header) {
        let (id, is_server) = (header.stream(), matches!(self.side, Side::Server));
        match header.kind() {
            HEADERS if !is_server && id > self.last_opened => self.open(id, true),
            RST_STREAM => self.change(id, |stream, _| stream.reset()),
            _ if header.ends_stream() && self.streams.contains_key(&id) => {
                self.change(id, |stream, _| stream.is_sending = false);
            }
            _ if header.ends_stream() => self.bodiless = self.bodiless.saturating_sub(1),
            _ => {}
        }
    }

    pub(super) fn note_window_update(&mut self, id: u32, increment: u32) {
        self.change(id, |stream, _| {
            stream.announced += u64::from(increment);
            stream.read = stream.read.max(stream.announced.saturating_sub(stream.padding));
        });
    }

    fn open(&mut self, id: u32, is_receiving: bool) {
        self.last_opened = id;
        if is_receiving {
            let is_sending = matches!(self.side, Side::Server);
            self.streams.insert(id, Stream { is_receiving, is_sending, ..Stream::default() });
        } else {
            self.bodiless = self.bodiless.saturating_add(1);
        }
    }

    fn change(&mut self, id: u32, change: impl FnOnce(&mut Stream, &mut ReadBuffers)) {
        let Some(stream) = self.streams.get_mut(&id) else { return };
        self.maybe_read -= stream.maybe_read(self.side);
        self.trailers -= usize::from(stream.has_trailers);
        change(stream, &mut self.buffers);

        let is_open = stream.is_receiving || stream.is_sending;
        let read = if is_open { stream.read } else { stream.received };
        while let Some(&(buffer, _)) = stream.runs.front().filter(|(_, end)| *end <= read) {
            self.buffers.release(buffer, id, read);
            stream.runs.pop_front();
        }
        if is_open {
            self.maybe_read += stream.maybe_read(self.side);
            self.trailers += usize::from(stream.has_trailers);
        } else {
            self.streams.remove(&id);
        }
    }
}

impl Stream {
    fn reset(&mut self) {
        (self.is_receiving, self.is_sending) = (false, false);
    }

    fn maybe_read(&self, side: Side) -> usize {
        let Side::Client { stream_window } = side else { return 0 };
        self.received.saturating_sub(self.read).min(u64::from(stream_window / 3)) as usize
    }
}
