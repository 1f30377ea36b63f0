//! The stock codecs and handlers, through their public API.

mod api;
mod delimited;
mod every_decoder;
mod fixed_length;
mod group;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "http1")]
mod http1;
mod idle;
mod length_field;
mod logging;
mod manual_reads;
mod measuring_the_peer;
mod proxy_protocol;
mod shaping;
mod sockets;
mod support;
mod timeouts;
#[cfg(feature = "tls")]
mod tls;
#[cfg(feature = "tokio-codec")]
mod tokio_codec;
#[cfg(feature = "tunnel")]
mod tunnel;
mod varint;
#[cfg(feature = "websocket")]
mod websocket;
