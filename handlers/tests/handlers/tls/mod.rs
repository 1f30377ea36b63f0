//! TLS, against rustls's own buffered connections.

mod closing;
mod handshake;
mod peer;
mod pki;
mod records;
mod sockets;
mod starttls;
