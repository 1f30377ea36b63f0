//! Where a stage's messages leave it, and wait if they cannot go on yet.

use std::any::Any;

use std::collections::VecDeque;
use std::mem;
use std::rc::Rc;

use super::frames::Frames;
use super::stage::{Reads, StageState, typed};
use super::{ChannelPipeline, Event, Inbound, Notice, Stage};
use crate::cells::{Link, Queue};
use crate::message::{MessageType, default_size_hint};

pub(crate) struct Outlet<T> {
    next: Link<dyn Reads<T>>,
    /// Kept by a pause, or handed back by an edit. Nothing that follows may overtake it.
    held: Queue<Inbound<T>>,
}

impl<T: 'static> Outlet<T> {
    #[inline(always)]
    pub(crate) fn deliver(&self, pipeline: &ChannelPipeline, message: T) {
        match self.next.get() {
            Some(stage) => stage.read(pipeline, message),
            None => pipeline.message_reached_tail(message),
        }
    }

    /// Returns how many the next stage has taken.
    #[inline]
    pub(super) fn deliver_frames(&self, pipeline: &ChannelPipeline, frames: &Frames) -> usize {
        self.next.get().map_or(0, |stage| stage.read_frames(pipeline, frames))
    }

    pub(crate) fn hold(&self, item: Inbound<T>) {
        self.held.push(item);
    }

    pub(super) fn take_held(&self) -> Option<Inbound<T>> {
        self.held.pop()
    }
}

impl<T> Default for Outlet<T> {
    fn default() -> Self {
        Self { next: Link::default(), held: Queue::default() }
    }
}

/// An [`Outlet`] of any type.
pub(crate) trait AnyOutlet {
    fn message_type(&self) -> MessageType;
    /// Points it at `target`, or at the tail.
    fn link(&self, target: Option<&Rc<dyn Stage>>);
    fn is_holding(&self) -> bool;
    fn held_bytes(&self) -> usize;
    fn hold_event(&self, event: Event);
    /// Delivers the oldest of what it holds. An event is returned instead, for the caller to fire.
    fn deliver_oldest(&self, pipeline: &ChannelPipeline) -> Option<Event>;
    /// Puts `older`, a `VecDeque<Inbound<T>>`, in front of what it holds.
    fn prepend(&self, older: &mut dyn Any);
    /// Gives what it holds to `successor`.
    fn hand_over(&self, pipeline: &ChannelPipeline, successor: &Source);
    /// Drops what it holds, and says whether there was any.
    fn discard(&self) -> bool;
    fn release(&self);
}

impl<T: 'static> AnyOutlet for Outlet<T> {
    fn message_type(&self) -> MessageType {
        MessageType::of::<T>()
    }

    fn link(&self, target: Option<&Rc<dyn Stage>>) {
        self.next.set(target.and_then(typed));
    }

    fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    fn held_bytes(&self) -> usize {
        self.held.sum(|item| match item {
            Inbound::Message(message) => size_of_val(item) + default_size_hint(message),
            Inbound::Event(_) => size_of_val(item),
        })
    }

    fn hold_event(&self, event: Event) {
        self.hold(Inbound::Event(event));
    }

    fn deliver_oldest(&self, pipeline: &ChannelPipeline) -> Option<Event> {
        match self.take_held()? {
            Inbound::Message(message) => self.deliver(pipeline, message),
            Inbound::Event(event) => return Some(event),
        }
        None
    }

    fn prepend(&self, older: &mut dyn Any) {
        let older = older.downcast_mut().expect("a successor is chosen by the type it passes on");
        self.held.prepend(mem::take(older));
    }

    fn hand_over(&self, pipeline: &ChannelPipeline, successor: &Source) {
        successor.take_over(pipeline, self.held.take_all());
    }

    fn discard(&self) -> bool {
        self.is_holding() && !self.held.take_all().is_empty()
    }

    fn release(&self) {
        self.next.set(None);
        self.discard();
    }
}

/// Whose outlet feeds some point of the pipeline.
#[derive(Clone)]
pub(crate) enum Source {
    Head,
    Stage(Rc<dyn Stage>),
}

impl Source {
    /// Takes `items` ahead of what it holds, for delivery as soon as the channel reads on.
    pub(super) fn take_over<T: 'static>(
        &self,
        pipeline: &ChannelPipeline,
        mut items: VecDeque<Inbound<T>>,
    ) {
        if items.is_empty() {
            return;
        }
        pipeline.notify(Notice::InputWaits);
        let Self::Stage(stage) = self else {
            return pipeline.head().outlet().prepend(&mut items);
        };
        stage.outlet().prepend(&mut items);
        if stage.base().state.get() == StageState::Retired {
            // A later edit has removed this stage too, so it hands them to its own successor.
            stage.retire(pipeline);
        }
    }
}
