//! What Linux offers with any selector: peer credentials, pinning, and sending from a file.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::{io, mem, ptr};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use socket2::Socket;

/// The user, the group and the process at the other end of a Unix socket.
pub fn peer_credentials(socket: &Socket) -> io::Result<(u32, u32, Option<u32>)> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut len = size_of::<libc::ucred>() as libc::socklen_t;
    let (level, name, value) = (libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast());
    // SAFETY: the descriptor is open while it is borrowed, and `value` has room for `len` bytes.
    if unsafe { libc::getsockopt(socket.as_raw_fd(), level, name, value, &raw mut len) } != 0 {
        return Err(io::Error::last_os_error());
    }
    // Zero stands for a process that this one's namespace does not show.
    Ok((peer.uid, peer.gid, u32::try_from(peer.pid).ok().filter(|&pid| pid != 0)))
}

pub(crate) fn has_connection_waiting(listener: &Socket) -> bool {
    poll(&mut [PollFd::new(listener, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
}

/// The cores on which the calling thread may run.
pub(crate) fn allowed_cores() -> io::Result<Vec<usize>> {
    let allowed = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect())
}

/// Takes one of the [`allowed_cores`].
pub(crate) fn pin_thread(core: usize) -> io::Result<()> {
    let mut only = CpuSet::new();
    only.set(core);
    Ok(sched_setaffinity(None, &only)?)
}

/// Sends up to `len` bytes of `file` from `offset` on, without copying them. Zero is the end of
/// the file, and `Unsupported` says that this file, or this platform, must be read instead.
pub fn send_file(socket: &Socket, file: &File, offset: u64, len: usize) -> io::Result<usize> {
    let mut offset = libc::off_t::try_from(offset).map_err(|_| io::ErrorKind::Unsupported)?;
    let sent = without_sigpipe(|| {
        // SAFETY: both descriptors are open while they are borrowed, and `offset` is writable.
        let sent =
            unsafe { libc::sendfile(socket.as_raw_fd(), file.as_raw_fd(), &raw mut offset, len) };
        usize::try_from(sent).map_err(|_| io::Error::last_os_error())
    });
    sent.map_err(|error| match error.raw_os_error() {
        Some(libc::EINVAL | libc::ENOSYS | libc::EOVERFLOW) => io::ErrorKind::Unsupported.into(),
        _ => error,
    })
}

/// `sendfile` has no `MSG_NOSIGNAL`, and may raise the signal even if it has sent some bytes. So
/// the signal is blocked for the call, and taken off the thread before it is let through again.
fn without_sigpipe<T>(call: impl FnOnce() -> T) -> T {
    // SAFETY: a signal set and a time are plain integers, for which zero is valid. Each pointer is
    // to one of these locals, or null where the call allows that.
    unsafe {
        let [mut sigpipe, mut before]: [libc::sigset_t; 2] = mem::zeroed();
        let no_wait: libc::timespec = mem::zeroed();
        libc::sigaddset(&raw mut sigpipe, libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const sigpipe, &raw mut before);
        let outcome = call();
        libc::sigtimedwait(&raw const sigpipe, ptr::null_mut(), &raw const no_wait);
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, ptr::null_mut());
        outcome
    }
}
