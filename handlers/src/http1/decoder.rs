//! Cutting the stream into heads and pieces of bodies.

use http::{HeaderMap, StatusCode};
use nioxide_channel::bytes::Buf;
use nioxide_channel::{Decoder, HandlerContext};

use super::Part;
use super::body::BodyReader;
use super::head::{Facts, Framing, HeadParser};
use crate::{Bytes, Error, ErrorKind, Result};

/// What the decoder passes to the server's or the client's stage.
pub(crate) enum Decoded<M> {
    Head(Box<M>, Facts),
    Data(Bytes),
    /// The end of a body, with any last bytes of it and any trailers.
    Last(Bytes, Option<Box<HeaderMap>>),
    /// This is a message and no error, so that it can wait behind the requests before it.
    Refused(Refusal),
}

/// Why the stream cannot be followed, and the status with which a server says so.
#[derive(Clone, Copy)]
pub(crate) struct Refusal {
    pub(super) status: StatusCode,
    pub(super) why: &'static str,
}

impl Refusal {
    pub(super) const TOO_MANY_FIELDS: Self = Self::too_large("there are too many header fields");

    pub(super) const fn malformed(why: &'static str) -> Self {
        Self { status: StatusCode::BAD_REQUEST, why }
    }

    pub(super) const fn too_large(why: &'static str) -> Self {
        Self { status: StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, why }
    }

    /// `message` is "request" or "response".
    pub(crate) fn into_error(self, message: &str) -> Error {
        let is_over_limit = self.status == StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE;
        let kind = if is_over_limit { ErrorKind::LimitExceeded } else { ErrorKind::Decode };
        Error::new(kind, format!("bad HTTP {message}: {}", self.why))
    }
}

impl From<httparse::Error> for Refusal {
    fn from(error: httparse::Error) -> Self {
        use httparse::Error::*;
        Self::malformed(match error {
            TooManyHeaders => return Self::TOO_MANY_FIELDS,
            HeaderName | HeaderValue => "a header field is malformed",
            NewLine => "a line does not end in CRLF",
            Status | Token => "the first line is malformed",
            Version => "it is neither HTTP/1.1 nor HTTP/1.0",
        })
    }
}

pub(crate) struct Http1Decoder<P> {
    parser: P,
    max_head_len: usize,
    state: State,
    /// Nothing after the present message is looked at.
    is_last: bool,
    has_unread: bool,
}

enum State {
    Head(Search),
    Body(BodyReader),
    Ignoring,
}

/// How far an unfinished head has been looked at.
#[derive(Clone, Copy, Default)]
struct Search {
    /// There is no empty line in so many bytes.
    searched: usize,
    parsed: usize,
}

impl Search {
    /// The parser starts over each time. To keep that linear it runs only once the head may be whole,
    /// or has doubled.
    #[inline(always)]
    fn is_worth_parsing(&mut self, head: &[u8]) -> bool {
        let is_worth = head.len() >= 2 * self.parsed || self.finds_end(head);
        *self =
            Self { searched: head.len(), parsed: if is_worth { head.len() } else { self.parsed } };
        is_worth
    }

    #[cold]
    fn finds_end(&self, head: &[u8]) -> bool {
        let news = &head[self.searched.saturating_sub(2)..];
        let ends_head = |lf: usize| matches!(news[lf + 1..], [b'\n', ..] | [b'\r', b'\n', ..]);
        memchr::memchr_iter(b'\n', news).any(ends_head)
    }
}

type Step<P> = Result<Option<Decoded<<P as HeadParser>::Message>>, Refusal>;

impl<P: HeadParser> Http1Decoder<P> {
    pub(crate) fn new(parser: P, max_head_len: usize) -> Self {
        let state = State::Head(Search::default());
        Self { parser, max_head_len, state, is_last: false, has_unread: false }
    }

    /// Whether bytes have come behind the last message that it has passed on.
    pub(super) fn has_unread(&self) -> bool {
        self.has_unread
    }

    #[inline]
    fn step(&mut self, input: &mut Bytes) -> Step<P> {
        match &mut self.state {
            State::Head(search) => {
                // Old clients send an empty line after a body.
                if let Some(rest) = input.strip_prefix(b"\r\n").or(input.strip_prefix(b"\n")) {
                    *search = Search::default();
                    input.advance(input.len() - rest.len());
                    return Ok(None);
                }
                let head = &input[..input.len().min(self.max_head_len)];
                if !search.is_worth_parsing(head) && head.len() < self.max_head_len {
                    return Ok(None);
                }
                self.read_head(input)
            }
            State::Body(reader) => {
                let decoded = reader.read(input, self.max_head_len)?;
                if matches!(decoded, Some(Decoded::Last(..))) {
                    self.end_message();
                }
                Ok(decoded)
            }
            State::Ignoring => {
                input.clear();
                Ok(None)
            }
        }
    }

    #[inline]
    fn read_head(&mut self, input: &mut Bytes) -> Step<P> {
        let head = &input[..input.len().min(self.max_head_len)];
        let Some((message, facts, len)) = self.parser.parse(head)? else {
            let is_too_long = head.len() == self.max_head_len;
            return if is_too_long {
                Err(Refusal::too_large("the head is too long"))
            } else {
                Ok(None)
            };
        };
        input.advance(len);
        self.is_last = facts.is_last;
        match facts.body {
            Framing::NONE => self.end_message(),
            framing => self.state = State::Body(BodyReader::new(framing)),
        }
        Ok(Some(Decoded::Head(message, facts)))
    }

    fn end_message(&mut self) {
        self.state = if self.is_last { State::Ignoring } else { State::Head(Search::default()) };
    }

    #[cold]
    fn refuse(&mut self, input: &mut Bytes, refusal: Refusal) -> Option<Decoded<P::Message>> {
        input.clear();
        self.state = State::Ignoring;
        Some(Decoded::Refused(refusal))
    }
}

impl<P: HeadParser> Decoder for Http1Decoder<P> {
    type Message = Decoded<P::Message>;

    #[inline]
    fn decode(&mut self, input: &mut Bytes) -> Result<Option<Self::Message>> {
        if input.is_empty() {
            return Ok(None);
        }
        let decoded = self.step(input).unwrap_or_else(|refusal| self.refuse(input, refusal));
        self.has_unread = !input.is_empty();
        Ok(decoded)
    }

    fn decode_eof(&mut self, input: &mut Bytes) -> Result<Option<Self::Message>> {
        let refusal = match &self.state {
            State::Ignoring => return Ok(None),
            State::Head(_) if input.is_empty() => return Ok(None),
            State::Body(reader) if reader.ends_with_the_stream() => {
                self.end_message();
                return Ok(Some(Decoded::Last(Bytes::new(), None)));
            }
            State::Body(_) => Refusal::malformed("the stream ended inside a body"),
            State::Head(_) => {
                let cut_off = Refusal::malformed("the stream ended inside a head");
                self.parser.parse(input).err().unwrap_or(cut_off)
            }
        };
        Ok(self.refuse(input, refusal))
    }

    fn is_mid_message(&self) -> bool {
        matches!(self.state, State::Body(_))
    }

    fn forget_unread(&mut self) {
        if let State::Head(search) = &mut self.state {
            *search = Search::default();
        }
    }

    fn max_unread_bytes(&self) -> usize {
        usize::MAX
    }
}

/// Passes on what a [`Decoded::Last`] holds.
pub(super) fn fire_last<H, M: 'static>(
    ctx: &mut HandlerContext<H, Part<M>, Bytes>,
    data: Bytes,
    trailers: Option<Box<HeaderMap>>,
) {
    if !data.is_empty() {
        ctx.fire_channel_read(Part::Data(data));
    }
    ctx.fire_channel_read(Part::End(trailers.map_or_else(HeaderMap::new, |it| *it)));
}
