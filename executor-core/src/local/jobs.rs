//! The loop's one queue, which tasks, due timers and woken futures share.
//!
//! Whatever joins it first lets in what other threads have sent, so the inbox and this queue
//! behave as a single FIFO.

use std::cell::RefCell;
use std::mem;
use std::panic::Location;

use super::{Key, LocalExecutor};
use crate::executor::{Bound, Messages};
use crate::task::PackedQueue;
use crate::{Rejected, Result, SingleThreadEventExecutor, unwind};

/// Each of the queue's buffers keeps so much room, and gives back what a spike added.
const RETAINED_BYTES: usize = 128 * 1024;

/// The queue is in two parts, so that a running job can add to it.
#[derive(Default)]
pub(super) struct Jobs {
    /// Borrowed while jobs run, and so out of their reach.
    older: RefCell<PackedQueue<LocalExecutor>>,
    newer: RefCell<PackedQueue<LocalExecutor>>,
    /// Empty, and ready to be swapped with the inbox's messages.
    spare: RefCell<Messages>,
}

impl Jobs {
    fn len(&self) -> usize {
        self.older.borrow().len() + self.newer.borrow().len()
    }
}

impl LocalExecutor {
    /// Queues a task behind those that are waiting.
    ///
    /// The task comes back if the executor has shut down or its queue is full.
    #[inline]
    #[track_caller]
    pub fn execute<F: FnOnce() + 'static>(&self, task: F) -> Result<(), Rejected<F>> {
        if let Err(error) = self.admit(Bound::Enforce) {
            return Err(self.handle().reject(error, task, Bound::Enforce));
        }
        if self.handle().pulse().is_some() {
            self.push_task(Self::attributed(Location::caller(), |_| task()));
        } else {
            self.push_task(|_| task());
        }
        Ok(())
    }

    /// Queues a task that ignores the bound, and is accepted until the very end of the final
    /// drain: for the teardown of upper layers. A chain of these must end by itself.
    ///
    /// Once the loop has terminated, the task is dropped.
    #[doc(hidden)]
    #[inline]
    pub fn defer(&self, task: impl FnOnce() + 'static) {
        if !self.is_finished() {
            self.collect_remote();
            self.push_task(|_| task());
        }
    }

    /// Checks that a task may be queued, and readies the queue for `push_task`.
    #[inline]
    pub(crate) fn admit(&self, bound: Bound) -> Result<()> {
        self.ensure_open()?;
        self.collect_remote();
        match self.handle().bound(bound) {
            Some(limit) if self.0.pending_tasks.get() >= limit => {
                Err(SingleThreadEventExecutor::queue_full(limit))
            }
            _ => Ok(()),
        }
    }

    #[inline]
    pub(crate) fn push_task(&self, task: impl FnOnce(&Self) + 'static) {
        self.0.jobs.newer.borrow_mut().push(Self::counted(task));
        self.count_tasks(1);
    }

    /// The job for a task that is counted as pending.
    #[inline]
    pub(crate) fn counted(task: impl FnOnce(&Self)) -> impl FnOnce(&Self) {
        |local| {
            local.count_tasks(-1);
            local.0.ran_task.set(true);
            task(local);
        }
    }

    /// Does nothing once the queue has closed, or a future that wakes itself would never drain.
    pub(crate) fn push_poll(&self, future: Key) {
        if self.is_open() {
            self.push_job(move |local| local.poll_future(future));
        }
    }

    pub(super) fn push_job(&self, job: impl FnOnce(&Self) + 'static) {
        self.collect_remote();
        self.0.jobs.newer.borrow_mut().push(job);
    }

    #[inline]
    fn collect_remote(&self) {
        if self.handle().inbox().has_news() {
            self.take_inbox();
        }
    }

    pub(super) fn take_inbox(&self) {
        let mut messages = self.0.jobs.spare.borrow_mut();
        let tasks = self.handle().inbox().take(&mut messages);
        self.0.pending_tasks.set(self.0.pending_tasks.get() + tasks);
        self.0.jobs.newer.borrow_mut().append(&mut messages);
        messages.release_above(RETAINED_BYTES);
    }

    /// Runs the jobs that are waiting now, but none that they add. Returns how many ran.
    pub(crate) fn run_queued_jobs(&self) -> usize {
        self.collect_remote();
        self.run_jobs(self.0.jobs.len())
    }

    /// Runs jobs until none is left or `limit` have run, and returns how many did.
    ///
    /// It visits the inbox only if it starts with nothing. Going back whenever it ran dry would
    /// fetch a busy producer's tasks one by one, and fight it for the lock each time.
    pub(crate) fn run_jobs(&self, limit: usize) -> usize {
        if self.0.jobs.len() == 0 {
            self.collect_remote();
        }
        let mut older = self.0.jobs.older.borrow_mut();
        let pulse = self.handle().pulse();
        for ran in 0..limit {
            if older.len() == 0 {
                mem::swap(&mut *older, &mut self.0.jobs.newer.borrow_mut());
                if older.len() == 0 {
                    return ran;
                }
            }
            unwind::contain("a task", || older.run_first(self));
            pulse.inspect(|pulse| pulse.beat());
            older.release_above(RETAINED_BYTES);
        }
        limit
    }

    #[inline]
    pub(super) fn count_tasks(&self, change: isize) {
        let tasks = self.0.pending_tasks.get().wrapping_add_signed(change);
        self.0.pending_tasks.set(tasks);
        self.handle().inbox().set_tasks_on_loop(tasks);
    }

    /// Counts those that other threads have sent, too.
    pub(crate) fn pending_tasks(&self) -> usize {
        self.collect_remote();
        self.0.pending_tasks.get()
    }

    /// Whether anything on this side of the inbox waits to run.
    pub(crate) fn has_jobs(&self) -> bool {
        self.0.pending_tasks.get() > 0 || self.0.jobs.len() > 0
    }

    pub(crate) fn take_ran_task(&self) -> bool {
        self.0.ran_task.take()
    }
}
