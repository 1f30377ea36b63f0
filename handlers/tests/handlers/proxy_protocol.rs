//! The PROXY protocol, with the test at the other end.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;

use nioxide_bootstrap::prelude::*;
use nioxide_handlers::Level;
use nioxide_handlers::channel::UnixAddress;
use nioxide_handlers::proxy_protocol::{
    AcceptProxyHeader, PROXY_HEADER, ProxyHeader, SendProxyHeader,
};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::{assert_error, logger, secs, seeded};

type Raw = EmbeddedChannel<Bytes, Bytes>;

const V1: &[u8] = b"PROXY TCP4 192.0.2.7 198.51.100.1 50000 443\r\n";
const V4_ENDS: &[u8] = b"\xc0\x00\x02\x07\xc6\x33\x64\x01\xc3\x50\x01\xbb";

fn v2(command: u8, protocol: u8, body: &[u8]) -> Vec<u8> {
    let len = u16::try_from(body.len()).unwrap().to_be_bytes();
    [&b"\r\n\r\n\0\r\nQUIT\n"[..], &[command, protocol], &len, body].concat()
}

fn between(source: &str, destination: &str) -> ProxyHeader {
    let [source, destination] = [source, destination].map(|it| it.parse::<SocketAddr>().unwrap());
    ProxyHeader::new(source, destination)
}

fn usual() -> ProxyHeader {
    between("192.0.2.7:50000", "198.51.100.1:443")
}

fn accepting() -> Raw {
    EmbeddedChannel::new(|pipeline| pipeline.duplex(AcceptProxyHeader::new().keep_header()))
}

fn sent(handler: SendProxyHeader) -> Bytes {
    EmbeddedChannel::new(|pipeline| pipeline.duplex(handler)).read_outbound()
}

fn payload(channel: &Raw) -> Vec<u8> {
    std::iter::from_fn(|| channel.read_inbound()).flatten().collect()
}

/// Notes the peer at `channel_active`, and what else it hears.
struct Witness(Rc<RefCell<Vec<String>>>);

impl InboundHandler for Witness {
    type In = Bytes;
    type Next = Infallible;
    type Out = Bytes;

    fn channel_active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.0.borrow_mut().push(ctx.channel().peer_addr().unwrap().to_string());
        Ok(())
    }

    fn channel_read(&mut self, _: &mut Context<Self>, bytes: Bytes) -> Result<()> {
        self.0.borrow_mut().push(String::from_utf8_lossy(&bytes).into());
        Ok(())
    }

    fn channel_inactive(&mut self, _: &mut Context<Self>, _: CloseReason) -> Result<()> {
        self.0.borrow_mut().push("inactive".into());
        Ok(())
    }
}

#[test]
fn a_header_of_any_length_is_consumed_exactly_wherever_the_stream_is_cut() {
    let mut unix = [0; 216];
    unix[..6].copy_from_slice(b"/a/out");
    unix[108..113].copy_from_slice(b"/a/in");
    let paths = ["/a/out", "/a/in"].map(|path| UnixAddress::new(path).unwrap());
    let tlvs = [V4_ENDS, b"\x02\x00\x03a.b\xe0\x00\x00\xee\x00\xc8", &[9; 200]].concat();
    let with_tlvs = usual().with_tlv(2, b"a.b").unwrap().with_tlv(0xe0, b"").unwrap();
    let longest = format!("PROXY UNKNOWN {}\r\n", "f".repeat(91));
    let headers = [
        (V1.to_vec(), usual()),
        (
            b"PROXY TCP6 ::1 2001:db8::2 0 65535\r\n".to_vec(),
            between("[::1]:0", "[2001:db8::2]:65535"),
        ),
        (b"PROXY UNKNOWN\r\n".to_vec(), ProxyHeader::default()),
        (longest.into_bytes(), ProxyHeader::default()),
        (v2(0x21, 0x11, V4_ENDS), usual()),
        (v2(0x21, 0x11, &tlvs), with_tlvs.with_tlv(0xee, &[9; 200]).unwrap()),
        (v2(0x21, 0x31, &unix), ProxyHeader::new(paths[0].clone(), paths[1].clone())),
        (v2(0x21, 0x00, b"junk"), ProxyHeader::default()),
        (v2(0x20, 0x11, V4_ENDS), ProxyHeader::default()),
    ];
    for (header, expected) in headers {
        let stream = Bytes::from([&header[..], V1].concat());
        let halves = (0..stream.len()).map(|at| vec![&stream[..at], &stream[at..]]);
        for reads in halves.chain([stream.chunks(1).collect()]) {
            let channel = accepting();
            let own = channel.channel().peer_addr();
            reads.iter().for_each(|read| channel.write_inbound(stream.slice_ref(read)));
            assert_eq!(payload(&channel), V1, "{reads:?}");
            assert_eq!(channel.channel().attr(PROXY_HEADER).unwrap(), expected);
            assert_eq!(channel.channel().peer_addr(), expected.source().cloned().or(own));
        }
    }
}

#[test]
fn the_longest_header_is_accepted_and_can_be_sent_on() {
    let header = v2(0x21, 0x11, &[V4_ENDS, b"\xe0\xff\xf0", &[1; 0xfff0]].concat());
    let channel = accepting();
    header.chunks(1000).for_each(|part| channel.write_inbound(part.to_vec()));
    let accepted = channel.channel().attr(PROXY_HEADER).unwrap();
    assert_eq!(Vec::from_iter(accepted.tlvs()), [(0xe0, &[1; 0xfff0][..])]);
    assert_eq!(sent(SendProxyHeader::v2(&accepted)), header);
    assert_error(accepted.with_tlv(1, b"").unwrap_err(), ErrorKind::InvalidInput, "room");
}

#[test]
fn later_stages_begin_with_the_real_peer_or_not_at_all() {
    let heard_after = |input: Vec<u8>, fails: bool| {
        let heard = Rc::new(RefCell::new(Vec::new()));
        let witness = Witness(Rc::clone(&heard));
        let channel =
            EmbeddedChannel::new(|it| it.duplex(AcceptProxyHeader::new()).inbound(witness));
        assert!(heard.borrow().is_empty() && !channel.channel().ready().is_done());
        match fails {
            true => _ = channel.expect_error(|channel| channel.write_inbound(input)),
            false => channel.write_inbound(input),
        }
        assert_eq!(channel.channel().ready().result().unwrap().is_err(), fails);
        drop(channel);
        heard.take()
    };
    assert_eq!(heard_after([V1, b"hi"].concat(), false), ["192.0.2.7:50000", "hi", "inactive"]);
    assert!(heard_after(b"hi".to_vec(), true).is_empty());
}

#[test]
fn an_initializer_behind_the_header_sees_the_real_peer_and_may_refuse_it() {
    let heard = Rc::new(RefCell::new(Vec::new()));
    let start = || {
        let witness = Witness(Rc::clone(&heard));
        let rest = |pipeline: Pipeline| match pipeline.channel().peer_addr().as_ref() {
            peer if peer == usual().source() => Ok(pipeline.inbound(witness)),
            _ => Err(Error::other("a stranger")),
        };
        EmbeddedChannel::new(|pipeline| pipeline.duplex(AcceptProxyHeader::new().then(rest)))
    };
    start().write_inbound([V1, b"hi"].concat());
    let channel = start();
    let error = channel.expect_error(|channel| channel.write_inbound("PROXY UNKNOWN\r\nhi"));
    assert!(error.to_string().contains("a stranger") && channel.is_outbound_reset());
    assert_eq!(heard.take(), ["192.0.2.7:50000", "hi", "inactive"]);
}

#[test]
fn the_log_names_the_real_peer() {
    let channel: Raw =
        EmbeddedChannel::new(|pipeline| pipeline.duplex(AcceptProxyHeader::new()).duplex(logger()));
    channel.write_inbound(V1);
    let log = crate::support::log_of(channel.channel(), Level::DEBUG).join("\n");
    assert!(log.contains("192.0.2.7:50000"), "{log}");
    assert_eq!(ProxyHeader::of(channel.channel()), usual());
    assert_eq!(channel.channel().attr(PROXY_HEADER), None);
}

#[test]
fn anything_else_is_refused_and_never_taken_for_a_client() {
    let mut inputs = Vec::from(
        [
            "G",
            "\x16\x03\x01",
            "\r\n\r\nGET",
            "proxy TCP4",
            "PROXY \r\n",
            "PROXY TCP4 192.0.2.7 198.51.100.1 50000 443\n",
            "PROXY TCP4 192.0.2.7 198.51.100.1 50000 443 \r\n",
            "PROXY TCP4 192.0.2.7  198.51.100.1 50000 443\r\n",
            "PROXY TCP4 192.0.2.7 198.51.100.1 65536 443\r\n",
            "PROXY TCP4 192.0.2.7 198.51.100.1 +1 443\r\n",
            "PROXY TCP4 192.0.2.7 198.51.100.1 01 443\r\n",
            "PROXY TCP4 192.0.2.07 198.51.100.1 1 443\r\n",
            "PROXY TCP4 ::1 ::1 1 443\r\n",
            "PROXY TCP6 ::1 192.0.2.7 1 443\r\n",
            "PROXY UDP4 192.0.2.7 198.51.100.1 1 443\r\n",
            &format!("PROXY UNKNOWN {}\r\n", "f".repeat(92)),
        ]
        .map(|text| text.as_bytes().to_vec()),
    );
    inputs.extend([
        v2(0x11, 0x11, V4_ENDS),
        v2(0x22, 0x11, V4_ENDS),
        v2(0x21, 0x41, V4_ENDS),
        v2(0x21, 0x13, V4_ENDS),
        v2(0x21, 0x21, V4_ENDS),
        v2(0x21, 0x11, &[V4_ENDS, b"\x01\x00\x02x"].concat()),
    ]);
    for input in inputs {
        let channel = accepting();
        let error = channel.expect_error(|channel| channel.write_inbound(input));
        assert_error(error, ErrorKind::Decode, "PROXY header");
        assert!(channel.is_outbound_reset() && payload(&channel).is_empty());
    }
}

#[test]
fn a_header_that_is_cut_off_or_drips_in_fails_the_channel() {
    let channel = accepting();
    channel.write_inbound(&V1[..20]);
    assert_error(channel.expect_error(Raw::write_inbound_eof), ErrorKind::Decode, "ended before");

    let channel = accepting();
    for byte in V1[..4].chunks(1) {
        channel.write_inbound(byte);
        channel.advance_time(secs(1));
    }
    let late = channel.expect_error(|channel| channel.advance_time(secs(1)));
    assert_error(late, ErrorKind::TimedOut, "the PROXY header took more than 5s");

    let channel = accepting();
    channel.write_inbound(V1);
    channel.advance_time(secs(60));
    assert!(channel.channel().is_active());
}

#[test]
fn with_auto_read_off_the_payload_waits_for_a_read() {
    let channel = EmbeddedChannel::with_settings(
        |builder| builder.option(ChannelOption::AutoRead(false)),
        |pipeline| pipeline.duplex(AcceptProxyHeader::new()),
    );
    channel.write_inbound(&V1[..9]);
    channel.write_inbound([&V1[9..], b"hello"].concat());
    assert!(channel.channel().ready().is_done() && payload(&channel).is_empty());
    channel.channel().read();
    assert_eq!(payload(&channel), b"hello");
}

#[test]
fn a_pause_holds_back_the_payload_and_not_the_header() {
    let channel = accepting();
    let pause = channel.channel().pause_reading();
    channel.write_inbound(&V1[..9]);
    channel.write_inbound([&V1[9..], b"hello"].concat());
    assert!(channel.channel().ready().is_done() && payload(&channel).is_empty());
    drop(pause);
    assert_eq!(payload(&channel), b"hello");
}

#[test]
fn a_checksum_is_verified_and_made_anew_for_a_header_that_has_changed() {
    const SUM: u32 = 0xDC96_BA07;
    let summed = |sum: &[u8]| v2(0x21, 0x11, &[V4_ENDS, &[3, 0, sum.len() as u8], sum].concat());
    let good = summed(&SUM.to_be_bytes());
    assert_eq!(sent(SendProxyHeader::v2(&usual().with_tlv(3, &[7; 4]).unwrap())), good);
    for bad in [summed(&(SUM ^ 1).to_be_bytes()), summed(&[0; 3])] {
        let error = accepting().expect_error(|channel| channel.write_inbound(bad));
        assert_error(error, ErrorKind::Decode, "checksum");
    }

    let first = accepting();
    first.write_inbound(good);
    let longer = first.channel().attr(PROXY_HEADER).unwrap().with_tlv(0xE0, b"more").unwrap();
    let second = accepting();
    second.write_inbound(sent(SendProxyHeader::v2(&longer)));
    second.channel().ready().result().unwrap().unwrap();
}

#[test]
fn a_header_is_sent_unasked_in_one_family_and_ahead_of_the_first_write() {
    assert_eq!(sent(SendProxyHeader::v1(&usual())), V1);
    assert_eq!(sent(SendProxyHeader::v2(&usual())), v2(0x21, 0x11, V4_ENDS));
    assert_eq!(sent(SendProxyHeader::v1(&ProxyHeader::default())), "PROXY UNKNOWN\r\n");
    assert_eq!(sent(SendProxyHeader::v2(&ProxyHeader::default())), v2(0x20, 0, b""));
    let mapped = between("[::ffff:192.0.2.7]:50000", "[::ffff:198.51.100.1]:443");
    assert_eq!(sent(SendProxyHeader::v1(&mapped)), V1);
    let mixed = between("192.0.2.7:1", "[::1]:2");
    assert_eq!(sent(SendProxyHeader::v1(&mixed)), "PROXY TCP6 ::ffff:192.0.2.7 ::1 1 2\r\n");

    let channel = EmbeddedChannel::new(|it| it.duplex(SendProxyHeader::v1(&usual())));
    ["one", "two"].into_iter().for_each(|word| _ = channel.write_outbound(word));
    assert_eq!(channel.read_outbound(), [V1, b"onetwo"].concat());
    assert!(channel.with_pipeline(|live| Ok(live.names())).unwrap().is_empty());
}

#[cfg(target_os = "linux")]
#[test]
fn unix_addresses_survive_version_2() {
    let header = ProxyHeader::new(UnixAddress::UNNAMED, UnixAddress::abstract_name("app").unwrap());
    let channel = accepting();
    channel.write_inbound(sent(SendProxyHeader::v2(&header)));
    assert_eq!(ProxyHeader::of(channel.channel()), header);
    assert_eq!(sent(SendProxyHeader::v1(&header)), "PROXY UNKNOWN\r\n");
}

#[cfg(feature = "tls")]
#[test]
fn a_client_hello_may_follow_in_the_same_read() {
    use nioxide_handlers::tls::TlsHandler;

    use crate::tls::pki;

    let secure = |pipeline: Pipeline| pipeline.duplex(pki::server_handler());
    for server in [
        EmbeddedChannel::new(|it| secure(it.duplex(AcceptProxyHeader::new()))),
        EmbeddedChannel::new(|it| it.duplex(AcceptProxyHeader::new().then(secure))),
    ] {
        let client = EmbeddedChannel::new(|pipeline| {
            let tls = TlsHandler::client(pki::client_config().into(), "localhost")?;
            Ok(pipeline.duplex(SendProxyHeader::v2(&usual())).duplex(tls))
        });
        client.write_outbound("ping");
        for _ in 0..2 {
            assert!(!server.channel().ready().is_done());
            server.write_inbound(client.read_outbound());
            client.write_inbound(server.read_outbound());
        }
        assert_eq!(payload(&server), b"ping");
        assert_eq!(ProxyHeader::of(server.channel()), usual());
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_header_is_accepted_or_refused_without_a_panic(
        is_text: bool,
        damage in vec(any::<(usize, u8)>(), 1..4),
    ) {
        let mut header =
            if is_text { V1.to_vec() } else { v2(0x21, 0x11, &[V4_ENDS, b"\x01\x00\x02h2"].concat()) };
        for (at, byte) in damage {
            let at = 6 + at % (header.len() - 6);
            header[at] = byte;
        }
        let error = accepting().expect_error(|channel| {
            channel.write_inbound(header);
            channel.write_inbound_error(std::io::ErrorKind::ConnectionReset);
        });
        prop_assert!(matches!(error.kind(), ErrorKind::Decode | ErrorKind::Io), "{error}");
    }
}
