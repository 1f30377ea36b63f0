//! An HTTP client on the [pool](crate::Pool). It needs the `http` feature.
//!
//! ```
//! use nioxide_bootstrap::prelude::*;
//! use nioxide_client::http::HttpClient;
//!
//! let group = NioEventLoopGroup::new(1)?;
//! # use nioxide_handlers::http::{HttpServer, hyper::Response};
//! # let hello = tower::service_fn(async |_| Ok::<_, Error>(Response::new("hello".to_owned())));
//! # let server = ServerBootstrap::with_group(&group)
//! #     .child_handler(move |pipeline| HttpServer::new().serve(pipeline, hello))
//! #     .bind("127.0.0.1:0")
//! #     .wait()?;
//! # let url = format!("http://{}/", server.local_addr().unwrap());
//! let client = HttpClient::builder(&group).build()?;
//! let body = group.spawn(async move {
//!     let response = client.get(url).await?;
//!     response.into_body().into_bytes(1 << 20).await
//! });
//! assert_eq!(body.wait()??, "hello");
//! # Ok::<(), Error>(())
//! ```
//!
//! This crate enables no crypto provider, so for `https` depend on `rustls = "0.23"` too, and give one
//! to [`HttpClientBuilder::crypto`].

mod body;
mod builder;
mod connection;
mod connector;
mod error;
mod exchange;
mod length;
mod origin;
mod patience;
mod piece;
mod record;
mod terms;
mod trust;
mod upload;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use hyper::body::Body;
use hyper::{Request, Response, Uri};
use nioxide_bootstrap::channel::EventLoopGroup;
pub use nioxide_handlers::http::hyper;
pub use nioxide_handlers::tls::rustls;

pub use self::body::ResponseBody;
pub use self::builder::{HttpClientBuilder, Versions};
use self::connection::Connection;
pub use self::error::HttpError;
use self::origin::Origin;
use self::patience::Limits;
use self::record::RecordedTotal;
use self::upload::Upload;
use crate::{Error, ErrorKind, Pool, PoolMetrics};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The future of a request. Dropping it cancels the request, which the server may have seen by then.
pub type ResponseFuture =
    Pin<Box<dyn Future<Output = Result<Response<ResponseBody>, HttpError>> + Send>>;

/// Sends requests to any `http` or `https` URL, over HTTP/1.1 or HTTP/2, and keeps the connections.
///
/// Any thread or runtime can use it, and clones share the connections. It is a tower service that is
/// always ready. It follows no redirect, keeps no cookie and decompresses nothing.
///
/// A failed request is repeated only if the server cannot have acted on it, or if its method is
/// idempotent and a reused connection has ended before any reply. Its body must then be one piece,
/// or have given at most 256 KiB. Past the first 4 KiB of each, all such bodies share 16 MiB.
#[derive(Clone)]
pub struct HttpClient(Arc<Shared>);

struct Shared {
    pool: Pool<Connection>,
    /// The error is that of each request for `https`.
    tls: Result<Arc<rustls::ClientConfig>, Error>,
    limits: Limits,
    recorded: RecordedTotal,
}

impl HttpClient {
    /// Describes a client whose connections run on the loops of `group`.
    pub fn builder(group: &(impl EventLoopGroup + ?Sized)) -> HttpClientBuilder {
        HttpClientBuilder::new(group.group_handle())
    }

    /// Sends a `GET` for `url`.
    #[must_use = "a request is not sent unless it is awaited"]
    pub fn get(&self, url: impl TryInto<Uri, Error: Into<hyper::http::Error>>) -> ResponseFuture {
        match Request::get(url).body(String::new()) {
            Ok(request) => self.request(request),
            Err(cause) => {
                let message = "invalid URL; expected one like https://host/path";
                let error = Error::with_source(ErrorKind::InvalidInput, message, cause);
                Box::pin(async { Err(HttpError::unsent(error)) })
            }
        }
    }

    /// Sends `request`, whose URI must be absolute, and yields at the head of the final response,
    /// whatever its status.
    ///
    /// Both bodies are streamed. The request's is polled on the connection's loop, so it must not
    /// block. The URI gives the `Host` field, unless the request has one.
    #[must_use = "a request is not sent unless it is awaited"]
    pub fn request<B>(&self, request: Request<B>) -> ResponseFuture
    where
        B: Body<Error: Into<BoxError>> + Send + 'static,
    {
        let (shared, (mut head, body)) = (Arc::clone(&self.0), request.into_parts());
        let upload = Upload::new(body, &mut head.headers, &shared.recorded);
        Box::pin(async move {
            let Shared { pool, tls, limits, .. } = &*shared;
            let key = Origin::of(&head).and_then(|it| it.key(tls)).map_err(HttpError::unsent)?;
            exchange::run(pool, &key, head, upload, limits).await
        })
    }

    /// A snapshot of the figures of its pool.
    pub fn metrics(&self) -> PoolMetrics {
        self.0.pool.metrics()
    }
}

impl<B> tower_service::Service<Request<B>> for HttpClient
where
    B: Body<Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<ResponseBody>;
    type Error = HttpError;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), HttpError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> ResponseFuture {
        self.request(request)
    }
}

impl fmt::Debug for HttpClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HttpClient").field(&self.metrics()).finish()
    }
}
