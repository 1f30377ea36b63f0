//! A multiplexed RPC server and its client: request ids, timeouts, reconnecting, and a call that
//! blocks.
//!
//! ```text
//! cargo run --example rpc
//! ```

mod client;
mod frame;
mod server;

use std::time::Duration;

use nioxide_bootstrap::prelude::*;

const PATIENCE: Duration = Duration::from_secs(30);

fn main() -> Result<()> {
    let loops = NioEventLoopGroup::new(2)?;
    let blocking = DefaultEventExecutorGroup::new(2)?;

    let pool = blocking.handle().clone();
    let server = ServerBootstrap::with_group(&loops)
        .child_handler(move |pipeline| server::answer_calls(pipeline, &pool))
        .bind("127.0.0.1:0")
        .wait()?;
    let address = server.local_addr().expect("a bound listener has an address");

    let client = client::connect(Bootstrap::new(&loops), address.into())?;
    let calls = loops.spawn(async move {
        let call = async |text, limit| match client.call(text, limit).await {
            Ok(reply) => println!("{text} -> {reply}"),
            Err(error) => println!("{text} failed: {error}"),
        };
        call("sleep 3600", Duration::from_millis(50)).await;
        // The server is still busy with that call, and answers these on the same connection.
        call("shout hello", PATIENCE).await;
        call("primes 10000", PATIENCE).await;
        call("fly", PATIENCE).await;
        call("crash", PATIENCE).await;
        call("shout hello again", PATIENCE).await;
    });
    calls.wait()?;

    server.drain(PATIENCE).wait()?;
    loops.shutdown_gracefully().wait()
}
