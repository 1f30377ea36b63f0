//! Stock codecs and handlers.

#![forbid(unsafe_code)]

mod codec;

pub use codec::{
    DEFAULT_MAX_FRAME_LEN, LengthField, LengthFieldCodec, LengthFieldDecoder,
    LengthFieldDecoderBuilder, LengthFieldEncoder,
};
pub use nioxide_channel::{self as channel, Bytes, Error, ErrorKind, Result};
