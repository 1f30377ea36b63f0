//! Asking a channel to finish what it has begun, and keeping it open meanwhile.

use std::ops::AddAssign;
use std::time::Duration;

use nioxide_event_loop::PromiseFuture;

use super::Channel;
use crate::pipeline::Event;
use crate::transport::LocalChannel;
use crate::{CloseReason, HandlerContext};

/// Draining.
impl Channel {
    /// Lets the requests in flight finish and then closes, or aborts after `timeout`.
    ///
    /// The handlers get [`channel_drain`](crate::InboundHandler::channel_drain), and reading goes
    /// on. Once that event has reached the end of the pipeline, the channel
    /// [closes](Self::close), with [`CloseReason::Drained`], at the first moment at which:
    ///
    /// - no input waits, in the kernel or in the pipeline, and no decoder has part of a message;
    /// - reading is not paused, and the peer is not behind with its own reading, which on Linux
    ///   includes what the drain first found unsent in the kernel;
    /// - no handler keeps the peer's EOF, or has a [`DrainHold`].
    ///
    /// So an idle channel closes at once, and a pipeline that answers from `channel_read` needs no
    /// code for this. A [linked](crate::link) channel passes an EOF to its partner at that moment,
    /// and closes when the far end has answered and closed.
    ///
    /// What arrives from that moment on is not served. Without a decoder each read counts as a whole
    /// request, so a stream that the peer has not ended is closed at its first lull.
    ///
    /// A listener first accepts those who have connected already, on Linux, for up to 256 bursts,
    /// unless it is paused. A datagram channel waits only for its handlers.
    ///
    /// The future cannot be cancelled. It counts nothing for a channel that had closed already.
    pub fn drain(&self, timeout: Duration) -> PromiseFuture<DrainReport> {
        let (promise, future) = self.new_promise();
        promise.set_uncancellable();
        let channel = self.clone();
        self.route(move |local| match local {
            Ok(local) => local.drain(timeout, promise),
            Err(_) => {
                channel.discard(CloseReason::Drained);
                promise.try_complete(Ok(DrainReport::default()));
            }
        });
        future
    }

    /// Whether it has been asked to [drain](Self::drain).
    #[inline]
    pub fn is_draining(&self) -> bool {
        self.lifecycle().is_drain_requested()
    }

    /// The connections of `listeners` that live on the calling thread, deregistered ones included.
    #[doc(hidden)]
    pub fn children_on_this_loop(listeners: &[Channel]) -> Vec<Channel> {
        let mut channels = LocalChannel::handles_on_this_thread();
        channels.retain(|it| it.parent().is_some_and(|parent| listeners.contains(parent)));
        channels
    }
}

/// A handler's part in a [drain](Channel::drain).
impl<H, Next: 'static, Out: 'static> HandlerContext<'_, H, Next, Out> {
    /// Passes on that the channel is to close once no request is in flight.
    pub fn fire_channel_drain(&mut self) {
        self.fire(Event::Drain);
    }

    /// Keeps a drain, present or future, from closing the channel until the guard is dropped.
    pub fn hold_drain(&mut self) -> DrainHold {
        self.local_channel().add_drain_hold();
        DrainHold(self.channel().clone())
    }
}

/// How a drain went. Reports add up with `+=`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DrainReport {
    /// The channels that sent all that was written to them and closed, whichever side began that.
    pub finished: usize,
    /// The others. The deadline ended them, or before it an error, a limit, an abort, their loop's
    /// shutdown, or a reset that left bytes unsent.
    pub cut: usize,
}

impl DrainReport {
    pub(crate) fn of_one(was_cut: bool) -> Self {
        Self { finished: usize::from(!was_cut), cut: usize::from(was_cut) }
    }
}

impl AddAssign for DrainReport {
    fn add_assign(&mut self, other: Self) {
        self.finished += other.finished;
        self.cut += other.cut;
    }
}

/// Stands for work in flight: a [drain](Channel::drain) does not close the channel until it is
/// dropped, or the deadline passes.
///
/// It comes from [`HandlerContext::hold_drain`]. Any thread may
/// drop it, and what that thread wrote before is sent.
///
/// ```
/// use std::time::Duration;
/// use nioxide_channel::{EmbeddedChannel, Pipeline};
///
/// const SECOND: Duration = Duration::from_secs(1);
///
/// let channel = EmbeddedChannel::new(|pipeline: Pipeline| {
///     pipeline.on_read(|ctx, request| {
///         let hold = ctx.hold_drain();
///         ctx.schedule(SECOND, move |_, ctx| {
///             let _until_answered = hold;
///             ctx.write_and_flush(request)
///         })?;
///         Ok(())
///     })
/// });
/// channel.write_inbound("ping");
/// let drained = channel.channel().drain(30 * SECOND);
/// channel.advance_time(SECOND);
/// assert_eq!(channel.read_outbound(), "ping");
/// assert_eq!(drained.result().unwrap()?.finished, 1);
/// # Ok::<(), nioxide_channel::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "a drain may close the channel when the guard is dropped"]
pub struct DrainHold(Channel);

impl Drop for DrainHold {
    fn drop(&mut self) {
        self.0.tell(|local| local.release_drain_hold());
    }
}
