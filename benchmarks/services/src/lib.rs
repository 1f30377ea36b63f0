//! What the two servers of the crowd trials share. Each is run as `SERVER UPSTREAM FILE [FLAGS]`,
//! listens on a loopback port for each service, and prints the ports as one line of JSON.
//!
//! | service | what it does |
//! |---|---|
//! | `echo`, `frames`, `tls` | returns bytes, frames with a 4-byte length, and bytes inside TLS |
//! | `http` | serves [`router`] over HTTP/1.1 and HTTP/2 |
//! | `files` | answers a line that holds a length with so many bytes of FILE |
//! | `relay`, `echo-relay` | relay to UPSTREAM, and to `echo` |

use std::convert::Infallible;
use std::error::Error;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::routing::{get, post};
use futures_util::stream::repeat_with;
use tokio_rustls::rustls::{ServerConfig, crypto};

pub const ANY_PORT: &str = "127.0.0.1:0";
pub const MAX_FRAME: usize = 16 << 20;

pub type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

pub fn argument(index: usize) -> Outcome<String> {
    Ok(std::env::args().nth(index).ok_or("an argument is missing")?)
}

/// `/stream` never ends, and `/never` neither reads its body nor answers.
pub fn router() -> Router {
    let chunks = || repeat_with(|| Ok::<_, Infallible>(vec![b'x'; 16 << 10]));
    Router::new()
        .route("/echo", post(async |body: Body| body))
        .route("/never", post(async |_unread: Body| std::future::pending::<()>().await))
        .route("/stream", get(async move || Body::from_stream(chunks())))
}

#[allow(deprecated, reason = "the provider of the tls_echo example")]
pub fn tls_config() -> Outcome<Arc<ServerConfig>> {
    let identity = rcgen::generate_simple_self_signed(["localhost".into()])?;
    let config = ServerConfig::builder_with_provider(crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.into()], identity.signing_key.into())?;
    Ok(Arc::new(config))
}

pub fn announce(ports: &[(&str, u16)]) {
    let fields: Vec<_> = ports.iter().map(|(name, port)| format!("{name:?}: {port}")).collect();
    println!("{{{}}}", fields.join(", "));
}
