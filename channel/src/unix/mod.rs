//! What only Unix sockets have: their names, their files, and a peer whom the kernel vouches for.

mod address;
mod credentials;
mod socket_file;

pub use address::UnixAddress;
pub use credentials::PeerCredentials;
pub(crate) use socket_file::SocketFile;
