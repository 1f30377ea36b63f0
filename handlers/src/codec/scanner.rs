//! The part that the delimiter and line codecs share: the length limit, and searching each byte
//! once.

use std::mem;
use std::ops::Range;

use nioxide_channel::{Bytes, EncodeBuffer, Error, ErrorKind, FrameBounds, Result};

use super::cutter::Cutter;
use super::{DEFAULT_MAX_FRAME_LEN, too_long};

/// The outcome of a search for the marker.
pub(super) enum Ending {
    At(Range<usize>),
    /// No marker starts before this position, whatever arrives next.
    NotBefore(usize),
}

#[derive(Clone, Debug)]
pub(super) struct Scanner {
    /// The longest frame, not counting its marker.
    pub(super) limit: usize,
    pub(super) keeps_endings: bool,
    /// Whether the end of the stream ends a frame too.
    pub(super) accepts_unterminated: bool,
    /// How much of the input is known to belong to the frame.
    searched: usize,
    /// The frame was too long, and input is dropped up to the end of its marker.
    is_discarding: bool,
    cutter: Cutter,
}

impl Scanner {
    pub(super) fn new() -> Self {
        Self {
            limit: DEFAULT_MAX_FRAME_LEN,
            keeps_endings: false,
            accepts_unterminated: false,
            searched: 0,
            is_discarding: false,
            cutter: Cutter::default(),
        }
    }

    /// A frame that has been searched in part is left to [`decode`](Self::decode), which goes on from there.
    #[inline]
    pub(super) fn peek_frame(
        &self,
        input: &[u8],
        search: impl FnOnce(&[u8]) -> Ending,
    ) -> Option<FrameBounds> {
        if self.searched > 0 || self.is_discarding {
            return None;
        }
        let Ending::At(marker) = search(input) else { return None };
        let kept = if self.keeps_endings { marker.end } else { marker.start };
        (marker.start <= self.limit).then_some(FrameBounds { message: 0..kept, len: marker.end })
    }

    /// `search` is given only the bytes that no earlier one has ruled out.
    #[inline]
    pub(super) fn decode(
        &mut self,
        input: &mut Bytes,
        search: impl FnOnce(&[u8]) -> Ending,
    ) -> Result<Option<Bytes>> {
        let from = mem::take(&mut self.searched).min(input.len());
        let (frame_len, end) = match search(&input[from..]) {
            Ending::At(marker) => (from + marker.start, Some(from + marker.end)),
            Ending::NotBefore(position) => (from + position, None),
        };
        if self.is_discarding || frame_len > self.limit {
            return self.discard(input, frame_len, end);
        }
        let Some(end) = end else {
            self.searched = frame_len;
            return Ok(None);
        };
        let kept = if self.keeps_endings { end } else { frame_len };
        Ok(Some(self.cutter.cut(input, end, 0..kept)))
    }

    /// As [`decode`](Self::decode), when nothing more will arrive.
    pub(super) fn decode_eof(
        &mut self,
        input: &mut Bytes,
        search: impl Fn(&[u8]) -> Ending,
    ) -> Result<Option<Bytes>> {
        while !input.is_empty() {
            let len = input.len();
            match self.decode(input, &search)? {
                None if input.len() < len => {}
                None if self.accepts_unterminated => {
                    self.searched = 0;
                    return Ok(Some(self.cutter.cut(input, len, 0..len)));
                }
                None => {
                    let message = format!("the stream ended with {len} bytes that have no ending");
                    return Err(Error::new(ErrorKind::Decode, message));
                }
                frame => return Ok(frame),
            }
        }
        Ok(None)
    }

    pub(super) fn forget_unread(&mut self) {
        self.searched = 0;
    }

    #[inline(always)]
    pub(super) fn encode(&self, frame: Bytes, marker: &[u8], output: &mut EncodeBuffer) {
        output.put_bytes(frame);
        match *marker {
            _ if self.keeps_endings => {}
            // A copy of a known length is a store, and no call.
            [byte] => output.put_slice(&[byte]),
            [first, second] => output.put_slice(&[first, second]),
            _ => output.put_slice(marker),
        }
    }

    #[cold]
    fn discard(
        &mut self,
        input: &mut Bytes,
        frame_len: usize,
        end: Option<usize>,
    ) -> Result<Option<Bytes>> {
        self.cutter.discard(input, end.unwrap_or(frame_len) as u64);
        let was_reported = mem::replace(&mut self.is_discarding, end.is_none());
        if was_reported { Ok(None) } else { Err(too_long(None, self.limit)) }
    }
}
