//! `tcp_proxy` through microsocks and tinyproxy, and with HAProxy on either side.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::process::{Command, Stdio};

use nioxide_test_support::{TempDir, eventually, seeded_pattern};

use crate::support::{Process, Server, example, in_time, patient, round_trip};

fn listener() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

fn tcp_proxy(upstream: impl ToString, flags: &[&str]) -> Server {
    let mut command = example("tcp_proxy");
    command.args(["127.0.0.1:0", "--threads", "1", "--upstream", &upstream.to_string()]);
    Server::spawn(command.args(flags).env("RUST_LOG", "debug").stderr(Stdio::piped()))
}

/// Starts a program that cannot pick a port by itself. Another test may take ours before it binds.
fn start(mut command_for: impl FnMut(u16) -> Command) -> Server {
    for _ in 0..10 {
        let address = listener().1;
        let mut command = command_for(address.port());
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut process = Process(command.spawn().expect("it is installed"));
        let mut has_ended = || process.0.try_wait().unwrap().is_some();
        eventually(|| has_ended() || TcpStream::connect(address).is_ok());
        if !has_ended() {
            return Server { address, process };
        }
    }
    panic!("it does not start");
}

/// Neither proxy passes a half-close on, so this expects the echo without one.
fn assert_echoes(mut client: &TcpStream) {
    for round in 0..20 {
        let (sent, mut got) = (seeded_pattern(round, 20_000), vec![0; 20_000]);
        client.write_all(&sent).unwrap();
        client.read_exact(&mut got).unwrap();
        assert!(got == sent);
    }
}

/// `via` takes the user ann with the password secret.
fn assert_tunnels(scheme: &str, via: &Server, refusal: &str) {
    let echo = Server::echo("1");
    let through = |upstream: &str, login: &str| {
        tcp_proxy(upstream, &["--via", &format!("{scheme}://{login}{}", via.address)])
    };
    for host in ["127.0.0.1", "localhost"] {
        let proxy = through(&format!("{host}:{}", echo.address.port()), "ann:secret@");
        assert_echoes(&proxy.connect());
    }
    for (login, cause) in [("", "wants credentials"), ("ann:secret2@", refusal)] {
        let mut proxy = through(&echo.address.to_string(), login);
        let outcome = TcpStream::connect(proxy.address).and_then(|it| patient(it).read(&mut [0]));
        assert_eq!(outcome.unwrap_err().kind(), io::ErrorKind::ConnectionReset);
        let log = io::BufReader::new(proxy.process.0.stderr.take().unwrap());
        let mut lines = io::BufRead::lines(log).map(Result::unwrap);
        let warning = in_time(move || {
            lines.find(|line| {
                assert!(!line.contains("secret"), "{line}");
                line.contains("WARN")
            })
        });
        assert!(warning.as_ref().is_some_and(|it| it.contains(cause)), "{warning:?}");
    }
}

#[test]
fn microsocks_opens_tunnels_for_the_right_password() {
    let microsocks = start(|port| {
        let mut command = Command::new("microsocks");
        command.args(["-i", "127.0.0.1", "-p", &port.to_string(), "-u", "ann", "-P", "secret"]);
        command
    });
    assert_tunnels("socks5", &microsocks, "wants credentials");
}

#[test]
fn tinyproxy_opens_tunnels_for_the_right_password() {
    let folder = TempDir::new();
    let path = folder.path().join("tinyproxy.conf");
    let tinyproxy = start(|port| {
        let config = format!("Listen 127.0.0.1\nPort {port}\nTimeout 60\nBasicAuth ann secret\n");
        std::fs::write(&path, config).unwrap();
        let mut command = Command::new("tinyproxy");
        command.arg("-d").arg("-c").arg(&path);
        command
    });
    assert_tunnels("http", &tinyproxy, "status 401");
}

/// It listens on a socket that it inherits as its standard input.
fn haproxy(folder: &TempDir, bind: &str, server: &str) -> Server {
    let (path, (listener, address)) = (folder.path().join("haproxy.cfg"), listener());
    let timeouts = "timeout connect 60s\n timeout client 60s\n timeout server 60s";
    let config = format!(
        "global\n maxconn 20\n nbthread 1\nlisten relay\n {timeouts}\n bind fd@0 {bind}\n server next {server}\n"
    );
    std::fs::write(&path, config).unwrap();
    let mut command = Command::new("/usr/sbin/haproxy");
    command.arg("-db").arg("-f").arg(path).stdin(OwnedFd::from(listener));
    Server { address, process: Process(command.spawn().expect("haproxy is installed")) }
}

/// The last hop sends version 1 to an echo, so the client reads back who that hop took it for.
fn assert_names_the_client(first_hop: &Server) {
    let client = first_hop.connect();
    let ports = (client.local_addr().unwrap().port(), first_hop.address.port());
    let expected = format!("PROXY TCP4 127.0.0.1 127.0.0.1 {} {}\r\nhello", ports.0, ports.1);
    assert_eq!(String::from_utf8(round_trip(&client, b"hello")).unwrap(), expected);
}

#[test]
fn haproxys_headers_are_accepted() {
    let echo = Server::echo("1");
    let proxy = tcp_proxy(echo.address, &["--accept-proxy", "--send-proxy", "v1"]);
    for option in ["send-proxy", "send-proxy-v2", "send-proxy-v2 proxy-v2-options crc32c"] {
        let folder = TempDir::new();
        assert_names_the_client(&haproxy(&folder, "", &format!("{} {option}", proxy.address)));
    }
}

#[test]
fn haproxy_accepts_our_headers() {
    let (echo, folder) = (Server::echo("1"), TempDir::new());
    let haproxy = haproxy(&folder, "accept-proxy", &format!("{} send-proxy", echo.address));
    for version in ["v1", "v2"] {
        assert_names_the_client(&tcp_proxy(haproxy.address, &["--send-proxy", version]));
    }
    let chained = tcp_proxy(haproxy.address, &["--accept-proxy", "--send-proxy", "v2"]);
    // HAProxy may drop a client that ends its half with no payload before the server has been reached.
    let claim = b"PROXY TCP6 2001:db8::1 2001:db8::2 1 2\r\nhello";
    assert_eq!(round_trip(&chained.connect(), claim), claim);
}
