//! A stage's typed connections to its neighbours.

use std::iter::successors;

use bytes::Bytes;
use nioxide_event_loop::Result;

use super::stage::{StageBase, Writes};
use super::{AnyOutlet, ChannelPipeline, Encoder, Event, Inbound, Outlet, Stages};
use crate::cells::Link;
use crate::output::ChannelPromise;

pub(super) struct Place<Next, Out> {
    pub(super) base: StageBase,
    pub(super) outlet: Outlet<Next>,
    /// Empty if its writes go straight to the head.
    pub(super) writes: Link<dyn Writes<Out>>,
}

impl<Next: 'static, Out: 'static> Place<Next, Out> {
    pub(super) fn new(base: StageBase) -> Self {
        Self { base, outlet: Outlet::default(), writes: Link::default() }
    }

    pub(super) fn pass_message(&self, pipeline: &ChannelPipeline, message: Next) {
        if self.outlet.is_holding() {
            self.outlet.hold(Inbound::Message(message));
        } else {
            self.outlet.deliver(pipeline, message);
        }
    }

    /// Passes `event` on, except that an EOF waits behind held messages.
    pub(super) fn pass_event_in_order(&self, pipeline: &ChannelPipeline, event: Event) {
        if matches!(event, Event::Eof) && self.outlet.is_holding() {
            self.outlet.hold_event(event);
        } else {
            self.pass_event(pipeline, event);
        }
    }

    #[inline]
    fn pass_event(&self, pipeline: &ChannelPipeline, event: Event) {
        if matches!(event, Event::Error(_) | Event::User(_)) {
            self.let_messages_arrive(pipeline);
        }
        self.base.pass_event(pipeline, event);
    }

    /// Delivers what this stage has passed on, if only the end of the turn keeps that waiting. So a
    /// spent turn never lets a stage's error, close or edit overtake its messages.
    #[inline]
    pub(super) fn let_messages_arrive(&self, pipeline: &ChannelPipeline) {
        if pipeline.input().is_turn_spent() && pipeline.input().is_in_burst() {
            self.overrun_turn(pipeline);
        }
    }

    #[cold]
    fn overrun_turn(&self, pipeline: &ChannelPipeline) {
        pipeline.input().overrun_turn(|| {
            let later: Stages =
                successors(self.base.after.get(), |it| it.base().after.get()).collect();
            for stage in later.iter().rev() {
                stage.resume(pipeline);
            }
            self.pump(pipeline, None);
        });
    }

    #[inline(always)]
    pub(super) fn pass_write(
        &self,
        pipeline: &ChannelPipeline,
        message: Out,
        promise: ChannelPromise,
    ) {
        match self.writes.get() {
            Some(stage) => stage.write(pipeline, message, promise),
            None => pipeline.write_reached_head(message, promise),
        }
    }

    #[inline]
    pub(super) fn deliver(&self, pipeline: &ChannelPipeline, item: Inbound<Next>) {
        match item {
            Inbound::Message(message) => self.outlet.deliver(pipeline, message),
            Inbound::Event(event) => self.pass_event(pipeline, event),
        }
    }

    /// Delivers the oldest of what is held, and says whether there was any.
    #[inline(never)]
    pub(super) fn deliver_held(&self, pipeline: &ChannelPipeline) -> bool {
        let Some(item) = self.outlet.take_held() else { return false };
        self.deliver(pipeline, item);
        true
    }

    /// Delivers `first`, and then what is held until the channel pauses.
    pub(super) fn pump(&self, pipeline: &ChannelPipeline, first: Option<Inbound<Next>>) {
        self.base.pump_with(|| {
            if let Some(item) = first {
                self.deliver(pipeline, item);
            }
            self.deliver_until_paused(pipeline);
        });
    }

    /// [`pump`](Self::pump) for a `first` that is a message, while it is not pumping. In a closure, a
    /// large message would be copied twice.
    #[inline(always)]
    pub(super) fn pump_after(&self, pipeline: &ChannelPipeline, first: Next) {
        self.base.set_pumping(true);
        self.outlet.deliver(pipeline, first);
        self.deliver_until_paused(pipeline);
        self.base.set_pumping(false);
    }

    #[inline(always)]
    fn deliver_until_paused(&self, pipeline: &ChannelPipeline) {
        while self.outlet.is_holding() && pipeline.may_deliver() {
            self.deliver_held(pipeline);
            pipeline.count_deliveries(1);
        }
    }

    /// Delivers what is held in spite of a pause, for a stage that has nobody to leave it to.
    pub(super) fn pump_regardless(&self, pipeline: &ChannelPipeline) {
        self.base.pump_with(|| while self.deliver_held(pipeline) {});
    }
}

impl<Next: 'static> Place<Next, Bytes> {
    /// Encodes `message` for the stage that takes its writes.
    #[inline(never)]
    pub(super) fn pass_encoded<E: Encoder>(
        &self,
        pipeline: &ChannelPipeline,
        encoder: &mut E,
        message: E::Message,
        promise: ChannelPromise,
    ) -> Result<()> {
        pipeline.resources().with_scratch(|output| {
            encoder.encode(message, output)?;
            // A stage that looks at the bytes may take each write for a message, as a framer does.
            if output.is_in_pieces()
                && !pipeline.chain().leaves_bytes_unchanged_before(self.base.id)
            {
                output.join();
            }
            // Each chunk looks the next stage up anew, since the one before may have led to an edit.
            let mut chunk = output.pop_chunk().unwrap_or_default();
            while let Some(next) = output.pop_chunk() {
                self.pass_write(pipeline, chunk, ChannelPromise::void());
                chunk = next;
            }
            self.pass_write(pipeline, chunk, promise);
            Ok(())
        })
    }
}
