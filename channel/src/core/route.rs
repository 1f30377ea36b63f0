//! How a call on a handle reaches the channel's loop: at once if it is made there, else as a task.

use std::any::Any;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use nioxide_event_loop::seam::Evictable;
use nioxide_event_loop::{Error, PromiseFuture, Result};

use super::{Channels, LocalChannel};
use crate::handle::{Anchor, Channel, ChannelFuture, CloseReason, Shared};
use crate::output::ChannelPromise;
use crate::pipeline::Operation;
use crate::state::{Phase, Rank};

/// The local side of `channel`, if this is its loop and a call can go straight to it.
///
/// It cannot while the initializer runs, or while an encoder has the outbound buffer.
#[inline]
pub(crate) fn direct(channel: &Channel) -> Option<Rc<LocalChannel>> {
    Channels::find(channel).filter(|it| it.registration().has_pipeline() && !it.output().is_lent())
}

/// The local side of `channel`, if its initializer is running on this thread.
pub(crate) fn initializing(channel: &Channel) -> Option<Rc<LocalChannel>> {
    Channels::find(channel).filter(|it| !it.registration().has_pipeline() && channel.is_open())
}

/// A write at the head and its flush, as a relay makes them: during a read burst on the loop, and
/// onto an empty backlog. No handler runs, and the bytes leave when the burst ends.
///
/// The output must be open. In any other case the message comes back, to take the full path.
#[inline(always)]
pub(crate) fn hold_for_burst<M: 'static>(local: &Rc<LocalChannel>, message: M) -> Option<M> {
    let (output, mut message) = (local.output(), Some(message));
    if let Some(slot) = <dyn Any>::downcast_mut::<Option<Bytes>>(&mut message)
        && let Some(len) = slot.as_ref().map(Bytes::len)
        && local.host.is_in_burst()
        && local.pipeline().is_on_fast_path(len)
        && local.lifecycle().phase() == Phase::Active
        && !output.is_sending()
        && output.hold_lone(slot, len)
    {
        local.handle().flow().set_buffered(len);
        local.host.send_after_burst(Rc::clone(local));
    }
    message
}

/// Runs `call` with the local side, or with the reason that there is none.
pub(crate) fn run(channel: &Channel, call: impl FnOnce(Result<&LocalChannel>) + Send + 'static) {
    if let Some(local) = direct(channel) {
        local.pipeline().enter_by_handle(|| call(Ok(&local)));
    } else if let Some(local) = initializing(channel) {
        local.registration().after_initializer(task_for(channel, call));
    } else {
        run_later(channel, call);
    }
}

/// [`run`], but never within this call unless it fails.
///
/// The task is exempt from a bounded queue's limit: a close or a resume that was refused would
/// leave the channel stuck.
pub(crate) fn run_later(
    channel: &Channel,
    call: impl FnOnce(Result<&LocalChannel>) + Send + 'static,
) {
    let Some(executor) = channel.executor().filter(|_| channel.is_open()) else {
        return call(Err(channel.out_of_reach()));
    };
    if let Err(refused) = executor.force_execute(task_for(channel, call)) {
        refused.into_inner()();
    }
}

fn task_for<F>(channel: &Channel, call: F) -> impl FnOnce() + Send + use<F>
where
    F: FnOnce(Result<&LocalChannel>) + Send,
{
    let channel = channel.clone();
    move || match direct(&channel) {
        Some(local) => _ = local.pipeline().enter(|| call(Ok(&local))),
        None => call(Err(channel.out_of_reach())),
    }
}

/// Runs `call` on the loop, unless the channel is out of reach.
pub(crate) fn tell(channel: &Channel, call: impl FnOnce(&LocalChannel) + Send + 'static) {
    run(channel, |local| local.map(call).unwrap_or_default());
}

/// Runs `call` on the loop, and tells how that went.
pub(crate) fn ask(
    channel: &Channel,
    call: impl FnOnce(&LocalChannel) -> Result<()> + Send + 'static,
) -> ChannelFuture {
    let (promise, future) = channel.new_promise();
    promise.set_uncancellable();
    run(channel, move |local| _ = promise.try_complete(local.and_then(call)));
    future
}

/// [`ask`] in a task of its own, when no handler is running. It can be cancelled until then.
pub(crate) fn ask_later<T: Send + 'static>(
    channel: &Channel,
    call: impl FnOnce(&LocalChannel) -> Result<T> + Send + 'static,
) -> PromiseFuture<T> {
    let (promise, future) = channel.new_promise();
    run_later(channel, move |local| {
        if promise.set_uncancellable() {
            promise.try_complete(local.and_then(call));
        }
    });
    future
}

/// Starts an operation at the tail of the pipeline.
pub(crate) fn start(
    channel: &Channel,
    operation: impl FnOnce(ChannelPromise) -> Operation + Send + 'static,
) -> ChannelFuture {
    let (promise, future) = channel.new_promise();
    run(channel, move |local| match local {
        Ok(local) => local.pipeline().start(Anchor::Tail, operation(ChannelPromise::new(promise))),
        Err(error) => _ = promise.try_complete(Err(error)),
    });
    future
}

/// Closes the channel, even if no loop has it.
pub(crate) fn close(channel: &Channel) -> ChannelFuture {
    let (promise, future) = channel.new_promise();
    let handle = channel.clone();
    run(channel, move |local| match local {
        Ok(local) => {
            local.pipeline().start(Anchor::Tail, Operation::Close(ChannelPromise::new(promise)))
        }
        Err(_) => {
            handle.discard(CloseReason::Local);
            handle.closed().cascade(promise);
        }
    });
    future
}

/// Aborts the channel, even if no loop has it.
pub(crate) fn abort(channel: &Channel, reason: CloseReason) {
    let handle = channel.clone();
    run(channel, move |local| match local {
        Ok(local) => local.closer().abort(reason),
        Err(_) => handle.discard(reason),
    });
}

impl Evictable for Shared {
    fn may_be_evicted(&self) -> bool {
        self.is_stream()
    }

    fn evict(self: Arc<Self>, cause: Error) {
        abort(&Channel::from_shared(self), CloseReason::Error(cause));
    }
}

/// Keeps a channel from reading until it is dropped. See [`Channel::pause_reading`].
#[derive(Debug)]
#[must_use = "reading resumes when the guard is dropped"]
pub struct ReadPause(Channel, Rank);

impl ReadPause {
    pub(crate) fn new(channel: &Channel, rank: Rank) -> Self {
        // Another thread need not tell the loop, which looks at the count before each delivery or run.
        channel.flow().pause(rank);
        if let Some(local) = Channels::find(channel) {
            local.input().interrupt();
        }
        Self(channel.clone(), rank)
    }
}

impl Drop for ReadPause {
    fn drop(&mut self) {
        if self.0.flow().unpause(self.1) {
            tell(&self.0, |local| local.reader().resume_soon());
        }
    }
}
