//! A stage's typed connections to its neighbours.

use super::cells::Link;
use super::stage::{StageBase, Writes};
use super::{AnyOutlet, ChannelPromise, Event, Inbound, Outlet};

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

    #[inline]
    pub(crate) fn pass_write(&self, message: Out, promise: ChannelPromise) {
        match self.writes.get() {
            Some(stage) => stage.write(message, promise),
            None => self.base.channel.write(message, promise),
        }
    }

    /// Delivers `first`, then what is held, then what `pull` yields, until the channel pauses.
    #[inline]
    pub(crate) fn pump(
        &self,
        mut first: Option<Inbound<Next>>,
        mut pull: impl FnMut() -> Option<Inbound<Next>>,
    ) -> bool {
        let channel = &*self.base.channel;
        let mut rest = || channel.may_deliver().then(|| self.outlet.take_held().or_else(&mut pull));
        self.outlet.pump(channel, || first.take().or_else(|| rest()?), |e| self.base.pass_event(e))
    }

    /// Delivers what is held in spite of a pause, for a stage that has nobody to leave it to.
    pub(crate) fn pump_regardless(&self) {
        let channel = &*self.base.channel;
        self.outlet.pump(channel, || self.outlet.take_held(), |event| self.base.pass_event(event));
    }
}
