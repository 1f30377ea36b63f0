//! Runs a handler without ever re-entering it.
//!
//! A call to an idle node is direct. While its handler runs, whatever comes for it waits in the
//! mailbox, and is handled before the node turns idle again. Only then does the node deliver what
//! a two-way handler fired, so the replies find it idle.

mod callbacks;

mod entries;

use std::cell::{RefCell, RefMut};
use std::mem::{self, ManuallyDrop};
use std::ops::ControlFlow;
use std::rc::Rc;

use bytes::Bytes;
use nioxide_event_loop::{Error, ErrorKind};

use super::attribution::on_behalf_of;
use super::frames::Frames;
use super::offload::Offloads;
use super::outbox::{Delivery, Outbox};
use super::place::Place;
use super::stage::{FlushIs, Reads, StageBase, StageState, Writes};
use super::tasks::Purpose;
use super::{
    AnyOutlet, Behaviour, ChannelPipeline, ContextOf, Event, HandlerContext, Notice, Operation,
    Stage,
};
use crate::cells::Queue;
use crate::handle::StageId;
use crate::message::is_same;
use crate::output::ChannelPromise;

pub(crate) struct Node<B: Behaviour> {
    place: Place<B::Next, B::Out>,
    /// Borrowed through [`behaviour`](Self::behaviour), except by an encoder, which sees no input.
    behaviour: RefCell<B>,
    mailbox: Queue<Mail<B>>,
}

/// What has come for a node that is not idle.
enum Mail<B: Behaviour> {
    Read(B::In),
    Event(Event),
    /// With the bytes it counts toward writability while it waits.
    Write(B::Write, ChannelPromise, usize),
    Operation(Operation),
}

/// Running the handler.
impl<B: Behaviour> Node<B> {
    pub(crate) fn stage(pipeline: &ChannelPipeline, behaviour: B) -> Rc<dyn Stage> {
        let (behaviour, mailbox) = (RefCell::new(behaviour), Queue::default());
        let id = StageId(pipeline.chain().new_number());
        let base = StageBase::new(id, B::TAKES_WRITES);
        Rc::new(Self { place: Place::new(base), behaviour, mailbox })
    }

    fn is_idle(&self) -> bool {
        self.place.base.state.get() == StageState::Idle
    }

    /// A decoder is not borrowed during a run of its frames. It learns here how far the run has got, so
    /// whoever asks it gets the truth.
    #[inline(always)]
    fn behaviour(&self) -> RefMut<'_, B> {
        let (mut behaviour, consumed) = (self.behaviour.borrow_mut(), &self.place.base.consumed);
        if B::IS_PULLED && consumed.get() > 0 {
            behaviour.skip_input(consumed.take() as usize);
        }
        behaviour
    }

    /// `None` while it runs.
    #[inline]
    fn resting_behaviour(&self) -> Option<RefMut<'_, B>> {
        drop(self.behaviour.try_borrow_mut().ok()?);
        Some(self.behaviour())
    }

    /// Gives `event` back, unless it has to wait for the results of this handler's offloaded work.
    fn let_pass(&self, pipeline: &ChannelPipeline, event: Event) -> Option<Event> {
        if event.ends_input() {
            Offloads::hold(pipeline, &self.place.base, event)
        } else {
            Some(event)
        }
    }

    /// Runs `call` on the handler, then the mail that came meanwhile, and then its outbox.
    #[inline(always)]
    fn run<'a>(
        &'a self,
        pipeline: &'a ChannelPipeline,
        call: impl FnOnce(&mut B, &mut ContextOf<'a, B>),
    ) {
        if B::IS_CODEC {
            return self.run_unattributed(pipeline, call);
        }
        on_behalf_of(
            pipeline,
            const { &B::NAME },
            #[inline(always)]
            || self.run_unattributed(pipeline, call),
        );
    }

    #[inline(always)]
    fn run_unattributed<'a>(
        &'a self,
        pipeline: &'a ChannelPipeline,
        call: impl FnOnce(&mut B, &mut ContextOf<'a, B>),
    ) {
        let mut ctx = self.begin_run(pipeline);
        call(&mut self.behaviour(), &mut ctx);
        if !self.try_end_run() {
            self.end_run_slowly(&mut ctx);
        }
        if !ctx.outbox().is_empty() {
            ctx.outbox().send();
        }
        // It owns nothing now, and its destructor would be a call per callback.
        mem::forget(ctx);
    }

    /// The usual write to an encoder, in which the compiler can drop the promise and the context.
    #[inline(always)]
    fn run_encoder(&self, pipeline: &ChannelPipeline, message: B::Write) {
        let mut ctx = ManuallyDrop::new(self.begin_run(pipeline));
        let promise = ChannelPromise::void();
        callbacks::write(&mut *self.behaviour.borrow_mut(), &mut ctx, message, promise);
        debug_assert!(ctx.outbox().is_empty());
        self.end_codec_run(pipeline);
    }

    /// At the head, only the first reply of a burst comes here, and the compiler must know that.
    #[cold]
    fn encode_without_window(&self, pipeline: &ChannelPipeline, message: B::Write) -> FlushIs {
        if self.is_idle() && self.place.writes.is_empty() && pipeline.open_window().is_some() {
            self.write_for_flush(pipeline, message)
        } else {
            self.write_expecting_flush(pipeline, message)
        }
    }

    #[inline(always)]
    fn write_expecting_flush(&self, pipeline: &ChannelPipeline, message: B::Write) -> FlushIs {
        pipeline.output().expect_flush();
        self.write(pipeline, message, ChannelPromise::void());
        FlushIs::LeftToCaller
    }

    #[inline(never)]
    fn run_write(&self, pipeline: &ChannelPipeline, message: B::Write, promise: ChannelPromise) {
        self.run(pipeline, |behaviour, ctx| callbacks::write(behaviour, ctx, message, promise));
    }

    #[inline]
    fn begin_run<'a>(&'a self, pipeline: &'a ChannelPipeline) -> ContextOf<'a, B> {
        self.place.base.state.set(StageState::Running);
        let is_duplex = B::READS && B::TAKES_WRITES;
        let delivery = if is_duplex { Delivery::OnReturn } else { Delivery::AtOnce };
        HandlerContext::new(Outbox::new(pipeline, &self.place, delivery))
    }

    /// Turns idle, unless mail has come or the stage was removed meanwhile.
    #[inline]
    fn try_end_run(&self) -> bool {
        let base = &self.place.base;
        let is_done = !base.has_mail.get() && !base.is_retiring.get();
        if is_done {
            base.state.set(StageState::Idle);
        }
        is_done
    }

    /// A codec needs a context only if something came for it meanwhile.
    #[inline]
    fn end_codec_run(&self, pipeline: &ChannelPipeline) {
        if !self.try_end_run() {
            self.run_mail(pipeline);
        }
    }

    /// Handles the mail, and retires if the stage was removed.
    #[cold]
    fn run_mail(&self, pipeline: &ChannelPipeline) {
        self.run(pipeline, |_, _| {});
    }

    #[cold]
    fn end_run_slowly(&self, ctx: &mut ContextOf<B>) {
        let (pipeline, base) = (ctx.channel_pipeline(), &self.place.base);
        let mut behaviour = self.behaviour();
        self.read_mail(&mut behaviour, ctx);
        if !base.is_retiring.get() {
            return base.state.set(StageState::Idle);
        }
        let outcome = behaviour.removed(ctx);
        if pipeline.handle().is_active() {
            base.kept_events.iter().for_each(|event| ctx.fire(event));
        }
        base.state.set(StageState::Retired);
        base.cancel_tasks(pipeline);
        drop(behaviour);
        ctx.outbox().hold_fired();
        self.hand_over(pipeline);
        while let Some(mail) = self.take_mail(pipeline) {
            self.bypass(pipeline, mail);
        }
        if let Err(cause) = outcome {
            pipeline.fire(Event::Error(callbacks::failed_in::<B>("handler_removed", cause)));
        }
    }

    /// Delivers a run of the frames that a decoder finds in its input, and returns how many.
    #[inline(always)]
    fn deliver_frames(&self, pipeline: &ChannelPipeline) -> usize {
        let (base, outlet) = (&self.place.base, &self.place.outlet);
        if !B::IS_PULLED || !is_same::<B::Next, Bytes>() || outlet.is_holding() || !self.is_idle() {
            return 0;
        }
        let behaviour = self.behaviour();
        if !behaviour.has_unseen_input() {
            return 0;
        }
        let mut frames = Frames::new(pipeline, &base.consumed);
        base.state.set(StageState::Running);
        behaviour.find_frames(&mut frames, pipeline.input().messages_left_in_turn());
        drop(behaviour);
        self.end_codec_run(pipeline);
        if frames.spans().is_empty() { 0 } else { outlet.deliver_frames(pipeline, &frames) }
    }

    /// Delivers the oldest of what is held, or else what a decoder can make of its input.
    #[inline(always)]
    fn deliver_next(&self, pipeline: &ChannelPipeline) -> bool {
        let base = &self.place.base;
        if self.place.outlet.is_holding() || !B::IS_PULLED {
            return self.place.deliver_held(pipeline);
        }
        if !self.is_idle() {
            return false;
        }
        base.state.set(StageState::Running);
        let mut event = None;
        let message = self.behaviour().pull(pipeline, &mut event);
        self.end_codec_run(pipeline);
        // Not one value for `Place::deliver`, since packing a frame into it costs two more copies.
        if let Some(message) = message {
            self.place.outlet.deliver(pipeline, message);
        } else if let Some(event) = event {
            base.pass_event(pipeline, event);
        } else {
            return false;
        }
        true
    }

    /// Gives the messages and the unread bytes of a retired stage to its successors.
    fn hand_over(&self, pipeline: &ChannelPipeline) {
        match self.place.base.output_successor() {
            Some(successor) => self.place.outlet.hand_over(pipeline, &successor),
            None => self.place.pump_regardless(pipeline),
        }
        if let Some(successor) = self.place.base.input_successor() {
            self.return_unread(pipeline, &successor);
        }
    }
}

/// The shortcuts of a decoder or a duplex handler, which need no context.
impl<B: Behaviour> Node<B> {
    #[inline(always)]
    fn read_by_shortcut(&self, pipeline: &ChannelPipeline, message: B::In) {
        let (place, base) = (&self.place, &self.place.base);
        if place.outlet.is_holding() || base.is_pumping() {
            return self.run_read(pipeline, message);
        }
        base.state.set(StageState::Running);
        let outcome = self.behaviour.borrow_mut().shortcut_read(message);
        match outcome {
            ControlFlow::Break(next) if self.try_end_run() => place.pump_after(pipeline, next),
            ControlFlow::Break(next) => self.fire_ahead_of_mail(pipeline, next),
            ControlFlow::Continue(message) => self.run_read(pipeline, message),
        }
    }

    #[inline(never)]
    fn run_read(&self, pipeline: &ChannelPipeline, message: B::In) {
        self.run(pipeline, |behaviour, ctx| callbacks::read(behaviour, ctx, message));
    }

    /// The handler has called its channel through a handle.
    #[cold]
    fn fire_ahead_of_mail(&self, pipeline: &ChannelPipeline, message: B::Next) {
        self.run(pipeline, |_, ctx| ctx.fire_channel_read(message));
    }

    /// Whether the end of a burst can go on with no callback.
    #[inline(always)]
    fn lets_read_complete_pass(&self, pipeline: &ChannelPipeline) -> bool {
        if !B::WANTS_EVENTS {
            return self.is_idle();
        }
        if !(B::IS_PULLED || B::HAS_SHORTCUTS) || !self.is_idle() {
            return false;
        }
        self.place.base.state.set(StageState::Running);
        let may_pass = self.behaviour.borrow_mut().shortcut_read_complete(pipeline);
        self.end_codec_run(pipeline);
        may_pass
    }

    /// While the output is lent, calls on the channel wait in tasks. So no mail can come.
    #[inline(always)]
    fn write_by_shortcut(&self, pipeline: &ChannelPipeline, mut message: B::Write) -> FlushIs {
        let output = pipeline.output();
        if self.is_idle()
            && self.place.writes.is_empty()
            && let Some(window) = output.window().or_else(|| pipeline.open_window())
            && let Some(pending) = window.try_append(
                #[inline(always)]
                |output| self.behaviour.borrow_mut().shortcut_write(&mut message, output),
            )
        {
            return pipeline.end_write_in_window(Ok(pending));
        }
        self.write_expecting_flush(pipeline, message)
    }
}

/// Its mail.
impl<B: Behaviour> Node<B> {
    /// Takes what comes for a node that is not idle.
    #[cold]
    fn post(&self, pipeline: &ChannelPipeline, mut mail: Mail<B>) {
        self.start(pipeline);
        match self.place.base.state.get() {
            StageState::Fresh | StageState::Idle => match mail {
                Mail::Read(message) => self.read(pipeline, message),
                Mail::Event(event) => self.event(pipeline, event),
                Mail::Write(message, promise, _) => self.write(pipeline, message, promise),
                Mail::Operation(operation) => self.operate(pipeline, operation),
            },
            StageState::Running => {
                if let Mail::Write(message, _, size) = &mut mail {
                    *size = pipeline.message_waits(B::size_hint(message));
                }
                self.mailbox.push(mail);
                self.place.base.has_mail.set(true);
                pipeline.input().interrupt();
            }
            StageState::Retired => self.bypass(pipeline, mail),
        }
    }

    fn read_mail(&self, behaviour: &mut B, ctx: &mut ContextOf<B>) {
        let pipeline = ctx.channel_pipeline();
        while let Some(mail) = self.take_mail(pipeline) {
            ctx.set_purpose(Purpose::Background);
            ctx.outbox().begin_callback();
            if B::IS_PULLED && matches!(mail, Mail::Read(_) | Mail::Event(Event::Eof)) {
                pipeline.notify(Notice::InputWaits);
            }
            match mail {
                Mail::Read(message) => callbacks::read(behaviour, ctx, message),
                Mail::Event(event) => {
                    if let Some(event) = self.let_pass(pipeline, event) {
                        callbacks::event(behaviour, ctx, event);
                    }
                }
                Mail::Write(message, promise, _) => {
                    callbacks::write(behaviour, ctx, message, promise);
                }
                Mail::Operation(operation) => callbacks::operate(behaviour, ctx, operation),
            }
        }
    }

    fn take_mail(&self, pipeline: &ChannelPipeline) -> Option<Mail<B>> {
        let mail = self.mailbox.pop()?;
        self.place.base.has_mail.set(!self.mailbox.is_empty());
        if let Mail::Write(_, _, size) = mail {
            pipeline.message_stopped_waiting(size);
        }
        Some(mail)
    }

    /// Passes on what reaches a retired node through the links of another.
    fn bypass(&self, pipeline: &ChannelPipeline, mail: Mail<B>) {
        let base = &self.place.base;
        let gone = || {
            let name = B::PORTS.handler.name();
            Error::new(ErrorKind::Pipeline, format!("a message came for {name}, which was removed"))
        };
        match mail {
            Mail::Event(event) => base.pass_event(pipeline, event),
            Mail::Operation(operation) => base.pass_operation(pipeline, operation),
            Mail::Read(_) if pipeline.lifecycle().is_closed() => {}
            Mail::Read(_) => base.pass_event(pipeline, Event::Error(gone())),
            Mail::Write(_, promise, _) => pipeline.fail(promise, gone()),
        }
    }
}
