//! Connecting through a SOCKS5 proxy (RFC 1928 and 1929), or through an HTTP proxy with CONNECT.
//!
//! A [`Tunnel`] describes the proxy. Connect the channel to [that](Tunnel::proxy), and begin its
//! pipeline with the handler that [`Tunnel::to`] makes for the target. Any stages may follow, TLS too.
//!
//! ```no_run
//! # use nioxide_bootstrap::prelude::*;
//! # use nioxide_handlers::{LineCodec, tunnel::Tunnel};
//! # async fn greet(client: Bootstrap) -> Result<()> {
//! let tunnel: Tunnel = "socks5://ann:secret@proxy.example.com:1080".parse()?;
//! let via = tunnel.clone();
//! let build = move |pipeline: Pipeline| -> Result<_> {
//!     Ok(pipeline.duplex(via.to("chat.example.com", 7000)?).codec(LineCodec::new()))
//! };
//! let stream = client.connect_messages(tunnel.proxy(), build).await?;
//! stream.send("hello").await?;
//! # Ok(())
//! # }
//! ```

mod connect;
mod handler;
mod host;
mod refusal;
mod settings;
mod socks5;

use nioxide_channel::Bytes;

pub use self::handler::TunnelHandler;
pub use self::refusal::Refusal;
pub use self::settings::Tunnel;

/// What a protocol makes of the proxy's input so far.
enum Step {
    AwaitMore,
    Send(Bytes),
    Open,
}
