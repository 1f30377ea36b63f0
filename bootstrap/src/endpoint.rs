//! An address as users give it: numeric, a host name with a port, or a Unix socket.

use std::borrow::Cow;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
use std::str::FromStr;
use std::sync::Arc;

use nioxide_channel::{Address, Error, ErrorKind, PromiseFuture, Remote, Result, UnixAddress};

use crate::{BlockingResolver, Resolver};

/// The longest name that DNS can carry.
const MAX_HOST_LEN: usize = 255;

/// Where to listen or connect: `127.0.0.1:80`, `[::1]:80`, `example.com:80`, or a
/// [Unix socket](UnixAddress) as `unix:PATH` or, in Linux's abstract namespace, `unix:@NAME`.
///
/// It converts to a [`Remote`] for [`HandlerContext::connect`](nioxide_channel::HandlerContext::connect),
/// which looks a name up with the resolver of the bootstrap that made the handler's channel:
///
/// ```
/// # use nioxide_bootstrap::prelude::*;
/// fn greet<H: InboundHandler>(ctx: &mut Context<H>) -> Result<Connecting<Bytes>> {
///     let upstream = ctx.connect("localhost:7001".parse::<Endpoint>()?, |pipeline| pipeline);
///     upstream.writer().write_and_flush("hello")?;
///     Ok(upstream)
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Endpoint(Form);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Form {
    Literal(Address),
    Named(Arc<str>, u16),
}

impl Endpoint {
    /// The endpoint at `port` of `host`, which is a name or an IP address.
    pub fn new(host: &str, port: u16) -> Result<Self> {
        if let Ok(ip) = host.parse::<IpAddr>() {
            return Ok(SocketAddr::new(ip, port).into());
        }
        let is_foreign = |c: char| c.is_whitespace() || c.is_control() || "[]:/".contains(c);
        if host.is_empty() || host.len() > MAX_HOST_LEN || host.contains(is_foreign) {
            return Err(invalid(host, "it is neither a host name nor an IP address"));
        }
        Ok(Self(Form::Named(host.to_ascii_lowercase().into(), port)))
    }

    /// The host's name in lower case, or its IP address without brackets, as TLS wants a server's
    /// name. A Unix socket has none.
    pub fn host(&self) -> Option<Cow<'_, str>> {
        match &self.0 {
            Form::Named(host, _) => Some(Cow::Borrowed(host)),
            Form::Literal(Address::Ip(address)) => Some(address.ip().to_string().into()),
            Form::Literal(_) => None,
        }
    }

    /// The port. A Unix socket has none.
    pub fn port(&self) -> Option<u16> {
        match &self.0 {
            Form::Named(_, port) => Some(*port),
            Form::Literal(Address::Ip(address)) => Some(address.port()),
            Form::Literal(_) => None,
        }
    }

    /// The target of a connect, with `resolver` to look a name up each time.
    pub(crate) fn resolved_by(&self, resolver: &Arc<dyn Resolver>) -> Remote {
        match self.0.clone() {
            Form::Literal(address) => address.into(),
            Form::Named(host, port) => Remote::host(host, port, Arc::clone(resolver)),
        }
    }
}

impl FromStr for Endpoint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Ok(numeric) = text.parse::<SocketAddr>() {
            return Ok(numeric.into());
        }
        if let Some((scheme, path)) = text.split_once(':')
            && scheme.eq_ignore_ascii_case("unix")
        {
            let in_namespace = path.strip_prefix('@').map(UnixAddress::abstract_name);
            return Ok(
                Address::from(in_namespace.unwrap_or_else(|| UnixAddress::new(path))?).into()
            );
        }
        let (host, port) = text.rsplit_once(':').ok_or_else(|| invalid(text, "it has no port"))?;
        if text.contains('/') {
            return Err(invalid(text, "expected HOST:PORT, with no scheme or path"));
        }
        let port = port.parse().map_err(|_| invalid(text, "its port is not from 0 to 65535"))?;
        if host.contains(':') {
            return Err(invalid(text, "expected HOST:PORT, or [IPV6]:PORT"));
        }
        Self::new(host, port).map_err(|_| invalid(text, "its host is not a name or an IP address"))
    }
}

/// The remote that `endpoint` names. If it does not parse, asking for its addresses gives the
/// error.
pub(crate) fn target(endpoint: impl IntoEndpoint, resolver: &Arc<dyn Resolver>) -> Remote {
    match endpoint.into_endpoint() {
        Ok(endpoint) => endpoint.resolved_by(resolver),
        Err(error) => Remote::named("", move || PromiseFuture::ready(Err(error.clone()))),
    }
}

fn invalid(text: &str, fault: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, format!("invalid address {text:?}: {fault}"))
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Form::Literal(address) => address.fmt(f),
            Form::Named(host, port) => write!(f, "{host}:{port}"),
        }
    }
}

impl From<Address> for Endpoint {
    fn from(address: Address) -> Self {
        Self(Form::Literal(address))
    }
}

impl From<SocketAddr> for Endpoint {
    fn from(address: SocketAddr) -> Self {
        Address::from(address).into()
    }
}

impl From<&Endpoint> for Remote {
    fn from(endpoint: &Endpoint) -> Self {
        endpoint.resolved_by(&(Arc::new(BlockingResolver::system()) as _))
    }
}

impl From<Endpoint> for Remote {
    fn from(endpoint: Endpoint) -> Self {
        Self::from(&endpoint)
    }
}

/// What names an [`Endpoint`]: one of those, an address, `"host:port"`, `(host, port)` or
/// `(ip, port)`.
pub trait IntoEndpoint {
    /// The endpoint, or an error that quotes the text.
    fn into_endpoint(self) -> Result<Endpoint>;
}

impl IntoEndpoint for Endpoint {
    fn into_endpoint(self) -> Result<Endpoint> {
        Ok(self)
    }
}

impl IntoEndpoint for Address {
    fn into_endpoint(self) -> Result<Endpoint> {
        Ok(self.into())
    }
}

impl IntoEndpoint for UnixAddress {
    fn into_endpoint(self) -> Result<Endpoint> {
        Address::from(self).into_endpoint()
    }
}

macro_rules! numeric_endpoints {
    ($($form:ty),*) => {$(
        impl IntoEndpoint for $form {
            fn into_endpoint(self) -> Result<Endpoint> {
                Ok(SocketAddr::from(self).into())
            }
        }
    )*};
}

numeric_endpoints!(SocketAddr, SocketAddrV4, SocketAddrV6);
numeric_endpoints!((IpAddr, u16), (Ipv4Addr, u16), (Ipv6Addr, u16), ([u8; 4], u16));

impl IntoEndpoint for &str {
    fn into_endpoint(self) -> Result<Endpoint> {
        self.parse()
    }
}

impl IntoEndpoint for String {
    fn into_endpoint(self) -> Result<Endpoint> {
        self.parse()
    }
}

impl IntoEndpoint for (&str, u16) {
    fn into_endpoint(self) -> Result<Endpoint> {
        Endpoint::new(self.0, self.1)
    }
}

impl IntoEndpoint for (String, u16) {
    fn into_endpoint(self) -> Result<Endpoint> {
        Endpoint::new(&self.0, self.1)
    }
}

impl<T: IntoEndpoint + Clone> IntoEndpoint for &T {
    fn into_endpoint(self) -> Result<Endpoint> {
        self.clone().into_endpoint()
    }
}
