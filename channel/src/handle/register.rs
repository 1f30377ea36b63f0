//! Giving a channel to a loop.

use nioxide_event_loop::{
    Error, ErrorKind, EventExecutor, EventLoopGroup, EventLoopHandle, PromiseFuture, Result,
};

use super::{Channel, Home};
use crate::transport::LocalChannel;
use crate::{ChannelFuture, ChannelUnsafe, CloseReason};

/// Lets every loop and every group of loops register channels.
pub trait RegisterChannel: EventLoopGroup {
    /// Gives `channel` to this loop, or to the group's next. Any thread may call it.
    ///
    /// On the loop, the initializer runs and the handlers get `handler_added`. Then the future
    /// succeeds, and they get `channel_registered` and, if it is connected, `channel_active`.
    ///
    /// A channel that is registered already, or whose handlers live on another loop, fails and
    /// stays as it was. If the loop refuses a new channel, it is closed and no handler is made.
    fn register(&self, channel: &Channel) -> ChannelFuture;
}

impl<G: EventLoopGroup + ?Sized> RegisterChannel for G {
    fn register(&self, channel: &Channel) -> ChannelFuture {
        let event_loop = self.next_loop();
        if event_loop.in_event_loop() {
            return ChannelUnsafe::register(channel);
        }
        if let Err(error) = channel.claim(&Home::from(&event_loop)) {
            return PromiseFuture::ready(Err(error));
        }
        let (promise, future) = event_loop.new_promise();
        let register = |(channel, promise)| LocalChannel::register_claimed(&channel, promise);
        if let Err(refused) = event_loop.execute_with((channel.clone(), promise), register) {
            let (error, (_, promise)) = refused.into_parts();
            let reason = CloseReason::Error(error.clone());
            // In this order, so that no second registration gets in between.
            channel.discard(reason.clone());
            channel.abort_for(reason);
            promise.try_complete(Err(error));
        }
        future
    }
}

/// The channels that are registered with the calling thread's loop. It fails on any other thread.
pub fn channels_on_this_loop() -> Result<Vec<Channel>> {
    Home::current()?;
    Ok(LocalChannel::handles_on_this_thread().into_iter().filter(Channel::is_registered).collect())
}

impl Channel {
    /// Reserves the channel for `home`. From here on, calls on it are routed there.
    pub(crate) fn claim(&self, home: &Home) -> Result<()> {
        let mut guarded = self.guarded();
        if self.lifecycle().is_closing() {
            drop(guarded);
            return Err(self.failure());
        }
        if guarded.is_claimed {
            let message = format!("channel {} is registered already", self.id());
            return Err(Error::new(ErrorKind::AlreadyRegistered, message));
        }
        if guarded.home.as_ref().is_some_and(|own| own.executor != home.executor) {
            let message = format!("the handlers of channel {} live on another loop", self.id());
            return Err(Error::new(ErrorKind::IncompatibleLoop, message));
        }
        guarded.is_claimed = true;
        guarded.home = Some(home.clone());
        Ok(())
    }

    /// Undoes a claim. A channel that has no handlers yet is then free to go to any loop.
    pub(crate) fn release_claim(&self) {
        let mut guarded = self.guarded();
        guarded.is_claimed = false;
        if guarded.blueprint.is_some() {
            guarded.home = None;
        }
    }
}

impl Home {
    pub(crate) fn current() -> Result<Self> {
        let elsewhere = || Error::new(ErrorKind::InvalidState, "this thread is not an I/O loop");
        EventLoopHandle::current().as_ref().map(Self::from).ok_or_else(elsewhere)
    }
}

impl From<&EventLoopHandle> for Home {
    fn from(event_loop: &EventLoopHandle) -> Self {
        Self { executor: event_loop.as_executor().clone(), event_loop: Some(event_loop.clone()) }
    }
}
