//! How a length is written on the wire.

use nioxide_channel::{EncodeBuffer, Error, ErrorKind, Result};

/// The width, byte order and meaning of a length field.
///
/// Unless told otherwise it is big-endian, and counts the bytes that follow it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LengthField {
    width: u8,
    is_little_endian: bool,
    counts_itself: bool,
    adjustment: i32,
}

impl LengthField {
    /// One byte.
    pub const U8: Self = Self::of_width(1);
    /// Two bytes.
    pub const U16: Self = Self::of_width(2);
    /// Three bytes.
    pub const U24: Self = Self::of_width(3);
    /// Four bytes.
    pub const U32: Self = Self::of_width(4);
    /// Eight bytes, signed: a negative length is corrupt.
    pub const I64: Self = Self::of_width(8);

    /// The least significant byte comes first.
    #[must_use]
    pub const fn little_endian(self) -> Self {
        Self { is_little_endian: true, ..self }
    }

    /// The length includes the field's own bytes.
    #[must_use]
    pub const fn counting_itself(self) -> Self {
        Self { counts_itself: true, ..self }
    }

    /// `adjustment` more bytes follow the field than it counts, or fewer if that is negative.
    ///
    /// A decoder adds it and an encoder subtracts it, so one field serves both.
    #[must_use]
    pub const fn adjusted_by(self, adjustment: i32) -> Self {
        Self { adjustment, ..self }
    }

    const fn of_width(width: u8) -> Self {
        Self { width, is_little_endian: false, counts_itself: false, adjustment: 0 }
    }

    #[inline]
    pub(super) fn width(self) -> usize {
        self.width.into()
    }

    /// The value of the field at the front of `bytes`, if all of it is there.
    #[inline]
    pub(super) fn read(self, bytes: &[u8]) -> Option<i64> {
        let value = match *bytes.get(..self.width())? {
            [a] => a.into(),
            [a, b] => u16::from_be_bytes([a, b]).into(),
            [a, b, c] => u32::from_be_bytes([0, a, b, c]).into(),
            [a, b, c, d] => u32::from_be_bytes([a, b, c, d]).into(),
            ref eight => u64::from_be_bytes(*eight.first_chunk()?),
        };
        Some(self.reorder(value).cast_signed())
    }

    /// How many bytes follow a field that holds `value`, unless that makes no sense.
    #[inline]
    pub(super) fn bytes_after(self, value: i64) -> Option<u64> {
        u64::try_from(value).ok()?.checked_add_signed(self.uncounted())
    }

    /// Appends the field that `len` bytes will follow.
    #[inline(always)]
    pub(super) fn write(self, len: usize, output: &mut EncodeBuffer) -> Result<()> {
        let value = (len as u64).checked_add_signed(-self.uncounted());
        let value = value.filter(|&value| value <= self.max()).ok_or_else(|| self.unfit(len))?;
        let bytes = self.reorder(value).to_be_bytes();
        // A copy of a known size is a move, where any other is a call.
        match self.width {
            4 => output.put_slice(&bytes[4..]),
            _ => output.put_slice(&bytes[size_of::<u64>() - self.width()..]),
        }
        Ok(())
    }

    /// The bytes after the field, less its value.
    #[inline]
    fn uncounted(self) -> i64 {
        i64::from(self.adjustment) - if self.counts_itself { self.width.into() } else { 0 }
    }

    /// Converts between big-endian and the field's order.
    #[inline]
    fn reorder(self, value: u64) -> u64 {
        if self.is_little_endian { value.swap_bytes() >> self.spare_bits() } else { value }
    }

    #[inline]
    fn max(self) -> u64 {
        u64::MAX >> self.spare_bits().max(1)
    }

    #[inline]
    fn spare_bits(self) -> u32 {
        u64::BITS - u8::BITS * u32::from(self.width)
    }

    #[cold]
    fn unfit(self, len: usize) -> Error {
        let (width, max) = (self.width, self.max());
        let value = len as i128 - i128::from(self.uncounted());
        let message = format!(
            "a frame of {len} bytes needs a length of {value}, \
             and a {width}-byte field holds 0 to {max}"
        );
        Error::new(ErrorKind::InvalidInput, message)
    }
}
