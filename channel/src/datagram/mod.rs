//! UDP: its message, and what only a datagram channel can do.

mod multicast;

use std::net::SocketAddr;

use bytes::Bytes;

pub(crate) use self::multicast::hear_own_groups_only;

/// What a [UDP channel](crate::ChannelBuilder::datagram) reads and writes: a payload, which may be
/// empty, and the peer that it came from or goes to.
///
/// A datagram of any size arrives whole, and leaves whole or not at all. One that cannot be sent
/// fails alone, to its promise or else to the pipeline; so does one that finds more than
/// [`MaxPendingBytes`](crate::ChannelOption::MaxPendingBytes) waiting. A connected channel is also
/// told, as an error in its pipeline, when its peer's port is closed. No error closes the channel.
///
/// ```
/// # use nioxide_channel::*;
/// # use std::net::{SocketAddr, UdpSocket};
/// let group = NioEventLoopGroup::new(1)?;
/// let shouter = ChannelBuilder::datagram().handler(|pipeline| {
///     pipeline.on_read(|ctx, datagram| {
///         ctx.write_and_flush(datagram.reply(datagram.payload.to_ascii_uppercase()))
///     })
/// });
/// group.register(&shouter).wait()?;
/// shouter.bind(SocketAddr::from(([127, 0, 0, 1], 0))).wait()?;
///
/// let (client, mut reply) = (UdpSocket::bind("127.0.0.1:0")?, [0; 2]);
/// client.send_to(b"hi", shouter.local_addr().expect("bound"))?;
/// client.recv(&mut reply)?;
/// assert_eq!(&reply, b"HI");
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Datagram {
    /// At most 65,507 bytes over IPv4, and 65,527 over IPv6.
    pub payload: Bytes,
    /// The sender of one that was read, and the target of one that is written. `None` stands for
    /// the peer of a connected channel, which is how plain bytes convert.
    pub peer: Option<SocketAddr>,
}

impl Datagram {
    /// One that goes to `peer`.
    pub fn to(peer: SocketAddr, payload: impl Into<Bytes>) -> Self {
        Self { payload: payload.into(), peer: Some(peer) }
    }

    /// One that goes to where this came from.
    ///
    /// On a wildcard address the kernel picks its source, which on a host with several addresses
    /// may not be the one that the peer wrote to. Bind a channel to each address there.
    #[must_use]
    pub fn reply(&self, payload: impl Into<Bytes>) -> Self {
        Self { payload: payload.into(), peer: self.peer }
    }
}

macro_rules! convert_payloads {
    ($($payload:ty),+) => {$(
        impl From<$payload> for Datagram {
            fn from(payload: $payload) -> Self {
                Self { payload: payload.into(), peer: None }
            }
        }
    )+};
}

convert_payloads!(Bytes, Vec<u8>, String, &'static [u8], &'static str);
