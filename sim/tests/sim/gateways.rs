//! Tunnels, the PROXY protocol and traffic shaping, between hosts and under faults.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use nioxide_bootstrap::prelude::*;
use nioxide_handlers::proxy_protocol::{AcceptProxyHeader, ProxyHeader, SendProxyHeader};
use nioxide_handlers::tunnel::Tunnel;
use nioxide_handlers::{RateLimit, TrafficShaper};
use nioxide_sim::{Failure, Fault, Faults, Host, Sim, Simulation};
use nioxide_test_support::pattern;

use crate::{MILLISECOND, MINUTE, SECOND, simulate, start_echo};

/// What a proxy expects, and what it answers.
type Script = &'static [(&'static [u8], &'static [u8])];

const SOCKS5: Script = &[
    (b"\x05\x02\x00\x02", b"\x05\x02"),
    (b"\x01\x01a\x01b", b"\x01\x00"),
    (b"\x05\x01\x00\x03\x04echo\x00\x07", b"\x05\x00\x00\x03\x01p\x00\x01"),
];
const CONNECT: Script = &[(
    b"CONNECT echo:7 HTTP/1.1\r\nHost: echo:7\r\nProxy-Authorization: Basic YTpi\r\n\r\n",
    b"HTTP/1.1 200 OK\r\n\r\n",
)];

/// Plays a proxy's part, and then passes the rest on as if it had relayed it.
struct Scripted {
    script: Script,
    matched: usize,
}

impl InboundHandler for Scripted {
    type In = Bytes;
    type Next = Bytes;
    type Out = Bytes;

    fn channel_read(&mut self, ctx: &mut Context<Self>, bytes: Bytes) -> Result<()> {
        let Some(((expected, answer), later)) = self.script.split_first() else {
            ctx.fire_channel_read(bytes);
            return Ok(());
        };
        assert!(expected[self.matched..].starts_with(&bytes), "{bytes:?} is early or wrong");
        self.matched += bytes.len();
        if self.matched == expected.len() {
            (self.script, self.matched) = (later, 0);
            ctx.write_and_flush(*answer)?;
        }
        Ok(())
    }
}

/// Relays a client through a tunnel, and says who it is.
struct Gateway(Tunnel, Option<Writer<Bytes>>);

impl InboundHandler for Gateway {
    type In = Bytes;
    type Next = Infallible;
    type Out = Bytes;

    fn channel_active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        let (client, tunnel) = (ctx.writer(), self.0.to("echo", 7)?);
        let header = SendProxyHeader::v2(&ProxyHeader::of(ctx.channel()));
        let upstream = ctx.connect("server:7000".parse::<Endpoint>()?, |pipeline| {
            let pipeline = pipeline.duplex(tunnel).duplex(header);
            pipeline.on_read(move |_, bytes| Ok(client.write_and_flush(bytes)?))
        });
        link(ctx.channel(), upstream.channel())?;
        // The handshake must read through this.
        let pause = upstream.channel().pause_reading();
        upstream.channel().ready().add_listener(move |_| drop(pause));
        self.1 = Some(upstream.writer());
        upstream.detach();
        Ok(())
    }

    fn channel_read(&mut self, _: &mut Context<Self>, bytes: Bytes) -> Result<()> {
        Ok(self.1.as_ref().expect("it is active").write_and_flush(bytes)?)
    }
}

fn boot<P: IntoPipeline>(
    host: &Host,
    build: impl Fn(Pipeline) -> P + Clone + Send + Sync + 'static,
) -> Result<()> {
    host.boot(move |host| {
        let group = host.group(2)?;
        ServerBootstrap::with_group(&group)
            .child_handler(build.clone())
            .bind("0.0.0.0:7000")
            .wait()?;
        Ok(group)
    })
}

/// Claims to be the client `number`, and expects that back before the echo of `len` bytes.
async fn converse(client: Bootstrap, number: u16, len: usize) -> Result<()> {
    let claimed = SocketAddr::from(([192, 0, 2, 1], number));
    let header = SendProxyHeader::v1(&ProxyHeader::new(claimed, claimed));
    let mut stream = client.connect_messages("gateway:7000", |it| it.duplex(header)).await?;
    stream.writer().write_and_flush(pattern(len))?;
    stream.channel().shutdown_output();
    let (expected, mut got) =
        ([claimed.to_string().as_bytes(), &pattern(len)].concat(), Vec::new());
    while let Some(bytes) = stream.recv().await? {
        got.extend(bytes);
        assert!(expected.starts_with(&got), "the bytes are wrong");
    }
    assert_eq!(got.len(), expected.len(), "a clean end is not whole");
    Ok(())
}

fn through_a_gateway(sim: &Sim) -> Result<()> {
    let hosts = [sim.host("gateway")?, sim.host("server")?];
    let (tunnel, script) = match sim.random(0..2) {
        0 => (Tunnel::socks5("server", 7000), SOCKS5),
        _ => (Tunnel::http("server", 7000), CONNECT),
    };
    let (tunnel, total) =
        (tunnel.credentials("a", "b"), RateLimit::new(sim.random(10_000..200_000)));
    let own = sim.random(2_000..50_000);
    boot(&hosts[0], move |pipeline| {
        let shaper = TrafficShaper::new().limit_reads(RateLimit::new(own));
        let shaper = shaper.limit_reads(total.clone()).limit_writes(total.clone());
        let pipeline = pipeline.duplex(AcceptProxyHeader::new()).duplex(shaper);
        pipeline.inbound(Gateway(tunnel.clone(), None))
    })?;
    boot(&hosts[1], move |pipeline| {
        let mut has_greeted = false;
        let pipeline = pipeline.inbound(Scripted { script, matched: 0 });
        pipeline.duplex(AcceptProxyHeader::new()).on_read(move |ctx, bytes| {
            if !std::mem::replace(&mut has_greeted, true) {
                ctx.write(ctx.channel().peer_addr().expect("connected").to_string())?;
            }
            ctx.write_and_flush(bytes)
        })
    })?;

    let faults = match sim.random(0..3) {
        0 => None,
        1 => Some(Faults::of([Fault::Reset, Fault::Pause])),
        _ => Some(Faults::all()),
    };
    if let Some(faults) = &faults {
        sim.inject(&faults.clone().every(SECOND).during(10 * SECOND), &hosts)?;
    }
    let loops = sim.host("client")?.group(2)?;
    let start = |number| {
        loops.spawn(converse(Bootstrap::new(&loops), number, sim.random(1..30_000) as usize))
    };
    let mut conversations = Vec::new();
    for number in 0..6 {
        conversations.push(start(number));
        sim.run_for(sim.random(0..2000) as u32 * MILLISECOND)?;
    }
    for conversation in conversations {
        let outcome = conversation.wait()?;
        assert!(outcome.is_ok() || faults.is_some(), "{outcome:?}");
    }
    sim.run_for(MINUTE)?;
    start(6).wait()?
}

#[test]
fn a_conversation_through_a_gateway_is_whole_or_fails_and_the_next_succeeds() -> Result<(), Failure>
{
    Simulation::new().socket_buffers(8 << 10).search(0..24, through_a_gateway).map(drop)
}

#[test]
fn channels_on_several_loops_share_a_rate_evenly() {
    simulate(|sim| {
        let (workers, loops) = (sim.host("server")?.group(4)?, sim.host("client")?.group(1)?);
        let total = RateLimit::new(80_000);
        ServerBootstrap::with_group(&workers)
            .child_handler(move |pipeline| {
                let pipeline = pipeline.duplex(TrafficShaper::new().limit_writes(total.clone()));
                pipeline.on_read(|ctx, _| ctx.write_and_flush(vec![0; 1 << 20]))
            })
            .bind("0.0.0.0:7000")
            .wait()?;
        let counts: [Arc<AtomicUsize>; 8] = Default::default();
        for count in counts.clone() {
            let connecting = Bootstrap::new(&loops).connect_with("server:7000", |pipeline| {
                pipeline.on_read(move |_, bytes| {
                    count.fetch_add(bytes.len(), Ordering::Relaxed);
                    Ok(())
                })
            });
            connecting.wait()?.write_and_flush("x")?;
        }
        sim.run_for(SECOND)?;
        counts.iter().for_each(|count| count.store(0, Ordering::Relaxed));
        sim.run_for(20 * SECOND)?;
        let counts = counts.map(|count| count.load(Ordering::Relaxed));
        assert!(counts.iter().all(|count| count.abs_diff(200_000) <= 3200), "{counts:?}");
        assert!(counts.iter().sum::<usize>().abs_diff(1_600_000) <= 3200, "{counts:?}");
        Ok(())
    });
}

#[test]
fn a_close_behind_held_writes_ends_though_the_peer_reads_only_as_fast_as_it_can_answer() {
    let close_early = |sim: &Sim| {
        let (workers, loops) = (sim.host("server")?.group(1)?, sim.host("client")?.group(1)?);
        start_echo(&workers, "0.0.0.0:7000")?;
        let shaped =
            |it: Pipeline| it.duplex(TrafficShaper::new().limit_writes(RateLimit::new(1 << 20)));
        let connecting = Bootstrap::new(&loops).connect_with("server:7000", shaped);
        let writer = connecting.wait()?;
        writer.write_and_flush(vec![0; 4 << 20])?;
        writer.channel().close().wait()?;
        assert!(matches!(writer.channel().close_reason(), Some(CloseReason::Local)));
        assert!((3 * SECOND..10 * SECOND).contains(&sim.elapsed()), "{:?}", sim.elapsed());
        Ok(())
    };
    Simulation::new().run(1, close_early).unwrap();
}

#[test]
fn a_write_over_the_rate_may_precede_the_connect() {
    simulate(|sim| {
        let (workers, loops) = (sim.host("server")?.group(1)?, sim.host("client")?.group(1)?);
        start_echo(&workers, "0.0.0.0:7000")?;
        let connecting = Bootstrap::new(&loops).connect_messages("server:7000", |pipeline| {
            let shaper = TrafficShaper::new().limit_writes(RateLimit::new(100));
            pipeline.duplex(shaper).duplex(SendProxyHeader::v1(&ProxyHeader::default()))
        });
        let (mut stream, mut echoed) = (sim.block_on(connecting)??, Vec::new());
        while echoed != b"PROXY UNKNOWN\r\n" {
            echoed.extend(sim.block_on(stream.recv())??.expect("no end"));
        }
        Ok(())
    });
}

#[test]
fn an_async_server_gets_a_connection_only_with_its_real_peer() {
    simulate(|sim| {
        let (workers, loops) = (sim.host("server")?.group(1)?, sim.host("client")?.group(1)?);
        let mut incoming = ServerBootstrap::with_group(&workers)
            .bind_messages("0.0.0.0:7000", |it| it.duplex(AcceptProxyHeader::new()))
            .wait()?;
        for first in ["GET /", "PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n"] {
            let writer = Bootstrap::new(&loops).connect_with("server:7000", |it| it).wait()?;
            sim.run_for(SECOND)?;
            writer.write_and_flush(first)?;
        }
        let stream = sim.block_on(incoming.accept())?.expect("the server runs");
        assert_eq!(stream.channel().peer_addr().expect("connected").to_string(), "192.0.2.1:1");
        Ok(())
    });
}
