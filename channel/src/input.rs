//! The state of a channel's input: how far the stream has got, whether a read burst is under way,
//! and why reading has paused.
//!
//! Stages consult it before each delivery, so it lies below the pipeline. Only `core/reader.rs` makes
//! its transitions, except that `core/backpressure.rs` weighs the backlog and stages use up the turn.
//!
//! ```text
//! Silent ⇄ Open ──shutdown_input──▶ ShuttingDown ──▶ Discarding
//!    └──────┴────────────────────────────┴───────────────┴──────▶ Eof, or Failed
//! ```

use std::any::Any;
use std::cell::Cell;

use crate::handle::Channel;
use crate::message::{UNKNOWN_SIZE, known_size};
use crate::state::Rank;

/// The most that a message of unknown size weighs. Input that a stage has skipped would add up.
const HEAVIEST: usize = 16 << 20;

/// How many messages a channel's stages may pass on before the loop serves others.
const MESSAGES_PER_TURN: u16 = 256;

#[derive(Default)]
pub(crate) struct Input {
    state: Cell<InputState>,
    burst: Cell<Burst>,
    /// Cached copy of `config.auto_read()`, which every delivery reads.
    is_automatic: Cell<bool>,
    /// A read request has reached the head, and no delivery has used it up.
    is_requested: Cell<bool>,
    /// The backlog has reached `PauseReadingAt`, and has not yet fallen to half of that.
    is_backlogged: Cell<bool>,
    /// The bytes that have been read since a message was last [weighed](Self::weigh).
    unweighed: Cell<u32>,
    messages_in_turn: Cell<u16>,
    interruptions: Cell<Interruptions>,
    /// A decoder has stopped with input left over, since the budget last asked.
    has_undecoded: Cell<bool>,
    /// How many [`HandshakeHold`](crate::HandshakeHold)s there are.
    handshakes: Cell<u16>,
}

/// Counts the events at which a run of frames must stop. One run may be inside another, so each
/// compares the count with what it was at its own start.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Interruptions(u32);

/// The input as the transport sees it. The pipeline may not have got that far yet.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum InputState {
    /// Open, and nothing has arrived since the channel began or a drain last asked.
    #[default]
    Silent,
    Open,
    /// Shut down by this side, with some of what had arrived by then still to read.
    ShuttingDown,
    /// Shut down by this side. What the peer goes on sending is read and dropped.
    Discarding,
    Eof,
    Failed,
}

/// A read burst is the reads that the loop makes on one channel in one turn.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Burst {
    #[default]
    Between,
    Begun,
    /// A message has been delivered, so `channel_read_complete` is due.
    Delivered,
}

/// Why input is not being delivered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pause {
    /// Someone has a `ReadPause`, or a `Hold` on the input. `docs/architecture.md` lists who may.
    Guard,
    /// Too many replies wait to be sent.
    Backlog,
    Closing,
    /// The channel has used up its turn. This comes last, as the only one that ends by itself.
    TurnSpent,
    /// Auto-read is off, or a handler has kept the request. It stops only the head.
    Unrequested,
}

/// Pauses.
impl Input {
    /// Why a stage may not pass on its next message.
    #[inline]
    pub(crate) fn pause(&self, channel: &Channel) -> Option<Pause> {
        if self.is_guarded(channel) {
            Some(Pause::Guard)
        } else if self.is_backlogged.get() {
            Some(Pause::Backlog)
        } else if channel.lifecycle().is_closing() {
            Some(Pause::Closing)
        } else if self.is_turn_spent() {
            Some(Pause::TurnSpent)
        } else {
            None
        }
    }

    /// Why the head may not pass on what the transport has read.
    #[inline]
    pub(crate) fn pause_at_head(&self, channel: &Channel) -> Option<Pause> {
        if self.is_requested.get() { self.pause(channel) } else { Some(Pause::Unrequested) }
    }

    /// Whether a guard stops reading. A handshake reads through some.
    #[inline]
    pub(crate) fn is_guarded(&self, channel: &Channel) -> bool {
        channel.flow().is_paused() && self.has_guard_in_force(channel)
    }

    #[cold]
    #[inline(never)]
    fn has_guard_in_force(&self, channel: &Channel) -> bool {
        match self.handshakes.get() {
            0 => channel.flow().has_pause(Rank::Plain) || !channel.may_become_ready(),
            _ => channel.flow().has_pause(Rank::Firm),
        }
    }

    pub(crate) fn begin_handshake(&self) {
        self.handshakes.update(|count| count.wrapping_add(1));
    }

    pub(crate) fn end_handshake(&self) {
        self.handshakes.update(|count| count.wrapping_sub(1));
        self.interrupt();
    }

    pub(crate) fn is_backlogged(&self) -> bool {
        self.is_backlogged.get()
    }

    /// Pauses at `limit`, and resumes at half of it. Returns whether that pause has ended.
    pub(crate) fn weigh_backlog(&self, backlog: usize, limit: usize) -> bool {
        let was_paused = self.is_backlogged();
        self.is_backlogged.set(if was_paused { backlog > limit / 2 } else { backlog >= limit });
        if self.is_backlogged() {
            self.interrupt();
        }
        was_paused && !self.is_backlogged()
    }
}

/// The size of messages.
impl Input {
    pub(crate) fn count_read(&self, bytes: usize) {
        self.unweighed.update(|total| total.saturating_add(bytes as u32));
    }

    pub(crate) fn note_undecoded(&self) {
        self.has_undecoded.set(true);
    }

    pub(crate) fn take_undecoded(&self) -> bool {
        self.has_undecoded.take()
    }

    /// What a message that the last stage keeps counts toward its limits. One of the user's own type
    /// weighs the bytes that were read since the message before it, so together they weigh what they
    /// were decoded from.
    #[inline]
    pub(crate) fn weigh(&self, message: &dyn Any) -> usize {
        let read = self.unweighed.take() as usize;
        known_size(message).unwrap_or(read.clamp(UNKNOWN_SIZE, HEAVIEST))
    }
}

/// Runs of frames.
impl Input {
    pub(crate) fn interruptions(&self) -> Interruptions {
        self.interruptions.get()
    }

    /// Stops every run before its next frame: input has paused, mail has come, the channel's phase
    /// has changed, or the frames or the stages may have.
    pub(crate) fn interrupt(&self) {
        self.interruptions.update(|count| Interruptions(count.0.wrapping_add(1)));
    }

    /// A cheaper [`pause`](Self::pause), for a run that began with none at the count `start`.
    #[inline(always)]
    pub(crate) fn is_interrupted(&self, start: Interruptions) -> bool {
        self.interruptions() != start
    }
}

/// The channel's turn.
impl Input {
    #[inline]
    pub(crate) fn is_turn_spent(&self) -> bool {
        self.messages_in_turn.get() >= MESSAGES_PER_TURN
    }

    pub(crate) fn messages_left_in_turn(&self) -> usize {
        MESSAGES_PER_TURN.saturating_sub(self.messages_in_turn.get()) as usize
    }

    /// Returns whether these messages are the ones that use the turn up.
    #[inline]
    pub(crate) fn count_messages(&self, count: usize) -> bool {
        let before = self.messages_in_turn.get();
        self.messages_in_turn.set(before.saturating_add(count as u16));
        self.is_turn_spent() && before < MESSAGES_PER_TURN
    }

    #[inline]
    pub(crate) fn renew_turn(&self) {
        self.messages_in_turn.set(0);
    }

    /// Runs `deliver` with one fresh turn after another, until it leaves one unspent. The channel
    /// then still waits for the next that the loop gives it.
    pub(crate) fn overrun_turn(&self, deliver: impl Fn()) {
        while self.is_turn_spent() {
            self.renew_turn();
            deliver();
        }
        self.messages_in_turn.set(MESSAGES_PER_TURN);
    }
}

/// Read requests.
impl Input {
    pub(crate) fn is_automatic(&self) -> bool {
        self.is_automatic.get()
    }

    pub(crate) fn set_automatic(&self, is_automatic: bool) {
        self.is_automatic.set(is_automatic);
    }

    pub(crate) fn is_requested(&self) -> bool {
        self.is_requested.get()
    }

    pub(crate) fn request(&self) {
        self.is_requested.set(true);
    }

    pub(crate) fn withdraw_request(&self) {
        self.is_requested.set(false);
    }
}

/// The transitions of [`Burst`].
impl Input {
    pub(crate) fn is_in_burst(&self) -> bool {
        self.burst.get() != Burst::Between
    }

    pub(crate) fn is_read_complete_due(&self) -> bool {
        self.burst.get() == Burst::Delivered
    }

    /// Returns false if a burst is under way already.
    #[inline]
    pub(crate) fn begin_burst(&self) -> bool {
        let is_new = !self.is_in_burst();
        if is_new {
            self.burst.set(Burst::Begun);
        }
        is_new
    }

    pub(crate) fn stage_delivered(&self) {
        self.burst.set(Burst::Delivered);
    }

    /// A manual request is good for one delivery, and an automatic one for the whole burst.
    #[inline]
    pub(crate) fn head_delivered(&self) {
        self.stage_delivered();
        self.is_requested.set(self.is_automatic());
    }

    /// Returns whether anything was delivered since the last call.
    pub(crate) fn complete_read(&self) -> bool {
        self.burst.replace(Burst::Begun) == Burst::Delivered
    }

    pub(crate) fn end_burst(&self) {
        self.burst.set(Burst::Between);
    }
}

/// The transitions of [`InputState`].
impl Input {
    pub(crate) fn state(&self) -> InputState {
        self.state.get()
    }

    /// Whether the pipeline has got, or is about to get, an EOF.
    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.state(), InputState::Discarding | InputState::Eof)
    }

    /// Whether nothing more can come from the peer.
    pub(crate) fn has_peer_ended(&self) -> bool {
        matches!(self.state(), InputState::Eof | InputState::Failed)
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.state() == InputState::Failed
    }

    pub(crate) fn hear_from_peer(&self) {
        self.state.set(InputState::Open);
    }

    /// Whether a stream has read anything since the last call.
    pub(crate) fn take_news(&self) -> bool {
        let has_news = self.state() == InputState::Open;
        if has_news {
            self.state.set(InputState::Silent);
        }
        has_news
    }

    pub(crate) fn shut_down_after(&self, bytes: usize) {
        self.state.set(if bytes > 0 { InputState::ShuttingDown } else { InputState::Discarding });
    }

    /// Returns whether that is news to the pipeline, which has its EOF already after a shutdown.
    pub(crate) fn reach_eof(&self) -> bool {
        self.state.replace(InputState::Eof) != InputState::Discarding
    }

    pub(crate) fn fail(&self) {
        self.state.set(InputState::Failed);
    }

    /// For a listener or a datagram socket, which a failed read does not end.
    pub(crate) fn recover(&self) {
        self.state.set(InputState::Silent);
    }
}
