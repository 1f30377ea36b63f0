//! The certificate of an example that speaks TLS.

use std::error::Error as StdError;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nioxide_bootstrap::prelude::*;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

/// The flags `--cert` and `--key`.
#[derive(clap::Args, Debug)]
pub struct CertificateArgs {
    /// The server's certificate, followed by its chain
    #[arg(long, value_name = "PEM", requires = "key")]
    cert: Option<PathBuf>,
    /// The certificate's private key
    #[arg(long, value_name = "PEM", requires = "cert")]
    key: Option<PathBuf>,
}

impl CertificateArgs {
    /// Whether the flags name a certificate.
    pub fn is_given(&self) -> bool {
        self.cert.is_some()
    }

    /// A configuration with that certificate, or else with a new self-signed one for `localhost`.
    pub fn server_config(&self) -> Result<ServerConfig> {
        let (chain, key) = match (&self.cert, &self.key) {
            (Some(cert), Some(key)) => (read_chain(cert)?, read_key(key)?),
            _ => self_signed().map_err(Error::other)?,
        };
        let config = ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        config.map_err(|cause| invalid("cannot use --cert with --key".into(), cause))
    }
}

/// The cryptography of the examples. In production prefer `aws_lc_rs`, rustls's own default.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but is quick to build")]
pub fn crypto_provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub(crate) fn read_chain(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let chain =
        CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let message = || format!("cannot read a certificate from {}", path.display());
    match chain {
        Ok(chain) if chain.is_empty() => Err(invalid(message(), "it holds none in PEM")),
        chain => chain.map_err(|cause| invalid(message(), cause)),
    }
}

fn read_key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    let message = || format!("cannot read a private key from {}", path.display());
    PrivateKeyDer::from_pem_file(path).map_err(|cause| match cause {
        pem::Error::NoItemsFound => invalid(message(), "it holds none in unencrypted PEM"),
        cause => invalid(message(), cause),
    })
}

fn self_signed() -> Result<Identity, rcgen::Error> {
    let names = ["localhost", "127.0.0.1", "::1"].map(String::from);
    // rcgen's default is P-384, which makes each handshake dearer.
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    let certificate = rcgen::CertificateParams::new(names)?.self_signed(&key)?;
    Ok((vec![certificate.into()], key.into()))
}

fn invalid(message: String, cause: impl Into<Box<dyn StdError + Send + Sync>>) -> Error {
    Error::with_source(ErrorKind::InvalidInput, message, cause)
}
