//! The empty outbound buffers that a loop keeps for its next writes.

use super::outbound_buffer::OutboundBuffer;

/// Enough for thousands of small sends at once, as io_uring has in flight during one turn.
const BUDGET: usize = 4 << 20;

#[derive(Default)]
pub(super) struct SpareBuffers {
    /// Each with its footprint. The last is the one most likely to be in the cache.
    buffers: Vec<(Box<OutboundBuffer>, usize)>,
    footprint: usize,
}

impl SpareBuffers {
    #[inline]
    pub(super) fn take(&mut self) -> Box<OutboundBuffer> {
        let (buffer, footprint) = self.buffers.pop().unwrap_or_default();
        self.footprint -= footprint;
        buffer
    }

    #[inline]
    pub(super) fn put(&mut self, buffer: Box<OutboundBuffer>) {
        let footprint = buffer.footprint();
        if self.footprint + footprint <= BUDGET {
            self.footprint += footprint;
            self.buffers.push((buffer, footprint));
        }
    }
}
