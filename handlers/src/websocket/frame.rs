//! A frame's header, and its mask.

use std::cell::RefCell;
use std::ops::Range;

use super::Close;
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Opcode {
    Continuation = 0,
    Text = 1,
    Binary = 2,
    Close = 8,
    Ping = 9,
    Pong = 10,
}

impl Opcode {
    pub(super) fn is_control(self) -> bool {
        self as u8 >= Self::Close as u8
    }
}

/// What the peer has done wrong, and the code of the Close that tells it.
#[derive(Clone, Copy)]
pub(super) struct Violation {
    pub(super) code: u16,
    pub(super) why: &'static str,
}

impl Violation {
    pub(super) const TOO_BIG: Self =
        Self { code: Close::TOO_BIG, why: "a message is over the limit (max_message_len)" };
    pub(super) const NOT_UTF8: Self =
        Self { code: Close::INVALID_DATA, why: "a text is not UTF-8" };

    pub(super) const fn of_protocol(why: &'static str) -> Self {
        Self { code: Close::PROTOCOL_ERROR, why }
    }

    pub(super) fn into_error(self) -> Error {
        let is_over_limit = self.code == Close::TOO_BIG;
        let kind = if is_over_limit { ErrorKind::LimitExceeded } else { ErrorKind::Decode };
        Error::new(kind, format!("bad WebSocket input: {}", self.why))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub(super) opcode: Opcode,
    pub(super) is_final: bool,
    pub(super) is_compressed: bool,
    pub(super) mask: Option<Mask>,
    /// Of the payload.
    pub(super) len: u64,
}

const FINAL: u8 = 0x80;
const COMPRESSED: u8 = 0x40;
const RESERVED: u8 = 0x30;
const MASKED: u8 = 0x80;

impl Header {
    pub(super) const MAX_CONTROL_LEN: usize = 125;

    #[inline]
    pub(super) fn whole(opcode: Opcode, len: usize) -> Self {
        Self { opcode, is_final: true, is_compressed: false, mask: None, len: len as u64 }
    }

    /// The header at the front of `input` and its size, if all of it is there.
    #[inline]
    pub(super) fn parse(input: &[u8]) -> Result<Option<(Self, usize)>, Violation> {
        let Some((&[first, second], mut rest)) = input.split_first_chunk() else { return Ok(None) };
        let opcode = match first & (RESERVED | 0x0f) {
            0 => Opcode::Continuation,
            1 => Opcode::Text,
            2 => Opcode::Binary,
            8 => Opcode::Close,
            9 => Opcode::Ping,
            10 => Opcode::Pong,
            _ => return Err(Violation::of_protocol("a frame has a reserved bit or opcode")),
        };
        let len = match second & !MASKED {
            126 => take(&mut rest).map(|it| u16::from_be_bytes(it).into()),
            127 => take(&mut rest).map(u64::from_be_bytes),
            len => Some(len.into()),
        };
        let mask = if second & MASKED == 0 {
            Some(None)
        } else {
            take(&mut rest).map(|it| Some(Mask(it)))
        };
        let Some((len, mask)) = len.zip(mask) else { return Ok(None) };
        if len > i64::MAX as u64 {
            return Err(Violation::of_protocol("a frame's length has its top bit set"));
        }
        let (is_final, is_compressed) = (first & FINAL != 0, first & COMPRESSED != 0);
        Ok(Some((Self { opcode, is_final, is_compressed, mask, len }, input.len() - rest.len())))
    }

    /// The opcode, the mask and the payload's place, if `input` begins with the header that most
    /// messages of a client have: final, not compressed, and for less than 64 KiB.
    #[inline(always)]
    pub(super) fn parse_usual(input: &[u8]) -> Option<(Opcode, Mask, Range<usize>)> {
        let (&[first, second], mut rest) = input.split_first_chunk()?;
        let opcode = match first ^ FINAL {
            1 => Opcode::Text,
            2 => Opcode::Binary,
            _ => return None,
        };
        let (start, len) = match second ^ MASKED {
            len @ ..126 => (6, usize::from(len)),
            126 => (8, u16::from_be_bytes(take(&mut rest)?).into()),
            _ => return None,
        };
        Some((opcode, Mask(take(&mut rest)?), start..start + len))
    }

    /// The header is the first so many bytes.
    #[inline(always)]
    pub(super) fn encode(&self) -> ([u8; 14], usize) {
        let mut bytes = [0; 14];
        bytes[0] = self.opcode as u8
            | if self.is_final { FINAL } else { 0 }
            | if self.is_compressed { COMPRESSED } else { 0 };
        let mut size = 2;
        if self.len < 126 {
            bytes[1] = self.len as u8;
        } else if let Ok(len) = u16::try_from(self.len) {
            (bytes[1], size) = (126, 4);
            bytes[2..4].copy_from_slice(&len.to_be_bytes());
        } else {
            (bytes[1], size) = (127, 10);
            bytes[2..10].copy_from_slice(&self.len.to_be_bytes());
        }
        if let Some(Mask(key)) = self.mask {
            bytes[1] |= MASKED;
            bytes[size..size + 4].copy_from_slice(&key);
            size += 4;
        }
        (bytes, size)
    }
}

#[inline]
fn take<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = input.split_first_chunk()?;
    *input = rest;
    Some(*first)
}

#[derive(Clone, Copy)]
pub(super) struct Mask([u8; 4]);

impl Mask {
    /// A peer must not be able to guess it, so it comes from the system, many at a time.
    pub(super) fn random() -> Result<Self> {
        thread_local!(static KEYS: RefCell<Vec<[u8; 4]>> = const { RefCell::new(Vec::new()) });

        KEYS.with_borrow_mut(|keys| {
            if keys.is_empty() {
                let mut fresh = [[0; 4]; 256];
                fill_randomly(fresh.as_flattened_mut())?;
                keys.extend(fresh);
            }
            Ok(Self(keys.pop().unwrap_or_default()))
        })
    }

    /// Unmasks `source` into `target`, which is as long. Returns whether all of that is ASCII.
    #[inline(always)]
    pub(super) fn copy_unmasked(self, source: &[u8], target: &mut [u8]) -> bool {
        const HIGH_BITS: u64 = u64::from_ne_bytes([0x80; 8]);
        let key = u64::from(u32::from_ne_bytes(self.0));
        let (key, mut seen) = (key << 32 | key, 0);
        // The compiler turns this loop into vector instructions.
        let ((words, rest), (target_words, target_rest)) =
            (source.as_chunks(), target.as_chunks_mut());
        for (target, word) in target_words.iter_mut().zip(words) {
            let plain = u64::from_ne_bytes(*word) ^ key;
            (*target, seen) = (plain.to_ne_bytes(), seen | plain);
        }
        for ((target, byte), key) in target_rest.iter_mut().zip(rest).zip(key.to_ne_bytes()) {
            *target = byte ^ key;
            seen |= u64::from(*target);
        }
        seen & HIGH_BITS == 0
    }

    /// Masks or unmasks `bytes` in place, and moves on to the bytes that follow them.
    #[inline]
    pub(super) fn apply(&mut self, bytes: &mut [u8]) {
        let (key, len) = (u32::from_ne_bytes(self.0), bytes.len());
        // The compiler turns this loop into vector instructions.
        let (words, rest) = bytes.as_chunks_mut();
        for word in words {
            *word = (u32::from_ne_bytes(*word) ^ key).to_ne_bytes();
        }
        rest.iter_mut().zip(self.0).for_each(|(byte, key)| *byte ^= key);
        self.0 = u32::from_le_bytes(self.0).rotate_right(8 * (len % 4) as u32).to_le_bytes();
    }
}

pub(super) fn fill_randomly(bytes: &mut [u8]) -> Result<()> {
    getrandom::fill(bytes).map_err(|cause| {
        Error::new(ErrorKind::Other, format!("the system gives no random numbers: {cause}"))
    })
}
