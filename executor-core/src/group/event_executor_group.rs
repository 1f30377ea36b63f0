use std::slice;
use std::time::Duration;

use crate::executor::ShutdownTerms;
use crate::{
    DEFAULT_QUIET_PERIOD, DEFAULT_SHUTDOWN_TIMEOUT, EventExecutor, GroupHandle, PromiseFuture,
    Rejected, Result, Task,
};

/// A fixed set of executors that take work in turn and shut down together.
///
/// Work that is given to the group goes to [`next`](Self::next), so two tasks may run in either
/// order or at once. An implementation only names its handle.
pub trait EventExecutorGroup: Send + Sync {
    /// The type of the group's children.
    type Executor: EventExecutor;

    /// The handle to which every other method delegates. Clone it to use the group elsewhere.
    fn handle(&self) -> &GroupHandle<Self::Executor>;

    /// The executor whose turn it is, according to the group's chooser.
    fn next(&self) -> &Self::Executor {
        self.handle().choose()
    }

    /// The executors, in the order of their creation.
    fn iter(&self) -> slice::Iter<'_, Self::Executor> {
        self.handle().into_iter()
    }

    /// [`EventExecutor::execute`] on the next executor.
    #[track_caller]
    fn execute<F>(&self, task: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
        Self: Sized,
    {
        self.next().execute(task)
    }

    /// [`EventExecutor::execute_task`] on the next executor.
    #[track_caller]
    fn execute_task(&self, task: Task) -> Result<(), Rejected<Task>> {
        self.next().execute_task(task)
    }

    /// [`EventExecutor::lazy_execute`] on the next executor.
    #[track_caller]
    fn lazy_execute<F>(&self, task: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
        Self: Sized,
    {
        self.next().lazy_execute(task)
    }

    /// [`EventExecutor::submit`] on the next executor.
    #[track_caller]
    fn submit<T: Send + 'static>(
        &self,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> PromiseFuture<T>
    where
        Self: Sized,
    {
        self.next().submit(task)
    }

    /// [`EventExecutor::schedule`] on the next executor.
    #[track_caller]
    fn schedule<T: Send + 'static>(
        &self,
        delay: Duration,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> PromiseFuture<T>
    where
        Self: Sized,
    {
        self.next().schedule(delay, task)
    }

    /// [`EventExecutor::schedule_at_fixed_rate`] on the next executor.
    #[track_caller]
    fn schedule_at_fixed_rate(
        &self,
        initial_delay: Duration,
        period: Duration,
        task: impl FnMut() + Send + 'static,
    ) -> PromiseFuture<()>
    where
        Self: Sized,
    {
        self.next().schedule_at_fixed_rate(initial_delay, period, task)
    }

    /// [`EventExecutor::schedule_with_fixed_delay`] on the next executor.
    #[track_caller]
    fn schedule_with_fixed_delay(
        &self,
        initial_delay: Duration,
        delay: Duration,
        task: impl FnMut() + Send + 'static,
    ) -> PromiseFuture<()>
    where
        Self: Sized,
    {
        self.next().schedule_with_fixed_delay(initial_delay, delay, task)
    }

    /// [`EventExecutor::spawn`] on the next executor.
    #[track_caller]
    fn spawn<F>(&self, future: F) -> PromiseFuture<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
        Self: Sized,
    {
        self.next().spawn(future)
    }

    /// Whether every executor has been asked to shut down.
    fn is_shutting_down(&self) -> bool {
        self.iter().all(EventExecutor::is_shutting_down)
    }

    /// Whether every executor refuses new tasks.
    fn is_shutdown(&self) -> bool {
        self.iter().all(EventExecutor::is_shutdown)
    }

    /// Whether every executor has ended.
    fn is_terminated(&self) -> bool {
        self.iter().all(EventExecutor::is_terminated)
    }

    /// [`EventExecutor::shutdown_gracefully`] on every executor.
    fn shutdown_gracefully(&self) -> PromiseFuture<()> {
        self.shutdown_gracefully_with(DEFAULT_QUIET_PERIOD, DEFAULT_SHUTDOWN_TIMEOUT)
    }

    /// [`EventExecutor::shutdown_gracefully_with`] on every executor.
    fn shutdown_gracefully_with(
        &self,
        quiet_period: Duration,
        timeout: Duration,
    ) -> PromiseFuture<()> {
        if let Err(error) = ShutdownTerms::new(quiet_period, timeout) {
            return PromiseFuture::misuse(error);
        }
        for executor in self.iter() {
            executor.shutdown_gracefully_with(quiet_period, timeout);
        }
        self.termination_future()
    }

    /// [`EventExecutor::shutdown`] on every executor.
    fn shutdown(&self) -> PromiseFuture<()> {
        for executor in self.iter() {
            executor.shutdown();
        }
        self.termination_future()
    }

    /// Completes when the last executor has ended, with the first failure among them if any.
    #[must_use]
    fn termination_future(&self) -> PromiseFuture<()> {
        self.handle().membership.termination.clone()
    }
}
