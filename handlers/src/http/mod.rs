//! HTTP/1.1, HTTP/2 and upgrades through [hyper], with no Tokio runtime. It needs the `http` feature.
//!
//! | to | use |
//! |---|---|
//! | serve an axum `Router` or any tower service | [`HttpServer`] |
//! | send requests | [`handshake_http1`], [`handshake_http2`] |
//! | go on in a pipeline after an upgrade | [`upgrade`] |
//! | use hyper's own builders | [`HyperIo`], [`HyperExecutor`], [`HyperTimer`] |
//!
//! Each works at the end of any pipeline that carries bytes, so TLS is a stage before it.

mod client;
mod driven;
mod failed_write;
mod framing;
mod gauge;
mod http2;
mod io;
mod read_buffer;
mod runtime;
mod server;
mod upgrade;
mod upload;

use std::error::Error as StdError;

pub use hyper;

pub use self::client::{handshake_http1, handshake_http2};
pub use self::io::HyperIo;
pub use self::runtime::{HyperExecutor, HyperTimer};
pub use self::server::HttpServer;
pub use self::upgrade::upgrade;
use crate::{Error, ErrorKind};

type BoxError = Box<dyn StdError + Send + Sync>;

/// A failure of the transport or the peer. Each kind is one that the end of a pipeline logs quietly.
fn connection_error(cause: hyper::Error) -> Error {
    let kind = match &cause {
        cause if cause.is_timeout() => ErrorKind::TimedOut,
        cause if cause.source().is_some_and(|it| it.is::<std::io::Error>()) => ErrorKind::Io,
        _ => ErrorKind::Decode,
    };
    Error::with_source(kind, "the HTTP connection failed", cause)
}
