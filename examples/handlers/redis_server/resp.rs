//! The server's side of RESP, Redis's protocol.
//!
//! A command is an array of strings, `*2\r\n$3\r\nGET\r\n$1\r\nk\r\n`, or an inline one: a line of
//! words. The stream cannot be followed past an error, so the rest of it is dropped.

use std::mem;

use nioxide_handlers::channel::bytes::Buf;
use nioxide_handlers::channel::{Decoder, EncodeBuffer, Encoder};
use nioxide_handlers::{Bytes, Error, ErrorKind, LineCodec, Result};

use crate::inline;

/// The arguments of one command, together.
const MAX_COMMAND_LEN: usize = 64 << 20;
const MAX_ARGUMENTS: usize = 1 << 20;
const MAX_INLINE_LEN: usize = 64 << 10;
const MAX_HEADER_LEN: usize = "*-9223372036854775808\r\n".len();

/// A name, and then its arguments.
pub(crate) type Command = Vec<Bytes>;

pub(crate) enum Reply {
    Status(&'static str),
    /// One line.
    Error(String),
    Integer(i64),
    Bulk(Bytes),
    Null,
}

/// Takes arguments off the input as they arrive, so that none is parsed twice.
#[derive(Clone)]
pub(crate) struct RespCodec {
    inline: LineCodec,
    max_command_len: usize,
    /// The part of an array that has arrived, its size, and how many arguments it still lacks.
    command: Command,
    command_len: usize,
    missing: usize,
    has_failed: bool,
}

impl RespCodec {
    pub(crate) fn new() -> Self {
        Self::with_limit(MAX_COMMAND_LEN)
    }

    pub(crate) fn with_limit(max_command_len: usize) -> Self {
        let inline = LineCodec::new().max_line_len(MAX_INLINE_LEN.min(max_command_len));
        Self {
            inline,
            max_command_len,
            command: Vec::new(),
            command_len: 0,
            missing: 0,
            has_failed: false,
        }
    }

    fn decode_command(&mut self, input: &mut Bytes) -> Result<Option<Command>> {
        if self.missing == 0 {
            if !input.starts_with(b"*") {
                return self.decode_inline(input);
            }
            self.begin_array(input)?;
        }
        while self.missing > 0 {
            let Some(argument) = self.decode_argument(input)? else { return Ok(None) };
            self.command.push(argument);
            self.missing -= 1;
        }
        Ok((!self.command.is_empty()).then(|| mem::take(&mut self.command)))
    }

    fn decode_inline(&mut self, input: &mut Bytes) -> Result<Option<Command>> {
        let Some(line) = self.inline.decode(input)? else { return Ok(None) };
        let command = inline::words(&line).ok_or_else(|| malformed("unbalanced quotes"))?;
        Ok((!command.is_empty()).then_some(command))
    }

    fn begin_array(&mut self, input: &mut Bytes) -> Result<()> {
        let Some((header_len, count)) = header(input, b'*')? else { return Ok(()) };
        // Like an empty array, a null one asks for nothing.
        self.missing = usize::try_from(count.max(0)).unwrap_or(usize::MAX);
        if self.missing > MAX_ARGUMENTS {
            return Err(over_limit(MAX_ARGUMENTS, "arguments"));
        }
        self.command_len = 0;
        input.advance(header_len);
        Ok(())
    }

    fn decode_argument(&mut self, input: &mut Bytes) -> Result<Option<Bytes>> {
        let Some((header_len, len)) = header(input, b'$')? else { return Ok(None) };
        let len = usize::try_from(len).map_err(|_| malformed("invalid bulk length"))?;
        if len > self.max_command_len - self.command_len {
            return Err(over_limit(self.max_command_len, "bytes"));
        }
        let Some(ending) = input.get(header_len + len..header_len + len + 2) else {
            return Ok(None);
        };
        if ending != b"\r\n" {
            return Err(malformed("a bulk string does not end in CRLF"));
        }
        let argument = input.slice(header_len..header_len + len);
        input.advance(header_len + len + 2);
        self.command_len += len;
        Ok(Some(argument))
    }
}

impl Decoder for RespCodec {
    type Message = Command;

    fn decode(&mut self, input: &mut Bytes) -> Result<Option<Command>> {
        let outcome = if self.has_failed { Ok(None) } else { self.decode_command(input) };
        self.has_failed |= outcome.is_err();
        if self.has_failed {
            input.clear();
        }
        outcome
    }

    fn is_mid_message(&self) -> bool {
        self.missing > 0 && !self.has_failed
    }

    fn decode_eof(&mut self, input: &mut Bytes) -> Result<Option<Command>> {
        if self.has_failed || (input.is_empty() && self.missing == 0) {
            return Ok(None);
        }
        Err(malformed("the last command is cut off"))
    }

    fn forget_unread(&mut self) {
        self.inline.forget_unread();
    }

    fn max_unread_bytes(&self) -> usize {
        MAX_HEADER_LEN + self.max_command_len + 2
    }
}

impl Encoder for RespCodec {
    type Message = Reply;

    fn encode(&mut self, reply: Reply, output: &mut EncodeBuffer) -> Result<()> {
        match reply {
            Reply::Status(text) => write!(output, "+{text}")?,
            Reply::Error(text) => write!(output, "-{text}")?,
            Reply::Integer(number) => write!(output, ":{number}")?,
            Reply::Bulk(bytes) => {
                write!(output, "${}\r\n", bytes.len())?;
                output.put_bytes(bytes);
            }
            Reply::Null => output.put_slice(b"$-1"),
        }
        output.put_slice(b"\r\n");
        Ok(())
    }
}

/// The length and the number of a line like `$5\r\n`, if all of it is there.
fn header(input: &[u8], marker: u8) -> Result<Option<(usize, i64)>> {
    if let Some(other) = input.first().filter(|&&first| first != marker) {
        let (marker, other) = (char::from(marker), other.escape_ascii());
        return Err(malformed(&format!("expected '{marker}', got '{other}'")));
    }
    let invalid = || malformed("invalid length");
    let Some(end) = input.iter().take(MAX_HEADER_LEN).position(|&byte| byte == b'\n') else {
        return if input.len() < MAX_HEADER_LEN { Ok(None) } else { Err(invalid()) };
    };
    let digits = input[1..end].strip_suffix(b"\r");
    let number = digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
    Ok(Some((end + 1, number.ok_or_else(invalid)?)))
}

fn malformed(fault: &str) -> Error {
    Error::new(ErrorKind::Decode, fault.to_owned())
}

fn over_limit(limit: usize, unit: &str) -> Error {
    Error::new(ErrorKind::LimitExceeded, format!("a command is over the limit of {limit} {unit}"))
}
