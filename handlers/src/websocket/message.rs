//! What the stages pass on, and what they take.

use std::fmt;

use super::frame::{Header, Opcode};
use crate::{Bytes, Error, ErrorKind, Result};

/// A whole message, however many fragments it came in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message {
    /// Valid UTF-8.
    Text(Text),
    /// Any bytes.
    Binary(Bytes),
}

impl Message {
    /// Its payload, of either kind.
    pub fn into_bytes(self) -> Bytes {
        self.into_parts().1
    }

    #[inline]
    pub(super) fn into_parts(self) -> (Opcode, Bytes) {
        match self {
            Self::Text(text) => (Opcode::Text, text.0),
            Self::Binary(bytes) => (Opcode::Binary, bytes),
        }
    }

    #[inline]
    pub(super) fn parts_mut(&mut self) -> (Opcode, &mut Bytes) {
        match self {
            Self::Text(text) => (Opcode::Text, &mut text.0),
            Self::Binary(bytes) => (Opcode::Binary, bytes),
        }
    }

    fn len(&self) -> usize {
        let (Self::Text(Text(bytes)) | Self::Binary(bytes)) = self;
        bytes.len()
    }
}

/// [`Bytes`] that are valid UTF-8. Clones share them.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Text(pub(super) Bytes);

impl Text {
    /// The text. Each call looks through it once, at the speed of a copy.
    pub fn as_str(&self) -> &str {
        simdutf8::basic::from_utf8(&self.0).expect("it was checked when it was made")
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl From<&'static str> for Text {
    fn from(text: &'static str) -> Self {
        Self(text.into())
    }
}

impl From<Text> for Bytes {
    fn from(text: Text) -> Self {
        text.0
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

/// Why a connection ends. It is a user event, once for each connection, and can be written to close
/// the channel with a code of your own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Close {
    /// One of the constants here, another from 1000 to 1014, or an application's from 3000 to 4999.
    pub code: u16,
    /// At most 123 bytes on the wire.
    pub reason: String,
}

impl Close {
    /// The purpose is fulfilled. A plain `close` sends this.
    pub const NORMAL: u16 = 1000;
    /// The server is draining or shutting down, or the browser has left the page.
    pub const GOING_AWAY: u16 = 1001;
    /// A frame broke the protocol.
    pub const PROTOCOL_ERROR: u16 = 1002;
    /// The peer's Close had no code. This one is never on the wire.
    pub const NO_CODE: u16 = 1005;
    /// The connection ended without a Close from the peer. This one is never on the wire.
    pub const ABNORMAL: u16 = 1006;
    /// A text was not UTF-8, or a message could not be inflated.
    pub const INVALID_DATA: u16 = 1007;
    /// A message broke a rule of the application's.
    pub const POLICY_VIOLATION: u16 = 1008;
    /// A message was over the limit.
    pub const TOO_BIG: u16 = 1009;
    /// This side has failed.
    pub const INTERNAL_ERROR: u16 = 1011;

    /// A close with `code` and `reason`.
    pub fn new(code: u16, reason: impl Into<String>) -> Self {
        Self { code, reason: reason.into() }
    }

    pub(super) fn may_be_sent(code: u16) -> bool {
        matches!(code, 1000..=1003 | 1007..=1014 | 3000..=4999)
    }

    /// The error that it stands for, if its sender has failed or found a fault.
    pub(super) fn failure(&self) -> Option<Error> {
        let Self { code, reason } = self;
        matches!(code, 1002 | 1003 | 1007..=1011 | 1013 | 1014).then(|| {
            Error::new(
                ErrorKind::Decode,
                format!("the peer closed the WebSocket with {code}: {reason:?}"),
            )
        })
    }

    pub(super) fn payload(&self) -> Result<Bytes> {
        match self.code {
            Self::NO_CODE if self.reason.is_empty() => Ok(Bytes::new()),
            code if Self::may_be_sent(code) => {
                control_payload([&code.to_be_bytes(), self.reason.as_bytes()].concat().into())
            }
            code => Err(misuse(format!("{code} is no code for a Close"))),
        }
    }
}

/// The user event for a Pong, with its payload. Those that answer the keep-alive are left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pong(pub Bytes);

/// What can be written. A [`Message`] and a [`Close`] convert by themselves, as do `String` and `&str` for
/// a text, and `Bytes` and `Vec<u8>` for a binary message.
#[derive(Clone, Debug)]
pub struct Outgoing(pub(super) Content);

/// With a tag of one byte it would be moved in unaligned pieces, which stall the loads that follow.
#[derive(Clone, Debug)]
#[repr(usize)]
pub(super) enum Content {
    Message(Message),
    Fragment(Message),
    /// A whole frame as a server sends it, whose payload begins at `start`.
    Shared {
        opcode: Opcode,
        start: u8,
        frame: Bytes,
    },
    Control(Opcode, Bytes),
    Close(Box<Close>),
}

impl Outgoing {
    /// A message for a broadcast. Its frame is made here, once, and all clones share it. It is never
    /// compressed, since that would be work for each connection.
    pub fn shared(message: impl Into<Message>) -> Self {
        let (opcode, payload) = message.into().into_parts();
        let (header, start) = Header::whole(opcode, payload.len()).encode();
        let frame = [&header[..start], &payload].concat().into();
        Self(Content::Shared { opcode, start: start as u8, frame })
    }

    /// A piece of a message, of which more follows. The next plain message is its last piece. All must be
    /// of one kind, and none is compressed.
    pub fn fragment(piece: impl Into<Message>) -> Self {
        Self(Content::Fragment(piece.into()))
    }

    /// A Ping of up to 125 bytes, which the peer answers with a [`Pong`].
    pub fn ping(payload: impl Into<Bytes>) -> Self {
        Self(Content::Control(Opcode::Ping, payload.into()))
    }

    pub(super) fn len(&self) -> usize {
        match &self.0 {
            Content::Message(message) | Content::Fragment(message) => message.len(),
            Content::Shared { frame: bytes, .. } | Content::Control(_, bytes) => bytes.len(),
            Content::Close(close) => close.reason.len(),
        }
    }
}

impl From<Close> for Outgoing {
    fn from(close: Close) -> Self {
        Self(Content::Close(Box::new(close)))
    }
}

impl<M: Into<Message>> From<M> for Outgoing {
    #[inline]
    fn from(message: M) -> Self {
        Self(Content::Message(message.into()))
    }
}

macro_rules! message_from {
    ($kind:ident: $($source:ty),+) => {$(
        impl From<$source> for Message {
            fn from(payload: $source) -> Self {
                Self::$kind(payload.into())
            }
        }
    )+};
}

message_from!(Text: Text, String, &'static str);
message_from!(Binary: Bytes, Vec<u8>);

pub(super) fn control_payload(payload: Bytes) -> Result<Bytes> {
    if payload.len() > Header::MAX_CONTROL_LEN {
        return Err(misuse(format!("a control frame has {} bytes, of at most 125", payload.len())));
    }
    Ok(payload)
}

#[cold]
pub(super) fn misuse(why: impl fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidInput, format!("cannot write to a WebSocket: {why}"))
}
