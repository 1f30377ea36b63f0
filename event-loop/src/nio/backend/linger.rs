//! Closed channels whose sockets stay open a little longer.
//!
//! Input that reaches a closed socket is answered with a reset, and a reset can destroy what the
//! peer has not read yet. So the socket sends FIN and discards input until the peer closes too.

use std::collections::BTreeMap;
use std::mem;
use std::net::Shutdown;
use std::task::Poll;
use std::time::Duration;

use nioxide_executor_core::{LocalExecutor, TimerId};

use super::NioBackend;
use super::endpoint::Endpoint;
use super::registration::Registration;
use super::shutdown::Phase;
use super::table::{Entry, token};
use crate::buffer_pool::BufferPool;
use crate::seam::{SocketKey, SocketKind};
use crate::sys;

const READS_PER_TURN: usize = 16;

pub(super) struct Lingering {
    pub(super) endpoint: Endpoint,
    deadline: TimerId,
    ticket: u64,
    /// A peer that has sent since the close may well send again.
    has_had_input: bool,
}

/// The lingering sockets, oldest first.
#[derive(Default)]
pub(super) struct LingerQueue {
    by_ticket: BTreeMap<u64, SocketKey>,
    last_ticket: u64,
}

impl LingerQueue {
    fn push(&mut self, key: SocketKey) -> u64 {
        self.last_ticket += 1;
        self.by_ticket.insert(self.last_ticket, key);
        self.last_ticket
    }

    fn oldest_beyond(&self, limit: usize) -> Option<SocketKey> {
        self.by_ticket.values().next().copied().filter(|_| self.by_ticket.len() > limit)
    }
}

enum Next {
    AwaitEvent,
    TakeAnotherTurn,
    Close,
}

impl NioBackend {
    /// Turns a registration into a lingering socket under the same token, so that the selector
    /// need not be told. Returns what is left of it, or `None` if it is to be closed outright.
    pub(super) fn start_lingering(&self, key: SocketKey, time: Duration) -> Option<Registration> {
        if time.is_zero() || self.phase.get() == Phase::Closed {
            return None;
        }
        let endpoint = self.take_and_send_fin(key)?;
        let backend = self.this.clone();
        let deadline = LocalExecutor::current()?.schedule(time, move || {
            if let Some(backend) = backend.upgrade() {
                backend.stop_lingering(key);
            }
        });
        let deadline = deadline.ok()?;

        let ticket = self.lingering.borrow_mut().push(key);
        let lingering = Lingering { endpoint, deadline, ticket, has_had_input: false };
        let replaced = mem::replace(self.table.borrow_mut().get(key)?, Entry::Lingering(lingering));
        self.serve_lingering(key);

        let oldest = self.lingering.borrow().oldest_beyond(self.settings.max_lingering);
        if let Some(oldest) = oldest {
            self.stop_lingering(oldest);
        }
        match replaced {
            Entry::Channel(registration) => Some(registration),
            _ => None,
        }
    }

    fn take_and_send_fin(&self, key: SocketKey) -> Option<Endpoint> {
        let mut table = self.table.borrow_mut();
        let registration = table.registration(key).filter(|found| !found.has_told_eof)?;
        let mut endpoint = registration.endpoint.take_if(|e| e.kind() == SocketKind::TcpStream)?;
        endpoint.shutdown(Shutdown::Write).ok()?;
        if registration.is_suspended {
            endpoint.watch(self.poller.borrow().registry(), token(key)).ok()?;
        }
        Some(endpoint)
    }

    pub(super) fn serve_lingering(&self, key: SocketKey) {
        let mut table = self.table.borrow_mut();
        let Some(Entry::Lingering(lingering)) = table.get(key) else { return };
        let next = match self.phase.get() {
            Phase::Running => lingering.discard_input(&mut self.pool.borrow_mut()),
            _ => lingering.close_if_idle(&mut self.pool.borrow_mut()),
        };
        match next {
            Next::AwaitEvent => {}
            Next::TakeAnotherTurn => table.enqueue(key),
            Next::Close => {
                drop(table);
                self.stop_lingering(key);
            }
        }
    }

    pub(super) fn stop_lingering(&self, key: SocketKey) {
        let Some(Entry::Lingering(lingering)) = self.table.borrow_mut().remove(key) else { return };
        self.lingering.borrow_mut().by_ticket.remove(&lingering.ticket);
        if let Some(executor) = LocalExecutor::current() {
            executor.cancel_timer(lingering.deadline);
        }
    }
}

impl Lingering {
    fn discard_input(&mut self, pool: &mut BufferPool) -> Next {
        for _ in 0..READS_PER_TURN {
            if !self.endpoint.is_readable() {
                return Next::AwaitEvent;
            }
            match self.endpoint.receive(pool.landing()) {
                Poll::Ready(Ok(1..)) => self.has_had_input = true,
                Poll::Ready(_) => return Next::Close,
                Poll::Pending => {}
            }
        }
        Next::TakeAnotherTurn
    }

    /// A loop that is shutting down waits only where a reset could do harm. If that is for want of
    /// an acknowledgement, the one for the FIN raises an event and brings the socket back here.
    fn close_if_idle(&mut self, pool: &mut BufferPool) -> Next {
        const FIN: usize = 1;

        self.endpoint.assume_readable();
        match self.discard_input(pool) {
            Next::AwaitEvent
                if !self.has_had_input
                    && sys::unacknowledged(&self.endpoint.socket()).unwrap_or(0) <= FIN =>
            {
                Next::Close
            }
            next => next,
        }
    }
}
