//! Linux with epoll.

mod affinity;
mod alarm;
mod file;
mod socket;

pub(crate) use self::affinity::{allowed_cores, pin_thread};
pub(crate) use self::alarm::Alarm;
pub use self::file::send_file;
pub(crate) use self::socket::{
    SOCKET_INTEREST, accept, has_connection_waiting, recv, send, unacknowledged,
};
pub use self::socket::{peer_credentials, unsent};
