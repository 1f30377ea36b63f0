//! Work that a request began, and the end of the input that waits for it.

use std::time::Duration;

use nioxide_event_loop::executor::TimerId;
use nioxide_event_loop::{Error, ErrorKind};

use super::{LocalChannel, ReadPause};
use crate::handle::CloseReason;
use crate::pipeline::{Exchange, Held};
use crate::state::Rank;

/// No event tells that a handler's [`Exchange`] has changed.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub(crate) struct Work<'a> {
    pub(super) channel: &'a LocalChannel,
}

#[derive(Default)]
pub(super) struct Extra(Option<PostponedEnd>);

/// How the input has ended, at the end of the pipeline.
pub(super) enum InputEnd {
    Eof,
    Refused(Error),
}

struct PostponedEnd {
    end: InputEnd,
    deadline: Option<TimerId>,
    next_look: Option<TimerId>,
    _pause: ReadPause,
}

/// What is in flight.
impl Work<'_> {
    pub(super) fn hold_ended(self) {
        if self.is_end_postponed() && !self.has(Held::Work) {
            self.channel.defer(|channel| channel.work().review_postponed_end());
        }
        self.channel.drainer().review_soon();
    }

    pub(super) fn has(self, held: Held) -> bool {
        self.channel.pipeline().holds().has(held)
    }

    /// See [`HandlerContext::exchange`](crate::HandlerContext::exchange).
    pub(crate) fn exchange(self) -> Exchange {
        let channel = self.channel;
        let is_working = self.has(Held::Work)
            || channel.input().is_guarded(channel.handle())
            || (self.has(Held::Output) && !channel.output().is_stuck())
            || (channel.reader().holds_input() && !channel.input().is_backlogged());
        if is_working { Exchange::Working } else { channel.pipeline().chain().exchange() }
    }

    /// Whether a close now would lose a reply that is owed.
    pub(super) fn owes_a_reply(self) -> bool {
        self.has(Held::Work) || self.channel.pipeline().chain().exchange() == Exchange::Working
    }

    /// Whether a close now would come in the middle of a message or an exchange. A relay cannot
    /// tell, and so always is.
    pub(super) fn is_mid_exchange(self) -> bool {
        self.channel.relay().is_linked()
            || self.has(Held::Work)
            || self.channel.pipeline().chain().exchange() != Exchange::Idle
            || self.channel.reader().has_undelivered_input()
    }
}

/// The end of the input.
impl Work<'_> {
    /// Acts on `end` once the work in flight is over.
    pub(super) fn end_input_when_done(self, end: InputEnd) {
        let channel = self.channel;
        if !self.owes_a_reply() {
            return self.end_input(end);
        }
        if self.is_end_postponed() {
            return;
        }
        let limit = channel.settings().work_timeout;
        let deadline = limit.and_then(|limit| {
            channel.schedule(limit, move |channel| {
                let message = format!("work outlasted the input by {limit:?} (WorkTimeout)");
                channel.closer().give_up(Error::new(ErrorKind::TimedOut, message));
            })
        });
        let _pause = ReadPause::new(channel.handle(), Rank::Firm);
        channel.extras.make().work.0 =
            Some(PostponedEnd { end, deadline, next_look: None, _pause });
        self.review_postponed_end();
    }

    pub(super) fn stop_waiting(self) {
        self.take_postponed_end();
    }

    fn is_end_postponed(self) -> bool {
        self.channel.extras.look(|it| it.work.0.as_ref().map(drop)).is_some()
    }

    fn review_postponed_end(self) {
        let channel = self.channel;
        if !self.owes_a_reply() {
            if let Some(postponed) = self.take_postponed_end() {
                self.end_input(postponed.end);
            }
        } else if !self.has(Held::Work)
            && let Some(postponed) = &mut channel.extras.make().work.0
        {
            channel.cancel_timer(postponed.next_look);
            postponed.next_look =
                channel.schedule(LOOK_INTERVAL, |it| it.work().review_postponed_end());
        }
    }

    fn take_postponed_end(self) -> Option<PostponedEnd> {
        let postponed = self.channel.extras.look(|it| it.work.0.take())?;
        self.channel.cancel_timer(postponed.deadline);
        self.channel.cancel_timer(postponed.next_look);
        Some(postponed)
    }

    fn end_input(self, end: InputEnd) {
        let channel = self.channel;
        match end {
            InputEnd::Refused(error) => channel.ending().close_for_error(error),
            InputEnd::Eof if channel.relay().is_linked() => {
                channel.relay().pass_eof_on();
                channel.closer().close_if_both_halves_ended();
            }
            InputEnd::Eof => channel.ending().close_cleanly(CloseReason::Peer),
        }
    }
}
