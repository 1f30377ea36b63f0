use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::Stdio;
use std::time::Instant;

use nioxide_test_support::seeded_pattern;
use socket2::{Domain, Socket, Type};

use crate::support::{Server, example, in_time, patient, round_trip};
use crate::{assert_echoes_every_size, assert_pushes_back_and_loses_nothing};

/// A proxy, a client of it, and the upstream's end of that client's connection.
fn relayed() -> (Server, TcpStream, TcpStream) {
    let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = Server::proxy(upstream.local_addr().unwrap(), "1");
    let client = proxy.connect();
    (proxy, client, patient(in_time(move || upstream.accept().unwrap().0)))
}

fn bound_socket() -> (Socket, SocketAddr) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}

fn read_all(mut stream: &TcpStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    bytes
}

/// The reset can outrun the connect.
fn assert_resets(proxy: &Server) {
    let outcome = TcpStream::connect(proxy.address).and_then(|mut client| {
        // Well below the default connect timeout.
        client.set_read_timeout(Some(std::time::Duration::from_secs(20)))?;
        client.read(&mut [0])
    });
    assert_eq!(outcome.map_err(|error| error.kind()), Err(ErrorKind::ConnectionReset));
}

#[test]
fn relays_from_one_byte_to_64_mib() {
    let echo = Server::echo("1");
    assert_echoes_every_size(&Server::proxy(echo.address, "2"));
}

#[test]
fn passes_back_pressure_through() {
    let echo = Server::echo("1");
    assert_pushes_back_and_loses_nothing(&Server::proxy(echo.address, "1"));
}

#[test]
fn the_upstream_answers_after_the_client_has_half_closed() {
    let (_proxy, mut client, upstream) = relayed();
    client.write_all(b"question").unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    assert_eq!(read_all(&upstream), b"question");

    let answer = seeded_pattern(1, 8 << 20);
    std::thread::scope(|scope| {
        scope.spawn(|| round_trip(&upstream, &answer));
        assert!(read_all(&client) == answer);
    });
}

#[test]
fn the_client_goes_on_after_the_upstream_has_half_closed() {
    let (_proxy, mut client, mut upstream) = relayed();
    upstream.write_all(b"greeting").unwrap();
    upstream.shutdown(Shutdown::Write).unwrap();
    assert_eq!(read_all(&client), b"greeting");

    client.write_all(b"upload").unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    assert_eq!(read_all(&upstream), b"upload");
}

#[test]
fn a_refused_upstream_resets_the_client_spares_the_proxy_and_floods_no_log() {
    let (_not_listening, address) = bound_socket();
    let args = ["127.0.0.1:0", "--upstream", &address.to_string(), "--threads", "1"];
    let mut proxy = Server::spawn(example("tcp_proxy").args(args).stderr(Stdio::piped()));
    let (log, started) = (proxy.process.0.stderr.take().unwrap(), Instant::now());
    for _ in 0..20 {
        assert_resets(&proxy);
    }
    proxy.assert_running();
    drop(proxy);
    let warnings = std::io::read_to_string(log).unwrap().matches("refused").count() as u64;
    assert!((1..=1 + started.elapsed().as_secs() / 10).contains(&warnings), "{warnings}");
}

#[test]
fn an_upstream_that_does_not_answer_times_out() {
    let (listener, address) = bound_socket();
    listener.listen(0).unwrap();
    let _fills_the_backlog = TcpStream::connect(address).unwrap();
    let upstream = address.to_string();
    let args = ["127.0.0.1:0", "--upstream", &upstream, "--connect-timeout", "0.2"];
    assert_resets(&Server::start("tcp_proxy", &args));
}

fn proxy_with(upstream: impl ToString, flags: &[&str]) -> Server {
    let args = ["127.0.0.1:0", "--threads", "1", "--upstream", &upstream.to_string()];
    Server::start("tcp_proxy", &[&args, flags].concat())
}

#[test]
fn the_client_is_named_to_the_upstream_through_both_versions_of_the_proxy_protocol() {
    let echo = Server::echo("1");
    let inner = proxy_with(echo.address, &["--accept-proxy", "--send-proxy", "v1"]);
    let outer = proxy_with(inner.address, &["--send-proxy", "v2"]);
    let client = outer.connect();
    let ports = (client.local_addr().unwrap().port(), outer.address.port());
    let expected = format!("PROXY TCP4 127.0.0.1 127.0.0.1 {} {}\r\nhello", ports.0, ports.1);
    assert_eq!(round_trip(&client, b"hello"), expected.as_bytes());

    let claim = b"PROXY TCP6 2001:db8::1 ::1 1 2\r\n";
    assert_eq!(round_trip(&inner.connect(), claim), claim);
    let mut direct = inner.connect();
    direct.write_all(b"hello").unwrap();
    assert_eq!(direct.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
}

#[test]
fn a_tunnel_carries_early_bytes_and_a_half_close_and_a_refusal_resets() {
    let via = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", via.local_addr().unwrap());
    let proxy = proxy_with("unresolved.test:7", &["--via", &url]);
    for status in [200, 403] {
        let mut client = proxy.connect();
        client.write_all(b"question").unwrap();
        client.shutdown(Shutdown::Write).unwrap();
        let via = via.try_clone().unwrap();
        let mut tunnel = patient(in_time(move || via.accept().unwrap().0));
        let expected = *b"CONNECT unresolved.test:7 HTTP/1.1\r\nHost: unresolved.test:7\r\n\r\n";
        let mut request = expected.map(|_| 0);
        tunnel.read_exact(&mut request).unwrap();
        assert_eq!(request, expected);
        tunnel.write_all(format!("HTTP/1.0 {status} So\r\n\r\ngreeting").as_bytes()).unwrap();
        if status == 200 {
            assert_eq!(read_all(&tunnel), b"question");
            drop(tunnel);
            assert_eq!(read_all(&client), b"greeting");
        } else {
            assert_eq!(client.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
        }
    }
}

#[test]
fn each_direction_keeps_to_the_rate() {
    let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = proxy_with(upstream.local_addr().unwrap(), &["--rate", "1000000"]);
    let client = proxy.connect();
    let upstream = patient(in_time(move || upstream.accept().unwrap().0));
    let sent = seeded_pattern(1, 400_000);
    for (mut from, to) in [(&client, &upstream), (&upstream, &client)] {
        let started = Instant::now();
        std::thread::scope(|scope| {
            scope.spawn(|| from.write_all(&sent).and(from.shutdown(Shutdown::Write)).unwrap());
            assert!(read_all(to) == sent);
        });
        // A slow machine only makes it longer. The burst is 100,000 bytes.
        assert!(started.elapsed().as_millis() >= 299, "{:?}", started.elapsed());
    }
}

#[test]
fn the_upstreams_name_is_resolved_at_the_given_name_server() {
    let dns = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let echo = Server::echo("1");
    let upstream = format!("echo.test:{}", echo.address.port());
    let proxy = proxy_with(upstream, &["--dns", &dns.local_addr().unwrap().to_string()]);
    // Only the question for IPv4 is answered.
    std::thread::spawn(move || {
        const QUESTION: &[u8] = b"\x04echo\x04test\0\0\x01\0\x01";
        let mut query = [0; 512];
        while let Ok((_, asker)) = dns.recv_from(&mut query) {
            if query[12..].starts_with(QUESTION) {
                let header = b"\x81\x80\0\x01\0\x01\0\0\0\0";
                let record = b"\xc0\x0c\0\x01\0\x01\0\0\0\x3c\0\x04\x7f\0\0\x01";
                _ = dns.send_to(&[&query[..2], header, QUESTION, record].concat(), asker);
            }
        }
    });
    assert_eq!(round_trip(&proxy.connect(), b"hello"), b"hello");
}
