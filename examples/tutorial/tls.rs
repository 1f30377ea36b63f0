//! A self-signed certificate, and a client that trusts it.

use std::error::Error;
use std::sync::Arc;

use rustls::{ClientConfig, RootCertStore, ServerConfig};

pub(crate) fn self_signed() -> Result<(Arc<ServerConfig>, Arc<ClientConfig>), Box<dyn Error>> {
    let identity = rcgen::generate_simple_self_signed(["localhost".into()])?;
    let certificate = identity.cert.der();
    let mut roots = RootCertStore::empty();
    roots.add(certificate.clone())?;

    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is quick to build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let server = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate.clone()], identity.signing_key.into())?;
    let client = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok((Arc::new(server), Arc::new(client)))
}
