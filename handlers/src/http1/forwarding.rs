//! What a proxy changes in the messages that it passes on (RFC 9110, section 7.6).

use std::net::IpAddr;

use http::header::{
    CONNECTION, CONTENT_LENGTH, Entry, FORWARDED, HOST, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION,
    TE, TRANSFER_ENCODING, UPGRADE,
};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri, Version};
use nioxide_channel::{Address, Channel};

use super::fields::tokens;
use super::{Part, Request, Response};

const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const X_FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

/// Prepares one client's requests for an upstream server, and their responses for the client.
///
/// Both lose their hop-by-hop fields: `Connection` and those that it names, `Keep-Alive`, `TE`,
/// `Transfer-Encoding`, `Upgrade` and the three that begin with `Proxy-`. An upgrade is asked for and
/// granted anew, unless it is to `h2c`, whose later requests would pass unseen.
///
/// ```
/// use nioxide_handlers::channel::EmbeddedChannel;
/// use nioxide_handlers::http1::{Forwarding, Part, Request};
///
/// let client = EmbeddedChannel::new(|pipeline| pipeline);
/// let mut request = Request::default();
/// request.headers_mut().insert("keep-alive", "timeout=5".parse().unwrap());
/// let mut part = Part::Whole(request);
/// Forwarding::new(client.channel()).prepare_request(&mut part);
/// assert!(matches!(part, Part::Whole(it) if !it.headers().contains_key("keep-alive")));
/// ```
#[derive(Debug)]
pub struct Forwarding {
    client: Channel,
    /// Its IP address as text, or `unknown`.
    address: HeaderValue,
    is_tls: bool,
}

impl Forwarding {
    /// For the requests that come on `client`.
    pub fn new(client: &Channel) -> Self {
        let address = ip_of(client).map_or("unknown".into(), |it| it.to_string());
        Self { client: client.clone(), address: own_value(address), is_tls: false }
    }

    /// Whether the client speaks TLS, as `X-Forwarded-Proto` then says.
    #[must_use]
    pub fn over_tls(self, is_tls: bool) -> Self {
        Self { is_tls, ..self }
    }

    /// Makes the request one of HTTP/1.1, with a `Host` and with only a path as its target.
    ///
    /// The client's address is appended to `X-Forwarded-For`, and to a `Forwarded` if there is one. What
    /// stands before it is only the client's word, and is dropped if it leaves a quote open in
    /// `Forwarded`. `X-Forwarded-Proto` is replaced.
    #[inline]
    pub fn prepare_request(&self, part: &mut Part<Request>) {
        match part {
            Part::Whole(request) => {
                self.prepare_head(request, request.version() == Version::HTTP_11)
            }
            Part::Head(request) => self.prepare_head(request, false),
            Part::Data(_) => {}
            Part::End(trailers) => prepare_trailers(trailers),
        }
    }

    /// The same for a response, also an [interim](super::Interim) one.
    #[inline]
    pub fn prepare_response(&self, part: &mut Part<Response>) {
        match part {
            Part::Whole(response) | Part::Head(response) => {
                let switches = response.status() == StatusCode::SWITCHING_PROTOCOLS;
                let upgrade = switches.then(|| response.headers().get(UPGRADE).cloned()).flatten();
                remove_hop_by_hop(response.headers_mut());
                if let Some(protocol) = upgrade {
                    add_upgrade(response.headers_mut(), protocol);
                }
            }
            Part::Data(_) => {}
            Part::End(trailers) => prepare_trailers(trailers),
        }
    }

    fn prepare_head(&self, request: &mut Request, may_upgrade: bool) {
        if request.uri().scheme().is_some() || request.version() != Version::HTTP_11 {
            self.modernize(request);
        }
        let fields = request.headers_mut();
        let found = Found::among(fields);
        let upgrade = (found.upgrade && may_upgrade).then(|| asked_upgrade(fields)).flatten();
        found.remove_from(fields);
        if let Some(protocols) = upgrade {
            add_upgrade(fields, protocols);
        }
        if found.forwarded {
            self.append_to_forwarded(fields);
        }
        append(fields, X_FORWARDED_FOR, self.address.clone());
        let scheme = match self.is_tls {
            true => const { HeaderValue::from_static("https") },
            false => const { HeaderValue::from_static("http") },
        };
        _ = fields.try_insert(X_FORWARDED_PROTO, scheme);
    }

    /// A host in the target overrides the field. With neither, it is the address that the client called.
    #[cold]
    fn modernize(&self, request: &mut Request) {
        *request.version_mut() = Version::HTTP_11;
        let uri = request.uri().clone();
        let host = match (uri.authority(), self.client.local_addr()) {
            (Some(authority), _) => authority.as_str().rsplit('@').next().unwrap_or("").to_owned(),
            _ if request.headers().contains_key(HOST) => return,
            (None, Some(Address::Ip(address))) => address.to_string(),
            (None, _) => "localhost".to_owned(),
        };
        _ = request.headers_mut().try_insert(HOST, own_value(host));
        if uri.scheme().is_some() {
            *request.uri_mut() = uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
        }
    }

    #[cold]
    fn append_to_forwarded(&self, fields: &mut HeaderMap) {
        // Connection may have named it.
        if fields.contains_key(FORWARDED) {
            let element = match ip_of(&self.client) {
                Some(IpAddr::V4(ip)) => format!("for={ip}"),
                Some(IpAddr::V6(ip)) => format!("for=\"[{ip}]\""),
                None => "for=unknown".to_owned(),
            };
            if fields.get_all(FORWARDED).iter().any(ends_in_quotes) {
                fields.insert(FORWARDED, HeaderValue::from_static(""));
            }
            append(fields, FORWARDED, own_value(element));
        }
    }
}

/// Which of the fields that need work a head has. One pass over a few fields costs less than a lookup
/// for each that it might have.
#[derive(Clone, Copy, Default)]
struct Found {
    /// It has a `Connection`.
    connection: bool,
    /// It has other hop-by-hop fields, or names some.
    others: bool,
    upgrade: bool,
    forwarded: bool,
}

impl Found {
    #[inline]
    fn among(fields: &HeaderMap) -> Self {
        let mut found = Self::default();
        for (name, value) in fields {
            match *name {
                CONNECTION => {
                    found.connection = true;
                    found.others |= !value.as_bytes().eq_ignore_ascii_case(b"keep-alive");
                }
                FORWARDED => found.forwarded = true,
                UPGRADE => (found.upgrade, found.others) = (true, true),
                _ => found.others |= is_hop_by_hop(name),
            }
        }
        found
    }

    #[inline]
    fn remove_from(self, fields: &mut HeaderMap) {
        if self.others {
            remove_all_hop_by_hop(fields);
        } else if self.connection {
            fields.remove(CONNECTION);
        }
    }
}

#[inline]
fn remove_hop_by_hop(fields: &mut HeaderMap) {
    Found::among(fields).remove_from(fields);
}

#[inline]
fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(*name, CONNECTION | PROXY_AUTHENTICATE | PROXY_AUTHORIZATION | TE)
        || matches!(*name, TRANSFER_ENCODING | UPGRADE)
        || matches!(name.as_str(), "keep-alive" | "proxy-connection")
}

/// `Connection` cannot remove what routes or frames the message.
fn remove_all_hop_by_hop(fields: &mut HeaderMap) {
    let named = fields.get_all(CONNECTION).into_iter().flat_map(tokens);
    let named = named.filter_map(|it| fields.contains_key(str::from_utf8(it).ok()?).then_some(it));
    let doomed: Vec<_> = (named.filter_map(|it| HeaderName::from_bytes(it).ok()))
        .filter(|name| !matches!(*name, HOST | CONTENT_LENGTH))
        .chain(fields.keys().filter(|it| is_hop_by_hop(it)).cloned())
        .collect();
    for name in doomed {
        fields.remove(name);
    }
}

/// A server that merges trailers into the head must not find there what it trusts the proxy for.
#[inline]
fn prepare_trailers(trailers: &mut HeaderMap) {
    if !trailers.is_empty() {
        remove_hop_by_hop(trailers);
        for name in [HOST, FORWARDED, X_FORWARDED_FOR, X_FORWARDED_PROTO] {
            trailers.remove(name);
        }
    }
}

#[cold]
fn asked_upgrade(fields: &HeaderMap) -> Option<HeaderValue> {
    let list = |name| fields.get_all(name).into_iter().flat_map(tokens);
    list(CONNECTION).find(|it| it.eq_ignore_ascii_case(b"upgrade"))?;
    let is_h2c = |it: &[u8]| it.get(..3).is_some_and(|it| it.eq_ignore_ascii_case(b"h2c"));
    let protocols: Vec<_> = list(UPGRADE).filter(|it| !is_h2c(it)).collect();
    HeaderValue::from_bytes(&protocols.join(&b", "[..])).ok().filter(|it| !it.is_empty())
}

fn add_upgrade(fields: &mut HeaderMap, protocols: HeaderValue) {
    _ = fields.try_insert(CONNECTION, HeaderValue::from_static("upgrade"));
    _ = fields.try_insert(UPGRADE, protocols);
}

/// Leaves one line, since some servers look at only the first or the last.
#[inline]
fn append(fields: &mut HeaderMap, name: HeaderName, element: HeaderValue) {
    match fields.try_entry(name) {
        Ok(Entry::Vacant(entry)) => _ = entry.try_insert(element),
        Ok(Entry::Occupied(mut entry)) => {
            let lines = entry.iter().chain([&element]).filter(|it| !it.is_empty());
            let list = lines.map(HeaderValue::as_bytes).collect::<Vec<_>>().join(&b", "[..]);
            entry.insert(HeaderValue::from_bytes(&list).unwrap_or(element));
        }
        Err(_) => {}
    }
}

/// Whether it leaves a quoted string open, which would swallow what is appended.
fn ends_in_quotes(value: &HeaderValue) -> bool {
    let (mut bytes, mut is_quoted) = (value.as_bytes().iter(), false);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'\\' if is_quoted => _ = bytes.next(),
            _ => {}
        }
    }
    is_quoted
}

fn ip_of(client: &Channel) -> Option<IpAddr> {
    match client.peer_addr()? {
        Address::Ip(address) => Some(address.ip().to_canonical()),
        _ => None,
    }
}

/// For the text of an address or an authority, which is a valid value.
fn own_value(text: String) -> HeaderValue {
    HeaderValue::from_str(&text).unwrap_or(HeaderValue::from_static("unknown"))
}
