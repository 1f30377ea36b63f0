//! Deciding that a channel is to close, and whether its peer may take what it got for the whole.
//!
//! A close travels through the pipeline, and sends what is queued. A whole stream then ends in FIN,
//! and one that is cut short in a reset. An abort sends nothing more, and always resets.

use std::cell::Cell;

use nioxide_event_loop::{Error, ErrorKind};

use super::{LocalChannel, ReadPause};
use crate::handle::{Anchor, CloseReason, is_about_input};
use crate::output::ChannelPromise;
use crate::pipeline::Operation;
use crate::state::Rank;

#[derive(Clone, Copy)]
pub(crate) struct Ending<'a> {
    pub(super) channel: &'a LocalChannel,
}

#[derive(Default)]
pub(super) struct State {
    end: Cell<End>,
    /// The channel has started a close of its own at the tail, and so starts no second one.
    has_started_close: Cell<bool>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum End {
    #[default]
    Whole,
    CutShort,
}

impl Ending<'_> {
    /// Closes from the tail, so that outbound handlers can send what they hold first.
    pub(super) fn close_cleanly(self, reason: CloseReason) {
        self.decide(reason, || false);
        self.start_close();
    }

    /// Closes with a reset, even if a clean close has begun.
    pub(super) fn cut_short(self, reason: CloseReason) {
        self.mark_cut_short(reason);
        self.start_close();
    }

    /// See [`HandlerContext::cut_short`](crate::HandlerContext::cut_short).
    pub(crate) fn cut_short_soon(self, error: Error) {
        self.mark_cut_short(CloseReason::Error(error));
        self.channel.defer(|channel| channel.ending().start_close());
    }

    /// For an error that no handler has kept.
    pub(super) fn close_for_error(self, error: Error) {
        self.decide(CloseReason::Error(error.clone()), || !self.is_only_bad_input(&error));
        if error.kind() == ErrorKind::Closed && self.channel.relay().is_linked() {
            // The linked channel has closed, but its last writes may be tasks from another loop.
            let pause = ReadPause::new(self.channel.handle(), Rank::Firm);
            return self.channel.defer(move |channel| {
                channel.ending().start_close();
                drop(pause);
            });
        }
        self.start_close();
    }

    /// See [`HandlerContext::close_with`](crate::HandlerContext::close_with).
    pub(crate) fn close_soon_with(self, error: Error) {
        self.decide(CloseReason::Error(error.clone()), || match error.kind() {
            ErrorKind::TimedOut => self.channel.work().is_mid_exchange(),
            _ => !self.is_only_bad_input(&error),
        });
        self.channel.defer(|channel| channel.ending().start_close());
    }

    pub(super) fn close_for_shutdown(self) {
        self.decide(CloseReason::Shutdown, || self.channel.work().is_mid_exchange());
        self.start_close();
    }

    /// `reason` serves if the close had none. A failure that it has overtaken cuts it short.
    pub(super) fn close_reached_head(self, reason: CloseReason) {
        if let Some(error) = self.channel.pipeline().postponed_error() {
            self.mark_cut_short(CloseReason::Error(error));
        }
        self.channel.handle().suggest_close_reason(reason);
    }

    pub(super) fn end(self) -> End {
        self.channel.ending.end.get()
    }

    pub(crate) fn is_cut_short(self) -> bool {
        self.end() == End::CutShort
    }

    fn mark_cut_short(self, reason: CloseReason) {
        if !self.channel.lifecycle().is_closed() {
            self.channel.handle().suggest_close_reason(reason);
            self.mark_if(|| true);
        }
    }

    /// The first reason stands, and so does the end that came with it.
    fn decide(self, reason: CloseReason, cuts_short: impl FnOnce() -> bool) {
        if self.channel.handle().close_reason().is_none() {
            self.mark_if(cuts_short);
            self.channel.handle().suggest_close_reason(reason);
        }
    }

    /// Only a stream can be cut short.
    fn mark_if(self, cuts_short: impl FnOnce() -> bool) {
        if self.channel.handle().is_stream() && cuts_short() {
            self.channel.ending.end.set(End::CutShort);
        }
    }

    /// Whether `error` is the peer's own fault, and costs it no reply.
    fn is_only_bad_input(self, error: &Error) -> bool {
        is_about_input(error)
            && !self.channel.relay().is_linked()
            && !self.channel.work().owes_a_reply()
    }

    fn start_close(self) {
        let channel = self.channel;
        if !channel.lifecycle().is_closing() && !channel.ending.has_started_close.replace(true) {
            channel.pipeline().start(Anchor::Tail, Operation::Close(ChannelPromise::void()));
        }
    }
}
