//! Guards that count on their channel until they are dropped.

use std::cell::Cell;
use std::rc::Weak;

use super::{ChannelPipeline, Head, Notice};
use crate::handle::StageId;
use crate::state::Rank;

/// What a [`Hold`] stands for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Held {
    /// A reply that is being worked out, which a close would lose.
    Work,
    /// Writes that a handler holds back, and sends when a close reaches it.
    Output,
    /// A pause of reading.
    Input,
    /// The channel is unwritable, whatever its backlog.
    Writability,
}

#[derive(Debug)]
pub(crate) struct Hold(Weak<dyn Head>, Held);

/// How many holds of each kind a channel has. Pauses are counted in its `Flow`, for any thread.
#[derive(Default)]
pub(crate) struct Holds {
    work: Cell<u32>,
    output: Cell<u32>,
    writability: Cell<u32>,
}

impl Holds {
    pub(crate) fn has(&self, held: Held) -> bool {
        self.count(held).is_some_and(|count| count.get() > 0)
    }

    #[inline]
    pub(crate) fn add(pipeline: &ChannelPipeline, held: Held) {
        match pipeline.holds().count(held) {
            Some(count) => count.update(|count| count + 1),
            None => {
                pipeline.handle().flow().pause(Rank::Plain);
                pipeline.input().interrupt();
            }
        }
        if let Held::Writability = held {
            pipeline.notify(Notice::MoreWritesWait);
        }
    }

    pub(crate) fn release(pipeline: &ChannelPipeline, held: Held) {
        if let Some(count) = pipeline.holds().count(held) {
            count.update(|count| count - 1);
        }
        match held {
            Held::Work => pipeline.notify(Notice::WorkEnded),
            Held::Output => pipeline.tell_drain(),
            Held::Input if pipeline.handle().flow().unpause(Rank::Plain) => {
                pipeline.notify(Notice::InputWaits)
            }
            Held::Input => {}
            Held::Writability => pipeline.notify(Notice::FewerWritesWait),
        }
    }

    fn count(&self, held: Held) -> Option<&Cell<u32>> {
        match held {
            Held::Work => Some(&self.work),
            Held::Output => Some(&self.output),
            Held::Writability => Some(&self.writability),
            Held::Input => None,
        }
    }
}

impl Hold {
    #[inline]
    pub(crate) fn new(pipeline: &ChannelPipeline, held: Held) -> Self {
        // First, so that a panic in an event that the hold sets off releases it.
        let hold = Self(pipeline.weak_head(), held);
        Holds::add(pipeline, held);
        hold
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some(head) = self.0.upgrade() {
            Holds::release(head.pipeline(), self.1);
        }
    }
}

/// Keeps a channel unwritable until it is dropped. See
/// [`HandlerContext::hold_unwritable`](crate::HandlerContext::hold_unwritable).
#[must_use = "the channel may turn writable when the guard is dropped"]
#[derive(Debug)]
pub struct UnwritableHold {
    _hold: Hold,
}

impl UnwritableHold {
    pub(crate) fn new(pipeline: &ChannelPipeline) -> Self {
        Self { _hold: Hold::new(pipeline, Held::Writability) }
    }
}

/// Lets a handshake read through pauses until it is dropped. See
/// [`HandlerContext::hold_handshake`](crate::HandlerContext::hold_handshake).
#[must_use = "pauses apply again when the guard is dropped"]
#[derive(Debug)]
pub struct HandshakeHold(Weak<dyn Head>, StageId);

impl HandshakeHold {
    pub(super) fn new(pipeline: &ChannelPipeline, stage: StageId) -> Self {
        pipeline.input().begin_handshake();
        pipeline.chain().mark_handshake(stage, true);
        if pipeline.handle().flow().is_paused() {
            pipeline.notify(Notice::InputWaits);
        }
        Self(pipeline.weak_head(), stage)
    }
}

impl Drop for HandshakeHold {
    fn drop(&mut self) {
        if let Some(head) = self.0.upgrade() {
            head.pipeline().input().end_handshake();
            head.pipeline().chain().mark_handshake(self.1, false);
        }
    }
}

/// Output that a handler has taken and not yet passed on. Until the guard is dropped it counts as
/// [pending](crate::Channel::pending_bytes), toward writability and the backlog's limit, and a
/// [drain](crate::Channel::drain) waits for it.
#[must_use = "the bytes stop counting when the guard is dropped"]
#[derive(Debug)]
pub struct HeldBytes {
    charged: usize,
    hold: Hold,
}

impl HeldBytes {
    /// Counts another write of `len` bytes.
    pub fn add(&mut self, len: usize) {
        let Some(head) = self.hold.0.upgrade() else { return };
        let pipeline = head.pipeline();
        let flow = pipeline.handle().flow();
        if self.charged > 0 {
            // As with any write, the limit applies to what was there before.
            _ = pipeline.admit_write();
            flow.discharge(self.charged);
        }
        self.charged = pipeline.message_waits(self.charged.saturating_add(len));
        if flow.is_unwritable() {
            head.notify(Notice::MoreWritesWait);
        }
    }

    /// Stops counting `len` of the bytes, for a handler that passes a write on in parts.
    pub fn subtract(&mut self, len: usize) {
        let Some(head) = self.hold.0.upgrade() else { return };
        let len = len.min(self.charged);
        self.charged -= len;
        head.pipeline().message_stopped_waiting(len);
    }

    pub(super) fn new(pipeline: &ChannelPipeline, len: usize) -> Self {
        let mut held = Self { charged: 0, hold: Hold::new(pipeline, Held::Output) };
        held.add(len);
        held
    }
}

impl Drop for HeldBytes {
    fn drop(&mut self) {
        if let Some(head) = self.hold.0.upgrade() {
            head.pipeline().message_stopped_waiting(self.charged);
        }
    }
}
