//! Figures that a loop publishes to other threads.

use nioxide_executor_core::{Figure, LocalExecutor};

use crate::current;

/// Only the loop writes them.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(crate) struct Counters {
    pub(crate) channels: Figure,
    pub(crate) bytes_in: Figure,
    pub(crate) bytes_out: Figure,
    pub(crate) pooled_bytes: Figure,
    pub(crate) selector_rebuilds: Figure,
}

impl Counters {
    /// Lends those of the calling thread's loop, if it has one, to code that is far from them.
    #[cold]
    pub(crate) fn on_this_loop(change: impl FnOnce(&Self)) {
        current::get(|current| change(current.handle.counters()));
    }

    pub(crate) fn channel_joined(&self) {
        self.channels.add(1);
        self.publish_load();
    }

    pub(crate) fn channel_left(&self) {
        self.channels.subtract(1);
        self.publish_load();
    }

    fn publish_load(&self) {
        if let Some(local) = LocalExecutor::current() {
            local.set_standing_load(self.channels.get() as usize);
        }
    }
}
