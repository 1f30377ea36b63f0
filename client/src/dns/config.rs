//! The settings of a resolver, and reading them from the system's files.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV6};
use std::time::Duration;
use std::{fs, io};

use resolv_conf::ScopedIp;

use super::hosts::Hosts;
use crate::{Error, ErrorKind, Result};

const PORT: u16 = 53;

/// The settings of a [`DnsResolver`](super::DnsResolver), which checks them when it is made.
#[derive(Clone, Debug)]
#[must_use]
pub struct DnsConfig {
    pub(super) servers: Vec<SocketAddr>,
    pub(super) search: Vec<String>,
    pub(super) ndots: usize,
    pub(super) timeout: Duration,
    pub(super) attempts: u32,
    pub(super) cache_size: usize,
    pub(super) max_ttl: Duration,
    pub(super) hosts: Hosts,
}

impl DnsConfig {
    /// Asks `servers`, in this order, with no search list and no hosts file.
    pub fn new(servers: impl IntoIterator<Item = SocketAddr>) -> Self {
        Self {
            servers: servers.into_iter().collect(),
            search: Vec::new(),
            ndots: 1,
            timeout: Duration::from_secs(5),
            attempts: 2,
            cache_size: 4096,
            max_ttl: Duration::from_secs(3600),
            hosts: Hosts::default(),
        }
    }

    /// Reads `/etc/resolv.conf` and `/etc/hosts`, once. A missing file counts as an empty one.
    ///
    /// It blocks while it reads, and fails on other systems than Unix.
    pub fn system() -> Result<Self> {
        if !cfg!(unix) {
            let message = "this system has no /etc/resolv.conf; name the servers in DnsConfig::new";
            return Err(Error::new(ErrorKind::InvalidState, message));
        }
        Ok(Self::from_resolv_conf(&read("/etc/resolv.conf")?).hosts(&read("/etc/hosts")?))
    }

    /// Takes `nameserver`, `search`, `domain` and the options `ndots`, `timeout` and `attempts`
    /// from the text of a `resolv.conf`.
    ///
    /// As the C library does, it skips what it cannot parse, brings the options into range, and
    /// asks `127.0.0.1` if no server is named.
    pub fn from_resolv_conf(text: &str) -> Self {
        let (file, _skipped) = resolv_conf::Config::parse_with_errors(text.as_bytes());
        let mut servers: Vec<_> = file.nameservers.iter().map(server_at).collect();
        if servers.is_empty() {
            servers.push((Ipv4Addr::LOCALHOST, PORT).into());
        }
        let domains = file.get_last_search_or_domain();
        Self::new(servers)
            .search(domains.filter(|domain| super::search::parse_name(domain).is_ok()))
            .ndots(file.ndots.min(15) as usize)
            .timeout(Duration::from_secs(file.timeout.clamp(1, 30).into()))
            .attempts(file.attempts.clamp(1, 5))
    }

    /// Adds the entries in the text of a hosts file. No server is asked for a name that is there.
    pub fn hosts(mut self, text: &str) -> Self {
        self.hosts.add(text);
        self
    }

    /// The domains to append to a name that does not end in a dot.
    pub fn search(self, domains: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { search: domains.into_iter().map(Into::into).collect(), ..self }
    }

    /// A name with this many dots is tried as given before the search list, and one with fewer
    /// after it. The default is 1.
    pub fn ndots(self, ndots: usize) -> Self {
        Self { ndots, ..self }
    }

    /// How long one server has for one question, a retry over TCP included. The default is 5 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How many times to go through the servers that give no answer. The default is 2.
    pub fn attempts(self, attempts: u32) -> Self {
        Self { attempts, ..self }
    }

    /// The most hosts in the cache, which drops the one that was used least recently. The default
    /// is 4,096, and 0 turns it off.
    pub fn cache_size(self, hosts: usize) -> Self {
        Self { cache_size: hosts, ..self }
    }

    /// The longest that an answer is kept, whatever its TTL. The default is an hour.
    pub fn max_ttl(self, max_ttl: Duration) -> Self {
        Self { max_ttl, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        let fault = if self.servers.is_empty() {
            "it names no server"
        } else if self.timeout.is_zero() {
            "timeout must be above zero"
        } else if self.attempts == 0 {
            "attempts must be above zero"
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::InvalidInput, format!("invalid DNS configuration: {fault}")))
    }
}

fn read(path: &str) -> Result<String> {
    match fs::read(path) {
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        Err(cause) => Err(Error::with_source(ErrorKind::Io, format!("cannot read {path}"), cause)),
    }
}

fn server_at(ip: &ScopedIp) -> SocketAddr {
    match ip {
        ScopedIp::V4(ip) => (*ip, PORT).into(),
        ScopedIp::V6(ip, scope) => {
            let scope = scope.as_deref().and_then(interface_index).unwrap_or(0);
            SocketAddrV6::new(*ip, PORT, 0, scope).into()
        }
    }
}

/// The scope of a link-local address is an index or, on Linux, an interface's name.
fn interface_index(scope: &str) -> Option<u32> {
    let by_name = || fs::read_to_string(format!("/sys/class/net/{scope}/ifindex")).ok();
    scope.parse().ok().or_else(|| by_name()?.trim().parse().ok())
}
