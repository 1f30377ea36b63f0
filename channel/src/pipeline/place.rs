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
