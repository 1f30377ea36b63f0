//! WebSocket (RFC 6455) with permessage-deflate (RFC 7692), as a server or a client. It needs the
//! `websocket` feature.
//!
//! ```
//! use nioxide_handlers::channel::{IntoPipeline, Pipeline};
//! use nioxide_handlers::websocket::WebSocket;
//!
//! fn echo(pipeline: Pipeline) -> impl IntoPipeline {
//!     WebSocket::new().serve(pipeline, |messages, _request| {
//!         messages.on_read(|ctx, message| ctx.write_and_flush(message))
//!     })
//! }
//! ```
//!
//! | to | use |
//! |---|---|
//! | serve nothing but WebSocket | [`WebSocket::serve`] |
//! | upgrade one request of an [`Http1Server`](crate::http1::Http1Server) | [`WebSocket::accept`] |
//! | upgrade one of hyper's or axum's, with the `http` feature | `WebSocket::accept_hyper` |
//! | be a client | [`WebSocket::connect`] |
//!
//! Each gives a pipeline that delivers whole [`Message`]s and takes [`Outgoing`] ones. Pings are answered.
//! The user events are [`Pong`], and one [`Close`] for each connection.

mod client;

mod decoder;
mod deflate;
mod frame;
mod message;
mod negotiation;

mod sender;
mod server;
mod session;
mod settings;

use nioxide_channel::AttributeKey;

pub use self::message::{Close, Message, Outgoing, Pong, Text};
pub use self::settings::{Compression, WebSocket};

/// The attribute of a channel whose handshake has agreed on a subprotocol.
pub const SUBPROTOCOL: AttributeKey<String> = AttributeKey::new("nioxide.websocket.subprotocol");

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Server,
    Client,
}
