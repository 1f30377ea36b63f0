//! The TLS configuration of an HTTP client.

use std::sync::Arc;

use nioxide_bootstrap::executor::log_in;

use super::Versions;
use super::rustls::crypto::CryptoProvider;
use super::rustls::{ClientConfig, RootCertStore};
use crate::{Error, ErrorKind, Result};

/// Which certificates a client accepts.
pub(super) enum Trust {
    System,
    Roots(Arc<RootCertStore>),
    Config(Box<ClientConfig>),
}

impl Trust {
    pub(super) fn into_config(
        self,
        provider: Option<Arc<CryptoProvider>>,
        versions: Versions,
    ) -> Result<Arc<ClientConfig>> {
        let mut config = match self {
            Self::System => config_with(provider, || system_roots().map(Arc::new))?,
            Self::Roots(roots) => config_with(provider, || Ok(roots))?,
            Self::Config(config) => *config,
        };
        config.alpn_protocols = match versions {
            Versions::Negotiated => vec![b"h2".into(), b"http/1.1".into()],
            Versions::Http1 => vec![b"http/1.1".into()],
            Versions::Http2 => vec![b"h2".into()],
        };
        Ok(Arc::new(config))
    }
}

fn config_with(
    provider: Option<Arc<CryptoProvider>>,
    roots: impl FnOnce() -> Result<Arc<RootCertStore>>,
) -> Result<ClientConfig> {
    let provider =
        provider.or_else(|| CryptoProvider::get_default().cloned()).ok_or_else(|| {
            let text = "https needs a crypto provider: give one to `HttpClientBuilder::crypto`";
            Error::new(ErrorKind::InvalidState, text)
        })?;
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|cause| {
        Error::with_source(ErrorKind::InvalidInput, "the crypto provider is unusable", cause)
    })?;
    Ok(builder.with_root_certificates(roots()?).with_no_client_auth())
}

fn system_roots() -> Result<RootCertStore> {
    const NONE: &str = "the system has no root certificates";
    let mut found = rustls_native_certs::load_native_certs();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    match (found.errors.pop(), roots.is_empty()) {
        (None, false) => Ok(roots),
        (None, true) => Err(Error::new(ErrorKind::InvalidState, NONE)),
        (Some(cause), true) => Err(Error::with_source(ErrorKind::InvalidState, NONE, cause)),
        (Some(cause), false) => {
            log_in!("client", WARN, error = cause.to_string(), "some system roots are unreadable");
            Ok(roots)
        }
    }
}
