//! The calls on a datagram socket, which are the same on every platform.

use std::io;
use std::net::SocketAddr;

use socket2::{SockAddr, SockAddrStorage, Socket};

/// More than UDP can carry, so that a read which fills it has been cut.
const ROOM: usize = 64 * 1024;

/// Reads one datagram in place of what `landing` held, and returns its sender.
pub(crate) fn receive(socket: &Socket, landing: &mut Vec<u8>) -> io::Result<Option<SocketAddr>> {
    landing.clear();
    landing.reserve_exact(ROOM);
    let (len, sender) = socket.recv_from(&mut landing.spare_capacity_mut()[..ROOM])?;
    if len >= ROOM {
        let message = format!("dropped a datagram of {ROOM} bytes or more");
        return Err(io::Error::new(io::ErrorKind::InvalidData, message));
    }
    // SAFETY: `recv_from` has initialised `len` bytes at the start of the empty vector.
    unsafe { landing.set_len(len) };
    Ok(sender.as_socket())
}

/// Makes a datagram socket forget its peer. Linux also takes back a port of its own choosing.
pub fn disconnect(socket: &Socket) -> io::Result<()> {
    // SAFETY: zeros are an address of the family `AF_UNSPEC`, at any length that the storage holds.
    let nobody = unsafe { SockAddr::new(SockAddrStorage::zeroed(), socket.local_addr()?.len()) };
    // The BSDs do as asked, and then complain about the family.
    socket
        .connect(&nobody)
        .or_else(|error| if socket.peer_addr().is_ok() { Err(error) } else { Ok(()) })
}
