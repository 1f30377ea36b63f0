//! The shipped loop, over a [`Selector`] and a [`VirtualClock`].

use std::time::Duration;

use modelled_core::{EventExecutor, ExecutorBuilder, PromiseFuture, SingleThreadEventExecutor};

use super::{Gate, Selector, VirtualClock};

/// Runs a model's preparations in one schedule only, which leaves the search to its race.
pub(crate) fn unexplored<R>(prepare: impl FnOnce() -> R) -> R {
    loom::stop_exploring();
    let prepared = prepare();
    loom::explore();
    prepared
}

/// Dropping it ends the search, and then the loop.
pub(crate) struct TestLoop {
    pub(crate) selector: Selector,
    executor: SingleThreadEventExecutor,
    clock: VirtualClock,
}

impl TestLoop {
    /// A loop that has no thread yet.
    pub(crate) fn unstarted(settings: ExecutorBuilder) -> Self {
        let (selector, clock) = (Selector::new(), VirtualClock::new());
        let driver = selector.clone();
        let executor = settings.clock(clock.clone()).build(selector.clone(), |_| Ok(driver));
        Self { selector, executor: executor.unwrap(), clock }
    }

    /// A loop that is anywhere between the end of a task and its sleep.
    pub(crate) fn going_to_sleep() -> Self {
        Self::going_to_sleep_after(|| ())
    }

    /// [`going_to_sleep`](Self::going_to_sleep), where the task is `prepare`.
    pub(crate) fn going_to_sleep_after(prepare: impl FnOnce() + Send + 'static) -> Self {
        let (this, prepared) = (Self::unstarted(ExecutorBuilder::new()), Gate::default());
        let gate = prepared.clone();
        loom::stop_exploring();
        let first_task = this.execute(move || {
            prepare();
            loom::explore();
            gate.open();
        });
        first_task.unwrap();
        prepared.pass();
        this
    }

    /// A loop that is blocked, with no deadline.
    pub(crate) fn asleep() -> Self {
        Self::asleep_with(ExecutorBuilder::new())
    }

    pub(crate) fn asleep_with(settings: ExecutorBuilder) -> Self {
        let this = Self::unstarted(settings);
        unexplored(|| {
            this.execute(|| ()).unwrap();
            this.settle();
        });
        this
    }

    /// A handle for another thread.
    pub(crate) fn handle(&self) -> SingleThreadEventExecutor {
        self.executor.clone()
    }

    /// See [`Selector::settle`].
    pub(crate) fn settle(&self) -> Option<Duration> {
        self.selector.settle()
    }

    /// Asks for a graceful shutdown that needs no time to pass.
    pub(crate) fn shutdown_when_idle(&self) -> PromiseFuture<()> {
        self.shutdown_gracefully_with(Duration::ZERO, Duration::MAX)
    }

    /// Lets the loop's next sleep last until its timeout, and returns that.
    pub(crate) fn sleep_out(&self) -> Duration {
        let timeout = self.settle().expect("the loop sleeps with no deadline");
        self.clock.advance(timeout);
        self.selector.rouse();
        timeout
    }
}

impl EventExecutor for TestLoop {
    fn as_executor(&self) -> &SingleThreadEventExecutor {
        &self.executor
    }
}

impl Drop for TestLoop {
    fn drop(&mut self) {
        loom::skip_branch();
        _ = self.shutdown().wait();
    }
}
