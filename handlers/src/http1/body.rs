//! Reading a body, to its length, its last chunk or the end of the stream.

use http::HeaderMap;
use httparse::Status;
use nioxide_channel::bytes::Buf;

use super::decoder::{Decoded, Refusal};
use super::fields::{self, MAX_FIELDS};
use super::head::Framing;
use crate::Bytes;
use crate::codec::Cutter;

/// With its extensions and its CRLF.
const MAX_CHUNK_LINE_LEN: usize = 4 << 10;

pub(super) struct BodyReader {
    next: Next,
    cutter: Cutter,
}

#[derive(Clone, Copy, PartialEq)]
enum Next {
    /// So many bytes, and then the end.
    Rest(u64),
    Anything,
    ChunkLine,
    Chunk(u64),
    ChunkEnding,
    /// The lines up to `whole` have been checked, and there is no line ending from there to `searched`.
    Trailers {
        whole: usize,
        searched: usize,
    },
}

type Step<M> = Result<Option<Decoded<M>>, Refusal>;

impl BodyReader {
    pub(super) fn new(framing: Framing) -> Self {
        let next = match framing {
            Framing::Sized(len) => Next::Rest(len),
            Framing::Chunked => Next::ChunkLine,
            Framing::UntilEof => Next::Anything,
        };
        Self { next, cutter: Cutter::default() }
    }

    pub(super) fn ends_with_the_stream(&self) -> bool {
        self.next == Next::Anything
    }

    /// Takes one step into `input`, which is not empty.
    pub(super) fn read<M>(&mut self, input: &mut Bytes, max_trailers_len: usize) -> Step<M> {
        match self.next {
            Next::Rest(left) => {
                let (data, left) = self.take(input, left);
                self.next = Next::Rest(left);
                Ok(Some(if left == 0 { Decoded::Last(data, None) } else { Decoded::Data(data) }))
            }
            Next::Anything => Ok(Some(Decoded::Data(self.take(input, u64::MAX).0))),
            Next::ChunkLine => self.read_chunk_line(input).map(|()| None),
            Next::Chunk(left) => {
                let (data, left) = self.take(input, left);
                self.next = if left == 0 { Next::ChunkEnding } else { Next::Chunk(left) };
                Ok(Some(Decoded::Data(data)))
            }
            Next::ChunkEnding if input.starts_with(b"\r\n") => {
                input.advance(2);
                self.next = Next::ChunkLine;
                Ok(None)
            }
            Next::ChunkEnding if input == "\r" => Ok(None),
            Next::ChunkEnding => Err(Refusal::malformed("a chunk does not end in CRLF")),
            Next::Trailers { whole, searched } => {
                self.read_trailers(input, max_trailers_len, whole, searched)
            }
        }
    }

    /// Takes up to `most` bytes, and returns how many of those are still to come.
    fn take(&mut self, input: &mut Bytes, most: u64) -> (Bytes, u64) {
        let len = most.min(input.len() as u64) as usize;
        (self.cutter.cut(input, len, 0..len), most - len as u64)
    }

    /// A bare LF is refused here, though not in a head: proxies differ on where it ends a line.
    fn read_chunk_line(&mut self, input: &mut Bytes) -> Result<(), Refusal> {
        let Some(end) = memchr::memchr(b'\n', &input[..input.len().min(MAX_CHUNK_LINE_LEN)]) else {
            let is_too_long = input.len() >= MAX_CHUNK_LINE_LEN;
            return if is_too_long {
                Err(Refusal::malformed("a chunk's line is too long"))
            } else {
                Ok(())
            };
        };
        let size = input[..end].strip_suffix(b"\r").and_then(chunk_size);
        self.next = match size.ok_or(Refusal::malformed("a chunk's size is malformed"))? {
            0 => Next::Trailers { whole: 0, searched: 0 },
            size => Next::Chunk(size),
        };
        input.advance(end + 1);
        Ok(())
    }

    fn read_trailers<M>(
        &mut self,
        input: &mut Bytes,
        limit: usize,
        mut whole: usize,
        searched: usize,
    ) -> Step<M> {
        let window = &input[..input.len().min(limit)];
        for end in memchr::memchr_iter(b'\n', &window[searched..]).map(|it| searched + it + 1) {
            match &window[whole..end] {
                b"\r\n" => {
                    let trailers =
                        (whole > 0).then(|| parse_trailers(&window[..end])).transpose()?;
                    input.advance(end);
                    return Ok(Some(Decoded::Last(Bytes::new(), trailers.map(Box::new))));
                }
                line if line.ends_with(b"\r\n") => whole = end,
                _ => return Err(Refusal::malformed("a trailer does not end in CRLF")),
            }
        }
        self.next = Next::Trailers { whole, searched: window.len() };
        if window.len() == limit {
            Err(Refusal::too_large("the trailers are too long"))
        } else {
            Ok(None)
        }
    }
}

/// Extensions are checked for stray control characters and open quotes, and dropped.
fn chunk_size(line: &[u8]) -> Option<u64> {
    let (digits, rest) = line.split_at(line.iter().take_while(|it| it.is_ascii_hexdigit()).count());
    let is_printable = rest.iter().all(|&it| it == b'\t' || !it.is_ascii_control());
    // A proxy that reads on to a closing quote would find the chunk's data in another place.
    let is_sound = is_printable
        && !fields::ends_in_quotes(rest)
        && matches!(rest.trim_ascii_start(), [] | [b';', ..]);
    fields::number(digits, 16).filter(|_| is_sound)
}

fn parse_trailers(text: &[u8]) -> Result<HeaderMap, Refusal> {
    let mut fields = [httparse::EMPTY_HEADER; MAX_FIELDS];
    match httparse::parse_headers(text, &mut fields)? {
        Status::Complete((_, fields)) => {
            let mut trailers = HeaderMap::new();
            fields::fill(&mut trailers, fields, text).map(|()| trailers)
        }
        Status::Partial => Err(Refusal::malformed("the trailers are malformed")),
    }
}
