//! What both sides send: a length, the number of a call, and text.

use nioxide_bootstrap::prelude::*;
use nioxide_handlers::{LengthField, LengthFieldCodec};

pub(crate) struct Frame {
    pub(crate) id: u64,
    pub(crate) text: String,
}

pub(crate) fn frames(pipeline: Pipeline) -> Pipeline<Frame, Bytes> {
    pipeline.codec(LengthFieldCodec::new(LengthField::U32)).try_map(|payload| {
        let no_id = || Error::new(ErrorKind::Decode, "a frame has no id");
        let (id, text) = payload.split_first_chunk().ok_or_else(no_id)?;
        Ok(Frame { id: u64::from_be_bytes(*id), text: str::from_utf8(text)?.to_owned() })
    })
}

impl From<Frame> for Bytes {
    fn from(Frame { id, text }: Frame) -> Self {
        [&id.to_be_bytes(), text.as_bytes()].concat().into()
    }
}
