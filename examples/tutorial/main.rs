//! The server that `docs/tutorial.md` builds: a running total, in lines, inside TLS.
//!
//! ```text
//! cargo run --example tutorial
//! printf 'ADD 2\nADD 40\nQUIT\n' | openssl s_client -quiet -connect 127.0.0.1:7000
//! ```

mod protocol;
#[cfg(test)]
mod tests;
mod tls;

use std::sync::Arc;

use nioxide_bootstrap::prelude::*;
use nioxide_handlers::tls::TlsHandler;
use rustls::ServerConfig;

use crate::protocol::protocol;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (config, _) = tls::self_signed()?;
    let group = NioEventLoopGroup::new(0)?;
    let server = start(&group, "127.0.0.1:7000", config)?;
    println!("listening on {}", server.local_addr().expect("bound"));
    Ok(server.closed().wait()?)
}

fn start(group: &NioEventLoopGroup, address: &str, config: Arc<ServerConfig>) -> Result<Server> {
    ServerBootstrap::with_group(group)
        .child_handler(move |pipeline| {
            protocol(pipeline.duplex(TlsHandler::server(config.clone())))
        })
        .bind(address)
        .wait()
}
