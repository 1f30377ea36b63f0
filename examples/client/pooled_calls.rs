//! Many calls at once, over the two connections of a pool.

use std::time::Duration;

use nioxide_client::bootstrap::prelude::*;
use nioxide_client::{Pool, PoolKey};

type Connection = MessageStream<Bytes, Bytes>;

/// Sends one byte, so that the reply is one message.
async fn call(pool: Pool<Connection>, server: PoolKey, byte: u8) -> Result<Bytes> {
    let mut lease = pool.acquire(&server).await?;
    lease.send(vec![byte]).await?;
    let reply = lease.recv().await?.ok_or_else(|| Error::other("the server has closed"))?;
    // An early return drops the lease instead, which closes the connection.
    lease.release();
    Ok(reply)
}

fn main() -> Result<()> {
    let group = NioEventLoopGroup::new(1)?;
    let echo = ServerBootstrap::with_group(&group)
        .child_handler(|pipeline| pipeline.on_read(|ctx, bytes| ctx.write_and_flush(bytes)))
        .bind("127.0.0.1:0")
        .wait()?;
    let server = PoolKey::new(echo.local_addr().expect("it is bound"))?;

    let pool = Pool::builder(&group, async |dialer| dialer.messages(|pipeline| pipeline).await)
        .max_connections(2)
        .build()?;
    let start = |byte| group.spawn(call(pool.clone(), server.clone(), byte));
    let mut replies = String::new();
    for reply in b"one byte at a time".map(start) {
        replies += str::from_utf8(&reply.wait()??)?;
    }
    println!("{replies:?} came back over {} connections", pool.metrics().opened);

    let report = pool.drain(Duration::from_secs(5)).wait()?;
    println!("the drain has closed {}", report.finished);
    group.shutdown_gracefully_with(Duration::ZERO, Duration::from_secs(5)).wait()
}
