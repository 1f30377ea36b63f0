//! The side of a message stream that sits in the pipeline.

use std::convert::Infallible;
use std::sync::Arc;

use nioxide_event_loop::{Error, ErrorKind, Result};

use super::MessageStream;
use super::sink::SinkState;
use crate::bridge::shared::Shared;
use crate::core::ReadPause;
use crate::handle::{Channel, CloseReason, bad_input_of, is_about_input};

use crate::pipeline::{Context, Exchange, InboundHandler};

type Receiver<In, Out> = Box<dyn FnOnce(MessageStream<In, Out>) -> Result<()>>;

pub(in crate::bridge) struct MessageStreamHandler<In, Out> {
    channel: Channel,
    shared: Arc<Shared<Result<In>, Out>>,
    /// Gets the stream once the channel is active.
    receiver: Option<Receiver<In, Out>>,
    /// Keeps input from a stream that has been told of its end.
    pause: Option<ReadPause>,
    /// The last item was an error, which is taken to be the cause of a close that follows.
    has_reported: bool,
}

impl<In: 'static, Out: 'static> MessageStreamHandler<In, Out> {
    pub(in crate::bridge) fn new(
        channel: &Channel,
        receiver: impl FnOnce(MessageStream<In, Out>) -> Result<()> + 'static,
    ) -> Self {
        Self {
            channel: channel.clone(),
            shared: Arc::new(Shared::new()),
            receiver: Some(Box::new(receiver)),
            pause: None,
            has_reported: false,
        }
    }

    fn hand_out(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        let Some(receiver) = self.receiver.take() else { return Ok(()) };
        let writer = ctx.writer();
        self.shared.attach(writer.clone());
        let (shared, sink) = (Arc::clone(&self.shared), SinkState::default());
        receiver(MessageStream { shared, writer, has_failed: false, sink })
    }

    fn push(&mut self, ctx: &Context<Self>, item: Result<In>) -> bool {
        self.has_reported = item.is_err();
        let size = item.as_ref().map_or(0, |message| ctx.channel_pipeline().input().weigh(message));
        let limit = ctx.channel_pipeline().settings().max_unread_messages;
        self.shared.push(item, size, limit, &self.channel)
    }

    fn stop_reading(&mut self, ctx: &mut Context<Self>) {
        self.pause = Some(ctx.pause_reading());
        self.shared.end(Ok(()));
    }

    fn join_drain(&self, ctx: &mut Context<Self>) {
        self.shared.note_drain();
        ctx.local_channel().drainer().finish_with(ctx.bind_task(|this, ctx| {
            if this.shared.awaits_answer() {
                let error = Error::new(ErrorKind::Closed, "drained before the peer had answered");
                this.push(ctx, Err(error.clone()));
                ctx.close_with(error);
            }
            this.stop_reading(ctx);
            Ok(())
        }));
    }
}

impl<In, Out> MessageStreamHandler<In, Out> {
    fn detach(&mut self) {
        self.pause = None;
        if self.shared.is_detached() {
            return;
        }
        let end = match self.channel.close_reason() {
            Some(CloseReason::Local | CloseReason::Peer | CloseReason::Drained) => Ok(()),
            Some(CloseReason::Error(_)) if self.has_reported => Ok(()),
            Some(CloseReason::Error(error)) => Err(error),
            Some(reason) => {
                Err(Error::new(ErrorKind::Closed, format!("the channel ended: {reason}")))
            }
            None => Err(Error::new(ErrorKind::Pipeline, "the stream has left its pipeline")),
        };
        let no_drain = Error::new(ErrorKind::Closed, "the stream has ended without a drain");
        self.shared.detach(end, no_drain);
    }
}

impl<In: 'static, Out: 'static> InboundHandler for MessageStreamHandler<In, Out> {
    type In = In;
    type Next = Infallible;
    type Out = Out;

    fn handler_added(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        if self.channel.is_draining() {
            self.join_drain(ctx);
        }
        if self.channel.is_input_shutdown() {
            self.shared.end(Ok(()));
        }
        if self.channel.may_start_when_added() { self.hand_out(ctx) } else { Ok(()) }
    }

    fn channel_active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        ctx.fire_channel_active();
        self.hand_out(ctx)
    }

    fn channel_read(&mut self, ctx: &mut Context<Self>, message: In) -> Result<()> {
        self.push(ctx, Ok(message));
        Ok(())
    }

    /// Keeps the event, so that the output stays open.
    fn channel_eof(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.shared.end(Ok(()));
        Ok(())
    }

    fn channel_drain(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.join_drain(ctx);
        ctx.fire_channel_drain();
        Ok(())
    }

    fn exception_caught(&mut self, ctx: &mut Context<Self>, error: Error) -> Result<()> {
        let is_bad_input = is_about_input(&error);
        let item =
            if is_bad_input { bad_input_of(&self.channel, error.clone()) } else { error.clone() };
        let is_received = self.receiver.is_none() && self.push(ctx, Err(item));
        if !is_received || !is_bad_input {
            ctx.fire_exception_caught(error);
        } else if ctx.channel_pipeline().settings().close_on_error {
            // The stream's owner may still have earlier messages to answer.
            self.stop_reading(ctx);
        }
        Ok(())
    }

    fn exchange(&self) -> Exchange {
        self.shared.exchange(&self.channel)
    }

    fn held_bytes(&self) -> usize {
        self.shared.unread_bytes()
    }

    fn discard_held_input(&mut self) -> bool {
        self.shared.discard_unread()
    }

    fn handler_removed(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.detach();
        Ok(())
    }
}

/// A handler that a panic has unwound through gets no last callback.
impl<In, Out> Drop for MessageStreamHandler<In, Out> {
    fn drop(&mut self) {
        self.detach();
    }
}
