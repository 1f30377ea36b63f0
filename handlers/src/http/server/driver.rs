//! Polling hyper's connection from two places: the handler's callbacks, and a task.
//!
//! Input is answered inside the read callback, so a request that needs no waiting costs no task and
//! no wake-up. Everything else wakes the task, whose waker both places use.

use std::cell::{Cell, OnceCell};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Waker};

use hyper::body::{Body, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::HttpService;
use nioxide_channel::ByteStream;

use super::activity::Activity;
use crate::http::io::Driven;
use crate::http::{BoxError, HyperExecutor, HyperIo};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    Http1,
    Http2,
}

type Start = dyn FnOnce(Protocol, HyperIo, Rc<Activity>) -> Pin<Box<dyn Connection>>;

pub(super) struct Driver {
    pub(super) activity: Rc<Activity>,
    pub(super) protocol: Cell<Option<Protocol>>,
    /// Until the protocol is known, so that a silent client costs none of hyper's buffers.
    unstarted: Cell<Option<(Box<ByteStream>, Box<Start>)>>,
    /// Out of its cell while it is polled, and for good after a panic.
    connection: Cell<Option<Pin<Box<dyn Connection>>>>,
    is_polling: Cell<bool>,
    waker: OnceCell<Waker>,
    awaits_input: Arc<AtomicBool>,
    course: Cell<Course>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Course {
    Serving,
    ToWindDown,
    WindingDown,
    Ended,
}

impl Driver {
    pub(super) fn new(
        stream: ByteStream,
        start: impl FnOnce(Protocol, HyperIo, Rc<Activity>) -> Pin<Box<dyn Connection>> + 'static,
    ) -> Self {
        Self {
            activity: Rc::default(),
            protocol: Cell::new(None),
            unstarted: Cell::new(Some((Box::new(stream), Box::new(start)))),
            connection: Cell::new(None),
            is_polling: Cell::new(false),
            waker: OnceCell::new(),
            awaits_input: Arc::default(),
            course: Cell::new(Course::Serving),
        }
    }

    /// The task. It ends only if one of its own polls sees the connection end.
    pub(super) async fn run(self: Rc<Self>) -> hyper::Result<()> {
        std::future::poll_fn(|cx| {
            self.waker.get_or_init(|| cx.waker().clone());
            self.poll()
        })
        .await
    }

    /// After `Ready`, the caller [releases](Self::release) the connection.
    #[inline]
    pub(super) fn poll(&self) -> Poll<hyper::Result<()>> {
        // Without a waker, the task's first poll is still to come.
        let Some(waker) = self.waker.get().filter(|_| !self.has_ended()) else {
            return Poll::Pending;
        };
        if self.is_polling.replace(true) {
            // A write of that poll has led to an event, which it may have missed.
            waker.wake_by_ref();
            return Poll::Pending;
        }
        let polled = self.poll_connection(waker);
        self.is_polling.set(false);
        polled
    }

    #[inline]
    fn poll_connection(&self, waker: &Waker) -> Poll<hyper::Result<()>> {
        let Some(mut connection) = self.connection.take().or_else(|| self.start(waker)) else {
            return Poll::Pending;
        };
        let cx = &mut Context::from_waker(waker);
        let mut polled = connection.as_mut().poll(cx);
        if polled.is_pending() && self.is_due_to_wind_down() {
            self.course.set(Course::WindingDown);
            connection.as_mut().wind_down();
            polled = connection.as_mut().poll(cx);
        }
        if polled.is_ready() {
            self.course.set(Course::Ended);
        }
        self.connection.set(Some(connection));
        polled
    }

    #[cold]
    fn start(&self, waker: &Waker) -> Option<Pin<Box<dyn Connection>>> {
        let protocol = self.protocol.get()?;
        let (stream, start) = self.unstarted.take()?;
        let driven = Driven { waker: waker.clone(), awaits_input: Arc::clone(&self.awaits_input) };
        Some(start(protocol, HyperIo::driven(*stream, driven), Rc::clone(&self.activity)))
    }

    /// Has the next poll refuse further requests.
    pub(super) fn wind_down(&self) {
        if self.course.get() == Course::Serving {
            self.course.set(Course::ToWindDown);
        }
    }

    #[inline]
    fn is_due_to_wind_down(&self) -> bool {
        // hyper takes an HTTP/1 connection for idle until a head is whole.
        self.course.get() == Course::ToWindDown && (self.is_http2() || !self.activity.is_mid_head())
    }

    /// Drops the stream, which closes the channel, unless an upgrade has taken it.
    pub(super) fn release(&self) {
        self.course.set(Course::Ended);
        drop((self.connection.take(), self.unstarted.take()));
    }

    #[inline]
    pub(super) fn has_ended(&self) -> bool {
        self.course.get() == Course::Ended
    }

    pub(super) fn is_http2(&self) -> bool {
        self.protocol.get() == Some(Protocol::Http2)
    }

    pub(super) fn awaits_input(&self) -> bool {
        self.awaits_input.load(Ordering::Relaxed)
    }
}

/// One of hyper's server connections.
pub(super) trait Connection: Future<Output = hyper::Result<()>> {
    fn wind_down(self: Pin<&mut Self>);
}

impl<S, B> Connection for http1::UpgradeableConnection<HyperIo, S>
where
    S: HttpService<Incoming, ResBody = B>,
    B: Body<Error: Into<BoxError>> + 'static,
{
    fn wind_down(self: Pin<&mut Self>) {
        self.graceful_shutdown();
    }
}

impl<S, B> Connection for http2::Connection<HyperIo, S, HyperExecutor>
where
    S: HttpService<Incoming, ResBody = B, Future: 'static>,
    B: Body<Error: Into<BoxError>> + 'static,
{
    fn wind_down(self: Pin<&mut Self>) {
        self.graceful_shutdown();
    }
}
