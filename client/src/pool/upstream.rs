//! A pooled connection that a handler of another channel uses.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;
use std::{fmt, mem};

use nioxide_bootstrap::channel::{HandlerContext, HandlerHandle, HandlerTask, Rejected};
use nioxide_bootstrap::prelude::*;

use super::Poolable;
use super::wire::{Wire, stray_input};

/// A connection that reads `In` and takes `Out`, for a handler of another channel on the same loop.
///
/// What it reads is [written](Self::forward_to) to that channel's pipeline. So a handler that takes
/// writes of [`UpstreamEvent`] gets them with its own state and context, at once and with no allocation.
///
/// Back-pressure runs both ways: until the lease ends, neither channel reads while the other has turned
/// unwritable by what passes between them.
pub struct Upstream<In, Out> {
    writer: Writer<Out>,
    route: Rc<Route<In, Out>>,
}

/// What happens on an [`Upstream`].
#[derive(Debug)]
pub enum UpstreamEvent<In> {
    /// A message has reached the end of its pipeline.
    Read(In),
    /// A user event has.
    User(Box<dyn Any>),
    /// It has failed, or its peer has ended it. Nothing follows.
    Closed(Error),
}

impl<In: 'static, Out: 'static> Upstream<In, Out> {
    /// Writes its events to `recipient`, which must be on the same loop, until the lease ends. They
    /// are not flushed. If `recipient` refuses one, as after a failed send, the connection is aborted.
    /// So is the recipient's unless that is closing, since its handler would wait for events in vain.
    ///
    /// It fails if the connection has ended already.
    #[inline]
    pub fn forward_to(&self, recipient: Writer<UpstreamEvent<In>>) -> Result<()> {
        let mut target = self.route.target.borrow_mut();
        if let Target::Ended(error) = &*target {
            return Err(error.clone());
        }
        *target = Target::Recipient(recipient);
        Ok(())
    }

    /// Writes `message` at the end of its pipeline, and flushes. It is refused if the connection is
    /// closing, and [`UpstreamEvent::Closed`] then says why.
    #[inline]
    pub fn write_and_flush(&self, message: impl Into<Out>) -> Result<(), Rejected<Out>>
    where
        Out: Send,
    {
        self.writer.write_and_flush(message)?;
        if !self.writer.channel().is_writable() {
            self.route.pause_recipient();
        }
        Ok(())
    }

    /// Writes at the end of its pipeline, with no back-pressure.
    pub fn writer(&self) -> &Writer<Out> {
        &self.writer
    }

    /// Queues `task` on the last stage of its pipeline, which may edit that, as after an upgrade.
    pub fn execute(
        &self,
        task: impl FnOnce(&mut HandlerContext<UpstreamHandler<In, Out>, Infallible, Out>) -> Result<()>
        + Send
        + 'static,
    ) -> ChannelFuture {
        match &*self.route.handle.borrow() {
            Some(handle) => handle.execute(|_, ctx| task(ctx)),
            None => ChannelFuture::ready(Err(closed("the connection has closed"))),
        }
    }

    pub(super) fn new(writer: Writer<Out>, route: Rc<Route<In, Out>>) -> Self {
        Self { writer, route }
    }
}

impl<In: 'static, Out: 'static> Poolable for Upstream<In, Out> {
    #[inline]
    fn recycle(&mut self) -> bool {
        self.route.forget_recipient()
    }
}

impl<In, Out> Drop for Upstream<In, Out> {
    fn drop(&mut self) {
        self.route.forget_recipient();
    }
}

impl<In, Out> fmt::Debug for Upstream<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Upstream").field(self.writer.channel()).finish()
    }
}

/// What an [`Upstream`] shares with its last stage.
pub(super) struct Route<In, Out> {
    wire: Rc<Wire>,
    target: RefCell<Target<In>>,
    handle: RefCell<Option<Handle<In, Out>>>,
    /// With the task that waits for the recipient to turn writable.
    own_pause: RefCell<Option<(ReadPause, HandlerTask)>>,
    recipients_pause: Cell<Option<ReadPause>>,
}

type Handle<In, Out> = HandlerHandle<UpstreamHandler<In, Out>, Infallible, Out>;

enum Target<In> {
    Nobody,
    Recipient(Writer<UpstreamEvent<In>>),
    Ended(Error),
}

impl<In, Out> Route<In, Out> {
    pub(super) fn new(wire: Rc<Wire>) -> Rc<Self> {
        let (handle, own_pause, recipients_pause) = Default::default();
        let target = RefCell::new(Target::Nobody);
        Rc::new(Self { wire, target, handle, own_pause, recipients_pause })
    }

    pub(super) fn handler(self: &Rc<Self>) -> UpstreamHandler<In, Out> {
        UpstreamHandler { route: Rc::clone(self) }
    }

    /// Returns false if the connection has ended.
    #[inline]
    fn forget_recipient(&self) -> bool {
        self.recipients_pause.take();
        if let Some((_pause, task)) = self.own_pause.take() {
            task.cancel();
        }
        let mut target = self.target.borrow_mut();
        let is_open = !matches!(*target, Target::Ended(_));
        if is_open {
            *target = Target::Nobody;
        }
        is_open
    }

    #[cold]
    fn pause_recipient(&self) {
        self.recipients_pause.set(self.recipient().map(|it| it.channel().pause_reading()));
    }

    /// A clone, because the recipient may end the lease while it handles an event.
    #[inline]
    fn recipient(&self) -> Option<Writer<UpstreamEvent<In>>> {
        match &*self.target.borrow() {
            Target::Recipient(recipient) => Some(recipient.clone()),
            Target::Nobody | Target::Ended(_) => None,
        }
    }
}

/// The last stage of an [`Upstream`]'s pipeline.
pub struct UpstreamHandler<In, Out> {
    route: Rc<Route<In, Out>>,
}

impl<In: 'static, Out: 'static> UpstreamHandler<In, Out> {
    #[inline]
    fn forward(&self, ctx: &mut Context<Self>, event: UpstreamEvent<In>) {
        let outcome = match self.route.recipient() {
            Some(recipient) => match recipient.write_local(event) {
                Ok(()) if recipient.channel().is_writable() => Ok(()),
                Ok(()) => self.wait_for_recipient(ctx),
                Err(refused) => Err(abandon(recipient.channel(), refused.into())),
            },
            None if matches!(event, UpstreamEvent::Read(_)) => Err(stray_input()),
            None => Ok(()),
        };
        if let Err(error) = outcome {
            ctx.abort_with(error);
        }
    }

    #[cold]
    fn wait_for_recipient(&self, ctx: &mut Context<Self>) -> Result<()> {
        if self.route.own_pause.borrow().is_none()
            && let Some(recipient) = self.route.recipient()
        {
            let task = ctx.spawn_background(recipient.channel().writable(), |this, _, _| {
                this.route.own_pause.take();
                Ok(())
            })?;
            self.route.own_pause.replace(Some((ctx.pause_reading(), task)));
        }
        Ok(())
    }

    fn end(&self, error: Error) {
        let mut target = self.route.target.borrow_mut();
        if matches!(*target, Target::Ended(_)) {
            return;
        }
        let last = mem::replace(&mut *target, Target::Ended(error.clone()));
        drop(target);
        if let Target::Recipient(recipient) = last
            && let Err(refused) = recipient.write_local(UpstreamEvent::Closed(error))
        {
            abandon(recipient.channel(), refused.into());
        }
    }
}

impl<In: 'static, Out: 'static> InboundHandler for UpstreamHandler<In, Out> {
    type In = In;
    type Next = Infallible;
    type Out = Out;

    fn handler_added(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.route.handle.replace(Some(ctx.handle()));
        Ok(())
    }

    #[inline]
    fn channel_read(&mut self, ctx: &mut Context<Self>, message: In) -> Result<()> {
        // What a pause or a stage has held back comes outside a burst, and more may follow it.
        if self.route.wire.begin_burst() {
            ctx.schedule(Duration::ZERO, |this, _| {
                this.route.wire.end_burst();
                Ok(())
            })?;
        }
        self.forward(ctx, UpstreamEvent::Read(message));
        Ok(())
    }

    fn user_event(&mut self, ctx: &mut Context<Self>, event: Box<dyn Any>) -> Result<()> {
        self.forward(ctx, UpstreamEvent::User(event));
        Ok(())
    }

    fn channel_writability_changed(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        if ctx.is_writable() {
            self.route.recipients_pause.take();
        }
        Ok(())
    }

    fn channel_eof(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.end(closed("the peer has ended the connection"));
        ctx.close();
        Ok(())
    }

    fn exception_caught(&mut self, ctx: &mut Context<Self>, error: Error) -> Result<()> {
        self.end(error.clone());
        ctx.abort_with(error);
        Ok(())
    }

    fn channel_inactive(&mut self, _: &mut Context<Self>, reason: CloseReason) -> Result<()> {
        self.end(error_for(Some(reason)));
        Ok(())
    }
}

impl<In, Out> fmt::Debug for UpstreamHandler<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UpstreamHandler").finish_non_exhaustive()
    }
}

/// Ends a recipient that has refused an event, and returns the `refusal`.
#[cold]
fn abandon(recipient: &Channel, refusal: Error) -> Error {
    if recipient.close_reason().is_none() {
        recipient.abort_with(refusal.clone());
    }
    refusal
}

/// Why a connection is of no more use.
pub(crate) fn error_for(reason: Option<CloseReason>) -> Error {
    match reason {
        Some(CloseReason::Error(error)) => error,
        Some(reason) => {
            Error::new(ErrorKind::Closed, format!("the connection has ended: {reason}"))
        }
        None => closed("the peer has ended the connection, or sent what nobody had asked for"),
    }
}

fn closed(message: &'static str) -> Error {
    Error::new(ErrorKind::Closed, message)
}
