//! TLS for clients and servers, on [`rustls`]. It needs the `tls` feature.
//!
//! A [`TlsHandler`] goes first in the pipeline, and the stages after it see plain text. It takes
//! a rustls configuration as it is, so certificates, client authentication, ALPN and resumption are
//! set up there. This crate enables no crypto provider, so depend on `rustls = "0.23"` too. Its
//! default is `aws_lc_rs`; `ring` builds faster, and is deprecated for its lack of post-quantum key
//! exchange.
//!
//! ```
//! use std::sync::Arc;
//! use nioxide_bootstrap::prelude::*;
//! use nioxide_handlers::tls::TlsHandler;
//! use nioxide_handlers::tls::rustls::{ClientConfig, RootCertStore, ServerConfig};
//!
//! # fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
//! let identity = rcgen::generate_simple_self_signed(["localhost".into()])?;
//! let (certificate, key) = (identity.cert.der().clone(), identity.signing_key.into());
//! let mut roots = RootCertStore::empty();
//! roots.add(certificate.clone())?;
//! # #[allow(deprecated)]
//! let provider = Arc::new(rustls::crypto::ring::default_provider()); // or `aws_lc_rs`
//! let server = ServerConfig::builder_with_provider(provider.clone())
//!     .with_safe_default_protocol_versions()?
//!     .with_no_client_auth()
//!     .with_single_cert(vec![certificate], key)?;
//! let client = ClientConfig::builder_with_provider(provider)
//!     .with_safe_default_protocol_versions()?
//!     .with_root_certificates(roots)
//!     .with_no_client_auth();
//! let (server, client) = (Arc::new(server), Arc::new(client));
//!
//! let group = NioEventLoopGroup::new(1)?;
//! let listener = ServerBootstrap::with_group(&group)
//!     .child_handler(move |pipeline| {
//!         let tls = TlsHandler::server(server.clone());
//!         pipeline.duplex(tls).on_read(|ctx, bytes| ctx.write_and_flush(bytes))
//!     })
//!     .bind("127.0.0.1:0")
//!     .wait()?;
//!
//! let (replies, reply) = std::sync::mpsc::channel();
//! let writer = Bootstrap::new(&group)
//!     .connect_with(listener.local_addr().unwrap(), move |pipeline| {
//!         let tls = TlsHandler::client(client, "localhost")?;
//!         Ok(pipeline.duplex(tls).on_read(move |_, it| replies.send(it).map_err(Error::other)))
//!     })
//!     .wait()?;
//! writer.write_and_flush("waits for the handshake")?;
//! let session = TlsHandler::handshake(writer.channel()).wait()?;
//! assert_eq!(session.peer_certificates().len(), 1);
//! assert_eq!(reply.recv()?, "waits for the handshake");
//! # Ok(())
//! # }
//! ```
//!
//! | to | use |
//! |---|---|
//! | choose certificates by SNI, fetch them, or reload them | [`ServerNames`], [`CertificateFetcher`] |
//! | choose a configuration by anything in the hello | [`TlsHandler::server_with`] |
//! | route by SNI without decrypting | [`SniRouter`] |
//! | choose the pipeline by ALPN, SNI or the client's certificate | [`AlpnHandler`] |
//! | learn how the handshake went | [`TlsEvent`] in a handler, [`TlsHandler::handshake`] elsewhere |
//! | serve peers that close without `close_notify` | [`TlsHandler::accept_truncation`] |
//!
//! # STARTTLS
//!
//! Write the last plain reply, and add the handler. An edit follows the writes before it, so the
//! reply goes out unencrypted, and all that is written later is protected.
//!
//! ```
//! # use std::sync::Arc;
//! # use nioxide_channel::*;
//! # use nioxide_handlers::LineCodec;
//! # use nioxide_handlers::tls::{TlsHandler, rustls::ServerConfig};
//! fn mail(pipeline: Pipeline, config: Arc<ServerConfig>) -> impl IntoPipeline {
//!     pipeline.codec(LineCodec::new()).on_read(move |ctx, command| {
//!         if command != "STARTTLS" {
//!             return ctx.write_and_flush("530 Must start TLS first");
//!         }
//!         ctx.write_and_flush("220 Go ahead")?;
//!         let tls = TlsHandler::server(config.clone());
//!         ctx.edit().add_first(|first: Pipeline| first.duplex(tls)).apply()
//!     })
//! }
//! ```
//!
//! Plain text that came behind the command is never taken for protected input: it fails the
//! handshake, whether it waits in the pipeline, a decoder or a stream. A handler of your own that
//! queues input takes part through
//! [`discard_held_input`](nioxide_channel::InboundHandler::discard_held_input).
//!
//! Async code pauses reading first, or the client's hello could be read as plain text:
//!
//! ```
//! # use std::sync::Arc;
//! # use nioxide_channel::*;
//! # use nioxide_handlers::tls::{TlsHandler, rustls::ServerConfig};
//! async fn go_ahead(stream: &MessageStream<Bytes, Bytes>, config: Arc<ServerConfig>) -> Result<()> {
//!     let _pause = stream.channel().pause_reading();
//!     stream.send("220 Go ahead").await?;
//!     let tls = |first: Pipeline| first.duplex(TlsHandler::server(config));
//!     stream.channel().with_pipeline(|live| live.edit().add_first(tls).apply()).await
//! }
//! ```
//!
//! A [`ByteStream`](nioxide_channel::ByteStream) takes a whole read out of the pipeline's reach, as
//! a `BufReader` does. So give it up: in the same edit, replace its handler with a new stream's.

mod alpn;
mod early_data;
mod engine;
mod first_request;
mod handler;
mod handshake;
mod held;
mod hello;
mod input;
mod names;
mod output;
mod router;
mod scratch;
mod session;
mod side;

pub use rustls;

pub use self::alpn::AlpnHandler;
pub use self::handler::TlsHandler;
pub use self::names::{CertificateFetcher, ServerNames};
pub use self::router::SniRouter;
pub use self::session::{TlsEvent, TlsSession};
