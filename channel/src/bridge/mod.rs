//! Where a pipeline meets async code.

mod byte_stream;
mod serve;

pub use byte_stream::{ByteStream, ByteStreamHandler};
pub use serve::{IntoReply, Reply, ServeOptions};
