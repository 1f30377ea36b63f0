//! Carrying out the end of one half of a channel, or of both. `lifecycle.rs` chooses each step.

mod lifecycle;

use std::net::Shutdown;
use std::task::Poll;
use std::{io, mem};

use nioxide_event_loop::executor::log_in;
use nioxide_event_loop::seam::{AfterDelivery, Linger};
use nioxide_event_loop::{Error, ErrorKind, Result};

use self::lifecycle::{State, Step, Trigger};
use super::LocalChannel;
use super::work::InputEnd;
use crate::handle::{CloseReason, Kind};
use crate::output::{ChannelPromise, OutputState};
use crate::pipeline::{Event, Held};
use crate::state::{Change, Phase};

#[derive(Clone, Copy)]
pub(crate) struct Closer<'a> {
    pub(super) channel: &'a LocalChannel,
}

/// The callers who wait.
#[derive(Default)]
pub(super) struct Extra {
    shutdowns: Vec<ChannelPromise>,
    closes: Vec<ChannelPromise>,
}

/// What sets a step off.
impl Closer<'_> {
    pub(super) fn close(self, promise: ChannelPromise) {
        if promise.set_uncancellable() {
            self.complete_once_closed(promise);
            self.advance(Trigger::Close);
        }
    }

    /// Closes at once, with a reset. `reason` replaces that of a close which this cuts short.
    pub(crate) fn abort(self, reason: CloseReason) {
        self.advance(Trigger::Abort(reason));
    }

    /// Aborts for one of the channel's own limits. No handler or caller may be there to hear of it.
    pub(crate) fn give_up(self, error: Error) {
        if !self.channel.lifecycle().is_closed() {
            log_error!(WARN, self.channel, error, "aborting");
            self.abort(CloseReason::Error(error));
        }
    }

    pub(super) fn shutdown_output(self, promise: ChannelPromise) {
        let (channel, pipeline) = (self.channel, self.channel.pipeline());
        if !promise.set_uncancellable() {
            return;
        }
        let connected = self.check_connected("shut down the output");
        if connected.is_err() || channel.output().state() == OutputState::Shut {
            return pipeline.complete(promise, connected);
        }
        if let Some(error) = pipeline.postponed_error() {
            return pipeline.fail(promise, error);
        }
        if let Some(error) =
            channel.sender().failure().filter(|_| channel.lifecycle().is_output_closed())
        {
            return promise.complete(Err(error));
        }
        if !promise.is_void() {
            channel.extras.make().closer.shutdowns.push(promise);
        }
        channel.pipeline().change_lifecycle(Change::CloseOutput);
        self.send_the_rest();
    }

    pub(crate) fn check_connected(self, action: &str) -> Result<()> {
        match self.channel.lifecycle().phase() {
            Phase::Active if self.channel.handle().is_stream() => Ok(()),
            Phase::Flushing | Phase::Closed => Err(self.channel.handle().closed_error()),
            _ => {
                Err(Error::new(ErrorKind::NotConnected, format!("cannot {action}: not connected")))
            }
        }
    }

    /// The last byte of a closed output has gone to the kernel.
    pub(crate) fn output_drained(self) {
        self.advance(Trigger::OutputDrained);
    }

    /// An output that has ended waits for the input, and a burst may have delivered the last of that.
    #[inline]
    pub(super) fn burst_ended(self) {
        if self.channel.output().state() == OutputState::Shut {
            self.close_if_both_halves_ended();
        } else if let Some(failed) = self.channel.sender().failed() {
            failed.review();
        }
    }

    pub(super) fn close_if_both_halves_ended(self) {
        let input = self.channel.input();
        if input.has_ended() && !input.is_in_burst() && !self.channel.reader().holds_input() {
            self.advance(Trigger::InputDelivered);
        }
    }
}

/// The steps.
impl Closer<'_> {
    fn advance(self, trigger: Trigger) {
        let channel = self.channel;
        let state = State {
            kind: channel.handle().kind(),
            phase: channel.lifecycle().phase(),
            output: channel.output().state(),
            end: channel.ending().end(),
        };
        match lifecycle::next(state, trigger) {
            Step::Nothing => {}
            Step::SendAndClose => self.send_and_close(),
            Step::ReportSendFailure => self.report_send_failure(),
            Step::SendFin => self.send_fin(),
            Step::CloseAfterWork => self.close_after_work(),
            Step::CloseAtOnce => self.close_at_once(),
            // A drain's report covers the bytes in the kernel, and the drain looks again for them.
            Step::CloseAndLinger if channel.drainer().waits_for_kernel() => {}
            Step::CloseAndLinger => self.close_socket(self.linger()),
            Step::Reset(reason) => self.reset(reason),
        }
    }

    fn send_and_close(self) {
        let channel = self.channel;
        self.enter_flushing();
        // A deregistered channel needs the selector once more, to send the rest.
        if let Err(error) = channel.registration().resume() {
            return self.abort(CloseReason::Error(error));
        }
        self.send_the_rest();
        channel.reader().update_interest();
        channel.relay().close_peer();
    }

    fn report_send_failure(self) {
        self.enter_flushing();
        if let Some(failed) = self.channel.sender().failed() {
            failed.report();
        }
    }

    fn enter_flushing(self) {
        self.channel.ending().close_reached_head(CloseReason::Local);
        self.channel.pipeline().change_lifecycle(Change::Enter(Phase::Flushing));
    }

    fn send_the_rest(self) {
        self.channel.transport.mark_flushed(self.channel);
        self.channel.transport.send(self.channel);
    }

    fn send_fin(self) {
        let channel = self.channel;
        channel.output().shut();
        let sent = channel.backend().shutdown(channel.key(), Shutdown::Write);
        let failed = |it| Error::with_source(ErrorKind::Io, "cannot shut down the output", it);
        self.complete_shutdowns(|| sent.map_err(failed));
        self.close_if_both_halves_ended();
    }

    fn close_after_work(self) {
        if self.channel.work().has(Held::Work) {
            return self.channel.work().end_input_when_done(InputEnd::Eof);
        }
        self.channel.handle().suggest_close_reason(CloseReason::Peer);
        self.advance(Trigger::Close);
    }

    fn close_at_once(self) {
        // Without a connection, what is queued has nowhere to go.
        let drops_bytes = self.channel.output().unsent() > 0;
        let reason = if drops_bytes { CloseReason::Aborted } else { CloseReason::Local };
        self.channel.ending().close_reached_head(reason);
        self.close_socket(None);
    }

    fn reset(self, reason: CloseReason) {
        let channel = self.channel;
        if channel.output().has_untracked_bytes() {
            let (bytes, error) = (channel.output().unsent(), reason.to_string());
            log_in!("channel", DEBUG, on = channel.handle(), bytes, error, "dropping unsent bytes");
        }
        // Many clients leave with a reset, and then there is nobody to send one to.
        let is_peer_gone = channel.input().has_failed() && is_reset(&reason);
        channel.handle().replace_close_reason(reason);
        if channel.handle().is_stream() && !is_peer_gone {
            channel.backend().reset_on_close(channel.key());
        }
        self.close_socket(None);
    }

    /// Lingering protects the bytes that were sent from a reset: this side's own, or the one with
    /// which the kernel answers input that is still to come.
    fn linger(self) -> Option<Linger> {
        let (channel, settings) = (self.channel, self.channel.settings());
        if !channel.handle().is_stream()
            || channel.output().bytes_sent() == 0
            || settings.reset_on_close
        {
            return None;
        }
        let then = match channel.handle().kind() {
            _ if channel.ending().is_cut_short() => AfterDelivery::Reset,
            _ if channel.input().has_peer_ended() => return None,
            Kind::Accepted => AfterDelivery::AwaitPeer,
            _ => AfterDelivery::Close,
        };
        let (time, stall_timeout) = (settings.linger_timeout?, settings.write_stall_timeout);
        Some(Linger { stall_timeout, then, time })
    }
}

/// The last three steps of every close: the socket, the callers who wait, and the handlers.
impl Closer<'_> {
    fn close_socket(self, linger: Option<Linger>) {
        let channel = self.channel;
        channel.pipeline().change_lifecycle(Change::Enter(Phase::Closed));
        channel.sender().stop_stall_watch();
        if let Some(failed) = channel.sender().failed() {
            failed.stop_waiting();
        }
        channel.work().stop_waiting();
        channel.memory().leave_budgets();
        channel.drainer().count_what_is_left();
        if channel.ending().is_cut_short() {
            channel.backend().reset_on_close(channel.key());
        }
        let connect = channel.transport.stop_waiting(channel);
        let closed = channel.backend().close(channel.key(), linger);
        if let Some(promise) = connect {
            match channel.handle().close_reason() {
                Some(CloseReason::Error(error)) => channel.pipeline().fail(promise, error),
                _ => promise.complete(Err(channel.handle().closed_error())),
            }
        }
        if let Poll::Ready(result) = closed {
            self.socket_closed(result);
        }
    }

    pub(super) fn socket_closed(self, result: io::Result<()>) {
        let (channel, handle) = (self.channel, self.channel.handle());
        // Queued first, so that nothing below can keep it from happening.
        let tear_down = |channel: &LocalChannel| channel.closer().tear_down();
        if channel.pipeline().postpones_events() {
            // Behind the listeners that are postponed below.
            channel.defer(move |channel| channel.defer(tear_down));
        } else {
            channel.defer(tear_down);
        }
        let is_whole = channel.output().is_empty() && !channel.ending().is_cut_short();
        handle.complete_close_future();
        let result = result.map_err(|it| Error::with_source(ErrorKind::Io, "cannot close", it));
        if let Some(closes) = channel.extras.look(|it| Some(mem::take(&mut it.closer.closes))) {
            closes.into_iter().for_each(|promise| promise.complete(result.clone()));
        }
        channel.sender().discard_backlog(|| handle.failure());
        self.complete_shutdowns(|| if is_whole { Ok(()) } else { Err(handle.failure()) });
        channel.relay().close_peer();
    }

    /// Runs in a task of its own, so that no handler is in the middle of an event.
    fn tear_down(self) {
        let (pipeline, handle) = (self.channel.pipeline(), self.channel.handle());
        pipeline.enter_afresh(|| self.channel.drainer().report());
        let last = handle.lifecycle();
        if last.has_announced_active() {
            let reason = handle.close_reason().unwrap_or(CloseReason::Local);
            pipeline.enter_afresh(|| pipeline.fire(Event::Inactive(reason)));
        }
        if last.is_registered() {
            self.channel.pipeline().change_lifecycle(Change::Deregister);
            pipeline.enter_afresh(|| pipeline.fire(Event::Unregistered));
        }
        pipeline.dismantle();
        self.channel.host.channels().remove(handle);
    }

    pub(super) fn complete_once_closed(self, promise: ChannelPromise) {
        if promise.is_void() || self.channel.handle().is_socket_closed() {
            promise.complete(Ok(()));
        } else {
            self.channel.extras.make().closer.closes.push(promise);
        }
    }

    pub(super) fn complete_shutdowns(self, outcome: impl FnOnce() -> Result<()>) {
        let promises = self.channel.extras.look(|it| Some(mem::take(&mut it.closer.shutdowns)));
        if let Some(promises) = promises.filter(|it| !it.is_empty()) {
            let outcome = outcome();
            promises.into_iter().for_each(|promise| promise.complete(outcome.clone()));
        }
    }
}

fn is_reset(reason: &CloseReason) -> bool {
    let CloseReason::Error(error) = reason else { return false };
    error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::ConnectionReset)
}
