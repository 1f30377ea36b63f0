//! Where a socket is, and where one should connect.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::{fmt, io};

use nioxide_event_loop::PromiseFuture;

/// The address of one end of a channel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Address {
    /// An IPv4 or IPv6 address with its port.
    Ip(SocketAddr),
}

impl Address {
    /// The IP address and port, if it has them.
    pub fn as_ip(&self) -> Option<SocketAddr> {
        let Self::Ip(ip) = self;
        Some(*ip)
    }

    /// Whether it is a wildcard, such as `0.0.0.0`.
    pub(crate) fn is_unspecified(&self) -> bool {
        self.as_ip().is_some_and(|ip| ip.ip().is_unspecified())
    }

    pub(crate) fn from_socket(address: &socket2::SockAddr) -> Option<Self> {
        address.as_socket().map(Self::Ip)
    }

    pub(crate) fn to_socket(&self) -> socket2::SockAddr {
        let Self::Ip(ip) = self;
        (*ip).into()
    }
}

impl From<SocketAddr> for Address {
    fn from(ip: SocketAddr) -> Self {
        Self::Ip(ip)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Ip(ip) = self;
        ip.fmt(f)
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
