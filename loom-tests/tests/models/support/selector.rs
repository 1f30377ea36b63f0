//! What a modelled loop waits on.

use std::sync::Arc;
use std::time::{Duration, Instant};

use modelled_core::{Clock, DriverWaker, IoDriver, Result};

use super::Tally;
use crate::sync::{Condvar, Mutex};

/// A selector with no sockets. Like epoll, it remembers a signal until the next wait, and even a
/// wait that only polls uses the signal up. No wait times out unless the model says so.
#[derive(Clone)]
pub(crate) struct Selector(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    roused: Condvar,
    blocked: Condvar,
    signals: Tally,
}

#[derive(Default)]
struct State {
    is_roused: bool,
    /// Keeps a blocked loop from noticing that it is roused, as a busy scheduler may.
    is_stalled: bool,
    /// The timeout of the wait that is blocked.
    blocked_for: Option<Option<Duration>>,
}

impl Selector {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Shared {
            state: Mutex::default(),
            roused: Condvar::default(),
            blocked: Condvar::default(),
            signals: Tally::new(),
        }))
    }

    pub(crate) fn select(&self, timeout: Option<Duration>) {
        let mut state = self.0.state.lock();
        if timeout != Some(Duration::ZERO) && !state.is_roused {
            state.blocked_for = Some(timeout);
            self.0.blocked.notify_all();
            state = self.0.roused.wait_while(state, None, |it| !it.is_roused || it.is_stalled);
            state.blocked_for = None;
        }
        state.is_roused = false;
    }

    pub(crate) fn signal(&self) {
        self.0.signals.add();
        self.rouse();
    }

    /// Ends a wait as its timeout does, with no signal.
    pub(super) fn rouse(&self) {
        self.0.state.lock().is_roused = true;
        self.0.roused.notify_all();
    }

    /// How many system calls the signals would have cost.
    pub(crate) fn signals(&self) -> usize {
        self.0.signals.count()
    }

    /// Waits until the loop is blocked with no signal on its way, and returns its timeout. If all
    /// other threads have ended, whatever the loop has not done by then it has lost.
    pub(crate) fn settle(&self) -> Option<Duration> {
        let is_busy = |state: &mut State| state.blocked_for.is_none() || state.is_roused;
        self.0.blocked.wait_while(self.0.state.lock(), None, is_busy).blocked_for.flatten()
    }

    /// Keeps a settled loop in its one sleep while `code` runs.
    pub(crate) fn stalled<R>(&self, code: impl FnOnce() -> R) -> R {
        self.0.state.lock().is_stalled = true;
        let result = code();
        self.0.state.lock().is_stalled = false;
        self.0.roused.notify_all();
        result
    }
}

impl IoDriver for Selector {
    fn wait(&self, timeout: Option<Duration>) -> Result<()> {
        self.select(timeout);
        Ok(())
    }

    fn process(&self) -> Result<usize> {
        Ok(0)
    }
}

impl DriverWaker for Selector {
    fn wake(&self) {
        self.signal();
    }
}

/// A clock that stands still until it is moved. Loom does not see it, and it wakes nobody.
#[derive(Clone)]
pub(crate) struct VirtualClock(Arc<std::sync::Mutex<Instant>>);

impl VirtualClock {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Instant::now().into()))
    }

    pub(super) fn advance(&self, by: Duration) {
        *self.0.lock().unwrap() += by;
    }
}

impl Clock for VirtualClock {
    fn now(&self) -> Instant {
        *self.0.lock().unwrap()
    }
}
