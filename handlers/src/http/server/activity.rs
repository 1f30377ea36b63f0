//! Tracking which requests of a connection are in flight and what they hold, which hyper does not
//! expose.

use std::any::Any;
use std::cell::{Cell, Ref, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;
use std::task::Poll;

use nioxide_channel::{Channel, LocalExecutor};

use super::body_queue::BodyQueue;
use super::failure;
use super::input::{Input, Protocol};
use crate::http::BoxError;
use crate::http::runtime::report_panic;

/// By how much the requests' memory grows before the channel is asked to count it again.
const RECOUNT_STEP: usize = 32 << 10;

pub(super) struct Activity {
    channel: Channel,
    input: RefCell<Input>,
    in_flight: Cell<usize>,
    /// The sum of the weights of the [`InFlight`]s.
    held: Cell<usize>,
    /// What the channel last heard of `held`, or is about to.
    reported: Cell<usize>,
    bodies: BodyQueue,
    has_changed: Cell<bool>,
    /// How many HTTP/1 upgrades or CONNECTs have succeeded. In HTTP/2, hyper does not tell when
    /// their streams end.
    tunnels: Cell<usize>,
}

impl Activity {
    pub(super) fn new(channel: Channel) -> Self {
        let (input, in_flight, held, reported, bodies, has_changed, tunnels) = Default::default();
        Self { channel, input, in_flight, held, reported, bodies, has_changed, tunnels }
    }

    #[inline]
    pub(super) fn input(&self) -> Ref<'_, Input> {
        self.input.borrow()
    }

    pub(super) fn is_busy(&self) -> bool {
        self.in_flight.get() > 0
    }

    /// Whether no request is in flight, waits its turn, or has begun to arrive.
    pub(super) fn is_idle(&self) -> bool {
        !self.is_busy() && !self.input().has_next_request() && !self.input().is_mid_body()
    }

    /// The memory of the requests in flight, and of their responses' unsent pieces.
    #[inline]
    pub(super) fn report_held_bytes(&self) -> usize {
        self.reported.set(self.held.get());

        self.held.get()
    }

    /// Lets a few more bodies begin if the peer keeps up. Returns whether to come back for others.
    #[inline]
    pub(super) fn admit_bodies(&self) -> bool {
        !self.bodies.is_empty() && self.channel.is_writable() && self.bodies.admit_some()
    }

    /// [`admit_bodies`](Self::admit_bodies), when the channel may have turned writable. It can do so
    /// many times for one large piece, and that earns no further body.
    pub(super) fn admit_bodies_after_progress(&self) -> bool {
        self.bodies.has_moved() && self.admit_bodies()
    }

    pub(super) fn has_tunnel(&self) -> bool {
        self.tunnels() > 0
    }

    pub(super) fn tunnels(&self) -> usize {
        self.tunnels.get()
    }

    /// Whether an HTTP/1 request is lost if the connection ends here.
    pub(super) fn has_unserved_request(&self) -> bool {
        !self.is_http2() && !self.has_tunnel() && self.input().has_next_request()
    }

    fn is_http2(&self) -> bool {
        self.input().protocol() == Some(Protocol::Http2)
    }

    /// Whether a request has begun or ended, or an HTTP/2 upload has moved, since the last call.
    pub(super) fn take_change(&self) -> bool {
        self.has_changed.take()
    }

    #[inline]
    pub(super) fn note_input(&self, bytes: &[u8]) {
        if self.input.borrow_mut().advance(bytes) {
            self.has_changed.set(true);
        }
    }

    #[inline]
    pub(super) fn begin_request(self: &Rc<Self>, has_body: bool, weight: u32) -> InFlight {
        self.input.borrow_mut().note_call();
        self.has_changed.set(true);
        InFlight::new(self, has_body, weight)
    }
}

/// Counts a request as in flight. The request's future, its response's body and each piece of that
/// body hold one, so the last is dropped when the last byte has reached the channel.
pub(super) struct InFlight {
    activity: Rc<Activity>,
    has_body: bool,
    /// The memory of what holds it.
    weight: u32,
}

impl InFlight {
    #[inline]
    fn new(activity: &Rc<Activity>, has_body: bool, weight: u32) -> Self {
        activity.in_flight.update(|count| count + 1);
        activity.held.update(|held| held.wrapping_add(weight as usize));
        Self { activity: Rc::clone(activity), has_body, weight }
    }

    pub(super) fn weight(&self) -> usize {
        self.weight as usize
    }

    /// Another for the same request.
    #[inline]
    pub(super) fn with_weight(&self, weight: u32) -> Self {
        Self::new(&self.activity, self.has_body, weight)
    }

    /// `None` in HTTP/1, which has one body at a time.
    #[inline]
    pub(super) fn body_queue(&self) -> Option<&BodyQueue> {
        self.activity.is_http2().then_some(&self.activity.bodies)
    }

    /// The memory of all the connection's requests. The channel is told if it has grown, since a
    /// body may yield at any time.
    #[inline]
    pub(super) fn review_held_bytes(&self) -> usize {
        let Activity { held, reported, channel, .. } = &*self.activity;
        if held.get().saturating_sub(reported.get()) > RECOUNT_STEP {
            reported.set(held.get());
            channel.recount_held_bytes();
        }
        held.get()
    }

    /// Whether the channel has closed, and the request has yet to hear of that.
    #[inline]
    pub(super) fn is_in_vain(&self) -> bool {
        !self.activity.channel.is_open()
    }

    /// Whether this HTTP/1 response is to be the last: there is a drain, and no request behind it.
    #[inline]
    pub(super) fn is_last_of_drain(&self) -> bool {
        self.activity.channel.is_draining() && !self.activity.input().has_next_request()
    }

    /// Polls the request's service or its response's body. In HTTP/1 a failure or a panic ends the
    /// connection, whose handler reports it.
    #[inline]
    pub(super) fn poll_reporting_failure<T>(
        &self,
        poll: impl FnOnce() -> Poll<Result<T, BoxError>>,
    ) -> Poll<Result<T, BoxError>> {
        match catch_unwind(AssertUnwindSafe(poll)) {
            Ok(polled) => polled.map_err(|cause| self.note_failure(cause)),
            Err(panic) => Poll::Ready(Err(self.note_panic(panic))),
        }
    }

    #[cold]
    fn note_failure(&self, cause: BoxError) -> BoxError {
        match self.activity.is_http2() {
            true => failure::log_for_stream(&self.activity.channel, self.has_body, cause),
            false => cause,
        }
    }

    /// Turns a panic into an error. Otherwise hyper would reset an HTTP/2 stream as cancelled.
    #[cold]
    fn note_panic(&self, panic: Box<dyn Any + Send>) -> BoxError {
        match LocalExecutor::current() {
            Some(executor) if self.activity.is_http2() => report_panic(&executor, panic),
            _ => resume_unwind(panic),
        }
        "the HTTP service panicked".into()
    }

    pub(super) fn note_tunnel(&self) {
        self.activity.tunnels.update(|count| count.saturating_add(1));
        self.activity.channel.recount_held_bytes();
    }
}

impl Drop for InFlight {
    #[inline]
    fn drop(&mut self) {
        self.activity.in_flight.update(|count| count - 1);
        self.activity.held.update(|held| held.wrapping_sub(self.weight as usize));
        self.activity.has_changed.set(true);
    }
}
