//! A running pipeline: what its stages share, and the ways into it.
//!
//! Everywhere, state changes first and user code runs after, with nothing borrowed.

use std::any::{Any, type_name};
use std::cell::{Cell, Ref, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::{Rc, Weak};

use nioxide_event_loop::executor::{EventExecutor, LocalExecutor, log_in, unwind};
use nioxide_event_loop::{Error, ErrorKind, Result};

use super::chain::Listeners;
use super::edit::{EditState, Edits};
use super::{Chain, Event, Head, Holds, LoopResources, Notice, Operation, Stages, names};
use crate::cells::Link;
use crate::handle::{Anchor, Channel, ChannelFuture, CloseReason, is_about_input};
use crate::input::Input;
use crate::output::{ChannelPromise, Output};
use crate::settings::{ChannelConfig, Settings};
use crate::state::{Change, Lifecycle};

pub(crate) struct ChannelPipeline {
    head: Weak<dyn Head>,
    handle: Channel,
    resources: Rc<LoopResources>,
    /// A copy of the handle's, which can be read without its lock.
    config: RefCell<ChannelConfig>,
    input: Input,
    output: Output,
    chain: Chain,
    holds: Holds,
    caller: Cell<Caller>,
    has_panicked: Cell<bool>,
    /// While the pipeline is being edited.
    edits: Link<EditState>,
    /// A failure that will close the stream, and is on its way to the handlers in a task.
    postponed_error: Cell<Option<Error>>,
}

/// Who has entered the pipeline.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Caller {
    Loop,
    /// Code on the channel's loop that has called a `Channel` or a `Writer`. It may be another
    /// channel's handler, and hold a lock that this channel's handlers take too. So the events and
    /// the listeners that its call sets off wait for a task.
    Handle,
    /// The task of a `send`, which has waited for room. Its message may turn out larger than it counted,
    /// and so may those before it, but their memory was in use already.
    Send,
}

/// Its parts.
impl ChannelPipeline {
    pub(crate) fn new(head: Weak<dyn Head>, handle: Channel, resources: Rc<LoopResources>) -> Self {
        let (config, input) = (handle.config(), Input::default());
        input.set_automatic(config.auto_read());
        Self {
            head,
            handle,
            resources,
            config: RefCell::new(config),
            input,
            output: Output::default(),
            chain: Chain::default(),
            holds: Holds::default(),

            caller: Cell::new(Caller::Loop),
            has_panicked: Cell::new(false),
            edits: Link::default(),
            postponed_error: Cell::new(None),
        }
    }

    #[inline]
    pub(crate) fn head(&self) -> Rc<dyn Head> {
        self.head.upgrade().expect("a head outlives every borrow of its pipeline")
    }

    pub(super) fn weak_head(&self) -> Weak<dyn Head> {
        self.head.clone()
    }

    pub(crate) fn handle(&self) -> &Channel {
        &self.handle
    }

    #[inline]
    pub(crate) fn lifecycle(&self) -> Lifecycle {
        self.handle.lifecycle()
    }

    #[inline]
    pub(crate) fn change_lifecycle(&self, change: Change) {
        self.handle.change_lifecycle(change);
        self.input.interrupt();
    }

    pub(crate) fn resources(&self) -> &LoopResources {
        &self.resources
    }

    pub(crate) fn executor(&self) -> &LocalExecutor {
        self.resources.executor()
    }

    pub(crate) fn config(&self) -> Ref<'_, ChannelConfig> {
        self.config.borrow()
    }

    #[inline]
    pub(crate) fn settings(&self) -> Ref<'_, Settings> {
        Ref::map(self.config.borrow(), ChannelConfig::settings)
    }

    pub(crate) fn set_config(&self, config: ChannelConfig) {
        self.handle.set_config(config.clone());
        self.input.set_automatic(config.auto_read());
        self.config.replace(config);
    }

    pub(crate) fn input(&self) -> &Input {
        &self.input
    }

    pub(crate) fn output(&self) -> &Output {
        &self.output
    }

    pub(crate) fn chain(&self) -> &Chain {
        &self.chain
    }

    pub(crate) fn holds(&self) -> &Holds {
        &self.holds
    }

    pub(crate) fn edits(&self) -> Edits<'_> {
        Edits::new(self, &self.edits)
    }

    /// Whether a stage may pass on its next message.
    #[inline]
    pub(crate) fn may_deliver(&self) -> bool {
        self.input.pause(&self.handle).is_none()
    }

    /// A decoder has a use for `channel_read_complete` only while reads are asked for one by one.
    #[inline]
    pub(crate) fn wants_read_complete(&self) -> bool {
        match self.chain.listeners() {
            Listeners::None => false,
            Listeners::Decoders => !self.input.is_automatic(),
            Listeners::Handlers => true,
        }
    }

    /// Whether a burst that has just ended may have left input in a stage. Closures keep none that can be counted.
    #[inline]
    pub(crate) fn may_have_kept_input(&self) -> bool {
        self.input.take_undecoded() || self.chain.listeners() == Listeners::Handlers
    }

    /// Counts datagrams, or messages that a stage has passed on, against the channel's turn.
    #[inline]
    pub(crate) fn count_deliveries(&self, count: usize) {
        if self.input.count_messages(count) {
            self.report_spent_turn();
        }
    }

    #[cold]
    fn report_spent_turn(&self) {
        self.input.interrupt();
        self.notify(Notice::TurnSpent);
    }
}

/// Entering it.
impl ChannelPipeline {
    /// Runs `code`, which may call handlers. A panic in it aborts this channel and no other.
    #[inline(always)]
    pub(crate) fn enter<T>(&self, code: impl FnOnce() -> T) -> Option<T> {
        catch_unwind(AssertUnwindSafe(code)).map_err(|payload| self.survive(payload)).ok()
    }

    /// [`enter`](Self::enter) for a task that must reach the handlers even after a panic.
    pub(crate) fn enter_afresh(&self, code: impl FnOnce()) {
        if self.has_panicked.get() {
            self.chain.retire_interrupted();
        }
        self.enter(code);
    }

    /// [`enter`](Self::enter) for a [call on a handle](Caller::Handle).
    pub(crate) fn enter_by_handle(&self, call: impl FnOnce()) {
        if self.input.is_in_burst() {
            // The caller is one of this channel's own handlers, for which the mailboxes keep order.
            self.enter(call);
            return;
        }
        let outer = self.caller.replace(Caller::Handle);
        self.executor().postponing_listeners(|| self.enter(call));
        self.caller.set(outer);
    }

    /// [`enter`](Self::enter) for the [task of a `send`](Caller::Send).
    pub(crate) fn enter_for_send(&self, write: impl FnOnce()) {
        let outer = self.caller.replace(Caller::Send);
        self.enter(write);
        self.caller.set(outer);
    }

    pub(super) fn is_exempt_from_limit(&self) -> bool {
        self.caller.get() == Caller::Send
    }

    pub(crate) fn postpones_events(&self) -> bool {
        self.caller.get() == Caller::Handle
    }

    /// The failure of an earlier call on a handle, of which the handlers have yet to hear. A write
    /// or a close that overtook it would hide a gap in the stream.
    #[inline]
    pub(crate) fn postponed_error(&self) -> Option<Error> {
        let error = self.postponed_error.take()?;
        self.postponed_error.set(Some(error.clone()));
        Some(error)
    }

    #[cold]
    fn survive(&self, payload: Box<dyn Any + Send>) {
        self.has_panicked.set(true);
        self.executor().count_panic();
        let error = Error::from_panic(&*payload);
        log_in!(
            "channel",
            ERROR,
            on = self.handle,
            error = error.to_string(),
            "a handler panicked; aborting"
        );
        match self.resources.observer() {
            Some(observer) => observer.panicked(payload),
            None => unwind::discard(payload),
        }
        self.notify(Notice::Abort(CloseReason::Error(error)));
    }

    /// Runs `task` in a later task of the loop, which cannot refuse it.
    pub(crate) fn defer(&self, task: impl FnOnce(&Self) + 'static) {
        let head = self.head();
        self.executor().defer(move || _ = head.pipeline().enter(|| task(head.pipeline())));
    }
}

/// Events and operations.
impl ChannelPipeline {
    /// Starts `event` at the first stage.
    #[inline]
    pub(crate) fn fire(&self, event: Event) {
        if self.chain.listeners() != Listeners::None || event.matters_to_the_tail() {
            self.fire_at_first_stage(event);
        } else {
            event.discard();
        }
    }

    fn fire_at_first_stage(&self, event: Event) {
        match self.chain.first() {
            Some(_) if self.postpones_events() => self.postpone(event),
            Some(stage) => stage.event(self, event),
            None => self.event_reached_tail(event),
        }
    }

    #[cold]
    fn postpone(&self, event: Event) {
        let Event::Error(error) = &event else { return self.defer(|this| this.fire(event)) };
        if self.handle.is_stream() && self.settings().close_on_error {
            let postponed = &self.postponed_error;
            postponed.set(postponed.take().or(Some(error.clone())));
        }
        self.defer(|this| {
            this.postponed_error.take();
            this.fire(event);
        });
    }

    #[inline]
    pub(crate) fn event_reached_tail(&self, event: Event) {
        if event.matters_to_the_tail() {
            self.notify(Notice::ReachedTail(event));
        } else {
            event.discard();
        }
    }

    #[cold]
    pub(super) fn message_reached_tail<M: 'static>(&self, message: M) {
        match self.resources.observer() {
            Some(observer) => observer.unhandled_message(Box::new(message)),
            None => log_in!(
                "channel",
                DEBUG,
                on = self.handle,
                r#type = type_name::<M>(),
                "dropping a message that no handler kept"
            ),
        }
    }

    /// Starts `operation` at `anchor` or, if that is gone, at the tail.
    pub(crate) fn start(&self, anchor: Anchor, operation: Operation) {
        let entrance = match anchor {
            Anchor::Tail => None,
            Anchor::Stage(_) => self.chain.entrance(anchor),
        };
        match entrance.unwrap_or_else(|| self.chain.last()) {
            Some(stage) => stage.operate(self, operation),
            None => self.operation_reached_head(operation),
        }
    }

    #[inline(always)]
    pub(super) fn operation_reached_head(&self, operation: Operation) {
        match operation {
            Operation::Flush => self.flush_reached_head(),
            operation => self.perform(operation),
        }
    }

    #[inline(never)]
    pub(super) fn perform(&self, operation: Operation) {
        self.head().perform(operation);
    }

    pub(crate) fn notify(&self, notice: Notice) {
        self.head().notify(notice);
    }

    pub(super) fn tell_drain(&self) {
        if self.lifecycle().is_drain_requested() {
            self.notify(Notice::LessActivity);
        }
    }

    pub(crate) fn new_promise(&self) -> (ChannelPromise, ChannelFuture) {
        let (promise, future) = self.executor().handle().new_promise();
        (ChannelPromise::new(promise), future)
    }

    /// Ends an operation.
    pub(crate) fn complete(&self, promise: ChannelPromise, outcome: Result<()>) {
        match outcome {
            Ok(()) => promise.complete(Ok(())),
            Err(error) => self.fail(promise, error),
        }
    }

    /// Reports the failure of an operation: to its promise or, if nobody waits, to the handlers.
    #[cold]
    pub(crate) fn fail(&self, promise: ChannelPromise, mut error: Error) {
        let is_unattended = promise.is_unattended();
        promise.complete(Err(error.clone()));
        if !is_unattended {
            return;
        }
        // Stages hold an error about the input back until their replies are out. After a failed
        // write that would leave a gap in the stream, so its error must not look like one.
        if is_about_input(&error) && self.handle.is_stream() && self.handle.is_active() {
            error = Error::with_source(ErrorKind::InvalidInput, "a handler refused a write", error);
        }
        self.fire(Event::Error(error));
    }
}

/// Its beginning and its end.
impl ChannelPipeline {
    /// Gives a new channel its stages, whose types the compiler has checked.
    pub(crate) fn install(&self, stages: &Stages) -> Result<()> {
        names::check_unique(stages)?;
        self.chain.link(self, stages);
        Ok(())
    }

    /// Retires the handlers from the last to the first, and takes the pipeline apart.
    pub(crate) fn dismantle(&self) {
        let stages: Stages = self.chain.stages().collect();
        for stage in stages.iter().rev() {
            self.enter_afresh(|| stage.retire(self));
        }
        self.chain.clear();
        self.enter(|| self.head().outlet().release());
        self.enter(|| self.edits.get().map(|it| it.abandon()));
        self.drop_stages(stages);
    }

    /// A handler's `Drop` may panic too, and a second panic in one unwinding aborts the process.
    /// So the links go first, and then each handler is dropped by itself.
    pub(super) fn drop_stages(&self, stages: Stages) {
        for stage in &stages {
            self.enter(|| stage.release(self));
        }
        for stage in stages {
            self.enter(|| drop(stage));
        }
    }
}
