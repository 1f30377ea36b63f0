//! I/O event loops on [mio] or io_uring, and their groups: Nioxide's second layer.
//!
//! A loop is an [`EventExecutor`] that also waits for sockets. `nioxide-channel` puts connections
//! on it, and a [`NioTask`] puts any mio source of your own there:
//!
//! ```
//! use std::{io, net};
//!
//! use nioxide_event_loop::mio::{Interest, event::Source, net::UdpSocket};
//! use nioxide_event_loop::{
//!     AfterReady, EventExecutorGroup, NioEventLoopGroup, NioTask, Ready, Result,
//! };
//!
//! struct Echo(UdpSocket);
//!
//! impl NioTask for Echo {
//!     fn source(&mut self) -> &mut dyn Source {
//!         &mut self.0
//!     }
//!
//!     fn channel_ready(&mut self, _: Ready) -> Result<AfterReady> {
//!         let mut datagram = [0; 1500];
//!         match self.0.recv_from(&mut datagram) {
//!             Ok((len, peer)) => _ = self.0.send_to(&datagram[..len], peer),
//!             Err(e) if e.kind() == io::ErrorKind::WouldBlock => return Ok(AfterReady::Wait),
//!             Err(e) => return Err(e.into()),
//!         }
//!         Ok(AfterReady::Again)
//!     }
//! }
//!
//! fn main() -> Result<()> {
//!     let group = NioEventLoopGroup::new(2)?;
//!     let socket = UdpSocket::bind(([127, 0, 0, 1], 0).into())?;
//!     let address = socket.local_addr()?;
//!     group.next().register_task(Echo(socket), Interest::READABLE).wait()?;
//!
//!     let client = net::UdpSocket::bind("127.0.0.1:0")?;
//!     client.send_to(b"hello", address)?;
//!     assert_eq!(client.recv(&mut [0; 16])?, 5);
//!
//!     group.shutdown_gracefully().wait()
//! }
//! ```
//!
//! # The parts
//!
//! | to | use |
//! |---|---|
//! | start loops, and shut them down | [`NioEventLoopGroup`], [`EventLoopGroupBuilder`] |
//! | choose between mio and io_uring at run time | [`IoEventLoopGroup`], [`Backend`] |
//! | give a loop tasks, timers and futures | [`EventExecutor`], on a [`NioEventLoop`] |
//! | accept any loop or group | [`EventLoop`], [`EventLoopGroup`] |
//! | store one without naming its back end | [`EventLoopHandle`], [`EventLoopGroupHandle`] |
//! | see what a loop is doing | [`LoopMetrics`], [`Watchdog`] |
//! | serve a mio source of your own | [`NioTask`] |
//! | decide when a loop blocks | [`SelectStrategy`] |
//! | observe or replace the selector | [`Selector`], [`SelectorProvider`] |
//!
//! # A turn of the loop
//!
//! 1. Wait for I/O, a task or the nearest timer. An idle loop never wakes.
//! 2. Serve each ready socket once: finish its connect, then send, then read or accept. One that
//!    uses up its budget gets another go in the next turn.
//! 3. Run due timers and tasks, for the share of time that the
//!    [I/O ratio](EventLoopGroupBuilder::io_ratio) leaves them.
//!
//! A selector that fails, or keeps returning early, is [replaced](NioEventLoop::rebuild_selector)
//! without any connection noticing.
//!
//! # Memory
//!
//! Receive buffers belong to the loop, which allocates none once warm. On mio it keeps at most
//! 5 MiB of them, and an idle socket costs it 64 bytes or less. On io_uring it keeps at most 10 MiB
//! besides [those that the kernel reads into](EventLoopGroupBuilder::max_receive_buffers).
//! A loop that reads datagrams has up to 1 MiB more, for all its UDP sockets.

#![deny(unsafe_code)]

mod address;
mod backend;
mod budget;
mod buffer_pool;
mod counters;
mod encode_buffer;
mod event_loop;
mod group;
mod lingering;
mod metrics;
mod network;
mod os;
#[doc(hidden)]
pub mod seam;
mod settings;
mod sync;
mod waker;

pub use mio;
pub use nioxide_executor_core as executor;
pub use nioxide_executor_core::{
    Error, ErrorKind, EventExecutor, EventExecutorGroup, ExecutorBuilder, GroupHandle,
    LeastLoadedChooser, PromiseFuture, Result, Select, SingleThreadEventExecutor, Stall, Watchdog,
};

pub use self::backend::Backend;
pub use self::budget::Reservation;
pub use self::buffer_pool::pooled_buffer::PooledBuffer;
pub use self::buffer_pool::{pooled_copy, pooled_map};
pub use self::encode_buffer::EncodeBuffer;
pub use self::event_loop::{EventLoop, EventLoopHandle};
pub use self::group::{
    EventLoopGroup, EventLoopGroupBuilder, EventLoopGroupHandle, IoEventLoopGroup,
    MultithreadEventLoopGroup, NioEventLoopGroup,
};
pub use self::metrics::LoopMetrics;
pub use self::os::nio::{
    AfterReady, NioEventLoop, NioTask, NioTaskHandle, Ready, SelectStrategy, Selector,
    SelectorProvider, Turn,
};
#[cfg(all(feature = "io-uring", target_os = "linux"))]
pub use self::{group::UringEventLoopGroup, os::uring::UringEventLoop};

mod sealed {
    #[allow(unreachable_pub, reason = "being out of reach is its purpose")]
    pub trait Sealed {}
}
