//! The names for which no server is asked.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

const LOOPBACK: [IpAddr; 2] = [IpAddr::V6(Ipv6Addr::LOCALHOST), IpAddr::V4(Ipv4Addr::LOCALHOST)];

/// The entries of a hosts file, by name in lower case.
#[derive(Clone, Debug, Default)]
pub(super) struct Hosts(HashMap<String, Vec<IpAddr>>);

impl Hosts {
    /// Skips a line that does not begin with an address.
    pub(super) fn add(&mut self, text: &str) {
        for line in text.lines() {
            let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
            let Some(Ok(ip)) = words.next().map(str::parse) else { continue };
            for name in words {
                let known = self.0.entry(without_root(name).to_ascii_lowercase()).or_default();
                if !known.contains(&ip) {
                    known.push(ip);
                }
            }
        }
    }

    /// `localhost` and the names under it are this machine even without an entry (RFC 6761).
    pub(super) fn find(&self, host: &str) -> Option<&[IpAddr]> {
        let host = without_root(host);
        let is_local = host.rsplit('.').next() == Some("localhost");
        self.0.get(host).map(Vec::as_slice).or(is_local.then_some(&LOOPBACK))
    }
}

fn without_root(name: &str) -> &str {
    name.strip_suffix('.').unwrap_or(name)
}
