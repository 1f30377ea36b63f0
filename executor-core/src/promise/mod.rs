//! Promises and their futures.
//!
//! Both halves share a [`cell`], which holds the outcome and wakes those who wait for it.
//! Callbacks are kept in [`listeners`], one list for each place where they run.

mod cell;
mod combiner;
mod future;
mod listeners;
mod nesting;

use std::fmt;

use self::cell::PromiseCell;
pub use self::combiner::PromiseCombiner;
pub use self::future::PromiseFuture;
use self::listeners::Listener;
pub use self::listeners::ListenerId;
use crate::sync::Arc;
use crate::{Error, ErrorKind, Rejected, Result, SingleThreadEventExecutor, Task};

/// Makes the error with which a promise fails when it is dropped unfinished.
pub(crate) type Abandonment = fn() -> Error;

pub(crate) fn abandoned() -> Error {
    Error::new(ErrorKind::Abandoned, "the promise was dropped without being completed")
}

/// A promise that belongs to no executor: its listeners run on the thread that completes it or,
/// if they come later, on the one that adds them.
///
/// [`EventExecutor::new_promise`](crate::EventExecutor::new_promise) makes one whose listeners run
/// on a loop.
///
/// ```
/// let (promise, future) = nioxide_executor_core::promise();
/// std::thread::spawn(move || promise.try_complete(Ok(42)));
/// assert_eq!(future.wait()?, 42);
/// # Ok::<(), nioxide_executor_core::Error>(())
/// ```
#[must_use]
pub fn promise<T: 'static>() -> (Promise<T>, PromiseFuture<T>) {
    Promise::pair(None, abandoned)
}

/// The half of an operation that completes it: once, from any thread.
///
/// Dropping it unfinished fails its future with [`ErrorKind::Abandoned`], so nobody waits for ever.
pub struct Promise<T>(Arc<PromiseCell<T>>);

impl<T> Promise<T> {
    pub(crate) fn pair(
        executor: Option<SingleThreadEventExecutor>,
        abandonment: Abandonment,
    ) -> (Self, PromiseFuture<T>)
    where
        T: 'static,
    {
        let cell = Arc::new(PromiseCell::new(executor, abandonment));
        (Self(cell.clone()), PromiseFuture::new(cell))
    }

    /// Completes the promise, and returns whether it was still pending.
    ///
    /// On the promise's executor, the listeners run before this returns. Elsewhere they cost one
    /// task, if there are any. An error of the kind [`ErrorKind::Cancelled`] is a cancellation.
    pub fn try_complete(&self, result: Result<T>) -> bool {
        self.0.complete(result).is_ok()
    }

    /// Like [`try_complete`](Self::try_complete), for a caller to whom a promise that has ended
    /// already is an error. The result is handed back.
    pub fn complete(&self, result: Result<T>) -> Result<(), Rejected<Result<T>>> {
        self.0.complete(result).map_err(|result| {
            let error = Error::new(ErrorKind::InvalidState, "the promise is complete already");
            Rejected::new(error, result)
        })
    }

    /// Makes later cancellations fail. Returns `false` only if one came first.
    pub fn set_uncancellable(&self) -> bool {
        self.0.set_uncancellable()
    }

    /// Whether the promise has ended, in whatever way.
    pub fn is_done(&self) -> bool {
        self.0.is_done()
    }

    /// Whether the promise ended by cancellation.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }

    /// Runs `callback` like a listener if the promise is cancelled, and drops it if it ends otherwise.
    pub fn on_cancel(&self, callback: impl FnOnce() + Send + 'static) {
        self.observer().on_cancel(callback);
    }

    /// Like `on_cancel`, but on the cancelling thread.
    pub(crate) fn on_cancel_inline(&self, callback: impl FnOnce() + Send + 'static) {
        self.0.listen(None, Listener::OnCancel(Task::new(callback)));
    }

    /// A future for watching the promise, which leaves the value to another.
    pub(crate) fn observer(&self) -> PromiseFuture<T> {
        PromiseFuture::new(self.0.clone())
    }

    /// Another future of this promise.
    ///
    /// A lone future moves the value out when it is awaited, so call this before that, unless the
    /// value is `()`. A future that comes too late fails with [`ErrorKind::InvalidState`].
    #[must_use]
    pub fn future(&self) -> PromiseFuture<T>
    where
        T: Clone,
    {
        self.0.share();
        self.observer()
    }
}

impl<T> Drop for Promise<T> {
    fn drop(&mut self) {
        self.0.abandon();
    }
}

impl<T> fmt::Debug for Promise<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Promise").field("done", &self.is_done()).finish_non_exhaustive()
    }
}
