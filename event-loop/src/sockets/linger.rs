//! Closed channels whose sockets stay open a little longer.
//!
//! Input that reaches a closed socket is answered with a reset, and a reset can destroy what the
//! peer has not read yet. So the socket sends FIN and discards input until the peer closes too.

use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::time::Duration;

use nioxide_executor_core::{LocalExecutor, TimerId};

use super::shutdown::Phase;
use super::{Endpoint, Entry, Input, Io, Sockets};
use crate::outgoing::Unsent;
use crate::seam::{SocketKey, SocketKind};
use crate::sys;

const READS_PER_TURN: usize = 16;

pub(crate) struct Lingering<I: Io> {
    /// `None` once the entry is ending.
    pub(super) endpoint: Option<I::Endpoint>,
    deadline: TimerId,
    ticket: u64,
    /// A peer that has sent since the close may well send again.
    has_had_input: bool,
}

/// The lingering sockets, oldest first.
pub(super) struct LingerQueue {
    by_ticket: BTreeMap<u64, SocketKey>,
    last_ticket: u64,
    limit: usize,
}

impl LingerQueue {
    pub(super) fn new(limit: usize) -> Self {
        Self { by_ticket: BTreeMap::new(), last_ticket: 0, limit }
    }

    fn push(&mut self, key: SocketKey) -> u64 {
        self.last_ticket += 1;
        self.by_ticket.insert(self.last_ticket, key);
        self.last_ticket
    }

    fn oldest_beyond_limit(&self) -> Option<SocketKey> {
        self.by_ticket.values().next().copied().filter(|_| self.by_ticket.len() > self.limit)
    }
}

enum Next {
    AwaitEvent,
    TakeAnotherTurn,
    Close,
}

impl<I: Io> Sockets<I> {
    /// Turns a registration into a lingering socket under the same key, so that the kernel need
    /// not be told. Returns `None` if it is to be closed outright.
    pub(super) fn start_lingering(&self, key: SocketKey, time: Duration) -> Option<()> {
        if time.is_zero() || self.phase.get() == Phase::Closed {
            return None;
        }
        self.send_fin(key)?;
        let sockets = self.this.clone();
        let deadline = LocalExecutor::current()?.schedule(time, move || {
            if let Some(sockets) = sockets.upgrade() {
                sockets.stop_lingering(key);
            }
        });
        let deadline = deadline.ok()?;

        let mut table = self.table.borrow_mut();
        let mut endpoint = table.get(key)?.take_endpoint()?;
        self.io.want_input(&mut endpoint, true);
        let unsent = self.io.take_unsent(&mut endpoint);
        let (endpoint, ticket) = (Some(endpoint), self.lingering.borrow_mut().push(key));
        let lingering = Lingering { endpoint, deadline, ticket, has_had_input: false };
        let registration = table.replace(key, Entry::Lingering(lingering));
        drop(table);
        self.serve_lingering(key);

        let oldest = self.lingering.borrow().oldest_beyond_limit();
        if let Some(oldest) = oldest {
            self.stop_lingering(oldest);
        }
        unsent.into_iter().for_each(Unsent::discard);
        drop(registration);
        Some(())
    }

    fn send_fin(&self, key: SocketKey) -> Option<()> {
        let mut table = self.table.borrow_mut();
        let registration = table.registration(key).filter(|found| !found.has_told_eof)?;
        let is_stream = |kind| matches!(kind, SocketKind::TcpStream | SocketKind::UnixStream);
        let stream = registration.endpoint.as_mut().filter(|it| is_stream(it.kind()))?;
        stream.socket().shutdown(Shutdown::Write).ok()?;
        if registration.is_suspended {
            self.io.watch(stream, key).ok()?;
        }
        Some(())
    }

    pub(super) fn serve_lingering(&self, key: SocketKey) {
        let mut table = self.table.borrow_mut();
        let Some(Entry::Lingering(Lingering { endpoint: Some(stream), has_had_input, .. })) =
            table.get(key)
        else {
            return;
        };
        match self.discard_input(stream, has_had_input) {
            Next::TakeAnotherTurn => table.enqueue(key),
            Next::AwaitEvent if *has_had_input || self.must_wait(stream) => {}
            Next::AwaitEvent | Next::Close => {
                drop(table);
                self.stop_lingering(key);
            }
        }
    }

    pub(super) fn stop_lingering(&self, key: SocketKey) {
        let Some(Entry::Lingering(_)) = self.table.borrow_mut().get(key) else { return };
        let Some((Entry::Lingering(lingering), _)) = self.close_entry(key, None) else { return };
        self.lingering.borrow_mut().by_ticket.remove(&lingering.ticket);
        if let Some(executor) = LocalExecutor::current() {
            executor.cancel_timer(lingering.deadline);
        }
    }

    fn discard_input(&self, stream: &mut I::Endpoint, has_had_input: &mut bool) -> Next {
        for _ in 0..READS_PER_TURN {
            if !stream.is_readable() {
                return Next::AwaitEvent;
            }
            match self.io.receive(stream) {
                Input::Item(_) => *has_had_input = true,
                Input::Nothing => {}
                Input::Eof | Input::Failed(_) => return Next::Close,
            }
        }
        Next::TakeAnotherTurn
    }

    /// A loop that is shutting down waits only where a reset could do harm: for input that has come
    /// since it last asked the kernel, or for an acknowledgement. That of the FIN is news, and
    /// brings the socket back here.
    fn must_wait(&self, stream: &mut I::Endpoint) -> bool {
        const FIN: usize = 1;

        if self.phase.get() == Phase::Running {
            return true;
        }
        let must_wait = stream.socket().peek(&mut [MaybeUninit::uninit()]).is_ok_and(|len| len > 0)
            // What a Unix socket has sent is with its peer already.
            || (stream.kind() == SocketKind::TcpStream
                && sys::unacknowledged(&stream.socket()).is_some_and(|bytes| bytes > FIN));
        if must_wait {
            self.io.watch_state(stream);
        }
        must_wait
    }
}
