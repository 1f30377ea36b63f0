//! Describing an HTTP client.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use nioxide_bootstrap::channel::EventLoopGroupHandle;
use nioxide_bootstrap::{Bootstrap, Resolver};
use nioxide_handlers::tunnel::Tunnel;

use super::connection::Connection;
use super::connector::Connector;
use super::patience::Limits;
use super::rustls::crypto::CryptoProvider;
use super::rustls::{ClientConfig, RootCertStore};
use super::trust::Trust;
use super::{HttpClient, Shared};
use crate::{Pool, PoolBuilder, Result};

type PoolSetting = Box<dyn FnOnce(PoolBuilder<Connection>) -> PoolBuilder<Connection>>;

/// Describes an [`HttpClient`]. Each setter names its default. The limits of the pool count for one
/// origin on one loop.
#[must_use]
pub struct HttpClientBuilder {
    group: EventLoopGroupHandle,
    pool: Vec<PoolSetting>,
    crypto: Option<Arc<CryptoProvider>>,
    trust: Trust,
    versions: Versions,
    tunnel: Option<Tunnel>,
    response_timeout: Option<Duration>,
    total_timeout: Option<Duration>,
}

/// Which versions of HTTP a client speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Versions {
    /// HTTP/2 if TLS agrees on it, and otherwise HTTP/1.1.
    Negotiated,
    /// Only HTTP/1.1, as an upgrade needs.
    Http1,
    /// Only HTTP/2. Without TLS, the server must be known to speak it.
    Http2,
}

impl HttpClientBuilder {
    pub(super) fn new(group: EventLoopGroupHandle) -> Self {
        Self {
            group,
            pool: Vec::new(),
            crypto: None,
            trust: Trust::System,
            versions: Versions::Negotiated,
            tunnel: None,
            response_timeout: Some(Duration::from_secs(60)),
            total_timeout: None,
        }
    }

    /// The cryptography for `https`, such as `rustls::crypto::aws_lc_rs::default_provider()`; the one
    /// that was [installed](CryptoProvider::install_default) for the process, if any.
    pub fn crypto(self, provider: impl Into<Arc<CryptoProvider>>) -> Self {
        Self { crypto: Some(provider.into()), ..self }
    }

    /// Trusts these roots in place of the system's.
    pub fn roots(self, roots: impl Into<Arc<RootCertStore>>) -> Self {
        Self { trust: Trust::Roots(roots.into()), ..self }
    }

    /// Uses this TLS configuration, as for a client certificate or a verifier of your own, in place
    /// of a provider and roots. [`versions`](Self::versions) decides its ALPN protocols.
    pub fn tls(self, config: ClientConfig) -> Self {
        Self { trust: Trust::Config(Box::new(config)), ..self }
    }

    /// The versions of HTTP; [negotiated](Versions::Negotiated).
    pub fn versions(self, versions: Versions) -> Self {
        Self { versions, ..self }
    }

    /// Reaches every server through this proxy, which resolves their names; none. No environment
    /// variable sets one.
    pub fn tunnel(self, tunnel: impl Into<Option<Tunnel>>) -> Self {
        Self { tunnel: tunnel.into(), ..self }
    }

    /// Resolves host names, in place of the system.
    pub fn resolver(self, resolver: impl Resolver + Clone) -> Self {
        self.bootstrap(move |bootstrap| bootstrap.resolver(resolver.clone()))
    }

    /// Sets the options of the connections. It is called once for each loop.
    pub fn bootstrap(self, configure: impl Fn(Bootstrap) -> Bootstrap + 'static) -> Self {
        self.with_pool(|pool| pool.bootstrap(configure))
    }

    /// How long the server may keep a request waiting; 60 s. That is the time in which it takes no
    /// piece of the request's body, and sends neither the final head nor a piece of the response's.
    ///
    /// It does not run while the request's body has nothing to give, or nobody reads the response's.
    /// It acts within a quarter after its time.
    pub fn response_timeout(self, limit: impl Into<Option<Duration>>) -> Self {
        Self { response_timeout: limit.into(), ..self }
    }

    /// How long a request may take, from its first poll to the end of the response's body; no limit.
    pub fn total_timeout(self, limit: impl Into<Option<Duration>>) -> Self {
        Self { total_timeout: limit.into(), ..self }
    }

    /// How long opening a connection may take, with its lookup, tunnel and handshakes; 10 s.
    pub fn connect_timeout(self, limit: impl Into<Option<Duration>>) -> Self {
        let limit = limit.into();
        self.with_pool(move |pool| pool.connect_timeout(limit))
    }

    /// How long a request waits for a connection, or for a stream on one; 30 s.
    pub fn acquire_timeout(self, limit: impl Into<Option<Duration>>) -> Self {
        let limit = limit.into();
        self.with_pool(move |pool| pool.acquire_timeout(limit))
    }

    /// How long an unused connection is kept; 60 s.
    pub fn idle_timeout(self, limit: impl Into<Option<Duration>>) -> Self {
        let limit = limit.into();
        self.with_pool(move |pool| pool.idle_timeout(limit))
    }

    /// The age from which a connection gets no new request; none.
    pub fn max_lifetime(self, limit: impl Into<Option<Duration>>) -> Self {
        let limit = limit.into();
        self.with_pool(move |pool| pool.max_lifetime(limit))
    }

    /// How many connections may be open or connecting; 1,024.
    pub fn max_connections(self, limit: usize) -> Self {
        self.with_pool(move |pool| pool.max_connections(limit))
    }

    /// How many requests may wait because all connections are in use; 1,024.
    pub fn max_waiters(self, limit: usize) -> Self {
        self.with_pool(move |pool| pool.max_waiters(limit))
    }

    /// The client. It fails if `max_connections` or a duration is zero.
    ///
    /// Unless it was given others, it reads the system's roots from disk, which blocks. A lack of
    /// roots or of a [provider](Self::crypto) fails only the requests for `https`.
    pub fn build(self) -> Result<HttpClient> {
        let limits = Limits::new(self.response_timeout, self.total_timeout)?;
        let (versions, connector) = (self.versions, Connector::new(self.versions, self.tunnel)?);
        let pool = Pool::builder(&self.group, async move |dialer| connector.connect(dialer).await)
            .may_share(move |key| match versions {
                Versions::Negotiated => key.is_tls(),
                Versions::Http1 => false,
                Versions::Http2 => true,
            });
        let pool = self.pool.into_iter().fold(pool, |pool, set| set(pool)).build()?;
        let tls = self.trust.into_config(self.crypto, self.versions);
        Ok(HttpClient(Arc::new(Shared { pool, tls, limits, recorded: Default::default() })))
    }

    fn with_pool(
        mut self,
        set: impl FnOnce(PoolBuilder<Connection>) -> PoolBuilder<Connection> + 'static,
    ) -> Self {
        self.pool.push(Box::new(set));
        self
    }
}

impl fmt::Debug for HttpClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpClientBuilder")
            .field("versions", &self.versions)
            .finish_non_exhaustive()
    }
}
