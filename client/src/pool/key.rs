//! What tells one kind of connection from another.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use nioxide_bootstrap::channel::Pipeline;
use nioxide_bootstrap::{Endpoint, IntoEndpoint};
#[cfg(feature = "tls")]
use nioxide_handlers::tls::{TlsHandler, rustls::ClientConfig, rustls::pki_types::ServerName};

use crate::Result;

/// Where a pooled connection goes, and with which TLS identity. Only equal keys share connections.
///
/// A key is cheap to clone, and is hashed once, when it is made.
#[derive(Clone)]
pub struct PoolKey(Arc<Parts>);

struct Parts {
    hash: u64,
    endpoint: Endpoint,
    #[cfg(feature = "tls")]
    tls: Option<TlsIdentity>,
}

#[cfg(feature = "tls")]
struct TlsIdentity {
    config: Arc<ClientConfig>,
    server_name: String,
}

impl PoolKey {
    /// The key of connections to `endpoint` without TLS.
    pub fn new(endpoint: impl IntoEndpoint) -> Result<Self> {
        let endpoint = endpoint.into_endpoint()?;
        Ok(Self(Arc::new(Parts {
            hash: hash_of(&endpoint),
            endpoint,
            #[cfg(feature = "tls")]
            tls: None,
        })))
    }

    /// The key of TLS connections to `endpoint`, whose certificate must be valid for `server_name`.
    /// It needs the `tls` feature.
    ///
    /// Two keys are equal only if they share the `Arc` of `config`, so connections with different
    /// roots, client certificates or protocols are never mixed.
    #[cfg(feature = "tls")]
    pub fn with_tls(
        endpoint: impl IntoEndpoint,
        config: Arc<ClientConfig>,
        server_name: &str,
    ) -> Result<Self> {
        ServerName::try_from(server_name).map_err(|cause| {
            let message = format!("{server_name:?} is no server name");
            crate::Error::with_source(crate::ErrorKind::InvalidInput, message, cause)
        })?;
        let (endpoint, server_name) = (endpoint.into_endpoint()?, server_name.to_ascii_lowercase());
        let hash = hash_of(&(&endpoint, &server_name));
        Ok(Self(Arc::new(Parts { hash, endpoint, tls: Some(TlsIdentity { config, server_name }) })))
    }

    /// Where its connections go.
    pub fn endpoint(&self) -> &Endpoint {
        &self.0.endpoint
    }

    /// Whether its connections speak TLS.
    #[cfg(feature = "tls")]
    pub fn is_tls(&self) -> bool {
        self.0.tls.is_some()
    }

    /// Adds a client's TLS handler, if the key has an identity.
    pub(super) fn secure(&self, pipeline: Pipeline) -> Result<Pipeline> {
        #[cfg(feature = "tls")]
        if let Some(TlsIdentity { config, server_name }) = &self.0.tls {
            return Ok(pipeline.duplex(TlsHandler::client(Arc::clone(config), server_name)?));
        }
        Ok(pipeline)
    }

    pub(super) fn digest(&self) -> u64 {
        self.0.hash
    }
}

/// With fixed keys and no addresses in memory, so that a simulation can be replayed.
fn hash_of(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl PartialEq for PoolKey {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        if Arc::ptr_eq(&self.0, &other.0) {
            return true;
        }
        #[cfg(feature = "tls")]
        if self.0.tls != other.0.tls {
            return false;
        }
        self.0.endpoint == other.0.endpoint
    }
}

impl Eq for PoolKey {}

#[cfg(feature = "tls")]
impl PartialEq for TlsIdentity {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.config, &other.config) && self.server_name == other.server_name
    }
}

impl Hash for PoolKey {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl fmt::Display for PoolKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.endpoint.fmt(f)?;
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.0.tls {
            write!(f, " (TLS, as {})", tls.server_name)?;
        }
        Ok(())
    }
}

impl fmt::Debug for PoolKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PoolKey({self})")
    }
}
