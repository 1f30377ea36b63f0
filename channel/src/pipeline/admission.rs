//! How writes enter a pipeline and leave it, and the limit that each must pass.

use std::any::Any;
use std::convert::Infallible;
use std::rc::Rc;

use bytes::Bytes;
use nioxide_event_loop::{Error, ErrorKind, Result};

use super::stage::{FlushIs, Writes, typed};
use super::{ChannelPipeline, Encoder, Notice, Operation, Stage};
use crate::datagram::Datagram;
use crate::handle::{Anchor, Kind, own_failure};
use crate::message::{MessageType, default_size_hint};
use crate::output::{ChannelPromise, Window};
use crate::state::Phase;

/// What a message in a mailbox counts besides its size, so that empty ones are bounded too.
const MAIL_OVERHEAD: usize = 32;

/// The way into a pipeline for messages of type `M`.
pub(crate) enum Entrance<M> {
    Head,
    Stage(Rc<dyn Writes<M>>, Rc<dyn Stage>),
}

impl<M: 'static> Entrance<M> {
    /// `None` if `anchor` is gone, or takes another type.
    #[inline(always)]
    pub(crate) fn at(pipeline: &ChannelPipeline, anchor: Anchor) -> Option<Self> {
        match pipeline.chain().entrance(anchor)? {
            Some(stage) => Some(Self::Stage(typed(&stage)?, stage)),
            None => (pipeline.taken_by_head() == MessageType::of::<M>()).then_some(Self::Head),
        }
    }

    pub(crate) fn write(&self, pipeline: &ChannelPipeline, message: M, promise: ChannelPromise) {
        match self {
            Self::Stage(stage, _) => stage.write(pipeline, message, promise),
            Self::Head => pipeline.write_reached_head(message, promise),
        }
    }

    #[inline(always)]
    pub(crate) fn write_and_flush(&self, pipeline: &ChannelPipeline, message: M) {
        let flush = match self {
            Self::Stage(stage, _) if !pipeline.lifecycle().is_output_closed() => {
                stage.write_for_flush(pipeline, message)
            }
            _ => self.write_for_flush_otherwise(pipeline, message),
        };
        if flush == FlushIs::LeftToCaller {
            self.flush(pipeline);
            pipeline.expected_flush_ended();
        }
    }

    /// At the head, or to a closed output.
    #[inline(never)]
    fn write_for_flush_otherwise(&self, pipeline: &ChannelPipeline, message: M) -> FlushIs {
        let mut slot = Some(message);
        pipeline.hold_lone_reply(&mut slot);
        let Some(message) = slot else { return FlushIs::Done };
        pipeline.output().expect_flush();
        self.write(pipeline, message, ChannelPromise::void());
        FlushIs::LeftToCaller
    }

    pub(crate) fn flush(&self, pipeline: &ChannelPipeline) {
        match self {
            Self::Stage(_, stage) => stage.operate(pipeline, Operation::Flush),
            Self::Head => pipeline.flush_reached_head(),
        }
    }
}

/// Writes and flushes at the head.
impl ChannelPipeline {
    #[inline(always)]
    pub(super) fn write_reached_head<M: 'static>(&self, message: M, promise: ChannelPromise) {
        if let Err(error) = self.admit_to_buffer() {
            return self.fail(promise, error);
        }
        // The compiler knows `M`, and reduces this to a move.
        let slot: &mut dyn Any = &mut Some(message);
        let Some(bytes) = slot.downcast_mut().and_then(Option::<Bytes>::take) else {
            return self.head().write(slot, promise);
        };
        self.publish_backlog(self.output().push(self.resources().spare_buffers(), bytes, promise));
    }

    /// Takes the message out of `slot` for a write and its flush, if it is the usual reply: bytes for
    /// an open output, and the only ones of their burst.
    #[inline(always)]
    pub(super) fn hold_lone_reply<M: 'static>(&self, slot: &mut Option<M>) -> bool {
        let Some(slot) = <dyn Any>::downcast_mut::<Option<Bytes>>(slot) else { return false };
        let Some(len) = slot.as_ref().map(Bytes::len) else { return false };
        let is_held = !self.lifecycle().is_output_closed()
            && self.is_on_fast_path(len)
            && self.will_send_after_burst()
            && self.output().hold_lone(slot, len);
        if is_held {
            self.handle().flow().set_buffered(len);
        }
        is_held
    }

    /// Makes a [`Window`] for the first reply of a burst, if there can be one.
    #[inline(never)]
    pub(super) fn open_window(&self) -> Option<Window<'_>> {
        let output = self.output();
        if !(output.is_empty() && self.is_on_fast_path(0) && self.will_send_after_burst()) {
            return None;
        }
        output.open_window(self.resources().spare_buffers());
        output.window()
    }

    /// Lets an encoder append to the outbound buffer.
    #[inline(always)]
    pub(super) fn encode_at_head<E: Encoder>(
        &self,
        encoder: &mut E,
        message: E::Message,
        promise: ChannelPromise,
    ) -> Result<()> {
        self.admit_to_buffer()?;
        let (outcome, pending) = self.output().push_encoded(
            self.resources().spare_buffers(),
            #[inline(always)]
            |buffer| encoder.encode(message, buffer),
            promise,
        );
        self.publish_backlog(pending);
        outcome
    }

    /// Ends a write and its flush, as nearly all replies of a burst but the first are made. `appended`
    /// is what the [`Window`] has returned.
    #[inline(always)]
    pub(super) fn end_write_in_window(&self, appended: Result<usize>) -> FlushIs {
        match appended {
            Ok(pending) if self.is_on_fast_path(pending) => {
                self.handle().flow().set_buffered(pending);
                self.output().extend_held_flush(pending);
                FlushIs::Done
            }
            outcome => self.leave_window(outcome.err()),
        }
    }

    #[cold]
    fn leave_window(&self, error: Option<Error>) -> FlushIs {
        self.output().expect_flush();
        // The published backlog is still that from before this write, to which the limit applies.
        let error = error.or_else(|| self.admit_to_buffer().err());
        self.publish_backlog(self.output().pending());
        if let Some(error) = error {
            self.fail(ChannelPromise::void(), error);
        }
        FlushIs::LeftToCaller
    }

    #[inline]
    pub(crate) fn publish_backlog(&self, pending: usize) {
        self.handle().flow().set_buffered(pending);
        if !self.is_on_fast_path(pending) {
            self.report_grown_backlog(pending);
        }
    }

    fn report_grown_backlog(&self, pending: usize) {
        // The report waits for one write only: a handler may keep writing while it is writable.
        if pending <= self.settings().water_marks.high || !self.output().take_expected_flush() {
            self.notify(Notice::BacklogChanged);
        }
    }

    /// Runs a write and its flush. The flush gets its chance before the channel is called
    /// unwritable, which spares a large message that the kernel takes whole two events.
    #[inline(always)]
    pub(crate) fn with_flush_following(&self, write_and_flush: impl FnOnce()) {
        self.output().expect_flush();
        write_and_flush();
        self.expected_flush_ended();
    }

    /// Reports the backlog, if the write has taken the expectation and so left that to its flush.
    #[inline]
    pub(super) fn expected_flush_ended(&self) {
        if !self.output().take_expected_flush() {
            self.notify(Notice::BacklogChanged);
        }
    }

    /// The usual flush is of a small reply, and is held for the end of the read burst.
    #[inline(always)]
    pub(super) fn flush_reached_head(&self) {
        let (output, flow) = (self.output(), self.handle().flow());
        if !output.mark_flushed() {
            // A transport may keep a queue of its own.
            if flow.buffered() == 0 {
                return;
            }
        } else if output.is_below_fast_path_limit(flow.buffered())
            && (output.is_flush_held() || self.will_send_after_burst())
        {
            return output.hold_flush();
        }
        self.perform(Operation::Flush);
    }

    #[inline]
    fn will_send_after_burst(&self) -> bool {
        self.input().is_in_burst()
            && !self.output().is_sending()
            && self.lifecycle().phase() >= Phase::Active
    }

    /// Whether no stage has a say in a flush, or a write in its mailbox that one must follow.
    #[inline]
    pub(super) fn flush_may_skip_stages(&self) -> bool {
        !self.chain().wants_flush_or_read() && self.handle().flow().is_clear()
    }

    /// Whether a backlog of `pending` bytes is of no concern to the core, as nearly none is.
    #[inline]
    pub(crate) fn is_on_fast_path(&self, pending: usize) -> bool {
        self.output().is_below_fast_path_limit(pending) && self.handle().flow().is_clear()
    }
}

/// The limit on the backlog.
impl ChannelPipeline {
    #[inline]
    pub(crate) fn check_output_open(&self) -> Result<()> {
        if self.lifecycle().is_output_closed() { Err(self.handle().closed_error()) } else { Ok(()) }
    }

    /// Refuses a write to a closed output, or onto a backlog that is over the limit already. A
    /// single write may be of any size.
    #[inline]
    pub(crate) fn admit_write(&self) -> Result<()> {
        self.admit_behind(self.handle().flow().pending())
    }

    /// What still waits in a task or a mailbox comes after this write, and so is not held against
    /// it. Each of those met the limit when it began to wait.
    #[inline]
    fn admit_to_buffer(&self) -> Result<()> {
        self.admit_behind(self.handle().flow().buffered())
    }

    #[inline]
    fn admit_behind(&self, backlog: usize) -> Result<()> {
        self.check_output_open()?;
        if self.output().is_below_fast_path_limit(backlog) {
            return Ok(());
        }
        self.check_backlog_limit(backlog)
    }

    fn check_backlog_limit(&self, backlog: usize) -> Result<()> {
        let limit = self.settings().max_pending_bytes;
        if backlog <= limit || self.is_exempt_from_limit() {
            return Ok(());
        }
        let error = backlog_error(limit);
        // A stream would be left with a gap.
        if self.handle().kind() != Kind::Datagram {
            self.notify(Notice::OverLimit(error.clone()));
        }
        Err(error)
    }

    /// Counts a message that must wait in a stage, and returns what it was charged.
    pub(crate) fn message_waits(&self, size: usize) -> usize {
        // Past the limit this aborts the channel, and the message fails when its turn comes.
        _ = self.admit_write();
        let size = size.saturating_add(MAIL_OVERHEAD);
        self.handle().flow().charge(size, self.settings().water_marks.high);
        size
    }

    pub(crate) fn message_stopped_waiting(&self, charged: usize) {
        self.handle().flow().discharge(charged);
        if self.handle().flow().is_unwritable() {
            // The handler may keep the message, and then nothing else would look.
            self.notify(Notice::FewerWritesWait);
        }
    }

    /// Tells other threads which writers fit the pipeline as it is now.
    pub(crate) fn refresh_writers(&self) {
        self.handle().refresh_writers(|anchor| match self.chain().entrance(anchor)? {
            Some(stage) => Some((stage.ports().takes?, stage.ports().size_hint)),
            None => Some((self.taken_by_head(), default_size_hint)),
        });
    }

    #[inline]
    pub(crate) fn taken_by_head(&self) -> MessageType {
        match self.handle().kind() {
            Kind::Client | Kind::Accepted => MessageType::of::<Bytes>(),
            Kind::Listener => MessageType::of::<Infallible>(),
            Kind::Datagram => MessageType::of::<Datagram>(),
        }
    }
}

pub(crate) fn backlog_error(limit: usize) -> Error {
    let message = format!("more than {limit} bytes wait to be sent (MaxPendingBytes)");
    own_failure(Error::new(ErrorKind::LimitExceeded, message))
}
