//! What the example servers share: their command line, their log, their start and their stop.

mod certificate;
mod stop;
mod trust;

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use nioxide_bootstrap::event_loop::Watchdog;
use nioxide_bootstrap::prelude::*;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

pub use crate::certificate::{CertificateArgs, crypto_provider};
pub use crate::stop::Running;
pub use crate::trust::client_config;

/// The flags of every example server.
#[derive(clap::Args, Debug)]
pub struct ServerArgs {
    /// Where to listen, as HOST:PORT or unix:PATH; port 0 takes any that is free
    #[arg(default_value = "127.0.0.1:7000")]
    addr: Endpoint,
    /// Worker loops; 0 is twice the cores. With 1, that loop accepts too
    #[arg(long, value_name = "N", default_value_t = 0)]
    threads: usize,
    /// The I/O back end: mio, io_uring, or io_uring where it works
    #[arg(long, value_name = "nio|uring|auto", default_value_t = Backend::Nio)]
    backend: Backend,
    /// Warn when a loop is stuck for this long
    #[arg(long, value_name = "SECS", value_parser = seconds)]
    watchdog: Option<Duration>,
}

impl ServerArgs {
    /// Runs the server that `configure` describes, and drains it on SIGINT or SIGTERM.
    pub fn serve(
        &self,
        configure: impl FnOnce(ServerBootstrap) -> Result<ServerBootstrap<ChannelInitializer>>,
    ) -> ExitCode {
        self.run(|loops, addr| configure(loops.bootstrap())?.bind(addr).wait())
    }

    /// [`serve`](Self::serve), for a program that needs the loops or binds by itself.
    pub fn run<S: Running>(&self, start: impl FnOnce(&Loops, &Endpoint) -> Result<S>) -> ExitCode {
        log_to_stderr();
        allow_all_descriptors();
        let serve = |loops| stop::serve_until_signal(&start(&loops, &self.addr)?, &loops);
        match self.loops().and_then(serve) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                eprintln!("error: {error}");
                ExitCode::FAILURE
            }
        }
    }

    fn loops(&self) -> Result<Loops> {
        let watchdog = self.watchdog.map(Watchdog::new);
        let group = |backend, threads| {
            let builder = IoEventLoopGroup::builder(backend).threads(threads);
            match watchdog.clone() {
                Some(watchdog) => builder.watchdog(watchdog).build(),
                None => builder.build(),
            }
        };
        let workers = group(self.backend, self.threads)?;
        let boss = (self.threads != 1).then(|| group(workers.backend(), 1)).transpose()?;
        Ok(Loops { boss, workers })
    }
}

/// The loops that the flags ask for.
#[derive(Debug)]
pub struct Loops {
    boss: Option<IoEventLoopGroup>,
    workers: IoEventLoopGroup,
}

impl Loops {
    /// The group that accepts. With `--threads 1` it is that of the workers.
    pub fn boss(&self) -> &IoEventLoopGroup {
        self.boss.as_ref().unwrap_or(&self.workers)
    }

    /// The group that serves.
    pub fn workers(&self) -> &IoEventLoopGroup {
        &self.workers
    }

    /// A server on these loops.
    pub fn bootstrap(&self) -> ServerBootstrap {
        ServerBootstrap::new(self.boss(), self.workers())
    }
}

/// Parses the command line, or exits with a message whose first line names the cause.
pub fn parse_args<Args: clap::Parser>() -> Args {
    Args::try_parse().unwrap_or_else(|error| {
        if error.kind() != clap::error::ErrorKind::MissingRequiredArgument {
            error.exit();
        }
        // clap puts the missing flag on the second line.
        eprint!("{}", error.render().to_string().replacen("\n ", "", 1));
        std::process::exit(error.exit_code())
    })
}

/// Parses a flag that is a number of seconds, whole or not.
pub fn seconds(text: &str) -> Result<Duration> {
    Duration::try_from_secs_f64(text.parse().map_err(Error::other)?).map_err(Error::other)
}

/// [`seconds`] for a timeout, which cannot be zero.
pub fn time_limit(text: &str) -> Result<Duration> {
    Some(seconds(text)?).filter(|it| !it.is_zero()).ok_or(Error::other("it must be above zero"))
}

/// Sends the log to standard error, filtered by `RUST_LOG`.
pub fn log_to_stderr() {
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into());
    tracing_subscriber::fmt()
        .with_env_filter(filter.from_env_lossy())
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .init();
}

/// Lifts the soft limit on open files, often 1,024, to the hard one. Returns the limit in force.
pub fn allow_all_descriptors() -> u64 {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::debug!(%error, "cannot raise the limit on open files");
    }
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}
