//! The fetches that are running, and the outcomes of those that have ended.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::{Duration, Instant};

use nioxide_channel::executor::{Promise, promise, timeout};
use nioxide_channel::{Error, ErrorKind, LocalExecutor, PromiseFuture, Result};
use rustls::ServerConfig;

use super::{CertificateFetcher, lock};

const UNKNOWN_LIFETIME: Duration = Duration::from_secs(10);
/// Clients that retry at once should not flood a source that is failing.
const FAILURE_LIFETIME: Duration = Duration::from_secs(1);
/// A fetch that has taken so long may have to give its place to a new one.
const SLOW: Duration = Duration::from_secs(1);
/// Stands for a lifetime that is too long to add to an `Instant`.
const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);

type Config = Option<Arc<ServerConfig>>;

pub(super) struct Fetches {
    fetcher: CertificateFetcher,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    entries: HashMap<Arc<str>, Entry>,
    /// The entries whose fetch has ended.
    by_expiry: BTreeSet<(Instant, Arc<str>)>,
    /// By their number. It includes those whose name has been forgotten.
    running: BTreeMap<u64, Place>,
    started: u64,
}

struct Place {
    since: Instant,
    /// Dropping it ends the fetch.
    _kept: Promise<()>,
}

struct Entry {
    outcome: PromiseFuture<Config>,
    stage: Stage,
}

#[derive(PartialEq)]
enum Stage {
    /// The number tells a fetch from one that was forgotten, and is still running.
    Fetching(u64),
    KeptUntil(Instant),
}

impl Fetches {
    pub(super) fn new(fetcher: CertificateFetcher) -> Result<Self> {
        if fetcher.timeout.is_zero() || fetcher.max_fetches == 0 {
            let message = "a certificate fetcher's timeout and max_fetches must be above zero";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        Ok(Self { fetcher, state: Mutex::default() })
    }

    /// The outcome for `name`: one that was kept, or that of a fetch, which starts on this loop if
    /// none is running.
    pub(super) fn join(self: &Arc<Self>, name: &str) -> PromiseFuture<Config> {
        self.try_join(name).unwrap_or_else(|error| PromiseFuture::ready(Err(error)))
    }

    /// The next client starts a new fetch, even if one is running.
    pub(super) fn forget(&self, name: &str) {
        let _forgotten = lock(&self.state).remove(name);
    }

    fn try_join(self: &Arc<Self>, name: &str) -> Result<PromiseFuture<Config>> {
        let no_loop = || Error::new(ErrorKind::InvalidState, "this thread runs no loop");
        let executor = LocalExecutor::current().ok_or_else(no_loop)?;
        let mut state = lock(&self.state);
        if let Some(Entry { outcome, stage }) = state.entries.get(name)
            && !matches!(stage, Stage::KeptUntil(expiry) if *expiry <= executor.now())
        {
            return Ok(outcome.clone());
        }
        let is_full = state.running.len() >= self.fetcher.max_fetches;
        let ousted = is_full.then(|| state.oust_slow_fetch(executor.now())).flatten();
        if is_full && ousted.is_none() {
            // A flood of unknown names must not lock out those that have only expired.
            if let Some(Entry { outcome, .. }) = state.entries.get(name)
                && matches!(outcome.result(), Some(Ok(Some(_))))
            {
                return Ok(outcome.clone());
            }
            let message = format!("{} certificates are being fetched already", state.running.len());
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        let _expired = state.remove(name);
        let (_kept, place) = promise();
        let (name, (promise, outcome)) = (Arc::<str>::from(name), promise());
        state.started += 1;
        let number = state.started;
        state.running.insert(number, Place { since: executor.now(), _kept });
        let entry = Entry { outcome: outcome.clone(), stage: Stage::Fetching(number) };
        state.entries.insert(Arc::clone(&name), entry);
        drop((state, ousted));
        let fetch = Fetch { fetches: Arc::clone(self), name, number, promise };
        executor.spawn(fetch.run(executor.clone(), place))?;
        Ok(outcome)
    }
}

impl State {
    /// The older half keep their places, so that a source which is only slow still gets some done.
    fn oust_slow_fetch(&mut self, now: Instant) -> Option<Place> {
        let (&number, place) = self.running.iter().nth(self.running.len().div_ceil(2))?;
        let is_slow = now.duration_since(place.since) >= SLOW;
        is_slow.then(|| self.running.remove(&number)).flatten()
    }

    fn remove(&mut self, name: &str) -> Option<Entry> {
        let (name, entry) = self.entries.remove_entry(name)?;
        if let Stage::KeptUntil(expiry) = entry.stage {
            self.by_expiry.remove(&(expiry, name));
        }
        Some(entry)
    }
}

/// One fetch. It gives its place back when it is dropped, so also when its loop ends first.
struct Fetch {
    fetches: Arc<Fetches>,
    name: Arc<str>,
    number: u64,
    promise: Promise<Config>,
}

impl Fetch {
    async fn run(self, executor: LocalExecutor, place: PromiseFuture<()>) {
        let fetcher = &self.fetches.fetcher;
        let outcome = self.call(&executor, place).await;
        let lifetime = match outcome {
            Ok(Some(_)) => fetcher.lifetime.min(CENTURY),
            Ok(None) => UNKNOWN_LIFETIME,
            Err(_) => FAILURE_LIFETIME,
        };
        self.keep_until(executor.now() + lifetime);
        self.promise.try_complete(outcome);
    }

    /// The user's function is a future of its own, so that its panic becomes an error.
    async fn call(&self, executor: &LocalExecutor, place: PromiseFuture<()>) -> Result<Config> {
        let fetcher = &self.fetches.fetcher;
        let fetching = timeout(fetcher.timeout, (fetcher.fetch)(Arc::clone(&self.name)));
        executor.spawn(while_it_has(place, fetching))?.await??
    }

    fn keep_until(&self, expiry: Instant) {
        let mut state = lock(&self.fetches.state);
        let Some(entry) = self.own_entry(&mut state) else { return };
        entry.stage = Stage::KeptUntil(expiry);
        state.by_expiry.insert((expiry, Arc::clone(&self.name)));
        if state.by_expiry.len() > self.fetches.fetcher.cache_size
            && let Some((_, first)) = state.by_expiry.pop_first()
        {
            let _evicted = state.entries.remove(&first);
            drop(state);
        }
    }

    fn own_entry<'a>(&self, state: &'a mut State) -> Option<&'a mut Entry> {
        state.entries.get_mut(&self.name).filter(|it| it.stage == Stage::Fetching(self.number))
    }
}

impl Drop for Fetch {
    fn drop(&mut self) {
        let mut state = lock(&self.fetches.state);
        let place = state.running.remove(&self.number);
        if self.own_entry(&mut state).is_some() {
            state.entries.remove(&self.name);
        }
        drop((state, place));
    }
}

async fn while_it_has<T>(
    mut place: PromiseFuture<()>,
    fetching: impl Future<Output = Result<T>>,
) -> Result<T> {
    let mut fetching = pin!(fetching);
    let message = "the fetch was slow, and has made room for another (max_fetches)";
    poll_fn(|cx| match fetching.as_mut().poll(cx) {
        Poll::Pending => Pin::new(&mut place)
            .poll(cx)
            .map(|_| Err(Error::new(ErrorKind::LimitExceeded, message))),
        ready => ready,
    })
    .await
}
