//! Which types may cross threads. A wrong claim here fails the build.

use std::cell::Cell;
use std::rc::Rc;

use nioxide_handlers::*;
use static_assertions::{assert_impl_all, assert_not_impl_any};

// An initializer may capture a codec, to clone it for each channel.
assert_impl_all!(LineCodec: Send, Sync, Clone);
assert_impl_all!(DelimiterCodec: Send, Sync, Clone);
assert_impl_all!(FixedLengthDecoder: Send, Sync, Clone);
assert_impl_all!(LengthFieldCodec: Send, Sync, Clone);
assert_impl_all!(LengthFieldDecoder: Send, Sync, Clone);
assert_impl_all!(LengthFieldEncoder: Send, Sync, Clone);
assert_impl_all!(VarintCodec: Send, Sync, Clone);
assert_impl_all!(Utf8<LineCodec>: Send, Sync, Clone);

// A group crosses threads if its messages are `Send`.
assert_impl_all!(ChannelGroup<Cell<u8>>: Send, Sync);
assert_not_impl_any!(ChannelGroup<Rc<()>>: Send, Sync);

// What a handshake agreed on may leave the loop, and its handlers may not.
#[cfg(feature = "tls")]
assert_impl_all!(tls::TlsSession: Send, Sync);
#[cfg(feature = "tls")]
assert_impl_all!(tls::TlsEvent: Send, Sync);
#[cfg(feature = "tls")]
assert_not_impl_any!(tls::TlsHandler: Send, Sync);
#[cfg(feature = "tls")]
assert_not_impl_any!(tls::AlpnHandler: Send, Sync);

// hyper's upgrades and timers ask for these.
#[cfg(feature = "http")]
assert_impl_all!(http::HttpServer: Send, Sync);
#[cfg(feature = "http")]
assert_impl_all!(http::HyperIo: Send, Sync);
#[cfg(feature = "http")]
assert_impl_all!(http::HyperExecutor: Send, Sync);
#[cfg(feature = "http")]
assert_impl_all!(http::HyperTimer: Send, Sync);
