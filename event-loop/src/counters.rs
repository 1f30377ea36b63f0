//! Figures that a loop publishes to other threads.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Only the loop writes, so a load and a store will do where an atomic addition costs more.
#[derive(Debug, Default)]
pub(crate) struct Counters {
    channels: AtomicUsize,
}

impl Counters {
    pub(crate) fn channels(&self) -> usize {
        self.channels.load(Relaxed)
    }

    pub(crate) fn channel_joined(&self) {
        self.channels.store(self.channels() + 1, Relaxed);
    }

    pub(crate) fn channel_left(&self) {
        self.channels.store(self.channels() - 1, Relaxed);
    }
}
