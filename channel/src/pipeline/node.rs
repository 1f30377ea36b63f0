//! Runs a handler without ever re-entering it.
//!
//! A call to an idle node is direct. While its handler runs, whatever comes for it waits in the
//! mailbox, and is handled before the node turns idle again. Only then does the node deliver what
//! a two-way handler fired, so the replies find it idle.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use nioxide_event_loop::{Error, ErrorKind, Result};

use super::behaviour::{Behaviour, ContextOf};
use super::cells::Queue;
use super::place::Place;
use super::stage::{Feeder, Ports, Reads, Stage, StageBase, StageState, Writes, typed};
use super::tasks::{Calls, Task};
use super::{AnyOutlet, ChannelPromise, Event, HandlerContext, Operation};
use crate::transport::LocalChannel;

pub(crate) struct Node<B: Behaviour> {
    place: Place<B::Next, B::Out>,
    behaviour: RefCell<B>,
    mailbox: Queue<Mail<B>>,
}

enum Mail<B: Behaviour> {
    Read(B::In),
    Event(Event),
    /// With the bytes it counts toward writability while it waits.
    Write(B::Write, ChannelPromise, usize),
    Operation(Operation),
}

impl<B: Behaviour> Node<B> {
    pub(crate) fn stage(channel: &Rc<LocalChannel>, behaviour: B) -> Rc<dyn Stage> {
        let (behaviour, mailbox) = (RefCell::new(behaviour), Queue::default());
        let place = Place::new(StageBase::new(channel, B::TAKES_WRITES));
        Rc::new(Self { place, behaviour, mailbox })
    }

    #[inline]
    fn is_idle(&self) -> bool {
        self.place.base.state.get() == StageState::Idle
    }

    /// One stay of the handler on the stack: `call`, and then its mail.
    #[inline(always)]
    fn run(&self, call: impl FnOnce(&mut B, &mut ContextOf<B>)) {
        if B::IS_ATTRIBUTED {
            self.place.base.channel.on_behalf_of(
                const { &B::NAME },
                #[inline(always)]
                || self.run_unattributed(call),
            );
        } else {
            self.run_unattributed(call);
        }
    }

    #[inline(always)]
    fn run_unattributed(&self, call: impl FnOnce(&mut B, &mut ContextOf<B>)) {
        let base = &self.place.base;
        base.state.set(StageState::Running);
        let mut ctx = HandlerContext::new(&self.place, B::READS && B::TAKES_WRITES);
        call(&mut self.behaviour.borrow_mut(), &mut ctx);
        if base.has_mail.get() || base.retiring.get() {
            self.finish_slowly(&mut ctx);
        } else {
            base.state.set(StageState::Idle);
        }
        ctx.finish();
    }

    #[cold]
    fn finish_slowly(&self, ctx: &mut ContextOf<B>) {
        let base = &self.place.base;
        let mut behaviour = self.behaviour.borrow_mut();
        self.read_mail(&mut behaviour, ctx);
        if !base.retiring.get() {
            return base.state.set(StageState::Idle);
        }
        let outcome = behaviour.removed(ctx);
        base.state.set(StageState::Retired);
        base.cancel_tasks();
        drop(behaviour);
        ctx.hold_fired();
        self.leave_to_heirs();
        while let Some(mail) = self.take_mail() {
            self.bypass(mail);
        }
        if let Err(cause) = outcome {
            base.channel.fire(Event::Error(self.lifetime_error("handler_removed", cause)));
        }
    }

    fn read_mail(&self, behaviour: &mut B, ctx: &mut ContextOf<B>) {
        while let Some(mail) = self.take_mail() {
            ctx.begin_callback();
            if B::IS_PULLED && matches!(mail, Mail::Read(_) | Mail::Event(Event::Eof)) {
                ctx.local_channel().resume_soon();
            }
            match mail {
                Mail::Read(message) => Self::on_read(behaviour, ctx, message),
                Mail::Event(event) => {
                    if let Some(event) = self.place.base.unless_behind_offloads(event) {
                        Self::on_event(behaviour, ctx, event);
                    }
                }
                Mail::Write(message, promise, _) => {
                    Self::on_write(behaviour, ctx, message, promise);
                }
                Mail::Operation(operation) => Self::on_operation(behaviour, ctx, operation),
            }
        }
    }

    fn take_mail(&self) -> Option<Mail<B>> {
        let mail = self.mailbox.pop()?;
        self.place.base.has_mail.set(!self.mailbox.is_empty());
        if let Mail::Write(_, _, size) = mail {
            self.place.base.channel.message_stopped_waiting(size);
        }
        Some(mail)
    }

    /// Takes what comes for a node that is not idle.
    #[cold]
    fn receive_slowly(&self, mail: Mail<B>) {
        let base = &self.place.base;
        match (base.state.get(), mail) {
            (StageState::Fresh, mail) => {
                self.start();
                self.receive_slowly(mail);
            }
            (StageState::Idle, Mail::Read(message)) => self.read(message),
            (StageState::Idle, Mail::Event(event)) => self.event(event),
            (StageState::Idle, Mail::Write(message, promise, _)) => self.write(message, promise),
            (StageState::Idle, Mail::Operation(operation)) => self.operate(operation),
            (StageState::Running, mut mail) => {
                if let Mail::Write(message, _, size) = &mut mail {
                    *size = base.channel.message_waits(B::size_hint(message));
                }
                self.mailbox.push(mail);
                base.has_mail.set(true);
            }
            (StageState::Retired, mail) => self.bypass(mail),
        }
    }

    /// Passes on what reaches a retired node through the links of another.
    fn bypass(&self, mail: Mail<B>) {
        let base = &self.place.base;
        let gone = || {
            let name = B::PORTS.handler.name();
            Error::new(ErrorKind::Pipeline, format!("a message came for {name}, which was removed"))
        };
        match mail {
            Mail::Event(event) => base.pass_event(event),
            Mail::Operation(operation) => base.pass_operation(operation),
            Mail::Read(_) if base.channel.lifecycle().is_closed() => {}
            Mail::Read(_) => base.pass_event(Event::Error(gone())),
            Mail::Write(_, promise, _) => base.channel.fail(promise, gone()),
        }
    }

    #[inline(always)]
    fn on_read(behaviour: &mut B, ctx: &mut ContextOf<B>, message: B::In) {
        let outcome = behaviour.read(ctx, message);
        Self::report(behaviour, ctx, outcome);
    }

    #[inline]
    fn on_event(behaviour: &mut B, ctx: &mut ContextOf<B>, event: Event) {
        if let Event::Error(error) = event {
            return Self::on_error(behaviour, ctx, error);
        }
        let outcome = behaviour.event(ctx, event);
        Self::report(behaviour, ctx, outcome);
    }

    #[inline]
    fn report(behaviour: &mut B, ctx: &mut ContextOf<B>, outcome: Result<()>) {
        if let Err(error) = outcome {
            Self::on_error(behaviour, ctx, error);
        }
    }

    #[cold]
    fn on_error(behaviour: &mut B, ctx: &mut ContextOf<B>, error: Error) {
        if let Err(error) = behaviour.event(ctx, Event::Error(error)) {
            ctx.local_channel().event_reached_tail(Event::Error(error));
        }
    }

    #[inline(always)]
    fn on_write(
        behaviour: &mut B,
        ctx: &mut ContextOf<B>,
        message: B::Write,
        promise: ChannelPromise,
    ) {
        if promise.is_cancelled() {
            return;
        }
        let spare = promise.share();
        if let Err(error) = behaviour.write(ctx, message, promise) {
            ctx.local_channel().fail(spare, error);
        }
    }

    #[inline]
    fn is_passed_by(operation: &Operation) -> bool {
        matches!(operation, Operation::Edit(_)) && !B::IS_GATE
    }

    #[inline]
    fn on_operation(behaviour: &mut B, ctx: &mut ContextOf<B>, operation: Operation) {
        if Self::is_passed_by(&operation) {
            return ctx.place().base.pass_operation(operation);
        }
        let spare = operation.promise().map(ChannelPromise::share);
        if spare.as_ref().is_some_and(ChannelPromise::is_cancelled) {
            return;
        }
        let is_close = matches!(operation, Operation::Close(_));
        let Err(error) = behaviour.operate(ctx, operation) else { return };
        match spare {
            None => Self::on_error(behaviour, ctx, error),
            // Nobody is waiting who could try again, so the channel would stay open for ever.
            Some(promise) if is_close && promise.is_void() => {
                ctx.local_channel().fail(promise, error);
                ctx.close();
            }
            Some(promise) => ctx.local_channel().fail(promise, error),
        }
    }

    /// Delivers what is held, and then what a decoder can make of its input.
    fn pump(&self) -> bool {
        let channel = &*self.place.base.channel;
        let deliver_all = || {
            let mut delivered = false;
            while channel.may_deliver() && self.deliver_next() {
                delivered = true;
            }
            delivered
        };
        self.place.outlet.pump_with(|| channel.on_behalf_of(const { &B::NAME }, deliver_all))
    }

    #[inline(always)]
    fn deliver_next(&self) -> bool {
        let base = &self.place.base;
        if self.place.outlet.is_holding() || !B::IS_PULLED {
            return self.place.deliver_held();
        }
        if !self.is_idle() {
            return false;
        }
        // A decoder gets no context, so one is made only if something came for it meanwhile.
        base.state.set(StageState::Running);
        let pulled = self.behaviour.borrow_mut().pull(base);
        if base.has_mail.get() || base.retiring.get() {
            self.finish_interrupted_pull();
        } else {
            base.state.set(StageState::Idle);
        }
        pulled.map(|item| self.place.deliver(item)).is_some()
    }

    #[cold]
    fn finish_interrupted_pull(&self) {
        self.run(|_, _| {});
    }

    fn leave_to_heirs(&self) {
        let base = &self.place.base;
        match base.peek_rare(|rare| rare.output_heir.clone()) {
            Some(heir) => self.place.outlet.bequeath(&heir, &base.channel),
            None => self.place.pump_regardless(),
        }
        if let Some(heir) = base.peek_rare(|rare| rare.input_heir.clone()) {
            self.return_unread(&heir);
        }
    }

    fn lifetime_error(&self, callback: &str, cause: Error) -> Error {
        let name = B::PORTS.handler.name();
        Error::with_source(ErrorKind::Pipeline, format!("{name} failed in {callback}"), cause)
    }
}

impl<B: Behaviour> Reads<B::In> for Node<B> {
    fn read(&self, message: B::In) {
        if !self.is_idle() {
            return self.receive_slowly(Mail::Read(message));
        }
        self.run(|behaviour, ctx| Self::on_read(behaviour, ctx, message));
        if B::IS_PULLED {
            self.pump();
        }
    }
}

impl<B: Behaviour> Writes<B::Write> for Node<B> {
    fn write(&self, message: B::Write, promise: ChannelPromise) {
        if !self.is_idle() {
            return self.receive_slowly(Mail::Write(message, promise, 0));
        }
        self.run(|behaviour, ctx| Self::on_write(behaviour, ctx, message, promise));
    }
}

impl<B: Behaviour> Calls<B::Handler, B::Next, B::Out> for Node<B> {
    fn call(&self, task: &mut Task<'_, B::Handler, B::Next, B::Out>) {
        // Tasks start from the loop, so a node that is not idle has retired.
        if self.is_idle() {
            self.run(|behaviour, ctx| {
                let outcome = task(behaviour.handler(), ctx);
                Self::report(behaviour, ctx, outcome);
            });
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

    fn event(&self, event: Event) {
        if !B::READS {
            return self.place.base.pass_event(event);
        }
        if !self.is_idle() {
            return self.receive_slowly(Mail::Event(event));
        }
        let Some(event) = self.place.base.unless_behind_offloads(event) else { return };
        if !B::WANTS_EVENTS {
            self.place.pass_event_in_order(event);
        } else {
            let is_eof = matches!(event, Event::Eof);
            self.run(|behaviour, ctx| Self::on_event(behaviour, ctx, event));
            if B::IS_PULLED && is_eof {
                self.pump();
            }
        }
    }

    fn operate(&self, operation: Operation) {
        if B::TAKES_WRITES
            && !B::IS_GATE
            && let Operation::Transfer(transfer) = operation
        {
            self.place.base.channel.start_transfer(Some(self.place.base.id), transfer);
        } else if B::TAKES_WRITES && !self.is_idle() {
            self.receive_slowly(Mail::Operation(operation));
        } else if !B::WANTS_OPERATIONS || Self::is_passed_by(&operation) {
            self.place.base.pass_operation(operation);
        } else {
            self.run(|behaviour, ctx| Self::on_operation(behaviour, ctx, operation));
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

    fn visit_handler(&self, visit: &mut dyn FnMut(&mut dyn Any)) {
        if self.is_idle() {
            self.run(|behaviour, _| visit(behaviour.handler()));
        }
    }

    fn start(&self) {
        let base = &self.place.base;
        if base.state.get() != StageState::Fresh {
            return;
        }
        let mut outcome = Ok(());
        self.run(|behaviour, ctx| outcome = behaviour.added(ctx));
        if let Err(cause) = outcome {
            base.channel.expel(base.id, self.lifetime_error("handler_added", cause));
        }
    }

    fn resume(&self) -> bool {
        self.pump()
    }

    fn holds_input(&self) -> bool {
        self.place.outlet.is_holding() || self.behaviour.try_borrow().is_ok_and(|it| it.holds_eof())
    }

    fn is_mid_message(&self) -> bool {
        self.behaviour.try_borrow().is_ok_and(|it| it.is_mid_message())
    }

    fn return_unread(&self, heir: &Feeder) {
        if let Ok(unread) = self.behaviour.try_borrow_mut().map(|mut it| it.take_unread()) {
            heir.inherit(unread, &self.place.base.channel);
        }
    }

    fn discard_unread(&self) -> bool {
        let mut mail = self.mailbox.take_all();
        let waiting = mail.len();
        mail.retain(|it| !matches!(it, Mail::Read(_)));
        let had_mail = mail.len() < waiting;
        self.place.base.has_mail.set(!mail.is_empty());
        self.mailbox.prepend(mail);
        let had_bytes = self.is_mid_message();
        let unread = self.behaviour.try_borrow_mut().map(|mut it| it.take_unread());
        had_mail || had_bytes || unread.is_ok_and(|it| !it.is_empty())
    }

    fn retire(&self) {
        let base = &self.place.base;
        base.retiring.set(true);
        match base.state.get() {
            StageState::Fresh => base.state.set(StageState::Retired),
            StageState::Idle => self.run(|_, _| {}),
            StageState::Running => {}
            StageState::Retired => self.leave_to_heirs(),
        }
    }

    fn release(&self) {
        self.place.base.release();
        self.place.outlet.release();
        self.place.writes.set(None);
        while let Some(mail) = self.take_mail() {
            if let Mail::Write(_, promise, _) = mail {
                promise.complete(Err(self.place.base.channel.closed_error()));
            }
        }
    }
}
