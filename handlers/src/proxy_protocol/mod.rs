//! HAProxy's PROXY protocol, versions 1 and 2, by which a load balancer tells a server who the client is.
//!
//! | to | use |
//! |---|---|
//! | require a header, and see the client in `peer_addr` and in the log | [`AcceptProxyHeader`] |
//! | begin a connection with a header | [`SendProxyHeader`] |
//!
//! Either comes first in its pipeline, in front of TLS, and leaves it when its work is done.
//!
//! ```
//! use nioxide_channel::EmbeddedChannel;
//! use nioxide_handlers::proxy_protocol::AcceptProxyHeader;
//!
//! let channel = EmbeddedChannel::new(|pipeline| pipeline.duplex(AcceptProxyHeader::new()));
//! channel.write_inbound("PROXY TCP4 192.0.2.7 198.51.100.1 50000 443\r\nhello");
//! assert_eq!(channel.channel().peer_addr().unwrap().to_string(), "192.0.2.7:50000");
//! assert_eq!(channel.read_inbound().unwrap(), "hello");
//! ```

mod accept;
mod header;
mod send;
mod v1;
mod v2;

use nioxide_channel::{Error, ErrorKind};

pub use self::accept::{AcceptProxyHeader, PROXY_HEADER, PROXY_PEER};
pub use self::header::ProxyHeader;
pub use self::send::SendProxyHeader;

fn malformed(fault: &str) -> Error {
    Error::new(ErrorKind::Decode, format!("invalid PROXY header: {fault}"))
}
