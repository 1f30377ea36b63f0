//! Work that reports to a promise: submitted tasks, timers and futures, from any thread.

use std::panic::Location;
use std::time::Duration;

use super::Bound;
use super::state::shut_down;
use crate::promise::Abandonment;
use crate::sync::{Arc, Mutex};
use crate::time::{Cadence, Tick};
use crate::{
    Error, ErrorKind, LocalExecutor, Promise, PromiseFuture, Result, SingleThreadEventExecutor,
    TimerId, unwind,
};

impl SingleThreadEventExecutor {
    #[track_caller]
    pub(super) fn submit_task<T: Send + 'static>(
        &self,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> PromiseFuture<T> {
        let (promise, future) = self.promise_or(shut_down);
        self.offer_promised(promise, Tick::ORIGIN, |promise, _| {
            if promise.set_uncancellable() {
                promise.try_complete(unwind::catch("a task", task));
            }
        });
        future
    }

    #[track_caller]
    pub(super) fn spawn_future<F>(&self, spawned: F) -> PromiseFuture<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let (promise, future) = self.promise_or(shut_down);
        let origin = Location::caller();
        self.offer_promised(promise, Tick::ORIGIN, move |promise, local| {
            local.spawn_for(origin, promise, spawned);
        });
        future
    }

    #[track_caller]
    pub(super) fn schedule_once<T: Send + 'static>(
        &self,
        delay: Duration,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> PromiseFuture<T> {
        let origin = Location::caller();
        self.schedule_timer(delay, task, move |local, deadline, timer, promise| {
            local.schedule_at(origin, deadline, move || {
                if promise.set_uncancellable()
                    && let Some(task) = timer.take_task()
                {
                    promise.try_complete(unwind::catch("a timer", task));
                }
            })
        })
    }

    #[track_caller]
    pub(super) fn schedule_periodic(
        &self,
        initial_delay: Duration,
        cadence: Cadence,
        task: impl FnMut() + Send + 'static,
    ) -> PromiseFuture<()> {
        if let Err(error) = cadence.checked() {
            return PromiseFuture::misuse(error);
        }
        let origin = Location::caller();
        self.schedule_timer(initial_delay, task, move |local, first, timer, promise| {
            local.repeat_from(origin, first, cadence, move || {
                let Some(mut task) = timer.take_task().filter(|_| !promise.is_done()) else {
                    return false;
                };
                match unwind::catch("a timer", &mut task) {
                    Ok(()) => timer.restore_task(task),
                    Err(panic) => _ = promise.try_complete(Err(panic)),
                }
                !promise.is_done()
            })
        })
    }

    /// Fixes the deadline here and now, and has `arm` set the timer on the loop.
    fn schedule_timer<T: Send + 'static, F: Send + 'static>(
        &self,
        delay: Duration,
        task: F,
        arm: impl FnOnce(&LocalExecutor, Tick, Arc<Timer<F>>, Promise<T>) -> Result<TimerId>
        + Send
        + 'static,
    ) -> PromiseFuture<T> {
        let deadline = self.timeline().now().after(delay);
        let (promise, future) = self.promise_or(cancelled_by_shutdown);
        let timer = Arc::new(Timer(Mutex::new(TimerState::Live { task: Some(task), id: None })));
        promise.on_cancel_inline({
            let (executor, timer) = (self.clone(), timer.clone());
            move || timer.cancel(&executor)
        });
        let arm = move |local: &LocalExecutor, promise| {
            // A refusal drops the promise, which reports the shutdown.
            if let Ok(id) = arm(local, deadline, timer.clone(), promise) {
                timer.armed(local, id);
            }
        };
        match self.local() {
            Some(local) if local.is_open() => arm(&local, promise),
            _ => self.offer_promised(promise, deadline, |promise, local| arm(local, promise)),
        }
        future
    }

    /// Queues a task that gets the promise, or fails the promise with the refusal.
    #[track_caller]
    fn offer_promised<T: Send + 'static>(
        &self,
        promise: Promise<T>,
        deadline: Tick,
        task: impl FnOnce(Promise<T>, &LocalExecutor) + Send + 'static,
    ) {
        if let Err(rejected) = self.offer(promise, task, Bound::Enforce, deadline) {
            let (error, promise) = rejected.into_parts();
            promise.try_complete(Err(error));
        }
    }

    fn promise_or<T: 'static>(&self, abandonment: Abandonment) -> (Promise<T>, PromiseFuture<T>) {
        Promise::pair(Some(self.clone()), abandonment)
    }
}

fn cancelled_by_shutdown() -> Error {
    Error::new(ErrorKind::Cancelled, "the timer was cancelled, because its executor has shut down")
}

/// A timer's closure, kept where a cancelling thread can free it without waiting for the loop.
///
/// The promise decides between firing and cancelling; this only follows that decision.
struct Timer<F>(Mutex<TimerState<F>>);

enum TimerState<F> {
    /// It has no `task` while that runs, and no `id` until the loop has armed it.
    Live {
        task: Option<F>,
        id: Option<TimerId>,
    },
    Cancelled,
}

impl<F> Timer<F> {
    fn armed(&self, local: &LocalExecutor, armed_as: TimerId) {
        if let TimerState::Live { id, .. } = &mut *self.0.lock() {
            *id = Some(armed_as);
            return;
        }
        local.cancel_timer(armed_as);
    }

    fn take_task(&self) -> Option<F> {
        match &mut *self.0.lock() {
            TimerState::Live { task, .. } => task.take(),
            TimerState::Cancelled => None,
        }
    }

    fn restore_task(&self, restored: F) {
        if let TimerState::Live { task, .. } = &mut *self.0.lock() {
            *task = Some(restored);
        }
    }

    fn cancel(&self, executor: &SingleThreadEventExecutor) {
        let before = std::mem::replace(&mut *self.0.lock(), TimerState::Cancelled);
        if let TimerState::Live { id: Some(id), .. } = before {
            executor.tidy_up(move |local| _ = local.cancel_timer(id));
        }
    }
}
