//! A response's body, which holds its connection until it ends.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, mem};

use nioxide_bootstrap::channel::Bytes;

use super::connection::{Connection, release};
use super::error::explained;
use super::hyper::body::{Body, Frame, Incoming, SizeHint};
use super::patience::{Deadline, Silence};
use super::upload::Upload;
use crate::{Error, ErrorKind, Lease, Result};

/// The body of a response, as it arrives. It is a [`Body`], so a server can pass it on.
///
/// It ends cleanly only if it is whole. After an error, each further read gives that error again.
///
/// Dropping it before its end cancels the request. An HTTP/1 connection is then closed, unless the
/// rest has arrived already.
pub struct ResponseBody(State);

enum State {
    Open(Box<InFlight>),
    Ended,
    Failed(Error),
}

/// The fields are dropped in this order, so that a stream is reset before its connection is free.
pub(super) struct InFlight {
    pub(super) body: Incoming,
    pub(super) upload: Upload,
    pub(super) lease: Lease<Connection>,
    pub(super) silence: Silence,
    pub(super) deadline: Deadline,
}

impl ResponseBody {
    /// The next piece, or `None` at the end. It passes over trailers. Dropping the future loses
    /// nothing.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        while let Some(frame) = poll_fn(|cx| Pin::new(&mut *self).poll_frame(cx)).await {
            if let Ok(data) = frame?.into_data() {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }

    /// All that is left of it. It fails with [`ErrorKind::LimitExceeded`] as soon as that is known
    /// to be more than `limit` bytes.
    pub async fn into_bytes(mut self, limit: usize) -> Result<Bytes> {
        let too_long = || {
            Error::new(ErrorKind::LimitExceeded, format!("the body is longer than {limit} bytes"))
        };
        if self.size_hint().lower() > limit as u64 {
            return Err(too_long());
        }
        // Copying frees the read buffers, of which even a tiny piece pins a whole one.
        let mut whole = Vec::new();
        while let Some(piece) = self.chunk().await? {
            if piece.len() > limit - whole.len() {
                return Err(too_long());
            }
            if piece.len() > whole.capacity() - whole.len() {
                whole.reserve_exact(whole.len().max(piece.len()).min(limit - whole.len()));
            }
            whole.extend_from_slice(&piece);
        }
        Ok(whole.into())
    }

    pub(super) fn new(in_flight: InFlight) -> Self {
        let is_empty = in_flight.body.is_end_stream();
        let mut this = Self(State::Open(Box::new(in_flight)));
        if is_empty {
            this.end();
        }
        this
    }

    pub(super) fn ended() -> Self {
        Self(State::Ended)
    }

    fn end(&mut self) {
        if let State::Open(in_flight) = mem::replace(&mut self.0, State::Ended) {
            let InFlight { body, upload, lease, .. } = *in_flight;
            drop(body);
            release(lease, upload);
        }
    }
}

impl InFlight {
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>>>> {
        // This comes first, since a body that never ends may also never pause.
        if let Poll::Ready(error) = self.deadline.poll_expired(cx) {
            return Poll::Ready(Some(Err(error)));
        }
        let Poll::Ready(next) = Pin::new(&mut self.body).poll_frame(cx) else {
            return self.silence.poll_expired(cx, &self.upload).map(|error| {
                self.lease.retire();
                Some(Err(error))
            });
        };
        self.silence.note_input();
        let explain =
            |cause| explained("cannot read the response's body", cause, self.lease.channel());
        Poll::Ready(
            next.map(|it| it.map_err(|it| self.upload.failure().unwrap_or_else(|| explain(it)))),
        )
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>>>> {
        let in_flight = match &mut self.0 {
            State::Open(in_flight) => in_flight,
            State::Ended => return Poll::Ready(None),
            State::Failed(error) => return Poll::Ready(Some(Err(error.clone()))),
        };
        let polled = in_flight.poll_frame(cx);
        match &polled {
            Poll::Ready(Some(Err(error))) => self.0 = State::Failed(error.clone()),
            Poll::Ready(Some(Ok(_))) if in_flight.body.is_end_stream() => self.end(),
            Poll::Ready(None) => self.end(),
            Poll::Ready(Some(Ok(_))) | Poll::Pending => {}
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        matches!(self.0, State::Ended)
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            State::Open(in_flight) => in_flight.body.size_hint(),
            State::Ended => SizeHint::with_exact(0),
            State::Failed(_) => SizeHint::default(),
        }
    }
}

/// hyper skips what it has of the rest, and gives the connection up if that is not all.
impl Drop for ResponseBody {
    fn drop(&mut self) {
        if matches!(&self.0, State::Open(in_flight) if in_flight.upload.is_over()) {
            self.end();
        }
    }
}

impl fmt::Debug for ResponseBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").field("size", &self.size_hint()).finish_non_exhaustive()
    }
}
