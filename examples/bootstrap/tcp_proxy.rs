//! Relays each connection to an upstream server, with back-pressure and half-close passed through.
//!
//! ```text
//! cargo run --release --example tcp_proxy -- 127.0.0.1:7001 --upstream 127.0.0.1:7000
//! nc 127.0.0.1 7001
//! ```

use std::net::SocketAddr;
use std::num::NonZeroU64;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use nioxide_bootstrap::prelude::*;
use nioxide_client::dns::{DnsConfig, DnsResolver};
use nioxide_examples::{ServerArgs, parse_args, seconds};
use nioxide_handlers::proxy_protocol::{AcceptProxyHeader, ProxyHeader, SendProxyHeader};
use nioxide_handlers::tunnel::{Tunnel, TunnelHandler};
use nioxide_handlers::{RateLimit, TrafficShaper};

/// Relays each connection to an upstream server.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    server: ServerArgs,
    /// Where to relay to: a host with its port, or unix:PATH
    #[arg(long, value_name = "HOST:PORT")]
    upstream: Endpoint,
    /// How long a connect to the upstream may take; 0 for no limit
    #[arg(long, value_name = "SECS", default_value = "30", value_parser = seconds)]
    connect_timeout: Duration,
    /// Require a PROXY header from each client
    #[arg(long)]
    accept_proxy: bool,
    /// Tell the upstream who the client is, in a PROXY header
    #[arg(long, value_name = "VERSION")]
    send_proxy: Option<Version>,
    /// Connect through socks5://[USER:PASSWORD@]HOST:PORT, or the same with http://
    // Not a `Tunnel`, since clap would print a bad one with its password.
    #[arg(long, value_name = "URL")]
    via: Option<String>,
    /// Bytes a second, for each connection and direction
    #[arg(long, value_name = "BYTES")]
    rate: Option<NonZeroU64>,
    /// Resolve names at this name server, as IP:PORT
    #[arg(long, value_name = "ADDR")]
    dns: Option<SocketAddr>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Version {
    V1,
    V2,
}

fn main() -> ExitCode {
    let args: Args = parse_args();
    args.server.run(|loops, addr| {
        let (route, accept_proxy, rate) =
            (Arc::new(Route::new(&args)?), args.accept_proxy, args.rate);
        let mut bootstrap = loops.bootstrap();
        if let Some(server) = args.dns {
            bootstrap =
                bootstrap.resolver(DnsResolver::new(loops.workers(), DnsConfig::new([server]))?);
        }
        let build = move |mut pipeline: Pipeline| {
            if accept_proxy {
                pipeline = pipeline.duplex(AcceptProxyHeader::new());
            }
            if let Some(rate) = rate {
                let [reads, writes] = [rate.get(); 2].map(RateLimit::new);
                pipeline =
                    pipeline.duplex(TrafficShaper::new().limit_reads(reads).limit_writes(writes));
            }
            pipeline.inbound(Proxy { route: Arc::clone(&route), upstream: None })
        };
        bootstrap.child_handler(build).bind(addr).wait()
    })
}

/// The way to the upstream.
struct Route {
    first_hop: Remote,
    config: ChannelConfig,
    upstream: Endpoint,
    via: Option<Tunnel>,
    send_proxy: Option<Version>,
}

impl Route {
    fn new(args: &Args) -> Result<Self> {
        let limit = Some(args.connect_timeout).filter(|limit| !limit.is_zero());
        let config = ChannelConfig::new().with(ChannelOption::ConnectTimeout(limit))?;
        let via = args.via.as_deref().map(str::parse::<Tunnel>).transpose()?;
        let (via, upstream) = (via.map(|via| via.timeout(limit)), args.upstream.clone());
        let first_hop = match via.as_ref().map(Tunnel::proxy) {
            Some((host, port)) => Endpoint::new(host, port)?.into(),
            None => Remote::from(&upstream),
        };
        let route = Self { first_hop, config, upstream, via, send_proxy: args.send_proxy };
        // Fails now, and not for each client.
        route.tunnel()?;
        Ok(route)
    }

    fn tunnel(&self) -> Result<Option<TunnelHandler>> {
        let Some(via) = &self.via else { return Ok(None) };
        let target = self.upstream.host().zip(self.upstream.port());
        let (host, port) =
            target.ok_or_else(|| Error::other("--via cannot reach a Unix socket"))?;
        via.to(&host, port).map(Some)
    }

    /// Adds the stages that precede `client`'s bytes on the upstream's connection.
    fn open(&self, mut pipeline: Pipeline, client: &Channel) -> Result<Pipeline> {
        if let Some(tunnel) = self.tunnel()? {
            pipeline = pipeline.duplex(tunnel);
        }
        Ok(match self.send_proxy {
            Some(Version::V1) => pipeline.duplex(SendProxyHeader::v1(&ProxyHeader::of(client))),
            Some(Version::V2) => pipeline.duplex(SendProxyHeader::v2(&ProxyHeader::of(client))),
            None => pipeline,
        })
    }
}

/// Serves one client.
struct Proxy {
    route: Arc<Route>,
    upstream: Option<Writer<Bytes>>,
}

impl InboundHandler for Proxy {
    type In = Bytes;
    type Next = Infallible;
    type Out = Bytes;

    fn channel_active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        let (route, client) = (&self.route, ctx.writer());
        let upstream = ctx.connect_with_config(&route.config, &route.first_hop, |pipeline| {
            let pipeline = route.open(pipeline, client.channel())?;
            Ok(pipeline.on_read(move |_, bytes| Ok(client.write_and_flush(bytes)?)))
        });
        // Neither side reads until the other can take it, and each ends when the other does.
        link(ctx.channel(), upstream.channel())?;
        self.upstream = Some(upstream.writer());
        upstream.detach();
        Ok(())
    }

    fn channel_read(&mut self, _: &mut Context<Self>, bytes: Bytes) -> Result<()> {
        if let Some(upstream) = &self.upstream {
            upstream.write_and_flush(bytes)?;
        }
        Ok(())
    }
}
