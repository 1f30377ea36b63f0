//! In place of `linux_extras`, on other systems.

use std::io;

use socket2::Socket;

/// The user, the group and the process at the other end of a Unix socket.
pub fn peer_credentials(_: &Socket) -> io::Result<(u32, u32, Option<u32>)> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn has_connection_waiting(_: &Socket) -> bool {
    false
}

pub(crate) fn allowed_cores() -> io::Result<Vec<usize>> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn pin_thread(_: usize) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Says that a file must be read, and cannot be sent by the kernel.
pub fn send_file(_: &Socket, _: &std::fs::File, _offset: u64, _len: usize) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}
