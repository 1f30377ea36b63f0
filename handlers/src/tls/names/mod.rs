//! Choosing a server's configuration by the name that a client asks for.

mod fetcher;
mod fetches;
mod table;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nioxide_channel::Result;
use rustls::ServerConfig;

pub use self::fetcher::CertificateFetcher;
use self::fetches::Fetches;
use self::table::{Pattern, Table, without_root};
use super::hello::Decision;

/// A server's configurations by name, for [`TlsHandler::server_by_name`](super::TlsHandler::server_by_name).
/// Clones share them, and any thread may change them while the server runs.
///
/// A client gets the first of these that exists, whatever the case of the name:
///
/// 1. the entry for its name, such as `www.example.com`;
/// 2. a wildcard, such as `*.example.com`, which like a certificate's stands for exactly one label;
/// 3. what the [fetcher](Self::with_fetcher) finds;
/// 4. the default, `*`, which also serves clients that ask for no name.
///
/// Otherwise it is refused with the alert `unrecognized_name`. A change affects only later
/// handshakes: a connection keeps the configuration that it began with.
///
/// ```
/// # use std::sync::Arc;
/// # use nioxide_channel::*;
/// # use nioxide_handlers::tls::{ServerNames, TlsHandler, rustls::ServerConfig};
/// fn sites(shop: Arc<ServerConfig>, blogs: Arc<ServerConfig>) -> Result<ChannelInitializer> {
///     let names = ServerNames::new();
///     names.insert("shop.example.com", shop)?;
///     names.insert("*.example.com", blogs)?;
///     Ok(ChannelInitializer::new(move |it: Pipeline| it.duplex(TlsHandler::server_by_name(&names))))
/// }
/// ```
#[derive(Clone, Default)]
pub struct ServerNames {
    table: Arc<Mutex<Table>>,
    fetches: Option<Arc<Fetches>>,
}

impl ServerNames {
    /// A set with no entry, which refuses every client.
    pub fn new() -> Self {
        Self::default()
    }

    /// A set that asks `fetcher` for the names that have no entry. It fails with
    /// [`InvalidInput`](nioxide_channel::ErrorKind::InvalidInput) if a setting of that cannot work.
    pub fn with_fetcher(fetcher: CertificateFetcher) -> Result<Self> {
        Ok(Self { table: Arc::default(), fetches: Some(Arc::new(Fetches::new(fetcher)?)) })
    }

    /// Adds or replaces the entry for `name`: a host name, `*.` and a domain, or `*`. Anything else
    /// is an [`InvalidInput`](nioxide_channel::ErrorKind::InvalidInput).
    ///
    /// Nothing checks that the certificate is valid for the name.
    pub fn insert(&self, name: &str, config: impl Into<Arc<ServerConfig>>) -> Result<()> {
        let (pattern, config) = (Pattern::parse(name)?, config.into());
        let _replaced = lock(&self.table).insert(pattern, config);
        Ok(())
    }

    /// Removes the entry for `name`, and forgets what was fetched for it.
    pub fn remove(&self, name: &str) {
        if let Ok(pattern) = Pattern::parse(name) {
            let _removed = lock(&self.table).remove(&pattern);
        }
        if let Some(fetches) = &self.fetches {
            fetches.forget(without_root(&name.to_ascii_lowercase()));
        }
    }

    /// Replaces all entries in one step, so that no handshake sees only some. If a name is invalid,
    /// nothing changes. What was fetched stays.
    pub fn replace_all(
        &self,
        entries: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Arc<ServerConfig>>)>,
    ) -> Result<()> {
        let mut table = Table::default();
        for (name, config) in entries {
            table.insert(Pattern::parse(name.as_ref())?, config.into());
        }
        std::mem::swap(&mut *lock(&self.table), &mut table);
        Ok(())
    }

    /// rustls has checked `name`, and put it in lower case.
    pub(super) fn choose(&self, name: Option<&str>) -> Decision {
        let name = name.map(without_root);
        let table = lock(&self.table);
        if let Some(config) = name.and_then(|name| table.find(name)) {
            return Decision::Now(Ok(Some(config)));
        }
        let default = table.fallback();
        drop(table);
        let Some((name, fetches)) = name.zip(self.fetches.as_ref()) else {
            return Decision::Now(Ok(default));
        };
        let fetch = fetches.join(name);
        match fetch.result() {
            Some(fetched) => Decision::Now(fetched.map(|config| config.or(default))),
            None => Decision::Later(Box::pin(async { Ok(fetch.await?.or(default)) })),
        }
    }
}

impl fmt::Debug for ServerNames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerNames").finish_non_exhaustive()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
