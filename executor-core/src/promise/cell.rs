//! What a promise and its futures share.
//!
//! ```text
//! Pending ──▶ Uncancellable ──▶ Succeeded ──▶ Taken
//!    │              └─────────▶ Failed
//!    └────────────────────────▶ Succeeded, or Failed (which includes cancelled)
//! ```
//!
//! One lock covers every edge, and the registration of wakers and listener lists: whoever
//! registers either sees the outcome, or is seen by the thread that sets it. Wakers and listeners
//! are called after the lock is released. The only user code under it is the value's `clone`,
//! because the value need not be `Sync`.

use std::any::Any;
use std::mem;
use std::task::{Poll, Waker};
use std::time::Duration;

use slab::Slab;

use super::Abandonment;
use super::listeners::{Ending, Listener, ListenerId, ListenerList};
use crate::sync::{Arc, Condvar, Mutex, MutexGuard};
use crate::{Error, ErrorKind, Result, SingleThreadEventExecutor, unwind};

pub(super) struct PromiseCell<T> {
    pub(super) executor: Option<SingleThreadEventExecutor>,
    abandonment: Abandonment,
    state: Mutex<State<T>>,
    ended: Condvar,
}

struct State<T> {
    outcome: Outcome<T>,
    /// Set once the value has more than one reader. Until then, reading moves it out.
    clone: Option<fn(&T) -> T>,
    wakers: Slab<Waker>,
    lists: Vec<Arc<ListenerList>>,
}

enum Outcome<T> {
    Pending,
    Uncancellable,
    Succeeded(T),
    Taken,
    Failed(Error),
}

impl<T> PromiseCell<T> {
    pub(super) fn new(executor: Option<SingleThreadEventExecutor>, abandonment: Abandonment) -> Self
    where
        T: 'static,
    {
        // `()` is shared from the start, so that a future of it can never come too late.
        let clone_unit: &dyn Any = &(<()>::clone as fn(&()));
        let clone = clone_unit.downcast_ref().copied();
        let state =
            State { outcome: Outcome::Pending, clone, wakers: Slab::new(), lists: Vec::new() };
        Self { executor, abandonment, state: Mutex::new(state), ended: Condvar::default() }
    }

    /// Hands the result back if the promise has ended already.
    pub(super) fn complete(&self, result: Result<T>) -> Result<(), Result<T>> {
        let state = self.state.lock();
        if state.ending().is_some() {
            return Err(result);
        }
        self.end(state, result);
        Ok(())
    }

    pub(super) fn cancel(&self) -> bool {
        let state = self.state.lock();
        if !matches!(state.outcome, Outcome::Pending) {
            return false;
        }
        self.end(state, Err(Error::new(ErrorKind::Cancelled, "the operation was cancelled")));
        true
    }

    pub(super) fn abandon(&self) {
        let state = self.state.lock();
        if state.ending().is_none() {
            self.end(state, Err((self.abandonment)()));
        }
    }

    fn end(&self, mut state: MutexGuard<'_, State<T>>, result: Result<T>) {
        let ending = result.as_ref().map_or_else(Ending::of, |_| Ending::Completed);
        state.outcome = result.map_or_else(Outcome::Failed, Outcome::Succeeded);
        let wakers = mem::take(&mut state.wakers);
        let lists = state.lists.len();
        drop(state);

        self.ended.notify_all();
        for (_, waker) in wakers {
            unwind::contain("a waker", || waker.wake());
        }
        for index in 0..lists {
            let list = self.state.lock().lists[index].clone();
            list.release(ending);
        }
    }

    pub(super) fn set_uncancellable(&self) -> bool {
        let mut state = self.state.lock();
        if matches!(state.outcome, Outcome::Pending) {
            state.outcome = Outcome::Uncancellable;
        }
        state.ending() != Some(Ending::Cancelled)
    }

    pub(super) fn is_done(&self) -> bool {
        self.state.lock().ending().is_some()
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.state.lock().ending() == Some(Ending::Cancelled)
    }

    /// From now on, readers get clones.
    pub(super) fn share(&self)
    where
        T: Clone,
    {
        self.state.lock().clone = Some(T::clone);
    }

    pub(super) fn read(&self) -> Option<Result<T>> {
        self.state.lock().read()
    }

    /// Blocks until the promise ends or the timeout passes.
    pub(super) fn wait(&self, timeout: Option<Duration>) -> Option<Result<T>> {
        self.ended.wait_while(self.state.lock(), timeout, |state| state.ending().is_none()).read()
    }

    /// `slot` is where this reader's waker is stored, if it is.
    pub(super) fn poll(&self, slot: &mut Option<usize>, waker: &Waker) -> Poll<Result<T>> {
        let mut waker = waker.clone();
        let mut state = self.state.lock();
        if let Some(result) = state.read() {
            *slot = None;
            return Poll::Ready(result);
        }
        match *slot {
            Some(slot) => mem::swap(&mut state.wakers[slot], &mut waker),
            None => *slot = Some(state.wakers.insert(waker)),
        }
        Poll::Pending
    }

    pub(super) fn remove_waker(&self, slot: usize) -> Option<Waker> {
        self.state.lock().wakers.try_remove(slot)
    }

    /// Adds a listener to run on `executor` or, with none, wherever the promise ends.
    pub(super) fn listen(
        &self,
        executor: Option<&SingleThreadEventExecutor>,
        listener: Listener,
    ) -> ListenerId {
        let mut state = self.state.lock();
        let found = state.lists.iter().position(|list| list.executor() == executor);
        let index = found.unwrap_or_else(|| {
            let list = ListenerList::new(executor.cloned(), state.ending());
            state.lists.push(Arc::new(list));
            state.lists.len() - 1
        });
        let list = state.lists[index].clone();
        drop(state);
        list.add(listener)
    }

    pub(super) fn remove_listener(&self, id: ListenerId) -> bool {
        let list = self.state.lock().lists.iter().find(|list| list.issued(id)).cloned();
        list.is_some_and(|list| list.remove(id))
    }
}

impl<T> State<T> {
    fn ending(&self) -> Option<Ending> {
        match &self.outcome {
            Outcome::Pending | Outcome::Uncancellable => None,
            Outcome::Succeeded(_) | Outcome::Taken => Some(Ending::Completed),
            Outcome::Failed(error) => Some(Ending::of(error)),
        }
    }

    fn read(&mut self) -> Option<Result<T>> {
        match (&self.outcome, self.clone) {
            (Outcome::Pending | Outcome::Uncancellable, _) => None,
            (Outcome::Failed(error), _) => Some(Err(error.clone())),
            (Outcome::Succeeded(value), Some(clone)) => Some(Ok(clone(value))),
            _ => Some(match mem::replace(&mut self.outcome, Outcome::Taken) {
                Outcome::Succeeded(value) => Ok(value),
                _ => Err(Error::new(ErrorKind::InvalidState, "the promise's value has been taken")),
            }),
        }
    }
}
