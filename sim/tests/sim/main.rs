//! The simulator, through its public API. The socket tests of `nioxide-channel` hold its kernel to Linux.

mod escapes;
mod faults;
mod gateways;
mod network;
mod replay;
mod seeing;
mod settings;
mod time;
mod tls_names;

use std::time::Duration;

use nioxide_bootstrap::prelude::*;
use nioxide_sim::{Failure, Host, Sim, Simulation};

type Stream = MessageStream<Bytes, Bytes>;

const MILLISECOND: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

/// Runs `test` with a few seeds.
#[track_caller]
fn simulate(test: impl FnMut(&Sim) -> Result<()>) {
    Simulation::new().search(0..8, test).unwrap();
}

#[track_caller]
fn failure_of(test: impl FnMut(&Sim) -> Result<()>) -> Failure {
    Simulation::new().run(1, test).unwrap_err()
}

#[track_caller]
fn assert_says(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    words.iter().for_each(|word| assert!(text.contains(word), "{word:?} is not in: {text}"));
}

/// It runs on real sockets too.
fn start_echo(group: &impl EventLoopGroup, address: &str) -> Result<Server> {
    ServerBootstrap::with_group(group)
        .child_handler(|pipeline| pipeline.on_read(|ctx, bytes| ctx.write_and_flush(bytes)))
        .bind(address)
        .wait()
}

/// A host that echoes on port 7000 whenever it is up, and a client's.
struct Pair {
    sim: Sim,
    server: Host,
    client: Host,
    loops: IoEventLoopGroup,
}

impl Pair {
    fn new(sim: &Sim) -> Result<Self> {
        let (server, client) = (sim.host("server")?, sim.host("client")?);
        server.boot(|host| {
            let group = host.group(2)?;
            start_echo(&group, "[::]:7000").map(|_| group)
        })?;
        Ok(Self { sim: sim.clone(), loops: client.group(1)?, server, client })
    }

    fn connect(&self) -> Result<Stream> {
        self.connect_to("server:7000")
    }

    fn connect_to(&self, remote: &str) -> Result<Stream> {
        self.sim
            .block_on(Bootstrap::new(&self.loops).connect_messages(remote, |pipeline| pipeline))?
    }

    /// Returns how long the echo of `len` bytes took.
    fn echo(&self, stream: &mut Stream, len: usize) -> Result<Duration> {
        let (start, bytes) = (self.sim.elapsed(), nioxide_test_support::pattern(len));
        stream.writer().write_and_flush(bytes.clone())?;
        let mut echoed = Vec::new();
        while echoed.len() < len {
            echoed.extend(self.sim.block_on(stream.recv())??.expect("no end"));
        }
        assert!(echoed == bytes);
        Ok(self.sim.elapsed() - start)
    }
}

#[track_caller]
fn io_kind(error: &Error) -> std::io::ErrorKind {
    error.downcast_ref::<std::io::Error>().unwrap_or_else(|| panic!("{error}")).kind()
}
