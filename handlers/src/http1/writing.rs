//! Writing heads and bodies. `http` lets no line ending into a field, a method or a target, so none
//! can break out of its line.

use std::mem;

use http::header::{CONNECTION, CONTENT_LENGTH, DATE, HOST, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Version};
use nioxide_channel::{ChannelPromise, EncodeBuffer, HandlerContext, PooledBuffer};

use super::fields::Announced;
use super::head::Framing;
use super::message::Content;
use super::{Part, Request, Response, date};
use crate::{Bytes, Error, ErrorKind, Result, scratch};

/// Up to this size a body is copied behind its head, and the two make one write.
const COPY_LIMIT: usize = 2 << 10;

/// A body on its way out.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum BodyWriter {
    /// With the bytes that a sized one still lacks.
    Framed(Framing),
    /// The message can have none, as the response to a `HEAD` cannot.
    Dropping,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Progress {
    GoesOn,
    Ended,
}

impl BodyWriter {
    /// Writes `head`, and then `data` as the next of the body.
    #[inline]
    pub(super) fn write_data<H, Next: 'static>(
        &mut self,
        ctx: &mut HandlerContext<H, Next, Bytes>,
        head: impl FnOnce(&mut PooledBuffer),
        data: Bytes,
        promise: ChannelPromise,
    ) -> Result<()> {
        let data = if *self == Self::Dropping { Bytes::new() } else { data };
        let chunk = self.admit(data.len() as u64)?;
        let is_copied = data.len() <= COPY_LIMIT;
        let front = scratch::build(|output| {
            head(output);
            if let Some(len) = chunk {
                write_chunk_line(output, len);
            }
            if is_copied {
                output.extend_from_slice(&data);
                output.extend_from_slice(ending(chunk));
            }
        });
        if is_copied {
            ctx.forward_write(front, promise);
            return Ok(());
        }
        if !front.is_empty() {
            ctx.write(front)?;
        }
        if chunk.is_some() {
            ctx.write(data)?;
            ctx.forward_write(Bytes::from_static(ending(chunk)), promise);
        } else {
            ctx.forward_write(data, promise);
        }
        Ok(())
    }

    /// Writes what follows a head.
    pub(super) fn write<H, Next: 'static, M>(
        &mut self,
        ctx: &mut HandlerContext<H, Next, Bytes>,
        content: Content<M>,
        promise: ChannelPromise,
    ) -> Result<Progress> {
        match content {
            Content::Part(Part::Whole(_) | Part::Head(_)) | Content::Forwarded(_) => {
                return Err(misuse("a head was written before the end of the last body"));
            }
            Content::Part(Part::Data(data)) => self.write_data(ctx, |_| {}, data, promise)?,
            Content::Part(Part::End(trailers)) => {
                ctx.forward_write(self.end(&trailers)?, promise);
                return Ok(Progress::Ended);
            }
            Content::File(..) if *self == Self::Dropping => ctx.complete(promise, Ok(())),
            Content::File(file, range) => {
                let chunk = self.admit(range.end.saturating_sub(range.start))?;
                if let Some(len) = chunk {
                    ctx.write(scratch::build(|output| write_chunk_line(output, len)))?;
                }
                ctx.write_file(file, range)?;
                ctx.forward_write(Bytes::from_static(ending(chunk)), promise);
            }
        }
        Ok(Progress::GoesOn)
    }

    /// Counts `len` more bytes, and returns that if they are to be a chunk.
    #[inline]
    fn admit(&mut self, len: u64) -> Result<Option<u64>> {
        if let Self::Framed(Framing::Sized(left)) = self {
            let too_long = || misuse("a body is longer than its Content-Length");
            *left = left.checked_sub(len).ok_or_else(too_long)?;
        }
        Ok((*self == Self::Framed(Framing::Chunked) && len > 0).then_some(len))
    }

    fn end(self, trailers: &HeaderMap) -> Result<Bytes> {
        match self {
            Self::Framed(Framing::Sized(1..)) => {
                Err(misuse("a body is shorter than its Content-Length"))
            }
            Self::Framed(Framing::Chunked) => Ok(scratch::build(|output| {
                output.extend_from_slice(b"0\r\n");
                write_fields(output, trailers, None);
                output.extend_from_slice(b"\r\n");
            })),
            _ => Ok(Bytes::new()),
        }
    }
}

/// The length of a message's body. `body` is `None` if more of that follows its head.
#[inline]
pub(super) fn length(announced: &Announced, body: Option<&Bytes>) -> Result<Option<u64>> {
    match (announced.length, body.map(|it| it.len() as u64)) {
        (Some(announced), Some(real)) if announced != real => {
            Err(misuse("a body's length is not its Content-Length"))
        }
        (announced, real) => Ok(real.or(announced)),
    }
}

#[inline]
pub(super) fn announced(fields: &HeaderMap) -> Result<Announced> {
    Announced::by(fields).map_err(|refusal| misuse(refusal.why))
}

#[cold]
pub(super) fn misuse(why: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, format!("cannot write HTTP: {why}"))
}

/// `connection` takes the place of the response's own field of that name.
#[inline]
pub(super) fn response_head(
    output: &mut PooledBuffer,
    response: &Response,
    has_date: bool,
    framing: Option<Framing>,
    connection: Option<&str>,
) {
    write_status_line(output, response.status());
    write_fields(output, response.headers(), connection);
    if !has_date {
        date::refresh();
        write_all(output, [date::line()]);
    }
    end_head(output, framing);
}

/// Writes all of `response` and returns true, if it has a body and no field that bears on its framing or
/// on the connection.
#[inline(always)]
pub(super) fn plain_response(output: &mut EncodeBuffer, response: &mut Response) -> bool {
    let (status, fields) = (response.status(), response.headers());
    let is_special =
        |name: &_| matches!(*name, CONNECTION | CONTENT_LENGTH | DATE | TRANSFER_ENCODING);
    if matches!(status.as_u16(), ..200 | 204 | 304) || fields.keys().any(is_special) {
        return false;
    }
    write_status_line(output, status);
    for (name, value) in fields {
        write_field(output, name.as_str(), value.as_bytes());
    }
    write_all(output, [date::line()]);
    end_head(output, Some(Framing::Sized(response.body().len() as u64)));
    match response.body_mut() {
        body if body.len() <= COPY_LIMIT => output.put_slice(body),
        body => output.put_bytes(mem::take(body)),
    }
    true
}

#[inline(always)]
fn write_status_line(output: &mut impl Append, status: StatusCode) {
    if status == StatusCode::OK {
        output.append(b"HTTP/1.1 200 OK\r\n");
    } else {
        let reason = status.canonical_reason().unwrap_or_default();
        write_all(output, ["HTTP/1.1 ", status.as_str(), " ", reason, "\r\n"]);
    }
}

/// The head of a request in HTTP/1.1 that has a `Host`, with only a path as its target. It loses its
/// `Connection` unless `is_upgrade`, and gains the `added` fields.
#[inline]
pub(super) fn forwarded_head(
    output: &mut PooledBuffer,
    request: &Request,
    is_upgrade: bool,
    added: &[(&str, &[u8])],
    framing: Option<Framing>,
) {
    write_request_line(output, request, false);
    let fields = request.headers().iter().filter(|&(name, _)| is_upgrade || name != CONNECTION);
    write_fields(output, fields, None);
    added.iter().for_each(|(name, value)| write_field(output, name, value));
    end_head(output, framing);
}

/// A request with no `Host` gets its URI's, and then only the path as its target.
pub(crate) fn request_head(output: &mut PooledBuffer, request: &Request, framing: Option<Framing>) {
    let has_host = request.headers().contains_key(HOST);
    write_request_line(output, request, has_host);
    if !has_host
        && let authority = authority(request)
        && !authority.is_empty()
    {
        write_all(output, ["host: ", authority, "\r\n"]);
    }
    write_fields(output, request.headers(), None);
    end_head(output, framing);
}

#[inline(always)]
fn write_request_line(output: &mut PooledBuffer, request: &Request, may_be_absolute: bool) {
    let uri = request.uri();
    write_all(output, [request.method().as_str(), " "]);
    if request.method() == Method::CONNECT {
        write_all(output, [authority(request)]);
    } else {
        if may_be_absolute && let Some(scheme) = uri.scheme_str() {
            write_all(output, [scheme, "://", authority(request)]);
        }
        write_all(output, [if uri.path().is_empty() { "/" } else { uri.path() }]);
        if let Some(query) = uri.query() {
            write_all(output, ["?", query]);
        }
    }
    let is_old = request.version() == Version::HTTP_10;
    write_all(output, [if is_old { " HTTP/1.0\r\n" } else { " HTTP/1.1\r\n" }]);
}

/// Credentials in a URI are not sent.
pub(super) fn authority(request: &Request) -> &str {
    request.uri().authority().and_then(|it| it.as_str().rsplit('@').next()).unwrap_or("")
}

/// The fields that frame a body are left out, since those are the stage's to write.
#[inline]
fn write_fields<'a>(
    output: &mut PooledBuffer,
    fields: impl IntoIterator<Item = (&'a HeaderName, &'a HeaderValue)>,
    connection: Option<&str>,
) {
    for (name, value) in fields {
        match *name {
            CONTENT_LENGTH | TRANSFER_ENCODING => {}
            CONNECTION if connection.is_some() => {}
            _ => write_field(output, name.as_str(), value.as_bytes()),
        }
    }
    if let Some(option) = connection {
        write_all(output, ["connection: ", option, "\r\n"]);
    }
}

#[inline(always)]
fn write_field(output: &mut impl Append, name: &str, value: &[u8]) {
    output.append(name.as_bytes());
    output.append(b": ");
    output.append(value);
    output.append(b"\r\n");
}

#[inline(always)]
fn end_head(output: &mut impl Append, framing: Option<Framing>) {
    match framing {
        Some(Framing::Sized(len)) => {
            output.append(b"content-length: ");
            output.append(itoa::Buffer::new().format(len).as_bytes());
            output.append(b"\r\n\r\n");
        }
        Some(Framing::Chunked) => write_all(output, ["transfer-encoding: chunked\r\n\r\n"]),
        Some(Framing::UntilEof) | None => write_all(output, ["\r\n"]),
    }
}

fn write_chunk_line(output: &mut PooledBuffer, len: u64) {
    for place in (0..=len.ilog(16)).rev() {
        output.extend_from_slice(&[b"0123456789abcdef"[(len >> (4 * place)) as usize % 16]]);
    }
    output.extend_from_slice(b"\r\n");
}

fn ending(chunk: Option<u64>) -> &'static [u8] {
    if chunk.is_some() { b"\r\n" } else { b"" }
}

#[inline(always)]
fn write_all<const N: usize>(output: &mut impl Append, pieces: [impl AsRef<[u8]>; N]) {
    for piece in &pieces {
        output.append(piece.as_ref());
    }
}

/// A buffer in which a head is built.
trait Append {
    fn append(&mut self, bytes: &[u8]);
}

impl Append for PooledBuffer {
    #[inline(always)]
    fn append(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

impl Append for EncodeBuffer {
    #[inline(always)]
    fn append(&mut self, bytes: &[u8]) {
        self.put_slice(bytes);
    }
}
