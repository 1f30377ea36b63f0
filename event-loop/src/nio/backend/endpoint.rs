//! A socket, what is known of its readiness, and the system calls that use it up.
//!
//! The selector reports only changes. So an event sets a flag, and the flag stays set until a
//! system call proves that another event is owed. Believing a socket ready costs at worst one
//! call; believing it drained when it is not would stall it for good.

use std::io::{self, IoSlice};
use std::net::Shutdown;
use std::task::Poll;

use bytes::BytesMut;
use mio::event::Event;
use mio::net::TcpStream;
use mio::{Registry, Token};
use socket2::{SockAddr, SockRef, Socket};

use crate::seam::{SendBatch, SocketKind};
use crate::sys;

/// `IOV_MAX` on Linux, macOS and the BSDs.
const MOST_CHUNKS: usize = 1024;
/// Spares a small batch the cost of setting up the whole array.
const FEW_CHUNKS: usize = 32;

pub(super) struct Endpoint {
    /// Holds a socket of any kind. mio's type is used only for registering, and for `try_io`,
    /// through which some selectors learn that they must re-arm.
    source: TcpStream,
    kind: SocketKind,
    readable: bool,
    writable: bool,
    /// Whether a short read or write is as good as `WouldBlock`. Never again after a hang-up, an
    /// error or urgent data, since those hide behind a short read and raise no second event.
    trusts_short_io: bool,
}

impl Endpoint {
    /// A new socket almost always has room, and seldom has input. If it does, registering it
    /// raises an event.
    pub(super) fn new(socket: Socket, kind: SocketKind) -> Self {
        Self {
            source: TcpStream::from_std(socket.into()),
            kind,
            readable: false,
            writable: true,
            trusts_short_io: sys::SHORT_IO_REARMS && kind == SocketKind::TcpStream,
        }
    }

    pub(super) fn into_socket(self) -> Socket {
        std::net::TcpStream::from(self.source).into()
    }

    pub(super) fn socket(&self) -> SockRef<'_> {
        SockRef::from(&self.source)
    }

    pub(super) fn kind(&self) -> SocketKind {
        self.kind
    }

    pub(super) fn is_readable(&self) -> bool {
        self.readable
    }

    /// For input that may have come since the last wait.
    pub(super) fn assume_readable(&mut self) {
        self.readable = true;
    }

    pub(super) fn is_writable(&self) -> bool {
        self.writable
    }

    /// Registers for both directions, for good: pauses happen in user space.
    pub(super) fn watch(&mut self, registry: &Registry, token: Token) -> io::Result<()> {
        registry.register(&mut self.source, token, sys::SOCKET_INTEREST)
    }

    /// Only needed if the socket stays open. Closing it takes it off the selector, and should a
    /// duplicate keep it there, its events carry a stale token.
    pub(super) fn unwatch(&mut self, registry: &Registry) -> io::Result<()> {
        match registry.deregister(&mut self.source) {
            // Some selectors let go of a socket by themselves once it has hung up.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    #[inline]
    pub(super) fn note(&mut self, event: &Event) {
        // The flags are only hints, so both directions are tried and the results decide.
        let troubled = event.is_error() || event.is_read_closed() || event.is_write_closed();
        self.readable |= troubled || event.is_readable() || !event.is_writable();
        self.writable |= troubled || event.is_writable();
        self.trusts_short_io &= !troubled && !event.is_priority();
    }

    /// Reads once into the empty `block`. Zero bytes are the end of the stream.
    #[inline]
    pub(super) fn receive(&mut self, block: &mut BytesMut) -> Poll<io::Result<usize>> {
        let room = block.capacity() - block.len();
        let result = self.attempt(|socket| sys::recv(socket, block.spare_capacity_mut()));
        match result {
            Poll::Ready(Ok(len @ 1..)) => {
                // SAFETY: `recv` has initialised `len` bytes at the start of the spare capacity.
                unsafe { block.set_len(block.len() + len) };
                self.readable = len == room || !self.trusts_short_io;
            }
            Poll::Pending => self.readable = false,
            Poll::Ready(_) => {}
        }
        result
    }

    pub(super) fn accept(&mut self) -> Poll<io::Result<(Socket, SockAddr)>> {
        let result = self.attempt(sys::accept);
        self.readable = result.is_ready();
        result
    }

    /// Sends the front of `batch`, and makes no call if the socket is known to be full.
    #[inline]
    pub(super) fn send(&mut self, batch: &SendBatch) -> Poll<io::Result<usize>> {
        if !self.writable {
            return Poll::Pending;
        }
        let (offered, result) = match batch.len() {
            1 => {
                let chunk = &*batch[0];
                (chunk.len(), self.attempt(|socket| sys::send(socket, chunk)))
            }
            ..=FEW_CHUNKS => self.send_gathered::<FEW_CHUNKS>(batch),
            _ => self.send_gathered::<MOST_CHUNKS>(batch),
        };
        match result {
            Poll::Ready(Ok(0)) => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
            Poll::Ready(Ok(sent)) => self.writable = sent == offered || !self.trusts_short_io,
            Poll::Pending => self.writable = false,
            Poll::Ready(Err(_)) => {}
        }
        result
    }

    /// Also returns how many bytes it offered. Not inlined, to keep the array off the fast path.
    #[inline(never)]
    fn send_gathered<const N: usize>(&self, batch: &SendBatch) -> (usize, Poll<io::Result<usize>>) {
        let mut slices = [IoSlice::new(&[]); N];
        let mut offered = 0;
        for (slice, chunk) in slices.iter_mut().zip(batch) {
            *slice = IoSlice::new(chunk);
            offered += chunk.len();
        }
        let slices = &slices[..batch.len().min(N)];
        (offered, self.attempt(|socket| socket.send_vectored_with_flags(slices, sys::SEND_FLAGS)))
    }

    pub(super) fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.socket().shutdown(how)
    }

    /// The outcome of a connect. An event alone proves nothing, as it may be spurious.
    pub(super) fn finish_connect(&self) -> Poll<io::Result<()>> {
        self.attempt(|socket| {
            if let Some(error) = socket.take_error()? {
                return Err(error);
            }
            match socket.peer_addr() {
                Ok(_) => Ok(()),
                Err(error)
                    if error.kind() == io::ErrorKind::NotConnected
                        || sys::connect_is_in_progress(&error) =>
                {
                    Err(io::ErrorKind::WouldBlock.into())
                }
                Err(error) => Err(error),
            }
        })
    }

    #[inline]
    fn attempt<T>(&self, mut call: impl FnMut(&Socket) -> io::Result<T>) -> Poll<io::Result<T>> {
        loop {
            return match self.source.try_io(|| call(&self.socket())) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => Poll::Pending,
                result => Poll::Ready(result),
            };
        }
    }
}
