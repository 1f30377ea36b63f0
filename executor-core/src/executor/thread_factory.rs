use std::io;
// These only number things. They are no part of a protocol, and one must be a `static`.
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::sync::{Arc, ThreadBuilder};
use crate::{Error, ErrorKind, Result, Task};

/// Gives a loop its thread. Any `Fn(Task) -> io::Result<()>` is one.
///
/// This is the place to set a stack size. To wrap the whole loop in a context, there is
/// [`around_thread`](crate::ExecutorBuilder::around_thread).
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

/// Names its threads as [`thread_name`](crate::ExecutorBuilder::thread_name) says.
pub(super) struct DefaultThreadFactory {
    pool_name: String,
    spawned: AtomicUsize,
}

impl DefaultThreadFactory {
    /// A factory for a new pool. The prefix must not contain a NUL.
    pub(super) fn new(prefix: &str) -> Result<Self> {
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

pub(super) type ThreadHook = Arc<dyn Fn(Box<dyn FnOnce()>) + Send + Sync>;

/// A factory whose threads run their body inside a hook.
pub(super) struct Hooked {
    factory: Arc<dyn ThreadFactory>,
    hook: ThreadHook,
}

impl Hooked {
    pub(super) fn wrap(
        factory: Arc<dyn ThreadFactory>,
        hooks: &[ThreadHook],
    ) -> Arc<dyn ThreadFactory> {
        hooks.iter().cloned().fold(factory, |factory, hook| Arc::new(Self { factory, hook }))
    }
}

impl ThreadFactory for Hooked {
    fn spawn(&self, body: Task) -> io::Result<()> {
        let hook = self.hook.clone();
        self.factory.spawn(Task::new(move || hook(Box::new(|| body.run()))))
    }
}
