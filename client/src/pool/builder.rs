//! Describing a pool.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use nioxide_bootstrap::channel::EventLoopHandle;
use nioxide_bootstrap::prelude::*;

use super::{Dialer, Pool, PoolKey, Poolable};

pub(super) type LocalFuture<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + 'a>>;
type Connect<C> = Box<dyn Fn(Dialer) -> LocalFuture<'static, C> + Send + Sync>;
type Check<C> = Box<dyn Fn(&mut C) -> LocalFuture<'_, ()> + Send + Sync>;

/// Describes a [`Pool`]. Each setter names its default, and each limit counts for one key on one loop.
#[must_use]
pub struct PoolBuilder<C> {
    loops: Vec<(EventLoopHandle, Bootstrap)>,
    settings: Settings<C>,
}

pub(super) struct Settings<C> {
    pub(super) connect: Connect<C>,
    pub(super) health_check: Option<(Duration, Check<C>)>,
    pub(super) may_share: Box<dyn Fn(&PoolKey) -> bool + Send + Sync>,
    pub(super) max_connections: usize,
    pub(super) max_idle: usize,
    pub(super) max_waiters: usize,
    pub(super) acquire_timeout: Option<Duration>,
    pub(super) connect_timeout: Option<Duration>,
    pub(super) idle_timeout: Option<Duration>,
    pub(super) max_lifetime: Option<Duration>,
}

impl<C: Poolable> PoolBuilder<C> {
    /// Sets the options and the resolver of the connections. It is called once for each loop.
    pub fn bootstrap(mut self, configure: impl Fn(Bootstrap) -> Bootstrap) -> Self {
        self.loops = self.loops.into_iter().map(|(home, it)| (home, configure(it))).collect();
        self
    }

    /// How many connections may be open or connecting; 1,024.
    pub fn max_connections(mut self, limit: usize) -> Self {
        self.settings.max_connections = limit;
        self
    }

    /// How many may be idle; all. One more is closed when it is released.
    pub fn max_idle(mut self, limit: usize) -> Self {
        self.settings.max_idle = limit;
        self
    }

    /// How many callers may wait because all connections are in use; 1,024. One more fails with
    /// [`ErrorKind::LimitExceeded`].
    pub fn max_waiters(mut self, limit: usize) -> Self {
        self.settings.max_waiters = limit;
        self
    }

    /// How long a caller waits, from its call on; 30 s. It then fails with [`ErrorKind::TimedOut`].
    pub fn acquire_timeout(mut self, limit: impl Into<Option<Duration>>) -> Self {
        self.settings.acquire_timeout = limit.into();
        self
    }

    /// How long opening a connection may take, with its name lookup and all handshakes; 10 s.
    pub fn connect_timeout(mut self, limit: impl Into<Option<Duration>>) -> Self {
        self.settings.connect_timeout = limit.into();
        self
    }

    /// How long a connection may go without a lease; 60 s. Best below the server's own limit.
    pub fn idle_timeout(mut self, limit: impl Into<Option<Duration>>) -> Self {
        self.settings.idle_timeout = limit.into();
        self
    }

    /// The age from which a connection is not leased again; none. A lease is never cut short.
    pub fn max_lifetime(mut self, limit: impl Into<Option<Duration>>) -> Self {
        self.settings.max_lifetime = limit.into();
        self
    }

    /// Runs `check` on a connection each time that it has been idle for `interval`; none. One that
    /// fails it, or takes longer than `interval`, is aborted. A check does not count as use.
    pub fn health_check(
        mut self,
        interval: Duration,
        check: impl AsyncFn(&mut C) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let check = Arc::new(check);
        let check: Check<C> = Box::new(move |connection| {
            let check = Arc::clone(&check);
            Box::pin(async move { check(connection).await })
        });
        self.settings.health_check = Some((interval, check));
        self
    }

    /// Names the keys whose connections may turn out to be [shared](Poolable::share); none. A burst of
    /// callers for such a key waits for one connect, and does not start one each.
    pub fn may_share(mut self, test: impl Fn(&PoolKey) -> bool + Send + Sync + 'static) -> Self {
        self.settings.may_share = Box::new(test);
        self
    }

    /// The pool, which has no connection yet. It fails if `max_connections` or a duration is zero.
    pub fn build(self) -> Result<Pool<C>> {
        let settings = &self.settings;
        let is_zero = |limit| limit == Some(Duration::ZERO);
        let zeros = [
            ("max_connections", settings.max_connections == 0),
            ("acquire_timeout", is_zero(settings.acquire_timeout)),
            ("connect_timeout", is_zero(settings.connect_timeout)),
            ("idle_timeout", is_zero(settings.idle_timeout)),
            ("max_lifetime", is_zero(settings.max_lifetime)),
            ("the interval of health_check", is_zero(settings.check_interval())),
        ];
        match zeros.into_iter().find(|&(_, is_zero)| is_zero) {
            Some((name, _)) => {
                Err(Error::new(ErrorKind::InvalidInput, format!("{name} must be above zero")))
            }
            None => Ok(Pool::new(self.loops, self.settings)),
        }
    }

    pub(super) fn new(
        group: &(impl EventLoopGroup + ?Sized),
        connect: impl AsyncFn(Dialer) -> Result<C> + Send + Sync + 'static,
    ) -> Self {
        let connect = Arc::new(connect);
        let settings = Settings {
            connect: Box::new(move |dialer| {
                let connect = Arc::clone(&connect);
                Box::pin(async move { connect(dialer).await })
            }),
            health_check: None,
            may_share: Box::new(|_| false),
            max_connections: 1024,
            max_idle: usize::MAX,
            max_waiters: 1024,
            acquire_timeout: Some(Duration::from_secs(30)),
            connect_timeout: Some(Duration::from_secs(10)),
            idle_timeout: Some(Duration::from_secs(60)),
            max_lifetime: None,
        };
        // The pool's own timeout covers the connect.
        let on =
            |home: &EventLoopHandle| (home.clone(), Bootstrap::new(home).connect_timeout(None));
        Self { loops: group.group_handle().iter().map(on).collect(), settings }
    }
}

impl<C> Settings<C> {
    pub(super) fn check_interval(&self) -> Option<Duration> {
        self.health_check.as_ref().map(|&(interval, _)| interval)
    }
}

impl<C> fmt::Debug for PoolBuilder<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PoolBuilder").finish_non_exhaustive()
    }
}
