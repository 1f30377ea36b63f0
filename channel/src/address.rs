//! Where a channel should connect.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use nioxide_event_loop::PromiseFuture;

pub(crate) use nioxide_event_loop::seam::Address;
use nioxide_event_loop::seam::UnixAddress;

use crate::resolver::{Lookup, Resolver};

/// The target of a connect: one address, or a name that yields several when asked.
#[derive(Clone)]
pub struct Remote(Target);

#[derive(Clone)]
enum Target {
    Address(Address),
    Name(Arc<str>, Arc<dyn Fn() -> PromiseFuture<Vec<Address>> + Send + Sync>),
    Host(Arc<Host>, Arc<dyn Resolver>),
}

struct Host {
    name: Arc<str>,
    port: u16,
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

    /// `port` of the host called `name`. The [`RESOLVER`](crate::RESOLVER) of the channel that
    /// connects looks it up, or `fallback` if that has none.
    pub fn host(name: impl Into<Arc<str>>, port: u16, fallback: Arc<dyn Resolver>) -> Self {
        Self(Target::Host(Arc::new(Host { name: name.into(), port }), fallback))
    }

    /// Starts finding the addresses to try, best first.
    #[must_use]
    pub fn addresses(&self) -> PromiseFuture<Vec<Address>> {
        match &self.0 {
            Target::Address(address) => PromiseFuture::ready(Ok(vec![address.clone()])),
            Target::Name(_, look_up) => look_up(),
            Target::Host(host, resolver) => resolver.resolve(&host.name, host.port),
        }
    }

    /// [`addresses`](Self::addresses), in the parts in which they arrive.
    pub(crate) fn addresses_in_parts(&self) -> Vec<Lookup> {
        match &self.0 {
            Target::Host(host, resolver) => resolver.resolve_in_parts(&host.name, host.port),
            _ => vec![self.addresses()],
        }
    }

    /// Puts the `chosen` resolver, if there is one, in the place of a host's fallback.
    pub(crate) fn resolved_by(
        mut self,
        chosen: impl FnOnce() -> Option<Arc<dyn Resolver>>,
    ) -> Self {
        if let Target::Host(_, resolver) = &mut self.0
            && let Some(chosen) = chosen()
        {
            *resolver = chosen;
        }
        self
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
            Target::Host(host, _) => write!(f, "{}:{}", host.name.escape_debug(), host.port),
        }
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Remote({self})")
    }
}
