use std::io;
// These only number things. They are no part of a protocol, and one must be a `static`.
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::sync::ThreadBuilder;
use crate::{Error, ErrorKind, Result, Task};

/// Gives a loop its thread. Any `Fn(Task) -> io::Result<()>` is one.
///
/// This is the place to set a stack size or a priority, or to wrap the whole loop in a context.
pub trait ThreadFactory: Send + Sync {
    /// Runs `body` on another thread, or returns an error and does not.
    ///
    /// Submissions to the executor wait for this call, so it must make none, nor wait for `body`.
    /// Dropping `body` afterwards, as a thread that panics first does, ends the loop with an error.
    fn spawn(&self, body: Task) -> io::Result<()>;
}

impl<F: Fn(Task) -> io::Result<()> + Send + Sync> ThreadFactory for F {
    fn spawn(&self, body: Task) -> io::Result<()> {
        self(body)
    }
}

/// Names its threads `prefix-P-N`: `P` counts the factories of the process and `N` the threads
/// of this one, both from 1.
#[derive(Debug)]
pub struct DefaultThreadFactory {
    pool_name: String,
    spawned: AtomicUsize,
}

impl DefaultThreadFactory {
    /// A factory for a new pool. The prefix must not contain a NUL.
    pub fn new(prefix: &str) -> Result<Self> {
        static POOLS: AtomicUsize = AtomicUsize::new(0);

        if prefix.contains('\0') {
            let message = format!("a thread name must not contain a NUL, but is {prefix:?}");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let pool = POOLS.fetch_add(1, Ordering::Relaxed) + 1;
        Ok(Self { pool_name: format!("{prefix}-{pool}"), spawned: AtomicUsize::new(0) })
    }
}

impl ThreadFactory for DefaultThreadFactory {
    fn spawn(&self, body: Task) -> io::Result<()> {
        let number = self.spawned.fetch_add(1, Ordering::Relaxed) + 1;
        let name = format!("{}-{number}", self.pool_name);
        ThreadBuilder::new().name(name).spawn(|| body.run()).map(drop)
    }
}
