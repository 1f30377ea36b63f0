//! How to fetch the configuration for a name, and within which limits.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use nioxide_channel::Result;
use rustls::ServerConfig;

use crate::tls::hello::PendingConfig;

/// An async function that finds the configuration for a name, as in a database or a file, for
/// [`ServerNames::with_fetcher`](super::ServerNames::with_fetcher).
///
/// **Any client can make it run**, with any valid DNS name, which it gets in lower case. Clients that
/// ask for one name share one fetch, and their connections stop reading meanwhile. The wait does
/// not count toward their handshake's timeout.
///
/// | it gives | the client gets | that is kept for |
/// |---|---|---|
/// | a configuration | that | its [`lifetime`](Self::lifetime) |
/// | `None` | the default, or else the alert `unrecognized_name` | 10 s |
/// | an error, a panic, or nothing in time | the alert `internal_error`; the channel fails with the cause | 1 s |
#[must_use]
pub struct CertificateFetcher {
    pub(super) fetch: Box<dyn Fn(Arc<str>) -> PendingConfig + Send + Sync>,
    pub(super) timeout: Duration,
    pub(super) max_fetches: usize,
    pub(super) cache_size: usize,
    pub(super) lifetime: Duration,
}

impl CertificateFetcher {
    /// `fetch` runs on the loop of the first client that asks, so it must not block. It goes on
    /// if that client leaves.
    pub fn new(
        fetch: impl AsyncFn(&str) -> Result<Option<Arc<ServerConfig>>> + Send + Sync + 'static,
    ) -> Self {
        let fetch = Arc::new(fetch);
        Self {
            fetch: Box::new(move |name| {
                let fetch = Arc::clone(&fetch);
                Box::pin(async move { fetch(&name).await })
            }),
            timeout: Duration::from_secs(5),
            max_fetches: 64,
            cache_size: 10_000,
            lifetime: Duration::from_secs(3600),
        }
    }

    /// Drops a fetch that takes longer, and fails its clients. The default is 5 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The most fetches at once. The default is 64. A client that would need one more gets its
    /// name's expired configuration if there is one, and else fails with
    /// [`LimitExceeded`](nioxide_channel::ErrorKind::LimitExceeded).
    ///
    /// Fetches that have taken over a second keep only half of the places from new names. The others
    /// fail with that error, and make room.
    pub fn max_fetches(self, max_fetches: usize) -> Self {
        Self { max_fetches, ..self }
    }

    /// The most names whose outcome is kept. The one that expires first makes room, so unknown
    /// names do not push out those in use. The default is 10,000.
    pub fn cache_size(self, names: usize) -> Self {
        Self { cache_size: names, ..self }
    }

    /// How long a configuration is used before it is fetched again. The default is an hour.
    pub fn lifetime(self, lifetime: Duration) -> Self {
        Self { lifetime, ..self }
    }
}

impl fmt::Debug for CertificateFetcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CertificateFetcher")
            .field("timeout", &self.timeout)
            .field("max_fetches", &self.max_fetches)
            .field("cache_size", &self.cache_size)
            .field("lifetime", &self.lifetime)
            .finish_non_exhaustive()
    }
}
