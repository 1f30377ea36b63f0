//! Where a request's URL leads, and how each version of HTTP spells its head.

use std::net::Ipv6Addr;
use std::sync::Arc;

use nioxide_bootstrap::Endpoint;

use super::hyper::header::{CONTENT_LENGTH, HOST, HeaderValue, TRANSFER_ENCODING};
use super::hyper::http::request::Parts;
use super::hyper::http::uri::Authority;
use super::hyper::{Method, Uri, Version};
use super::length;
use super::rustls::ClientConfig;
use crate::{Error, ErrorKind, PoolKey, Result};

pub(super) struct Origin<'a> {
    is_secure: bool,
    /// An IPv6 address has no brackets here.
    host: &'a str,
    port: u16,
}

impl<'a> Origin<'a> {
    /// No error quotes the URL, which may hold a password or a token.
    pub(super) fn of(head: &'a Parts) -> Result<Self> {
        let invalid = |fault| Error::new(ErrorKind::InvalidInput, format!("invalid URL: {fault}"));
        if head.method == Method::CONNECT {
            return Err(Error::new(ErrorKind::InvalidInput, "for CONNECT, use a `Tunnel`"));
        }
        let (is_secure, default_port, authority) =
            match (head.uri.scheme_str(), head.uri.authority()) {
                (Some("http"), Some(authority)) => (false, 80, authority),
                (Some("https"), Some(authority)) => (true, 443, authority),
                _ => return Err(invalid("it must begin with http:// or https://")),
            };
        if authority.as_str().contains('@') {
            return Err(invalid("credentials go in the Authorization field"));
        }
        // `Authority::port` takes a port that is out of range for none.
        let host = authority.host();
        let port = match authority.as_str().strip_prefix(host) {
            Some("" | ":") => Some(default_port),
            rest => rest.and_then(|it| it.strip_prefix(':')?.parse().ok()),
        };
        let port = port.ok_or_else(|| invalid("its port is not from 0 to 65535"))?;
        let host = match host.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            Some(literal) if literal.parse::<Ipv6Addr>().is_ok() => literal,
            Some(_) => return Err(invalid("its brackets hold no IPv6 address")),
            None => host,
        };
        Ok(Self { is_secure, host, port })
    }

    pub(super) fn key(&self, tls: &Result<Arc<ClientConfig>>) -> Result<PoolKey> {
        let endpoint = Endpoint::new(self.host, self.port)?;
        match self.is_secure {
            true => PoolKey::with_tls(endpoint, tls.clone()?, self.host),
            false => PoolKey::new(endpoint),
        }
    }
}

/// hyper would cut a body at a `Content-Length` that is too short, and so make it look whole.
pub(super) fn check_length(head: &Parts, length: Option<u64>) -> Result<()> {
    for value in head.headers.get_all(CONTENT_LENGTH) {
        let announced = length::parse(value);
        if announced.is_none() || length.is_some_and(|it| Some(it) != announced) {
            return Err(length::mismatch());
        }
    }
    Ok(())
}

/// Moves the authority out of the URI, and into `Host`. `length` is that of the body, if it is known.
pub(super) fn spell_for_http1(head: &mut Parts, length: Option<u64>) -> Result<()> {
    // hyper would leave such a body out of a GET, a HEAD or a request of HTTP/1.0.
    if length.is_none() && !head.headers.contains_key(CONTENT_LENGTH) {
        if head.version == Version::HTTP_10 {
            let text = "in HTTP/1.0 a body needs a Content-Length";
            return Err(Error::new(ErrorKind::InvalidInput, text));
        }
        head.headers.entry(TRANSFER_ENCODING).or_insert(HeaderValue::from_static("chunked"));
    }
    if let Some(authority) = head.uri.authority()
        && !head.headers.contains_key(HOST)
    {
        head.headers.insert(HOST, HeaderValue::from_str(authority.as_str()).map_err(misspelled)?);
    }
    let target = match head.uri.query() {
        Some(query) => format!("{}?{query}", head.uri.path()).parse(),
        None => head.uri.path().parse(),
    };
    head.uri = target.map_err(misspelled)?;
    if head.version != Version::HTTP_10 {
        head.version = Version::HTTP_11;
    }
    Ok(())
}

/// Moves `Host` into the URI, since it must not differ from `:authority`.
pub(super) fn spell_for_http2(head: &mut Parts) -> Result<()> {
    if let Some(host) = head.headers.remove(HOST) {
        let mut uri = std::mem::take(&mut head.uri).into_parts();
        uri.authority = Some(Authority::try_from(host.as_bytes()).map_err(misspelled)?);
        head.uri = Uri::from_parts(uri).map_err(misspelled)?;
    }
    head.version = Version::HTTP_2;
    Ok(())
}

fn misspelled(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::with_source(ErrorKind::InvalidInput, "invalid host or path", cause)
}
