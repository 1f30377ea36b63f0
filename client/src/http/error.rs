//! Why a request failed, and how far it had come.

use std::error::Error as StdError;
use std::{fmt, io, iter};

use nioxide_bootstrap::channel::{Channel, CloseReason, EventExecutor};

use super::hyper;
use crate::{Error, ErrorKind, LeaseProgress};

/// A request that got no response. `?` turns it into its [`Error`].
#[derive(Clone, Debug)]
pub struct HttpError {
    error: Error,
    progress: LeaseProgress,
}

impl HttpError {
    /// The cause.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// Whether the server may have acted on the request, in any attempt. If not, sending it again
    /// repeats nothing.
    pub fn may_have_been_seen(&self) -> bool {
        self.progress != LeaseProgress::Unsent
    }

    /// How far the last attempt came that the server may have seen. An HTTP/2 request that the
    /// server has refused unread counts as unsent.
    pub fn progress(&self) -> LeaseProgress {
        self.progress
    }

    pub(super) fn new(error: Error, progress: LeaseProgress) -> Self {
        Self { error, progress }
    }

    pub(super) fn unsent(error: Error) -> Self {
        Self::new(error, LeaseProgress::Unsent)
    }
}

impl From<HttpError> for Error {
    fn from(failure: HttpError) -> Self {
        failure.error
    }
}

impl fmt::Display for HttpError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fate = if self.may_have_been_seen() { "may have been seen" } else { "not sent" };
        write!(f, "{} ({fate})", self.error)
    }
}

impl StdError for HttpError {}

/// Gives an error of hyper's the kind of its cause, which at times only the channel knows.
pub(super) fn explained(what: &'static str, cause: hyper::Error, channel: &Channel) -> Error {
    if channel.event_loop().is_some_and(|it| it.is_shutdown()) {
        return Error::new(ErrorKind::Shutdown, format!("{what}: its loop has shut down"));
    }
    if cause.is_canceled()
        && let Some(CloseReason::Error(error)) = channel.close_reason()
    {
        return Error::with_source(error.kind(), what, error);
    }
    let http2 = http2_cause(&cause);
    let io = find::<io::Error>(&cause).or_else(|| http2?.get_io());
    let kind = match (io, http2) {
        (Some(io), _) => match io.get_ref().and_then(|it| it.downcast_ref::<Error>()) {
            Some(own) => own.kind(),
            None => match io.kind() {
                io::ErrorKind::UnexpectedEof | io::ErrorKind::BrokenPipe => ErrorKind::Closed,
                io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput => ErrorKind::Decode,
                _ => ErrorKind::Io,
            },
        },
        _ if cause.is_user() => ErrorKind::InvalidInput,
        (_, Some(http2)) if http2.is_library() => ErrorKind::Decode,
        _ if cause.is_parse() => ErrorKind::Decode,
        _ => ErrorKind::Closed,
    };
    Error::with_source(kind, what, cause)
}

pub(super) fn http2_cause(error: &hyper::Error) -> Option<&h2::Error> {
    find(error)
}

fn find<E: StdError + 'static>(error: &hyper::Error) -> Option<&E> {
    iter::successors(error.source(), |&it| it.source()).find_map(|it| it.downcast_ref())
}
