//! Stopping a server on SIGINT or SIGTERM, within five seconds.

use std::time::{Duration, Instant};

use nioxide_bootstrap::Server;
use nioxide_bootstrap::prelude::*;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::Loops;

/// How long requests in flight may take.
const DRAIN: Duration = Duration::from_millis(3500);
/// By then the loops have stopped waiting for peers to take the last bytes.
const SHUTDOWN: Duration = Duration::from_millis(4000);
/// By then the process ends, even if a loop is stuck.
const EXIT: Duration = Duration::from_millis(4500);

/// What an example runs: a [`Server`], or a lone [`Channel`] such as a UDP socket.
pub trait Running {
    /// The channel that has the address, and whose end is that of the program.
    fn channel(&self) -> &Channel;

    /// Lets the requests in flight finish, and closes.
    fn drain(&self, timeout: Duration) -> PromiseFuture<DrainReport>;
}

impl Running for Server {
    fn channel(&self) -> &Channel {
        &self.listeners()[0]
    }

    fn drain(&self, timeout: Duration) -> PromiseFuture<DrainReport> {
        Server::drain(self, timeout)
    }
}

impl Running for Channel {
    fn channel(&self) -> &Channel {
        self
    }

    fn drain(&self, timeout: Duration) -> PromiseFuture<DrainReport> {
        Channel::drain(self, timeout)
    }
}

/// Says where `server` listens, and lets it serve until a signal comes or it closes by itself.
pub(crate) fn serve_until_signal(server: &impl Running, loops: &Loops) -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let wait = signals.handle();
    server.channel().closed().add_listener(move |_| wait.close());
    if let Some(address) = server.channel().local_addr() {
        println!("listening on {address}");
    }
    signals.forever().next();

    let started = Instant::now();
    let until = |deadline: Duration| deadline.saturating_sub(started.elapsed());
    match server.drain(DRAIN).wait_timeout(SHUTDOWN) {
        Ok(DrainReport { finished, cut, .. }) => tracing::info!(finished, cut, "drained"),
        Err(error) => tracing::warn!(%error, "the drain did not end"),
    }
    for group in [loops.boss(), loops.workers()] {
        let ended = group.shutdown_gracefully_with(Duration::ZERO, until(SHUTDOWN));
        if let Err(error) = ended.wait_timeout(until(EXIT)) {
            tracing::warn!(%error, "a loop did not end");
        }
    }
    match server.channel().close_reason() {
        Some(CloseReason::Error(error)) if error.kind() != ErrorKind::TimedOut => Err(error),
        _ => Ok(()),
    }
}
