//! A small Redis: `PING`, `ECHO`, `GET`, `SET`, `DEL` and `INCR`, pipelined or inline.
//!
//! ```text
//! cargo run --release --example redis_server -- 127.0.0.1:7000
//! redis-cli -p 7000 incr visits
//! redis-benchmark -p 7000 -t ping,set,get,incr -P 16
//! ```

mod inline;
mod resp;
mod store;

use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use nioxide_bootstrap::prelude::*;
use nioxide_examples::{ServerArgs, parse_args};
use parking_lot::Mutex;

use crate::resp::{Command, Reply, RespCodec};
use crate::store::Store;

/// Serves keys and values from memory, to Redis's clients.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    server: ServerArgs,
    /// How much the keys and values may take; a write beyond that is refused
    #[arg(long, value_name = "BYTES", default_value_t = 1 << 30)]
    max_memory: usize,
}

fn main() -> ExitCode {
    let Args { server, max_memory } = parse_args();
    let store = Arc::new(Mutex::new(Store::new(max_memory)));
    server.serve(|bootstrap| {
        // Many clients send a whole pipeline before they read a reply.
        let bootstrap = bootstrap.child_option(ChannelOption::PauseReadingAt(Some(32 << 20)));
        Ok(bootstrap.child_handler(move |pipeline| {
            pipeline.codec(RespCodec::new()).inbound(Session(Arc::clone(&store)))
        }))
    })
}

/// Serves one client.
struct Session(Arc<Mutex<Store>>);

impl InboundHandler for Session {
    type In = Command;
    type Next = Infallible;
    type Out = Reply;

    fn channel_read(&mut self, ctx: &mut Context<Self>, command: Command) -> Result<()> {
        ctx.write_and_flush(execute(&self.0, &command).unwrap_or_else(Reply::Error))
    }

    fn exception_caught(&mut self, ctx: &mut Context<Self>, error: Error) -> Result<()> {
        if matches!(error.kind(), ErrorKind::Decode | ErrorKind::LimitExceeded) {
            ctx.write(Reply::Error(format!("ERR Protocol error: {error}")))?;
        }
        // At the end of the pipeline it closes the channel, once the replies are sent.
        Err(error)
    }
}

fn execute(store: &Mutex<Store>, command: &[Bytes]) -> Result<Reply, String> {
    let [name, arguments @ ..] = command else { return Err("ERR empty command".into()) };
    // Enough to tell the commands apart, and to quote one in an error.
    let name = name[..name.len().min(64)].to_ascii_lowercase();
    Ok(match (&*name, arguments) {
        (b"ping", []) => Reply::Status("PONG"),
        (b"ping" | b"echo", [text]) => Reply::Bulk(text.clone()),
        (b"get", [key]) => store.lock().get(key).map_or(Reply::Null, Reply::Bulk),
        (b"set", [key, value]) => store.lock().set(key, value).map(|()| Reply::Status("OK"))?,
        (b"set", [_, _, _, ..]) => return Err("ERR syntax error".into()),
        (b"del", keys @ [_, ..]) => Reply::Integer(store.lock().remove(keys)),
        (b"incr", [key]) => Reply::Integer(store.lock().increment(key)?),
        (b"ping" | b"echo" | b"get" | b"set" | b"del" | b"incr", _) => {
            let name = name.escape_ascii();
            return Err(format!("ERR wrong number of arguments for '{name}' command"));
        }
        _ => return Err(format!("ERR unknown command '{}'", name.escape_ascii())),
    })
}
