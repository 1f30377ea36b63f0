//! Channels and their typed pipelines.
//!
//! A [`Channel`] is a socket that belongs to one event loop. What it reads passes through a
//! [`Pipeline`] of handlers, and what they write passes back through it to the socket.
//!
//! ```
//! use std::io::{Read, Write};
//! use std::net::{SocketAddr, TcpStream};
//! use nioxide_channel::*;
//!
//! fn main() -> Result<()> {
//!     let group = NioEventLoopGroup::new(1)?;
//!     let workers = group.group_handle();
//!     let echo = ChannelInitializer::new(|pipeline: Pipeline| {
//!         pipeline.on_read(|ctx, bytes| ctx.write_and_flush(bytes))
//!     });
//!
//!     let listener = ChannelBuilder::listener().handler(|pipeline| {
//!         pipeline.on_read(move |_, child| {
//!             workers.register(&child.initializer(&echo));
//!             Ok(())
//!         })
//!     });
//!     group.register(&listener).wait()?;
//!     listener.bind(SocketAddr::from(([127, 0, 0, 1], 0))).wait()?;
//!
//!     let mut client = TcpStream::connect(listener.local_addr().expect("bound"))?;
//!     let mut reply = [0; 4];
//!     client.write_all(b"ping")?;
//!     client.read_exact(&mut reply)?;
//!     assert_eq!(&reply, b"ping");
//!     group.shutdown_gracefully().wait()
//! }
//! ```
//!
//! # The parts
//!
//! | to | use |
//! |---|---|
//! | handle events | [`InboundHandler`], [`OutboundHandler`], [`DuplexHandler`], [`HandlerContext`] |
//! | answer requests with an async function | [`Pipeline::serve`] |
//! | read and write bytes from async code, on any runtime | [`ByteStream`] |
//! | use a channel as an async stream | [`Pipeline::with_messages`], [`MessageStream`], [`Writer::send`] |
//! | run blocking work for a handler | [`HandlerContext::offload`] |
//! | frame a byte stream | [`Decoder`], [`Encoder`] |
//! | build a pipeline, or change a running one | [`Pipeline`], [`ChannelInitializer`], [`Edit`] |
//! | act on a channel from any thread | [`Channel`], [`Writer`], [`HandlerHandle`] |
//! | push back on a peer | [`Channel::is_writable`], [`ReadPause`], [`link`] |
//! | close without losing a request | [`Channel::drain`], [`DrainHold`], [`Exchange`] |
//! | change a limit or a socket option | [`ChannelOption`] |
//! | make and register a channel by hand | [`ChannelBuilder`], [`RegisterChannel`] |
//! | send a file, or more than memory holds | [`HandlerContext::write_file`], [`HandlerContext::write_stream`] |
//! | exchange datagrams over UDP | [`Datagram`] |
//! | use a Unix socket, or one that is open already | [`UnixAddress`], [`ChannelBuilder`] |
//! | test handlers without a socket | [`EmbeddedChannel`] |

#![forbid(unsafe_code)]

// Imports run one way: `.ci/layers` has the order of these modules, and checks it.
mod address;
mod api;
mod bridge;
mod builder;
mod cells;
mod core;
mod datagram;
mod embedded;
mod handle;
mod input;
mod message;
mod output;
mod pipeline;
mod resolver;
mod settings;
mod state;
mod sync;
mod transfer;
mod transport;

pub use bytes::{self, Bytes};
pub use nioxide_event_loop::executor::{self, LocalExecutor, Rejected};
#[doc(inline)]
pub use nioxide_event_loop::seam::{Address, UnixAddress};
pub use nioxide_event_loop::{
    self as event_loop, Backend, Error, ErrorKind, EventExecutor, EventExecutorGroup, EventLoop,
    EventLoopGroup, EventLoopGroupHandle, EventLoopHandle, IoEventLoopGroup, NioEventLoopGroup,
    PooledBuffer, PromiseFuture, Result, pooled_copy, pooled_map,
};

pub use self::address::Remote;
pub use self::api::{
    Connecting, DrainHold, HandlerHandle, PeerCredentials, RegisterChannel, Writer,
    channels_on_this_loop, link,
};
pub use self::bridge::{
    ByteStream, ByteStreamHandler, IntoReply, MessageReceiver, MessageSender, MessageStream, Reply,
    Sending, ServeOptions,
};
pub use self::builder::{Accepted, ChannelBuilder};
pub use self::core::{ChannelUnsafe, DrainReport, ReadPause};
pub use self::datagram::Datagram;
pub use self::embedded::EmbeddedChannel;
pub use self::handle::{Channel, ChannelFuture, ChannelId, CloseReason, ReadyHold};
#[doc(inline)]
pub use self::output::{ChannelPromise, EncodeBuffer};
pub use self::pipeline::{
    ChannelInitializer, Context, Decoder, DuplexContext, DuplexHandler, Edit, Encoder, Exchange,
    FinishedPipeline, FrameBounds, HandlerContext, HandlerTask, HandshakeHold, HeldBytes,
    InboundHandler, IntoPipeline, LivePipeline, OutboundContext, OutboundHandler, Pipeline,
    UnwritableHold,
};
pub use self::resolver::{Resolver, join_addresses};
pub use self::settings::{AttributeKey, Attributes, ChannelConfig, ChannelOption, RESOLVER};
