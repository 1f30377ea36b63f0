//! The resolver's face, and the workers that run its lookups.

use std::fmt;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nioxide_bootstrap::Resolver;
use nioxide_bootstrap::channel::{
    Address, EventExecutor, EventLoopGroup, EventLoopHandle, PromiseFuture, join_addresses,
};
use nioxide_bootstrap::executor::timeout;
use parking_lot::Mutex;

use super::DnsConfig;
use super::answer::{Family, Found};
use super::cache::Cache;
use super::hosts::Hosts;
use super::lookups::{Lookups, Role, ready};
use super::search::{Search, cannot_resolve, parse_name};
use crate::{Error, ErrorKind, Result};

/// How often a lookup checks whether it should give way to those that wait.
const REVIEW: Duration = Duration::from_millis(100);
/// A lookup that has lasted this long may have to make room.
const SLOW: Duration = Duration::from_secs(1);

/// Resolves names by DNS, on the loops of a group. Clones share the cache and the lookups.
///
/// It asks for A and AAAA at once, and hands each over [as it comes](Resolver::resolve_in_parts).
/// Callers that want the same host at the same time share one lookup. Up to 128 hosts are looked up
/// at once, and others wait their turn. Half of those places are kept from lookups that take over
/// a second, which then start again later. Past 65,536 hosts that wait, or as many callers of one, the next
/// is refused with [`ErrorKind::LimitExceeded`].
///
/// A host that has no address, and servers that fail, give [`ErrorKind::Resolve`] with the cause.
/// The resolver does not keep its group alive.
#[derive(Clone)]
pub struct DnsResolver(Arc<Shared>);

struct Shared {
    /// There is at least one.
    loops: Vec<EventLoopHandle>,
    hosts: Hosts,
    search: Search,
    max_ttl: Duration,
    state: Mutex<State>,
}

/// One lock covers both, so that a caller finds an answer in one or the other.
struct State {
    cache: Cache,
    lookups: Lookups,
}

impl DnsResolver {
    /// A resolver whose lookups run on the caller's loop if that is one of `group`, and else on the
    /// group's first. It fails with [`ErrorKind::InvalidInput`] if `config` cannot work.
    pub fn new(group: &(impl EventLoopGroup + ?Sized), config: DnsConfig) -> Result<Self> {
        config.check()?;
        let state = State { cache: Cache::new(config.cache_size), lookups: Lookups::default() };
        Ok(Self(Arc::new(Shared {
            loops: group.group_handle().iter().cloned().collect(),
            search: Search::new(&config)?,
            hosts: config.hosts,
            max_ttl: config.max_ttl,
            state: Mutex::new(state),
        })))
    }

    /// The answer for a host that needs no server.
    fn answer_locally(&self, host: &str) -> Option<Found> {
        if let Ok(ip) = host.parse::<IpAddr>() {
            return Some(Ok([ip].into()));
        }
        match self.0.hosts.find(host) {
            Some(ips) => Some(Ok(ips.into())),
            None => Some(Err(cannot_resolve(ErrorKind::Resolve, host, parse_name(host).err()?))),
        }
    }

    fn start_worker(&self, host: Arc<str>) {
        let loops = &self.0.loops;
        let event_loop = loops.iter().find(|it| it.in_event_loop()).unwrap_or(&loops[0]);
        let worker = Worker { shared: Arc::clone(&self.0), host: Some(host), role: Role::Usual };
        // A loop that refuses the future drops it, which fails its callers.
        event_loop.spawn(worker.run(event_loop.clone()));
    }
}

impl Resolver for DnsResolver {
    fn resolve(&self, host: &str, port: u16) -> PromiseFuture<Vec<Address>> {
        join_addresses(self.resolve_in_parts(host, port))
    }

    fn resolve_in_parts(&self, host: &str, port: u16) -> Vec<PromiseFuture<Vec<Address>>> {
        let host = host.to_ascii_lowercase();
        if let Some(found) = self.answer_locally(&host) {
            return vec![ready(&found, port)];
        }
        let now = self.0.now();
        let mut state = self.0.state.lock();
        let cached = state.cache.get(&host, now);
        let parts = Family::ALL.map(|family| match &cached[family.index()] {
            Some(found) => ready(found, port),
            None => state.lookups.join(&host, family, port).unwrap_or_else(|cause| {
                PromiseFuture::ready(Err(cannot_resolve(cause.kind(), &host, cause)))
            }),
        });
        let work = state.lookups.add_worker();
        drop(state);
        if let Some(host) = work {
            self.start_worker(host);
        }
        parts.into()
    }
}

impl fmt::Debug for DnsResolver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DnsResolver").finish_non_exhaustive()
    }
}

impl Shared {
    fn now(&self) -> Instant {
        self.loops[0].as_executor().now()
    }

    fn report(&self, host: &Arc<str>, family: Family, found: Found, ttl: Duration) {
        let now = self.now();
        let expiry = now.checked_add(ttl.min(self.max_ttl)).unwrap_or(now);
        let mut state = self.state.lock();
        state.cache.insert(host, family, found.clone(), now, expiry);
        let callers = state.lookups.learn(host, family, &found);
        drop(state);
        for caller in callers {
            caller.answer(&found);
        }
    }
}

/// Looks up one host after another, until none waits.
struct Worker {
    shared: Arc<Shared>,
    /// `None` once the worker has been counted out.
    host: Option<Arc<str>>,
    role: Role,
}

impl Worker {
    async fn run(mut self, event_loop: EventLoopHandle) {
        while let Some(host) = self.host.clone() {
            if self.look_up(&event_loop, &host).await.is_err() {
                return;
            }
            self.host = self.shared.state.lock().lookups.next_host(&mut self.role);
        }
    }

    /// It fails if the loop runs no more timers.
    async fn look_up(&mut self, event_loop: &EventLoopHandle, host: &Arc<str>) -> Result<()> {
        let report = |family, found, ttl| self.shared.report(host, family, found, ttl);
        let mut search = pin!(self.shared.search.run(event_loop, host, report));
        let start = self.shared.now();
        loop {
            match timeout(REVIEW, &mut search).await {
                Err(error) if error.kind() == ErrorKind::TimedOut => {}
                outcome => return outcome,
            }
            let is_slow = self.shared.now() >= start + SLOW;
            if self.shared.state.lock().lookups.gives_way(host, is_slow, &mut self.role) {
                return Ok(());
            }
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let Some(host) = self.host.take() else { return };
        let callers = self.shared.state.lock().lookups.lose_worker(&host, self.role);
        let message = "cannot resolve a name: the resolver's loop has shut down or is full";
        let failure = Err(Error::new(ErrorKind::Shutdown, message));
        for caller in callers {
            caller.answer(&failure);
        }
    }
}
