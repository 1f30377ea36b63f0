use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use nioxide_bootstrap::prelude::*;
use nioxide_channel::{EmbeddedChannel, LivePipeline};
use nioxide_handlers::LineCodec;
use nioxide_handlers::tls::{AlpnHandler, TlsEvent, TlsHandler};
use nioxide_handlers::{RateLimit, TrafficShaper};
use rustls::version::{TLS12, TLS13};
use rustls::{AlertDescription, CertificateError, ServerConfig, ServerConnection};

use super::peer::*;
use super::pki::*;
use crate::support::{assert_error, secs};

#[test]
fn both_sides_shake_hands_in_each_version_however_the_bytes_are_cut() {
    for (version, len) in [&TLS12, &TLS13].into_iter().flat_map(|it| [(it, 1), (it, 7), (it, 999)])
    {
        let client = Arc::new(client_builder(version).with_no_client_auth());
        let server = Arc::new(server_config());
        let pairs = [
            (
                TlsHandler::server(server.clone()),
                Peer::new(connection(client.clone(), "localhost")),
            ),
            (
                TlsHandler::client(client, "localhost").unwrap(),
                Peer::new(ServerConnection::new(server).unwrap()),
            ),
        ];
        for (tls, mut peer) in pairs {
            let channel = EmbeddedChannel::new(|pipeline| echo(pipeline.duplex(tls)));
            let outcome = TlsHandler::handshake(channel.channel());
            peer.tls.writer().write_all(b"ping").unwrap();
            peer.talk_in(&channel, len);
            assert_eq!(peer.take_heard(), "ping");
            let session = session_of(&channel);
            assert_eq!(session.protocol_version(), version.version);
            assert_eq!(session.server_name(), Some("localhost"));
            assert_eq!(outcome.result().unwrap().unwrap().cipher_suite(), session.cipher_suite());
        }
    }
}

#[test]
fn a_session_resumes_also_with_a_certificate_of_several_records() {
    let names = (0..1500).map(|it| format!("host-number-{it}.test")).chain(["localhost".into()]);
    let server = Arc::new(server_for(names));
    for version in [&TLS12, &TLS13] {
        let client = Arc::new(client_builder(version).with_no_client_auth());
        for resumes in [false, true] {
            let channel = secured(TlsHandler::client(client.clone(), "localhost").unwrap());
            Peer::new(ServerConnection::new(server.clone()).unwrap()).talk_in(&channel, 5000);
            let session = session_of(&channel);
            assert_eq!(session.is_resumed(), resumes);
            assert!(session.peer_certificates()[0].len() > 32 << 10);
        }
    }
}

#[test]
fn the_server_name_chooses_the_configuration_or_gets_the_client_refused() {
    let by_name = || {
        secured(TlsHandler::server_with(|hello| {
            let name = hello.server_name().filter(|name| name.ends_with(".test"))?;
            Some(server_for([name]).into())
        }))
    };
    for name in ["one.test", "TWO.test"] {
        let channel = by_name();
        Peer::new(connection(client_config(), name)).talk(&channel);
        assert_eq!(session_of(&channel).server_name(), Some(&*name.to_lowercase()));
    }
    let (channel, mut peer) = (by_name(), Peer::client());
    assert_error(
        channel.expect_error(|it| peer.talk(it)),
        ErrorKind::Decode,
        "asked for localhost",
    );
    assert_eq!(
        peer.failure,
        Some(rustls::Error::AlertReceived(AlertDescription::UnrecognisedName))
    );
}

#[test]
fn the_negotiated_protocol_chooses_the_pipeline_and_loses_no_input() {
    struct Greeter;

    impl InboundHandler for Greeter {
        type In = Bytes;
        type Next = Infallible;
        type Out = Bytes;

        fn channel_active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
            ctx.write_and_flush("hello")
        }

        fn channel_read(&mut self, ctx: &mut Context<Self>, line: Bytes) -> Result<()> {
            ctx.write_and_flush(line.to_ascii_uppercase())
        }
    }

    let mut server = server_config();
    server.alpn_protocols = vec![b"lines".into(), b"banned".into()];
    let server = Arc::new(server);
    let offering = |protocols: &[&str]| {
        let choose = AlpnHandler::new(|rest, session| match session.alpn_protocol() {
            Some(b"lines") => Ok(rest.codec(LineCodec::new()).inbound(Greeter)),
            Some(_) => Err(Error::other("not that one")),
            None => Ok(echo(rest)),
        });
        let tls = TlsHandler::server(server.clone());
        let mut client = client_config();
        client.alpn_protocols = protocols.iter().map(|it| it.as_bytes().into()).collect();
        let mut peer = Peer::new(connection(client, "localhost"));
        peer.tls.writer().write_all(b"a\nb\n").unwrap();
        (EmbeddedChannel::new(|pipeline| pipeline.duplex(tls).inbound(choose)), peer)
    };
    for (protocols, reply) in [(&["x", "lines"][..], "hello\nA\nB\n"), (&[], "a\nb\n")] {
        let (channel, mut peer) = offering(protocols);
        peer.talk(&channel);
        assert_eq!(peer.take_heard(), reply);
        session_of(&channel);
    }
    for (protocol, reason) in [("banned", "not that one"), ("x", "handshake failed")] {
        let (channel, mut peer) = offering(&[protocol]);
        channel.expect_error(|it| peer.talk(it));
        assert_closed_for(&channel, reason);
    }
}

#[test]
fn a_server_sees_the_clients_certificate_and_refuses_a_client_without_one() {
    for version in [&TLS12, &TLS13] {
        let strict = || secured(TlsHandler::server(server_that_wants_certificates().into()));
        let (channel, (chain, key)) = (strict(), issue(["alice.test"]));
        let client = client_builder(version).with_client_auth_cert(chain.clone(), key).unwrap();
        Peer::new(connection(client, "localhost")).talk(&channel);
        assert_eq!(session_of(&channel).peer_certificates(), chain);

        let anonymous = client_builder(version).with_no_client_auth();
        let (channel, mut peer) = (strict(), Peer::new(connection(anonymous, "localhost")));
        peer.tls.writer().write_all(b"let me in").unwrap();
        let error = channel.expect_error(|it| peer.talk(it));
        assert_eq!(error.downcast_ref(), Some(&rustls::Error::NoCertificatesPresented));
        assert!(matches!(peer.failure, Some(rustls::Error::AlertReceived(_))));
        assert_eq!(channel.read_inbound(), None);
    }
}

#[test]
fn a_wrong_certificate_fails_the_future_the_event_and_the_waiting_writes() {
    let channel = secured(TlsHandler::client(client_config().into(), "other.test").unwrap());
    let (outcome, write) =
        (TlsHandler::handshake(channel.channel()), channel.write_outbound("pin"));
    let mut peer = Peer::new(ServerConnection::new(server_config().into()).unwrap());
    let in_the_pipeline = channel.expect_error(|it| peer.talk(it));
    let Some(TlsEvent::HandshakeFailed(in_the_event)) = next_event(&channel) else { panic!() };
    let asked_late = TlsHandler::handshake(channel.channel());
    channel.run_pending_tasks();
    let asked_late = asked_late.result().unwrap().unwrap_err();
    let of_futures = [outcome.result().unwrap().unwrap_err(), write.result().unwrap().unwrap_err()];
    for error in [in_the_pipeline, in_the_event, asked_late].into_iter().chain(of_futures) {
        let Some(rustls::Error::InvalidCertificate(fault)) = error.downcast_ref() else {
            panic!("{error}")
        };
        assert!(matches!(fault, CertificateError::NotValidForNameContext { .. }), "{fault:?}");
    }
    assert!(peer.heard.is_empty() && peer.failure.is_some());
}

#[test]
fn a_server_name_that_is_none_is_refused() {
    let error = TlsHandler::client(client_config().into(), "example.test:443").unwrap_err();
    assert_error(error, ErrorKind::InvalidInput, "example.test:443");
}

#[test]
fn input_that_is_not_tls_closes_the_channel_even_if_the_error_is_kept() {
    let channel = EmbeddedChannel::new(|p| p.duplex(server_handler()).inbound(Stubborn));
    channel.write_inbound("GET / HTTP/1.1\r\n");
    assert_closed_for(&channel, "does not speak TLS");
    assert!(!channel.read_outbound().ends_with(b"sorry"));
}

#[test]
fn a_hello_without_end_is_refused() {
    let channel = secured(server_handler());
    channel.write_inbound(&[22, 3, 1, 0, 4, 1, 0, 0xff, 0xff][..]);
    let error = channel.expect_error(|it| it.write_inbound([22, 3, 1, 0, 1, 0].repeat(12_000)));
    assert_error(error, ErrorKind::LimitExceeded, "64 KiB");
}

#[test]
fn a_handshake_has_ten_seconds_unless_told_otherwise() {
    for (tls, limit) in [(server_handler(), 10), (server_handler().handshake_timeout(secs(3)), 3)] {
        let channel = secured(tls);
        channel.advance_time(secs(limit - 1));
        channel.write_inbound(Peer::client().records(""));
        let error = channel.expect_error(|it| it.advance_time(secs(1)));
        assert_error(error, ErrorKind::TimedOut, "TLS handshake");
        assert_closed_for(&channel, &format!("{limit}s"));
        assert!(channel.is_outbound_reset());
    }
    let patient = secured(server_handler().handshake_timeout(None));
    for channel in [patient, established(|it| it).0] {
        channel.advance_time(secs(3600));
        assert!(channel.channel().is_active());
    }
}

#[test]
fn a_handshake_timeout_of_zero_is_refused() {
    let channel = EmbeddedChannel::new(|pipeline| pipeline);
    let tls = server_handler().handshake_timeout(Duration::ZERO);
    let add = |live: LivePipeline| live.edit().add_first(|it| it.duplex(tls)).apply();
    let error = channel.expect_error(|it| it.with_pipeline(add));
    assert_error(error, ErrorKind::InvalidInput, "handshake_timeout");
    assert_closed_for(&channel, "must be above zero");
}

#[test]
fn an_eof_a_close_or_a_removal_fails_the_handshake() {
    type Cut = fn(&EmbeddedChannel<Bytes, Bytes>);
    let cuts: [(Cut, &str); 4] = [
        (|it| _ = it.expect_error(|it| it.write_inbound_eof()), "the peer closed"),
        (|it| _ = it.channel().close(), "closed during"),
        (|it| _ = it.channel().abort(), "closed during"),
        (
            |it| {
                let remove = |live: LivePipeline| live.edit().remove("TlsHandler#0").apply();
                it.expect_error(|it| it.with_pipeline(remove));
            },
            "removed",
        ),
    ];
    for (cut, words) in cuts {
        let channel = secured(server_handler());
        let outcome = TlsHandler::handshake(channel.channel());
        channel.run_pending_tasks();
        cut(&channel);
        assert!(matches!(next_event(&channel), Some(TlsEvent::HandshakeFailed(_))));
        assert!(outcome.result().unwrap().unwrap_err().to_string().contains(words), "{words}");
        assert!(!channel.channel().is_open());
    }
}

#[test]
fn early_data_waits_for_the_end_of_the_handshake() {
    let (mut server, mut client): (ServerConfig, _) = (server_config(), client_config());
    (server.max_early_data_size, client.enable_early_data) = (100, true);
    let (server, client) = (Arc::new(server), Arc::new(client));
    let first = secured(TlsHandler::server(server.clone()));
    Peer::new(connection(client.clone(), "localhost")).talk(&first);

    let (channel, mut again) =
        (secured(TlsHandler::server(server)), connection(client, "localhost"));
    again.early_data().unwrap().write_all(b"early").unwrap();
    let mut peer = Peer::new(again);
    channel.write_inbound(peer.records(""));
    assert_eq!(channel.read_inbound(), None);
    peer.talk(&channel);
    assert_eq!(channel.read_inbound().unwrap(), "early");
}

#[test]
fn a_pause_of_reading_does_not_count_against_a_handshake() {
    let (channel, mut peer) = (secured(server_handler()), Peer::client());
    let pause = channel.channel().pause_reading();
    channel.write_inbound(peer.records(""));
    channel.advance_time(secs(100));
    drop(pause);
    peer.talk(&channel);
    session_of(&channel);
}

#[test]
fn linked_channels_that_are_both_unwritable_finish_their_handshakes() {
    let sides = [(); 2].map(|()| secured(server_handler()));
    link(sides[0].channel(), sides[1].channel()).unwrap();
    for channel in &sides {
        channel.write_outbound(vec![0; 100_000]);
    }
    for channel in &sides {
        let mut peer = Peer::client();
        peer.talk(channel);
        assert_eq!(peer.heard.len(), 100_000);
    }
}

#[test]
fn what_comes_with_the_end_of_a_handshake_waits_until_it_is_wanted() {
    let finish = |channel: &EmbeddedChannel<Bytes, Bytes>| {
        let mut peer = Peer::client();
        channel.write_inbound(peer.records(""));
        peer.listen(channel);
        channel.write_inbound([peer.records("ping"), peer.close_notify()].concat());
        session_of(channel);
        channel.advance_time(secs(100));
        assert!(channel.read_inbound().is_none() && next_event(channel).is_none());
    };

    let manual = EmbeddedChannel::with_settings(
        |builder| builder.option(ChannelOption::AutoRead(false)),
        |pipeline| pipeline.duplex(server_handler()),
    );
    finish(&manual);
    manual.channel().read();
    assert_eq!(manual.read_inbound().unwrap(), "ping");
    manual.channel().read();
    assert!(matches!(next_event(&manual), Some(TlsEvent::PeerClosed)));

    let (linked, other) = (secured(server_handler()), EmbeddedChannel::new(|pipeline| pipeline));
    other.set_peer_reading(false);
    other.write_outbound(vec![0; 100_000]);
    link(linked.channel(), other.channel()).unwrap();
    other.run_pending_tasks();
    finish(&linked);
    other.set_peer_reading(true);
    assert_eq!(linked.read_inbound().unwrap(), "ping");
    assert!(matches!(next_event(&linked), Some(TlsEvent::PeerClosed)));
}

#[test]
fn throttling_does_not_count_against_a_handshake() {
    let slow = || RateLimit::new(20);
    for shaper in
        [TrafficShaper::new().limit_reads(slow()), TrafficShaper::new().limit_writes(slow())]
    {
        let channel = EmbeddedChannel::new(|it| it.duplex(shaper).duplex(server_handler()));
        let mut peer = Peer::client();
        for _ in 0..300 {
            channel.write_inbound(peer.records(""));
            channel.advance_time(secs(1));
            let sent = channel.read_outbound();
            if !sent.is_empty() {
                peer.tls.read_tls(&mut &sent[..]).unwrap();
                peer.tls.process_new_packets().unwrap();
            }
        }
        session_of(&channel);
    }
}
