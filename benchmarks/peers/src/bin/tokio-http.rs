//! The router of the `http_server` example under `axum::serve`, on one thread.

use std::io::Result;

use axum::Router;
use axum::body::Body;
use axum::routing::{get, post};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Handle};

async fn metrics() -> String {
    format!("tokio_alive_tasks {}\n", Handle::current().metrics().num_alive_tasks())
}

async fn serve() -> Result<()> {
    let router = Router::new()
        .route("/", get(async || "Hello, World!"))
        .route("/echo", post(async |body: Body| body))
        .route("/metrics", get(metrics));
    axum::serve(TcpListener::from_std(peers::listen(true)?)?, router).await
}

fn main() -> Result<()> {
    Builder::new_current_thread().enable_all().build()?.block_on(serve())
}
