//! One side of a [`link`](crate::link): what happens here, done to the channel at the other end.

use super::LocalChannel;
use crate::pipeline::{Anchor, Operation};
use crate::{Channel, ChannelPromise, ReadPause};

pub(super) struct Link {
    peer: Channel,
    /// On the peer, while this channel cannot take its bytes.
    pause: Option<ReadPause>,
}

impl LocalChannel {
    pub(crate) fn link_to(&self, peer: Channel, pause: ReadPause) {
        let replaced = self.rare().link.replace(Link { peer, pause: Some(pause) });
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

    /// Holds a pause on the peer for as long as this channel is unconnected or unwritable.
    pub(super) fn sync_link(&self) {
        let has_room = self.handle.is_active() && !self.writing.is_announced_unwritable.get();
        let released = self.peek_rare(|rare| {
            let Link { peer, pause } = rare.link.as_mut()?;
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
        self.linked_channel().inspect(|peer| peer.tell(|peer| peer.follow_linked_eof())).is_some()
    }

    fn follow_linked_eof(&self) {
        if self.handle.is_active() {
            self.start(Anchor::Tail, Operation::ShutdownOutput(ChannelPromise::void()));
        } else {
            self.rare().shuts_output_once_active = true;
        }
    }

    pub(super) fn close_linked_channel(&self) {
        if let Some(link) = self.peek_rare(|rare| rare.link.take()) {
            let close = || Operation::Close(ChannelPromise::void());
            link.peer.tell(move |peer| peer.start(Anchor::Tail, close()));
        }
    }
}
