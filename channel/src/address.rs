//! Where a socket is, and where one should connect.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use nioxide_event_loop::{PromiseFuture, Result};
use socket2::Domain;

use crate::UnixAddress;

/// The address of one end of a channel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Address {
    /// An IPv4 or IPv6 address with its port.
    Ip(SocketAddr),
    /// That of a Unix stream socket.
    Unix(UnixAddress),
}

impl Address {
    /// The address of the Unix socket at `path`. See [`UnixAddress::new`].
    pub fn unix(path: impl AsRef<Path>) -> Result<Self> {
        UnixAddress::new(path).map(Self::Unix)
    }

    /// The IP address and port, if it has them.
    pub fn as_ip(&self) -> Option<SocketAddr> {
        match self {
            Self::Ip(ip) => Some(*ip),
            Self::Unix(_) => None,
        }
    }

    /// The socket's file, if it has one.
    pub fn as_path(&self) -> Option<&Path> {
        match self {
            Self::Ip(_) => None,
            Self::Unix(unix) => unix.as_path(),
        }
    }

    pub(crate) fn is_unix(&self) -> bool {
        matches!(self, Self::Unix(_))
    }

    /// Whether it is a wildcard, such as `0.0.0.0`.
    pub(crate) fn is_unspecified(&self) -> bool {
        self.as_ip().is_some_and(|ip| ip.ip().is_unspecified())
    }

    pub(crate) fn from_socket(address: &socket2::SockAddr) -> Option<Self> {
        let unix = || UnixAddress::from_socket(address).map(Self::Unix);
        address.as_socket().map(Self::Ip).or_else(unix)
    }

    pub(crate) fn to_socket(&self) -> io::Result<socket2::SockAddr> {
        match self {
            Self::Ip(ip) => Ok((*ip).into()),
            Self::Unix(unix) => unix.to_socket(),
        }
    }

    pub(crate) fn domain(&self) -> Domain {
        self.as_ip().map_or(Domain::UNIX, Domain::for_address)
    }
}

impl From<SocketAddr> for Address {
    fn from(ip: SocketAddr) -> Self {
        Self::Ip(ip)
    }
}

impl From<UnixAddress> for Address {
    fn from(unix: UnixAddress) -> Self {
        Self::Unix(unix)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip(ip) => ip.fmt(f),
            Self::Unix(unix) => unix.fmt(f),
        }
    }
}

/// Lets the standard library's sockets dial a channel's address.
impl ToSocketAddrs for Address {
    type Iter = std::option::IntoIter<SocketAddr>;

    fn to_socket_addrs(&self) -> io::Result<Self::Iter> {
        Ok(self.as_ip().into_iter())
    }
}

/// The target of a connect: one address, or a name that yields several when asked.
#[derive(Clone)]
pub struct Remote(Target);

#[derive(Clone)]
enum Target {
    Address(Address),
    Name(Arc<str>, Arc<dyn Fn() -> PromiseFuture<Vec<Address>> + Send + Sync>),
}

impl Remote {
    /// A target whose addresses come from `look_up`, which is called on the channel's loop for
    /// each connect and so must not block. `name` appears in errors.
    pub fn named(
        name: impl Into<Arc<str>>,
        look_up: impl Fn() -> PromiseFuture<Vec<Address>> + Send + Sync + 'static,
    ) -> Self {
        Self(Target::Name(name.into(), Arc::new(look_up)))
    }

    /// Starts finding the addresses to try, best first.
    #[must_use]
    pub fn addresses(&self) -> PromiseFuture<Vec<Address>> {
        match &self.0 {
            Target::Address(address) => PromiseFuture::ready(Ok(vec![address.clone()])),
            Target::Name(_, look_up) => look_up(),
        }
    }
}

impl From<Address> for Remote {
    fn from(address: Address) -> Self {
        Self(Target::Address(address))
    }
}

impl From<SocketAddr> for Remote {
    fn from(ip: SocketAddr) -> Self {
        Address::from(ip).into()
    }
}

impl From<UnixAddress> for Remote {
    fn from(unix: UnixAddress) -> Self {
        Address::from(unix).into()
    }
}

impl From<&Address> for Remote {
    fn from(address: &Address) -> Self {
        address.clone().into()
    }
}

impl From<&Remote> for Remote {
    fn from(remote: &Remote) -> Self {
        remote.clone()
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Target::Address(address) => address.fmt(f),
            // A name may come from a peer, and ends up in logs.
            Target::Name(name, _) => name.escape_debug().fmt(f),
        }
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Remote({self})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unix_address_costs_an_ip_channel_nothing() {
        assert_eq!(size_of::<Option<Address>>(), size_of::<SocketAddr>());
    }
}
