//! Emptying a loop whose queue has closed.
//!
//! Each step runs user code, if only destructors. That code can no longer add tasks, timers,
//! futures or hooks, so the steps come to an end.

use super::LocalExecutor;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Running,
    /// The local listeners have been given up on, and no new one may wait.
    Releasing,
    /// Nothing will run again.
    Finished,
}

impl LocalExecutor {
    /// Runs every accepted task and hook, and what they defer.
    pub(crate) fn drain(&self) {
        self.take_inbox();
        while self.run_jobs(usize::MAX) + self.run_tail_tasks() > 0 || self.run_hooks() > 0 {}
    }

    /// Drains, and lets go of what was still waiting: timers, then futures, then local listeners,
    /// which so see the results of the first two.
    pub(crate) fn release_all(&self) {
        loop {
            self.drain();
            if self.cancel_all_timers() == 0
                && self.drop_all_futures() == 0
                && self.run_all_listeners() == 0
            {
                return;
            }
        }
    }

    pub(crate) fn finish(&self) {
        self.0.phase.set(Phase::Finished);
    }

    #[inline]
    pub(crate) fn is_finished(&self) -> bool {
        self.0.phase.get() == Phase::Finished
    }
}
