//! A response's body, which keeps its request in flight, counts its unsent pieces, and reports its
//! own failure.

use std::any::Any;
use std::io::IoSlice;
use std::mem;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use hyper::body::{Body, Buf, Bytes, Frame, SizeHint};
use pin_project_lite::pin_project;

use super::activity::InFlight;
use super::body_queue::{BodyQueue, Waiter};
use crate::http::BoxError;

/// Once a connection holds this much, each of its bodies waits for its last piece to be sent. None
/// waits for another's, since that stream may be stuck.
const READ_AHEAD: usize = 1 << 20;
/// About what h2 takes to queue a piece, however small.
const PIECE_WEIGHT: usize = 320;
/// The most that a piece counts if it has other owners, as a cached file has.
const MAX_SHARED_WEIGHT: usize = 128 << 10;

pin_project! {
    pub(super) struct ResponseBody<B> {
        #[pin]
        inner: B,
        in_flight: InFlight,
        has_been_polled: bool,
        // How many bytes of the announced length are still to come.
        bytes_due: Option<u64>,
        // It is shared with the queue, or with the piece that must be sent before the next is asked for.
        waiter: Option<Rc<Waiter>>,
    }
}

impl<B> ResponseBody<B> {
    /// If a `length` is given, the body fails when it turns out shorter or longer.
    #[inline]
    pub(super) fn new(inner: B, in_flight: InFlight, length: Option<u64>) -> Self {
        Self { inner, in_flight, has_been_polled: false, bytes_due: length, waiter: None }
    }
}

impl<B: Body<Error: Into<BoxError>> + 'static> Body for ResponseBody<B> {
    type Data = Piece<B::Data>;
    type Error = BoxError;

    #[inline]
    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Self::Data>, BoxError>>> {
        let this = self.project();
        if !mem::replace(this.has_been_polled, true) {
            *this.waiter = this.in_flight.body_queue().and_then(BodyQueue::join);
        }
        if let Some(waiter) = this.waiter.as_ref().filter(|it| Rc::strong_count(it) > 1) {
            waiter.set(Some(cx.waker().clone()));
            return Poll::Pending;
        }

        let frame = ready!(this.in_flight.poll_reporting_failure(|| {
            let frame = ready!(this.inner.poll_frame(cx)).transpose().map_err(Into::into)?;
            if let Some(due) = this.bytes_due {
                *due = due_after(*due, frame.as_ref())?;
            }
            Poll::Ready(Ok(frame))
        }))?;

        let piece = |inner| {
            let in_flight = this.in_flight.with_weight(weight_of(&inner));
            let mut is_awaited = in_flight.review_held_bytes() >= READ_AHEAD;
            if let Some(queue) = in_flight.body_queue() {
                queue.add_piece(in_flight.weight());
                is_awaited |= queue.has_plenty() || in_flight.is_in_vain();
            }
            let waiter = is_awaited.then(|| Rc::clone(this.waiter.get_or_insert_default()));
            Piece { inner, in_flight, waiter }
        };
        Poll::Ready(frame.map(|frame| Ok(frame.map_data(piece))))
    }

    /// A body that is too short has not ended yet, because its next poll yields the error.
    #[inline]
    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream() && self.bytes_due.is_none_or(|due| due == 0)
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}

#[inline]
fn weight_of(data: &(impl Buf + 'static)) -> u32 {
    let is_shared = || (data as &dyn Any).downcast_ref::<Bytes>().is_some_and(|it| !it.is_unique());
    let len = match data.remaining() {
        MAX_SHARED_WEIGHT.. if is_shared() => MAX_SHARED_WEIGHT,
        len => len,
    };
    len.saturating_add(PIECE_WEIGHT).try_into().unwrap_or(u32::MAX)
}

fn due_after(due: u64, frame: Option<&Frame<impl Buf>>) -> Result<u64, &'static str> {
    match frame.and_then(Frame::data_ref) {
        Some(data) => due
            .checked_sub(data.remaining() as u64)
            .ok_or("the response's body is longer than its content-length"),
        None if due > 0 => Err("the response's body is shorter than its content-length"),
        None => Ok(0),
    }
}

/// Part of a body, on its way to the channel.
pub(super) struct Piece<D> {
    inner: D,
    in_flight: InFlight,
    waiter: Option<Rc<Waiter>>,
}

impl<D> Drop for Piece<D> {
    #[inline]
    fn drop(&mut self) {
        if let Some(queue) = self.in_flight.body_queue() {
            queue.remove_piece(self.in_flight.weight());
        }
        if let Some(waker) = self.waiter.take().and_then(|waiter| waiter.take()) {
            waker.wake();
        }
    }
}

impl<D: Buf> Buf for Piece<D> {
    #[inline]
    fn remaining(&self) -> usize {
        self.inner.remaining()
    }

    #[inline]
    fn chunk(&self) -> &[u8] {
        self.inner.chunk()
    }

    #[inline]
    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        self.inner.chunks_vectored(slices)
    }

    #[inline]
    fn advance(&mut self, len: usize) {
        self.inner.advance(len);
    }
}
