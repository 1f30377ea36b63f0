//! Telling the pipeline that the channel has not read or written for a while.

use std::any::Any;
use std::marker::PhantomData;
use std::mem;
use std::time::{Duration, Instant};

use nioxide_channel::{ChannelPromise, DuplexContext, DuplexHandler, Error, ErrorKind, Result};

use self::IdleState::{All, Reader, Writer};
use super::change::{NextCheck, TimeoutChange};
use super::peer_watch::{PeerWatch, close_for, give_up_on_peer};
use super::silence::Silence;
use crate::shaping::last_throttled;

/// What a channel has not done for a while.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IdleState {
    /// Nothing was read.
    Reader,
    /// No write ended.
    Writer,
    /// Neither happened.
    All,
}

/// The user event that an [`IdleStateHandler`] fires, once each period for as long as it is true.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IdleStateEvent {
    /// What has not happened.
    pub state: IdleState,
    /// Whether this is the first such event since it last did.
    pub is_first: bool,
}

/// Fires an [`IdleStateEvent`] when the channel has not read, not written, or done neither, for a
/// while. Each of the three timers is off until it is given a period above zero, here or later by a
/// [`TimeoutChange`].
///
/// A read counts at the end of its burst. A write counts when it ends, well or badly, so the writer
/// and all timers cost a promise for each write that passes.
///
/// The writer timer runs for as long as the channel is active, as a heartbeat needs, unless a
/// [`TrafficShaper`](crate::TrafficShaper) makes writes wait. The other two
/// measure the peer, as a [`ReadTimeoutHandler`](super::ReadTimeoutHandler) does.
///
/// ```
/// use std::time::Duration;
/// use nioxide_channel::{Bytes, Context, EmbeddedChannel, InboundHandler, Result};
/// use nioxide_handlers::{IdleStateEvent, IdleStateHandler};
///
/// struct Heartbeat;
///
/// impl InboundHandler for Heartbeat {
///     type In = Bytes;
///     type Next = Bytes;
///     type Out = Bytes;
///
///     fn channel_read(&mut self, ctx: &mut Context<Self>, bytes: Bytes) -> Result<()> {
///         Ok(ctx.fire_channel_read(bytes))
///     }
///
///     fn user_event(&mut self, ctx: &mut Context<Self>, event: Box<dyn std::any::Any>) -> Result<()> {
///         match event.is::<IdleStateEvent>() {
///             true => ctx.write_and_flush("ping\n"),
///             false => Ok(ctx.fire_user_event(event)),
///         }
///     }
/// }
///
/// let idle = IdleStateHandler::new().writer_idle(Duration::from_secs(10));
/// let channel = EmbeddedChannel::new(|pipeline| pipeline.duplex(idle).inbound(Heartbeat));
/// channel.advance_time(Duration::from_secs(25));
/// assert_eq!(channel.read_outbound(), "ping\nping\n");
/// ```
#[derive(Debug)]
#[must_use]
pub struct IdleStateHandler<In, Out> {
    /// Indexed by [`IdleState`].
    silences: [Option<Silence>; 3],
    next_checks: [NextCheck; 3],
    /// The reader timer and the all timer have one each, because they sample at different times.
    peer: [PeerWatch; 2],
    observes_output: bool,
    closes: bool,
    is_reading: bool,
    /// The value at the last check of the output.
    bytes_taken_by_peer: u64,
    messages: PhantomData<fn(Out) -> In>,
}

impl<In: 'static, Out: 'static> IdleStateHandler<In, Out> {
    /// A handler with every timer off.
    pub fn new() -> Self {
        Self {
            silences: [None; 3],
            next_checks: Default::default(),
            peer: Default::default(),
            observes_output: false,
            closes: false,
            is_reading: false,
            bytes_taken_by_peer: 0,
            messages: PhantomData,
        }
    }

    /// Reports [`IdleState::Reader`] after `period`.
    pub fn reader_idle(self, period: Duration) -> Self {
        self.with_timer(Reader, period)
    }

    /// Reports [`IdleState::Writer`] after `period`.
    pub fn writer_idle(self, period: Duration) -> Self {
        self.with_timer(Writer, period)
    }

    /// Reports [`IdleState::All`] after `period`.
    pub fn all_idle(self, period: Duration) -> Self {
        self.with_timer(All, period)
    }

    /// Counts it as writing when the peer takes part of a backlog, so that a slow download is not
    /// idle. Progress is looked for when a timer falls due, so its end shows up to a period late.
    pub fn observe_output(self) -> Self {
        Self { observes_output: true, ..self }
    }

    /// Fires an [`ErrorKind::TimedOut`] in place of the event, and ends the channel as a
    /// [`ReadTimeoutHandler`](super::ReadTimeoutHandler) does.
    pub fn close_when_idle(self) -> Self {
        Self { closes: true, ..self }
    }

    fn with_timer(mut self, state: IdleState, period: Duration) -> Self {
        self.silences[state as usize] = Silence::new(period);
        self
    }

    fn start(&mut self, ctx: &mut DuplexContext<Self>) -> Result<()> {
        for (state, silence) in [Reader, Writer, All].into_iter().zip(&mut self.silences) {
            if let Some(silence) = silence
                && silence.start(ctx.executor().now())
            {
                Self::schedule_check(ctx, &mut self.next_checks, state.first_wait(silence), state)?;
            }
        }
        Ok(())
    }

    fn schedule_check(
        ctx: &mut DuplexContext<Self>,
        next_checks: &mut [NextCheck; 3],
        delay: Duration,
        state: IdleState,
    ) -> Result<()> {
        let due = next_checks[state as usize].request(ctx.executor().now(), delay);
        let Some(due) = due else { return Ok(()) };
        let check = move |this: &mut Self, ctx: &mut DuplexContext<Self>| {
            if this.next_checks[state as usize].claim(due) {
                this.check(ctx, state)
            } else {
                Ok(())
            }
        };
        ctx.schedule(delay, check).map(drop)
    }

    fn check(&mut self, ctx: &mut DuplexContext<Self>, state: IdleState) -> Result<()> {
        let now = ctx.executor().now();
        self.end_burst(now);
        let watches_backlog =
            self.observes_output && state != Reader && ctx.channel().pending_bytes() > 0;
        if watches_backlog {
            let taken = ctx.bytes_taken_by_peer();
            if mem::replace(&mut self.bytes_taken_by_peer, taken) != taken {
                self.note(Writer, now);
            }
        }

        let silence = self.silences[state as usize].as_mut();
        let Some(silence) = silence.filter(|_| ctx.channel().is_active()) else { return Ok(()) };
        let wait = match state {
            Reader => self.peer[0].check(ctx, silence, now),
            Writer => silence.time_left(now).or_else(|| {
                silence.restart(last_throttled(ctx)?);
                silence.time_left(now)
            }),
            All => self.peer[1].check(ctx, silence, now),
        };
        if let Some(wait) = wait {
            return Self::schedule_check(ctx, &mut self.next_checks, wait, state);
        }
        if !self.closes {
            ctx.fire_user_event(Box::new(IdleStateEvent { state, is_first: silence.report() }));
            silence.restart(now);
            return Self::schedule_check(
                ctx,
                &mut self.next_checks,
                state.first_wait(silence),
                state,
            );
        }
        let error = state.timed_out(silence.period);
        if state == Writer && !self.observes_output {
            close_for(ctx, error);
        } else {
            give_up_on_peer(ctx, error);
        }
        Ok(())
    }

    fn end_burst(&mut self, now: Instant) {
        if mem::take(&mut self.is_reading) {
            self.note(Reader, now);
        }
    }

    fn note(&mut self, activity: IdleState, now: Instant) {
        for state in [activity, All] {
            if let Some(silence) = &mut self.silences[state as usize] {
                silence.interrupt(now);
            }
        }
    }

    fn watches(&self, activity: IdleState) -> bool {
        [activity, All].iter().any(|&state| self.silences[state as usize].is_some())
    }
}

impl<In: 'static, Out: 'static> Default for IdleStateHandler<In, Out> {
    fn default() -> Self {
        Self::new()
    }
}

impl<In: 'static, Out: 'static> DuplexHandler for IdleStateHandler<In, Out> {
    type In = In;
    type Next = In;
    type Write = Out;
    type Out = Out;
    const LEAVES_BYTES_UNCHANGED: bool = true;

    fn handler_added(&mut self, ctx: &mut DuplexContext<Self>) -> Result<()> {
        if ctx.channel().is_active() { self.start(ctx) } else { Ok(()) }
    }

    fn channel_active(&mut self, ctx: &mut DuplexContext<Self>) -> Result<()> {
        ctx.fire_channel_active();
        self.start(ctx)
    }

    fn user_event(&mut self, ctx: &mut DuplexContext<Self>, event: Box<dyn Any>) -> Result<()> {
        let Some(&TimeoutChange::Idle(state, period)) = event.downcast_ref() else {
            ctx.fire_user_event(event);
            return Ok(());
        };
        self.silences[state as usize] = Silence::new(period);
        if ctx.channel().is_active() { self.start(ctx) } else { Ok(()) }
    }

    fn channel_read(&mut self, ctx: &mut DuplexContext<Self>, message: In) -> Result<()> {
        self.is_reading = true;
        ctx.fire_channel_read(message);
        Ok(())
    }

    fn channel_read_complete(&mut self, ctx: &mut DuplexContext<Self>) -> Result<()> {
        self.end_burst(ctx.executor().now());
        if self.watches(Reader) {
            self.peer.iter_mut().for_each(|peer| peer.note_burst(ctx));
        }
        ctx.fire_channel_read_complete();
        Ok(())
    }

    fn write(
        &mut self,
        ctx: &mut DuplexContext<Self>,
        message: Out,
        promise: ChannelPromise,
    ) -> Result<()> {
        if !self.watches(Writer) {
            ctx.forward_write(message, promise);
            return Ok(());
        }
        let written = ctx.forward_write_tracked(message, promise);
        // This fails only once the loop has shut down, and then no timer is left to tell.
        _ = ctx.spawn(written, |this, ctx, _| {
            this.note(Writer, ctx.executor().now());
            Ok(())
        });
        Ok(())
    }
}

impl IdleState {
    fn first_wait(self, silence: &Silence) -> Duration {
        if self == Writer { silence.period } else { silence.sampling_interval() }
    }

    pub(super) fn timed_out(self, period: Duration) -> Error {
        let activity = match self {
            Reader => "read",
            Writer => "written",
            All => "read or written",
        };
        Error::new(ErrorKind::TimedOut, format!("nothing was {activity} for {period:?}"))
    }
}
