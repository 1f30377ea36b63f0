//! A loop that the caller turns by hand.

use std::cell::Cell;
use std::time::Duration;

use super::run_loop::terminate;
use crate::{
    DriverWaker, Error, EventExecutor, ExecutorBuilder, ExecutorState, LocalExecutor, ManualClock,
    SingleThreadEventExecutor,
};

/// A loop for tests: the real queues, timers and futures, with no thread and a virtual clock.
///
/// Nothing runs until [`run_pending_tasks`](Self::run_pending_tasks) or
/// [`advance_time`](Self::advance_time), whichever thread submitted it. Dropping the executor
/// terminates it like any loop. So does a shutdown request, at the next run and with no quiet period.
///
/// ```
/// use std::time::Duration;
/// use nioxide_executor_core::{EmbeddedEventExecutor, EventExecutor};
///
/// let executor = EmbeddedEventExecutor::new();
/// let alarm = executor.handle().schedule(Duration::from_secs(3600), || "ring");
/// executor.advance_time(Duration::from_secs(3599));
/// assert!(!alarm.is_done());
/// executor.advance_time(Duration::from_secs(1));
/// assert_eq!(alarm.wait()?, "ring");
/// # Ok::<(), nioxide_executor_core::Error>(())
/// ```
#[derive(Debug)]
pub struct EmbeddedEventExecutor {
    local: LocalExecutor,
    clock: ManualClock,
    running: Cell<bool>,
}

impl EmbeddedEventExecutor {
    /// A started loop with nothing to do.
    pub fn new() -> Self {
        let clock = ManualClock::new();
        let settings = ExecutorBuilder::new().clock(clock.clone());
        let handle = SingleThreadEventExecutor::new(&settings, Box::new(NeverAsleep), None, None);
        handle.inbox().advance(ExecutorState::Started);
        Self { local: LocalExecutor::new(handle), clock, running: Cell::new(false) }
    }

    /// The loop's local face.
    pub fn local(&self) -> &LocalExecutor {
        &self.local
    }

    /// The loop's `Send` handle.
    pub fn handle(&self) -> &SingleThreadEventExecutor {
        self.local.handle()
    }

    /// Makes this the thread's [current](LocalExecutor::current) loop while `code` runs.
    /// Calls may nest, and the innermost counts.
    pub fn enter<R>(&self, code: impl FnOnce() -> R) -> R {
        self.local.enter(code)
    }

    /// Runs tasks, futures and due timers until none is left.
    ///
    /// Called from one of those it does nothing, since they run one at a time.
    pub fn run_pending_tasks(&self) {
        if self.running.replace(true) {
            return;
        }
        self.enter(|| {
            while !self.handle().is_shutting_down() {
                self.local.queue_due_timers();
                if self.local.run_queued_jobs() + self.local.run_tail_tasks() == 0 {
                    break;
                }
            }
        });
        if self.handle().is_shutting_down() {
            self.terminate();
        }
        self.running.set(false);
    }

    /// Moves the clock forward, by at most a century. It stops at each timer's deadline on the
    /// way, and runs what is pending there.
    pub fn advance_time(&self, by: Duration) {
        self.advance_time_with(by, || self.run_pending_tasks());
    }

    /// [`advance_time`](Self::advance_time) for a caller that simulates I/O as well. At the start
    /// and at each stop it calls `run`, which must run the pending tasks.
    #[doc(hidden)]
    pub fn advance_time_with(&self, by: Duration, mut run: impl FnMut()) {
        let timeline = self.local.timeline();
        let target = timeline.now().after(by.min(ManualClock::LONGEST_JUMP));
        run();
        while timeline.now() < target {
            let stop = if self.running.get() { target } else { self.local.next_deadline() };
            self.clock.advance(stop.min(target).since(timeline.now()));
            run();
        }
    }

    /// The first panic in a task, a future or a listener since the last call. Like any loop, this
    /// one logs a panic and goes on, which would hide a test's failed assertion.
    pub fn take_panic(&self) -> Option<Error> {
        self.local.take_panic()
    }

    fn terminate(&self) {
        if !self.handle().is_terminated() {
            terminate(&self.local, None, Ok(()));
        }
    }
}

impl Default for EmbeddedEventExecutor {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for EmbeddedEventExecutor {
    fn drop(&mut self) {
        self.terminate();
    }
}

struct NeverAsleep;

impl DriverWaker for NeverAsleep {
    fn wake(&self) {}
}
