//! Which of h2's read buffers are kept alive by DATA frames, which h2 does not expose.
//!
//! A frame that waits for its reader is a slice of the buffer that it was read into, so one byte can
//! pin many kibibytes. h2 offers the rest of its buffer to each read, and that tells two things:
//!
//! - More room than the last read has left is another buffer.
//! - Room at the addresses of an earlier buffer proves that all the frames in that one are gone.

use std::collections::BTreeMap;

use hyper::rt::ReadBufCursor;
use nioxide_channel::executor::simulation;

/// The buffers that may still hold frames.
#[derive(Debug)]
pub(super) struct ReadBuffers {
    /// By the address just past each.
    pinned: BTreeMap<usize, Pinned>,
    current: Span,
    room_left: usize,
    /// Real addresses would make a replay depend on the allocator.
    is_simulated: bool,
    bytes: usize,
    frames: usize,
}

/// Where a buffer lies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Span {
    end: usize,
    len: usize,
}

impl Span {
    pub(super) fn len(self) -> usize {
        self.len
    }
}

#[derive(Debug)]
struct Pinned {
    len: usize,
    runs: Vec<Run>,
}

/// The frames of one stream in one buffer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    pub(super) stream: u32,
    /// The offset in the stream's body at which the last of them ends.
    pub(super) end: u64,
    frames: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct BufferId(usize);

impl ReadBuffers {
    pub(super) fn new() -> Self {
        let (pinned, current, room_left, bytes, frames) = Default::default();
        let is_simulated = simulation::current().is_some();
        Self { pinned, current, room_left, is_simulated, bytes, frames }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn frames(&self) -> usize {
        self.frames
    }

    /// The buffer that is being read into.
    pub(super) fn current(&self) -> Span {
        self.current
    }

    /// Comes before each read, and returns the runs that have turned out to be gone. A new buffer
    /// begins with the `carried` bytes of the frame in progress.
    #[inline]
    pub(super) fn begin_read(&mut self, room: &mut ReadBufCursor<'_>, carried: usize) -> Vec<Run> {
        if room.remaining() <= self.room_left {
            return Vec::new();
        }
        let len = carried + room.remaining();
        let end = match self.is_simulated {
            true => self.current.end.wrapping_add(len),
            false => room.initialize_unfilled_to(0).as_ptr().addr() + room.remaining(),
        };
        self.current = Span { end, len };
        self.remove_overlapped()
    }

    #[inline]
    pub(super) fn end_read(&mut self, room: &ReadBufCursor<'_>) {
        self.room_left = room.remaining();
    }

    fn remove_overlapped(&mut self) -> Vec<Run> {
        let mut gone = Vec::new();
        let start = self.current.end.saturating_sub(self.current.len);
        while let Some((&end, buffer)) = self.pinned.range(start + 1..).next()
            && end.saturating_sub(buffer.len) < self.current.end
        {
            self.bytes -= buffer.len;
            self.frames -= buffer.runs.iter().map(|run| run.frames).sum::<usize>();
            gone.extend(&buffer.runs);
            self.pinned.remove(&end);
        }
        gone
    }

    /// Adds a frame that has become whole in the current buffer, and ends at `end` of its body.
    pub(super) fn add_frame(&mut self, stream: u32, end: u64) -> BufferId {
        let buffer = self.pinned.entry(self.current.end).or_insert_with(|| {
            self.bytes += self.current.len;
            Pinned { len: self.current.len, runs: Vec::with_capacity(1) }
        });
        match buffer.runs.iter_mut().rfind(|run| run.stream == stream) {
            Some(run) => (run.end, run.frames) = (end, run.frames + 1),
            None => buffer.runs.push(Run { stream, end, frames: 1 }),
        }
        self.frames += 1;
        BufferId(self.current.end)
    }

    /// Forgets the frames of `stream` in a buffer, unless some end after `read`.
    pub(super) fn release(&mut self, BufferId(id): BufferId, stream: u32, read: u64) {
        let Some(buffer) = self.pinned.get_mut(&id) else { return };
        if let Some(at) = buffer.runs.iter().position(|it| it.stream == stream && it.end <= read) {
            self.frames -= buffer.runs.swap_remove(at).frames;
        }
        if buffer.runs.is_empty() {
            self.bytes -= buffer.len;
            self.pinned.remove(&id);
        }
    }
}
