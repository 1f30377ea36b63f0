//! Polling hyper's connection from two places: the handler's callbacks, and a task.
//!
//! Input is answered inside the read callback, so a request that needs no waiting costs no task and
//! no wake-up. Everything else wakes the task, whose waker both places use.

use std::cell::{Cell, OnceCell};
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::thread;

use hyper::body::{Body, Incoming};
use hyper::server::conn::http2;
use hyper::service::HttpService;
use nioxide_channel::ByteStream;

use super::activity::Activity;
use super::input::Protocol;
use super::restart::Http1Connection;
use crate::http::driven::{Driven, LatestPoll};
use crate::http::http2::{SEND_BUFFER, Side, Wire};
use crate::http::{BoxError, HyperExecutor, HyperIo};

type Start = dyn FnOnce(Protocol, HyperIo, Rc<Activity>) -> Pin<Box<dyn Connection>>;

/// How a connection has ended, or the panic that ended it.
pub(super) type Outcome = thread::Result<hyper::Result<()>>;

pub(super) struct Driver {
    pub(super) activity: Rc<Activity>,
    /// hyper is started only once the protocol is known, so a silent client costs no buffers.
    unstarted: Cell<Option<(Box<ByteStream>, Box<Start>)>>,
    /// The connection is taken out of this cell while it is polled.
    connection: Cell<Option<Pin<Box<dyn Connection>>>>,
    is_polling: Cell<bool>,
    waker: OnceCell<Waker>,
    /// Wakes the task that waits in [`until_lull`](Self::until_lull).
    lull_waker: Cell<Option<Waker>>,
    latest_poll: Arc<LatestPoll>,
    has_ended: Cell<bool>,
}

impl Driver {
    pub(super) fn new(
        stream: ByteStream,
        activity: Activity,
        start: impl FnOnce(Protocol, HyperIo, Rc<Activity>) -> Pin<Box<dyn Connection>> + 'static,
    ) -> Self {
        Self {
            activity: Rc::new(activity),
            unstarted: Cell::new(Some((Box::new(stream), Box::new(start)))),
            connection: Cell::new(None),
            is_polling: Cell::new(false),
            waker: OnceCell::new(),
            lull_waker: Cell::new(None),
            latest_poll: Arc::default(),
            has_ended: Cell::new(false),
        }
    }

    /// Runs as the connection's task. It ends only if one of its own polls sees the connection end.
    pub(super) async fn run(self: Rc<Self>) -> Outcome {
        poll_fn(|cx| {
            self.waker.get_or_init(|| cx.waker().clone());
            self.poll()
        })
        .await
    }

    /// Waits until a drain can wind the connection down and lose no request. In HTTP/2 that is at
    /// any time.
    pub(super) async fn until_lull(self: Rc<Self>) {
        poll_fn(|cx| {
            if self.is_in_lull() {
                return Poll::Ready(());
            }
            self.lull_waker.set(Some(cx.waker().clone()));
            Poll::Pending
        })
        .await
    }

    pub(super) fn is_in_lull(&self) -> bool {
        self.is_http2() || self.activity.is_idle() && self.awaits_input()
    }

    pub(super) fn poll_soon(&self) {
        if let Some(waker) = self.waker.get() {
            waker.wake_by_ref();
        }
    }

    /// After `Ready`, the caller [releases](Self::release) the connection.
    #[inline]
    pub(super) fn poll(&self) -> Poll<Outcome> {
        // Without a waker, the task's first poll is still to come.
        let Some(waker) = self.waker.get().filter(|_| !self.has_ended()) else {
            return Poll::Pending;
        };
        if self.is_polling.replace(true) {
            // A write in the running poll has caused this event, so poll again afterwards.
            waker.wake_by_ref();
            return Poll::Pending;
        }
        let polled = self.poll_connection(waker);
        self.is_polling.set(false);
        if self.activity.admit_bodies() {
            waker.wake_by_ref();
        }
        match self.lull_waker.take() {
            Some(waker) if self.is_in_lull() => waker.wake(),
            waker => self.lull_waker.set(waker),
        }
        polled
    }

    #[inline]
    fn poll_connection(&self, waker: &Waker) -> Poll<Outcome> {
        let Some(mut connection) = self.connection.take().or_else(|| self.start(waker)) else {
            return Poll::Pending;
        };
        self.latest_poll.begin(self.activity.input().http1_ends());
        // A panic that went further would abort the channel, and drop the earlier responses.
        let poll = || connection.as_mut().poll(&mut Context::from_waker(waker));
        let polled = match catch_unwind(AssertUnwindSafe(poll)) {
            Ok(polled) => polled.map(Ok),
            Err(panic) => Poll::Ready(Err(panic)),
        };
        if polled.is_ready() {
            self.has_ended.set(true);
        }
        self.connection.set(Some(connection));
        polled
    }

    #[cold]
    fn start(&self, waker: &Waker) -> Option<Pin<Box<dyn Connection>>> {
        let protocol = self.protocol()?;
        let (stream, start) = self.unstarted.take()?;
        let wire = self.is_http2().then(|| Box::new(Wire::new(Side::Server)));
        let driven = Driven::new(waker.clone(), Arc::clone(&self.latest_poll), wire);
        Some(start(protocol, HyperIo::driven(*stream, driven), Rc::clone(&self.activity)))
    }

    /// Makes the next poll of an HTTP/2 connection send its first GOAWAY.
    pub(super) fn announce_goaway(&self) {
        let Some(mut connection) = self.connection.take() else { return };
        connection.as_mut().announce_goaway();
        self.connection.set(Some(connection));
    }

    /// Drops the stream, which closes the channel, unless an upgrade has taken it.
    pub(super) fn release(&self) {
        self.has_ended.set(true);
        drop((self.connection.take(), self.unstarted.take()));
    }

    #[inline]
    pub(super) fn has_ended(&self) -> bool {
        self.has_ended.get()
    }

    #[inline]
    pub(super) fn protocol(&self) -> Option<Protocol> {
        self.activity.input().protocol()
    }

    pub(super) fn is_http2(&self) -> bool {
        self.protocol() == Some(Protocol::Http2)
    }

    /// The memory that the peer makes hyper hold, beyond what every connection takes.
    #[inline]
    pub(super) fn held_bytes(&self) -> usize {
        let input = if self.has_ended() { 0 } else { self.latest_poll.held_input() };
        let tunnels = if self.is_http2() { self.held_by_tunnels() } else { 0 };
        input.saturating_add(tunnels).saturating_add(self.activity.report_held_bytes())
    }

    /// A bound for the send buffers of tunnels, which hyper hides.
    fn held_by_tunnels(&self) -> usize {
        self.activity.tunnels().min(self.latest_poll.open_streams()).saturating_mul(SEND_BUFFER)
    }

    /// Whether the connection can go no further without input.
    pub(super) fn awaits_input(&self) -> bool {
        self.protocol().is_none() || self.latest_poll.awaits_input()
    }
}

/// One of hyper's server connections.
pub(super) trait Connection: Future<Output = hyper::Result<()>> {
    fn announce_goaway(self: Pin<&mut Self>) {}
}

impl<S, B> Connection for Http1Connection<S>
where
    S: HttpService<Incoming, ResBody = B>,
    B: Body<Error: Into<BoxError>> + 'static,
{
}

impl<S, B> Connection for http2::Connection<HyperIo, S, HyperExecutor>
where
    S: HttpService<Incoming, ResBody = B, Future: 'static>,
    B: Body<Error: Into<BoxError>> + 'static,
{
    fn announce_goaway(self: Pin<&mut Self>) {
        self.graceful_shutdown();
    }
}
