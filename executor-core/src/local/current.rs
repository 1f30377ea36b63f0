//! Which loop, if any, the calling thread is running.

use std::cell::RefCell;

use super::LocalExecutor;
use crate::sync::thread_local;

thread_local! {
    static CURRENT: RefCell<Option<LocalExecutor>> = const { RefCell::new(None) };
}

impl LocalExecutor {
    /// The loop that the calling thread is running.
    #[inline]
    pub fn current() -> Option<Self> {
        CURRENT.try_with(|current| current.borrow().clone()).ok().flatten()
    }

    /// Makes this the current loop while `code` runs.
    pub(crate) fn enter<R>(&self, code: impl FnOnce() -> R) -> R {
        struct Restore(Option<LocalExecutor>);

        impl Drop for Restore {
            fn drop(&mut self) {
                replace_current(self.0.take());
            }
        }

        let _outer = Restore(replace_current(Some(self.clone())));
        code()
    }
}

fn replace_current(with: Option<LocalExecutor>) -> Option<LocalExecutor> {
    CURRENT.try_with(|current| current.replace(with)).ok().flatten()
}
