//! The broadcasts that wait for one loop.

use std::any::Any;
use std::mem;
use std::sync::Mutex;

use nioxide_channel::{Bytes, Channel, Error, ErrorKind, ReadPause, Result};

use super::fan_out::Broadcast;
use super::lock;
use super::members::Roster;

const PAUSE_ABOVE: usize = 1 << 20;
const REFUSE_ABOVE: usize = 64 << 20;
/// What an entry counts besides its message, so that empty ones are bounded too.
const ENTRY_OVERHEAD: usize = 64;
const UNKNOWN_SIZE: usize = 256;

/// A task that will [take](Self::take) its content is queued whenever it has any.
pub(super) struct Inbox<M>(Mutex<Batch<M>>);

pub(super) struct Batch<M> {
    /// Each with the members that it is for.
    pub(super) entries: Vec<(Roster<M>, Broadcast<M>)>,
    size: usize,
    /// Their channels read on when the batch is dropped.
    pauses: Vec<ReadPause>,
}

impl<M: 'static> Inbox<M> {
    pub(super) fn check_room(&self) -> Result<()> {
        if lock(&self.0).size <= REFUSE_ABOVE {
            return Ok(());
        }
        let message = format!("more than {REFUSE_ABOVE} bytes of broadcasts wait for a loop");
        Err(Error::new(ErrorKind::LimitExceeded, message))
    }

    /// Adds an entry, and calls `queue_task` if it is the first. That runs under the lock, so a
    /// thread that finds entries knows that their task is ahead of whatever it queues next.
    pub(super) fn push(
        &self,
        roster: Roster<M>,
        broadcast: Broadcast<M>,
        queue_task: impl FnOnce() -> bool,
    ) {
        let mut batch = lock(&self.0);
        if batch.entries.is_empty() && !queue_task() {
            return;
        }
        batch.size += size_of_message(&broadcast.message) + ENTRY_OVERHEAD;
        if batch.size > PAUSE_ABOVE {
            batch.pauses.extend(broadcast.sender.as_ref().map(Channel::pause_reading));
        }
        batch.entries.push((roster, broadcast));
    }

    pub(super) fn take(&self) -> Batch<M> {
        mem::take(&mut lock(&self.0))
    }
}

impl<M> Default for Inbox<M> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<M> Default for Batch<M> {
    fn default() -> Self {
        Self { entries: Vec::new(), size: 0, pauses: Vec::new() }
    }
}

fn size_of_message(message: &dyn Any) -> usize {
    (message.downcast_ref().map(Bytes::len))
        .or_else(|| message.downcast_ref().map(String::len))
        .or_else(|| message.downcast_ref().map(Vec::<u8>::len))
        .unwrap_or(UNKNOWN_SIZE)
}
