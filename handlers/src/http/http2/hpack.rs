//! Following a block of header fields (RFC 7541) as it comes, without decoding its strings.

use super::frames::Header;

/// Finds the literal fields in a block. It leaves validating them to h2.
#[derive(Debug, Default)]
pub(super) struct Block {
    next: Next,
    field: Literal,
    /// The bytes of this frame that come before its padding.
    left: usize,
    len: usize,
}

/// A field whose value is spelled out.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Literal {
    pub(super) enters_table: bool,
    /// Zero if the name is spelled out too.
    pub(super) name_index: usize,
    pub(super) name: Text,
    pub(super) value: Text,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Text {
    pub(super) len: usize,
    pub(super) is_huffman: bool,
    pub(super) first_byte: Option<u8>,
}

#[derive(Clone, Copy, Debug, Default)]
enum Next {
    #[default]
    Nothing,
    PadLength,
    Priority {
        taken: u8,
        dependency: u32,
    },
    Field,
    Length(Side),
    /// The bytes of an integer that its prefix could not hold.
    Digits {
        of: Integer,
        sum: usize,
        shift: u32,
    },
    Text {
        side: Side,
        left: usize,
    },
}

#[derive(Clone, Copy, Debug)]
enum Side {
    Name,
    Value,
}

#[derive(Clone, Copy, Debug)]
enum Integer {
    Unused,
    NameIndex,
    Length(Side),
}

const PRIORITY_LEN: u8 = 5;
/// h2 refuses a longer integer.
const LAST_SHIFT: u32 = 28;

impl Block {
    /// For a HEADERS or a CONTINUATION.
    #[inline]
    pub(super) fn begin_frame(&mut self, header: Header) {
        self.left = header.payload_len() as usize;
        if header.is_continuation() {
            self.len = self.len.saturating_add(self.left);
        } else {
            self.len = self.left;
            self.next = if header.is_padded() { Next::PadLength } else { after_pad_length(header) };
        }
    }

    /// The length of its frames so far.
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Takes bytes of the payload of `header` until a literal field has ended, or they have.
    #[inline]
    pub(super) fn next_literal(&mut self, header: Header, bytes: &mut &[u8]) -> Option<Literal> {
        while self.left > 0 {
            let &byte = bytes.first()?;
            let len = match self.next {
                Next::Nothing => return None,
                Next::Text { left, .. } => left.min(self.left).min(bytes.len()),
                _ => 1,
            };
            (*bytes, self.left) = (&bytes[len..], self.left - len);
            self.next = self.step(header, byte, len);
            if let Next::Text { side: Side::Value, left: 0 } = self.next {
                self.next = Next::Field;
                return Some(self.field);
            }
        }
        None
    }

    /// Takes `len` bytes, of which `byte` is the first.
    #[inline]
    fn step(&mut self, header: Header, byte: u8, len: usize) -> Next {
        match self.next {
            Next::Nothing => Next::Nothing,
            Next::PadLength => {
                self.left = self.left.saturating_sub(byte.into());
                after_pad_length(header)
            }
            Next::Priority { taken, dependency } if taken + 1 < PRIORITY_LEN => {
                Next::Priority { taken: taken + 1, dependency: dependency << 8 | u32::from(byte) }
            }
            // h2 resets a stream that depends on itself, and never decodes its fields.
            Next::Priority { dependency, .. } if dependency << 1 >> 1 == header.stream() => {
                Next::Nothing
            }
            Next::Priority { .. } => Next::Field,
            Next::Field => {
                self.field = Literal { enters_table: byte >> 6 == 1, ..Literal::default() };
                match byte {
                    0x80.. => self.begin_integer(Integer::Unused, byte, 0x7f),
                    0x40.. => self.begin_integer(Integer::NameIndex, byte, 0x3f),
                    0x20.. => self.begin_integer(Integer::Unused, byte, 0x1f),
                    _ => self.begin_integer(Integer::NameIndex, byte, 0x0f),
                }
            }
            Next::Length(side) => {
                self.text(side).is_huffman = byte >= 0x80;
                self.begin_integer(Integer::Length(side), byte, 0x7f)
            }
            Next::Digits { shift: LAST_SHIFT, .. } => Next::Nothing,
            Next::Digits { of, sum, shift } => {
                let sum = sum + (usize::from(byte & 0x7f) << shift);
                match byte {
                    0x80.. => Next::Digits { of, sum, shift: shift + 7 },
                    _ => self.end_integer(of, sum),
                }
            }
            Next::Text { side, left } => {
                self.text(side).first_byte.get_or_insert(byte);
                rest_of_text(side, left - len)
            }
        }
    }

    #[inline]
    fn begin_integer(&mut self, of: Integer, byte: u8, prefix: u8) -> Next {
        let sum = usize::from(byte & prefix);
        if byte & prefix == prefix {
            Next::Digits { of, sum, shift: 0 }
        } else {
            self.end_integer(of, sum)
        }
    }

    #[inline]
    fn end_integer(&mut self, of: Integer, number: usize) -> Next {
        match of {
            Integer::Unused => Next::Field,
            Integer::NameIndex => {
                self.field.name_index = number;
                Next::Length(if number == 0 { Side::Name } else { Side::Value })
            }
            Integer::Length(side) => {
                self.text(side).len = number;
                rest_of_text(side, number)
            }
        }
    }

    fn text(&mut self, side: Side) -> &mut Text {
        match side {
            Side::Name => &mut self.field.name,
            Side::Value => &mut self.field.value,
        }
    }
}

fn after_pad_length(header: Header) -> Next {
    if header.has_priority() { Next::Priority { taken: 0, dependency: 0 } } else { Next::Field }
}

fn rest_of_text(side: Side, left: usize) -> Next {
    match (side, left) {
        (Side::Name, 0) => Next::Length(Side::Value),
        _ => Next::Text { side, left },
    }
}
