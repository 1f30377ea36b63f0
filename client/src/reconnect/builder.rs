//! The settings of a reconnecting client.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use nioxide_bootstrap::channel::{EventExecutor, MessageStream, Writer};
use nioxide_bootstrap::{Bootstrap, Endpoint};

use super::backoff::Backoff;
use super::queue::{Capacity, Queue, known_size};
use super::session::{Build, Protocol, Sessions};
use super::status::Status;
use super::supervisor::{GiveUp, Supervisor};
use super::{Owner, ReconnectingClient};
use crate::{Error, ErrorKind, Result};

/// Describes a [`ReconnectingClient`] whose pipeline gives `In` and takes `Out`.
#[must_use = "a builder does nothing until it is started"]
pub struct ReconnectingClientBuilder<In, Out> {
    bootstrap: Bootstrap,
    remote: Result<Endpoint>,
    protocol: Protocol<In, Out>,
    first_pause: Duration,
    longest_pause: Duration,
    capacity: Capacity,
    size_hint: fn(&Out) -> usize,
    queue_timeout: Duration,
    give_up: GiveUp,
}

impl<In: 'static, Out: Send + 'static> ReconnectingClientBuilder<In, Out> {
    pub(super) fn new(
        bootstrap: Bootstrap,
        remote: Result<Endpoint>,
        build: Build<In, Out>,
    ) -> Self {
        Self {
            bootstrap,
            remote,
            protocol: Protocol::new(build, Duration::from_secs(30)),
            first_pause: Duration::from_millis(100),
            longest_pause: Duration::from_secs(10),
            capacity: Capacity { messages: 1024, bytes: 64 << 20 },
            size_hint: |message| known_size(message),
            queue_timeout: Duration::from_secs(30),
            give_up: Box::new(|_, _| false),
        }
    }

    /// Runs `hook` on each new connection, after handshakes such as that of TLS and before any
    /// queued message. It has the connection to itself, so it can log in or subscribe again.
    ///
    /// It runs on the connection's loop. Its error resets the connection, and counts as a failed
    /// attempt.
    pub fn on_connect(
        mut self,
        hook: impl AsyncFn(&mut MessageStream<In, Out>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.protocol.set_on_connect(hook);
        self
    }

    /// Gives `receive` each message that leaves the pipeline after the [hook](Self::on_connect),
    /// with the writer of its connection. Without it, such a message is an error.
    ///
    /// It runs on the connection's loop, for one message at a time, and reading pauses while it
    /// lags. Its error resets the connection. The next connection waits until it has had the last
    /// one's messages, so it should answer through the writer, and not await a
    /// [`PendingWrite`](super::PendingWrite).
    pub fn on_message(
        mut self,
        receive: impl AsyncFn(&Writer<Out>, In) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.protocol.set_on_message(receive);
        self
    }

    /// Limits the handshakes and the [hook](Self::on_connect) of a connection, together. The
    /// default is 30 s.
    pub fn setup_timeout(mut self, limit: Duration) -> Self {
        self.protocol.set_setup_timeout(limit);
        self
    }

    /// Pauses for up to `first` after a failure, and twice as long after each further one, up to
    /// `longest`. Jitter takes up to half off each pause. The defaults are 100 ms and 10 s.
    ///
    /// The pauses start again from `first` once a connection has been up for 5 s.
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        (self.first_pause, self.longest_pause) = (first, longest);
        self
    }

    /// Stops the client if `verdict` says so. It is asked after each failed attempt and each lost
    /// connection, with the cause and the number of failures in a row. By default the client never
    /// gives up.
    pub fn give_up_if(mut self, verdict: impl FnMut(&Error, u32) -> bool + Send + 'static) -> Self {
        self.give_up = Box::new(verdict);
        self
    }

    /// How many messages may wait for a connection to take them. The default is 1,024.
    pub fn max_queued(mut self, limit: usize) -> Self {
        self.capacity.messages = limit;
        self
    }

    /// The size of the waiting messages at which no other is taken. The default is 64 MiB.
    pub fn max_queued_bytes(mut self, limit: usize) -> Self {
        self.capacity.bytes = limit;
        self
    }

    /// Tells how many bytes a message holds. By default `Bytes`, a `String` and a `Vec<u8>` count
    /// their length, also as the request of a [call](ReconnectingClient::call), and others nothing.
    pub fn size_hint(mut self, size_hint: fn(&Out) -> usize) -> Self {
        self.size_hint = size_hint;
        self
    }

    /// How long a message may wait for a connection to take it. The default is 30 s.
    pub fn queue_timeout(mut self, limit: Duration) -> Self {
        self.queue_timeout = limit;
        self
    }

    /// Begins to connect, and returns without waiting. It fails for an address that does not parse
    /// and for a setting out of range.
    pub fn start(self) -> Result<ReconnectingClient<Out>> {
        let invalid = |fault| Err(Error::new(ErrorKind::InvalidInput, fault));
        if self.first_pause.is_zero() || self.first_pause > self.longest_pause {
            return invalid("the first pause must be above zero, and not above the longest");
        }
        if self.capacity.messages == 0 || self.capacity.bytes == 0 {
            return invalid("max_queued and max_queued_bytes must be above zero");
        }
        if self.queue_timeout.is_zero() || self.protocol.setup_timeout().is_zero() {
            return invalid("queue_timeout and setup_timeout must be above zero");
        }
        let (queue, status) = (Arc::new(Queue::new(self.capacity)), Arc::new(Status::new()));
        let sessions = Sessions::new(self.bootstrap, self.remote?, self.protocol, &queue, &status);

        // The supervisor stays on the loop that the group gives to the first connection.
        let first = sessions.dial();
        let no_loop = || Error::new(ErrorKind::Shutdown, "no loop took the connection");
        let event_loop = first.channel().event_loop().ok_or_else(no_loop)?;
        let backoff = Backoff::new(self.first_pause, self.longest_pause);
        let supervisor = Supervisor::new(&queue, &status, &event_loop, self.queue_timeout);
        event_loop.spawn(supervisor.run(sessions, first, backoff, self.give_up));

        let (queue_timeout, size_hint) = (self.queue_timeout, self.size_hint);
        let owner = Owner { queue, status, event_loop, queue_timeout, size_hint };
        Ok(ReconnectingClient(Arc::new(owner)))
    }
}

impl<In, Out> fmt::Debug for ReconnectingClientBuilder<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReconnectingClientBuilder")
            .field("remote", &self.remote)
            .finish_non_exhaustive()
    }
}
