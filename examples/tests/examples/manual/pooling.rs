//! The blocks of "A pool of connections" in `clients.md`.

#![allow(dead_code, reason = "they are only compiled")]

use nioxide_bootstrap::prelude::*;
use nioxide_client::{Pool, PoolKey};
use nioxide_handlers::LineCodec;

async fn ping(group: &NioEventLoopGroup) -> Result<Option<Bytes>> {
    let pool = Pool::builder(group, async |dialer| {
        dialer.messages(|pipeline| pipeline.codec(LineCodec::new())).await
    });
    let pool = pool.max_connections(16).build()?;

    let mut lease = pool.acquire(&PoolKey::new("localhost:7000")?).await?;
    lease.send("PING").await?;
    let reply = lease.recv().await?;
    lease.release();
    Ok(reply)
}
