//! An HTTP/1.1 reverse proxy, on a pool of connections and the pipeline's own codec.
//!
//! ```text
//! cargo run --release --example http_proxy -- 127.0.0.1:7001 --upstream 127.0.0.1:7000
//! curl http://127.0.0.1:7001/
//! ```

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use nioxide_bootstrap::prelude::*;
use nioxide_client::dns::{DnsConfig, DnsResolver};
use nioxide_client::{Balancer, LocalLease, LocalPool, Pool, PoolKey, Route};
use nioxide_client::{Upstream, UpstreamEvent};
use nioxide_examples::{CertificateArgs, ServerArgs, client_config, parse_args, time_limit};
use nioxide_handlers::http1::http::{Method, StatusCode};
use nioxide_handlers::http1::{Forwarding, Http1Client, Http1Server, Interim, upgrade};
use nioxide_handlers::http1::{Outgoing, Part, Request, Response};
use nioxide_handlers::tls::TlsHandler;

/// Passes HTTP/1.1 requests on to its upstreams in turn.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    certificate: CertificateArgs,
    /// A server to pass requests to; repeat it for several
    #[arg(long, value_name = "[https://]HOST:PORT", required = true)]
    upstream: Vec<String>,
    /// The certificates to trust for https upstreams, in place of the system's
    #[arg(long, value_name = "PEM")]
    upstream_ca: Option<PathBuf>,
    /// How long an upstream may be silent; a connect gets 5 s of that at most
    #[arg(long, value_name = "SECS", default_value = "60", value_parser = time_limit)]
    upstream_timeout: Duration,
    /// The name server to ask, in place of the system's resolver
    #[arg(long, value_name = "ADDR")]
    dns: Option<SocketAddr>,
}

/// How long an upstream that has failed is left out.
const REST: Duration = Duration::from_secs(1);
/// An EOF may be a half-close or the client's leaving. Only a response that keeps coming outlasts it.
const AFTER_EOF: Duration = Duration::from_millis(500);

type Connection = Upstream<Part<Response>, Outgoing<Request>>;
type Lease = LocalLease<Connection>;
type Context<'a> = DuplexContext<'a, Proxy>;

/// Serves one client. What its upstream does comes to it as writes.
struct Proxy {
    pool: LocalPool<Connection>,
    balancer: Balancer,
    forwarding: Forwarding,
    writer: Option<Writer<UpstreamEvent<Part<Response>>>>,
    /// Dropping it aborts the upstream's connection, and so cancels the work there.
    call: Option<Box<Call>>,
    upstream_events: u32,
}

/// A request on its way to an upstream.
struct Attempt {
    route: Route,
    head: Outgoing<Request>,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// It is idempotent, and has no body.
    Repeatable,
    Uploading,
    Sent,
}

/// A request that an upstream has.
struct Call {
    lease: Lease,
    attempt: Attempt,
    has_responded: bool,
}

impl DuplexHandler for Proxy {
    type In = Part<Request>;
    type Next = Infallible;
    type Write = UpstreamEvent<Part<Response>>;
    type Out = Outgoing<Response>;
    const IGNORES_FLUSH_AND_READ: bool = true;

    fn channel_read(&mut self, ctx: &mut Context, part: Part<Request>) -> Result<()> {
        let kind = match &part {
            Part::Whole(request) if request.method() == Method::CONNECT => {
                return refuse(ctx, StatusCode::NOT_IMPLEMENTED);
            }
            Part::Whole(request) if request.method().is_idempotent() => Kind::Repeatable,
            Part::Whole(_) => Kind::Sent,
            Part::Head(_) => Kind::Uploading,
            Part::Data(_) | Part::End(_) => {
                // Without a call, it is the rest of a body that has been answered already.
                let Some(call) = &mut self.call else { return Ok(()) };
                if matches!(part, Part::End(_)) {
                    call.attempt.kind = Kind::Sent;
                }
                // A connection that refuses a write is closing, and its last event says why.
                _ = call.lease.write_and_flush(self.forwarding.prepare_request(part)?);
                return Ok(());
            }
        };
        let head = self.forwarding.prepare_request(part)?;
        self.start(ctx, Attempt { route: self.balancer.route(), head, kind })
    }

    fn write(&mut self, ctx: &mut Context, event: Self::Write, _: ChannelPromise) -> Result<()> {
        self.upstream_events = self.upstream_events.wrapping_add(1);
        let part = match event {
            UpstreamEvent::Read(part) => part,
            UpstreamEvent::User(event) => match event.downcast::<Interim>() {
                Ok(interim) => Part::Whole(interim.0),
                Err(_) => return Ok(()),
            },
            UpstreamEvent::Closed(error) => return self.recover(ctx, error),
        };
        self.respond(ctx, part)
    }

    fn channel_eof(&mut self, ctx: &mut Context) -> Result<()> {
        ctx.fire_channel_eof();
        self.cancel_when_silent(ctx)
    }
}

impl Proxy {
    fn start(&mut self, ctx: &mut Context, mut attempt: Attempt) -> Result<()> {
        let key = self.balancer.key(&attempt.route);
        if let Some(lease) = self.pool.take(key) {
            return self.ask(ctx, lease, attempt);
        }
        // A body waits in the kernel meanwhile.
        let pause = (attempt.kind == Kind::Uploading).then(|| ctx.pause_reading());
        let task = ctx.spawn(self.pool.acquire(key), move |this, ctx, lease| {
            let _until_now = pause;
            match lease {
                Ok(lease) => this.ask(ctx, lease, attempt),
                Err(error) if this.balancer.fail_over(&mut attempt.route, &error) => {
                    this.start(ctx, attempt)
                }
                Err(error) => give_up(ctx, &error),
            }
        });
        task.map(drop)
    }

    fn ask(&mut self, ctx: &mut Context, lease: Lease, mut attempt: Attempt) -> Result<()> {
        let writer = self.writer.get_or_insert_with(|| ctx.channel().writer());
        if let Err(error) = lease.forward_to(writer.clone()) {
            let goes_on = self.balancer.repeat(&mut attempt.route, true, lease.progress(), &error);
            return if goes_on { self.start(ctx, attempt) } else { give_up(ctx, &error) };
        }
        _ = lease.write_and_flush(attempt.head.clone());
        self.call = Some(Box::new(Call { lease, attempt, has_responded: false }));
        Ok(())
    }

    fn respond(&mut self, ctx: &mut Context, mut part: Part<Response>) -> Result<()> {
        let Some(mut call) = self.call.take() else { return Ok(()) };
        self.forwarding.prepare_response(&mut part);
        let status = if let Part::Whole(it) = &part { Some(it.status()) } else { None };
        let is_last = matches!(part, Part::End(_)) || status.is_some_and(|it| it.as_u16() >= 200);
        call.has_responded |= matches!(part, Part::Head(_));
        ctx.write_and_flush(part)?;
        if status == Some(StatusCode::SWITCHING_PROTOCOLS) {
            tunnel(ctx, call.lease.detach())?;
        } else if !is_last {
            self.call = Some(call);
        } else if call.attempt.kind != Kind::Uploading {
            call.lease.release();
        }
        Ok(())
    }

    fn recover(&mut self, ctx: &mut Context, error: Error) -> Result<()> {
        let Some(mut call) = self.call.take() else { return Ok(()) };
        if call.has_responded {
            // The client gets a reset, and cannot take the body for whole.
            ctx.cut_short(error);
            return Ok(());
        }
        let (is_safe, progress) = (call.attempt.kind == Kind::Repeatable, call.lease.progress());
        if self.balancer.repeat(&mut call.attempt.route, is_safe, progress, &error) {
            return self.start(ctx, call.attempt);
        }
        give_up(ctx, &error)
    }

    fn cancel_when_silent(&mut self, ctx: &mut Context) -> Result<()> {
        let before = self.upstream_events;
        let task = ctx.schedule(AFTER_EOF, move |this, ctx| {
            if this.upstream_events != before || !ctx.is_writable() {
                return this.cancel_when_silent(ctx);
            }
            ctx.cut_short(Error::new(ErrorKind::Closed, "the client has left"));
            Ok(())
        });
        task.map(drop)
    }
}

/// Takes HTTP out of both pipelines, and relays bytes.
fn tunnel(ctx: &mut Context, upstream: Connection) -> Result<()> {
    fn relay(to: Writer<Bytes>) -> impl FnOnce(Pipeline) -> Pipeline<Infallible> {
        |pipeline| pipeline.on_read(move |_, bytes| Ok(to.write_and_flush(bytes)?))
    }
    let (to_client, to_upstream) = (ctx.channel().writer(), upstream.writer().channel().writer());
    link(to_client.channel(), to_upstream.channel())?;
    let until_both_have_switched = ctx.pause_reading();
    upstream.execute(move |ctx| {
        let _pause = until_both_have_switched;
        upgrade(ctx, relay(to_client))
    });
    upgrade(ctx, relay(to_upstream))
}

fn give_up(ctx: &mut Context, error: &Error) -> Result<()> {
    tracing::debug!(error = error.to_string(), "no upstream has answered");
    match error.kind() {
        ErrorKind::TimedOut | ErrorKind::WriteStalled => refuse(ctx, StatusCode::GATEWAY_TIMEOUT),
        _ => refuse(ctx, StatusCode::BAD_GATEWAY),
    }
}

fn refuse(ctx: &mut Context, status: StatusCode) -> Result<()> {
    let mut response = Response::new(format!("{status}\n").into());
    *response.status_mut() = status;
    ctx.write_and_flush(response)
}

fn upstreams(args: &Args) -> Result<Balancer> {
    let (roots, urls) = (args.upstream_ca.as_deref(), &args.upstream);
    let needs_tls = roots.is_some() || urls.iter().any(|it| it.starts_with("https://"));
    let tls = needs_tls.then(|| client_config(roots)).transpose()?.map(Arc::new);
    let key = |url: &str| match (url.strip_prefix("https://"), &tls) {
        (Some(rest), Some(tls)) => {
            let endpoint: Endpoint = rest.parse()?;
            let name = endpoint.host().ok_or(Error::other("an https upstream needs a host"))?;
            PoolKey::with_tls(&endpoint, Arc::clone(tls), &name)
        }
        _ => PoolKey::new(url.trim_start_matches("http://")),
    };
    let keys = urls.iter().map(|url| key(url.trim_end_matches('/')));
    Balancer::new(keys.collect::<Result<Vec<_>>>()?, REST)
}

fn main() -> ExitCode {
    let args: Args = parse_args();
    args.server.run(|loops, address| {
        let (balancer, patience) = (upstreams(&args)?, args.upstream_timeout);
        let mut pool = Pool::builder(loops.workers(), async move |dialer| {
            let codec = Http1Client::new().read_timeout(patience).join_short_bodies();
            dialer.upstream(move |pipeline| codec.add_to(pipeline)).await
        });
        if let Some(server) = args.dns {
            let dns = DnsResolver::new(loops.workers(), DnsConfig::new([server]))?;
            pool = pool.bootstrap(|it| it.resolver(dns.clone()));
        }
        let pool = pool
            .bootstrap(|it| it.option(ChannelOption::WriteStallTimeout(Some(patience))))
            .connect_timeout(patience.min(Duration::from_secs(5)))
            // Each client needs at most one, and those that stall must not use them up.
            .max_connections(usize::MAX)
            .max_idle(1024)
            .build()?;
        let tls = args.certificate.is_given().then(|| args.certificate.server_config());
        let tls = tls.transpose()?.map(Arc::new);
        let server = loops.bootstrap().child_handler(move |mut pipeline| {
            let forwarding = Forwarding::new(pipeline.channel()).over_tls(tls.is_some());
            if let Some(config) = tls.clone() {
                pipeline = pipeline.duplex(TlsHandler::server(config).accept_truncation());
            }
            let (pool, balancer) = (pool.local()?, balancer.clone());
            let (writer, call, upstream_events) = Default::default();
            let proxy = Proxy { pool, balancer, forwarding, writer, call, upstream_events };
            Ok(Http1Server::new().manual_continue().add_to(pipeline).duplex(proxy))
        });
        server.bind(address).wait()
    })
}
