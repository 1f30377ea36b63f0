//! What an example trusts when it dials out in TLS.

use std::path::Path;

use nioxide_bootstrap::prelude::*;
use rustls::{ClientConfig, RootCertStore};

use crate::certificate::{crypto_provider, read_chain};

/// A configuration that trusts the certificates in the file `roots`, or else those of the system.
pub fn client_config(roots: Option<&Path>) -> Result<ClientConfig> {
    let certificates = match roots {
        Some(path) => read_chain(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(certificates);
    if store.is_empty() {
        let place = roots.map_or("the system".into(), Path::to_string_lossy);
        let message = format!("{place} has no root certificate that can be used");
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    let builder = ClientConfig::builder_with_provider(crypto_provider());
    let builder = builder.with_safe_default_protocol_versions().map_err(Error::other)?;
    Ok(builder.with_root_certificates(store).with_no_client_auth())
}
