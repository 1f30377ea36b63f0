//! A handshake in progress: its timeout, and what waits for its outcome.

use std::sync::Arc;
use std::time::Duration;

use nioxide_channel::executor::Promise;
use nioxide_channel::{Bytes, ChannelPromise, Error, ErrorKind, HandlerTask, ReadyHold, Result};

use super::handler::{Context, Phase};
use super::output::Ending;
use super::{TlsEvent, TlsHandler, TlsSession};
use crate::shaping::is_throttling;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// The timeout is counted in ticks, so that a tick does not count if the delay is this side's.
const TICKS_PER_TIMEOUT: u32 = 4;
const SHORTEST_TICK: Duration = Duration::from_millis(1);
/// About what rustls takes for a handshake's key shares and secrets.
const STATE_WEIGHT: usize = 4 << 10;

#[derive(Default)]
pub(super) struct Handshake {
    progress: Progress,
    ready: Option<ReadyHold>,
    watchers: Vec<Arc<Promise<TlsSession>>>,
    deferred: Deferred,
    bytes_received: usize,
}

enum Progress {
    NotBegun { timeout: Option<Duration> },
    Begun { timer: Option<HandlerTask> },
}

impl Default for Progress {
    fn default() -> Self {
        Self::NotBegun { timeout: Some(DEFAULT_TIMEOUT) }
    }
}

/// What the handler must carry out once the handshake has ended.
#[derive(Default)]
pub(super) struct Deferred {
    /// Early data is held back, because it could be a replay until the handshake has succeeded.
    pub(super) early_data: Vec<Bytes>,
    /// Closes and shutdowns wait, so that what was written before them is sent.
    pub(super) endings: Vec<(Ending, ChannelPromise)>,
}

impl Handshake {
    pub(super) fn set_timeout(&mut self, limit: Option<Duration>) {
        if let Progress::NotBegun { timeout } = &mut self.progress {
            *timeout = limit;
        }
    }

    /// Keeps the channel from being ready until the handshake has ended.
    pub(super) fn hold_ready(&mut self, ctx: &mut Context) {
        self.ready = Some(ctx.hold_ready());
    }

    pub(super) fn watch(&mut self, watcher: Arc<Promise<TlsSession>>) {
        self.watchers.push(watcher);
    }

    pub(super) fn note_input(&mut self, len: usize) {
        self.bytes_received = self.bytes_received.saturating_add(len);
    }

    /// rustls may keep two copies of each message: one as it came, in its buffer for the hello or in
    /// the transcript, and one parsed. That covers the early data here too.
    pub(super) fn held_bytes(&self) -> usize {
        match self.bytes_received {
            0 => 0,
            len => len.saturating_mul(2).saturating_add(STATE_WEIGHT),
        }
    }

    pub(super) fn defer_early_data(&mut self, plaintext: Bytes) {
        self.deferred.early_data.push(plaintext);
    }

    pub(super) fn defer_ending(&mut self, ending: Ending, promise: ChannelPromise) {
        self.deferred.endings.push((ending, promise));
    }

    pub(super) fn has_begun(&self) -> bool {
        matches!(self.progress, Progress::Begun { .. })
    }

    /// Starts the timeout. Returns `false` if the handshake had begun already.
    pub(super) fn begin(&mut self, ctx: &mut Context) -> Result<bool> {
        let Progress::NotBegun { timeout } = self.progress else { return Ok(false) };
        match timeout {
            None => self.progress = Progress::Begun { timer: None },
            Some(Duration::ZERO) => {
                let message = "handshake_timeout must be above zero; None turns it off";
                return Err(Error::new(ErrorKind::InvalidInput, message));
            }
            Some(limit) => self.schedule_tick(ctx, limit, TICKS_PER_TIMEOUT),
        }
        Ok(true)
    }

    /// Fails the handshake after `ticks_left` more ticks at which it is waiting for the peer.
    fn schedule_tick(&mut self, ctx: &mut Context, limit: Duration, ticks_left: u32) {
        let tick = move |tls: &mut TlsHandler, ctx: &mut Context| {
            let is_fetching = tls.engine.hello().is_some_and(|hello| hello.is_waiting());
            let is_our_delay = is_fetching || ctx.waiting_input() > 0 || is_throttling(ctx);
            let ticks_left = ticks_left - u32::from(!is_our_delay);
            if ticks_left == 0 {
                let message = format!("the TLS handshake took more than {limit:?}");
                let error = Error::new(ErrorKind::TimedOut, message);
                ctx.cut_short(error.clone());
                tls.fail(ctx, error);
            } else if let Phase::Handshake(handshake) = &mut tls.phase {
                handshake.schedule_tick(ctx, limit, ticks_left);
            }
            Ok(())
        };
        // A loop that refuses the timer has shut down, which closes the channel.
        let timer = ctx.schedule((limit / TICKS_PER_TIMEOUT).max(SHORTEST_TICK), tick).ok();
        self.progress = Progress::Begun { timer };
    }

    /// Reports `outcome` to the watchers, to the channel's readiness and to the pipeline.
    pub(super) fn conclude(self, ctx: &mut Context, outcome: Result<TlsSession>) -> Deferred {
        if let Progress::Begun { timer: Some(timer) } = &self.progress {
            timer.cancel();
        }
        for watcher in &self.watchers {
            watcher.try_complete(outcome.clone());
        }
        if let Some(ready) = self.ready {
            ready.complete(outcome.clone().map(drop));
        }
        let event = outcome.map_or_else(TlsEvent::HandshakeFailed, TlsEvent::Established);
        ctx.fire_user_event(Box::new(event));
        self.deferred
    }
}
