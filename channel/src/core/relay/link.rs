//! The state of one side of a link, and what that side is to do when the other ends.

use nioxide_event_loop::{Error, ErrorKind};

use crate::core::ReadPause;
use crate::handle::{Channel, CloseReason};
use crate::state::Rank;

#[derive(Default)]
pub(in crate::core) struct Link {
    peer: Option<Channel>,
    /// On the peer, while this channel cannot take its bytes.
    pause: Option<ReadPause>,
    /// The peer's input ended before this channel had connected.
    owes_fin: bool,
}

/// What has happened, at either end.
pub(crate) enum LinkEvent {
    Connected,
    PeerInputEnded,
    PeerClosed(Option<CloseReason>),
}

pub(super) enum Action {
    Nothing,
    ShutDownOutput,
    Close,
    CutShort(CloseReason),
}

/// The guards that these return are to be dropped with nothing borrowed.
impl Link {
    pub(super) fn join(&mut self, peer: Channel, pause: ReadPause) -> Option<ReadPause> {
        self.peer = Some(peer);
        self.pause.replace(pause)
    }

    pub(super) fn part(&mut self) -> Option<(Channel, Option<ReadPause>)> {
        Some((self.peer.take()?, self.pause.take()))
    }

    pub(super) fn peer(&self) -> Option<&Channel> {
        self.peer.as_ref()
    }

    /// Pauses the peer, or lets it read on.
    pub(super) fn set_room(&mut self, has_room: bool) -> Option<ReadPause> {
        if has_room {
            return self.pause.take();
        }
        let peer = self.peer.as_ref()?;
        self.pause.get_or_insert_with(|| ReadPause::new(peer, Rank::Link));
        None
    }

    /// A channel closes after its peer, and as cleanly as that did.
    pub(super) fn react(&mut self, event: LinkEvent, is_active: bool) -> Action {
        use CloseReason as R;
        let (kind, message) = (ErrorKind::Closed, "the linked channel has ended");
        match event {
            LinkEvent::Connected if self.owes_fin && is_active => Action::ShutDownOutput,
            LinkEvent::Connected => Action::Nothing,
            LinkEvent::PeerInputEnded if is_active => Action::ShutDownOutput,
            LinkEvent::PeerInputEnded => {
                self.owes_fin = true;
                Action::Nothing
            }
            LinkEvent::PeerClosed(None | Some(R::Local | R::Peer | R::Drained)) => Action::Close,
            LinkEvent::PeerClosed(Some(R::Shutdown)) => Action::CutShort(R::Shutdown),
            LinkEvent::PeerClosed(Some(R::Aborted)) => {
                Action::CutShort(R::Error(Error::new(kind, format!("{message}: it was aborted"))))
            }
            LinkEvent::PeerClosed(Some(R::Error(cause))) => {
                Action::CutShort(R::Error(Error::with_source(kind, message, cause)))
            }
        }
    }
}
