//! Groups of I/O loops: their owner, its builder, and the handles that others hold.

mod builder;
mod handle;
mod io;
mod owner;
mod pinning;

pub use self::builder::EventLoopGroupBuilder;
pub use self::handle::{EventLoopGroup, EventLoopGroupHandle};
pub use self::io::IoEventLoopGroup;
pub use self::owner::MultithreadEventLoopGroup;
