//! Adapting a tower service to hyper's service trait, which has no `poll_ready`.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use hyper::body::{Body, Incoming};
use hyper::header::{CONNECTION, CONTENT_LENGTH, HeaderValue};
use hyper::{Method, Request, Response, StatusCode, Uri, Version};
use pin_project_lite::pin_project;
use tower_service::Service;

use super::activity::{Activity, InFlight};
use super::body::ResponseBody;
use crate::http::BoxError;

/// About what h2 and the stream's task take for each HTTP/2 stream.
const STREAM_WEIGHT: u32 = 2 << 10;
/// About what a header field takes in its map, besides its text.
const FIELD_WEIGHT: usize = 128;

pub(super) struct TowerService<S> {
    service: RefCell<S>,
    activity: Rc<Activity>,
}

impl<S> TowerService<S> {
    pub(super) fn new(service: S, activity: Rc<Activity>) -> Self {
        Self { service: RefCell::new(service), activity }
    }
}

impl<S, B> hyper::service::Service<Request<Incoming>> for TowerService<S>
where
    S: Service<Request<Incoming>, Response = Response<B>, Error: Into<BoxError>>,
    S: Clone + 'static,
    B: Body + 'static,
{
    type Response = Response<ResponseBody<B>>;
    type Error = BoxError;
    type Future = Call<S::Future>;

    #[inline]
    fn call(&self, mut request: Request<Incoming>) -> Self::Future {
        let is_http2 = request.version() == Version::HTTP_2;
        // An HTTP/1 head lies in hyper's read buffer, which is counted as a whole.
        let weight = if is_http2 { weight_of_http2_head(&request) } else { 0 };
        let in_flight = self.activity.begin_request(!request.body().is_end_stream(), weight);
        if is_http2 {
            copy_uri(request.uri_mut());
            in_flight.review_held_bytes();
        }
        let is_connect = request.method() == Method::CONNECT;
        let is_head = request.method() == Method::HEAD;
        // This runs in the connection's poll, where a panic would end every HTTP/2 stream.
        let state =
            catch_unwind(AssertUnwindSafe(|| start(&mut *self.service.borrow_mut(), request)))
                .unwrap_or_else(|panic| State::Waiting {
                    future: Box::pin(async move { resume_unwind(panic) }),
                });
        Call { state, in_flight, is_http2, is_connect, is_head }
    }
}

/// h2 copies a head's fields, but makes its URI of slices, each of which pins a buffer of many kibibytes.
fn copy_uri(uri: &mut Uri) {
    let mut parts = uri.clone().into_parts();
    parts.authority = parts.authority.map(|it| it.as_str().parse().unwrap_or(it));
    parts.path_and_query = parts.path_and_query.map(|it| it.as_str().parse().unwrap_or(it));
    if let Ok(copied) = Uri::from_parts(parts) {
        *uri = copied;
    }
}

fn weight_of_http2_head(request: &Request<Incoming>) -> u32 {
    let mut weight = request.uri().path_and_query().map_or(0, |it| it.as_str().len())
        + request.uri().authority().map_or(0, |it| it.as_str().len());
    for (name, value) in request.headers() {
        weight += FIELD_WEIGHT + name.as_str().len() + value.len();
    }
    STREAM_WEIGHT.saturating_add(weight.try_into().unwrap_or(u32::MAX))
}

#[inline]
fn start<S>(service: &mut S, request: Request<Incoming>) -> State<S::Future>
where
    S: Service<Request<Incoming>> + Clone + 'static,
{
    match service.poll_ready(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Ok(())) => State::Called { future: service.call(request) },
        readiness => {
            // The polled service may hold a place in a queue, so the request takes it along.
            let fresh = service.clone();
            let asked = std::mem::replace(service, fresh);
            State::Waiting { future: Box::pin(call_when_ready(asked, readiness, request)) }
        }
    }
}

async fn call_when_ready<S: Service<Request<Incoming>>>(
    mut service: S,
    readiness: Poll<Result<(), S::Error>>,
    request: Request<Incoming>,
) -> Result<S::Response, S::Error> {
    match readiness {
        Poll::Ready(readiness) => readiness?,
        Poll::Pending => std::future::poll_fn(|cx| service.poll_ready(cx)).await?,
    }
    service.call(request).await
}

pin_project! {
    pub(super) struct Call<F: Future> {
        #[pin]
        state: State<F>,
        in_flight: InFlight,
        is_http2: bool,
        is_connect: bool,
        is_head: bool,
    }
}

pin_project! {
    #[project = StateProjection]
    enum State<F: Future> {
        Called { #[pin] future: F },
        Waiting { future: Pin<Box<dyn Future<Output = F::Output>>> },
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B: Body, E: Into<BoxError>> Future for Call<F> {
    type Output = Result<Response<ResponseBody<B>>, BoxError>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let mut response = ready!(this.in_flight.poll_reporting_failure(|| {
            let polled = match this.state.project() {
                StateProjection::Called { future } => future.poll(cx),
                StateProjection::Waiting { future } => future.as_mut().poll(cx),
            };
            polled.map_err(Into::into)
        }))?;
        let upgrades = match *this.is_connect {
            true => response.status().is_success(),
            false => response.status() == StatusCode::SWITCHING_PROTOCOLS,
        };
        if upgrades {
            this.in_flight.note_tunnel();
        } else if !*this.is_http2 && this.in_flight.is_last_of_drain() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        // hyper checks a body against its announced length only in HTTP/1.
        let length =
            if *this.is_http2 && !*this.is_head { announced_length(&response) } else { None };
        let in_flight = this.in_flight.with_weight(if *this.is_http2 { STREAM_WEIGHT } else { 0 });
        Poll::Ready(Ok(response.map(|body| ResponseBody::new(body, in_flight, length))))
    }
}

/// The body length that the client is told. Without `Content-Length`, hyper sends an exact size
/// hint.
fn announced_length(response: &Response<impl Body>) -> Option<u64> {
    if matches!(response.status(), StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED) {
        return None;
    }
    match response.headers().get(CONTENT_LENGTH) {
        Some(length) => length.to_str().ok()?.parse().ok(),
        None => response.body().size_hint().exact(),
    }
}
