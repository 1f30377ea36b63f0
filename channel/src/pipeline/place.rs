//! A stage's typed connections to its neighbours.

use bytes::Bytes;
use nioxide_event_loop::Result;

use super::cells::Link;
use super::stage::{StageBase, Writes};
use super::{AnyOutlet, ChannelPromise, Event, Inbound, Outlet};
use crate::Encoder;

pub(crate) struct Place<Next, Out> {
    pub(crate) base: StageBase,
    pub(crate) outlet: Outlet<Next>,
    /// Empty if its writes go straight to the transport.
    pub(crate) writes: Link<dyn Writes<Out>>,
}

impl<Next: 'static, Out: 'static> Place<Next, Out> {
    pub(crate) fn new(base: StageBase) -> Self {
        Self { base, outlet: Outlet::default(), writes: Link::default() }
    }

    #[inline]
    pub(crate) fn pass_message(&self, message: Next) {
        if self.outlet.is_holding() {
            self.outlet.hold(Inbound::Message(message));
        } else {
            self.outlet.deliver(&self.base.channel, message);
        }
    }

    /// Passes `event` on, except that an EOF waits behind held messages.
    #[inline]
    pub(crate) fn pass_event_in_order(&self, event: Event) {
        if matches!(event, Event::Eof) && self.outlet.is_holding() {
            self.outlet.hold_event(event);
        } else {
            self.base.pass_event(event);
        }
    }

    #[inline(always)]
    pub(crate) fn pass_write(&self, message: Out, promise: ChannelPromise) {
        match self.writes.get() {
            Some(stage) => stage.write(message, promise),
            None => self.base.channel.write(message, promise),
        }
    }

    #[inline(always)]
    pub(crate) fn deliver(&self, item: Inbound<Next>) {
        match item {
            Inbound::Message(message) => self.outlet.deliver(&self.base.channel, message),
            Inbound::Event(event) => self.base.pass_event(event),
        }
    }

    /// Delivers the oldest of what is held, and says whether there was any.
    #[inline(never)]
    pub(crate) fn deliver_held(&self) -> bool {
        self.outlet.take_held().map(|item| self.deliver(item)).is_some()
    }

    /// Delivers `first`, and then what is held until the channel pauses.
    #[inline]
    pub(crate) fn pump(&self, first: Option<Inbound<Next>>) {
        self.outlet.pump_with(|| {
            first.into_iter().for_each(|item| self.deliver(item));
            while self.outlet.is_holding() && self.base.channel.may_deliver() {
                self.deliver_held();
            }
        });
    }

    /// Delivers what is held in spite of a pause, for a stage that has nobody to leave it to.
    pub(crate) fn pump_regardless(&self) {
        self.outlet.pump_with(|| while self.deliver_held() {});
    }
}

impl<Next: 'static> Place<Next, Bytes> {
    /// Encodes `message` into the outbound buffer itself, if no stage is in between.
    #[inline(always)]
    pub(crate) fn write_encoded<E: Encoder>(
        &self,
        encoder: &mut E,
        message: E::Message,
        promise: ChannelPromise,
    ) -> Result<()> {
        if !promise.set_uncancellable() {
            return Ok(());
        }
        match self.writes.get() {
            None => self.base.channel.write_encoded(encoder, message, promise),
            Some(_) => self.pass_encoded(encoder, message, promise),
        }
    }

    #[inline(never)]
    fn pass_encoded<E: Encoder>(
        &self,
        encoder: &mut E,
        message: E::Message,
        promise: ChannelPromise,
    ) -> Result<()> {
        self.base.channel.with_scratch(|output| {
            encoder.encode(message, output)?;
            // A stage that looks at the bytes may take each write for a message, as a framer does.
            if output.is_in_pieces()
                && !self.base.channel.chain.leaves_bytes_unchanged_before(self.base.id)
            {
                output.join();
            }
            // Each chunk looks the next stage up anew, since the one before may have led to an edit.
            let mut chunk = output.pop_chunk().unwrap_or_default();
            while let Some(next) = output.pop_chunk() {
                self.pass_write(chunk, ChannelPromise::void());
                chunk = next;
            }
            self.pass_write(chunk, promise);
            Ok(())
        })
    }
}
