//! Decodes frames and encodes them again: a 4-byte big-endian length, then that many bytes.
//!
//! ```text
//! cargo run --release --example framed_echo -- 127.0.0.1:7000
//! printf '\0\0\0\5hello' | nc -N 127.0.0.1 7000
//! ```

use std::process::ExitCode;

use clap::Parser;
use nioxide_bootstrap::prelude::*;
use nioxide_examples::{ServerArgs, parse_args};
use nioxide_handlers::{LengthField, LengthFieldCodec};

/// Returns every frame that it receives, and closes on one of more than 16 MiB.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    server: ServerArgs,
}

fn echo_frames(pipeline: Pipeline) -> Pipeline<Infallible> {
    pipeline
        .codec(LengthFieldCodec::new(LengthField::U32).max_payload_len(16 << 20))
        .on_read(|ctx, frame| ctx.write_and_flush(frame))
}

fn main() -> ExitCode {
    parse_args::<Args>().server.serve(|bootstrap| Ok(bootstrap.child_handler(echo_frames)))
}
