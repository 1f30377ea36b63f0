//! Every concurrency primitive that the crate uses, so that a model checker can swap them all here.
//!
//! The signatures are those that both `parking_lot` and loom can serve. Reference counts stay the
//! standard library's: no protocol rests on them, and wakers and weak references need them.

use std::time::Duration;

pub(crate) use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize, Ordering, fence};
pub(crate) use std::sync::{Arc, OnceLock, Weak};
pub(crate) use std::thread::{Builder as ThreadBuilder, sleep};
pub(crate) use std::thread_local;

pub(crate) use parking_lot::{Mutex, MutexGuard};

/// A condition variable that takes and returns the guard.
#[derive(Debug, Default)]
pub(crate) struct Condvar(parking_lot::Condvar);

impl Condvar {
    /// Blocks while `blocked` holds, for at most `timeout` of real time.
    pub(crate) fn wait_while<'a, T>(
        &self,
        mut guard: MutexGuard<'a, T>,
        timeout: Option<Duration>,
        blocked: impl FnMut(&mut T) -> bool,
    ) -> MutexGuard<'a, T> {
        match timeout {
            None => self.0.wait_while(&mut guard, blocked),
            Some(Duration::ZERO) => {}
            Some(timeout) => _ = self.0.wait_while_for(&mut guard, blocked, timeout),
        }
        guard
    }

    pub(crate) fn notify_all(&self) {
        self.0.notify_all();
    }
}

/// Keeps a value that one thread writes often off the cache lines that others use.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct CacheLine<T>(pub(crate) T);
