//! The two ends of a wait for a connection.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use nioxide_bootstrap::channel::{EventExecutor, PromiseFuture};
use nioxide_bootstrap::executor::{Promise, SingleThreadEventExecutor};

use super::{LocalLease, Poolable};
use crate::{Error, ErrorKind, Result};

/// The future of a lease. Its timeout runs from the call that made it, whether or not it is polled.
///
/// If it is dropped, a connection that was meant for it goes to the next caller or back to the pool.
#[must_use = "dropping this gives the wait up"]
pub struct Acquire<L>(State<L>);

enum State<L> {
    /// `None` once it has yielded.
    Ready(Option<Result<Parcel<L>>>),
    Waiting(PromiseFuture<Parcel<L>>),
}

/// A lease that its caller has yet to get. It is unused, so dropping this releases it.
struct Parcel<L> {
    lease: Option<L>,
    release: fn(L),
}

/// The pool's end of an [`Acquire`].
pub(super) struct Claim<C: Poolable, L> {
    promise: Promise<Parcel<L>>,
    since: Instant,
    convert: fn(LocalLease<C>) -> L,
    release: fn(L),
}

/// A [`Claim`] for either kind of lease.
pub(super) trait Claimant<C: Poolable> {
    fn has_left(&self) -> bool;
    fn complete(&self, outcome: Result<LocalLease<C>>);
}

impl<L: 'static> Acquire<L> {
    /// Blocks until there is a lease. On a loop's thread that is an error, unless one was idle.
    #[track_caller]
    pub fn wait(mut self) -> Result<L> {
        unpack(match std::mem::replace(&mut self.0, State::Ready(None)) {
            State::Ready(outcome) => outcome,
            State::Waiting(future) => Some(future.wait()),
        })
    }

    pub(super) fn ready(lease: L, release: fn(L)) -> Self {
        Self(State::Ready(Some(Ok(Parcel { lease: Some(lease), release }))))
    }

    pub(super) fn pending<C: Poolable>(
        home: &SingleThreadEventExecutor,
        convert: fn(LocalLease<C>) -> L,
        release: fn(L),
    ) -> (Claim<C, L>, Self) {
        let (promise, future) = home.new_promise();
        (Claim { promise, since: home.now(), convert, release }, Self(State::Waiting(future)))
    }
}

fn unpack<L>(outcome: Option<Result<Parcel<L>>>) -> Result<L> {
    let lease = outcome.transpose()?.and_then(|mut parcel| parcel.lease.take());
    lease.ok_or_else(|| Error::new(ErrorKind::InvalidState, "the lease has been taken already"))
}

impl<L> Unpin for Acquire<L> {}

impl<L> Future for Acquire<L> {
    type Output = Result<L>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<L>> {
        Poll::Ready(unpack(match &mut self.0 {
            State::Ready(outcome) => outcome.take(),
            State::Waiting(future) => Some(ready!(Pin::new(future).poll(cx))),
        }))
    }
}

impl<L> Drop for Acquire<L> {
    fn drop(&mut self) {
        if let State::Waiting(future) = &self.0 {
            future.cancel();
        }
    }
}

impl<L> fmt::Debug for Acquire<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Acquire").finish_non_exhaustive()
    }
}

impl<L> Drop for Parcel<L> {
    fn drop(&mut self) {
        if let Some(lease) = self.lease.take() {
            (self.release)(lease);
        }
    }
}

impl<C: Poolable, L: 'static> Claim<C, L> {
    /// When the caller asked.
    pub(super) fn since(&self) -> Instant {
        self.since
    }

    /// Runs `callback` on the pool's loop if the caller drops its future.
    pub(super) fn on_leave(&self, callback: impl FnOnce() + Send + 'static) {
        self.promise.on_cancel(callback);
    }

    pub(super) fn fail(&self, error: Error) {
        self.promise.try_complete(Err(error));
    }
}

impl<C: Poolable, L: 'static> Claimant<C> for Claim<C, L> {
    fn has_left(&self) -> bool {
        self.promise.is_done()
    }

    fn complete(&self, outcome: Result<LocalLease<C>>) {
        let pack = |lease| Parcel { lease: Some((self.convert)(lease)), release: self.release };
        self.promise.try_complete(outcome.map(pack));
    }
}
