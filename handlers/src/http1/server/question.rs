//! What a request allows its response to be.

use http::{StatusCode, Version};

use crate::http1::fields::Announced;
use crate::http1::head::{Asked, Facts, Framing};
use crate::http1::writing::{self, BodyWriter, misuse};
use crate::http1::{Request, Response};
use crate::{Bytes, Result};

#[derive(Clone, Copy)]
pub(super) struct Question {
    asked: Asked,
    is_old: bool,
    /// The connection ends after the response.
    is_last: bool,
    /// The client may hold its body back until it hears `100 Continue`.
    awaits_continue: bool,
    head_len: u32,
}

/// How a final response goes out.
pub(super) struct Answer {
    /// What its head says of the body.
    pub(super) framing: Option<Framing>,
    pub(super) body: BodyWriter,
    pub(super) connection: Option<&'static str>,
}

impl Question {
    /// For the answer to what is no request.
    pub(super) const UNKNOWN: Self = Self {
        asked: Asked::Usual,
        is_old: false,
        is_last: true,
        awaits_continue: false,
        head_len: 0,
    };

    #[inline]
    pub(super) fn new(request: &Request, facts: Facts) -> Self {
        let asked = Asked::by(request, facts.switches);
        let is_old = request.version() == Version::HTTP_10;
        let Facts { is_last, expects_continue: awaits_continue, head_len, .. } = facts;
        Self { asked, is_old, is_last, awaits_continue, head_len }
    }

    pub(super) fn head_len(&self) -> usize {
        self.head_len as usize
    }

    pub(super) fn may_switch(&self) -> bool {
        self.asked.may_switch()
    }

    /// Whether the connection goes on after the response, whose head need not say so.
    #[inline]
    pub(super) fn is_usual(&self) -> bool {
        self.asked == Asked::Usual && !self.is_old && !self.is_last && !self.awaits_continue
    }

    pub(super) fn takes_interim_responses(&self) -> bool {
        !self.is_old
    }

    pub(super) fn awaits_continue(&self) -> bool {
        self.awaits_continue
    }

    pub(super) fn end_wait_for_continue(&mut self) {
        self.awaits_continue = false;
    }

    pub(super) fn is_last(&self) -> bool {
        self.is_last
    }

    pub(super) fn make_last(&mut self) {
        self.is_last = true;
    }

    /// Whether another protocol follows a response with `status`.
    #[inline]
    pub(super) fn is_switched_by(&self, status: StatusCode) -> Result<bool> {
        match (self.asked, status) {
            (Asked::Upgrade, StatusCode::SWITCHING_PROTOCOLS) => Ok(true),
            (_, StatusCode::SWITCHING_PROTOCOLS) => {
                Err(misuse("a 101 needs a request for an upgrade, with no body"))
            }
            (asked, status) => Ok(asked == Asked::Connect && status.is_success()),
        }
    }

    /// `body` is `None` if more of it follows the head.
    #[inline]
    pub(super) fn answer(
        &mut self,
        response: &Response,
        announced: &Announced,
        body: Option<&Bytes>,
    ) -> Result<Answer> {
        let of_unknown_length = if self.is_old { Framing::UntilEof } else { Framing::Chunked };
        let (framing, body) = match response.status() {
            StatusCode::NO_CONTENT => (None, BodyWriter::Dropping),
            StatusCode::NOT_MODIFIED => {
                (announced.length.map(Framing::Sized), BodyWriter::Dropping)
            }
            _ if self.asked == Asked::Head => {
                // An empty body may have been left out, and then says nothing of a GET's length.
                let length =
                    announced.length.or(body.map(|it| it.len() as u64).filter(|&it| it > 0));
                (length.filter(|_| !announced.is_chunked).map(Framing::Sized), BodyWriter::Dropping)
            }
            _ => {
                let length = writing::length(announced, body)?;
                let framing = length.map_or(of_unknown_length, Framing::Sized);
                (Some(framing), BodyWriter::Framed(framing))
            }
        };
        // Nobody knows if a body that was not invited will come, or what follows a refused tunnel.
        self.is_last |= announced.closes
            || framing == Some(Framing::UntilEof)
            || self.awaits_continue
            || self.asked == Asked::Connect;
        let connection = match self.is_last {
            true => (!announced.closes).then_some("close"),
            false => (self.is_old && !announced.keeps_alive).then_some("keep-alive"),
        };
        Ok(Answer { framing, body, connection })
    }
}
