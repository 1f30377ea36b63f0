//! What a request that is being written means for its connection.

use http::{Method, Version};

use super::Request;
use super::fields::Expectation;
use super::head::{self, Asked, Framing};
use super::writing::{self, BodyWriter, Progress, misuse};
use crate::Result;

#[derive(Clone, Copy, Debug)]
pub(super) struct Asking {
    pub(super) asked: Asked,
    /// The connection ends after the response.
    pub(super) is_last: bool,
    /// Whether more of the body follows the head.
    pub(super) progress: Progress,
    /// None of that is with the head, and the server has yet to invite it.
    pub(super) awaits_continue: bool,
    framing: Framing,
    usually_has_body: bool,
}

impl Asking {
    /// It fails if the request cannot be written as it is.
    #[inline]
    pub(super) fn of(request: &Request, progress: Progress) -> Result<Self> {
        let (announced, data) = (writing::announced(request.headers())?, request.body());
        let is_old = request.version() == Version::HTTP_10;
        if announced.hosts == 0 && request.uri().authority().is_none() && !is_old {
            return Err(misuse("a request needs a Host, or a URI with one"));
        }
        let length = writing::length(&announced, (progress == Progress::Ended).then_some(data))?;
        if length.is_none() && is_old {
            return Err(misuse("a body needs a Content-Length in HTTP/1.0"));
        }
        Ok(Self {
            asked: Asked::by(request, announced.asks_for_upgrade()),
            is_last: head::is_last(&announced, request.version()),
            progress,
            awaits_continue: progress == Progress::GoesOn
                && announced.expectation == Expectation::Continue
                && data.is_empty(),
            framing: length.map_or(Framing::Chunked, Framing::Sized),
            usually_has_body: matches!(
                *request.method(),
                Method::POST | Method::PUT | Method::PATCH
            ),
        })
    }

    pub(super) fn body(self) -> BodyWriter {
        BodyWriter::Framed(self.framing)
    }

    /// What the head says of the body.
    pub(super) fn told(self) -> Option<Framing> {
        Some(self.framing).filter(|&it| it != Framing::NONE || self.usually_has_body)
    }
}
