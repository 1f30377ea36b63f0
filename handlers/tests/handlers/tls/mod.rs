//! TLS, against rustls's own buffered connections.

mod closing;
mod connecting;
mod draining;
mod early_data;
mod handshake;
mod memory;
mod names;
mod peer;
pub(crate) mod pki;
mod random_ends;
mod records;
mod sockets;
mod starttls;
