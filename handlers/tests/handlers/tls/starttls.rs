//! TLS that joins a running pipeline.

use std::fs::{self, File};
use std::future::pending;
use std::sync::{Arc, mpsc};

use nioxide_bootstrap::prelude::*;
use nioxide_channel::{EmbeddedChannel, LivePipeline};
use nioxide_handlers::tls::TlsEvent;
use nioxide_handlers::{FixedLengthDecoder, LineCodec, LoggingHandler};
use nioxide_test_support::TempDir;

use super::peer::*;
use super::pki::*;
use crate::support::{CORRUPT, Outcome, frame};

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

fn add_tls(live: LivePipeline) -> Result<()> {
    live.edit().add_first(|first: Pipeline| first.duplex(server_handler())).apply()
}

/// Upgrades after the first line, and keeps what its stream gives from then on.
fn async_server() -> (EmbeddedChannel<Infallible, Bytes>, mpsc::Receiver<Outcome>) {
    let (report, received) = mpsc::channel();
    let converse = async move |mut stream: MessageStream<Bytes, Bytes>| {
        stream.recv().await?;
        let pause = stream.channel().pause_reading();
        stream.send("OK").await?;
        stream.channel().with_pipeline(add_tls).await?;
        drop(pause);
        while let Some(item) = stream.recv().await.transpose() {
            _ = report.send(item.map_err(|error| error.kind()));
        }
        Ok(())
    };
    (EmbeddedChannel::new(|it| it.codec(LineCodec::new()).with_messages(converse)), received)
}

#[test]
fn a_message_stream_goes_on_in_tls() {
    let ((channel, received), mut peer) = (async_server(), Peer::client());
    channel.write_inbound("STARTTLS\n");
    assert_eq!(channel.read_outbound(), "OK\n");
    peer.talk(&channel);
    channel.write_inbound(peer.records("secret\n"));
    assert_eq!(Vec::from_iter(received.try_iter()), [frame("secret")]);
}

#[test]
fn plain_text_that_waits_in_a_message_stream_fails_the_handshake() {
    let (channel, received) = async_server();
    channel.write_inbound("STARTTLS\nDELETE all\n");
    assert_eq!(Vec::from_iter(received.try_iter()), [CORRUPT]);
    assert!(!channel.channel().is_open());
}

#[test]
fn plain_text_that_waits_in_a_byte_stream_or_for_its_turn_fails_the_handshake() {
    struct Twice;

    impl InboundHandler for Twice {
        type In = Bytes;
        type Next = Bytes;
        type Out = Bytes;

        fn channel_read(&mut self, ctx: &mut Context<Self>, bytes: Bytes) -> Result<()> {
            ctx.fire_channel_read(bytes.clone());
            ctx.fire_channel_read(bytes);
            Ok(())
        }
    }

    let (_stream, handler) = ByteStream::new();
    let streaming = EmbeddedChannel::new(|it| it.inbound(handler));
    streaming.write_inbound("DELETE all");
    streaming.expect_error(|it| it.with_pipeline(add_tls));
    assert_closed_for(&streaming, "plain text behind");

    let one_at_a_time = ServeOptions::ordered().max_in_flight(1);
    let serving = EmbeddedChannel::new(|it| {
        it.inbound(Twice).serve_with(one_at_a_time, async |_| pending::<Result<Bytes>>().await)
    });
    serving.write_inbound("DELETE all");
    serving.with_pipeline(add_tls).unwrap();
    assert_closed_for(&serving, "plain text behind");
}

#[test]
fn no_plain_text_is_delivered_while_the_edit_waits_behind_a_file() {
    let folder = TempDir::new();
    fs::write(folder.path().join("file"), "text").unwrap();
    let file = Arc::new(File::open(folder.path().join("file")).unwrap());
    let channel = EmbeddedChannel::new(|it| it.codec(LineCodec::new()));
    channel.set_peer_reading(false);
    channel.channel().writer::<Bytes>().write_file(file, ..).unwrap();
    channel.write_outbound("OK");
    channel.with_pipeline(add_tls).unwrap();
    channel.write_inbound("DELETE all\n");
    assert_eq!(channel.read_inbound(), None);
    assert_eq!(channel.expect_error(|it| it.set_peer_reading(true)).kind(), ErrorKind::Decode);
    assert_eq!(channel.read_inbound(), None);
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
