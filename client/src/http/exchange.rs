//! Sending a request until the head of its response has come, and deciding when to repeat it.

use std::future::poll_fn;
use std::task::Poll;

use nioxide_bootstrap::executor::log_in;

use super::body::{InFlight, ResponseBody};
use super::connection::{Connection, SendFailure};
use super::error::{HttpError, explained, http2_cause};
use super::hyper::http::request::Parts;
use super::hyper::{Response, StatusCode};
use super::patience::{Deadline, Limits};
use super::upload::Upload;
use crate::race::race;
use crate::{Error, ErrorKind, Lease, LeaseProgress, Pool, PoolKey};

/// A request that itself breaks the server's connections must not use up the whole pool.
const MAX_TIMES_SEEN: u32 = 3;
/// A server may refuse a request unread on one connection after another.
const MAX_ATTEMPTS: u32 = 16;

struct Failure {
    error: Error,
    progress: LeaseProgress,
    /// Another connection may do better.
    is_of_connection: bool,
}

pub(super) async fn run(
    pool: &Pool<Connection>,
    key: &PoolKey,
    head: Parts,
    upload: Upload,
    limits: &Limits,
) -> Result<Response<ResponseBody>, HttpError> {
    let mut deadline = limits.deadline();
    let (mut attempts, mut times_seen) = (0, 0);
    let unsendable = || Error::new(ErrorKind::InvalidState, "the request's body is gone");
    let (mut furthest, mut last_error) = (LeaseProgress::Unsent, None);
    loop {
        let Some(body) = upload.begin_attempt() else {
            return Err(HttpError::new(last_error.unwrap_or_else(unsendable), furthest));
        };
        let failed = |error| HttpError::new(error, furthest);
        let mut lease = acquire(pool, key, &mut deadline).await.map_err(failed)?;
        let mut sent = match lease.send(head.clone(), body) {
            Ok(sent) => sent,
            Err(error) => {
                lease.release();
                return Err(failed(error));
            }
        };

        let mut silence = limits.silence();
        let outcome = poll_fn(|cx| {
            if let Poll::Ready(outcome) = sent.as_mut().poll(cx) {
                return Poll::Ready(outcome.map_err(|it| Failure::of_hyper(it, &lease, &upload)));
            }
            let expired = match deadline.poll_expired(cx) {
                Poll::Pending => silence.poll_expired(cx, &upload).map(|error| {
                    lease.retire();
                    error
                }),
                expired => expired,
            };
            expired.map(|error| Err(Failure::of_waiting(error, &lease)))
        });
        let Failure { error, progress, is_of_connection } = match outcome.await {
            Ok(response) if response.status() == StatusCode::SWITCHING_PROTOCOLS => {
                drop(lease.detach());
                return Ok(response.map(|_| ResponseBody::ended()));
            }
            Ok(response) => {
                upload.commit();
                silence.note_input();
                let in_flight = |body| InFlight { body, upload, lease, silence, deadline };
                return Ok(response.map(in_flight).map(ResponseBody::new));
            }
            Err(failure) => failure,
        };
        drop((sent, lease));

        attempts += 1;
        if progress != LeaseProgress::Unsent {
            (furthest, times_seen) = (progress, times_seen + 1);
        }
        let is_harmless = progress.may_repeat(head.method.is_idempotent());
        if !is_of_connection
            || !is_harmless
            || attempts == MAX_ATTEMPTS
            || times_seen == MAX_TIMES_SEEN
        {
            return Err(HttpError::new(error, furthest));
        }
        let remote = key.to_string();
        log_in!("client", DEBUG, remote, error = error.to_string(), "a request may be repeated");
        last_error = Some(error);
    }
}

async fn acquire(
    pool: &Pool<Connection>,
    key: &PoolKey,
    deadline: &mut Deadline,
) -> Result<Lease<Connection>, Error> {
    race(poll_fn(|cx| deadline.poll_expired(cx).map(Err)), pool.acquire(key)).await
}

impl Failure {
    fn of_hyper(failure: SendFailure, lease: &Lease<Connection>, upload: &Upload) -> Self {
        let is_untouched = failure.message().is_some();
        let cause = failure.into_error();
        let http2 = http2_cause(&cause);
        let is_refused = http2.is_some_and(was_refused_unread);
        let is_of_stream = http2.is_some_and(|it| !it.is_io() && !it.is_go_away());
        let is_ours = cause.is_user();
        if !is_of_stream && !is_ours {
            lease.retire();
        }
        let progress =
            if is_untouched || is_refused { LeaseProgress::Unsent } else { progress_on(lease) };
        match upload.failure() {
            Some(error) => Self { error, progress, is_of_connection: false },
            None => Self {
                error: explained("the request failed", cause, lease.channel()),
                progress,
                is_of_connection: !is_ours && (is_refused || !is_of_stream),
            },
        }
    }

    fn of_waiting(error: Error, lease: &Lease<Connection>) -> Self {
        Self { error, progress: progress_on(lease), is_of_connection: false }
    }
}

/// The pool cannot tell the streams of an HTTP/2 connection apart, but this one has had no head.
fn progress_on(lease: &Lease<Connection>) -> LeaseProgress {
    match **lease {
        Connection::Http1(_) => lease.progress(),
        Connection::Http2 { .. } => LeaseProgress::Unanswered { was_reused: lease.is_reused() },
    }
}

/// An orderly GOAWAY fails only the streams that the server will not look at.
fn was_refused_unread(error: &h2::Error) -> bool {
    let refusal =
        if error.is_go_away() { h2::Reason::NO_ERROR } else { h2::Reason::REFUSED_STREAM };
    error.is_remote() && error.reason() == Some(refusal)
}
