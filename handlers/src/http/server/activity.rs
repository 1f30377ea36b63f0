//! Which requests of a connection are in flight, which hyper does not tell.

use std::cell::Cell;
use std::io::IoSlice;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use hyper::body::{Body, Buf, Frame, SizeHint};
use pin_project_lite::pin_project;

#[derive(Default)]
pub(super) struct Activity {
    in_flight: Cell<usize>,
    has_changed: Cell<bool>,
    is_mid_head: Cell<bool>,
    /// An HTTP/2 CONNECT has succeeded. hyper does not tell when its stream ends.
    has_tunnel: Cell<bool>,
    has_had_body: Cell<bool>,
    is_closing: Cell<bool>,
}

impl Activity {
    pub(super) fn is_busy(&self) -> bool {
        self.in_flight.get() > 0
    }

    pub(super) fn has_tunnel(&self) -> bool {
        self.has_tunnel.get()
    }

    /// Whether part of an HTTP/1 request's head has arrived.
    pub(super) fn is_mid_head(&self) -> bool {
        self.is_mid_head.get()
    }

    /// Input that looks like a head may be the rest of a body whose response has ended. If so, it
    /// counts as a request in flight from now on.
    pub(super) fn presume_upload(&self) -> bool {
        let may_be_upload = self.has_had_body.get() && self.is_mid_head.take();
        self.in_flight.update(|count| count + usize::from(may_be_upload));
        may_be_upload
    }

    /// Makes the next HTTP/1 response the last.
    pub(super) fn announce_close(&self) {
        self.is_closing.set(true);
    }

    /// Whether a request has begun or ended since the last call.
    pub(super) fn take_change(&self) -> bool {
        self.has_changed.take()
    }

    #[inline]
    pub(super) fn note_input(&self, bytes: &[u8]) {
        // Empty lines may stand between requests.
        if !self.is_busy() && bytes.iter().any(|byte| !matches!(byte, b'\r' | b'\n')) {
            self.is_mid_head.set(true);
        }
    }

    #[inline]
    pub(super) fn begin_request(self: &Rc<Self>, has_body: bool) -> InFlight {
        self.has_had_body.update(|had| had | has_body);
        self.is_mid_head.set(false);
        self.has_changed.set(true);
        InFlight::new(self)
    }
}

/// Keeps a request in flight. Its future, its response's body and each piece of that have one, so
/// the last goes when the last byte has reached the channel.
pub(super) struct InFlight(Rc<Activity>);

impl InFlight {
    #[inline]
    fn new(activity: &Rc<Activity>) -> Self {
        activity.in_flight.update(|count| count + 1);
        Self(Rc::clone(activity))
    }

    #[inline]
    pub(super) fn is_closing(&self) -> bool {
        self.0.is_closing.get()
    }

    pub(super) fn note_tunnel(&self) {
        self.0.has_tunnel.set(true);
    }

    #[inline]
    pub(super) fn track<T>(&self, inner: T) -> Tracked<T> {
        Tracked { inner, in_flight: Self::new(&self.0) }
    }
}

impl Drop for InFlight {
    #[inline]
    fn drop(&mut self) {
        self.0.in_flight.update(|count| count - 1);
        self.0.has_changed.set(true);
    }
}

pin_project! {
    /// A response's body, or a piece of it.
    pub(super) struct Tracked<T> {
        #[pin]
        inner: T,
        in_flight: InFlight,
    }
}

impl<B: Body> Body for Tracked<B> {
    type Data = Tracked<B::Data>;
    type Error = B::Error;

    #[inline]
    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Self::Data>, B::Error>>> {
        let this = self.project();
        this.inner.poll_frame(cx).map_ok(|frame| frame.map_data(|data| this.in_flight.track(data)))
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}

impl<D: Buf> Buf for Tracked<D> {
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
