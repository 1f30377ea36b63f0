//! A stage as its neighbours see it, with the handler's type erased.

use std::any::Any;
use std::cell::Cell;
use std::rc::{Rc, Weak};

use smallvec::SmallVec;

use super::chain::Listeners;
use super::event::KeptEvents;
use super::frames::Frames;
use super::offload::Offloads;
use super::outlet::Source;
use super::tasks::Tasks;
use super::{AnyOutlet, ChannelPipeline, Event, Exchange, Operation};
use crate::cells::{Link, Rarely};
use crate::handle::StageId;
use crate::message::{MessageType, SizeHint};
use crate::output::ChannelPromise;

/// The stages of a pipeline, from the head to the tail.
pub(crate) type Stages = SmallVec<[Rc<dyn Stage>; 4]>;

pub(crate) trait Stage {
    fn base(&self) -> &StageBase;
    fn ports(&self) -> &'static Ports;
    fn outlet(&self) -> &dyn AnyOutlet;

    fn event(&self, pipeline: &ChannelPipeline, event: Event);
    fn operate(&self, pipeline: &ChannelPipeline, operation: Operation);

    /// Puts itself in `slot`, if that is an `Option<Rc<dyn …>>` of a typed trait it implements.
    fn provide(self: Rc<Self>, slot: &mut dyn Any);
    /// Points its writes at `target`, or at the head.
    fn link_writes(&self, target: Option<&Rc<dyn Stage>>);
    /// Lends the user's handler to `visit`, unless it is running.
    fn visit_handler(&self, pipeline: &ChannelPipeline, visit: &mut dyn FnMut(&mut dyn Any));

    /// Calls `handler_added`, unless that has been done.
    fn start(&self, pipeline: &ChannelPipeline);
    /// Delivers what a pause held back and what a decoder can produce, and says whether there was any.
    fn resume(&self, pipeline: &ChannelPipeline) -> bool;
    /// Whether messages or an EOF wait in it.
    fn holds_input(&self) -> bool;
    /// The memory of the input that waits in it and in the stages after it.
    fn held_bytes_from_here_on(&self) -> usize;
    /// `Idle` if its handler is running.
    fn exchange(&self) -> Exchange;
    /// Hands a decoder's unread bytes to `successor`.
    fn return_unread(&self, pipeline: &ChannelPipeline, successor: &Source);
    /// Drops the input that it has yet to look at, and says whether there was any.
    fn discard_unread(&self) -> bool;
    /// Calls `handler_removed`, now or when the handler returns.
    fn retire(&self, pipeline: &ChannelPipeline);
    /// Drops its links and its mail, which breaks every cycle it is part of.
    fn release(&self, pipeline: &ChannelPipeline);
}

/// A stage that reads messages of type `T`.
pub(crate) trait Reads<T> {
    fn read(&self, pipeline: &ChannelPipeline, message: T);
    /// Reads `frames` until it is interrupted, and returns how many it took. `T` must be `Bytes`.
    fn read_frames(&self, pipeline: &ChannelPipeline, frames: &Frames) -> usize;
}

/// A stage that takes writes of type `T`.
pub(crate) trait Writes<T> {
    fn write(&self, pipeline: &ChannelPipeline, message: T, promise: ChannelPromise);
    /// The first half of a `write_and_flush` to an open output, and if it can the second too.
    fn write_for_flush(&self, pipeline: &ChannelPipeline, message: T) -> FlushIs;
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[must_use]
pub(crate) enum FlushIs {
    Done,
    /// And the output expects it.
    LeftToCaller,
}

/// The typed face of `stage`, where `T` is a trait object such as `dyn Reads<Bytes>`.
pub(crate) fn typed<T: ?Sized + 'static>(stage: &Rc<dyn Stage>) -> Option<Rc<T>> {
    let mut slot: Option<Rc<T>> = None;
    Rc::clone(stage).provide(&mut slot);
    slot
}

/// The types at a stage's four corners. `None` where messages pass it by.
pub(crate) struct Ports {
    pub(crate) handler: MessageType,
    pub(crate) reads: Option<MessageType>,
    pub(crate) passes_on: Option<MessageType>,
    pub(crate) takes: Option<MessageType>,
    pub(crate) writes: Option<MessageType>,
    pub(crate) size_hint: SizeHint,
    pub(crate) is_decoder: bool,
    pub(super) listener: Listeners,
    pub(crate) wants_flush_or_read: bool,
    pub(crate) leaves_bytes_unchanged: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum StageState {
    /// `handler_added` is still to come.
    #[default]
    Fresh,
    Idle,
    /// The handler is on the stack, so what comes for it waits in its mailbox.
    Running,
    /// It has had its last callback, or a panic unwound through it.
    Retired,
}

/// What every stage has, whatever its types.
#[derive(Default)]
pub(crate) struct StageBase {
    pub(crate) id: StageId,
    pub(crate) takes_writes: bool,
    pub(super) state: Cell<StageState>,
    pub(super) has_mail: Cell<bool>,
    /// It was removed while it ran, and retires when it returns.
    pub(super) is_retiring: Cell<bool>,
    is_pumping: Cell<bool>,
    /// Its handler has a [`HandshakeHold`](super::HandshakeHold).
    pub(super) is_handshaking: Cell<bool>,
    /// The bytes of a decoder's frames that a run has cut, and of which the decoder has yet to hear.
    pub(super) consumed: Cell<u32>,
    pub(super) kept_events: KeptEvents,
    pub(super) before: Link<dyn Stage>,
    pub(super) after: Link<dyn Stage>,
    pub(super) rare: Rarely<Rare>,
}

/// What most stages never need.
#[derive(Default)]
pub(super) struct Rare {
    pub(super) name: Option<Rc<str>>,
    /// The pending timers and futures of its handler.
    pub(super) tasks: Tasks,
    /// The channel's blocking work, if this stage has added to it and any is unfinished.
    pub(super) offloads: Weak<Offloads>,
    /// Once it has been removed.
    pub(super) successors: Option<Box<Successors>>,
}

pub(super) struct Successors {
    /// Where a stage leaves the messages it had yet to pass on.
    pub(super) output: Option<Source>,
    /// Where a decoder leaves its unread bytes.
    pub(super) input: Option<Source>,
}

impl StageBase {
    pub(super) fn new(id: StageId, takes_writes: bool) -> Self {
        Self { id, takes_writes, ..Self::default() }
    }

    #[inline]
    pub(super) fn pass_event(&self, pipeline: &ChannelPipeline, event: Event) {
        match self.after.get() {
            Some(stage) => stage.event(pipeline, event),
            None => pipeline.event_reached_tail(event),
        }
    }

    #[inline(always)]
    pub(super) fn pass_operation(&self, pipeline: &ChannelPipeline, operation: Operation) {
        match self.before.get() {
            Some(stage) => stage.operate(pipeline, operation),
            None => pipeline.operation_reached_head(operation),
        }
    }

    /// Runs `deliver`, a loop of deliveries. Called from within one of those, it leaves the work to
    /// the outer call.
    #[inline(always)]
    pub(super) fn pump_with<R: Default>(&self, deliver: impl FnOnce() -> R) -> R {
        if self.is_pumping.replace(true) {
            return R::default();
        }
        let outcome = deliver();
        self.is_pumping.set(false);
        outcome
    }

    pub(super) fn set_pumping(&self, is_pumping: bool) {
        self.is_pumping.set(is_pumping);
    }

    pub(super) fn is_pumping(&self) -> bool {
        self.is_pumping.get()
    }

    pub(super) fn name(&self) -> Option<Rc<str>> {
        self.rare.look(|rare| rare.name.clone())
    }

    pub(super) fn output_successor(&self) -> Option<Source> {
        self.rare.look(|rare| rare.successors.as_ref()?.output.clone())
    }

    pub(super) fn input_successor(&self) -> Option<Source> {
        self.rare.look(|rare| rare.successors.as_ref()?.input.clone())
    }

    pub(super) fn cancel_tasks(&self, pipeline: &ChannelPipeline) {
        if let Some(tasks) = self.rare.look(|rare| Some(std::mem::take(&mut rare.tasks))) {
            tasks.cancel_all(pipeline.executor());
        }
    }

    pub(super) fn release(&self, pipeline: &ChannelPipeline) {
        self.state.set(StageState::Retired);
        self.cancel_tasks(pipeline);
        self.before.set(None);
        self.after.set(None);
        drop(self.rare.take());
    }
}
