use std::task::Waker;
use std::time::{Duration, Instant};

use crate::sync::{Arc, Mutex};

/// The time that an executor's timers, time budget and shutdown follow.
///
/// The default is [`Instant::now`]; see [`ExecutorBuilder::clock`](crate::ExecutorBuilder::clock).
pub trait Clock: Send + Sync {
    /// The current time. It must never go backwards.
    fn now(&self) -> Instant;

    /// Receives, once per executor, a waker that makes it look at the time again.
    ///
    /// A sleeping loop assumes that time passes at the usual rate, so a clock that jumps wakes
    /// these after each jump.
    fn subscribe(&self, _executor: Waker) {}
}

/// A clock that moves only when told to, for tests. Clones show the same time.
///
/// A shutdown's quiet period follows the clock too, so advance past it or make it zero.
#[derive(Clone, Debug)]
pub struct ManualClock(Arc<Mutex<Dial>>);

#[derive(Debug)]
struct Dial {
    now: Instant,
    subscribers: Vec<Waker>,
}

impl ManualClock {
    /// A clock that stands at the present instant.
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Dial { now: Instant::now(), subscribers: Vec::new() })))
    }

    /// Moves the clock forward, by at most a century per call, and wakes its executors.
    pub fn advance(&self, by: Duration) {
        let mut dial = self.0.lock();
        dial.now = dial.now.checked_add(by.min(Self::LONGEST_JUMP)).unwrap_or(dial.now);
        let subscribers = dial.subscribers.clone();
        drop(dial);
        subscribers.into_iter().for_each(Waker::wake);
    }

    pub(crate) const LONGEST_JUMP: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);
}

impl Default for ManualClock {
    fn default() -> Self {
        Self::new()
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Instant {
        self.0.lock().now
    }

    fn subscribe(&self, executor: Waker) {
        self.0.lock().subscribers.push(executor);
    }
}
