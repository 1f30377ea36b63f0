//! Telling the pipeline when writability flips, and holding a channel unwritable.

use std::fmt;
use std::rc::{Rc, Weak};

use super::LocalChannel;
use crate::pipeline::Event;

/// How often a channel turns writable before it waits for a task to do so again. A handler that
/// writes on each such event would otherwise keep the loop for as long as its peer keeps up.
const RECOVERIES_PER_TASK: u8 = 16;

impl LocalChannel {
    /// Fires an event for each flip of writability that the pipeline has not heard of.
    pub(crate) fn announce_writability(&self) {
        self.wake_transfers();
        let state = &self.writing;
        loop {
            let (announced, marks) = (&state.is_announced_unwritable, self.settings().water_marks);
            let forced = state.unwritable_holds.get() > 0;
            if self.lifecycle().is_output_closed() {
                if self.handle.is_active() {
                    self.sync_link();
                }
                return self.handle.end_wait_for_writability();
            }
            if announced.get() && state.recoveries.get() == RECOVERIES_PER_TASK {
                return self.announce_writability_soon();
            }
            if !self.handle.flow().next_flip(announced.get(), forced, marks) {
                return;
            }
            state.recoveries.update(|count| count + u8::from(announced.get()));
            announced.set(!announced.get());
            state.calm_below.set(0);
            self.sync_link();
            if !announced.get() {
                self.handle.end_wait_for_writability();
            }
            self.fire(Event::WritabilityChanged);
        }
    }

    pub(super) fn announce_writability_soon(&self) {
        if !self.writing.is_announcement_queued.replace(true) {
            self.defer(|this| {
                this.writing.is_announcement_queued.set(false);
                this.writing.recoveries.set(0);
                this.announce_writability();
            });
        }
    }
}

/// Keeps a channel unwritable until it is dropped. See
/// [`HandlerContext::hold_unwritable`](crate::HandlerContext::hold_unwritable).
#[must_use = "the channel may turn writable when the guard is dropped"]
pub struct UnwritableHold(Weak<LocalChannel>);

impl UnwritableHold {
    pub(crate) fn new(channel: &Rc<LocalChannel>) -> Self {
        channel.writing.unwritable_holds.update(|count| count + 1);
        let guard = Self(Rc::downgrade(channel));
        channel.announce_writability();
        guard
    }
}

impl Drop for UnwritableHold {
    fn drop(&mut self) {
        if let Some(channel) = self.0.upgrade() {
            channel.writing.unwritable_holds.update(|count| count - 1);
            channel.announce_writability_soon();
        }
    }
}

impl fmt::Debug for UnwritableHold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UnwritableHold").finish_non_exhaustive()
    }
}
