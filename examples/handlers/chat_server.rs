//! Sends each line to every other client.
//!
//! ```text
//! cargo run --release --example chat_server -- 127.0.0.1:7000
//! nc 127.0.0.1 7000    # in two terminals
//! ```

use std::process::ExitCode;

use clap::Parser;
use nioxide_bootstrap::prelude::*;
use nioxide_examples::{ServerArgs, parse_args};
use nioxide_handlers::{ChannelGroup, LineCodec, SlowConsumer};

/// Sends each line to every other client, and drops one that falls more than 16 MiB behind.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    server: ServerArgs,
}

fn join(pipeline: Pipeline, room: ChannelGroup<Bytes>) -> Pipeline<Infallible> {
    room.add(pipeline.channel().writer());
    pipeline.codec(LineCodec::new()).on_read(move |ctx, line| {
        room.broadcast_from(ctx.channel(), line);
        Ok(())
    })
}

fn main() -> ExitCode {
    let room = ChannelGroup::new(SlowConsumer::Abort { behind: 16 << 20 });
    parse_args::<Args>().server.serve(|bootstrap| {
        // Reading a line adds nothing to that client's own backlog, so it may talk while behind.
        let bootstrap = bootstrap.child_option(ChannelOption::PauseReadingAt(None));
        Ok(bootstrap.child_handler(move |pipeline| join(pipeline, room.clone())))
    })
}
