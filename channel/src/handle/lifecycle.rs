//! The life of a channel, the same for every transport.
//!
//! ```text
//! Idle ──connect──▶ Connecting ──▶ Active ──close──▶ Draining ──▶ Closed
//!   └──────── accepted, or bound ────▲        (any phase may go straight to Closed)
//! ```
//!
//! It fits in a byte, so that other threads read it whole. Only the channel's loop changes it once
//! the channel has one, and it does so before any user code hears of the change.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Idle,
    Connecting,
    Active,
    /// Closing, with queued bytes still to send.
    Draining,
    Closed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Lifecycle(pub(super) u8);

impl Lifecycle {
    const PHASE: u8 = 0b111;
    const REGISTERED: u8 = 1 << 3;
    const OUTPUT_CLOSED: u8 = 1 << 4;
    const INPUT_ENDED: u8 = 1 << 5;
    const ANNOUNCED_ACTIVE: u8 = 1 << 6;

    pub(super) const NEW: Self = Self(Phase::Idle as u8);

    #[inline]
    pub(crate) fn phase(self) -> Phase {
        match self.0 & Self::PHASE {
            0 => Phase::Idle,
            1 => Phase::Connecting,
            2 => Phase::Active,
            3 => Phase::Draining,
            _ => Phase::Closed,
        }
    }

    /// Phases only advance, and a channel that is closing takes no more writes.
    pub(crate) fn advanced_to(self, phase: Phase) -> Self {
        debug_assert!(phase > self.phase(), "{:?} cannot become {phase:?}", self.phase());
        let next = Self(self.0 & !Self::PHASE | phase as u8);
        if next.is_closing() { next.with_output_closed() } else { next }
    }

    #[inline]
    pub(crate) fn is_closing(self) -> bool {
        self.phase() >= Phase::Draining
    }

    pub(crate) fn is_closed(self) -> bool {
        self.phase() == Phase::Closed
    }

    pub(crate) fn is_registered(self) -> bool {
        self.0 & Self::REGISTERED != 0
    }

    pub(crate) fn with_registered(self, registered: bool) -> Self {
        Self(if registered { self.0 | Self::REGISTERED } else { self.0 & !Self::REGISTERED })
    }

    /// Whether writes are refused. Earlier ones may still be on their way.
    #[inline]
    pub(crate) fn is_output_closed(self) -> bool {
        self.0 & Self::OUTPUT_CLOSED != 0
    }

    pub(crate) fn with_output_closed(self) -> Self {
        Self(self.0 | Self::OUTPUT_CLOSED)
    }

    /// Whether the peer's EOF has crossed the whole pipeline.
    pub(crate) fn is_input_ended(self) -> bool {
        self.0 & Self::INPUT_ENDED != 0
    }

    pub(crate) fn with_input_ended(self) -> Self {
        Self(self.0 | Self::INPUT_ENDED)
    }

    /// Whether handlers have heard `channel_active`, and so are owed `channel_inactive`.
    pub(crate) fn has_announced_active(self) -> bool {
        self.0 & Self::ANNOUNCED_ACTIVE != 0
    }

    pub(crate) fn with_active_announced(self) -> Self {
        Self(self.0 | Self::ANNOUNCED_ACTIVE)
    }
}
