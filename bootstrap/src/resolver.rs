//! Turning host names into addresses without blocking a loop.
//!
//! A lookup needs one of a few places to start. It cannot be interrupted, so one that hangs keeps its
//! thread, but it loses its place.
//!
//! One lock covers the pool. A thread finds nothing to do and counts itself out in one critical
//! section, so a name is never queued for a thread that has decided to end.
//!
//! Modelled in `loom-tests/tests/models/resolver.rs`.

use std::collections::{HashMap, VecDeque};
use std::net::{SocketAddr, ToSocketAddrs};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{fmt, io};

use nioxide_channel::executor::simulation::{self, Simulator};
use nioxide_channel::executor::{EventExecutor, Promise, promise};
use nioxide_channel::{Address, Error, ErrorKind, PromiseFuture, Resolver, Result};

use crate::sync::{Mutex, ThreadBuilder, sleep};

/// The most lookups that run at once, besides those that are slow or no longer wanted.
const PLACES: usize = 16;
/// How long names wait for a place before all places are freed.
const PATIENCE: Duration = Duration::from_secs(1);
/// Up to this many threads, a lookup that nobody wants any more loses its place at once.
const SPARE_THREADS: usize = 64;
/// With 16 more in each second from there on, it is not reached by lookups that time out within 25 s.
const MAX_THREADS: usize = 512;
/// The most callers that may wait for one name, and the most names that may wait.
const MAX_WAITING: usize = 65_536;
/// How long a lookup takes in a simulation, which has no threads to wait for.
const SIMULATED_LOOKUP: Duration = Duration::from_millis(1);

/// Runs a blocking lookup on threads of its own. Clones share them.
///
/// Threads start on demand, and end when no name is left. Callers that want the same name at the
/// same time share one lookup, so a name that hangs occupies one thread.
///
/// Up to 16 lookups run at once. One that hangs stops counting when other names have waited for a
/// second or, below 64 threads, as soon as all its callers have given up. Only at 512 threads must those wait for it to
/// return. Past 65,536 callers of one name, or as many names, the next is refused.
#[derive(Clone)]
pub struct BlockingResolver(Arc<Pool>);

type Name = (String, u16);
type LookUp = dyn Fn(&str, u16) -> io::Result<Vec<SocketAddr>> + Send + Sync;

struct Pool {
    look_up: Box<LookUp>,
    work: Mutex<Work>,
}

#[derive(Default)]
struct Work {
    /// The callers that wait for each name that is queued or being looked up.
    waiters: HashMap<Name, Vec<Promise<Vec<Address>>>>,
    queued: VecDeque<Name>,
    /// The lookups that are running and have a place.
    placed: Vec<Name>,
    threads: usize,
    /// Whether a thread is in [`Pool::watch_queue`].
    has_watcher: bool,
}

impl BlockingResolver {
    /// The process's resolver, on the system's `getaddrinfo`. In a simulation it knows that one's names.
    pub fn system() -> Self {
        static SYSTEM: LazyLock<BlockingResolver> =
            LazyLock::new(|| BlockingResolver::new(ask_the_system));
        SYSTEM.clone()
    }

    /// A resolver that calls `look_up`, which may block.
    pub fn new(
        look_up: impl Fn(&str, u16) -> io::Result<Vec<SocketAddr>> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(Pool { look_up: Box::new(look_up), work: Mutex::default() }))
    }

    fn simulate(
        &self,
        simulator: &dyn Simulator,
        name: Name,
    ) -> Result<PromiseFuture<Vec<Address>>> {
        let (pool, (promise, future)) = (Arc::clone(&self.0), promise());
        let answer = move || promise.try_complete(pool.find(&name));
        simulator.background()?.schedule(SIMULATED_LOOKUP, answer);
        Ok(future)
    }

    fn enqueue(&self, name: &Name) -> Result<PromiseFuture<Vec<Address>>> {
        let mut work = self.0.work.lock();
        let future = work.add_waiter(name)?;
        if let Err(cause) = self.0.start_threads(&mut work)
            && work.threads == 0
        {
            work.queued.clear();
            work.waiters.clear();
            return Err(failure(name, cause));
        }
        if !work.queued.is_empty() && !work.has_watcher {
            let pool = Arc::clone(&self.0);
            work.has_watcher = spawn(move || pool.watch_queue()).is_ok();
        }
        Ok(future)
    }
}

impl Resolver for BlockingResolver {
    fn resolve(&self, host: &str, port: u16) -> PromiseFuture<Vec<Address>> {
        let name = (host.into(), port);
        let started = match simulation::current() {
            Some(simulator) => self.simulate(&*simulator, name),
            None => self.enqueue(&name),
        };
        started.unwrap_or_else(|error| PromiseFuture::ready(Err(error)))
    }
}

impl fmt::Debug for BlockingResolver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BlockingResolver").finish_non_exhaustive()
    }
}

impl Pool {
    /// Fills the free places. The newest names go first, since those that were queued along with
    /// lookups that hang are likely to hang too.
    fn start_threads(self: &Arc<Self>, work: &mut Work) -> io::Result<()> {
        if work.threads < SPARE_THREADS {
            let Work { placed, waiters, .. } = work;
            placed.retain(|name| is_wanted(&waiters[name]));
        }
        while work.threads < MAX_THREADS
            && let Some(name) = work.place_next(VecDeque::pop_back)
        {
            let pool = Arc::clone(self);
            if let Err(cause) = spawn(move || pool.run(name)) {
                work.queued.extend(work.placed.pop());
                return Err(cause);
            }
            work.threads += 1;
        }
        Ok(())
    }

    fn run(&self, first: Name) {
        let mut next = Some(first);
        while let Some(name) = next {
            let found = self.find(&name);
            let waiters = self.work.lock().finish(&name);
            for promise in waiters {
                promise.try_complete(found.clone());
            }
            next = self.next_name();
        }
    }

    fn find(&self, name: &Name) -> Result<Vec<Address>> {
        match catch_unwind(AssertUnwindSafe(|| (self.look_up)(&name.0, name.1))) {
            Ok(Ok(found)) => Ok(found.into_iter().map(Address::from).collect()),
            Ok(Err(cause)) => Err(failure(name, cause)),
            Err(payload) => Err(failure(name, Error::from_panic(&*payload))),
        }
    }

    /// If there is none, the calling thread must end.
    fn next_name(&self) -> Option<Name> {
        let mut work = self.work.lock();
        let next = work.place_next(VecDeque::pop_front);
        if next.is_none() {
            work.threads -= 1;
        }
        next
    }

    /// Frees all places now and then, for as long as names wait.
    fn watch_queue(self: &Arc<Self>) {
        loop {
            sleep(PATIENCE);
            let mut work = self.work.lock();
            work.placed.clear();
            // If no thread can start, the next round tries again.
            _ = self.start_threads(&mut work);
            if work.queued.is_empty() {
                work.has_watcher = false;
                return;
            }
        }
    }
}

impl Work {
    fn add_waiter(&mut self, name: &Name) -> Result<PromiseFuture<Vec<Address>>> {
        if !self.waiters.contains_key(name) {
            if self.queued.len() >= MAX_WAITING {
                self.drop_unwanted_names();
            }
            check_room(name, self.queued.len(), "names")?;
            self.queued.push_back(name.clone());
        }
        let waiters = self.waiters.entry(name.clone()).or_default();
        if waiters.len() == waiters.capacity().min(MAX_WAITING) {
            waiters.retain(|promise| !promise.is_cancelled());
        }
        check_room(name, waiters.len(), "callers")?;
        let (promise, future) = promise();
        waiters.push(promise);
        Ok(future)
    }

    fn drop_unwanted_names(&mut self) {
        self.queued.retain(|name| {
            let is_wanted = is_wanted(&self.waiters[name]);
            if !is_wanted {
                self.waiters.remove(name);
            }
            is_wanted
        });
    }

    /// Gives a free place to the next name that somebody still waits for.
    fn place_next(&mut self, pop: fn(&mut VecDeque<Name>) -> Option<Name>) -> Option<Name> {
        while self.placed.len() < PLACES {
            let name = pop(&mut self.queued)?;
            if is_wanted(&self.waiters[&name]) {
                self.placed.push(name.clone());
                return Some(name);
            }
            self.waiters.remove(&name);
        }
        None
    }

    /// Ends the lookup of `name`, and returns its callers.
    fn finish(&mut self, name: &Name) -> Vec<Promise<Vec<Address>>> {
        self.placed.retain(|placed| placed != name);
        self.waiters.remove(name).unwrap_or_default()
    }
}

fn ask_the_system(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    match simulation::current() {
        Some(it) => Ok(it.addresses_of(host)?.into_iter().map(|ip| (ip, port).into()).collect()),
        None => Ok((host, port).to_socket_addrs()?.collect()),
    }
}

/// The newest caller is the least likely to have given up.
fn is_wanted(waiters: &[Promise<Vec<Address>>]) -> bool {
    waiters.iter().rev().any(|promise| !promise.is_cancelled())
}

fn spawn(body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    ThreadBuilder::new().name("nioxide-resolver".into()).spawn(body).map(drop)
}

fn check_room(name: &Name, waiting: usize, what: &str) -> Result<()> {
    if waiting < MAX_WAITING {
        return Ok(());
    }
    let cause = format!("{MAX_WAITING} {what} are waiting already");
    Err(Error::with_source(ErrorKind::LimitExceeded, cannot_resolve(name), cause))
}

fn failure(name: &Name, cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::with_source(ErrorKind::Resolve, cannot_resolve(name), cause)
}

fn cannot_resolve((host, _): &Name) -> String {
    format!("cannot resolve {host:?}")
}
