//! Configurations under exact names, under wildcards, and by default.

use std::collections::HashMap;
use std::sync::Arc;

use nioxide_channel::{Error, ErrorKind, Result};
use rustls::ServerConfig;
use rustls::pki_types::DnsName;

/// The names that an entry serves, in lower case.
pub(super) enum Pattern {
    Exact(String),
    /// Any one label in front of this domain.
    Wildcard(String),
    Any,
}

impl Pattern {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let checked = |name: &str| match DnsName::try_from(name) {
            Ok(_) => Ok(without_root(name).to_ascii_lowercase()),
            Err(_) => {
                let message = format!("{text:?} is not a host name, \"*.\" and a domain, or \"*\"");
                Err(Error::new(ErrorKind::InvalidInput, message))
            }
        };
        match text.strip_prefix("*.") {
            Some(domain) => checked(domain).map(Self::Wildcard),
            None if text == "*" => Ok(Self::Any),
            None => checked(text).map(Self::Exact),
        }
    }
}

#[derive(Default)]
pub(super) struct Table {
    exact: HashMap<String, Arc<ServerConfig>>,
    wildcards: HashMap<String, Arc<ServerConfig>>,
    fallback: Option<Arc<ServerConfig>>,
}

impl Table {
    /// Returns the configuration that was there, for the caller to drop outside its lock.
    pub(super) fn insert(
        &mut self,
        pattern: Pattern,
        config: Arc<ServerConfig>,
    ) -> Option<Arc<ServerConfig>> {
        match pattern {
            Pattern::Exact(name) => self.exact.insert(name, config),
            Pattern::Wildcard(domain) => self.wildcards.insert(domain, config),
            Pattern::Any => self.fallback.replace(config),
        }
    }

    pub(super) fn remove(&mut self, pattern: &Pattern) -> Option<Arc<ServerConfig>> {
        match pattern {
            Pattern::Exact(name) => self.exact.remove(name),
            Pattern::Wildcard(domain) => self.wildcards.remove(domain),
            Pattern::Any => self.fallback.take(),
        }
    }

    /// The exact entry for `name`, or else its wildcard.
    pub(super) fn find(&self, name: &str) -> Option<Arc<ServerConfig>> {
        self.exact.get(name).or_else(|| self.wildcards.get(name.split_once('.')?.1)).cloned()
    }

    pub(super) fn fallback(&self) -> Option<Arc<ServerConfig>> {
        self.fallback.clone()
    }
}

pub(super) fn without_root(name: &str) -> &str {
    name.strip_suffix('.').unwrap_or(name)
}
