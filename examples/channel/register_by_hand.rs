//! Registers a channel with no bootstrap, and prints the events of its life in order.
//!
//! ```text
//! cargo run --example register_by_hand
//! ```

use std::convert::Infallible;
use std::io::Write;
use std::net::TcpListener;

use nioxide_channel::{
    Bytes, ChannelBuilder, CloseReason, Context, InboundHandler, NioEventLoopGroup,
    RegisterChannel, Result,
};

struct Narrator;

fn say(event: &str) -> Result<()> {
    println!("{event}");
    Ok(())
}

impl InboundHandler for Narrator {
    type In = Bytes;
    type Next = Infallible;
    type Out = Bytes;

    fn handler_added(&mut self, _: &mut Context<Self>) -> Result<()> {
        say("added")
    }

    fn channel_registered(&mut self, _: &mut Context<Self>) -> Result<()> {
        say("registered")
    }

    fn channel_active(&mut self, _: &mut Context<Self>) -> Result<()> {
        say("active")
    }

    fn channel_read(&mut self, _: &mut Context<Self>, bytes: Bytes) -> Result<()> {
        say(&format!("read {bytes:?}"))
    }

    fn channel_eof(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        say("eof")?;
        // At the end of the pipeline, this closes the channel.
        ctx.fire_channel_eof();
        Ok(())
    }

    fn channel_inactive(&mut self, _: &mut Context<Self>, reason: CloseReason) -> Result<()> {
        say(&format!("inactive: {reason}"))
    }

    fn channel_unregistered(&mut self, _: &mut Context<Self>) -> Result<()> {
        say("unregistered")
    }

    fn handler_removed(&mut self, _: &mut Context<Self>) -> Result<()> {
        say("removed")
    }
}

fn main() -> Result<()> {
    let peer = TcpListener::bind("127.0.0.1:0")?;
    let group = NioEventLoopGroup::new(1)?;

    let channel = ChannelBuilder::stream().handler(|pipeline| pipeline.inbound(Narrator));
    group.register(&channel).wait()?;
    channel.connect(peer.local_addr()?).wait()?;

    // The peer says hello and hangs up.
    peer.accept()?.0.write_all(b"hello")?;
    channel.closed().wait()?;
    group.shutdown_gracefully().wait()
}
