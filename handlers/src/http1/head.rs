//! Parsing the head of a request or a response, and finding out what follows it (RFC 9112, section 6.3).

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::rc::Rc;

use http::{Method, StatusCode, Uri, Version};
use httparse::{ParserConfig, Status};
use nioxide_channel::pooled_copy;

use super::decoder::Refusal;
use super::fields::{self, Announced, Expectation, MAX_FIELDS};
use super::spare::Recycled;
use super::{Request, Response};

/// How the end of a body is found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Framing {
    Sized(u64),
    Chunked,
    UntilEof,
}

impl Framing {
    pub(super) const NONE: Self = Self::Sized(0);
}

/// What a head means for the stream.
#[derive(Clone, Copy)]
pub(crate) struct Facts {
    pub(super) body: Framing,
    /// The connection ends after this message.
    pub(super) is_last: bool,
    /// Another protocol follows this response, or may follow this request.
    pub(super) switches: bool,
    pub(super) expects_continue: bool,
    /// Of a request.
    pub(super) head_len: u32,
}

impl Facts {
    pub(super) fn has_body(&self) -> bool {
        self.body != Framing::NONE
    }
}

/// A message and its facts, and the length of what it was made from. `None` if its head is not all there.
type Parsed<M> = Result<Option<(Box<M>, Facts, usize)>, Refusal>;

/// The kind of message that one side reads.
pub(crate) trait HeadParser: 'static {
    type Message: 'static;

    fn parse(&mut self, input: &[u8]) -> Parsed<Self::Message>;
}

pub(super) struct Requests;

impl HeadParser for Requests {
    type Message = Request;

    #[inline]
    fn parse(&mut self, input: &[u8]) -> Parsed<Request> {
        let mut fields = [const { MaybeUninit::uninit() }; MAX_FIELDS];
        let mut parsed = httparse::Request::new(&mut []);
        let Status::Complete(len) = parsed.parse_with_uninit_headers(input, &mut fields)? else {
            return Ok(None);
        };
        let mut request = Request::recycled();
        // The default is GET.
        if let Some(method) = parsed.method.filter(|&it| it != "GET") {
            *request.method_mut() = Method::from_bytes(method.as_bytes())
                .map_err(|_| Refusal::malformed("the method is malformed"))?;
        }
        // The default is the root.
        if let Some(target) = parsed.path.filter(|&it| it != "/") {
            *request.uri_mut() = Uri::from_maybe_shared(pooled_copy(target.as_bytes()))
                .map_err(|_| Refusal::malformed("the target is malformed"))?;
        }
        *request.version_mut() = version(parsed.version);
        fields::fill(request.headers_mut(), parsed.headers, &input[..len])?;
        let facts = facts_of_request(&request, len)?;
        Ok(Some((request, facts, len)))
    }
}

#[inline]
fn facts_of_request(request: &Request, head_len: usize) -> Result<Facts, Refusal> {
    let (announced, uri) = (Announced::by(request.headers())?, request.uri());
    let (is_old, is_connect) =
        (request.version() == Version::HTTP_10, request.method() == Method::CONNECT);
    let body = framing(&announced, request.version())?.unwrap_or(Framing::NONE);
    let names_a_host_alone = uri.scheme().is_none() && uri.authority().is_some();
    if is_connect != names_a_host_alone || uri.path() == "*" && request.method() != Method::OPTIONS
    {
        return Err(Refusal::malformed("the target's form does not fit the method"));
    }
    if announced.hosts > 1 || announced.hosts == 0 && !is_old {
        return Err(Refusal::malformed("there must be exactly one Host"));
    }
    if is_connect && body != Framing::NONE {
        return Err(Refusal::malformed("CONNECT can have no body"));
    }
    let expectation = if is_old { Expectation::None } else { announced.expectation };
    if expectation == Expectation::Unknown {
        let why = "no expectation but `100-continue` is supported";
        return Err(Refusal { status: StatusCode::EXPECTATION_FAILED, why });
    }
    Ok(Facts {
        head_len: head_len as u32,
        body,
        is_last: is_last(&announced, request.version()),
        switches: is_connect || announced.asks_for_upgrade() && !is_old && body == Framing::NONE,
        expects_continue: expectation == Expectation::Continue && body != Framing::NONE,
    })
}

/// What of a request decides how its response is read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Asked {
    Usual,
    Head,
    Connect,
    Upgrade,
}

impl Asked {
    #[inline]
    pub(super) fn by(request: &Request, asks_for_upgrade: bool) -> Self {
        match *request.method() {
            Method::HEAD => Self::Head,
            Method::CONNECT => Self::Connect,
            _ if asks_for_upgrade => Self::Upgrade,
            _ => Self::Usual,
        }
    }

    pub(super) fn may_switch(self) -> bool {
        matches!(self, Self::Connect | Self::Upgrade)
    }
}

/// Clones share the requests that await a final response, oldest first, each with whether it is the last.
#[derive(Clone, Default)]
pub(crate) struct Responses {
    awaited: Rc<RefCell<VecDeque<(Asked, bool)>>>,
    /// A body up to this length is put in its message, if all of it has come with the head.
    longest_joined_body: u16,
}

impl Responses {
    pub(super) fn joining_short_bodies() -> Self {
        Self { longest_joined_body: 8 << 10, ..Self::default() }
    }

    pub(crate) fn expect(&self, asked: Asked, is_last: bool) {
        self.awaited.borrow_mut().push_back((asked, is_last));
    }

    fn facts_of(&self, response: &Response) -> Result<Facts, Refusal> {
        let (status, mut awaited) = (response.status(), self.awaited.borrow_mut());
        let &(asked, was_last) =
            awaited.front().ok_or(Refusal::malformed("no request has asked for it"))?;
        let bodiless = Facts {
            body: Framing::NONE,
            is_last: false,
            switches: false,
            expects_continue: false,
            head_len: 0,
        };
        let switches = match asked {
            Asked::Upgrade if status == StatusCode::SWITCHING_PROTOCOLS => true,
            _ if status == StatusCode::SWITCHING_PROTOCOLS => {
                return Err(Refusal::malformed("no request has asked for an upgrade"));
            }
            _ if status.is_informational() => return Ok(bodiless),
            _ => asked == Asked::Connect && status.is_success(),
        };
        awaited.pop_front();
        if switches {
            return Ok(Facts { switches, ..bodiless });
        }
        let announced = Announced::by(response.headers())?;
        let has_body = asked != Asked::Head
            && !matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
        let framing = framing(&announced, response.version())?.unwrap_or(Framing::UntilEof);
        let body = if has_body { framing } else { Framing::NONE };
        let is_last =
            was_last || body == Framing::UntilEof || is_last(&announced, response.version());
        Ok(Facts { body, is_last, ..bodiless })
    }
}

impl HeadParser for Responses {
    type Message = Response;

    fn parse(&mut self, input: &[u8]) -> Parsed<Response> {
        let mut fields = [const { MaybeUninit::uninit() }; MAX_FIELDS];
        let (mut parsed, config) = (httparse::Response::new(&mut []), ParserConfig::default());
        let status = config.parse_response_with_uninit_headers(&mut parsed, input, &mut fields)?;
        let Status::Complete(len) = status else { return Ok(None) };
        let mut response = Response::recycled();
        *response.status_mut() = StatusCode::from_u16(parsed.code.unwrap_or_default())
            .map_err(|_| Refusal::malformed("the status is malformed"))?;
        *response.version_mut() = version(parsed.version);
        fields::fill(response.headers_mut(), parsed.headers, &input[..len])?;
        let facts = self.facts_of(&response)?;
        if let Framing::Sized(body_len @ 1..) = facts.body
            && body_len <= self.longest_joined_body.into()
            && let Some(body) = input[len..].get(..body_len as usize)
        {
            *response.body_mut() = pooled_copy(body);
            return Ok(Some((response, Facts { body: Framing::NONE, ..facts }, len + body.len())));
        }
        Ok(Some((response, facts, len)))
    }
}

fn framing(announced: &Announced, version: Version) -> Result<Option<Framing>, Refusal> {
    match announced.is_chunked {
        true if version == Version::HTTP_10 => {
            Err(Refusal::malformed("HTTP/1.0 has no Transfer-Encoding"))
        }
        true => Ok(Some(Framing::Chunked)),
        false => Ok(announced.length.map(Framing::Sized)),
    }
}

pub(super) fn is_last(announced: &Announced, version: Version) -> bool {
    announced.closes || version == Version::HTTP_10 && !announced.keeps_alive
}

fn version(minor: Option<u8>) -> Version {
    if minor == Some(0) { Version::HTTP_10 } else { Version::HTTP_11 }
}
