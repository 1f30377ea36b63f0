//! Ways to steer a model's threads and to see what they did.
//!
//! [`Log`] and [`Tally`] are invisible to loom, so watching adds no ordering that could hide a race.

use std::sync::Arc;
use std::task::Wake;

use modelled_core::{Error, ErrorKind};

use crate::sync::{Condvar, Mutex};

/// Runs `here` on this thread and `there` on another, and returns what both gave.
pub(crate) fn race<A, B: 'static>(
    here: impl FnOnce() -> A,
    there: impl FnOnce() -> B + 'static,
) -> (A, B) {
    let there = loom::thread::spawn(there);
    (here(), there.join().unwrap())
}

/// What happened, in order. Clones share it.
#[derive(Clone)]
pub(crate) struct Log<T>(Arc<std::sync::Mutex<Vec<T>>>);

impl<T: Clone + Send> Log<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    /// A task that pushes `entry`.
    pub(crate) fn task(&self, entry: T) -> impl FnOnce() + Send + use<T> {
        let log = self.clone();
        move || log.push(entry)
    }

    pub(crate) fn entries(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }
}

/// How often something happened. Clones share it.
#[derive(Clone)]
pub(crate) struct Tally(Log<()>);

impl Tally {
    pub(crate) fn new() -> Self {
        Self(Log::new())
    }

    /// Returns the new count.
    pub(crate) fn add(&self) -> usize {
        self.0.push(());
        self.count()
    }

    /// A task that counts its runs.
    pub(crate) fn task(&self) -> impl Fn() + Send + use<> {
        let tally = self.clone();
        move || _ = tally.add()
    }

    pub(crate) fn count(&self) -> usize {
        self.0.entries().len()
    }

    /// Whether a clone or a [task](Self::task) is still alive.
    pub(crate) fn is_held(&self) -> bool {
        Arc::strong_count(&self.0.0) > 1
    }
}

impl Wake for Tally {
    fn wake(self: Arc<Self>) {
        self.add();
    }
}

/// How a promise ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Ending {
    Succeeded,
    Cancelled,
    ShutDown,
    Failed,
}

impl Ending {
    pub(crate) fn of<T, E: Into<Error>>(result: Result<T, E>) -> Self {
        match result.map_err(|error| error.into().kind()) {
            Ok(_) => Self::Succeeded,
            Err(ErrorKind::Cancelled) => Self::Cancelled,
            Err(ErrorKind::Shutdown) => Self::ShutDown,
            Err(_) => Self::Failed,
        }
    }
}

/// Holds threads until it is opened. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    pub(crate) fn open(&self) {
        *self.0.0.lock() = true;
        self.0.1.notify_all();
    }

    pub(crate) fn pass(&self) {
        drop(self.0.1.wait_while(self.0.0.lock(), None, |is_open| !*is_open));
    }
}
