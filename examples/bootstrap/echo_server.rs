//! Returns every byte that it receives.
//!
//! ```text
//! cargo run --release --example echo_server -- 127.0.0.1:7000
//! nc 127.0.0.1 7000
//! ```

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use nioxide_bootstrap::prelude::*;
use nioxide_examples::{ServerArgs, parse_args, seconds};
use nioxide_handlers::IdleStateHandler;

/// Returns every byte that it receives.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    server: ServerArgs,
    /// Close a connection on which no byte has moved for this long; 0 for no limit
    #[arg(long, value_name = "SECS", default_value = "0", value_parser = seconds)]
    idle_timeout: Duration,
}

fn echo(mut pipeline: Pipeline, idle_timeout: Duration) -> Pipeline<Infallible> {
    if !idle_timeout.is_zero() {
        let idle = IdleStateHandler::new().all_idle(idle_timeout);
        pipeline = pipeline.duplex(idle.observe_output().close_when_idle());
    }
    pipeline.on_read(|ctx, bytes| ctx.write_and_flush(bytes))
}

fn main() -> ExitCode {
    let Args { server, idle_timeout } = parse_args();
    server.serve(|bootstrap| Ok(bootstrap.child_handler(move |it| echo(it, idle_timeout))))
}
