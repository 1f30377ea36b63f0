//! A handler's view of its pipeline. Its methods only forward, and `api/context.rs` adds those that
//! need the channel's core.

mod later;
mod outbound;

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;

use nioxide_event_loop::executor::LocalExecutor;
use nioxide_event_loop::{Error, Result};

use super::outbox::Outbox;
use super::stage::StageBase;
use super::tasks::Purpose;
use super::{
    ChannelPipeline, Edit, Event, HandshakeHold, HeldBytes, IntoPipeline, LivePipeline, Pipeline,
    UnwritableHold,
};
use crate::handle::{Channel, CloseReason, ReadyHold, StageId};

/// What a handler acts through: it fires events at the handlers after it, and starts operations
/// at the handler before it.
///
/// Handlers name it through [`Context`](crate::Context),
/// [`OutboundContext`](crate::OutboundContext) or [`DuplexContext`](crate::DuplexContext). `H` is
/// the handler, `Next` what it passes on, and `Out` what it writes.
///
/// It cannot leave the loop's thread:
///
/// ```compile_fail,E0277
/// # use nioxide_channel::*;
/// fn flush_elsewhere<H>(ctx: &mut HandlerContext<H, Bytes, Bytes>) {
///     std::thread::scope(|scope| _ = scope.spawn(move || ctx.flush()));
/// }
/// ```
///
/// Its [`writer`](Self::writer) and its [`handle`](Self::handle) can:
///
/// ```
/// # use nioxide_channel::*;
/// fn flush_elsewhere<H>(ctx: &mut HandlerContext<H, Bytes, Bytes>) {
///     let writer = ctx.writer();
///     std::thread::scope(|scope| _ = scope.spawn(move || writer.flush()));
/// }
/// ```
pub struct HandlerContext<'a, H, Next, Out> {
    outbox: Outbox<'a, Next, Out>,
    purpose: Purpose,
    handler: PhantomData<fn(&mut H)>,
}

impl<'a, H, Next: 'static, Out: 'static> HandlerContext<'a, H, Next, Out> {
    /// The channel that this pipeline belongs to.
    pub fn channel(&self) -> &Channel {
        self.channel_pipeline().handle()
    }

    /// The channel's loop. What is started on it directly outlives the handler.
    pub fn executor(&self) -> &LocalExecutor {
        self.channel_pipeline().executor()
    }

    /// Whether writing more is wise. See [`Channel::is_writable`].
    pub fn is_writable(&self) -> bool {
        self.channel().is_writable()
    }

    /// Whether a read burst is under way, which `channel_read_complete` will end. A handler may
    /// keep a flush until then.
    pub fn is_in_read_burst(&self) -> bool {
        self.channel_pipeline().input().is_read_complete_due()
    }

    /// Whether a [`read`](Self::read) has reached the socket and brought nothing yet. It tells a
    /// handler that joins a running pipeline of the request that it has missed.
    pub fn is_read_requested(&self) -> bool {
        self.channel_pipeline().input().is_requested()
    }

    /// Makes the channel unwritable until the guard is dropped, whatever its backlog.
    pub fn hold_unwritable(&mut self) -> UnwritableHold {
        UnwritableHold::new(self.channel_pipeline())
    }

    /// Counts a write of `len` bytes that this handler holds back. Drop the guard before passing
    /// the write on.
    pub fn hold_bytes(&mut self, len: usize) -> HeldBytes {
        HeldBytes::new(self.channel_pipeline(), len)
    }

    /// Says that the connection is not [ready](Channel::ready) until this handler has made its
    /// handshake. Call it from `handler_added`.
    pub fn hold_ready(&mut self) -> ReadyHold {
        self.channel().hold_ready()
    }

    /// Reads for this handler's handshake in spite of [pauses](Channel::pause_reading), until the
    /// guard is dropped. Only a pause that an earlier handler takes through its context still holds.
    ///
    /// Pass no input on meanwhile. What came with the handshake's end goes to
    /// [`queue_channel_read`](Self::queue_channel_read), once the guard is gone.
    pub fn hold_handshake(&mut self) -> HandshakeHold {
        HandshakeHold::new(self.channel_pipeline(), self.stage_id())
    }

    /// Whether a [pause](Channel::pause_reading) stops reading now.
    pub fn is_reading_paused(&self) -> bool {
        self.channel_pipeline().input().is_guarded(self.channel())
    }

    /// Drops the input that waits after this handler, and says whether there was any. That includes
    /// a decoder's unread bytes, and what each handler that is not running
    /// [gives up](crate::InboundHandler::discard_held_input).
    ///
    /// It is for `handler_added` of a handler that vouches for what it passes on, as TLS does. An
    /// edit hands unread bytes back to a new stage only if no other reader stands between the two,
    /// since that reader may have changed them.
    pub fn discard_later_input(&mut self) -> bool {
        let outlet = &self.outbox.place().outlet;
        self.channel_pipeline().edits().discard_input_after(self.stage_id(), outlet)
    }

    /// The whole pipeline, to look into or to edit.
    pub fn pipeline(&self) -> LivePipeline<'_> {
        LivePipeline::new(self.channel_pipeline())
    }

    /// This handler's name in the pipeline.
    pub fn name(&self) -> String {
        self.channel_pipeline().edits().named_stages();
        self.base().name().as_deref().unwrap_or("(removed)").into()
    }

    /// Starts an edit of the pipeline, which takes effect with [`Edit::apply`].
    pub fn edit(&mut self) -> Edit<'_> {
        let (pipeline, editor) = (self.channel_pipeline(), self.stage_id());
        Edit::new(pipeline, Some(editor), Box::new(|edit| self.forward(edit)))
    }

    /// Takes this handler out of the pipeline. It can still fire and write until it returns.
    pub fn remove_self(&mut self) -> Result<()> {
        self.edit().remove_self().apply()
    }

    /// Puts the stages that `build` adds in this handler's place. What the handler fires
    /// afterwards goes to the first of them, if that reads it.
    pub fn replace_self<In: 'static, P: IntoPipeline>(
        &mut self,
        build: impl FnOnce(Pipeline<In, Out>) -> P,
    ) -> Result<()> {
        self.edit().replace_self(build).apply()
    }

    pub(super) fn new(outbox: Outbox<'a, Next, Out>) -> Self {
        Self { outbox, purpose: Purpose::Background, handler: PhantomData }
    }

    pub(crate) fn channel_pipeline(&self) -> &'a ChannelPipeline {
        self.outbox.pipeline()
    }

    pub(crate) fn stage_id(&self) -> StageId {
        self.base().id
    }

    /// Whether something waits for this handler to return.
    pub(crate) fn has_mail(&self) -> bool {
        self.base().has_mail.get()
    }

    pub(super) fn base(&self) -> &'a StageBase {
        &self.outbox.place().base
    }

    pub(super) fn outbox(&mut self) -> &mut Outbox<'a, Next, Out> {
        &mut self.outbox
    }

    pub(super) fn set_purpose(&mut self, purpose: Purpose) {
        self.purpose = purpose;
    }
}

impl<H, Next: 'static, Out: 'static> fmt::Debug for HandlerContext<'_, H, Next, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HandlerContext").field("channel", self.channel()).finish_non_exhaustive()
    }
}

/// Firing messages and events at the handlers that follow.
impl<H, Next: 'static, Out: 'static> HandlerContext<'_, H, Next, Out> {
    /// Passes `message` to the next handler that reads.
    pub fn fire_channel_read(&mut self, message: Next) {
        self.outbox.fire_message(message);
    }

    /// Passes `message` on in a read burst of its own, as soon as reading is not paused. It is for
    /// input that a timer or a future lets go. What the handler fires later stays behind it.
    pub fn queue_channel_read(&mut self, message: Next) {
        self.outbox.queue_message(message);
    }

    /// Passes on the end of a read burst.
    pub fn fire_channel_read_complete(&mut self) {
        self.fire(Event::ReadComplete);
    }

    /// Passes on the channel's registration.
    pub fn fire_channel_registered(&mut self) {
        self.fire(Event::Registered);
    }

    /// Passes on that the channel is connected or bound.
    pub fn fire_channel_active(&mut self) {
        self.fire(Event::Active);
    }

    /// Passes on the end of the input.
    pub fn fire_channel_eof(&mut self) {
        self.fire(Event::Eof);
    }

    /// Passes on that the channel is to close once no request is in flight.
    pub fn fire_channel_drain(&mut self) {
        self.fire(Event::Drain);
    }

    /// Passes on a flip of writability.
    pub fn fire_channel_writability_changed(&mut self) {
        self.fire(Event::WritabilityChanged);
    }

    /// Passes on that the channel has closed.
    pub fn fire_channel_inactive(&mut self, reason: CloseReason) {
        self.fire(Event::Inactive(reason));
    }

    /// Passes on that the channel has left its selector.
    pub fn fire_channel_unregistered(&mut self) {
        self.fire(Event::Unregistered);
    }

    /// Sends an event of the application's own to the handlers that follow.
    pub fn fire_user_event(&mut self, event: Box<dyn Any>) {
        self.fire(Event::User(event));
    }

    /// Passes on an error.
    pub fn fire_exception_caught(&mut self, error: Error) {
        self.fire(Event::Error(error));
    }

    pub(crate) fn fire(&mut self, event: Event) {
        self.outbox.fire(event);
    }
}
