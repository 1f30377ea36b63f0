//! Servers and clients in a few lines.
//!
//! ```
//! use nioxide_bootstrap::prelude::*;
//!
//! fn main() -> Result<()> {
//!     let group = NioEventLoopGroup::new(1)?;
//!     let server = ServerBootstrap::with_group(&group)
//!         .child_handler(|pipeline| pipeline.on_read(|ctx, bytes| ctx.write_and_flush(bytes)))
//!         .bind("127.0.0.1:0")
//!         .wait()?; // or .await, on any runtime
//!
//!     let (reply, replied) = promise();
//!     let client = Bootstrap::new(&group)
//!         .connect_with(server.local_addr().expect("bound"), |pipeline| {
//!             pipeline.on_read(move |_, bytes| Ok(_ = reply.try_complete(Ok(bytes))))
//!         })
//!         .wait()?;
//!     client.write_and_flush("!")?;
//!     assert_eq!(replied.wait()?, "!");
//!
//!     group.shutdown_gracefully().wait()
//! }
//! ```
//!
//! The [`prelude`] holds what a server or a client needs, from this layer and those below it.
//!
//! # The parts
//!
//! | to | use |
//! |---|---|
//! | start a server on TCP or a Unix socket | [`ServerBootstrap`] |
//! | stop it without losing a request | [`Server::drain`] |
//! | connect | [`Bootstrap`] |
//! | use connections as async streams | [`ServerBootstrap::bind_messages`], [`Bootstrap::connect_messages`] |
//! | exchange datagrams over UDP | [`DatagramBootstrap`] |
//! | name an address, or resolve names your own way | [`Endpoint`], [`Resolver`] |
//! | write handlers, and test them | [`channel`] |

#![forbid(unsafe_code)]

mod acceptor;
mod binding;
mod client;
mod connection_limit;
mod datagram;
mod dropped_group;
mod endpoint;
mod resolver;
mod running;
mod server;
mod streams;
mod sync;
mod template;

pub use acceptor::ServerBootstrapAcceptor;
pub use client::{Bootstrap, ClientHandler};
pub use datagram::{DatagramBootstrap, DatagramHandler, DatagramPipeline};
pub use endpoint::{Endpoint, IntoEndpoint};
pub use nioxide_channel::{
    self as channel, Error, ErrorKind, Resolver, Result, event_loop, executor,
};
pub use resolver::BlockingResolver;
pub use running::Server;
pub use server::{ListenerPipeline, ServerBootstrap};
pub use streams::Incoming;

/// The type parameter of a bootstrap that has not been given its handler, and so cannot start.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct NoHandler;

/// What a server or a client needs, for one glob import.
pub mod prelude {
    pub use std::convert::Infallible;

    pub use nioxide_channel::executor::{
        DefaultEventExecutorGroup, interval, promise, sleep, timeout,
    };
    pub use nioxide_channel::{
        Accepted, Address, AttributeKey, Backend, ByteStream, Bytes, Channel, ChannelConfig,
        ChannelFuture, ChannelInitializer, ChannelOption, ChannelPromise, CloseReason, Connecting,
        Context, Datagram, Decoder, DrainReport, DuplexContext, DuplexHandler, EmbeddedChannel,
        EncodeBuffer, Encoder, Error, ErrorKind, EventExecutor, EventExecutorGroup, EventLoop,
        EventLoopGroup, Exchange, FrameBounds, InboundHandler, IntoPipeline, IoEventLoopGroup,
        MessageStream, NioEventLoopGroup, OutboundContext, OutboundHandler, Pipeline,
        PromiseFuture, ReadPause, RegisterChannel, Remote, Reply, Result, ServeOptions, Writer,
        link,
    };

    pub use crate::{Bootstrap, DatagramBootstrap, Endpoint, Server, ServerBootstrap};
}
