//! Tail tasks and shutdown hooks: closures that wait for a point in the loop's life, and can be
//! withdrawn until then.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use super::{LocalExecutor, RETAINED_CAPACITY};
use crate::executor::Bound;
use crate::task::LocalTask;
use crate::{Rejected, Result, unwind};

/// Names a tail task to the loop that accepted it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TailTaskId(u64);

/// Names a shutdown hook to the loop that accepted it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HookId(u64);

impl LocalExecutor {
    /// Queues a tail task: it runs once, after this turn's batch of ordinary tasks.
    ///
    /// Tail tasks run in order. One that a tail task adds waits for the next turn.
    pub fn add_tail_task<F>(&self, task: F) -> Result<TailTaskId, Rejected<F>>
    where
        F: FnOnce() + 'static,
    {
        match self.admit(Bound::Enforce) {
            Ok(()) => Ok(self.push_tail_task(task)),
            Err(error) => Err(self.handle().reject(error, task, Bound::Enforce)),
        }
    }

    /// Withdraws a tail task, and returns whether it was still waiting.
    pub fn remove_tail_task(&self, id: TailTaskId) -> bool {
        self.0.tail_tasks.remove(id.0).inspect(|_| self.count_tasks(-1)).is_some()
    }

    /// Adds a closure to run once when the loop shuts down, after the tasks queued by then.
    ///
    /// Hooks run in the order of adding, and may add more until the executor refuses tasks.
    pub fn add_shutdown_hook<F: FnOnce() + 'static>(&self, hook: F) -> Result<HookId, Rejected<F>> {
        match self.ensure_open() {
            Ok(()) => Ok(self.push_hook(hook)),
            Err(error) => Err(Rejected::new(error, hook)),
        }
    }

    /// Withdraws a shutdown hook, and returns whether it was still waiting.
    pub fn remove_shutdown_hook(&self, id: HookId) -> bool {
        self.0.hooks.remove(id.0).is_some()
    }

    pub(crate) fn push_tail_task(&self, task: impl FnOnce() + 'static) -> TailTaskId {
        self.count_tasks(1);
        TailTaskId(self.0.tail_tasks.push(LocalTask::new(task)))
    }

    pub(crate) fn push_hook(&self, hook: impl FnOnce() + 'static) -> HookId {
        HookId(self.0.hooks.push(LocalTask::new(hook)))
    }

    /// Returns how many ran.
    pub(crate) fn run_tail_tasks(&self) -> usize {
        self.0.tail_tasks.take_each(|task| {
            self.count_tasks(-1);
            self.run_task("a tail task", task);
        })
    }

    /// Returns how many ran.
    pub(crate) fn run_hooks(&self) -> usize {
        self.0.hooks.take_each(|hook| self.run_task("a shutdown hook", hook))
    }

    fn run_task(&self, what: &'static str, task: LocalTask) {
        self.0.ran_task.set(true);
        unwind::contain(what, || task.call());
    }

    pub(crate) fn has_hooks(&self) -> bool {
        !self.0.hooks.entries.borrow().is_empty()
    }
}

/// Closures in the order of their ids.
#[derive(Default)]
pub(super) struct TaskList {
    entries: RefCell<VecDeque<(u64, LocalTask)>>,
    next_id: Cell<u64>,
}

impl TaskList {
    fn push(&self, task: LocalTask) -> u64 {
        let id = self.next_id.replace(self.next_id.get() + 1);
        self.entries.borrow_mut().push_back((id, task));
        id
    }

    fn remove(&self, id: u64) -> Option<LocalTask> {
        let mut entries = self.entries.borrow_mut();
        let position = entries.binary_search_by_key(&id, |(id, _)| *id).ok()?;
        entries.remove(position).map(|(_, task)| task)
    }

    /// Passes the present entries to `run`, but none that it adds, and returns their number.
    fn take_each(&self, run: impl Fn(LocalTask)) -> usize {
        let end = self.next_id.get();
        let mut taken = 0;
        while let Some(task) = self.pop_before(end) {
            run(task);
            taken += 1;
        }
        if taken > RETAINED_CAPACITY {
            self.entries.borrow_mut().shrink_to(RETAINED_CAPACITY);
        }
        taken
    }

    fn pop_before(&self, end: u64) -> Option<LocalTask> {
        let mut entries = self.entries.borrow_mut();
        entries.front().filter(|(id, _)| *id < end)?;
        entries.pop_front().map(|(_, task)| task)
    }
}
