//! Fetches a URL, and streams its body to standard output. The version and the status go to
//! standard error. TLS trusts the system's roots, which `SSL_CERT_FILE` can replace.
//!
//! ```text
//! cargo run --example http_get -- http://127.0.0.1:7000/ [--tunnel socks5://127.0.0.1:1080]
//! ```

use std::io::{self, Write};

use clap::Parser;
use nioxide_bootstrap::prelude::*;
use nioxide_client::http::HttpClient;
use nioxide_handlers::tunnel::Tunnel;

#[derive(Parser)]
struct Args {
    url: String,
    /// A proxy, as socks5://HOST:PORT or http://HOST:PORT.
    #[arg(long)]
    tunnel: Option<Tunnel>,
}

/// The client needs no Tokio runtime, but works on one as on any other.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Args { url, tunnel } = Args::parse();
    let group = NioEventLoopGroup::new(1)?;
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is quick to build")]
    let crypto = rustls::crypto::ring::default_provider();
    let client = HttpClient::builder(&group).crypto(crypto).tunnel(tunnel).build()?;

    let response = client.get(url).await?;
    eprintln!("{:?} {}", response.version(), response.status());
    let mut body = response.into_body();
    while let Some(chunk) = body.chunk().await? {
        io::stdout().write_all(&chunk)?;
    }
    Ok(io::stdout().flush()?)
}
