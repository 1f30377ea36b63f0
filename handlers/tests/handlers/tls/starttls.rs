//! TLS that joins a running pipeline.

use nioxide_bootstrap::prelude::*;
use nioxide_channel::EmbeddedChannel;
use nioxide_handlers::tls::TlsEvent;
use nioxide_handlers::{FixedLengthDecoder, LineCodec, LoggingHandler};

use super::peer::*;
use super::pki::*;

type Front = fn(Pipeline) -> Pipeline;

/// What may stand between the socket and the decoder, and so keep its unread bytes from going back.
const FRONTS: [Front; 4] = [
    |p| p,
    |p| p.filter(|_| true),
    |p| p.duplex(LoggingHandler::new()),
    |p| p.decoder(FixedLengthDecoder::new(1).unwrap()),
];

fn upgradable(pipeline: Pipeline, renews_codec: bool) -> Pipeline<Infallible> {
    pipeline.codec(LineCodec::new()).named("lines").on_read(move |ctx, line| {
        ctx.read();
        if line != "STARTTLS" {
            return ctx.write_and_flush(line);
        }
        ctx.write_and_flush("OK")?;
        let mut edit = ctx.edit().add_first(|first: Pipeline| first.duplex(server_handler()));
        if renews_codec {
            edit = edit.replace("lines", |it: Pipeline| it.codec(LineCodec::new()));
        }
        edit.apply()?;
        ctx.write_and_flush("protected")
    })
}

fn every_server() -> impl Iterator<Item = EmbeddedChannel<Infallible, Bytes>> {
    let modes = [(false, false), (false, true), (true, false), (true, true)];
    FRONTS.into_iter().flat_map(move |front| {
        modes.map(|(auto_read, renews_codec)| {
            let channel = EmbeddedChannel::with_settings(
                |settings| settings.option(ChannelOption::AutoRead(auto_read)),
                |pipeline| upgradable(front(pipeline), renews_codec),
            );
            channel.channel().read();
            channel
        })
    })
}

#[test]
fn the_reply_is_plain_and_all_that_follows_is_protected() {
    for channel in every_server() {
        channel.write_inbound("plain\nSTARTTLS\r\n");
        assert_eq!(channel.read_outbound(), "plain\nOK\n");
        let mut peer = Peer::client();
        peer.talk(&channel);
        channel.write_inbound(peer.records("secret\n"));
        peer.listen(&channel);
        assert_eq!(peer.take_heard(), "protected\nsecret\n");
    }
}

#[test]
fn plain_text_behind_the_command_fails_the_handshake() {
    for injected in ["DELETE all\n", "DELETE "] {
        for channel in every_server() {
            let error =
                channel.expect_error(|it| it.write_inbound(format!("STARTTLS\n{injected}")));
            assert_eq!(error.kind(), ErrorKind::Decode);
            assert!(matches!(next_event(&channel), Some(TlsEvent::HandshakeFailed(_))));
            let sent = channel.read_outbound();
            assert!(sent.starts_with(b"OK\n") && sent.len() <= "OK\n".len() + 7, "{sent:?}");
            assert!(!channel.channel().is_open());
        }
    }
}

#[test]
fn a_sniffer_hands_the_hello_to_the_tls_that_replaces_it() {
    struct Sniffer;

    impl InboundHandler for Sniffer {
        type In = Bytes;
        type Next = Bytes;
        type Out = Bytes;

        fn channel_read(&mut self, ctx: &mut Context<Self>, first: Bytes) -> Result<()> {
            ctx.replace_self(|it: Pipeline| it.duplex(server_handler()))?;
            ctx.fire_channel_read(first);
            Ok(())
        }
    }

    let (channel, mut peer) = (EmbeddedChannel::new(|p| echo(p.inbound(Sniffer))), Peer::client());
    peer.talk(&channel);
    channel.write_inbound(peer.records("ping"));
    peer.listen(&channel);
    assert_eq!(peer.take_heard(), "ping");
}
