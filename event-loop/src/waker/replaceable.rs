//! A waker that follows its loop from one selector to the next.
//!
//! A selector's waker cannot be rebound, and once the selector is gone it wakes nobody. Yet a wake
//! that comes before a wait must end that wait. The lock orders each `wake` against a `replace`:
//!
//! - If `wake` is second, it signals the new target.
//! - If `wake` is first, its signal may die with the old selector. `replace` cannot tell, so it
//!   always signals the new target itself.
//!
//! This file does no I/O and imports only from `crate::sync`, so that it can be model-checked.

use crate::sync::Mutex;

/// Ends the current wait of one selector, or else its next.
pub(crate) trait Signal {
    fn signal(&self);
}

pub(crate) struct ReplaceableWaker<S> {
    target: Mutex<Option<S>>,
}

impl<S: Signal> ReplaceableWaker<S> {
    pub(crate) fn new(target: S) -> Self {
        Self { target: Mutex::new(Some(target)) }
    }

    /// Any thread may call this. The lock is all but uncontended, as a sleep gets one wake.
    pub(crate) fn wake(&self) {
        if let Some(target) = &*self.target.lock() {
            target.signal();
        }
    }

    /// The loop calls this before it first waits on the new selector.
    pub(crate) fn replace(&self, target: S) {
        *self.target.lock() = Some(target);
        self.wake();
    }

    /// Releases the target, which handles that outlive the loop would otherwise keep open.
    pub(crate) fn close(&self) {
        *self.target.lock() = None;
    }
}
