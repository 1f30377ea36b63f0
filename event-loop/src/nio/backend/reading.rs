//! Bursts of receives and accepts.

use std::io;
use std::task::Poll;

use bytes::Bytes;
use socket2::{SockAddr, Socket};

use super::NioBackend;
use super::endpoint::Endpoint;
use crate::seam::{SocketKey, SocketKind, SocketOwner};
use crate::sys;

/// What one system call of a burst brought.
enum Input<T> {
    Item(T),
    /// Nothing for the owner, but there may be more behind it.
    Skipped,
    Drained,
    Eof,
    Failed(io::Error),
}

impl NioBackend {
    pub(super) fn set_reads_per_burst(&self, key: SocketKey, per_burst: u8) {
        let mut table = self.table.borrow_mut();
        let Some(registration) = table.registration(key) else { return };
        registration.reads_per_burst = per_burst;
        // Input that arrived during a pause raises no second event.
        if registration.can_read() {
            table.enqueue(key);
        }
    }

    pub(super) fn read_burst(&self, key: SocketKey, kind: SocketKind, owner: &dyn SocketOwner) {
        match kind {
            SocketKind::TcpStream => {
                self.burst(key, owner, |stream| self.receive(stream), |got| owner.received(got));
            }
            SocketKind::Listener => {
                self.burst(key, owner, accept, |(socket, peer)| owner.accepted(socket, peer));
            }
        }
    }

    /// Looks the registration up for every read, since each delivery may have changed anything.
    fn burst<T>(
        &self,
        key: SocketKey,
        owner: &dyn SocketOwner,
        read: impl Fn(&mut Endpoint) -> Input<T>,
        deliver: impl Fn(T),
    ) {
        let mut reads = 0;
        while let Some(input) = self.read_within_budget(key, reads, &read) {
            reads += 1;
            match input {
                Input::Item(item) => deliver(item),
                Input::Skipped | Input::Drained => {}
                Input::Eof => return self.end_input(key, owner, None),
                Input::Failed(error) => return self.end_input(key, owner, Some(error)),
            }
        }
        if reads > 0 {
            owner.burst_ended();
        }
    }

    #[inline]
    fn read_within_budget<T>(
        &self,
        key: SocketKey,
        reads: u8,
        read: impl Fn(&mut Endpoint) -> Input<T>,
    ) -> Option<Input<T>> {
        let mut table = self.table.borrow_mut();
        let registration = table.registration(key).filter(|found| found.can_read())?;
        if reads >= registration.reads_per_burst {
            table.enqueue(key);
            return None;
        }
        match registration.read_error.take() {
            Some(error) => Some(Input::Failed(error)),
            None => registration.endpoint.as_mut().map(read),
        }
    }

    #[inline]
    fn receive(&self, stream: &mut Endpoint) -> Input<Bytes> {
        let mut pool = self.pool.borrow_mut();
        match stream.receive(pool.landing()) {
            Poll::Ready(Ok(0)) => Input::Eof,
            Poll::Ready(Ok(_)) => Input::Item(pool.take_landed()),
            Poll::Ready(Err(error)) => Input::Failed(error),
            Poll::Pending => Input::Drained,
        }
    }

    /// Ends a burst at the end of the stream, or at `error`. The socket stays readable, so an
    /// owner that is suspended now, or that asks again after an error, needs no new event.
    fn end_input(&self, key: SocketKey, owner: &dyn SocketOwner, error: Option<io::Error>) {
        owner.burst_ended();

        let mut table = self.table.borrow_mut();
        let Some(registration) = table.registration(key) else { return };
        if registration.is_suspended {
            registration.read_error = error;
        } else if let Some(error) = error {
            registration.reads_per_burst = 0;
            drop(table);
            owner.read_failed(error);
        } else {
            registration.has_told_eof = true;
            drop(table);
            owner.eof();
        }
    }
}

fn accept(listener: &mut Endpoint) -> Input<(Socket, SockAddr)> {
    match listener.accept() {
        Poll::Ready(Ok(connection)) => Input::Item(connection),
        Poll::Ready(Err(error)) if sys::accept_lost_one_connection(&error) => Input::Skipped,
        Poll::Ready(Err(error)) => Input::Failed(error),
        Poll::Pending => Input::Drained,
    }
}
