//! Stock codecs and handlers, built as yours would be: on the public API of [`nioxide_channel`].
//!
//! ```
//! use std::time::Duration;
//! use nioxide_handlers::channel::EmbeddedChannel;
//! use nioxide_handlers::{LineCodec, LoggingHandler, ReadTimeoutHandler, Utf8};
//!
//! let channel = EmbeddedChannel::new(|pipeline| {
//!     pipeline
//!         .duplex(LoggingHandler::new())
//!         .inbound(ReadTimeoutHandler::new(Duration::from_secs(30)))
//!         .codec(Utf8(LineCodec::new().max_line_len(100)))
//!         .on_read(|ctx, name| ctx.write_and_flush(format!("Hello, {name}!")))
//! });
//! channel.write_inbound("world\r\n");
//! assert_eq!(channel.read_outbound(), "Hello, world!\n");
//! ```
//!
//! # Codecs
//!
//! | a frame is | use |
//! |---|---|
//! | a length of 1, 2, 3, 4 or 8 bytes, then a payload | [`LengthFieldCodec`] |
//! | a header with a length somewhere in it, then a body | [`LengthFieldDecoder`], [`LengthFieldEncoder`] |
//! | a varint length, then a payload | [`VarintCodec`] |
//! | a line | [`LineCodec`] |
//! | what comes before a delimiter | [`DelimiterCodec`] |
//! | always of one size | [`FixedLengthDecoder`] |
//! | any of these, as a `String` | [`Utf8`] |
//!
//! A codec also serves as just a decoder or just an encoder. Every decoder keeps these promises:
//!
//! - A frame over its limit, by default [`DEFAULT_MAX_FRAME_LEN`], gives one
//!   [`ErrorKind::LimitExceeded`] as soon as that is certain. The error closes the channel unless a
//!   handler keeps it; then the frame is skipped as it arrives, and decoding goes on.
//! - Memory follows the bytes that have arrived, never a length that the peer announced.
//! - The frames and errors do not depend on how the stream is cut into reads, and time is linear.
//! - A partial frame at the end of the stream is an [`ErrorKind::Decode`].
//! - A frame shares the buffer it arrived in, unless it is under an eighth of what that held. Then
//!   it is copied into a pooled block, so that keeping it does not pin the buffer.
//!
//! With the feature `tokio-codec`, `TokioCodec` makes a stage of any codec for `tokio_util`.
//!
//! # Handlers
//!
//! They pass messages of any type through unchanged, and so fit anywhere in a pipeline.
//!
//! | to | use |
//! |---|---|
//! | send heartbeats, or close an unused connection | [`IdleStateHandler`] |
//! | close when the peer falls silent | [`ReadTimeoutHandler`] |
//! | close when a write takes too long | [`WriteTimeoutHandler`] |
//! | change a timeout while it runs | [`TimeoutChange`] |
//! | see all that passes | [`LoggingHandler`] |
//!
//! Two kinds work on bytes, next to the socket: [`TrafficShaper`] limits their rate, and the handlers of
//! [`proxy_protocol`] pass a client's address between a load balancer and a server.
//!
//! [`ChannelGroup`] broadcasts to many channels. TLS, HTTP and WebSocket are in the modules `tls`, `http1`,
//! `http` (on hyper) and `websocket`, each behind the feature of its name. So is `tunnel`, which
//! connects through a SOCKS5 or HTTP proxy.

#![forbid(unsafe_code)]

mod codec;
mod group;
mod held_output;
#[cfg(feature = "http")]
pub mod http;
#[cfg(feature = "http1")]
pub mod http1;
mod logging;
mod preamble;
pub mod proxy_protocol;
#[cfg(feature = "http1")]
mod scratch;
mod shaping;
mod sync;
mod timeout;
#[cfg(feature = "tls")]
pub mod tls;
#[cfg(feature = "tunnel")]
pub mod tunnel;
#[cfg(feature = "websocket")]
pub mod websocket;

#[cfg(feature = "tokio-codec")]
pub use codec::TokioCodec;
pub use codec::{
    DEFAULT_MAX_FRAME_LEN, DelimiterCodec, FixedLengthDecoder, LengthField, LengthFieldCodec,
    LengthFieldDecoder, LengthFieldDecoderBuilder, LengthFieldEncoder, LineCodec, Utf8,
    VarintCodec,
};
pub use group::{Audience, ChannelGroup, SlowConsumer};
pub use logging::LoggingHandler;
pub use nioxide_channel::{self as channel, Bytes, Error, ErrorKind, Result};
pub use shaping::{RateLimit, TrafficShaper};
pub use timeout::{
    IdleState, IdleStateEvent, IdleStateHandler, ReadTimeoutHandler, TimeoutChange,
    WriteTimeoutHandler,
};
pub use tracing::Level;
