//! What a channel has yet to send, in the cheapest form that can hold it.
//!
//! Most replies are one write that nobody waits for. Such a write is kept as it came, and only a
//! second one, a promise or an encoder borrows an [`OutboundBuffer`] from the loop.

use std::task::Poll;
use std::{io, mem};

use bytes::{Buf, Bytes};
use nioxide_event_loop::executor::unwind;
use nioxide_event_loop::seam::{SendBatch, SocketBackend, SocketKey};

use super::Host;
use super::outbound_buffer::OutboundBuffer;
use crate::ChannelPromise;

#[derive(Default)]
pub(super) enum Backlog {
    #[default]
    Empty,
    /// One write without a promise, of at least a byte.
    Lone {
        is_flushed: bool,
        chunk: Bytes,
    },
    /// A lone write of this length, which the back end has taken.
    InFlight(usize),
    Buffer(Box<OutboundBuffer>),
}

impl Backlog {
    #[inline]
    pub(super) fn push(&mut self, host: &Host, chunk: Bytes, promise: ChannelPromise) {
        if self.is_empty() && promise.is_void() && !chunk.is_empty() {
            *self = Self::Lone { is_flushed: false, chunk };
        } else {
            self.push_to_buffer(host, chunk, promise);
        }
    }

    #[inline(never)]
    fn push_to_buffer(&mut self, host: &Host, chunk: Bytes, promise: ChannelPromise) {
        self.buffer(host).push(chunk, promise);
    }

    /// The same content as a buffer, which can take anything.
    #[inline]
    pub(super) fn buffer(&mut self, host: &Host) -> &mut OutboundBuffer {
        match self {
            Self::Buffer(buffer) => buffer,
            _ => self.move_to_buffer(host),
        }
    }

    fn move_to_buffer(&mut self, host: &Host) -> &mut OutboundBuffer {
        match mem::replace(self, Self::Buffer(host.lend_buffer())) {
            Self::Lone { is_flushed, chunk } => {
                self.buffer(host).push(chunk, ChannelPromise::void());
                if is_flushed {
                    self.flush();
                }
            }
            Self::InFlight(len) => self.buffer(host).count_in_flight(len),
            Self::Empty | Self::Buffer(_) => {}
        }
        self.buffer(host)
    }

    /// Releases everything written so far for sending.
    #[inline]
    pub(super) fn flush(&mut self) {
        match self {
            Self::Lone { is_flushed, .. } => *is_flushed = true,
            Self::Buffer(buffer) => buffer.flush(),
            Self::Empty | Self::InFlight(_) => {}
        }
    }

    /// Offers the back end what is flushed, of which there must be some.
    #[inline(always)]
    pub(super) fn send(
        &mut self,
        backend: &dyn SocketBackend,
        key: SocketKey,
    ) -> Poll<io::Result<usize>> {
        match self {
            Self::Lone { chunk, .. } => {
                let len = chunk.len();
                let outcome = backend.send_chunk(key, chunk);
                match outcome {
                    Poll::Ready(Ok(sent)) if sent == len => *self = Self::Empty,
                    Poll::Ready(Ok(sent)) => chunk.advance(sent),
                    Poll::Ready(Err(_)) => {}
                    Poll::Pending => *self = Self::InFlight(len),
                }
                outcome
            }
            Self::Buffer(buffer) => buffer.send(backend, key),
            Self::Empty | Self::InFlight(_) => unreachable!("nothing is ready to be sent"),
        }
    }

    /// Ends a pending send, which sent `sent` bytes and left `rest`.
    #[inline]
    pub(super) fn complete_send(&mut self, mut rest: SendBatch, sent: usize) {
        match self {
            Self::Buffer(buffer) => buffer.complete_send(rest, sent),
            Self::InFlight(len) if sent == *len => *self = Self::Empty,
            Self::InFlight(_) => {
                if let Some(chunk) = rest.pop_front() {
                    *self = Self::Lone { is_flushed: true, chunk };
                }
            }
            // It was discarded meanwhile.
            Self::Empty | Self::Lone { .. } => {}
        }
    }

    /// The oldest promise, if its last byte has been sent.
    pub(super) fn pop_fulfilled(&mut self) -> Option<ChannelPromise> {
        let Self::Buffer(buffer) = self else { return None };
        buffer.pop_fulfilled()
    }

    /// Gives a buffer in which nothing waits back to the loop.
    pub(super) fn release_if_drained(&mut self, host: &Host) {
        if self.pending() == 0
            && let Self::Buffer(buffer) = mem::take(self)
        {
            host.take_back_buffer(buffer);
        }
    }

    pub(super) fn into_promises(self) -> impl Iterator<Item = ChannelPromise> {
        let buffer = match self {
            Self::Buffer(buffer) => Some(buffer),
            other => {
                unwind::discard(other);
                None
            }
        };
        buffer.into_iter().flat_map(|buffer| buffer.into_promises())
    }

    /// Whether it is in its idle form. A drained buffer is not, until it is released.
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        matches!(self, Self::Empty)
    }

    /// What it counts toward writability.
    #[inline]
    pub(super) fn pending(&self) -> usize {
        match self {
            Self::Buffer(buffer) => buffer.pending(),
            _ => self.unsent(),
        }
    }

    #[inline]
    pub(super) fn unsent(&self) -> usize {
        match self {
            Self::Empty => 0,
            Self::Lone { chunk, .. } => chunk.len(),
            Self::InFlight(len) => *len,
            Self::Buffer(buffer) => buffer.unsent(),
        }
    }

    #[inline]
    pub(super) fn flushed_unsent(&self) -> usize {
        match self {
            Self::Lone { is_flushed: false, .. } => 0,
            Self::Buffer(buffer) => buffer.flushed_unsent(),
            _ => self.unsent(),
        }
    }

    /// Whether losing its content would go unreported by any promise.
    pub(super) fn has_untracked_bytes(&self) -> bool {
        match self {
            Self::Buffer(buffer) => buffer.has_untracked_bytes(),
            _ => !self.is_empty(),
        }
    }
}
