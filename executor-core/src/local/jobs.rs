//! The loop's one queue, which tasks, due timers and woken futures share.
//!
//! Whatever joins it first lets in what other threads have sent, so the inbox and this queue
//! behave as a single FIFO.

use super::{Key, LocalExecutor, RETAINED_CAPACITY};
use crate::executor::{Bound, Message};
use crate::task::LocalTask;
use crate::{Rejected, Result, SingleThreadEventExecutor, unwind};

pub(super) enum Job {
    Run(LocalTask),
    Fire(Key),
    Poll(Key),
}

impl LocalExecutor {
    /// Queues a task behind those that are waiting.
    ///
    /// The task comes back if the executor has shut down or its queue is full.
    #[inline]
    pub fn execute<F: FnOnce() + 'static>(&self, task: F) -> Result<(), Rejected<F>> {
        if let Err(error) = self.admit(Bound::Enforce) {
            return Err(Rejected::new(error, task));
        }
        self.push_task(LocalTask::new(task));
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
            self.push_task(LocalTask::new(task));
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
    pub(crate) fn push_task(&self, task: LocalTask) {
        self.0.jobs.borrow_mut().push_back(Job::Run(task));
        self.count_tasks(1);
    }

    /// Does nothing once the queue has closed, or a future that wakes itself would never drain.
    pub(crate) fn push_poll(&self, future: Key) {
        if self.is_open() {
            self.push_job(Job::Poll(future));
        }
    }

    pub(super) fn push_job(&self, job: Job) {
        self.collect_remote();
        self.0.jobs.borrow_mut().push_back(job);
    }

    #[inline]
    fn collect_remote(&self) {
        if self.handle().inbox().has_news() {
            self.take_inbox();
        }
    }

    pub(super) fn take_inbox(&self) {
        let mut messages = self.0.spare_messages.take();
        let tasks = self.handle().inbox().take(&mut messages);
        self.0.pending_tasks.set(self.0.pending_tasks.get() + tasks);
        self.0.jobs.borrow_mut().extend(messages.drain(..).map(|message| match message {
            Message::Run(task) => Job::Run(task.into_local()),
            Message::Poll(future) => Job::Poll(future),
        }));
        if messages.capacity() <= RETAINED_CAPACITY {
            self.0.spare_messages.set(messages);
        }
    }

    /// Runs the jobs that are waiting now, but none that they add. Returns how many ran.
    pub(crate) fn run_queued_jobs(&self) -> usize {
        self.collect_remote();
        let queued = self.0.jobs.borrow().len();
        self.run_jobs(queued)
    }

    /// Runs jobs until none is left or `limit` have run, and returns how many did.
    pub(crate) fn run_jobs(&self, limit: usize) -> usize {
        let mut ran = 0;
        while ran < limit
            && let Some(job) = self.next_job()
        {
            match job {
                Job::Run(task) => {
                    self.count_tasks(-1);
                    self.run_task("a task", task);
                }
                Job::Fire(timer) => unwind::contain("a timer", || self.fire_timer(timer)),
                Job::Poll(future) => self.poll_future(future),
            }
            ran += 1;
        }
        let mut jobs = self.0.jobs.borrow_mut();
        if jobs.capacity() > RETAINED_CAPACITY && jobs.len() < RETAINED_CAPACITY / 4 {
            jobs.shrink_to(RETAINED_CAPACITY);
        }
        ran
    }

    #[inline]
    fn next_job(&self) -> Option<Job> {
        if self.0.jobs.borrow().is_empty() {
            self.collect_remote();
        }
        self.0.jobs.borrow_mut().pop_front()
    }

    #[inline]
    pub(super) fn run_task(&self, what: &'static str, task: LocalTask) {
        self.0.ran_task.set(true);
        unwind::contain(what, || task.call());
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
        self.0.pending_tasks.get() > 0 || !self.0.jobs.borrow().is_empty()
    }

    pub(crate) fn take_ran_task(&self) -> bool {
        self.0.ran_task.take()
    }
}
