//! What a proxy changes in the messages that it passes on (RFC 9110, section 7.6).

use std::mem;
use std::net::IpAddr;

use http::header::{
    AsHeaderName, CONNECTION, CONTENT_LENGTH, FORWARDED, HOST, PROXY_AUTHENTICATE,
    PROXY_AUTHORIZATION, TE, TRANSFER_ENCODING, UPGRADE,
};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri, Version};
use nioxide_channel::{Address, Channel};

use super::asking::Asking;
use super::fields::{ends_in_quotes, tokens};
use super::message::{Content, Forwarded};
use super::spare::Recycled;
use super::writing::{self, Progress};
use super::{Outgoing, Part, Request, Response};
use crate::{Result, scratch};

const X_FORWARDED_FOR: &str = "x-forwarded-for";
const X_FORWARDED_PROTO: &str = "x-forwarded-proto";

/// Prepares one client's requests for an upstream server, and their responses for the client.
///
/// Both lose their hop-by-hop fields: `Connection` and those that it names, `Keep-Alive`, `TE`,
/// `Transfer-Encoding`, `Upgrade` and the three that begin with `Proxy-`. `Upgrade` is kept in a
/// request for one, a 101 and a 426. A request loses `h2c` from it, whose later requests would pass unseen.
///
/// ```
/// use nioxide_handlers::channel::EmbeddedChannel;
/// use nioxide_handlers::http1::{Forwarding, Part, Response};
///
/// let client = EmbeddedChannel::new(|pipeline| pipeline);
/// let mut response = Response::default();
/// response.headers_mut().insert("keep-alive", "timeout=5".parse().unwrap());
/// let mut part = Part::Whole(response);
/// Forwarding::new(client.channel()).prepare_response(&mut part);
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
    ///
    /// A head is encoded here, so a clone of it, kept to repeat the request, allocates nothing. It fails
    /// if the fields contradict each other or the body, as those of no decoded request do.
    #[inline]
    pub fn prepare_request(&self, part: Part<Request>) -> Result<Outgoing<Request>> {
        match part {
            Part::Whole(mut request) => self.encode(&mut request, Progress::Ended),
            Part::Head(mut request) => self.encode(&mut request, Progress::GoesOn),
            Part::Data(data) => Ok(Part::Data(data).into()),
            Part::End(mut trailers) => {
                prepare_trailers(&mut trailers);
                Ok(Part::End(trailers).into())
            }
        }
    }

    /// Prepares a response, also an [interim](super::Interim) one.
    #[inline]
    pub fn prepare_response(&self, part: &mut Part<Response>) {
        match part {
            Part::Whole(response) | Part::Head(response) => {
                let upgrade = match response.status() {
                    StatusCode::SWITCHING_PROTOCOLS | StatusCode::UPGRADE_REQUIRED => {
                        response.headers().get(UPGRADE).cloned()
                    }
                    _ => None,
                };
                remove_hop_by_hop(response.headers_mut());
                if let Some(protocol) = upgrade {
                    add_upgrade(response.headers_mut(), protocol);
                }
            }
            Part::Data(_) => {}
            Part::End(trailers) => prepare_trailers(trailers),
        }
    }

    /// The usual request's map is left as it is, so that the next request can take its fields over.
    fn encode(&self, request: &mut Request, progress: Progress) -> Result<Outgoing<Request>> {
        let is_modern = request.version() == Version::HTTP_11;
        if request.uri().scheme().is_some() || !is_modern {
            self.modernize(request);
        }
        let fields = request.headers_mut();
        let found = Found::among(fields);
        let may_upgrade = found.upgrade && is_modern && progress == Progress::Ended;
        let upgrade = may_upgrade.then(|| asked_upgrade(fields)).flatten();
        if found.others {
            remove_all_hop_by_hop(fields);
        }
        let is_upgrade = upgrade.is_some();
        if let Some(protocols) = upgrade {
            add_upgrade(fields, protocols);
        }
        let chain = found.forwarded.then(|| self.take_chain(fields));
        let scheme = if self.is_tls { "https" } else { "http" };
        let added = [
            (X_FORWARDED_FOR, chain.as_ref().unwrap_or(&self.address).as_bytes()),
            (X_FORWARDED_PROTO, scheme.as_bytes()),
        ];
        let asking = Asking::of(request, progress)?;
        let head = scratch::build(|output| {
            writing::forwarded_head(output, request, is_upgrade, &added, asking.told());
        });
        request.recycle_fields();
        let data = mem::take(request.body_mut());
        Ok(Outgoing(Content::Forwarded(Forwarded { head, data, asking })))
    }

    /// Deals with the fields that earlier proxies may have set, and returns the new `X-Forwarded-For`.
    #[cold]
    fn take_chain(&self, fields: &mut HeaderMap) -> HeaderValue {
        self.append_to_forwarded(fields);
        let chain = appended(fields, X_FORWARDED_FOR, self.address.clone());
        fields.remove(X_FORWARDED_FOR);
        fields.remove(X_FORWARDED_PROTO);
        chain
    }

    /// A host in the target overrides the field. With neither, it is the address that the client called.
    #[cold]
    fn modernize(&self, request: &mut Request) {
        *request.version_mut() = Version::HTTP_11;
        let uri = request.uri().clone();
        let host = match (uri.authority(), self.client.local_addr()) {
            (Some(_), _) => writing::authority(request).to_owned(),
            _ if request.headers().contains_key(HOST) => return,
            (None, Some(Address::Ip(address))) => address.to_string(),
            (None, _) => "localhost".to_owned(),
        };
        _ = request.headers_mut().try_insert(HOST, own_value(host));
        if uri.scheme().is_some() {
            *request.uri_mut() = uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
        }
    }

    fn append_to_forwarded(&self, fields: &mut HeaderMap) {
        if fields.contains_key(FORWARDED) {
            let element = match ip_of(&self.client) {
                Some(IpAddr::V4(ip)) => format!("for={ip}"),
                Some(IpAddr::V6(ip)) => format!("for=\"[{ip}]\""),
                None => "for=unknown".to_owned(),
            };
            // An open quote would swallow what is appended.
            if fields.get_all(FORWARDED).iter().any(|it| ends_in_quotes(it.as_bytes())) {
                fields.insert(FORWARDED, HeaderValue::from_static(""));
            }
            fields.insert(FORWARDED, appended(fields, FORWARDED, own_value(element)));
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
    /// It says who else it has passed.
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
                _ if is_hop_by_hop(name) => found.others = true,
                _ => {
                    found.forwarded |= matches!(name.as_str(), X_FORWARDED_FOR | X_FORWARDED_PROTO)
                }
            }
        }
        found
    }
}

#[inline]
fn remove_hop_by_hop(fields: &mut HeaderMap) {
    let found = Found::among(fields);
    if found.others {
        remove_all_hop_by_hop(fields);
    } else if found.connection {
        fields.remove(CONNECTION);
    }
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
        for name in [HOST.as_str(), FORWARDED.as_str(), X_FORWARDED_FOR, X_FORWARDED_PROTO] {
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

/// The list `name` with one more element. It is one line, since some servers look at only the first or
/// the last.
fn appended(fields: &HeaderMap, name: impl AsHeaderName, element: HeaderValue) -> HeaderValue {
    let lines = fields.get_all(name).into_iter().chain([&element]).filter(|it| !it.is_empty());
    let list = lines.map(HeaderValue::as_bytes).collect::<Vec<_>>().join(&b", "[..]);
    HeaderValue::from_bytes(&list).unwrap_or(element)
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
