//! The `sync` module of every crate, as the models compile it: the same names, on loom.

#![allow(dead_code, unused_imports, unused_macros, reason = "each crate uses only some")]

use std::cell::Cell;
use std::io;
use std::ops::Deref;
use std::time::Duration;

pub(crate) use std::sync::{Arc, OnceLock, Weak};

pub(crate) use loom::sync::MutexGuard;
pub(crate) use loom::sync::atomic::{Ordering, fence};

#[derive(Debug, Default)]
pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    #[track_caller]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().expect("a model never unwinds")
    }
}

#[derive(Debug, Default)]
pub(crate) struct Condvar(loom::sync::Condvar);

impl Condvar {
    /// No time passes in a model, so no timeout can cover for a lost notification.
    #[track_caller]
    pub(crate) fn wait_while<'a, T>(
        &self,
        mut guard: MutexGuard<'a, T>,
        timeout: Option<Duration>,
        mut blocked: impl FnMut(&mut T) -> bool,
    ) -> MutexGuard<'a, T> {
        while timeout != Some(Duration::ZERO) && blocked(&mut guard) {
            guard = self.0.wait(guard).expect("a model never unwinds");
        }
        guard
    }

    pub(crate) fn notify_all(&self) {
        self.0.notify_all();
    }
}

/// Loom's atomics, with two of their inaccuracies corrected. `tests/models/harness.rs` shows both.
macro_rules! atomics {
    ($($name:ident($value:ty)),*) => {$(
        #[derive(Debug, Default)]
        pub(crate) struct $name {
            atomic: loom::sync::atomic::$name,
            /// Nobody waits on it, so notifying it orders no memory.
            conflict: loom::sync::Condvar,
        }

        impl $name {
            pub(crate) fn new(value: $value) -> Self {
                Self { atomic: value.into(), conflict: loom::sync::Condvar::new() }
            }

            /// Loom compares a write only with the latest access to the same atomic. If that is
            /// the writer's own load, it overlooks the race with another thread's earlier load.
            /// Making all loads conflict has it try the other order.
            #[track_caller]
            pub(crate) fn load(&self, ordering: Ordering) -> $value {
                self.conflict.notify_one();
                self.atomic.load(ordering)
            }

            /// Loom leaves a store unordered with another thread's earlier swap, and may later
            /// bring back the value that was overwritten. It keeps two swaps in order.
            #[track_caller]
            pub(crate) fn store(&self, value: $value, ordering: Ordering) {
                self.atomic.swap(value, ordering);
            }
        }

        impl Deref for $name {
            type Target = loom::sync::atomic::$name;

            fn deref(&self) -> &Self::Target {
                &self.atomic
            }
        }
    )*};
}

atomics!(AtomicBool(bool), AtomicU8(u8), AtomicU32(u32), AtomicU64(u64), AtomicUsize(usize));

/// Loom's own macro does not parse a `const` initializer.
macro_rules! per_model_thread {
    ($($(#[$attribute:meta])* static $name:ident: $type:ty = $value:expr;)*) => {
        $(loom::thread_local!($(#[$attribute])* static $name: $type = $value);)*
    };
}

pub(crate) use per_model_thread as thread_local;

pub(crate) struct ThreadBuilder;

loom::thread_local!(static MAY_SPAWN: Cell<bool> = Cell::new(true));

impl ThreadBuilder {
    pub(crate) fn new() -> Self {
        Self
    }

    pub(crate) fn name(self, _: String) -> Self {
        self
    }

    pub(crate) fn spawn(self, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
        if !MAY_SPAWN.with(Cell::get) {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        loom::thread::spawn(body);
        Ok(())
    }

    /// Makes the calling thread's later spawns fail.
    pub(crate) fn exhaust() {
        MAY_SPAWN.with(|may_spawn| may_spawn.set(false));
    }
}

pub(crate) fn sleep(_: Duration) {
    loom::thread::yield_now();
}

/// Unaligned, because a model's threads have small stacks.
#[derive(Default)]
pub(crate) struct CacheLine<T>(pub(crate) T);
