//! Joining two channels into a relay.

use nioxide_event_loop::{Error, ErrorKind, Result};

use crate::core::{LinkEvent, ReadPause, route};
use crate::handle::{Channel, CloseReason, Kind};
use crate::state::Rank;

/// Joins the fates of two streams that relay to each other. Moving the bytes is up to their
/// handlers. In each direction:
///
/// - one does not read while the other is unwritable, or not connected yet, except for the
///   handshakes that keep it from being [ready](Channel::ready);
/// - when one's EOF reaches the end of its pipeline, the other's output is shut down;
/// - when one's peer resets, what it sent before that is still read, even if a send fails first;
/// - when one closes, the other sends what it has queued and closes too. Its peer sees a clean end
///   only if that was an EOF or a plain [`close`](Channel::close). After a reset, an error, an abort,
///   a failed connect or the loop's shutdown, it gets the bytes that came and then a reset.
///
/// A [drain](Channel::drain) lets a relay run until its peers end it, or cuts it at the deadline.
///
/// This takes the place of [`PauseReadingAt`](crate::ChannelOption::PauseReadingAt), which would
/// make each direction wait for the other. The two may be on different loops. It fails if either
/// is a listener, or was never registered.
pub fn link(a: &Channel, b: &Channel) -> Result<()> {
    if let Some(stray) = [a, b].into_iter().find(|it| it.is_open() && it.executor().is_none()) {
        let message = format!("channel {} must be registered before it is linked", stray.id());
        return Err(Error::new(ErrorKind::NotRegistered, message));
    }
    if let Some(listener) = [a, b].into_iter().find(|it| it.kind() == Kind::Listener) {
        let message = format!("channel {} is a listener, and cannot be linked", listener.id());
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    for (this, peer) in [(a, b.clone()), (b, a.clone())] {
        // From now, not from when the other loop gets to it.
        let (pause, closed) = (ReadPause::new(&peer, Rank::Link), this.clone());
        route::run(this, move |local| match local {
            Ok(local) => local.relay().link_to(peer, pause),
            Err(_) => {
                let reason = closed.close_reason().or(Some(CloseReason::Shutdown));
                route::tell(&peer, |peer| peer.relay().follow(LinkEvent::PeerClosed(reason)));
            }
        });
    }
    Ok(())
}
