//! One side of a [`link`](crate::link): what happens here, done to the channel at the other end.

use std::io::{self, ErrorKind::BrokenPipe, ErrorKind::ConnectionReset};
use std::net::Shutdown;

use nioxide_event_loop::Error;

use super::LocalChannel;
use crate::pipeline::{Anchor, Event, Operation};
use crate::{Channel, ChannelPromise, CloseReason, ReadPause};

pub(super) struct Link {
    peer: Channel,
    /// On the peer, while this channel cannot take its bytes.
    pause: Option<ReadPause>,
    /// Ends this channel, once the input that came before it has been passed on.
    send_failure: Option<Error>,
}

impl LocalChannel {
    pub(crate) fn link_to(&self, peer: Channel, pause: ReadPause) {
        let link = Link { peer, pause: Some(pause), send_failure: None };
        let replaced = self.rare().link.replace(link);
        drop(replaced);
        if self.lifecycle().is_closing() {
            return self.close_linked_channel();
        }
        self.sync_link();
        self.review_backlog();
        if self.lifecycle().is_input_ended() {
            self.end_linked_output();
        }
    }

    pub(super) fn is_linked(&self) -> bool {
        self.linked_channel().is_some()
    }

    fn linked_channel(&self) -> Option<Channel> {
        self.peek_rare(|rare| Some(rare.link.as_ref()?.peer.clone()))
    }

    /// Holds a pause on the peer for as long as this channel is unconnected or unwritable. An output
    /// that has ended never turns writable, and a relay learns of that only by writing to it.
    pub(super) fn sync_link(&self) {
        let is_backed_up =
            self.writing.is_announced_unwritable.get() && !self.lifecycle().is_output_closed();
        let has_room = self.handle.is_active() && !is_backed_up;
        let released = self.peek_rare(|rare| {
            let Link { peer, pause, .. } = rare.link.as_mut()?;
            if !has_room {
                pause.get_or_insert_with(|| peer.pause_reading());
            }
            pause.take_if(|_| has_room)
        });
        drop(released);
    }

    pub(super) fn link_became_active(&self) {
        self.sync_link();
        if self.peek_rare(|rare| Some(rare.shuts_output_once_active)) == Some(true) {
            self.follow_linked_eof();
        }
    }

    /// Passes this channel's EOF on to the peer, and says whether there is one.
    pub(super) fn end_linked_output(&self) -> bool {
        if let Some(error) = self.take_send_failure() {
            self.fire(Event::Error(error.clone()));
            self.abort(CloseReason::Error(error));
            return true;
        }
        self.linked_channel().inspect(|peer| peer.tell(|peer| peer.follow_linked_eof())).is_some()
    }

    fn follow_linked_eof(&self) {
        if self.handle.is_active() {
            self.start(Anchor::Tail, Operation::ShutdownOutput(ChannelPromise::void()));
        } else {
            self.rare().shuts_output_once_active = true;
        }
    }

    /// Whoever refuses an upload replies and resets, and the send may fail before the reply is
    /// read. So a relay drops what it cannot send and reads on. Returns whether this one does.
    ///
    /// Pausing the linked channel instead would deadlock two that fail together.
    pub(super) fn postpone_send_failure(&self, error: &Error) -> bool {
        // After any other error a later send might succeed, and leave a gap in the stream.
        let cause = error.downcast_ref().map(io::Error::kind);
        let reads_on = matches!(cause, Some(BrokenPipe | ConnectionReset))
            && self.is_linked()
            && self.handle.is_active()
            && !self.lifecycle().is_drain_requested()
            && (!self.reading.has_eof.get() || self.holds_input());
        if reads_on {
            self.peek_rare(|rare| {
                rare.link.as_mut()?.send_failure.get_or_insert_with(|| error.clone());
                Some(())
            });
            // The peer of a Unix socket may have shut only its input, and then no EOF would come.
            _ = self.backend().shutdown(self.key.get(), Shutdown::Read);
            self.discard_writes(|| error.clone());
            self.complete_shutdown_promises(&Err(error.clone()));
        }
        reads_on
    }

    pub(super) fn take_send_failure(&self) -> Option<Error> {
        self.peek_rare(|rare| rare.link.as_mut()?.send_failure.take())
    }

    pub(super) fn close_linked_channel(&self) {
        if let Some(link) = self.peek_rare(|rare| rare.link.take()) {
            let close = || Operation::Close(ChannelPromise::void());
            link.peer.tell(move |peer| peer.start(Anchor::Tail, close()));
        }
    }
}
