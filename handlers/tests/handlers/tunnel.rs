//! SOCKS5 and CONNECT, with the test as the proxy.

use std::cell::Cell;
use std::rc::Rc;

use nioxide_bootstrap::prelude::*;
use nioxide_channel::ReadPause;
use nioxide_handlers::LineCodec;
use nioxide_handlers::tunnel::{Refusal, Tunnel};

use crate::support::{assert_error, secs};

type Raw = EmbeddedChannel<Bytes, Bytes>;

const SOCKS5_REQUEST: &[u8] = b"\x05\x01\x00\x03\x0bexample.com\x01\xbb";
const SOCKS5_SUCCESS: &[u8] = b"\x05\x00\x05\x00\x00\x01\x7f\x00\x00\x01\x00\x50";
const HTTP_SUCCESS: &[u8] = b"HTTP/1.1 200 OK\r\n\r\n";

fn socks5() -> Tunnel {
    Tunnel::socks5("proxy", 1080)
}

fn http() -> Tunnel {
    Tunnel::http("proxy", 3128)
}

fn both() -> [(Tunnel, &'static [u8]); 2] {
    [(socks5(), SOCKS5_SUCCESS), (http(), HTTP_SUCCESS)]
}

fn through(tunnel: &Tunnel) -> Raw {
    EmbeddedChannel::new(|pipeline| Ok(pipeline.duplex(tunnel.to("example.com", 443)?)))
}

fn payload(channel: &Raw) -> Vec<u8> {
    std::iter::from_fn(|| channel.read_inbound()).flatten().collect()
}

fn failure(tunnel: &Tunnel, reply: impl Into<Bytes>) -> Error {
    let channel = through(tunnel);
    let error = channel.expect_error(|channel| channel.write_inbound(reply));
    assert_eq!(channel.channel().ready().result().unwrap().unwrap_err().kind(), error.kind());
    assert!(channel.is_outbound_reset() && channel.read_inbound().is_none());
    error
}

#[test]
fn socks5_logs_in_and_sends_the_name_unresolved() {
    let channel = through(&socks5().credentials("ann", "secret"));
    assert_eq!(channel.read_outbound(), b"\x05\x02\x00\x02"[..]);
    channel.write_inbound(&b"\x05\x02"[..]);
    assert_eq!(channel.read_outbound(), b"\x01\x03ann\x06secret"[..]);
    channel.write_inbound(&b"\x01\x00"[..]);
    assert_eq!(channel.read_outbound(), SOCKS5_REQUEST);
    assert!(!channel.channel().ready().is_done());
    channel.write_inbound(&SOCKS5_SUCCESS[2..]);
    channel.channel().ready().result().unwrap().unwrap();
    assert!(channel.with_pipeline(|live| Ok(live.names())).unwrap().is_empty());
}

#[test]
fn connect_sends_the_credentials_of_its_url() {
    let tunnel: Tunnel = "HTTP://ann:p%40ss:@[::1]/".parse().unwrap();
    assert_eq!(tunnel.proxy(), ("::1", 80));
    let expected = "CONNECT example.com:443 HTTP/1.1\r\nHost: example.com:443\r\n\
        Proxy-Authorization: Basic YW5uOnBAc3M6\r\n\r\n";
    assert_eq!(through(&tunnel).read_outbound(), expected);
    assert_eq!("socks5h://proxy".parse::<Tunnel>().unwrap(), socks5());
}

#[test]
fn exactly_the_reply_is_consumed_wherever_the_stream_is_cut() {
    let bound = |address: &[u8]| [b"\x05\x00\x05\x00\x00", address, b"\x00\x50"].concat();
    let replies = [
        (socks5(), SOCKS5_SUCCESS.to_vec()),
        (socks5(), bound(b"\x03\x05proxy")),
        (socks5(), bound(b"\x03\x00")),
        (socks5(), bound(&[4; 17])),
        (http(), b"HTTP/1.0 200\r\n\r\n".to_vec()),
        (http(), b"HTTP/1.1 200 OK\nContent-Length: 5\nTransfer-Encoding: chunked\n\n".to_vec()),
        (http(), b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 Fine\r\n\r\n".to_vec()),
    ];
    for (tunnel, reply) in replies {
        let stream = Bytes::from([&reply[..], b"\r\nhello"].concat());
        let halves = (0..stream.len()).map(|at| vec![&stream[..at], &stream[at..]]);
        for reads in halves.chain([stream.chunks(1).collect()]) {
            let channel = through(&tunnel);
            reads.iter().for_each(|read| channel.write_inbound(stream.slice_ref(read)));
            assert_eq!(payload(&channel), b"\r\nhello", "{reads:?}");
        }
    }
}

#[test]
fn addresses_take_each_protocols_own_form() {
    let sent_to = |tunnel: Tunnel, host, reply: &'static [u8]| {
        let channel: Raw = EmbeddedChannel::new(|it| Ok(it.duplex(tunnel.to(host, 80)?)));
        channel.write_inbound(reply);
        channel.read_outbound()
    };
    for host in ["::1", "[::1]"] {
        let expected = [&b"\x05\x01\x00\x05\x01\x00\x04"[..], &[0; 15], b"\x01\x00\x50"].concat();
        assert_eq!(sent_to(socks5(), host, b"\x05\x00"), expected);
        assert_eq!(
            sent_to(http(), host, b""),
            "CONNECT [::1]:80 HTTP/1.1\r\nHost: [::1]:80\r\n\r\n"
        );
    }
    assert!(sent_to(socks5(), "10.0.0.1", b"\x05\x00").ends_with(b"\x01\x0a\x00\x00\x01\x00\x50"));
}

#[test]
fn with_auto_read_off_it_reads_the_reply_and_no_payload() {
    for (tunnel, success) in both() {
        for asks_early in [false, true] {
            let channel = EmbeddedChannel::with_settings(
                |builder| builder.option(ChannelOption::AutoRead(false)),
                |it| Ok(it.duplex(tunnel.to("example.com", 443)?).codec(LineCodec::new())),
            );
            if asks_early {
                channel.channel().read();
            }
            let (last, first) = success.split_last().unwrap();
            first.chunks(1).for_each(|byte| channel.write_inbound(byte));
            channel.write_inbound([&[*last], &b"one\n"[..]].concat());
            channel.write_inbound("two\n");
            channel.channel().ready().result().unwrap().unwrap();
            if !asks_early {
                assert_eq!(channel.read_inbound(), None);
                channel.channel().read();
            }
            assert_eq!(channel.read_inbound().unwrap(), "one");
            assert_eq!(channel.read_inbound(), None);
        }
    }
}

#[test]
fn a_pause_holds_back_the_payload_and_neither_the_handshake_nor_its_timeout() {
    for (tunnel, success) in both() {
        let channel = through(&tunnel);
        let pause = channel.channel().pause_reading();
        let (last, first) = success.split_last().unwrap();
        first.chunks(1).for_each(|byte| channel.write_inbound(byte));
        channel.write_inbound([&[*last], &b"hel"[..]].concat());
        channel.write_inbound("lo");
        channel.channel().ready().result().unwrap().unwrap();
        channel.advance_time(secs(600));
        assert_eq!(payload(&channel), b"");
        drop(pause);
        assert_eq!(payload(&channel), b"hello");

        let channel = through(&tunnel);
        let _pause = channel.channel().pause_reading();
        channel.write_inbound(&success[..1]);
        let late = channel.expect_error(|channel| channel.advance_time(secs(30)));
        assert_error(late, ErrorKind::TimedOut, "30s");
    }
}

#[test]
fn a_pause_in_a_later_stage_is_read_through_and_one_in_an_earlier_stage_holds() {
    for is_earlier in [false, true] {
        let (pause, tunnel) = (Rc::default(), http().to("example.com", 443).unwrap());
        let pausing = Pausing(Rc::clone(&pause));
        let channel: Raw = EmbeddedChannel::new(|it| match is_earlier {
            true => it.inbound(pausing).duplex(tunnel),
            false => it.duplex(tunnel).inbound(pausing),
        });
        channel.write_inbound([HTTP_SUCCESS, b"hello"].concat());
        channel.advance_time(secs(600));
        assert_eq!(channel.channel().ready().is_done(), !is_earlier);
        assert_eq!(payload(&channel), b"");
        pause.take();
        assert_eq!(payload(&channel), b"hello");
    }
}

/// Pauses from the start.
struct Pausing(Rc<Cell<Option<ReadPause>>>);

impl InboundHandler for Pausing {
    type In = Bytes;
    type Next = Bytes;
    type Out = Bytes;

    fn handler_added(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.0.set(Some(ctx.pause_reading()));
        Ok(())
    }

    fn channel_read(&mut self, ctx: &mut Context<Self>, bytes: Bytes) -> Result<()> {
        ctx.fire_channel_read(bytes);
        Ok(())
    }
}

#[test]
fn a_link_to_an_unwritable_channel_holds_back_only_the_payload_of_two_tunnels() {
    let other: Raw = EmbeddedChannel::new(|pipeline| pipeline);
    other.set_peer_reading(false);
    other.write_outbound(vec![0; 100_000]);
    let channel = EmbeddedChannel::new(|pipeline| {
        Ok(pipeline.duplex(http().to("second", 1080)?).duplex(socks5().to("example.com", 443)?))
    });
    link(channel.channel(), other.channel()).unwrap();
    other.run_pending_tasks();
    channel.write_inbound([HTTP_SUCCESS, SOCKS5_SUCCESS, b"pong"].concat());
    channel.channel().ready().result().unwrap().unwrap();
    assert_eq!(payload(&channel), b"");
    other.set_peer_reading(true);
    assert_eq!(payload(&channel), b"pong");
}

#[test]
fn writes_and_a_close_wait_for_the_tunnel_and_count_meanwhile() {
    let channel = through(&http());
    channel.read_outbound();
    let written = channel.write_outbound(vec![7; 100_000]);
    assert!(!channel.channel().is_writable());
    channel.channel().close();
    assert!(channel.read_outbound().is_empty() && !channel.is_outbound_ended());
    channel.write_inbound(HTTP_SUCCESS);
    assert_eq!(channel.read_outbound(), vec![7; 100_000]);
    written.result().unwrap().unwrap();
    assert!(channel.is_outbound_ended() && !channel.is_outbound_reset());
}

#[test]
fn a_refusal_tells_why_and_fails_the_held_writes() {
    let refusal = |tunnel: Tunnel, reply: &'static [u8]| {
        let error = failure(&tunnel, reply);
        assert_error(error.clone(), ErrorKind::Io, "a tunnel to example.com:443: the proxy");
        *error.downcast_ref::<Refusal>().unwrap()
    };
    assert_eq!(refusal(socks5(), b"\x05\xff"), Refusal::Credentials);
    assert_eq!(refusal(socks5().credentials("a", "b"), b"\x05\x02\x01\x01"), Refusal::Credentials);
    assert_eq!(refusal(socks5(), b"\x05\x00\x05\x05"), Refusal::Socks5(5));
    assert_eq!(refusal(http(), b"HTTP/1.1 407 Who\r\n\r\nbody"), Refusal::Credentials);
    assert_eq!(refusal(http(), b"HTTP/1.1 403 No\r\n"), Refusal::Http(403));

    let channel = through(&http());
    channel.read_outbound();
    let written = channel.write_outbound("private");
    channel.expect_error(|channel| channel.write_inbound("HTTP/1.1 502 Bad\r\n\r\n"));
    assert_error(written.result().unwrap().unwrap_err(), ErrorKind::Io, "status 502");
    assert_eq!(channel.read_outbound(), "");
}

#[test]
fn a_proxy_that_is_garbled_endless_gone_or_silent_fails_the_channel() {
    assert_error(failure(&socks5(), "HTTP/1.1 400"), ErrorKind::Decode, "not SOCKS5");
    assert_error(failure(&socks5(), "\x05\x00\x05\x00\x00\x09"), ErrorKind::Decode, "not SOCKS5");
    assert_error(failure(&http(), "\x05\x00"), ErrorKind::Decode, "not HTTP");
    for endless in [
        format!("HTTP/1.1 200 OK\r\nA: {}", "a".repeat(20_000)),
        "HTTP/1.1 100 Continue\r\n\r\n".repeat(1000),
    ] {
        assert_error(failure(&http(), endless), ErrorKind::LimitExceeded, "16384 bytes");
    }
    for (tunnel, success) in both() {
        let eof = through(&tunnel).expect_error(Raw::write_inbound_eof);
        assert_error(eof, ErrorKind::Io, "the proxy closed the connection");

        let channel = through(&tunnel);
        channel.advance_time(secs(29));
        channel.write_inbound(&success[..1]);
        let late = channel.expect_error(|channel| channel.advance_time(secs(1)));
        assert_error(late, ErrorKind::TimedOut, "30s");
    }
}

#[test]
fn bad_settings_are_errors_and_nothing_shows_the_credentials() {
    for host in ["", "a b", "a\r\nHost: b", "a:80", "[a]", "bücher.example", &"a".repeat(256)] {
        assert_error(http().to(host, 80).unwrap_err(), ErrorKind::InvalidInput, "invalid host");
    }
    let mut texts = Vec::new();
    for url in ["ann:secret@a", "https://ann:secret@a", "http://ann:secret", "http://ann:secret%@a"]
    {
        texts.push(format!("{:?}", url.parse::<Tunnel>().unwrap_err()));
    }
    texts.push(format!("{:?}", http().credentials("ann:", "secret").to("a", 1).unwrap_err()));
    let long = socks5().credentials("ann", "secret".repeat(50));
    texts.push(format!("{:?}", long.to("a", 1).unwrap_err()));
    let tunnel = http().credentials("ann", "secret");
    texts.push(format!("{tunnel:?} {:?}", tunnel.to("a", 1)));
    texts.push(format!("{:?}", failure(&tunnel, "HTTP/1.1 403 ann:secret\r\n\r\n")));
    for text in texts {
        assert!(
            ["ann:", "secret", "YW5u", "115, 101"].iter().all(|it| !text.contains(it)),
            "{text}"
        );
    }
}

#[test]
fn two_tunnels_lead_through_two_proxies() {
    let channel = EmbeddedChannel::new(|pipeline| {
        Ok(pipeline.duplex(http().to("second", 1080)?).duplex(socks5().to("example.com", 443)?))
    });
    channel.write_outbound("ping");
    assert!(channel.read_outbound().ends_with(b"second:1080\r\n\r\n"));
    channel.write_inbound([HTTP_SUCCESS, SOCKS5_SUCCESS, b"pong"].concat());
    assert_eq!(channel.read_outbound(), [b"\x05\x01\x00", SOCKS5_REQUEST, b"ping"].concat());
    assert_eq!(payload(&channel), b"pong");
}

#[cfg(feature = "tls")]
#[test]
fn tls_runs_inside_a_tunnel_to_an_ipv6_address() {
    use nioxide_handlers::tls::TlsHandler;

    use crate::tls::pki;

    let server: Raw =
        EmbeddedChannel::new(|it| it.duplex(TlsHandler::server(pki::server_for(["::1"]).into())));
    let target: Endpoint = "[::1]:443".parse().unwrap();
    let client = EmbeddedChannel::new(|pipeline| {
        let host = target.host().unwrap();
        let tls = TlsHandler::client(pki::client_config().into(), &host)?;
        Ok(pipeline.duplex(http().to(&host, 443)?).duplex(tls))
    });
    client.write_outbound("ping");
    assert!(client.read_outbound().ends_with(b"[::1]:443\r\n\r\n"));
    client.write_inbound(HTTP_SUCCESS);
    for _ in 0..2 {
        server.write_inbound(client.read_outbound());
        client.write_inbound(server.read_outbound());
    }
    client.channel().ready().result().unwrap().unwrap();
    assert_eq!(payload(&server), b"ping");
}
