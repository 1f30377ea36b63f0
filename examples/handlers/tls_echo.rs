//! Returns every byte, inside TLS.
//!
//! ```text
//! cargo run --release --example tls_echo -- 127.0.0.1:7000
//! openssl s_client -quiet -connect 127.0.0.1:7000
//! ```

use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use nioxide_examples::{CertificateArgs, ServerArgs, parse_args};
use nioxide_handlers::tls::TlsHandler;

/// Returns every byte that it receives, inside TLS. It makes a self-signed certificate if given none.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    certificate: CertificateArgs,
}

fn main() -> ExitCode {
    let args = parse_args::<Args>();
    args.server.serve(|bootstrap| {
        let config = Arc::new(args.certificate.server_config()?);
        Ok(bootstrap.child_handler(move |pipeline| {
            pipeline
                .duplex(TlsHandler::server(Arc::clone(&config)))
                .on_read(|ctx, bytes| ctx.write_and_flush(bytes))
        }))
    })
}
