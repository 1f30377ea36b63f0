//! Shaping reads. What is left of a read passes in pieces, and the socket is not read meanwhile.

use std::collections::VecDeque;
use std::mem;

use nioxide_channel::{Bytes, ReadPause};

use super::RateLimit;
use super::allowance::{Allowance, Verdict};
use super::handler::Context;

#[derive(Default)]
pub(super) struct Input {
    allowance: Allowance,
    held: VecDeque<Bytes>,
    /// The size of the reads that the held bytes are part of, and so keep in memory.
    pinned: usize,
    has_eof: bool,
    has_timer: bool,
    keeps_request: bool,
    /// Ends the burst in progress. A longer pause would also stop the later decoders, so from then
    /// on the handler keeps the read requests.
    burst_pause: Option<ReadPause>,
}

impl Input {
    pub(super) fn add_limit(&mut self, limit: RateLimit) {
        self.allowance.add(limit);
    }

    pub(super) fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.pinned
    }

    pub(super) fn channel_read(&mut self, ctx: &mut Context, bytes: Bytes) {
        if !self.is_holding() && self.allowance.take_all(ctx.executor(), bytes.len()) {
            return ctx.fire_channel_read(bytes);
        }
        self.pinned += bytes.len();
        self.held.push_back(bytes);
        if ctx.is_in_read_burst() && self.burst_pause.is_none() {
            self.burst_pause = Some(ctx.pause_reading());
        }
        if !self.has_timer {
            self.release(ctx);
        }
    }

    pub(super) fn end_burst(&mut self) {
        self.burst_pause = None;
    }

    /// The next piece satisfies a request that is kept. The channel renews an automatic one after it.
    pub(super) fn read(&mut self, ctx: &mut Context) {
        self.keeps_request = self.is_holding();
        if !self.keeps_request {
            ctx.read();
        }
    }

    pub(super) fn channel_eof(&mut self, ctx: &mut Context) {
        if self.is_holding() { self.has_eof = true } else { ctx.fire_channel_eof() }
    }

    /// Passes on all that is held, whatever the rate, for what must not overtake it.
    pub(super) fn release_all(&mut self, ctx: &mut Context) {
        self.take_held().into_iter().for_each(|bytes| ctx.fire_channel_read(bytes));
        self.release_eof(ctx);
    }

    /// The handler is leaving an open channel's pipeline.
    pub(super) fn end(&mut self, ctx: &mut Context) {
        self.release_all(ctx);
        if self.keeps_request {
            ctx.read();
        }
    }

    /// Returns whether anything was held.
    pub(super) fn discard(&mut self) -> bool {
        !self.take_held().is_empty()
    }

    fn release(&mut self, ctx: &mut Context) {
        while let Some(oldest) = self.held.front_mut() {
            match self.allowance.take(ctx.executor(), oldest.len()) {
                Verdict::Pass(len) => {
                    ctx.queue_channel_read(oldest.split_to(len));
                    if oldest.is_empty() {
                        self.held.pop_front();
                    }
                }
                Verdict::Wait(time) => {
                    // A loop that refuses the timer has shut down, which closes the channel.
                    let timer = ctx.schedule(time, |shaper, ctx| {
                        let input = shaper.input();
                        (input.has_timer, input.burst_pause) = (false, None);
                        input.release(ctx);
                        Ok(())
                    });
                    self.has_timer = timer.is_ok();
                    return;
                }
            }
        }
        self.take_held();
        self.release_eof(ctx);
    }

    fn release_eof(&mut self, ctx: &mut Context) {
        if mem::take(&mut self.has_eof) {
            ctx.fire_channel_eof();
        }
    }

    fn take_held(&mut self) -> VecDeque<Bytes> {
        (self.pinned, self.burst_pause) = (0, None);
        mem::take(&mut self.held)
    }
}
