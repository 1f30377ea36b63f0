//! Units of work, and how one is handed back.

#[allow(unsafe_code)]
mod inline;
mod rejected;

use std::fmt;

pub(crate) use self::inline::InlineFn;
use self::inline::SendInlineFn;
pub use self::rejected::Rejected;

/// With its function table and a queue's tag, a task then fills one cache line.
const TASK_WORDS: usize = 6;

/// A task that stays on its loop.
pub(crate) type LocalTask = InlineFn<TASK_WORDS>;

/// A `FnOnce() + Send` with its type erased.
///
/// A closure that captures up to six words is stored in place, with no allocation.
pub struct Task(SendInlineFn<TASK_WORDS>);

impl Task {
    /// Erases a closure.
    #[inline]
    pub fn new(closure: impl FnOnce() + Send + 'static) -> Self {
        Self(SendInlineFn::new(closure))
    }

    /// Calls the closure on this thread.
    #[inline]
    pub fn run(self) {
        self.into_local().call();
    }

    #[inline]
    pub(crate) fn into_local(self) -> LocalTask {
        self.0.into_local()
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").finish_non_exhaustive()
    }
}
