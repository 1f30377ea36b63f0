//! The bytes of one send: a single chunk, or a batch of them.

use std::{io, mem};

use bytes::{Buf, Bytes};
use socket2::Socket;

use crate::seam::SendBatch;
use crate::sys;

/// What an owner lends for a send.
pub(crate) trait Outgoing {
    /// Makes one system call. Returns how many bytes went, and whether that is all it offered.
    fn send_on(&self, socket: &Socket) -> io::Result<(usize, bool)>;

    /// For a send that is going to be pending.
    fn take(&mut self) -> Unsent;
}

/// What a pending send has taken.
pub(crate) enum Unsent {
    Chunk(Bytes),
    Batch(SendBatch),
}

impl Unsent {
    /// What is left after `sent` bytes. It allocates only for a chunk that has not all gone.
    #[inline]
    pub(crate) fn after(self, sent: usize) -> SendBatch {
        let mut batch = match self {
            Self::Chunk(chunk) if sent == chunk.len() => return SendBatch::new(),
            Self::Chunk(chunk) => SendBatch::from([chunk]),
            Self::Batch(batch) => batch,
        };
        consume(&mut batch, sent);
        batch
    }
}

impl Outgoing for Bytes {
    #[inline]
    fn send_on(&self, socket: &Socket) -> io::Result<(usize, bool)> {
        sys::send_chunk(socket, self)
    }

    #[inline]
    fn take(&mut self) -> Unsent {
        Unsent::Chunk(mem::take(self))
    }
}

impl Outgoing for SendBatch {
    #[inline]
    fn send_on(&self, socket: &Socket) -> io::Result<(usize, bool)> {
        sys::send_batch(socket, self)
    }

    #[inline]
    fn take(&mut self) -> Unsent {
        Unsent::Batch(mem::take(self))
    }
}

impl Outgoing for Unsent {
    fn send_on(&self, socket: &Socket) -> io::Result<(usize, bool)> {
        match self {
            Self::Chunk(chunk) => chunk.send_on(socket),
            Self::Batch(batch) => batch.send_on(socket),
        }
    }

    fn take(&mut self) -> Unsent {
        mem::replace(self, Self::Chunk(Bytes::new()))
    }
}

#[inline]
pub(crate) fn consume(batch: &mut SendBatch, mut sent: usize) {
    while let Some(chunk) = batch.front_mut() {
        if sent < chunk.len() {
            return chunk.advance(sent);
        }
        sent -= chunk.len();
        batch.pop_front();
    }
}
