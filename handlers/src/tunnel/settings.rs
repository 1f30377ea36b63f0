//! The description of a proxy, and its URL.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use nioxide_channel::{Error, ErrorKind, Result};

use super::handler::Dialogue;
use super::host::Host;
use super::socks5::Socks5;
use super::{TunnelHandler, connect};

/// The proxy's own lookup and connect fall into it, so it is that of a connect.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// A proxy, and how to ask it for tunnels. See the [module](super).
///
/// It parses from `socks5://HOST:PORT` or `http://HOST:PORT`, with an optional `USER:PASSWORD@`
/// before the host, in percent-encoding. The port defaults to 1080 or 80. `socks5h` is the same as
/// `socks5`, since names always go to the proxy unresolved.
///
/// Neither its `Debug` output nor any error shows the credentials. Both protocols send them in the
/// clear, so a [`LoggingHandler`](crate::LoggingHandler) in front of the handler would.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Tunnel {
    protocol: Protocol,
    host: Arc<str>,
    port: u16,
    credentials: Option<Arc<Credentials>>,
    timeout: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Protocol {
    Socks5,
    Http,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Credentials {
    pub(super) user: Vec<u8>,
    pub(super) password: Vec<u8>,
}

impl Tunnel {
    /// The SOCKS5 proxy at `port` of `host`.
    pub fn socks5(host: &str, port: u16) -> Self {
        Self::new(Protocol::Socks5, host, port)
    }

    /// The HTTP proxy at `port` of `host`.
    pub fn http(host: &str, port: u16) -> Self {
        Self::new(Protocol::Http, host, port)
    }

    /// Logs in with these: in SOCKS5 if the proxy asks, and in HTTP at once, by the Basic scheme.
    pub fn credentials(self, user: impl Into<Vec<u8>>, password: impl Into<Vec<u8>>) -> Self {
        let credentials = Credentials { user: user.into(), password: password.into() };
        Self { credentials: Some(Arc::new(credentials)), ..self }
    }

    /// Fails a handshake that takes longer, with [`ErrorKind::TimedOut`]. It counts from the connect
    /// to the proxy, and the default is 30 s. `None` waits for ever, and zero fails the channel
    /// with [`ErrorKind::InvalidInput`].
    ///
    /// Time in which the proxy's reply waits unread, or a shaper delays the handshake, does not count.
    pub fn timeout(self, limit: impl Into<Option<Duration>>) -> Self {
        Self { timeout: limit.into(), ..self }
    }

    /// The proxy's host and port, which is where the channel must connect.
    pub fn proxy(&self) -> (&str, u16) {
        (&self.host, self.port)
    }

    /// The handler of one connection to `port` of `host`, which is an ASCII name or an IP address.
    ///
    /// It is an [`ErrorKind::InvalidInput`] if the protocol cannot carry the host or the credentials.
    pub fn to(&self, host: &str, port: u16) -> Result<TunnelHandler> {
        let (host, credentials) = (Host::new(host)?, self.credentials.as_deref());
        let target = format!("{host}:{port}");
        let dialogue = match self.protocol {
            Protocol::Socks5 => Dialogue::Socks5(Socks5::new(&host, port, credentials)?),
            Protocol::Http => Dialogue::Connect(connect::Connect::new(&target, credentials)?),
        };
        Ok(TunnelHandler::new(dialogue, target, self.timeout))
    }

    fn new(protocol: Protocol, host: &str, port: u16) -> Self {
        let host = Host::new(host).map_or_else(|_| host.into(), |host| host.bare().into());
        Self { protocol, host, port, credentials: None, timeout: Some(DEFAULT_TIMEOUT) }
    }
}

impl FromStr for Tunnel {
    type Err = Error;

    fn from_str(url: &str) -> Result<Self> {
        // No part of the URL is quoted: in a malformed one, any part may be the password.
        let invalid =
            |fault| Error::new(ErrorKind::InvalidInput, format!("invalid proxy URL: {fault}"));
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (protocol, default_port) = match &*scheme.to_ascii_lowercase() {
            "socks5" | "socks5h" => (Protocol::Socks5, 1080),
            "http" => (Protocol::Http, 80),
            _ => return Err(invalid("it must begin with socks5:// or http://")),
        };
        let rest = rest.strip_suffix('/').unwrap_or(rest);
        let (login, authority) =
            rest.rsplit_once('@').map_or((None, rest), |it| (Some(it.0), it.1));
        let (host, port) = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok()),
            None => (authority, Some(default_port)),
        };
        let port = port.ok_or_else(|| invalid("its port is not from 0 to 65535"))?;
        if Host::new(host).is_err() || (host.contains(':') && !host.starts_with('[')) {
            return Err(invalid("its host is not a name, an IPv4 address or [an IPv6 address]"));
        }
        let tunnel = Self::new(protocol, host, port);
        let Some(login) = login else { return Ok(tunnel) };
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        match percent_decode(user).zip(percent_decode(password)) {
            Some((user, password)) => Ok(tunnel.credentials(user, password)),
            None => Err(invalid("a % in its credentials lacks two hexadecimal digits")),
        }
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}

fn percent_decode(text: &str) -> Option<Vec<u8>> {
    let (mut bytes, mut decoded) = (text.bytes(), Vec::new());
    while let Some(byte) = bytes.next() {
        let mut digit = || char::from(bytes.next()?).to_digit(16);
        decoded.push(if byte == b'%' { (digit()? * 16 + digit()?) as u8 } else { byte });
    }
    Some(decoded)
}
