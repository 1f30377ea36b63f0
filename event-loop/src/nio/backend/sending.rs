//! Sends, and their wait for room.

use std::task::Poll;
use std::{io, mem};

use bytes::Buf;

use super::NioBackend;
use crate::seam::{SendBatch, SocketKey, SocketOwner};

impl NioBackend {
    /// Parks `batch` only when the kernel has refused bytes, for only then is an event owed.
    #[inline]
    pub(super) fn send_or_park(
        &self,
        key: SocketKey,
        batch: &mut SendBatch,
    ) -> Poll<io::Result<usize>> {
        let mut table = self.table.borrow_mut();
        let registration = table.registration(key).ok_or(io::ErrorKind::NotConnected)?;
        let endpoint = registration.endpoint.as_mut().ok_or(io::ErrorKind::NotConnected)?;
        if registration.parked_send.is_some() {
            return Poll::Ready(Err(io::Error::other("the channel has a send pending")));
        }
        let Poll::Ready(sent) = endpoint.send(batch)? else {
            let parked = self.parked_sends.borrow_mut().insert(mem::take(batch));
            registration.parked_send = Some(parked as u32);
            return Poll::Pending;
        };
        drop(table);
        consume(batch, sent);
        Poll::Ready(Ok(sent))
    }

    pub(super) fn resume_send(&self, key: SocketKey, owner: &dyn SocketOwner) {
        let parked = self.table.borrow_mut().registration(key).and_then(|r| r.parked_send.take());
        let Some(parked) = parked else { return };
        let mut batch = self.unpark(parked);
        let Poll::Ready(result) = self.send_or_park(key, &mut batch) else { return };
        // Dropping the sent chunks can run a destructor, which may have closed the channel.
        if self.table.borrow_mut().registration(key).is_some() {
            owner.sent(batch, result);
        }
    }

    pub(super) fn unpark(&self, parked: u32) -> SendBatch {
        self.parked_sends.borrow_mut().remove(parked as usize)
    }
}

#[inline]
fn consume(batch: &mut SendBatch, mut sent: usize) {
    while let Some(chunk) = batch.front_mut() {
        if sent < chunk.len() {
            return chunk.advance(sent);
        }
        sent -= chunk.len();
        batch.pop_front();
    }
}
