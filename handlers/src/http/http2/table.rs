//! Which of h2's buffers are kept alive by its HPACK table, which h2 does not expose.
//!
//! h2 copies an ordinary field, but keeps a pseudo-header's value as a slice of the buffer that it was
//! read into, or decoded into if it is in Huffman code. So a table of 4 KiB can pin a hundred buffers.

use std::collections::VecDeque;
use std::mem;

use super::buffers::Span;
use super::hpack::{Literal, Text};

/// The default of `SETTINGS_HEADER_TABLE_SIZE`, and what the table adds to each entry's length.
const TABLE_SIZE: usize = 4096;
const ENTRY_OVERHEAD: usize = 32;
const FIRST_DYNAMIC_INDEX: usize = 62;
/// h2's buffer for decoding starts at this size.
const FIRST_DECODE_BUFFER: usize = 4 << 10;
/// A read buffer has at least this size, and so has one that takes over from a slice of it.
const LEAST_READ_BUFFER: usize = 8 << 10;
/// h2 reserves up to twice a string's length for it, and a buffer that grows may double.
const ROOM_PER_CODED_BYTE: usize = 4;
/// So much is part of every connection's fixed cost: a buffer of each kind, for its authority.
const USUAL_BYTES: usize = 16 << 10;

/// At least the entries that h2's table has, and what they pin.
#[derive(Debug, Default)]
pub(super) struct Table {
    /// The newest first.
    entries: VecDeque<Entry>,
    size: usize,
    pinned: usize,
    /// An entry pins the buffer in which the frame in progress will end.
    pins_this_frame: bool,
    /// The bytes of Huffman code since the last entry that pins their buffer.
    coded_since_pin: usize,
    longest_coded: usize,
    has_met_empty_name: bool,
}

#[derive(Debug, Default)]
struct Entry {
    /// At most what it takes of the table.
    size: u16,
    is_pseudo: bool,
    /// The memory that is freed with this entry at the latest: a read buffer, and any other.
    buffer: Option<Span>,
    other: usize,
}

impl Entry {
    fn pinned(&self) -> usize {
        self.buffer.map_or(0, Span::len) + self.other
    }
}

impl Table {
    #[inline]
    pub(super) fn bytes(&self) -> usize {
        (self.pinned + self.decode_buffer()).saturating_sub(USUAL_BYTES)
    }

    pub(super) fn note_literal(&mut self, field: Literal) {
        for text in [field.name, field.value].iter().filter(|it| it.is_huffman) {
            self.coded_since_pin = self.coded_since_pin.saturating_add(text.len);
            self.longest_coded = self.longest_coded.max(text.len);
        }
        if field.name_index == 0 && field.name.len == 0 {
            self.has_met_empty_name = true;
        } else if field.enters_table {
            self.insert(field);
        }
    }

    /// h2 stops there, and with another frame may go on from the middle of the field.
    pub(super) fn has_met_empty_name(&self) -> bool {
        self.has_met_empty_name
    }

    /// h2 decodes a name again for each frame, even an empty one, until the value is whole.
    #[cold]
    pub(super) fn begin_continuation(&mut self, block_len: usize) {
        self.coded_since_pin = self.coded_since_pin.saturating_add(block_len);
    }

    /// h2 joins a continuation to what is left of the earlier frames, in a buffer that doubles.
    #[cold]
    pub(super) fn end_continuation(&mut self, buffer: Span, block_len: usize) {
        self.end_frame(buffer, block_len.max(LEAST_READ_BUFFER).saturating_mul(2));
    }

    /// A frame has become whole in `buffer`. h2 has joined it to earlier ones in at most `copied` bytes.
    #[inline]
    pub(super) fn end_frame(&mut self, buffer: Span, copied: usize) {
        if mem::take(&mut self.pins_this_frame) {
            self.pin_read_buffer(buffer, copied);
        }
    }

    fn insert(&mut self, field: Literal) {
        let is_pseudo = self.is_pseudo(field);
        let size = ENTRY_OVERHEAD + shortest_decoding(field.name) + shortest_decoding(field.value);
        let size = size.min(TABLE_SIZE);
        while self.size + size > TABLE_SIZE
            && let Some(oldest) = self.entries.pop_back()
        {
            self.size -= usize::from(oldest.size);
            self.pinned -= oldest.pinned();
        }
        self.size += size;
        let mut entry = Entry { size: size as u16, is_pseudo, ..Entry::default() };
        if is_pseudo && field.value.is_huffman {
            // Entries share a buffer until the strings between them have used it up.
            let coded = mem::take(&mut self.coded_since_pin);
            entry.other = coded.saturating_mul(ROOM_PER_CODED_BYTE).min(self.decode_buffer());
        } else {
            self.pins_this_frame |= is_pseudo;
        }
        self.pinned += entry.pinned();
        self.entries.push_front(entry);
    }

    /// A buffer counts once, with the newest entry, which leaves the table last.
    fn pin_read_buffer(&mut self, buffer: Span, copied: usize) {
        let last_pinned = self.entries.iter_mut().map(|it| &mut it.buffer).find(|it| it.is_some());
        let is_counted = last_pinned.and_then(|it| it.take_if(|it| *it == buffer)).is_some();
        let Some(newest) = self.entries.front_mut() else { return };
        (newest.buffer, newest.other) = (Some(buffer), newest.other + copied);
        self.pinned += copied + if is_counted { 0 } else { buffer.len() };
    }

    fn is_pseudo(&self, field: Literal) -> bool {
        match (field.name_index, field.name) {
            // The Huffman code of a colon is 1011100.
            (0, Text { is_huffman: true, first_byte, .. }) => {
                matches!(first_byte, Some(0xb8 | 0xb9))
            }
            (0, name) => name.first_byte == Some(b':'),
            // `:authority`, `:path` and `:scheme`. A method and a status are copied.
            (1 | 4..=7, _) => true,
            (..FIRST_DYNAMIC_INDEX, _) => false,
            (index, _) => {
                self.entries.get(index - FIRST_DYNAMIC_INDEX).is_none_or(|it| it.is_pseudo)
            }
        }
    }

    #[inline]
    fn decode_buffer(&self) -> usize {
        FIRST_DECODE_BUFFER.max(self.longest_coded * ROOM_PER_CODED_BYTE)
    }
}

/// The longest code has 30 bits.
fn shortest_decoding(text: Text) -> usize {
    if text.is_huffman { text.len / 4 } else { text.len }
}
