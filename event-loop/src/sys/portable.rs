//! Any platform that mio supports.

use std::io;
use std::time::{Duration, Instant};

use mio::{Interest, Registry, Token};
use socket2::{SockAddr, Socket};

pub(crate) const SOCKET_INTEREST: Interest = Interest::READABLE.add(Interest::WRITABLE);

pub(crate) fn accept(listener: &Socket) -> io::Result<(Socket, SockAddr)> {
    let (socket, peer) = listener.accept()?;
    socket.set_nonblocking(true)?;
    Ok((socket, peer))
}

pub(crate) fn unacknowledged(_: &Socket) -> Option<usize> {
    None
}

/// Leaves timeouts to mio, which rounds them up to what the platform can express.
pub(crate) struct Alarm;

impl Alarm {
    pub(crate) fn open(_: &Registry, _: Token) -> io::Result<Self> {
        Ok(Self)
    }

    pub(crate) fn cover(&mut self, _: Instant, timeout: Duration) -> Duration {
        timeout
    }
}
