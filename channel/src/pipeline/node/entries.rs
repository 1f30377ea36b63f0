//! The ways into a node, for its neighbours, its tasks and the chain.

use std::any::Any;
use std::rc::Rc;

use super::{Mail, Node, callbacks};

use crate::output::ChannelPromise;
use crate::pipeline::attribution::on_behalf_of;
use crate::pipeline::edit::expel;
use crate::pipeline::frames::Frames;
use crate::pipeline::outlet::Source;
use crate::pipeline::stage::{FlushIs, Ports, Reads, StageBase, StageState, Writes, typed};
use crate::pipeline::tasks::{Calls, Task};
use crate::pipeline::{AnyOutlet, Behaviour, ChannelPipeline, Event, Exchange, Operation, Stage};

impl<B: Behaviour> Reads<B::In> for Node<B> {
    fn read(&self, pipeline: &ChannelPipeline, message: B::In) {
        if !self.is_idle() {
            return self.post(pipeline, Mail::Read(message));
        }
        if B::HAS_SHORTCUTS {
            return self.read_by_shortcut(pipeline, message);
        }
        self.run(
            pipeline,
            #[inline(always)]
            |behaviour, ctx| callbacks::read(behaviour, ctx, message),
        );
        if B::IS_PULLED {
            self.resume(pipeline);
        }
    }

    fn read_frames(&self, pipeline: &ChannelPipeline, frames: &Frames) -> usize {
        let Some(cut) = Frames::cutter::<B::In>() else { return 0 };
        // It is used only while the run is not interrupted, and so cannot be out of date.
        let writes = self.place.writes.get();
        let mut spans = frames.spans().iter();
        while self.is_idle() && spans.len() > 0 && !frames.is_interrupted(pipeline) {
            // The handler stays running from frame to frame, until something waits for it to return.
            self.run(
                pipeline,
                #[inline(always)]
                |behaviour, ctx| {
                    if let Some(stage) = &writes {
                        ctx.outbox().take_shortcut(&**stage);
                    }
                    for span in &mut spans {
                        callbacks::read(behaviour, ctx, cut(frames, span));
                        let has_fired = B::TAKES_WRITES && !ctx.outbox().is_empty();
                        if B::IS_PULLED || has_fired || frames.is_interrupted(pipeline) {
                            break;
                        }
                    }
                },
            );
            if B::IS_PULLED {
                self.resume(pipeline);
            }
        }
        frames.spans().len() - spans.len()
    }
}

impl<B: Behaviour> Writes<B::Write> for Node<B> {
    fn write(&self, pipeline: &ChannelPipeline, message: B::Write, promise: ChannelPromise) {
        if !self.is_idle() {
            return self.post(pipeline, Mail::Write(message, promise, 0));
        }
        if B::IS_CODEC && promise.is_void() {
            self.run_encoder(pipeline, message);
        } else {
            self.run_write(pipeline, message, promise);
        }
    }

    fn write_for_flush(&self, pipeline: &ChannelPipeline, message: B::Write) -> FlushIs {
        if B::HAS_SHORTCUTS {
            return self.write_by_shortcut(pipeline, message);
        }
        if !B::IS_CODEC {
            return self.write_expecting_flush(pipeline, message);
        }
        // While the output is lent, calls on the channel wait in tasks. So no mail can come.
        if self.is_idle()
            && self.place.writes.is_empty()
            && let Some(window) = pipeline.output().window()
        {
            let mut encoder = self.behaviour.borrow_mut();
            return pipeline.end_write_in_window(window.append(
                #[inline(always)]
                move |output| encoder.encode(message, output),
            ));
        }
        self.encode_without_window(pipeline, message)
    }
}

impl<B: Behaviour> Calls<B::Handler, B::Next, B::Out> for Node<B> {
    fn call(&self, pipeline: &ChannelPipeline, task: &mut Task<'_, B::Handler, B::Next, B::Out>) {
        // Tasks start from the loop, so a node that is not idle has retired.
        if self.is_idle() {
            self.run(pipeline, |behaviour, ctx| {
                let outcome = task(behaviour.handler(), ctx);
                callbacks::report(behaviour, ctx, outcome);
            });
        }
    }
}

impl<B: Behaviour> Node<B> {
    /// The memory of the input that waits in it. A handler that is running counts nothing.
    #[inline(always)]
    fn held_bytes(&self) -> usize {
        let own = self.resting_behaviour().map_or(0, |it| it.held_bytes());
        own.saturating_add(self.place.outlet.held_bytes())
    }

    #[cold]
    fn pass_edit(&self, pipeline: &ChannelPipeline, edit: Operation) {
        self.run(pipeline, |behaviour, ctx| callbacks::before_edit(behaviour, ctx, &edit));
        self.place.base.pass_operation(pipeline, edit);
    }

    #[inline(never)]
    fn run_event(&self, pipeline: &ChannelPipeline, event: Event) {
        if !B::READS {
            return self.place.base.pass_event(pipeline, event);
        }
        if !self.is_idle() {
            return self.post(pipeline, Mail::Event(event));
        }
        let Some(event) = self.let_pass(pipeline, event) else { return };
        if !B::WANTS_EVENTS {
            return self.place.pass_event_in_order(pipeline, event);
        }
        let is_eof = matches!(event, Event::Eof);
        self.run(pipeline, |behaviour, ctx| callbacks::event(behaviour, ctx, event));
        if B::IS_PULLED && is_eof {
            self.resume(pipeline);
        }
    }
}

impl<B: Behaviour> Stage for Node<B> {
    fn base(&self) -> &StageBase {
        &self.place.base
    }

    fn ports(&self) -> &'static Ports {
        &B::PORTS
    }

    fn outlet(&self) -> &dyn AnyOutlet {
        &self.place.outlet
    }

    fn event(&self, pipeline: &ChannelPipeline, event: Event) {
        if matches!(event, Event::ReadComplete) && self.lets_read_complete_pass(pipeline) {
            event.discard();
            self.place.base.pass_event(pipeline, Event::ReadComplete);
        } else {
            self.run_event(pipeline, event);
        }
    }

    fn operate(&self, pipeline: &ChannelPipeline, operation: Operation) {
        if B::TAKES_WRITES
            && !B::IS_GATE
            && let Operation::Transfer(transfer) = operation
        {
            transfer.start(pipeline, Some(self.place.base.id));
        } else if B::TAKES_WRITES && !self.is_idle() {
            self.post(pipeline, Mail::Operation(operation));
        } else if !B::WANTS_OPERATIONS {
            self.place.base.pass_operation(pipeline, operation);
        } else if callbacks::is_passed_by::<B>(&operation) {
            self.pass_edit(pipeline, operation);
        } else {
            self.run(pipeline, |behaviour, ctx| callbacks::operate(behaviour, ctx, operation));
        }
    }

    fn provide(self: Rc<Self>, slot: &mut dyn Any) {
        if let Some(slot) = slot.downcast_mut::<Option<Rc<dyn Reads<B::In>>>>() {
            *slot = Some(self);
        } else if let Some(slot) = slot.downcast_mut::<Option<Rc<dyn Writes<B::Write>>>>() {
            *slot = Some(self);
        } else if let Some(slot) =
            slot.downcast_mut::<Option<Rc<dyn Calls<B::Handler, B::Next, B::Out>>>>()
        {
            *slot = Some(self);
        }
    }

    fn link_writes(&self, target: Option<&Rc<dyn Stage>>) {
        self.place.writes.set(target.and_then(typed));
    }

    fn visit_handler(&self, pipeline: &ChannelPipeline, visit: &mut dyn FnMut(&mut dyn Any)) {
        if self.is_idle() {
            // A decoder may frame its input differently afterwards.
            pipeline.input().interrupt();
            self.run(pipeline, |behaviour, _| visit(behaviour.handler()));
        }
    }

    fn start(&self, pipeline: &ChannelPipeline) {
        let base = &self.place.base;
        if base.state.get() != StageState::Fresh {
            return;
        }
        if B::IS_CLOSURE {
            return base.state.set(StageState::Idle);
        }
        let mut outcome = Ok(());
        self.run(pipeline, |behaviour, ctx| outcome = behaviour.added(ctx));
        if let Err(cause) = outcome {
            expel(pipeline, base.id, callbacks::failed_in::<B>("handler_added", cause));
        }
    }

    fn resume(&self, pipeline: &ChannelPipeline) -> bool {
        let deliver_all = || {
            let mut delivered = false;
            while pipeline.may_deliver() {
                match self.deliver_frames(pipeline) {
                    0 if self.deliver_next(pipeline) => pipeline.count_deliveries(1),
                    0 => break,
                    count => pipeline.count_deliveries(count),
                }
                delivered = true;
            }
            delivered
        };
        let delivered = self.place.base.pump_with(
            #[inline(always)]
            || on_behalf_of(pipeline, const { &B::NAME }, deliver_all),
        );
        if B::IS_PULLED && self.held_bytes() > 0 {
            pipeline.input().note_undecoded();
        }
        delivered
    }

    fn holds_input(&self) -> bool {
        self.place.outlet.is_holding()
            || self.resting_behaviour().is_some_and(|it| it.holds_input())
    }

    fn held_bytes_from_here_on(&self) -> usize {
        let later = self.place.base.after.get().map_or(0, |it| it.held_bytes_from_here_on());
        later.saturating_add(self.held_bytes())
    }

    fn exchange(&self) -> Exchange {
        self.resting_behaviour().map_or(Exchange::Idle, |it| it.exchange())
    }

    fn return_unread(&self, pipeline: &ChannelPipeline, successor: &Source) {
        if let Some(unread) = self.resting_behaviour().map(|mut it| it.take_unread()) {
            successor.take_over(pipeline, unread);
        }
    }

    fn discard_unread(&self) -> bool {
        let mut mail = self.mailbox.take_all();
        let waiting = mail.len();
        mail.retain(|it| !matches!(it, Mail::Read(_)));
        let had_mail = mail.len() < waiting;
        self.place.base.has_mail.set(!mail.is_empty());
        self.mailbox.prepend(mail);
        had_mail | self.resting_behaviour().is_some_and(|mut it| it.discard_held_input())
    }

    fn retire(&self, pipeline: &ChannelPipeline) {
        let base = &self.place.base;
        base.is_retiring.set(true);
        match base.state.get() {
            StageState::Fresh => base.state.set(StageState::Retired),
            StageState::Idle if B::IS_CLOSURE && !self.holds_input() && !base.rare.is_made() => {
                base.state.set(StageState::Retired);
            }
            StageState::Idle => self.run_mail(pipeline),
            StageState::Running => {}
            StageState::Retired => self.hand_over(pipeline),
        }
    }

    fn release(&self, pipeline: &ChannelPipeline) {
        self.place.base.release(pipeline);
        self.place.outlet.release();
        self.place.writes.set(None);
        while let Some(mail) = self.take_mail(pipeline) {
            if let Mail::Write(_, promise, _) = mail {
                promise.complete(Err(pipeline.handle().closed_error()));
            }
        }
    }
}
