//! The DNS resolver against mock name servers, most of them in virtual time.

mod answers;
mod caching;
mod crowds;
mod loopback;
mod mock;
mod names;
mod servers;

use std::cell::RefCell;
use std::net::SocketAddr;
use std::time::Duration;

use hickory_proto::op::Message;
use hickory_proto::op::ResponseCode::{NXDomain, NoError, ServFail};
use nioxide_bootstrap::Resolver;
use nioxide_bootstrap::prelude::*;
use nioxide_client::dns::{DnsConfig, DnsResolver};
use nioxide_sim::{Host, Sim, Simulation};
use nioxide_test_support::assert_names;

use self::mock::{NameServer, Question, Replies, address, alias};

const SECOND: Duration = Duration::from_secs(1);

/// A client's host, and as many name servers as a test starts.
struct World<'a> {
    sim: &'a Sim,
    client: Host,
    loops: IoEventLoopGroup,
    servers: RefCell<Vec<IoEventLoopGroup>>,
}

fn simulate(test: impl Fn(&World) -> Result<()>) {
    simulate_seeds(2, test);
}

fn simulate_seeds(seeds: u64, test: impl Fn(&World) -> Result<()>) {
    let run = |sim: &Sim| {
        let client = sim.host("client")?;
        test(&World { sim, loops: client.group(2)?, client, servers: RefCell::default() })
    };
    Simulation::new().search(0..seeds, run).unwrap();
}

impl World<'_> {
    fn server<R: Replies>(
        &self,
        script: impl Fn(&Question) -> R + Send + Sync + 'static,
    ) -> Result<NameServer> {
        let host = self.sim.host(&format!("ns{}", self.servers.borrow().len()))?;
        let group = host.group(1)?;
        let server = NameServer::start(&group, (host.ipv4(), 53).into(), script);
        self.servers.borrow_mut().push(group);
        server
    }

    fn resolver(&self, config: DnsConfig) -> DnsResolver {
        DnsResolver::new(&self.loops, config).unwrap()
    }

    fn resolver_of(&self, server: &NameServer) -> DnsResolver {
        self.resolver(DnsConfig::new([server.address]))
    }

    fn timed<T>(&self, work: impl FnOnce() -> T) -> (T, Duration) {
        let start = self.sim.elapsed();
        (work(), self.sim.elapsed() - start)
    }
}

/// The addresses of `host`, joined by spaces.
fn ips(dns: &DnsResolver, host: &str) -> Result<String> {
    let found = dns.resolve(host, 80).wait()?;
    let found: Vec<_> = found.iter().map(|it| it.as_ip().unwrap()).collect();
    assert!(found.iter().all(|it| it.port() == 80));
    Ok(found.iter().map(|it| it.ip().to_string()).collect::<Vec<_>>().join(" "))
}

#[track_caller]
fn assert_fails(dns: &DnsResolver, host: &str, cause: &str) {
    assert_names(&ips(dns, host).unwrap_err(), ErrorKind::Resolve, &[host, cause]);
}

fn knows_all(question: &Question) -> Message {
    question.answer(&["192.0.2.1"])
}

fn mute(_: &Question) -> Option<Message> {
    None
}

/// Sets TC and gives a wrong address over UDP, and has the right ones over TCP.
fn truncates(question: &Question) -> Message {
    if question.sender.is_none() {
        return question.answer(&["192.0.2.1", "192.0.2.2"]);
    }
    let mut partial = question.answer(&["192.0.2.9"]);
    partial.metadata.truncation = true;
    partial
}
