//! How a message's sender learns what became of it.

use std::fmt;
use std::pin::Pin;
use std::sync::Weak;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use nioxide_bootstrap::channel::{Channel, PromiseFuture, Rejected};
use nioxide_bootstrap::executor::{Promise, log_in};

use super::queue::{Queue, Ticket};
use crate::{Error, ErrorKind, Result};

const ENDED: &str = "a write was awaited after it had ended";

pub(super) type Outcome<M> = Result<Channel, SendError<M>>;

/// Why a message failed, and whether the peer can have seen it.
///
/// `?` turns it into its [`Error`].
pub enum SendError<M> {
    /// No connection took the message, so sending it again repeats nothing.
    NotSent(Rejected<M>),
    /// A connection took it, and the peer may have seen none, some or all of it.
    MaybeSeen(Error),
}

/// The future of [`ReconnectingClient::write`](super::ReconnectingClient::write).
///
/// It succeeds when the message's last byte is in the kernel, and gives the channel that carries it.
/// Only a reply proves that the peer has it: if that channel [closes](Channel::closed) before one,
/// the message may or may not have been seen.
///
/// Dropping the future lets the message go on, and a failure is then logged as a warning.
pub struct PendingWrite<M: Send + 'static> {
    /// It is gone once the sender has had the outcome, or has said that it wants none.
    outcome: Option<PromiseFuture<Outcome<M>>>,
    queue: Weak<Queue<M>>,
    ticket: Ticket,
}

/// The other half of a [`PendingWrite`].
pub(super) struct Receipt<M>(pub(super) Promise<Outcome<M>>);

impl<M> SendError<M> {
    /// The cause.
    pub fn error(&self) -> &Error {
        match self {
            Self::NotSent(rejected) => rejected.error(),
            Self::MaybeSeen(error) => error,
        }
    }
}

impl<M> From<SendError<M>> for Error {
    fn from(failure: SendError<M>) -> Self {
        failure.error().clone()
    }
}

impl<M> fmt::Display for SendError<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotSent(rejected) => write!(f, "{rejected} (not sent)"),
            Self::MaybeSeen(error) => write!(f, "{error} (may have been seen)"),
        }
    }
}

impl<M> fmt::Debug for SendError<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotSent(rejected) => f.debug_tuple("NotSent").field(rejected.error()).finish(),
            Self::MaybeSeen(error) => f.debug_tuple("MaybeSeen").field(error).finish(),
        }
    }
}

impl<M> std::error::Error for SendError<M> {}

impl<M: Send + 'static> PendingWrite<M> {
    pub(super) fn new(
        outcome: PromiseFuture<Outcome<M>>,
        queue: Weak<Queue<M>>,
        ticket: Ticket,
    ) -> Self {
        Self { outcome: Some(outcome), queue, ticket }
    }

    /// Takes the message out of the queue, and returns whether it was still there. The write
    /// then fails as not sent, with [`ErrorKind::Cancelled`].
    pub fn withdraw(&self) -> bool {
        self.outcome.is_some() && self.queue.upgrade().is_some_and(|it| it.withdraw(self.ticket))
    }

    /// Blocks until the write has ended. On a loop's thread that is an error, and the message
    /// goes on.
    #[track_caller]
    pub fn wait(mut self) -> Result<Channel, SendError<M>> {
        self.outcome.take().expect(ENDED).wait().map_err(SendError::MaybeSeen)?
    }

    /// Withdraws the message if it can, for a sender that has lost interest in the outcome.
    pub(super) fn abandon(&mut self) {
        self.withdraw();
        self.outcome = None;
    }
}

impl<M: Send + 'static> Future for PendingWrite<M> {
    type Output = Result<Channel, SendError<M>>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = ready!(Pin::new(self.outcome.as_mut().expect(ENDED)).poll(cx));
        self.outcome = None;
        Poll::Ready(outcome.map_err(SendError::MaybeSeen).and_then(|it| it))
    }
}

impl<M: Send + 'static> Drop for PendingWrite<M> {
    fn drop(&mut self) {
        // The cancellation only tells the receipt that nobody listens.
        if let Some(outcome) = self.outcome.take()
            && !outcome.cancel()
            && let Ok(Err(failure)) = outcome.wait_timeout(Duration::ZERO)
        {
            log_unheard(&failure);
        }
    }
}

impl<M: Send + 'static> fmt::Debug for PendingWrite<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PendingWrite").field("outcome", &self.outcome).finish()
    }
}

impl<M> Receipt<M> {
    pub(super) fn complete(self, outcome: Outcome<M>) {
        if let Err(unheard) = self.0.complete(Ok(outcome))
            && let Ok(Err(failure)) = unheard.into_inner()
        {
            log_unheard(&failure);
        }
    }
}

fn log_unheard<M>(failure: &SendError<M>) {
    if failure.error().kind() != ErrorKind::Cancelled {
        log_in!("client", WARN, error = failure.to_string(), "a message that nobody awaits failed");
    }
}
