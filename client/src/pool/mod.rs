//! A pool of connections.
//!
//! Each loop has a part of its own, which only that loop touches. Other threads reach it by tasks.
//!
//! | type | what it owns |
//! |---|---|
//! | `Shared` | the settings, and each loop's bootstrap and counters |
//! | `LoopPool` | one loop's shelves and connections, and its drains |
//! | `Shelf` | for one key: the idle connections, the waiters, and the count against the limit |
//! | `Entry` | one connection, from its connect to its close |
//! | `Wire` | what has passed over that connection, as its pipeline sees it |

mod acquire;
mod builder;
mod dialer;
mod entry;
mod key;
mod lease;
mod local;
mod loop_pool;
mod metrics;
mod poolable;
mod shelf;
mod upstream;
mod wire;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use nioxide_bootstrap::channel::EventLoopHandle;
use nioxide_bootstrap::executor::ExecutorState;
use nioxide_bootstrap::prelude::*;

pub use self::acquire::Acquire;
pub use self::builder::PoolBuilder;
use self::builder::Settings;
pub use self::dialer::Dialer;
pub use self::key::PoolKey;
pub use self::lease::Lease;
pub use self::local::{LocalLease, LocalPool};
use self::loop_pool::{LoopPool, Tally};
use self::metrics::Counters;
pub use self::metrics::PoolMetrics;
pub use self::poolable::Poolable;
#[cfg(feature = "http")]
pub(crate) use self::upstream::error_for;
pub use self::upstream::{Upstream, UpstreamEvent, UpstreamHandler};
pub use self::wire::LeaseProgress;

/// Keeps connections open between exchanges, and lends them out by [key](PoolKey).
///
/// ```
/// use nioxide_bootstrap::prelude::*;
/// use nioxide_client::{Pool, PoolKey};
/// use nioxide_handlers::LineCodec;
///
/// let group = NioEventLoopGroup::new(1)?;
/// # let server = ServerBootstrap::with_group(&group)
/// #     .child_handler(|pipeline| pipeline.on_read(|ctx, bytes| ctx.write_and_flush(bytes)))
/// #     .bind("127.0.0.1:0")
/// #     .wait()?;
/// # let address = server.local_addr().unwrap();
/// let pool = Pool::builder(&group, async |dialer| {
///     dialer.messages(|pipeline| pipeline.codec(LineCodec::new())).await
/// });
/// let (pool, key) = (pool.max_connections(8).build()?, PoolKey::new(address)?);
/// let reply = group.spawn(async move {
///     let mut lease = pool.acquire(&key).await?;
///     lease.send("ping").await?;
///     let reply = lease.recv().await?;
///     lease.release();
///     Ok::<_, Error>(reply)
/// });
/// assert_eq!(reply.wait()??.unwrap(), "ping");
/// # Ok::<(), Error>(())
/// ```
///
/// Each loop has connections and limits of its own. A caller on one of the pool's loops uses that loop's.
/// All other callers with one key share one loop, which the key decides.
///
/// Idle connections keep reading, so an EOF or a stray byte evicts them. Clones share the pool. Dropping
/// the last closes the idle connections, and each of the others when its lease ends.
pub struct Pool<C: Poolable>(Arc<Owner<C>>);

/// Its end is that of the last handle, while leases and connects hold only what is inside.
struct Owner<C: Poolable>(Arc<Shared<C>>);

struct Shared<C> {
    settings: Settings<C>,
    members: Vec<Member>,
    /// A task follows each change, and orders it for the loops.
    is_draining: AtomicBool,
}

struct Member {
    event_loop: EventLoopHandle,
    bootstrap: Bootstrap,
    counters: Counters,
}

impl<C: Poolable> Pool<C> {
    /// Describes a pool on the loops of `group`. `connect` opens each connection, on the loop that
    /// needs it.
    pub fn builder(
        group: &(impl EventLoopGroup + ?Sized),
        connect: impl AsyncFn(Dialer) -> Result<C> + Send + Sync + 'static,
    ) -> PoolBuilder<C> {
        PoolBuilder::new(group, connect)
    }

    /// Leases a connection, for a task on any runtime: the idle one that was used last, else a new one,
    /// else the next that is released. Callers are served in the order of their calls.
    ///
    /// The future fails with the error of a connect, or at a [limit](PoolBuilder). Dropping it gives
    /// the place in the queue up, and loses no connection.
    pub fn acquire(&self, key: &PoolKey) -> Acquire<Lease<C>>
    where
        C: Send,
    {
        let shared = self.shared();
        if let Some(here) = LoopPool::here(shared) {
            return here.acquire(key, Lease::new, Lease::release);
        }
        let home =
            &shared.members[(key.digest() % shared.members.len() as u64) as usize].event_loop;
        let (claim, acquire) = Acquire::pending(home.as_executor(), Lease::new, Lease::release);
        let (shared, key) = (Arc::clone(shared), key.clone());
        let queued = home.execute_with(claim, move |claim| match LoopPool::here(&shared) {
            Some(here) => here.serve(&key, claim),
            None => claim.fail(shut_down()),
        });
        if let Err(refused) = queued {
            let (error, claim) = refused.into_parts();
            claim.fail(error);
        }
        acquire
    }

    /// The running loop's part of the pool, for a handler to keep. It fails on any thread but those
    /// of the pool's loops.
    pub fn local(&self) -> Result<LocalPool<C>> {
        let elsewhere =
            || Error::new(ErrorKind::IncompatibleLoop, "this is not a loop of the pool");
        Ok(LocalPool::new(self.clone(), LoopPool::here(self.shared()).ok_or_else(elsewhere)?))
    }

    /// A snapshot of its figures. Any thread may take one, and no loop is woken.
    pub fn metrics(&self) -> PoolMetrics {
        let mut total = PoolMetrics::default();
        for member in &self.shared().members {
            member.counters.add_to(&mut total);
        }
        total
    }

    /// Refuses new callers with [`ErrorKind::Closed`], serves those that wait, and closes each connection
    /// once nobody needs it. After `timeout` the waiters fail and the connections are aborted.
    ///
    /// The future cannot be cancelled.
    pub fn drain(&self, timeout: Duration) -> PromiseFuture<DrainReport> {
        let (tally, report) = Tally::new();
        self.shared().drain(Some((tally, timeout)));
        report
    }

    fn new(loops: Vec<(EventLoopHandle, Bootstrap)>, settings: Settings<C>) -> Self {
        let member = |(event_loop, bootstrap)| Member {
            event_loop,
            bootstrap,
            counters: Counters::default(),
        };
        let members = loops.into_iter().map(member).collect();
        let shared = Shared { settings, members, is_draining: AtomicBool::new(false) };
        Self(Arc::new(Owner(Arc::new(shared))))
    }

    fn shared(&self) -> &Arc<Shared<C>> {
        &self.0.0
    }
}

impl<C: Poolable> Shared<C> {
    fn drain(self: &Arc<Self>, deadline: Option<(Arc<Tally>, Duration)>) {
        self.is_draining.store(true, Relaxed);
        let loops = self.members.iter().map(|member| &member.event_loop);
        // A loop may be starting for a caller that has not seen the flag, so `Pool::drain` tells every
        // loop. Once the last handle is dropped there is no caller, and no idle loop need be started.
        let may_have_work =
            |it: &&EventLoopHandle| deadline.is_some() || it.state() != ExecutorState::NotStarted;
        for event_loop in loops.filter(may_have_work) {
            let (shared, deadline) = (Arc::clone(self), deadline.clone());
            // A loop that refuses has shut down, and closed its channels.
            _ = event_loop.as_executor().force_execute(move || {
                if let Some(here) = LoopPool::here(&shared) {
                    here.drain(deadline);
                }
            });
        }
    }
}

fn shut_down() -> Error {
    Error::new(ErrorKind::Shutdown, "the pool's loop has shut down")
}

impl<C: Poolable> Drop for Owner<C> {
    fn drop(&mut self) {
        self.0.drain(None);
    }
}

impl<C: Poolable> Clone for Pool<C> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<C: Poolable> fmt::Debug for Pool<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(&self.metrics()).finish()
    }
}
