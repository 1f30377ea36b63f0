//! The blocks of `clients.md` on tunnels, the PROXY protocol and traffic shaping.

#![allow(dead_code, reason = "they are only compiled")]

use std::sync::Arc;

use nioxide_bootstrap::prelude::*;
use nioxide_handlers::proxy_protocol::AcceptProxyHeader;
use nioxide_handlers::tls::TlsHandler;
use nioxide_handlers::tunnel::Tunnel;
use nioxide_handlers::{LineCodec, RateLimit, TrafficShaper};
use rustls::{ClientConfig, ServerConfig};

async fn tunnel(client: Bootstrap, tls: Arc<ClientConfig>) -> Result<()> {
    let tunnel: Tunnel = "socks5://ann:secret@proxy.internal:1080".parse()?;
    let via = tunnel.clone();
    let build = move |pipeline: Pipeline| -> Result<_> {
        let opened = pipeline.duplex(via.to("example.com", 443)?);
        Ok(opened.duplex(TlsHandler::client(tls, "example.com")?))
    };
    let stream = client.connect_bytes(tunnel.proxy(), build).await?;
    drop(stream);
    Ok(())
}

fn behind_a_balancer(pipeline: Pipeline, tls: Arc<ServerConfig>) -> impl IntoPipeline {
    let secure = pipeline.duplex(AcceptProxyHeader::new()).duplex(TlsHandler::server(tls));
    secure.codec(LineCodec::new()).on_read(|ctx, _| {
        let client = ctx.channel().peer_addr();
        ctx.write_and_flush(format!("you are {client:?}"))
    })
}

fn shaped(server: ServerBootstrap) -> ServerBootstrap<ChannelInitializer> {
    let uplink = RateLimit::new(100_000_000); // bytes a second, for all connections together
    server.child_handler(move |pipeline| {
        let shaper = TrafficShaper::new()
            .limit_reads(RateLimit::new(50_000))
            .limit_writes(RateLimit::new(1_000_000))
            .limit_writes(uplink.clone());
        pipeline.duplex(shaper).on_read(|ctx, bytes| ctx.write_and_flush(bytes))
    })
}
