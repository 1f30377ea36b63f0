//! Returns every byte that it receives.
//!
//! ```text
//! cargo run --release --example echo_server -- 127.0.0.1:7000
//! nc 127.0.0.1 7000
//! ```

use std::process::ExitCode;

use clap::Parser;
use nioxide_bootstrap::prelude::*;
use nioxide_examples::{ServerArgs, parse_args};

/// Returns every byte that it receives.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    server: ServerArgs,
}

fn echo(pipeline: Pipeline) -> Pipeline<Infallible> {
    pipeline.on_read(|ctx, bytes| ctx.write_and_flush(bytes))
}

fn main() -> ExitCode {
    parse_args::<Args>().server.serve(|bootstrap| Ok(bootstrap.child_handler(echo)))
}
