//! The pool. Tests of its timing run in the simulator, and the rest on loopback.

mod faults;
mod limits;
mod loopback;
mod reuse;
#[cfg(feature = "tls")]
mod tls;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use nioxide_bootstrap::prelude::*;
use nioxide_client::{Lease, Pool, PoolBuilder, PoolKey};
use nioxide_handlers::LineCodec;
use nioxide_sim::{Host, Sim, Simulation};

type Lines = MessageStream<Bytes, Bytes>;

const MILLI: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

/// Returns each line, but for a few commands. `id` gives the number of the connection.
fn serve_lines(pipeline: Pipeline, id: usize) -> impl IntoPipeline {
    pipeline.decoder(LineCodec::new()).on_read(move |ctx, line| match &line[..] {
        b"id" => ctx.write_and_flush(format!("{id}\n")),
        b"two lines" => ctx.write_and_flush("one\ntwo\n"),
        b"a line and a half" => ctx.write_and_flush("one\ntw"),
        b"a byte later" => {
            ctx.schedule(SECOND, |_, ctx| ctx.write_and_flush("?"))?;
            ctx.write_and_flush("ok\n")
        }
        b"close later" => {
            ctx.schedule(SECOND, |_, ctx| {
                ctx.close();
                Ok(())
            })?;
            ctx.write_and_flush("ok\n")
        }
        b"close" | b"close in a reply" => {
            ctx.write(if line == "close" { "" } else { "o" })?;
            ctx.close();
            Ok(())
        }
        b"slow" => ctx.schedule(SECOND, |_, ctx| ctx.write_and_flush("slow\n")).map(drop),
        _ => ctx.write_and_flush([&line[..], b"\n"].concat()),
    })
}

fn start_server(group: &IoEventLoopGroup, address: &str) -> Result<Server> {
    let ids = Arc::new(AtomicUsize::new(0));
    ServerBootstrap::with_group(group)
        .child_handler(move |pipeline| serve_lines(pipeline, ids.fetch_add(1, Relaxed)))
        .bind(address)
        .wait()
}

fn lines(group: &IoEventLoopGroup) -> PoolBuilder<Lines> {
    Pool::builder(group, async |dialer| dialer.messages(|it| it.codec(LineCodec::new())).await)
}

async fn ask(connection: &mut Lines, line: &str) -> Result<Bytes> {
    connection.send(line.to_owned()).await?;
    connection.recv().await?.ok_or_else(|| Error::new(ErrorKind::Closed, "no reply"))
}

/// A server and a pool with two loops, on hosts of their own.
struct World<'a> {
    sim: &'a Sim,
    server: Host,
    loops: IoEventLoopGroup,
    pool: Pool<Lines>,
    key: PoolKey,
}

impl World<'_> {
    fn acquire(&self) -> Result<Lease<Lines>> {
        self.sim.block_on(self.pool.acquire(&self.key))?
    }

    fn ask(&self, lease: &mut Lease<Lines>, line: &str) -> Result<Bytes> {
        self.sim.block_on(ask(lease, line))?
    }

    /// A whole lease.
    fn call(&self, line: &str) -> Result<Bytes> {
        let mut lease = self.acquire()?;
        let reply = self.ask(&mut lease, line)?;
        lease.release();
        Ok(reply)
    }

    /// Lets what is under way arrive.
    fn open_connections(&self) -> Result<u64> {
        self.sim.run_for(50 * MILLI)?;
        Ok(self.pool.metrics().open)
    }
}

#[track_caller]
fn simulate(
    configure: impl Fn(PoolBuilder<Lines>) -> PoolBuilder<Lines>,
    test: impl Fn(&World) -> Result<()>,
) {
    let searched = Simulation::new().splits(0.0).search(0..3, |sim| {
        let (server, loops) = (sim.host("server")?, sim.host("client")?.group(2)?);
        server.boot(|host| {
            let group = host.group(1)?;
            start_server(&group, "0.0.0.0:7000")?;
            Ok(group)
        })?;
        let (pool, key) = (configure(lines(&loops)).build()?, PoolKey::new("server:7000")?);
        test(&World { sim, server, loops, pool, key })
    });
    searched.unwrap();
}
