//! HTTP/1.1 as pipeline stages, on the types of the [`http`] crate. It needs the `http1` feature.
//!
//! ```
//! use nioxide_handlers::channel::EmbeddedChannel;
//! use nioxide_handlers::http1::{Aggregator, Http1Server, response_to};
//!
//! let channel = EmbeddedChannel::new(|pipeline| {
//!     Http1Server::new().add_to(pipeline).inbound(Aggregator::new(1 << 20)).on_read(|ctx, request| {
//!         let greeting = format!("Hello, {}!", request.uri().path());
//!         ctx.write_and_flush(response_to(request, greeting))
//!     })
//! });
//! channel.write_inbound("GET /world HTTP/1.1\r\nHost: example\r\n\r\n");
//! assert!(channel.read_outbound().ends_with(b"\r\n\r\nHello, /world!"));
//! ```
//!
//! | to | use |
//! |---|---|
//! | read requests and write responses | [`Http1Server`] |
//! | write requests and read responses | [`Http1Client`] |
//! | read a body piece by piece | [`Part`] |
//! | read whole messages, up to a limit | [`Aggregator`] |
//! | write a message, a piece of one, or a file | [`Outgoing`] |
//! | go on in another protocol, or as a tunnel | [`upgrade`] |
//! | pass messages on, as a proxy | [`Forwarding`] |

mod aggregator;
mod asking;
mod body;
mod burst;
mod client;
mod date;
mod decoder;
mod fields;
mod forwarding;
mod head;
mod message;
mod server;
mod spare;
mod upgrade;
mod writing;

pub use ::http;

pub use self::aggregator::{Aggregator, Trailers};
pub use self::client::{Http1Client, Interim};
pub use self::forwarding::Forwarding;
pub use self::message::{Outgoing, Part, Request, Response, response_to};
pub use self::server::Http1Server;
pub use self::upgrade::upgrade;
#[cfg(feature = "websocket")]
pub(crate) use self::{
    burst::Burst,
    decoder::{Decoded, Http1Decoder},
    fields::tokens,
    head::{Asked, Responses},
    writing::request_head,
};

pub(crate) const DEFAULT_MAX_HEAD_LEN: usize = 64 << 10;
