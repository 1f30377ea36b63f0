//! Where a stage's messages leave it, and wait if they cannot go on yet.

use std::any::Any;
use std::cell::Cell;
use std::collections::VecDeque;
use std::mem;
use std::rc::Rc;

use super::cells::{Link, Queue};
use super::stage::{Feeder, Reads, Stage, StageState, typed};
use super::{Event, Inbound};
use crate::transport::LocalChannel;

pub(crate) struct Outlet<T> {
    next: Link<dyn Reads<T>>,
    /// Kept by a pause, or handed back by an edit. Nothing that follows may overtake it.
    held: Queue<Inbound<T>>,
    pumping: Cell<bool>,
}

impl<T: 'static> Outlet<T> {
    #[inline(always)]
    pub(crate) fn deliver(&self, channel: &LocalChannel, message: T) {
        match self.next.get() {
            Some(stage) => stage.read(message),
            None => channel.message_reached_tail(message),
        }
    }

    pub(crate) fn hold(&self, item: Inbound<T>) {
        self.held.push(item);
    }

    #[inline]
    pub(crate) fn take_held(&self) -> Option<Inbound<T>> {
        self.held.pop()
    }

    /// Runs `deliver`, a loop of deliveries. Called from within one of those, it leaves the work to
    /// the outer call.
    #[inline(always)]
    pub(crate) fn pump_with<R: Default>(&self, deliver: impl FnOnce() -> R) -> R {
        if self.pumping.replace(true) {
            return R::default();
        }
        let outcome = deliver();
        self.pumping.set(false);
        outcome
    }

    pub(crate) fn is_pumping(&self) -> bool {
        self.pumping.get()
    }
}

impl<T> Default for Outlet<T> {
    fn default() -> Self {
        Self { next: Link::default(), held: Queue::default(), pumping: Cell::new(false) }
    }
}

/// An [`Outlet`] of any type.
pub(crate) trait AnyOutlet {
    /// Points it at `target`, or at the tail.
    fn link(&self, target: Option<&Rc<dyn Stage>>);
    fn is_holding(&self) -> bool;
    fn hold_event(&self, event: Event);
    /// Puts `older`, a `VecDeque<Inbound<T>>`, in front of what it holds.
    fn take_over(&self, older: &mut dyn Any);
    /// Leaves what it holds to `heir`.
    fn bequeath(&self, heir: &Feeder, channel: &LocalChannel);
    /// Drops what it holds, and says whether there was any.
    fn discard(&self) -> bool;
    fn release(&self);
}

impl<T: 'static> AnyOutlet for Outlet<T> {
    fn link(&self, target: Option<&Rc<dyn Stage>>) {
        self.next.set(target.and_then(typed));
    }

    #[inline]
    fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    fn hold_event(&self, event: Event) {
        self.hold(Inbound::Event(event));
    }

    fn take_over(&self, older: &mut dyn Any) {
        let older = older.downcast_mut().expect("an heir is chosen by the type it passes on");
        self.held.prepend(mem::take(older));
    }

    fn bequeath(&self, heir: &Feeder, channel: &LocalChannel) {
        heir.inherit(self.held.take_all(), channel);
    }

    fn discard(&self) -> bool {
        !self.held.take_all().is_empty()
    }

    fn release(&self) {
        self.next.set(None);
        self.held.take_all();
    }
}

impl Feeder {
    /// Takes `items` ahead of what it holds, for delivery as soon as the channel reads on.
    pub(crate) fn inherit<T: 'static>(
        &self,
        mut items: VecDeque<Inbound<T>>,
        channel: &LocalChannel,
    ) {
        if items.is_empty() {
            return;
        }
        channel.resume_soon();
        let Self::Stage(stage) = self else {
            return channel.head().take_over(&mut items);
        };
        stage.outlet().take_over(&mut items);
        if stage.base().state.get() == StageState::Retired {
            // A later edit has removed the heir too.
            stage.retire();
        }
    }
}
