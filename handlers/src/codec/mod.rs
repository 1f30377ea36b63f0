//! Cutting a byte stream into frames, and framing what is written.

mod cutter;
mod length_field;

use nioxide_channel::{Error, ErrorKind};

pub use self::length_field::{
    LengthField, LengthFieldCodec, LengthFieldDecoder, LengthFieldDecoderBuilder,
    LengthFieldEncoder,
};

/// The size limit of every decoder that is given no other: 8 MiB.
pub const DEFAULT_MAX_FRAME_LEN: usize = 8 << 20;

#[cold]
fn too_long(len: u64, limit: usize) -> Error {
    let message = format!("a frame of {len} bytes is over the limit of {limit} bytes");
    Error::new(ErrorKind::LimitExceeded, message)
}
