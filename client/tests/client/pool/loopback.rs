//! Handlers and threads, on real sockets.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use nioxide_bootstrap::prelude::*;
use nioxide_client::{LocalLease, LocalPool, Pool, PoolKey, Upstream, UpstreamEvent};
use nioxide_handlers::LineCodec;
use nioxide_test_support::{CountingAllocator, PATIENCE, eventually, on_each_backend};

use super::{ask, lines, start_server};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

on_each_backend!(
    a_warm_take_allocates_nothing,
    what_follows_a_reply_in_its_read_reaches_no_other_lease,
    a_handler_hears_of_its_connections_end,
    a_client_that_leaves_aborts_its_upstream,
    threads_outside_the_loops_share_one_limit,
);

type Backends = Upstream<Bytes, Bytes>;

/// Passes each line on over a pooled connection, and the reply back. One line may wait behind it.
struct Gateway {
    pool: LocalPool<Backends>,
    key: PoolKey,
    lease: Option<LocalLease<Backends>>,
    next: Option<Bytes>,
    allocations_in_takes: Arc<AtomicUsize>,
}

impl Gateway {
    fn send(
        &mut self,
        ctx: &mut DuplexContext<Self>,
        lease: LocalLease<Backends>,
        line: Bytes,
    ) -> Result<()> {
        lease.forward_to(ctx.channel().writer())?;
        Ok(self.lease.insert(lease).write_and_flush(line)?)
    }
}

impl DuplexHandler for Gateway {
    type In = Bytes;
    type Next = Infallible;
    type Write = UpstreamEvent<Bytes>;
    type Out = Bytes;

    fn channel_read(&mut self, ctx: &mut DuplexContext<Self>, line: Bytes) -> Result<()> {
        if let Some(second) = line.strip_prefix(b"two lines, then ") {
            self.next = Some(line.slice_ref(second));
            return self.channel_read(ctx, "two lines".into());
        }
        let before = ALLOCATOR.allocations();
        let taken = self.pool.take(&self.key);
        self.allocations_in_takes.fetch_add(ALLOCATOR.allocations() - before, Relaxed);
        match taken {
            Some(lease) => self.send(ctx, lease, line),
            None => {
                let acquire = self.pool.acquire(&self.key);
                ctx.spawn(acquire, |this, ctx, lease| this.send(ctx, lease?, line)).map(drop)
            }
        }
    }

    fn write(
        &mut self,
        ctx: &mut DuplexContext<Self>,
        event: UpstreamEvent<Bytes>,
        _: ChannelPromise,
    ) -> Result<()> {
        match (event, self.lease.take()) {
            (UpstreamEvent::Read(line), Some(lease)) => {
                lease.release();
                ctx.write_and_flush(line)?;
                self.next.take().map_or(Ok(()), |line| self.channel_read(ctx, line))
            }
            (UpstreamEvent::Closed(_), Some(lease)) => {
                ctx.write_and_flush(format!("{:?}", lease.progress()))
            }
            (event, _) => panic!("{event:?}"),
        }
    }
}

/// Returns its pool, and its server.
pub(super) fn start_gateway(
    group: &IoEventLoopGroup,
    address: &str,
    key: PoolKey,
    allocations_in_takes: &Arc<AtomicUsize>,
) -> Result<(Pool<Backends>, Server)> {
    let pool = Pool::builder(group, async |dialer| {
        dialer.upstream(|pipeline| pipeline.codec(LineCodec::new())).await
    });
    let pool = pool.build()?;
    let (shared, count) = (pool.clone(), Arc::clone(allocations_in_takes));
    let gateway = ServerBootstrap::with_group(group).child_handler(move |pipeline| {
        Ok(pipeline.codec(LineCodec::new()).duplex(Gateway {
            pool: shared.local()?,
            key: key.clone(),
            lease: None,
            next: None,
            allocations_in_takes: Arc::clone(&count),
        }))
    });
    Ok((pool, gateway.bind(address).wait()?))
}

/// A server, and a gateway to it on a loop of its own.
struct Site {
    _servers: IoEventLoopGroup,
    gateways: IoEventLoopGroup,
    pool: Pool<Backends>,
    client: BufReader<TcpStream>,
    allocations_in_takes: Arc<AtomicUsize>,
}

impl Site {
    fn new(backend: Backend) -> Self {
        let [servers, gateways] = [(); 2].map(|()| IoEventLoopGroup::new(backend, 1).unwrap());
        let server = start_server(&servers, "127.0.0.1:0").unwrap();
        let key = PoolKey::new(server.local_addr().unwrap()).unwrap();
        let allocations_in_takes = Arc::default();
        let (pool, gateway) =
            start_gateway(&gateways, "127.0.0.1:0", key, &allocations_in_takes).unwrap();
        let client = TcpStream::connect(gateway.local_addr().unwrap()).unwrap();
        client.set_read_timeout(Some(PATIENCE)).unwrap();
        let client = BufReader::new(client);
        Self { _servers: servers, gateways, pool, client, allocations_in_takes }
    }

    fn call(&mut self, line: &str) -> String {
        self.client.get_ref().write_all(format!("{line}\n").as_bytes()).unwrap();
        self.next_line()
    }

    fn next_line(&mut self) -> String {
        self.client.by_ref().lines().next().unwrap().unwrap()
    }
}

fn a_warm_take_allocates_nothing(backend: Backend) {
    let mut site = Site::new(backend);
    let pass = |_| {
        let count = |site: &Site| site.gateways.submit(|| ALLOCATOR.allocations()).wait().unwrap();
        let before = count(&site);
        (0..50).for_each(|_| assert_eq!(site.call("id"), "0"));
        count(&site) - before
    };
    // Nor does the rest of an exchange, once the loop's own buffers have stopped growing.
    assert_eq!((0..8).map(pass).min(), Some(0));
    assert_eq!(site.allocations_in_takes.load(Relaxed), 0);
    assert_eq!(site.pool.metrics().reused, 399);
}

fn what_follows_a_reply_in_its_read_reaches_no_other_lease(backend: Backend) {
    let mut site = Site::new(backend);
    assert_eq!(site.call("two lines, then id"), "one");
    assert_eq!(site.next_line(), "1");
    assert_eq!(site.call("a line and a half"), "one");
    assert_eq!(site.call("id"), "2");
}

fn a_handler_hears_of_its_connections_end(backend: Backend) {
    let mut site = Site::new(backend);
    assert_eq!(site.call("close"), "Unanswered { was_reused: false }");
    site.call("id");
    assert_eq!(site.call("close"), "Unanswered { was_reused: true }");
    assert_eq!(site.call("close in a reply"), "Answered");
}

fn a_client_that_leaves_aborts_its_upstream(backend: Backend) {
    let mut site = Site::new(backend);
    site.call("id");
    site.client.get_ref().write_all(b"slow\n").unwrap();
    drop(site.client);
    eventually(|| site.pool.metrics().open == 0);
}

fn threads_outside_the_loops_share_one_limit(backend: Backend) {
    let [servers, loops] = [1, 3].map(|threads| IoEventLoopGroup::new(backend, threads).unwrap());
    let server = start_server(&servers, "127.0.0.1:0").unwrap();
    let key = PoolKey::new(server.local_addr().unwrap()).unwrap();
    let pool = lines(&loops).max_connections(2).build().unwrap();
    let call = |request: String| {
        drop(pool.acquire(&key));
        let mut lease = pool.acquire(&key).wait().unwrap();
        let exchange = async move {
            assert_eq!(ask(&mut lease, &request).await.unwrap(), request);
            lease.release();
        };
        servers.spawn(exchange).wait().unwrap();
    };
    thread::scope(|scope| {
        for name in 0..4 {
            scope.spawn(move || (0..100).for_each(|number| call(format!("{name}.{number}"))));
        }
    });
    assert!(pool.metrics().opened <= 2);
    assert_eq!(pool.drain(PATIENCE).wait().unwrap().cut, 0);
}
