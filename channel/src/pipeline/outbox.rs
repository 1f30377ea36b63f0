//! What a running handler fires and starts, and the part of that which must wait until it returns.
//!
//! Two things wait. What a duplex handler fires is delivered afterwards, so that the replies find the
//! handler idle. And an operation such as a close is postponed if it would overtake that, or the
//! handler's mail; so is all that the callback starts after it.

use std::mem;

use nioxide_event_loop::Result;
use smallvec::SmallVec;

use super::place::Place;
use super::stage::{FlushIs, StageState, Writes};
use super::{AnyOutlet, ChannelPipeline, Event, Inbound, Notice, Operation};
use crate::cells::Queue;
use crate::handle::Anchor;
use crate::input::Interruptions;
use crate::message::default_size_hint;
use crate::output::ChannelPromise;

pub(super) struct Outbox<'a, Next, Out> {
    pipeline: &'a ChannelPipeline,
    place: &'a Place<Next, Out>,
    delivery: Delivery,
    fired: SmallVec<[Inbound<Next>; 1]>,
    postponed: Queue<Step<Out>>,
    /// The callback that is running has postponed a step, so its later operations must follow that.
    is_postponing: bool,
    /// Always `None` while it is postponing.
    shortcut: Option<Shortcut<'a, Out>>,
}

/// The stage that takes writes, as of a moment when the output was open. Any edit or close since
/// then has counted as an interruption.
struct Shortcut<'a, Out> {
    stage: &'a dyn Writes<Out>,
    as_of: Interruptions,
}

/// When the next stage gets what a handler fires.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Delivery {
    AtOnce,
    OnReturn,
}

enum Step<Out> {
    /// With the bytes it counts toward writability while it waits.
    Write(Out, ChannelPromise, usize),
    Operation(Operation),
    /// What the handler fires later is meant for the pipeline as the edit leaves it.
    Edit {
        edit: Operation,
        fired_before: usize,
    },
}

/// While the handler runs.
impl<'a, Next: 'static, Out: 'static> Outbox<'a, Next, Out> {
    pub(super) fn new(
        pipeline: &'a ChannelPipeline,
        place: &'a Place<Next, Out>,
        delivery: Delivery,
    ) -> Self {
        let (fired, postponed) = (SmallVec::new(), Queue::default());
        Self { pipeline, place, delivery, fired, postponed, is_postponing: false, shortcut: None }
    }

    pub(super) fn pipeline(&self) -> &'a ChannelPipeline {
        self.pipeline
    }

    pub(super) fn place(&self) -> &'a Place<Next, Out> {
        self.place
    }

    #[inline]
    pub(super) fn fire_message(&mut self, message: Next) {
        match self.delivery {
            Delivery::AtOnce => self.place.pass_message(self.pipeline, message),
            Delivery::OnReturn => self.fired.push(Inbound::Message(message)),
        }
    }

    pub(super) fn queue_message(&mut self, message: Next) {
        self.hold_fired();
        self.place.outlet.hold(Inbound::Message(message));
        self.pipeline.notify(Notice::InputWaits);
    }

    pub(super) fn fire(&mut self, event: Event) {
        self.place.base.kept_events.note_fired(&event);
        match self.delivery {
            Delivery::AtOnce => self.place.pass_event_in_order(self.pipeline, event),
            Delivery::OnReturn => self.fired.push(Inbound::Event(event)),
        }
    }

    #[inline(always)]
    pub(super) fn write(&mut self, message: Out, promise: ChannelPromise) {
        if self.is_postponing {
            self.postpone_write(message, promise);
        } else {
            self.place.pass_write(self.pipeline, message, promise);
        }
    }

    /// Spares each `write_and_flush` the way through the link, which leads to `stage` now.
    #[inline]
    pub(super) fn take_shortcut(&mut self, stage: &'a dyn Writes<Out>) {
        if !self.pipeline.lifecycle().is_output_closed() {
            self.shortcut = Some(Shortcut { stage, as_of: self.pipeline.input().interruptions() });
        }
    }

    /// This is kept small, so that a handler that only replies is inlined into its run of frames.
    #[inline(always)]
    pub(super) fn write_and_flush(&mut self, message: Out) -> Result<()> {
        match self.shortcut {
            Some(Shortcut { stage, as_of }) if as_of == self.pipeline.input().interruptions() => {
                self.write_and_flush_to(stage, message);
                Ok(())
            }
            // If it were passed by value, the compiler would copy it for this call ahead of both ways.
            _ => self.write_and_flush_by_link(&mut Some(message)),
        }
    }

    #[inline(never)]
    fn write_and_flush_by_link(&mut self, slot: &mut Option<Out>) -> Result<()> {
        let is_done = !self.is_postponing
            && self.place.writes.is_empty()
            && self.pipeline.hold_lone_reply(slot);
        if is_done { Ok(()) } else { self.write_and_flush_slowly(slot) }
    }

    #[inline(never)]
    fn write_and_flush_slowly(&mut self, slot: &mut Option<Out>) -> Result<()> {
        let Some(message) = slot.take() else { return Ok(()) };
        self.pipeline.check_output_open()?;
        if self.is_postponing {
            self.postpone_write_and_flush(message);
        } else if let Some(stage) = self.place.writes.get() {
            self.write_and_flush_to(&*stage, message);
        } else {
            self.pipeline.output().expect_flush();
            self.pipeline.write_reached_head(message, ChannelPromise::void());
            self.flush_as_expected();
        }
        Ok(())
    }

    #[inline(always)]
    fn write_and_flush_to(&mut self, stage: &dyn Writes<Out>, message: Out) {
        if stage.write_for_flush(self.pipeline, message) == FlushIs::LeftToCaller {
            self.flush_as_expected();
        }
    }

    #[cold]
    fn postpone_write_and_flush(&mut self, message: Out) {
        self.postpone_write(message, ChannelPromise::void());
        self.postpone(Operation::Flush);
    }

    #[inline(never)]
    fn flush_as_expected(&mut self) {
        self.flush();
        self.pipeline.expected_flush_ended();
    }

    #[inline(always)]
    pub(super) fn flush(&mut self) {
        if self.postponed.is_empty() && self.pipeline.flush_may_skip_stages() {
            self.pipeline.flush_reached_head();
        } else {
            self.flush_through_stages();
        }
    }

    #[inline(never)]
    fn flush_through_stages(&mut self) {
        match self.place.base.before.get() {
            _ if self.is_postponing => self.postpone(Operation::Flush),
            Some(stage) => stage.operate(self.pipeline, Operation::Flush),
            None => self.pipeline.flush_reached_head(),
        }
    }

    #[inline(always)]
    pub(super) fn operate(&mut self, operation: Operation) {
        use Operation as O;
        if self.is_postponing || self.would_overtake(&operation) {
            return self.postpone(operation);
        }
        // A handler that takes writes may only be passing the operation on.
        if matches!(operation, O::Close(_) | O::ShutdownOutput(_) | O::Edit(_))
            && !self.place.base.takes_writes
        {
            self.place.let_messages_arrive(self.pipeline);
        }
        self.place.base.pass_operation(self.pipeline, operation);
    }

    /// Whether `operation` would change the fate of something that waits for this handler to
    /// return: its mail, or what it has fired.
    fn would_overtake(&self, operation: &Operation) -> bool {
        use Operation as O;
        let has_waiting = || self.place.base.has_mail.get() || !self.fired.is_empty();
        match operation {
            O::Read | O::Flush | O::Bind(_) | O::Connect(_) | O::Transfer(_) => false,
            // A handler that takes no writes has none waiting for an edit to pass.
            O::Edit(_) => self.place.base.takes_writes && has_waiting(),
            O::ShutdownOutput(_) | O::Close(_) | O::Deregister(_) => has_waiting(),
        }
    }

    #[cold]
    fn postpone(&mut self, operation: Operation) {
        (self.is_postponing, self.shortcut) = (true, None);
        self.postponed.push(match operation {
            edit @ Operation::Edit(_) => Step::Edit { edit, fired_before: self.fired.len() },
            operation => Step::Operation(operation),
        });
    }

    #[cold]
    fn postpone_write(&mut self, message: Out, promise: ChannelPromise) {
        let taker = self.pipeline.chain().entrance(Anchor::Stage(self.place.base.id)).flatten();
        let size_hint = taker.map_or(default_size_hint as _, |stage| stage.ports().size_hint);
        let size = self.pipeline.message_waits(size_hint(&message));
        self.postponed.push(Step::Write(message, promise, size));
    }

    /// The next callback handles mail, which goes ahead of what earlier ones postponed.
    pub(super) fn begin_callback(&mut self) {
        if !mem::take(&mut self.is_postponing) {
            return;
        }
        // What the mail fires precedes an edit, unless it must follow something that does not.
        let mut steps = self.postponed.take_all();
        for step in &mut steps {
            if let Step::Edit { fired_before, .. } = step
                && *fired_before == self.fired.len()
            {
                *fired_before = usize::MAX;
            }
        }
        self.postponed.prepend(steps);
    }
}

/// Once the handler has returned.
impl<Next: 'static, Out: 'static> Outbox<'_, Next, Out> {
    pub(super) fn is_empty(&self) -> bool {
        self.fired.is_empty() && self.postponed.is_empty()
    }

    /// Delivers what was fired, and takes the steps that were postponed. It owns no memory afterwards.
    #[inline(never)]
    pub(super) fn send(&mut self) {
        if self.postponed.is_empty() {
            self.deliver_fired()
        } else {
            self.carry_out()
        }
        debug_assert!(self.is_empty() && !self.fired.spilled());
    }

    #[inline(always)]
    fn deliver_fired(&mut self) {
        let (pipeline, place) = (self.pipeline, self.place);
        let may_go_first = !place.outlet.is_holding() && !place.base.is_pumping();
        if self.fired.len() == 1 {
            // The usual case, which must not touch the heap.
            match self.fired.pop() {
                Some(Inbound::Event(event)) => return place.pass_event_in_order(pipeline, event),
                first if may_go_first => return place.pump(pipeline, first),
                first => self.fired.extend(first),
            }
        }
        self.deliver_several(may_go_first);
    }

    #[inline(never)]
    fn deliver_several(&mut self, may_go_first: bool) {
        let (pipeline, place) = (self.pipeline, self.place);
        let is_last_chance = may_go_first && pipeline.lifecycle().is_closed();
        let leading = self.fired.iter().take_while(|item| !is_message_or_eof(item)).count();
        let has_error = self.fired.iter().any(|it| matches!(it, Inbound::Event(Event::Error(_))));
        self.hold_fired();
        let mut others = mem::take(&mut self.fired).into_iter();
        others.by_ref().take(leading).for_each(|event| place.deliver(pipeline, event));
        if is_last_chance {
            place.pump_regardless(pipeline);
        } else {
            // The first message goes even if the handler paused: its receiver may be who resumes.
            place.pump(pipeline, may_go_first.then(|| place.outlet.take_held()).flatten());
        }
        if has_error {
            // The handler may have arranged for a close as well.
            place.let_messages_arrive(pipeline);
        }
        others.for_each(|event| place.deliver(pipeline, event));
    }

    /// Moves the input among what was fired to the outlet, and keeps the other events.
    pub(super) fn hold_fired(&mut self) {
        if self.fired.is_empty() {
            return;
        }
        let mut input_began = false;
        let mut others = SmallVec::new();
        for item in mem::take(&mut self.fired) {
            let is_input = is_message_or_eof(&item)
                || input_began && matches!(&item, Inbound::Event(it) if it.belongs_to_input());
            input_began |= is_input;
            if is_input { self.place.outlet.hold(item) } else { others.push(item) }
        }
        self.fired = others;
    }

    #[cold]
    fn carry_out(&mut self) {
        let (pipeline, place, steps) = (self.pipeline, self.place, self.postponed.take_all());
        let mut fired_after_edits: Vec<Vec<_>> = Vec::new();
        for step in steps.iter().rev() {
            if let Step::Edit { fired_before, .. } = *step {
                let start = fired_before.min(self.fired.len());
                fired_after_edits.push(self.fired.drain(start..).collect());
            }
        }
        // What was drained may leave an allocation behind, which nothing would free.
        self.fired.shrink_to_fit();
        if !self.fired.is_empty() {
            self.deliver_fired();
            place.let_messages_arrive(pipeline);
        }
        for step in steps {
            match step {
                Step::Operation(operation) => place.base.pass_operation(pipeline, operation),
                Step::Write(message, promise, size) => {
                    pipeline.message_stopped_waiting(size);
                    place.pass_write(pipeline, message, promise);
                }
                Step::Edit { edit, .. } => {
                    self.edit_ahead_of(edit, fired_after_edits.pop().unwrap_or_default());
                }
            }
        }
    }

    /// The messages wait in the outlet, where the edit finds them if it removes this stage.
    fn edit_ahead_of(&mut self, edit: Operation, fired: Vec<Inbound<Next>>) {
        let (pipeline, place) = (self.pipeline, self.place);
        self.fired = fired.into();
        self.hold_fired();
        place.base.pass_operation(pipeline, edit);
        mem::take(&mut self.fired).into_iter().for_each(|event| place.deliver(pipeline, event));
        let has_retired = place.base.state.get() == StageState::Retired;
        match place.base.output_successor().filter(|_| has_retired) {
            Some(successor) => place.outlet.hand_over(pipeline, &successor),
            None => place.pump(pipeline, None),
        }
    }
}

fn is_message_or_eof<T>(item: &Inbound<T>) -> bool {
    matches!(item, Inbound::Message(_) | Inbound::Event(Event::Eof))
}
