//! Holding a body of unknown size to its `Content-Length`. hyper would cut a longer one there, and so
//! make it look whole.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use nioxide_bootstrap::channel::Bytes;

use super::hyper::HeaderMap;
use super::hyper::body::{Frame, SizeHint};
use super::hyper::header::{CONTENT_LENGTH, HeaderValue};
use super::upload::Source;
use crate::{Error, ErrorKind, Result};

/// It keeps the piece that completes the length until the source has ended.
struct Announced {
    /// `None` once it has ended.
    source: Option<Pin<Box<dyn Source>>>,
    left: u64,
    /// That piece, and any trailers.
    last: VecDeque<Frame<Bytes>>,
}

/// `source`, which fails unless it has the length that `fields` announce.
pub(super) fn checked(
    source: Pin<Box<dyn Source>>,
    fields: &mut HeaderMap,
) -> Pin<Box<dyn Source>> {
    match fields
        .get(CONTENT_LENGTH)
        .and_then(parse)
        .filter(|_| source.remaining().exact().is_none())
    {
        None => source,
        // The head alone would be a whole request, so the body goes with no length.
        Some(0) => {
            fields.remove(CONTENT_LENGTH);
            source
        }
        Some(left) => Box::pin(Announced { source: Some(source), left, last: VecDeque::new() }),
    }
}

pub(super) fn parse(value: &HeaderValue) -> Option<u64> {
    value.to_str().ok()?.parse().ok()
}

pub(super) fn mismatch() -> Error {
    Error::new(ErrorKind::InvalidInput, "the body's length is not its Content-Length")
}

impl Source for Announced {
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>>>> {
        let this = self.get_mut();
        while let Some(source) = &mut this.source {
            let frame = ready!(source.as_mut().poll_next(cx)).transpose()?;
            match frame.as_ref().and_then(Frame::data_ref).map(|it| it.len() as u64) {
                Some(len) if len < this.left => {
                    this.left -= len;
                    return Poll::Ready(frame.map(Ok));
                }
                Some(0) => continue,
                Some(len) if len == this.left => this.left = 0,
                None if this.left == 0 => this.source = None,
                _ => return Poll::Ready(Some(Err(mismatch()))),
            }
            this.last.extend(frame);
        }
        Poll::Ready(this.last.pop_front().map(Ok))
    }

    fn has_ended(&self) -> bool {
        self.source.is_none() && self.last.is_empty()
    }

    fn remaining(&self) -> SizeHint {
        SizeHint::default()
    }
}
