//! Connects in progress.

use std::io;
use std::task::Poll;

use socket2::{SockAddr, Socket};

use super::endpoint::Endpoint;
use super::table::{Entry, token};
use super::{NioBackend, log_panic};
use crate::seam::{OnConnected, SocketKey, SocketKind};
use crate::sys;

pub(super) struct Connecting {
    pub(super) endpoint: Endpoint,
    done: OnConnected,
}

impl NioBackend {
    /// A connect that succeeds at once is reported like any other, by its first event.
    pub(super) fn start_connect(
        &self,
        socket: Socket,
        peer: &SockAddr,
        done: OnConnected,
    ) -> io::Result<SocketKey> {
        self.ensure_open().map_err(io::Error::other)?;
        match socket.connect(peer) {
            Err(error) if !sys::connect_is_in_progress(&error) => return Err(error),
            _ => {}
        }
        let mut endpoint = Endpoint::new(socket, SocketKind::TcpStream);
        let mut table = self.table.borrow_mut();
        endpoint.watch(self.poller.borrow().registry(), token(table.next_key()))?;
        Ok(table.insert(Entry::Connecting(Connecting { endpoint, done })))
    }

    pub(super) fn finish_connect(&self, key: SocketKey) {
        let outcome = match self.table.borrow_mut().get(key) {
            Some(Entry::Connecting(connecting)) => connecting.endpoint.finish_connect(),
            _ => return,
        };
        if let Poll::Ready(outcome) = outcome {
            self.conclude_connect(key, outcome);
        }
    }

    pub(super) fn conclude_connect(&self, key: SocketKey, outcome: io::Result<()>) {
        let Some(Connecting { mut endpoint, done }) = self.take_connect(key) else { return };
        let socket = outcome.and_then(move |()| {
            endpoint.unwatch(self.poller.borrow().registry())?;
            Ok(endpoint.into_socket())
        });
        log_panic("a connect callback", || done(socket));
    }

    pub(super) fn take_connect(&self, key: SocketKey) -> Option<Connecting> {
        let mut table = self.table.borrow_mut();
        let Entry::Connecting(_) = table.get(key)? else { return None };
        match table.remove(key)? {
            Entry::Connecting(connecting) => Some(connecting),
            _ => None,
        }
    }
}
