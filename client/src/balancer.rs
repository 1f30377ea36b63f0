//! Spreading requests over servers that may be down.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use nioxide_bootstrap::executor::{LocalExecutor, log_in};

use crate::{Error, ErrorKind, LeaseProgress, PoolKey, Result};

/// How often one request is made again without ruling a server out.
const MAX_REPEATS: u8 = 2;

/// Takes servers in turn, and leaves one that has failed out for a while. Clones share the turn and
/// the marks, with no lock.
///
/// A server that is marked as down is still tried when no other is left, so that the first to come back
/// serves at once.
#[derive(Clone, Debug)]
pub struct Balancer(Arc<Shared>);

/// Its atomics are hints, and order nothing.
#[derive(Debug)]
struct Shared {
    servers: Vec<(PoolKey, AtomicBool)>,
    turn: AtomicUsize,
    rest: Duration,
}

/// One request's way through the servers of the [`Balancer`] that made it.
#[derive(Debug)]
pub struct Route {
    current: usize,
    ruled_out: Vec<usize>,
    repeats: u8,
}

impl Balancer {
    /// A server that fails is left out for `rest`. It is an error to give none.
    pub fn new(servers: impl IntoIterator<Item = PoolKey>, rest: Duration) -> Result<Self> {
        let servers: Vec<_> =
            servers.into_iter().map(|key| (key, AtomicBool::new(false))).collect();
        if servers.is_empty() {
            return Err(Error::new(ErrorKind::InvalidInput, "a balancer needs a server"));
        }
        Ok(Self(Arc::new(Shared { servers, turn: AtomicUsize::new(0), rest })))
    }

    /// Starts a request at the server whose turn it is.
    #[inline]
    pub fn route(&self) -> Route {
        let (count, mut current) = (self.0.servers.len(), 0);
        if count > 1 {
            // Using up the turns of those that are down spreads their share over all the others.
            current = self.0.turn.fetch_add(1, Relaxed) % count;
            let next = self.next_from(current, &[]).unwrap_or(current);
            if next != current {
                self.0.turn.fetch_add((next + count - current) % count, Relaxed);
                current = next;
            }
        }
        Route { current, ruled_out: Vec::new(), repeats: 0 }
    }

    /// The server that `route` is at.
    #[inline]
    pub fn key(&self, route: &Route) -> &PoolKey {
        &self.0.servers[route.current % self.0.servers.len()].0
    }

    /// Marks that server as down, logs `cause`, and moves on. Returns false once all have failed.
    ///
    /// A timer on the running loop ends the mark, so on a thread with no loop none is set.
    pub fn fail_over(&self, route: &mut Route, cause: &Error) -> bool {
        self.mark_down(route.current % self.0.servers.len(), cause);
        route.ruled_out.push(route.current);
        self.advance(route)
    }

    /// Judges a request that has failed with `cause` after `progress`, and returns whether to repeat it.
    /// That is never after a timeout or a part of a reply, and only if it `is_safe` to repeat.
    ///
    /// A server that has not answered is marked as down, unless the connection may only have been stale.
    /// Up to twice the request then just moves on, perhaps to the same server.
    pub fn repeat(
        &self,
        route: &mut Route,
        is_safe: bool,
        progress: LeaseProgress,
        cause: &Error,
    ) -> bool {
        let has_timed_out = matches!(cause.kind(), ErrorKind::TimedOut | ErrorKind::WriteStalled);
        match progress {
            LeaseProgress::Answered => false,
            LeaseProgress::Unanswered { was_reused: true } | LeaseProgress::Unsent
                if !has_timed_out && route.repeats < MAX_REPEATS =>
            {
                route.repeats += 1;
                is_safe && self.advance(route)
            }
            LeaseProgress::Unanswered { .. } | LeaseProgress::Unsent => {
                self.fail_over(route, cause) && is_safe && !has_timed_out
            }
        }
    }

    fn advance(&self, route: &mut Route) -> bool {
        let next = self.next_from(route.current + 1, &route.ruled_out);
        route.current = next.unwrap_or(route.current);
        next.is_some()
    }

    /// The first from `start` on that is up, or else the first that is down.
    fn next_from(&self, start: usize, ruled_out: &[usize]) -> Option<usize> {
        let servers = &self.0.servers;
        let in_order = (start..start + servers.len()).map(|index| index % servers.len());
        let mut left = in_order.filter(|index| !ruled_out.contains(index));
        left.clone().find(|&index| !servers[index].1.load(Relaxed)).or_else(|| left.next())
    }

    fn mark_down(&self, index: usize, cause: &Error) {
        let (key, is_down) = &self.0.servers[index];
        if is_down.swap(true, Relaxed) {
            return;
        }
        let (server, error) = (key.to_string(), cause.to_string());
        log_in!("client", WARN, server, error, "a server is down");
        let mark = Mark(self.clone(), index);
        if let Some(executor) = LocalExecutor::current() {
            _ = executor.schedule(self.0.rest, move || drop(mark));
        }
    }
}

/// Ends a mark when it is dropped, and so also if its loop ends first.
struct Mark(Balancer, usize);

impl Drop for Mark {
    fn drop(&mut self) {
        self.0.0.servers[self.1].1.store(false, Relaxed);
    }
}
