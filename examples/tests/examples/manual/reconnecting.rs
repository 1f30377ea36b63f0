//! The manual's reconnecting client.

#![allow(dead_code, clippy::unit_arg, reason = "it is only compiled")]

use nioxide_bootstrap::prelude::*;
use nioxide_client::{ReconnectingClient, SendError};
use nioxide_handlers::{LineCodec, Utf8};

async fn publish(group: &IoEventLoopGroup) -> Result<()> {
    let lines = |pipeline: Pipeline| pipeline.codec(Utf8(LineCodec::new()));
    let client = ReconnectingClient::builder(Bootstrap::new(group), "localhost:7000", lines)
        .on_connect(async |connection| {
            connection.send("LOGIN ada").await?;
            match connection.recv().await?.as_deref() {
                Some("WELCOME") => Ok(()),
                other => Err(Error::other(format!("the login was refused: {other:?}"))),
            }
        })
        .on_message(async |_, line| Ok(println!("{line}")))
        .start()?;

    match client.write("PUBLISH news hello").await {
        Ok(channel) => println!("in the kernel, for {:?}", channel.peer_addr()),
        Err(SendError::NotSent(rejected)) => println!("safe to repeat: {}", rejected.into_inner()),
        Err(SendError::MaybeSeen(error)) => println!("the server may have it: {error}"),
    }
    client.close().await
}
