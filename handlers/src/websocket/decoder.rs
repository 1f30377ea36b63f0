//! The stage that turns frames into messages, and checks them on the way.

use nioxide_channel::bytes::Buf;
use nioxide_channel::{Decoder, pooled_copy, pooled_map};

use super::deflate::{Agreement, Inflater};
use super::frame::{Header, Mask, Opcode, Violation};
use super::{Close, Message, Role, Text};
use crate::{Bytes, Result, scratch};

/// The longest payload that [`pooled_map`] takes without an allocation.
const LONGEST_MAPPED: usize = 32 << 10;
/// So many bytes inflate to at most a thousand times as many.
const INFLATED_AT_ONCE: usize = 1 << 10;
/// After inflating so many bytes it lets the loop serve others.
const INFLATED_PER_TURN: u32 = 1 << 20;

/// What the decoder passes to the session.
pub(super) enum Incoming {
    Message(Message),
    Ping(Bytes),
    Pong(Bytes),
    Close {
        close: Box<Close>,
        /// It came between the fragments of a message, which is lost.
        cuts_message: bool,
    },
    Violation(Violation),
    /// Nothing yet, but it has worked for long enough.
    TurnSpent,
}

pub(super) struct WebSocketDecoder {
    role: Role,
    max_message_len: usize,
    unfinished: Option<Box<Unfinished>>,
    inflater: Option<Box<Inflater>>,
    inflated_in_turn: u32,
    /// After a Close or a violation, input is dropped.
    has_ended: bool,
}

/// A message that comes in fragments, in several reads, or compressed.
struct Unfinished {
    opcode: Opcode,
    is_compressed: bool,
    payload: Vec<u8>,
    /// So many of a text's bytes are known to be whole characters.
    checked: usize,
    /// With the bytes of its payload that are still to come. `None` between two frames.
    frame: Option<Header>,
}

type Step = Result<Option<Incoming>, Violation>;

impl Decoder for WebSocketDecoder {
    type Message = Incoming;

    #[inline(always)]
    fn decode(&mut self, input: &mut Bytes) -> Result<Option<Incoming>> {
        match self.read_usual_frame(input) {
            Some(message) => Ok(Some(Incoming::Message(message))),
            None if input.is_empty() => Ok(None),
            None => Ok(self.step(input)),
        }
    }

    fn decode_eof(&mut self, input: &mut Bytes) -> Result<Option<Incoming>> {
        let is_cut = !input.is_empty() || self.is_mid_message();
        input.clear();
        let cut_off = Violation::of_protocol("the stream ended inside a message");
        Ok(is_cut.then_some(Incoming::Violation(cut_off)))
    }

    fn is_mid_message(&self) -> bool {
        self.unfinished.is_some()
    }

    fn held_bytes(&self) -> usize {
        let message = self.unfinished.as_ref().map_or(0, |it| it.payload.capacity());
        message + self.inflater.as_ref().map_or(0, |it| it.held_bytes())
    }
}

impl WebSocketDecoder {
    pub(super) fn new(role: Role, max_message_len: usize) -> Self {
        let (unfinished, inflater, inflated_in_turn, has_ended) = Default::default();
        Self { role, max_message_len, unfinished, inflater, inflated_in_turn, has_ended }
    }

    pub(super) fn set_compression(&mut self, agreement: Option<Agreement>) {
        self.inflater = agreement.map(|it| Box::new(Inflater::new(it)));
    }

    /// Takes a client's valid message, if it is one short and plain frame that has come whole.
    #[inline(always)]
    fn read_usual_frame(&self, input: &mut Bytes) -> Option<Message> {
        if self.role != Role::Server || self.has_ended || self.unfinished.is_some() {
            return None;
        }
        let (opcode, mask, payload) = Header::parse_usual(input)?;
        let end = payload.end;
        let masked = input.get(payload).filter(|it| it.len() <= self.max_message_len)?;
        if masked.len() > LONGEST_MAPPED {
            return None;
        }
        let mut is_ascii = false;
        let payload = pooled_map(masked, |from, to| is_ascii = mask.copy_unmasked(from, to));
        if opcode == Opcode::Text && !is_ascii && simdutf8::basic::from_utf8(&payload).is_err() {
            return None;
        }
        input.advance(end);
        Some(message(opcode, payload))
    }

    /// Takes one step into `input`, which is not empty.
    #[inline(never)]
    fn step(&mut self, input: &mut Bytes) -> Option<Incoming> {
        if self.has_ended {
            input.clear();
            return None;
        }
        let step = match &self.unfinished {
            Some(message) if message.frame.is_some() => self.read_payload(input),
            _ => self.read_frame(input),
        };
        step.unwrap_or_else(|violation| {
            input.clear();
            (self.has_ended, self.unfinished) = (true, None);
            Some(Incoming::Violation(violation))
        })
    }

    fn read_frame(&mut self, input: &mut Bytes) -> Step {
        let Some((header, start)) = Header::parse(input)? else { return Ok(None) };
        self.check(&header)?;
        let is_there = header.len <= (input.len() - start) as u64;
        let is_usual =
            is_there && header.is_final && !header.is_compressed && self.unfinished.is_none();
        if !is_usual && !header.opcode.is_control() {
            input.advance(start);
            let (opcode, is_compressed) = (header.opcode, header.is_compressed);
            let begin = || Unfinished {
                opcode,
                is_compressed,
                payload: Vec::new(),
                checked: 0,
                frame: None,
            };
            self.unfinished.get_or_insert_with(|| Box::new(begin())).frame = Some(header);
            if header.len > 0 && self.take_spent_turn() {
                return Ok(Some(Incoming::TurnSpent));
            }
            return self.read_payload(input);
        }
        if !is_there {
            return Ok(None);
        }
        let end = start + header.len as usize;
        let payload = unmasked(&input[start..end], header.mask);
        input.advance(end);
        Ok(Some(match header.opcode {
            Opcode::Text if simdutf8::basic::from_utf8(&payload).is_err() => {
                return Err(Violation::NOT_UTF8);
            }
            Opcode::Ping => Incoming::Ping(payload),
            Opcode::Pong => Incoming::Pong(payload),
            Opcode::Close => {
                self.has_ended = true;
                let cuts_message = self.unfinished.take().is_some();
                Incoming::Close { close: Box::new(parse_close(&payload)?), cuts_message }
            }
            opcode => Incoming::Message(message(opcode, payload)),
        }))
    }

    fn check(&self, header: &Header) -> Result<(), Violation> {
        let (is_control, is_continuation) =
            (header.opcode.is_control(), header.opcode == Opcode::Continuation);
        let why = if header.mask.is_some() != (self.role == Role::Server) {
            "a client must mask its frames, and a server must not"
        } else if header.is_compressed && (self.inflater.is_none() || is_control || is_continuation)
        {
            "a frame is marked as compressed, and cannot be"
        } else if is_control && (!header.is_final || header.len > Header::MAX_CONTROL_LEN as u64) {
            "a control frame is fragmented or too long"
        } else if !is_control && is_continuation != self.unfinished.is_some() {
            "a message's fragments are out of order"
        } else {
            let (is_compressed, so_far) = match &self.unfinished {
                Some(message) => (message.is_compressed, message.payload.len()),
                None => (header.is_compressed, 0),
            };
            let fits = header.len <= (self.max_message_len - so_far) as u64;
            return if fits || is_control || is_compressed {
                Ok(())
            } else {
                Err(Violation::TOO_BIG)
            };
        };
        Err(Violation::of_protocol(why))
    }

    /// Takes what is there of the current frame's payload.
    fn read_payload(&mut self, input: &mut Bytes) -> Step {
        let Some(unfinished) = &mut self.unfinished else { return Ok(None) };
        let (before, limit) = (unfinished.payload.len(), self.max_message_len);
        let is_whole = unfinished.take(input, self.inflater.as_deref_mut(), limit)?;
        unfinished.check_text(is_whole)?;
        if unfinished.is_compressed {
            self.inflated_in_turn += (unfinished.payload.len() - before) as u32;
        }
        if let Some(whole) = self.unfinished.take_if(|_| is_whole) {
            return Ok(Some(Incoming::Message(message(whole.opcode, whole.payload.into()))));
        }
        Ok(self.take_spent_turn().then_some(Incoming::TurnSpent))
    }

    fn take_spent_turn(&mut self) -> bool {
        let is_spent = self.inflated_in_turn >= INFLATED_PER_TURN;
        if is_spent {
            self.inflated_in_turn = 0;
        }
        is_spent
    }
}

impl Unfinished {
    /// Returns whether the message is whole.
    fn take(
        &mut self,
        input: &mut Bytes,
        inflater: Option<&mut Inflater>,
        limit: usize,
    ) -> Result<bool, Violation> {
        let Some(frame) = &mut self.frame else { return Ok(false) };
        let mut inflater = inflater.filter(|_| self.is_compressed);
        let mut len = frame.len.min(input.len() as u64) as usize;
        if let Some(inflater) = &mut inflater {
            len = len.min(INFLATED_AT_ONCE);
            let piece = &mut [0; INFLATED_AT_ONCE][..len];
            piece.copy_from_slice(&input[..len]);
            frame.mask.iter_mut().for_each(|mask| mask.apply(piece));
            inflater.inflate(piece, &mut self.payload, limit)?;
        } else {
            let start = self.payload.len();
            self.payload.extend_from_slice(&input[..len]);
            frame.mask.iter_mut().for_each(|mask| mask.apply(&mut self.payload[start..]));
        }
        input.advance(len);
        frame.len -= len as u64;
        let is_whole = self.frame.take_if(|it| it.len == 0).is_some_and(|it| it.is_final);
        if let Some(inflater) = inflater.filter(|_| is_whole) {
            inflater.finish(&mut self.payload, limit)?;
        }
        Ok(is_whole)
    }

    /// It fails at the first byte that cannot be UTF-8, and does not wait for the rest.
    fn check_text(&mut self, is_whole: bool) -> Result<(), Violation> {
        if self.opcode == Opcode::Text {
            self.checked += match simdutf8::compat::from_utf8(&self.payload[self.checked..]) {
                Ok(text) => text.len(),
                Err(cut) if cut.error_len().is_none() && !is_whole => cut.valid_up_to(),
                Err(_) => return Err(Violation::NOT_UTF8),
            };
        }
        Ok(())
    }
}

/// The read buffer is shared, so the mask comes off in a pooled copy. That also pins no read buffer.
fn unmasked(payload: &[u8], mask: Option<Mask>) -> Bytes {
    let Some(mut mask) = mask else { return pooled_copy(payload) };

    scratch::build(|copy| {
        copy.extend_from_slice(payload);
        mask.apply(copy);
    })
}

#[inline]
fn message(opcode: Opcode, payload: Bytes) -> Message {
    match opcode {
        Opcode::Text => Message::Text(Text(payload)),
        _ => Message::Binary(payload),
    }
}

fn parse_close(payload: &[u8]) -> Result<Close, Violation> {
    match *payload {
        [] => Ok(Close::new(Close::NO_CODE, "")),
        [high, low, ref reason @ ..] if Close::may_be_sent(u16::from_be_bytes([high, low])) => {
            let reason = str::from_utf8(reason).map_err(|_| Violation::NOT_UTF8)?;
            Ok(Close::new(u16::from_be_bytes([high, low]), reason))
        }
        _ => Err(Violation::of_protocol("a Close has no valid code")),
    }
}
