//! TLS by name with several loops, a clock and faults.

use std::sync::{Arc, Mutex};

use nioxide_handlers::tls::{CertificateFetcher, ServerNames, SniRouter, TlsHandler};
use nioxide_sim::{Fault, Faults};
use rustls::client::Resumption;
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use super::*;

const SITES: [&str; 4] = ["a.test", "b.test", "c.test", "d.test"];

/// A configuration for each site that is valid for no other, and a client that trusts them all.
fn configs() -> (Vec<Arc<ServerConfig>>, Arc<ClientConfig>) {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is quick to build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut roots = RootCertStore::empty();
    let servers = SITES.map(|site| {
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
        let mut parameters = rcgen::CertificateParams::new([site.into()]).unwrap();
        parameters.serial_number = Some(1.into());
        parameters.distinguished_name.push(rcgen::DnType::CommonName, site);
        let certificate = parameters.self_signed(&key).unwrap();
        roots.add(certificate.der().clone()).unwrap();
        let builder = ServerConfig::builder_with_provider(Arc::clone(&provider));
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        Arc::new(builder.with_single_cert(vec![certificate.into()], key.into()).unwrap())
    });
    let builder = ClientConfig::builder_with_provider(provider);
    let builder = builder.with_safe_default_protocol_versions().unwrap();
    let mut client = builder.with_root_certificates(roots).with_no_client_auth();
    client.resumption = Resumption::disabled();
    (servers.into(), Arc::new(client))
}

/// Takes 2 s, and notes each name that it is asked for.
fn slow_fetcher(
    servers: &[Arc<ServerConfig>],
    asked: &Arc<Mutex<Vec<String>>>,
) -> CertificateFetcher {
    let (servers, asked) = (servers.to_vec(), Arc::clone(asked));
    CertificateFetcher::new(async move |name: &str| {
        asked.lock().unwrap().push(name.into());
        sleep(2 * SECOND).await?;
        Ok(SITES.iter().position(|site| *site == name).map(|at| Arc::clone(&servers[at])))
    })
}

fn serve(group: &IoEventLoopGroup, names: ServerNames) -> Result<Server> {
    let echo = move |pipeline: Pipeline| {
        let tls = TlsHandler::server_by_name(&names);
        pipeline.duplex(tls).on_read(|ctx, bytes| ctx.write_and_flush(bytes))
    };
    ServerBootstrap::with_group(group).child_handler(echo).bind("0.0.0.0:443").wait()
}

/// Relays to `server`, once it has seen a hello.
fn route(group: &IoEventLoopGroup) -> Result<Server> {
    struct Relay(Option<Writer<Bytes>>);

    impl InboundHandler for Relay {
        type In = Bytes;
        type Next = Infallible;
        type Out = Bytes;

        fn channel_active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
            let client = ctx.writer();
            let upstream = ctx.connect(Endpoint::new("server", 443)?, |pipeline| {
                pipeline.on_read(move |_, bytes| Ok(client.write_and_flush(bytes)?))
            });
            link(ctx.channel(), upstream.channel())?;
            self.0 = Some(upstream.writer());
            upstream.detach();
            Ok(())
        }

        fn channel_read(&mut self, _: &mut Context<Self>, bytes: Bytes) -> Result<()> {
            Ok(self.0.as_ref().expect("it was active first").write_and_flush(bytes)?)
        }
    }

    let router = || SniRouter::new(|rest, _| rest.inbound(Relay(None)));
    let bootstrap =
        ServerBootstrap::with_group(group).child_handler(move |it| it.inbound(router()));
    bootstrap.bind("0.0.0.0:443").wait()
}

fn visit(
    loops: &IoEventLoopGroup,
    host: &'static str,
    config: &Arc<ClientConfig>,
    site: &'static str,
) -> PromiseFuture<Result<()>> {
    let config = Arc::clone(config);
    let secure = move |it: Pipeline| Ok(it.duplex(TlsHandler::client(config, site)?));
    let connecting = Bootstrap::new(loops).connect_messages((host, 443), secure);
    loops.spawn(async {
        let mut stream = connecting.await?;
        stream.send("x").await?;
        assert_eq!(stream.recv().await?.expect("no clean end before the echo"), "x");
        Ok(())
    })
}

#[test]
fn loops_share_a_fetch_until_its_outcome_expires_and_a_drain_waits_for_it() {
    let (servers, config) = configs();
    let test = |sim: &Sim| {
        let (workers, loops) = (sim.host("server")?.group(4)?, sim.host("client")?.group(1)?);
        let asked = Arc::default();
        let names = ServerNames::with_fetcher(slow_fetcher(&servers, &asked).lifetime(MINUTE))?;
        let server = serve(&workers, names)?;
        let both = ["a.test", "unknown.test"];
        for (pause, fetched) in [(0, &both[..]), (5, &[]), (10, &both[1..]), (60, &both[..])] {
            sim.run_for(pause * SECOND)?;
            let visits = [both; 4].concat().into_iter();
            for (site, visit) in
                Vec::from_iter(visits.map(|it| (it, visit(&loops, "server", &config, it))))
            {
                assert_eq!(visit.wait()?.is_ok(), site == "a.test");
            }
            let mut asked = std::mem::take(&mut *asked.lock().unwrap());
            asked.sort();
            assert_eq!(asked, fetched);
        }
        let last = visit(&loops, "server", &config, "b.test");
        sim.run_for(SECOND)?;
        server.drain(MINUTE).wait()?;
        last.wait()?
    };
    Simulation::new().search(0..2, test).unwrap();
}

#[test]
fn under_faults_and_reloads_no_client_of_a_router_gets_a_wrong_certificate() {
    let (servers, config) = configs();
    let test = |sim: &Sim| {
        let hosts = [sim.host("server")?, sim.host("router")?, sim.host("client")?];
        let (workers, routers, loops) =
            (hosts[0].group(3)?, hosts[1].group(1)?, hosts[2].group(1)?);
        let fetcher = slow_fetcher(&servers, &Arc::default()).max_fetches(2).cache_size(2);
        let names = ServerNames::with_fetcher(fetcher)?;
        serve(&workers, names.clone())?;
        route(&routers)?;
        let kinds = [Fault::Partition, Fault::Reset, Fault::HalfOpen, Fault::Pause];
        sim.inject(&Faults::of(kinds).every(2 * SECOND).during(20 * SECOND), &hosts)?;

        let mut visits = Vec::new();
        for _ in 0..30 {
            let [changed, visited] = [(); 2].map(|()| sim.random(0..4) as usize);
            match sim.random(0..3) {
                0 => names.insert(SITES[changed], Arc::clone(&servers[changed]))?,
                _ => names.remove(SITES[changed]),
            }
            visits.push(visit(&loops, "router", &config, SITES[visited]));
            sim.run_for(sim.random(0..1000) as u32 * MILLISECOND)?;
        }
        for visit in visits {
            if let Err(error) = visit.wait()? {
                let cause = error.downcast_ref::<rustls::Error>();
                assert!(matches!(cause, None | Some(rustls::Error::AlertReceived(_))), "{error}");
            }
        }
        sim.run_for(MINUTE)?;
        SITES.into_iter().try_for_each(|site| visit(&loops, "router", &config, site).wait()?)
    };
    Simulation::new().search(0..6, test).unwrap();
}

#[test]
fn a_fetch_that_panics_fails_its_client_and_gives_its_place_back() {
    let (servers, config) = configs();
    let test = |sim: &Sim| {
        let (group, known) = (sim.host("server")?.group(1)?, Arc::clone(&servers[0]));
        let fetcher = CertificateFetcher::new(async move |name: &str| {
            assert_eq!(name, SITES[0], "a bug in the fetcher");
            Ok(Some(Arc::clone(&known)))
        });
        serve(&group, ServerNames::with_fetcher(fetcher.max_fetches(1))?)?;
        let error = visit(&group, "server", &config, SITES[1]).wait()?.unwrap_err();
        assert!(error.to_string().contains("InternalError"), "{error}");
        visit(&group, "server", &config, SITES[0]).wait()?
    };
    Simulation::new().tolerate_panics().run(1, test).unwrap();
}

#[test]
fn fetches_that_hang_leave_half_of_the_places_to_new_names() {
    let (servers, config) = configs();
    let test = |sim: &Sim| {
        let (group, servers) = (sim.host("server")?.group(2)?, servers.clone());
        let fetcher = CertificateFetcher::new(async move |name: &str| {
            let at = SITES.iter().position(|site| *site == name).unwrap();
            sleep(if at < 2 { 4 * SECOND } else { MILLISECOND }).await?;
            Ok(Some(Arc::clone(&servers[at])))
        });
        serve(&group, ServerNames::with_fetcher(fetcher.max_fetches(2))?)?;
        let start = |at: usize| {
            let visiting = visit(&group, "server", &config, SITES[at]);
            sim.run_for(100 * MILLISECOND).map(|()| visiting)
        };
        let (older, newer) = (start(0)?, start(1)?);
        start(2)?.wait()?.unwrap_err();
        sim.run_for(SECOND)?;
        start(3)?.wait()??;
        newer.wait()?.unwrap_err();
        older.wait()?
    };
    Simulation::new().search(0..2, test).unwrap();
}
