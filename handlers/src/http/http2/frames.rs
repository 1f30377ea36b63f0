//! Tracking the boundaries of HTTP/2 frames, which hyper does not expose.

/// What a client sends before its first frame.
pub(in crate::http) const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

pub(super) const DATA: u8 = 0;
pub(super) const HEADERS: u8 = 1;
pub(super) const RST_STREAM: u8 = 3;
pub(super) const PUSH_PROMISE: u8 = 5;
pub(super) const PING: u8 = 6;
pub(super) const WINDOW_UPDATE: u8 = 8;
pub(super) const CONTINUATION: u8 = 9;
const UNKNOWN: u8 = 0xff;

const END_STREAM: u8 = 1;
const ACK: u8 = 1;
const END_HEADERS: u8 = 4;
const PADDED: u8 = 8;
const PRIORITY: u8 = 0x20;

/// Tracks the frames of one direction. It leaves validating them to hyper.
#[derive(Debug, Default)]
pub(in crate::http) struct Frames {
    /// The header of the frame in progress, or else of the last frame.
    header: Header,
    header_len: u8,
    payload_left: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Header([u8; Self::LEN]);

pub(super) enum Token<'a> {
    Header(Header),
    /// Part of the payload of the last header.
    Payload(&'a [u8]),
}

impl Frames {
    /// For a stream that begins with the preface, which then passes for a payload.
    pub(super) fn with_preface() -> Self {
        let header = Header::default().of_unknown_kind();
        Self { header, header_len: 0, payload_left: PREFACE.len() as u32 }
    }

    /// Follows `bytes`, and returns whether any of them are part of a body.
    #[inline]
    pub(in crate::http) fn advance(&mut self, mut bytes: &[u8]) -> bool {
        let mut has_data = false;
        while let Some(token) = self.next(&mut bytes, usize::MAX) {
            has_data |= matches!(token, Token::Payload(_)) && self.header.kind() == DATA;
        }
        has_data
    }

    /// Takes a header, or up to `most` bytes of payload, from `bytes`. `None` once it has taken all.
    #[inline]
    pub(super) fn next<'a>(&mut self, bytes: &mut &'a [u8], most: usize) -> Option<Token<'a>> {
        if bytes.is_empty() {
            return None;
        }
        if self.payload_left > 0 {
            let len = bytes.len().min(most).min(self.payload_left as usize);
            self.payload_left -= len as u32;
            return bytes.split_off(..len).map(Token::Payload);
        }
        match bytes.split_first_chunk() {
            Some((header, rest)) if self.header_len == 0 => {
                (self.header, *bytes) = (Header(*header), rest);
            }
            _ => self.gather_header(bytes)?,
        }
        self.payload_left = self.header.payload_len();
        Some(Token::Header(self.header))
    }

    /// `None` until the header is whole.
    #[cold]
    fn gather_header(&mut self, bytes: &mut &[u8]) -> Option<()> {
        let room = &mut self.header.0[self.header_len.into()..];
        let piece = bytes.split_off(..bytes.len().min(room.len()))?;
        room[..piece.len()].copy_from_slice(piece);
        self.header_len = (self.header_len + piece.len() as u8) % Header::LEN as u8;
        (self.header_len == 0).then_some(())
    }

    pub(super) fn header(&self) -> Header {
        self.header
    }

    /// Whether a frame has begun and not ended, or a block of header fields has.
    pub(in crate::http) fn is_mid_frame(&self) -> bool {
        self.is_mid_header() || self.is_mid_payload() || self.header.is_continued()
    }

    pub(super) fn is_mid_header(&self) -> bool {
        self.header_len > 0
    }

    pub(super) fn is_mid_payload(&self) -> bool {
        self.payload_left > 0
    }

    /// How much of the last frame's payload has come.
    pub(super) fn payload_taken(&self) -> u32 {
        self.header.payload_len().saturating_sub(self.payload_left)
    }
}

impl Header {
    pub(super) const LEN: usize = 9;

    pub(super) fn bytes(&self) -> &[u8; Self::LEN] {
        &self.0
    }

    pub(super) fn payload_len(self) -> u32 {
        u32::from_be_bytes([0, self.0[0], self.0[1], self.0[2]])
    }

    pub(super) fn kind(self) -> u8 {
        self.0[3]
    }

    pub(super) fn stream(self) -> u32 {
        let [.., a, b, c, d] = self.0;
        u32::from_be_bytes([a & 0x7f, b, c, d])
    }

    pub(super) fn ends_stream(self) -> bool {
        matches!(self.kind(), DATA | HEADERS) && self.has(END_STREAM)
    }

    pub(super) fn is_padded(self) -> bool {
        self.has(PADDED)
    }

    pub(super) fn has_priority(self) -> bool {
        self.has(PRIORITY)
    }

    pub(super) fn has_fields(self) -> bool {
        matches!(self.kind(), HEADERS | CONTINUATION)
    }

    /// A malformed one does not count.
    pub(super) fn is_ping_ack(self) -> bool {
        self.kind() == PING && self.has(ACK) && self.payload_len() == 8 && self.stream() == 0
    }

    pub(super) fn of_unknown_kind(mut self) -> Self {
        self.0[3] = UNKNOWN;
        self
    }

    /// h2 ends the connection for a PUSH_PROMISE or a CONTINUATION that has no stream.
    pub(super) fn without_stream(mut self) -> Self {
        self.0[5..].fill(0);
        self
    }

    /// Whether it belongs to a block of header fields, and more of that follows.
    pub(super) fn is_continued(self) -> bool {
        matches!(self.kind(), HEADERS | PUSH_PROMISE | CONTINUATION) && !self.has(END_HEADERS)
    }

    pub(super) fn is_continuation(self) -> bool {
        self.kind() == CONTINUATION
    }

    fn has(self, flag: u8) -> bool {
        self.0[4] & flag != 0
    }
}
