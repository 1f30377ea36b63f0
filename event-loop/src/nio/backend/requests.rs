//! The seam's requests, each passed to the module that does the work.

use std::io;
use std::net::Shutdown;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use nioxide_executor_core::Result;
use socket2::{SockAddr, Socket};

use super::NioBackend;
use crate::seam::{OnConnected, SendBatch, SocketBackend, SocketKey, SocketKind, SocketOwner};
use crate::sys;

impl SocketBackend for NioBackend {
    fn register(&self, owner: Rc<dyn SocketOwner>) -> Result<SocketKey> {
        self.add_registration(owner)
    }

    fn open(&self, key: SocketKey, socket: Socket, kind: SocketKind) -> io::Result<()> {
        self.attach(key, socket, kind)
    }

    fn set_suspended(&self, key: SocketKey, suspended: bool) -> io::Result<()> {
        self.suspend_or_resume(key, suspended)
    }

    fn connect(&self, socket: Socket, peer: &SockAddr, done: OnConnected) -> io::Result<SocketKey> {
        self.start_connect(socket, peer, done)
    }

    fn cancel_connect(&self, key: SocketKey) {
        drop(self.take_connect(key));
    }

    fn want_read(&self, key: SocketKey, per_burst: u8) {
        self.set_reads_per_burst(key, per_burst);
    }

    fn send(&self, key: SocketKey, batch: &mut SendBatch) -> Poll<io::Result<usize>> {
        self.send_or_park(key, batch)
    }

    fn shutdown(&self, key: SocketKey, how: Shutdown) -> io::Result<()> {
        self.with_endpoint(key, |endpoint| endpoint.shutdown(how))
    }

    fn with_socket(
        &self,
        key: SocketKey,
        visit: &mut dyn FnMut(&Socket) -> io::Result<()>,
    ) -> io::Result<()> {
        self.with_endpoint(key, |endpoint| visit(&endpoint.socket()))
    }

    fn unacknowledged(&self, key: SocketKey) -> Option<usize> {
        self.with_endpoint(key, |endpoint| Ok(sys::unacknowledged(&endpoint.socket()))).ok()?
    }

    fn close(&self, key: SocketKey, linger: Option<Duration>) -> Poll<io::Result<()>> {
        self.close_registration(key, linger);
        Poll::Ready(Ok(()))
    }
}
