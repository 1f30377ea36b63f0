//! A channel's entry in the table, from `register` to `close`.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use mio::event::Event;
use nioxide_executor_core::Result;
use socket2::Socket;

use super::NioBackend;
use super::endpoint::Endpoint;
use super::table::{Entry, token};
use crate::seam::{SocketKey, SocketKind, SocketOwner};

pub(super) struct Registration {
    pub(super) owner: Rc<dyn SocketOwner>,
    pub(super) endpoint: Option<Endpoint>,
    /// An index into the back end's parked sends.
    pub(super) parked_send: Option<u32>,
    /// A read's failure, kept until the owner can hear of it: the kernel reports it only once.
    pub(super) read_error: Option<io::Error>,
    pub(super) reads_per_burst: u8,
    pub(super) is_suspended: bool,
    pub(super) has_told_eof: bool,
}

impl Registration {
    /// Returns whether there is now something to do.
    #[inline]
    pub(super) fn note(&mut self, event: &Event) -> bool {
        if let Some(endpoint) = &mut self.endpoint {
            endpoint.note(event);
        }
        self.can_read() || self.can_send()
    }

    #[inline]
    pub(super) fn can_read(&self) -> bool {
        self.reads_per_burst > 0 && self.readable_kind().is_some()
    }

    /// The kind of the socket, if it may have input, whether or not that is wanted.
    #[inline]
    pub(super) fn readable_kind(&self) -> Option<SocketKind> {
        let endpoint = self.endpoint.as_ref()?;
        (endpoint.is_readable() && !self.is_suspended && !self.has_told_eof)
            .then_some(endpoint.kind())
    }

    #[inline]
    pub(super) fn can_send(&self) -> bool {
        self.parked_send.is_some()
            && !self.is_suspended
            && self.endpoint.as_ref().is_some_and(Endpoint::is_writable)
    }
}

impl NioBackend {
    pub(super) fn add_registration(&self, owner: Rc<dyn SocketOwner>) -> Result<SocketKey> {
        self.ensure_open()?;
        let key = self.table.borrow_mut().insert(Entry::Channel(Registration {
            owner,
            endpoint: None,
            parked_send: None,
            read_error: None,
            reads_per_burst: 0,
            is_suspended: false,
            has_told_eof: false,
        }));
        self.counters.channel_joined();
        self.tell_if_shutting_down(key);
        Ok(key)
    }

    pub(super) fn attach(
        &self,
        key: SocketKey,
        socket: Socket,
        kind: SocketKind,
    ) -> io::Result<()> {
        let mut table = self.table.borrow_mut();
        let registration = table.registration(key).ok_or_else(not_registered)?;
        if registration.endpoint.is_some() {
            return Err(io::Error::new(io::ErrorKind::AlreadyExists, "the channel has a socket"));
        }
        let mut endpoint = Endpoint::new(socket, kind);
        if !registration.is_suspended {
            endpoint.watch(self.poller.borrow().registry(), token(key))?;
        }
        registration.endpoint = Some(endpoint);
        Ok(())
    }

    pub(super) fn suspend_or_resume(&self, key: SocketKey, suspend: bool) -> io::Result<()> {
        let mut table = self.table.borrow_mut();
        let registration = table.registration(key).ok_or_else(not_registered)?;
        if registration.is_suspended == suspend {
            return Ok(());
        }
        let poller = self.poller.borrow();
        match &mut registration.endpoint {
            Some(endpoint) if suspend => endpoint.unwatch(poller.registry())?,
            Some(endpoint) => endpoint.watch(poller.registry(), token(key))?,
            None => {}
        }
        registration.is_suspended = suspend;
        if suspend {
            self.counters.channel_left();
        } else {
            self.counters.channel_joined();
            table.enqueue(key);
        }
        Ok(())
    }

    pub(super) fn close_registration(&self, key: SocketKey, linger: Option<Duration>) {
        let Some(registration) = self.end_registration(key, linger) else { return };
        if !registration.is_suspended {
            self.counters.channel_left();
        }
        let unsent = registration.parked_send.map(|parked| self.unpark(parked));
        // The socket closes before the destructors of the owner and its messages can run.
        drop(registration.endpoint);
        drop((unsent, registration.owner));
    }

    fn end_registration(&self, key: SocketKey, linger: Option<Duration>) -> Option<Registration> {
        self.table.borrow_mut().registration(key)?;
        if let Some(registration) = linger.and_then(|time| self.start_lingering(key, time)) {
            return Some(registration);
        }
        match self.table.borrow_mut().remove(key) {
            Some(Entry::Channel(registration)) => Some(registration),
            _ => None,
        }
    }

    /// Calls `visit`, which must not run user code that makes requests, with the table borrowed.
    pub(super) fn with_endpoint<T>(
        &self,
        key: SocketKey,
        visit: impl FnOnce(&Endpoint) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut table = self.table.borrow_mut();
        let endpoint = table.registration(key).and_then(|found| found.endpoint.as_ref());
        visit(endpoint.ok_or(io::ErrorKind::NotConnected)?)
    }
}

fn not_registered() -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, "the channel is not registered with this loop")
}
