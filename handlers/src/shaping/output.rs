//! Shaping writes. What is over the rate waits here, and counts toward writability.

use std::mem;
use std::time::{Duration, Instant};

use nioxide_channel::{Bytes, ChannelPromise, ReadPause};

use super::RateLimit;
use super::allowance::{Allowance, Verdict};
use super::handler::Context;
use crate::held_output::HeldOutput;

/// How often a close that waits looks for a peer that is stuck sending.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Output {
    allowance: Allowance,
    /// While it holds anything, the connect, a timer or a write's future is to release more.
    held: HeldOutput,
    awaits_connect: bool,
    /// The end of the latest wait for the rate, which may lie ahead.
    throttled_until: Option<Instant>,
    closing: Closing,
    pause: Option<ReadPause>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Closing {
    #[default]
    No,
    /// A close waits, so nothing more is read.
    Paused,
    /// The peer may not read before it has sent, so its input is read and dropped.
    Discarding,
}

impl Output {
    pub(super) fn add_limit(&mut self, limit: RateLimit) {
        self.allowance.add(limit);
    }

    pub(super) fn throttled_until(&self) -> Option<Instant> {
        self.throttled_until
    }

    pub(super) fn discards_input(&self) -> bool {
        self.closing == Closing::Discarding
    }

    pub(super) fn write(&mut self, ctx: &mut Context, bytes: Bytes, promise: ChannelPromise) {
        let is_first = self.held.is_empty();
        if is_first && self.allowance.take_all(ctx.executor(), bytes.len()) {
            return ctx.forward_write(bytes, promise);
        }
        self.held.write(ctx, bytes, promise);
        if !is_first {
            self.pause_or_resume(ctx);
        } else if ctx.channel().is_active() {
            self.release(ctx);
        } else {
            self.awaits_connect = true;
        }
    }

    pub(super) fn channel_active(&mut self, ctx: &mut Context) {
        if mem::take(&mut self.awaits_connect) {
            self.release(ctx);
        }
    }

    pub(super) fn shutdown_output(&mut self, ctx: &mut Context, promise: ChannelPromise) {
        match self.held.is_empty() {
            true => ctx.forward_shutdown_output(promise),
            false => self.held.shutdown_output(promise),
        }
    }

    pub(super) fn close(&mut self, ctx: &mut Context, promise: ChannelPromise) {
        if self.held.is_empty() {
            return ctx.forward_close(promise);
        }
        if !ctx.channel().is_active() {
            // A close does not wait for a connect, and then the writes have nowhere to go.
            ctx.abort();
            return ctx.forward_close(promise);
        }
        self.held.close(promise);
        if self.closing == Closing::No {
            self.closing = Closing::Paused;
            self.pause_or_resume(ctx);
            Self::look_at_peer_later(ctx);
        }
    }

    /// The held writes can wait no longer, since their way to the socket ends or changes.
    pub(super) fn let_go(&mut self, ctx: &mut Context) {
        if !ctx.channel().is_open() {
            self.held.fail(ctx);
        } else if !self.held.is_empty() {
            self.release_all(ctx);
        }
    }

    fn release(&mut self, ctx: &mut Context) {
        match self.allowance.take(ctx.executor(), self.held.len()) {
            Verdict::Pass(len) => {
                self.held.release(ctx, len);
                if !self.held.is_empty() {
                    Self::release_once_sent(ctx);
                }
                ctx.flush();
            }
            Verdict::Wait(time) => {
                self.throttled_until = Some(ctx.executor().now() + time);
                // A loop that refuses the timer has shut down, which closes the channel.
                _ = ctx.schedule(time, |shaper, ctx| {
                    shaper.output().release(ctx);
                    Ok(())
                });
            }
        }
        self.pause_or_resume(ctx);
    }

    /// Waits until what was released is in the kernel. Otherwise pieces would pile up behind a slow
    /// peer, use up a shared rate, and then leave all at once.
    fn release_once_sent(ctx: &mut Context) {
        let sent = ctx.write_tracked(Bytes::new());
        _ = ctx.spawn_background(sent, |shaper, ctx, sent| {
            match sent {
                Ok(()) => shaper.output().release(ctx),
                // The channel refuses them, and reports that as it does without a shaper.
                Err(_) if ctx.channel().is_open() => shaper.output().release_all(ctx),
                Err(_) => {}
            }
            Ok(())
        });
    }

    fn release_all(&mut self, ctx: &mut Context) {
        self.held.release(ctx, usize::MAX);
        ctx.flush();
        self.pause = None;
    }

    /// Stops reading where the channel would if the held writes and the close had reached it.
    fn pause_or_resume(&mut self, ctx: &mut Context) {
        let backlog = self.held.len().saturating_mul(if self.pause.is_some() { 2 } else { 1 });
        let is_due = match self.closing {
            _ if self.held.is_empty() => false,
            Closing::No => ctx.pauses_at_backlog(backlog),
            Closing::Paused => true,
            Closing::Discarding => false,
        };
        if !is_due {
            self.pause = None;
        } else if self.pause.is_none() && ctx.channel().ready().is_done() {
            // Until it is ready, a handshake in front of this handler may need input.
            self.pause = Some(ctx.pause_reading());
        }
    }

    fn look_at_peer_later(ctx: &mut Context) {
        _ = ctx.schedule(LOOK_INTERVAL, |shaper, ctx| {
            if ctx.is_peer_behind() && ctx.waiting_input() > 0 {
                shaper.output().closing = Closing::Discarding;
                shaper.output().pause_or_resume(ctx);
                ctx.read();
            } else {
                Self::look_at_peer_later(ctx);
            }
            Ok(())
        });
    }
}
