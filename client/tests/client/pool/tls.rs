//! Keys with a TLS identity.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use nioxide_bootstrap::prelude::*;
use nioxide_client::PoolKey;
use nioxide_handlers::tls::TlsHandler;
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use super::{ask, lines, serve_lines};

#[test]
fn only_keys_with_one_identity_share_a_connection() -> Result<(), Box<dyn std::error::Error>> {
    let identity = rcgen::generate_simple_self_signed(["a.test".into(), "b.test".into()])?;
    let (certificate, key) = (identity.cert.der().clone(), identity.signing_key.into());
    let mut roots = RootCertStore::empty();
    roots.add(certificate.clone())?;
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is quick to build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let server = ServerConfig::builder_with_provider(Arc::clone(&provider))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)?;
    let client = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let (server, one, another) = (Arc::new(server), Arc::new(client.clone()), Arc::new(client));

    let (group, ids) = (IoEventLoopGroup::new(Backend::Nio, 1)?, AtomicUsize::new(0));
    let server = ServerBootstrap::with_group(&group).child_handler(move |pipeline| {
        let tls = TlsHandler::server(Arc::clone(&server));
        serve_lines(pipeline.duplex(tls), ids.fetch_add(1, Relaxed))
    });
    let address = server.bind("127.0.0.1:0").wait()?.local_addr().unwrap();
    let pool = lines(&group).build()?;
    let id_with = |config: &Arc<ClientConfig>, name| {
        let key = PoolKey::with_tls(&address, Arc::clone(config), name)?;
        let mut lease = pool.acquire(&key).wait()?;
        let id =
            group.spawn(async move { ask(&mut lease, "id").await.inspect(|_| lease.release()) });
        id.wait()?
    };

    // The tickets that follow a handshake are no stray input.
    pool.acquire(&PoolKey::with_tls(&address, Arc::clone(&one), "a.test")?).wait()?.release();
    assert_eq!(id_with(&one, "a.test")?, "0");
    assert_eq!(id_with(&one, "A.test")?, "0");
    assert_eq!(id_with(&one, "b.test")?, "1");
    assert_eq!(id_with(&another, "a.test")?, "2");
    assert!(id_with(&one, "c.test").unwrap_err().to_string().contains("certificate"));
    assert_eq!(id_with(&one, "no name").unwrap_err().kind(), ErrorKind::InvalidInput);
    Ok(())
}
