//! Any platform that mio supports.

use std::io;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use mio::{Interest, Registry, Token};
use socket2::{SockAddr, Socket};

pub(crate) const SOCKET_INTEREST: Interest = Interest::READABLE.add(Interest::WRITABLE);

pub(crate) fn accept(listener: &Socket) -> io::Result<(Socket, SockAddr)> {
    let (socket, peer) = listener.accept()?;
    socket.set_nonblocking(true)?;
    Ok((socket, peer))
}

pub(crate) fn recv(socket: &Socket, room: &mut [MaybeUninit<u8>]) -> io::Result<usize> {
    socket.recv(room)
}

pub(crate) fn send(socket: &Socket, bytes: &[u8]) -> io::Result<usize> {
    socket.send_with_flags(bytes, super::SEND_FLAGS)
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
