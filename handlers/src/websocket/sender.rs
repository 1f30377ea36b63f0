//! Turning messages into frames.

use std::mem;

use nioxide_channel::{ChannelPromise, EncodeBuffer, HandlerContext};

use super::Role;
use super::deflate::{Agreement, Deflater};
use super::frame::{Header, Mask, Opcode};
use super::message::{Content, control_payload, misuse};
use crate::{Bytes, Result, scratch};

/// Up to this size a payload is copied behind its header, and the two make one write.
const COPY_LIMIT: usize = 1 << 10;

pub(super) struct Sender {
    role: Role,
    /// The kind of the message whose fragments are being written.
    fragmented: Option<Opcode>,
    deflater: Option<Box<Deflater>>,
}

impl Sender {
    pub(super) fn new(role: Role) -> Self {
        Self { role, fragmented: None, deflater: None }
    }

    pub(super) fn set_compression(&mut self, agreement: Option<Agreement>) {
        self.deflater = agreement.map(|it| Box::new(Deflater::new(it)));
    }

    pub(super) fn role(&self) -> Role {
        self.role
    }

    /// Whether the last fragment of a message is still to be written.
    pub(super) fn is_mid_message(&self) -> bool {
        self.fragmented.is_some()
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.deflater.as_ref().map_or(0, |it| it.held_bytes())
    }

    /// Appends `content` and returns true, if it is a message that needs nothing but a header.
    #[inline(always)]
    pub(super) fn append_plain(&self, content: &mut Content, output: &mut EncodeBuffer) -> bool {
        match content {
            _ if self.role == Role::Client || self.is_mid_message() => return false,
            Content::Message(message) if self.deflater.is_none() => {
                let (opcode, payload) = message.parts_mut();
                match Header::whole(opcode, payload.len()).encode() {
                    ([first, second, ..], 2) => {
                        output.put_slice(&[first, second]);
                        output.put_slice(payload);
                    }
                    (bytes, size) => {
                        output.put_slice(&bytes[..size]);
                        output.put_bytes(mem::take(payload));
                    }
                }
            }
            Content::Shared { frame, .. } => output.put_bytes(mem::take(frame)),
            _ => return false,
        }
        true
    }

    pub(super) fn write<H, Next: 'static>(
        &mut self,
        ctx: &mut HandlerContext<H, Next, Bytes>,
        content: Content,
        promise: ChannelPromise,
    ) -> Result<()> {
        let whole = |opcode, payload: Bytes| (Header::whole(opcode, payload.len()), payload);
        let (mut header, payload) = match content {
            Content::Message(message) => self.data_frame(message.into_parts(), true)?,
            Content::Fragment(piece) => self.data_frame(piece.into_parts(), false)?,
            Content::Shared { .. } if self.is_mid_message() => {
                return Err(misuse("a shared message came between the fragments of another"));
            }
            Content::Shared { frame, .. } if self.role == Role::Server => {
                ctx.forward_write(frame, promise);
                return Ok(());
            }
            Content::Shared { opcode, start, frame } => {
                whole(opcode, frame.slice(usize::from(start)..))
            }
            Content::Control(opcode, payload) => whole(opcode, control_payload(payload)?),
            Content::Close(close) => whole(Opcode::Close, close.payload()?),
        };
        header.mask = (self.role == Role::Client).then(Mask::random).transpose()?;
        let (front, size) = header.encode();
        let is_copied = header.mask.is_some() || payload.len() <= COPY_LIMIT;
        let front = scratch::build(|frame| {
            frame.extend_from_slice(&front[..size]);
            if is_copied {
                frame.extend_from_slice(&payload);
                header.mask.iter_mut().for_each(|mask| mask.apply(&mut frame[size..]));
            }
        });
        if is_copied {
            ctx.forward_write(front, promise);
        } else {
            ctx.write(front)?;
            ctx.forward_write(payload, promise);
        }
        Ok(())
    }

    fn data_frame(
        &mut self,
        (opcode, payload): (Opcode, Bytes),
        is_final: bool,
    ) -> Result<(Header, Bytes)> {
        let first = match self.fragmented {
            None => opcode,
            Some(kind) if kind == opcode => Opcode::Continuation,
            Some(_) => return Err(misuse("a message's fragments are not all of one kind")),
        };
        self.fragmented = (!is_final).then_some(opcode);
        if let Some(deflater) = &mut self.deflater
            && is_final
            && first == opcode
            && let Some(compressed) = deflater.compress(&payload)?
        {
            let header = Header { is_compressed: true, ..Header::whole(first, compressed.len()) };
            return Ok((header, compressed.into()));
        }
        Ok((Header { is_final, ..Header::whole(first, payload.len()) }, payload))
    }
}
