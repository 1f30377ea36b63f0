//! An axum router over HTTP/1.1 and HTTP/2, with no Tokio runtime.
//!
//! ```text
//! cargo run --release --example http_server -- 127.0.0.1:7000
//! curl http://127.0.0.1:7000/metrics
//! curl --http2-prior-knowledge --data-binary @Cargo.toml http://127.0.0.1:7000/echo
//! ```

mod metrics;

use std::process::ExitCode;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use clap::Parser;
use nioxide_bootstrap::prelude::*;
use nioxide_examples::{ServerArgs, parse_args};
use nioxide_handlers::http::HttpServer;
use prometheus_client::registry::Registry;

/// Serves GET /, POST /echo and GET /metrics over HTTP/1.1 and HTTP/2.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    server: ServerArgs,
}

fn main() -> ExitCode {
    let args = parse_args::<Args>();
    args.server.run(|loops, address| {
        let router = Router::new()
            .route("/", get(async || "Hello, World!"))
            .route("/echo", post(async |body: Body| body))
            .route("/metrics", get(scrape))
            .with_state(Arc::new(metrics::registry(loops)));
        let http = HttpServer::new();

        let bootstrap =
            loops.bootstrap().child_handler(move |pipeline| http.serve(pipeline, router.clone()));
        bootstrap.bind(address).wait()
    })
}

async fn scrape(State(registry): State<Arc<Registry>>) -> Result<impl IntoResponse, StatusCode> {
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], text))
}
