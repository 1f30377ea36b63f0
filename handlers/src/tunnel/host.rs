//! A host, checked so that it fits into either protocol's request.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

use nioxide_channel::{Error, ErrorKind, Result};

/// The longest name that DNS and SOCKS5 can carry.
const MAX_NAME_LEN: usize = 255;

#[derive(Clone, Debug)]
pub(super) enum Host {
    Ip(IpAddr),
    Name(Box<str>),
}

impl Host {
    /// An IPv6 address may be in brackets.
    pub(super) fn new(text: &str) -> Result<Self> {
        let bracketed = text.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
        if let Some(Ok(ip)) = bracketed.map(str::parse::<Ipv6Addr>) {
            return Ok(Self::Ip(ip.into()));
        }
        if let Ok(ip) = text.parse() {
            return Ok(Self::Ip(ip));
        }
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
        if text.is_empty() || text.len() > MAX_NAME_LEN || !text.bytes().all(is_plain) {
            let message = format!("invalid host {text:?}: expected an ASCII name or an IP address");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        Ok(Self::Name(text.into()))
    }

    /// The host as it stands outside a URL: without brackets.
    pub(super) fn bare(&self) -> String {
        match self {
            Self::Ip(ip) => ip.to_string(),
            Self::Name(name) => name.to_string(),
        }
    }
}

/// As it stands before a port.
impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip(IpAddr::V6(ip)) => write!(f, "[{ip}]"),
            Self::Ip(IpAddr::V4(ip)) => ip.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}
