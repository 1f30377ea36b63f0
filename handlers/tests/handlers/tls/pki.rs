//! A certificate authority, and configurations that trust it.

use std::sync::{Arc, LazyLock};

use nioxide_handlers::tls::TlsHandler;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::client::WantsClientCert;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{
    ClientConfig, ClientConnection, ConfigBuilder, RootCertStore, ServerConfig,
    SupportedProtocolVersion, WantsVerifier,
};

pub(super) type Version = &'static SupportedProtocolVersion;

static AUTHORITY: LazyLock<CertifiedIssuer<KeyPair>> = LazyLock::new(|| {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
});

pub(super) fn issue(
    names: impl IntoIterator<Item: Into<String>>,
) -> (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) {
    let key = KeyPair::generate().unwrap();
    let params = CertificateParams::new(Vec::from_iter(names.into_iter().map(Into::into))).unwrap();
    (vec![params.signed_by(&key, &*AUTHORITY).unwrap().into()], key.into())
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but is quick to build")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn roots() -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add(AUTHORITY.der().clone()).unwrap();
    Arc::new(roots)
}

fn server_builder() -> ConfigBuilder<ServerConfig, WantsVerifier> {
    let builder = ServerConfig::builder_with_provider(provider());
    builder.with_safe_default_protocol_versions().unwrap()
}

pub(crate) fn server_for(names: impl IntoIterator<Item: Into<String>>) -> ServerConfig {
    let (chain, key) = issue(names);
    server_builder().with_no_client_auth().with_single_cert(chain, key).unwrap()
}

pub(super) fn server_config() -> ServerConfig {
    server_for(["localhost"])
}

pub(super) fn server_that_wants_certificates() -> ServerConfig {
    let verifier = WebPkiClientVerifier::builder_with_provider(roots(), provider());
    let (chain, key) = issue(["localhost"]);
    let builder = server_builder().with_client_cert_verifier(verifier.build().unwrap());
    builder.with_single_cert(chain, key).unwrap()
}

pub(super) fn client_builder(version: Version) -> ConfigBuilder<ClientConfig, WantsClientCert> {
    let builder = ClientConfig::builder_with_provider(provider());
    builder.with_protocol_versions(&[version]).unwrap().with_root_certificates(roots())
}

pub(crate) fn client_config() -> ClientConfig {
    client_builder(&rustls::version::TLS13).with_no_client_auth()
}

pub(crate) fn server_handler() -> TlsHandler {
    TlsHandler::server(server_config().into())
}

pub(crate) fn connection(config: impl Into<Arc<ClientConfig>>, name: &str) -> ClientConnection {
    ClientConnection::new(config.into(), name.to_owned().try_into().unwrap()).unwrap()
}
