//! A wake-up survives the replacement of the selector that it was meant for.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use modelled_core::{DriverWaker, EventExecutor, ExecutorBuilder, IoDriver, Result};

use crate::shipped::replaceable_waker::{ReplaceableWaker, Signal};
use crate::support::{Selector, Tally, VirtualClock, check_outcomes, race, unexplored};

impl Signal for Selector {
    fn signal(&self) {
        Selector::signal(self);
    }
}

impl DriverWaker for ReplaceableWaker<Selector> {
    fn wake(&self) {
        ReplaceableWaker::wake(self);
    }
}

/// Replaces its selector at the worst moment: after the loop's last look, just before it blocks.
struct Rebuilding {
    selector: RefCell<Selector>,
    replacement: RefCell<Option<Selector>>,
    waker: Arc<ReplaceableWaker<Selector>>,
}

impl IoDriver for Rebuilding {
    fn wait(&self, timeout: Option<Duration>) -> Result<()> {
        if let Some(fresh) = self.replacement.borrow_mut().take_if(|_| timeout.is_none()) {
            self.selector.replace(fresh.clone());
            self.waker.replace(fresh);
        }
        self.selector.borrow().wait(timeout)
    }

    fn process(&self) -> Result<usize> {
        Ok(0)
    }
}

#[test]
fn a_task_that_races_a_rebuild_runs() {
    // Whether the signal went to the old selector, where nobody waits again.
    check_outcomes([false, true], || {
        let (old, fresh, runs) = (Selector::new(), Selector::new(), Tally::new());
        let waker = Arc::new(ReplaceableWaker::new(old.clone()));
        let driver = Rebuilding {
            selector: old.clone().into(),
            replacement: Some(fresh.clone()).into(),
            waker: waker.clone(),
        };
        let settings = ExecutorBuilder::new().clock(VirtualClock::new());
        let executor = settings.build(waker, |_| Ok(driver)).unwrap();

        executor.execute(runs.task()).unwrap();
        fresh.settle();
        assert_eq!(runs.count(), 1, "the loop sleeps on a task");
        unexplored(|| executor.shutdown().wait().unwrap());
        old.signals() > 0
    });
}

impl Signal for Tally {
    fn signal(&self) {
        self.add();
    }
}

#[test]
fn a_late_wake_does_not_touch_a_closed_waker() {
    check_outcomes([0, 1], || {
        let signals = Tally::new();
        let waker = Arc::new(ReplaceableWaker::new(signals.clone()));
        let handle = waker.clone();
        let close = || {
            waker.close();
            assert!(!signals.is_held(), "the target outlives the loop");
            signals.count()
        };
        let (before_the_close, ()) = race(close, move || handle.wake());
        assert_eq!(signals.count(), before_the_close);
        before_the_close
    });
}
