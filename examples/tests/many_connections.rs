//! Thousands of connections at once, from this process to the example servers.

mod support;

use std::io::{Read, Write};

use nioxide_test_support::seeded_pattern;
use support::{Server, round_trip};

/// One test, so that its parts do not hold their descriptors at the same time.
#[test]
fn ten_thousand_echo_and_five_thousand_pass_the_proxy() {
    let limit = nioxide_examples::allow_all_descriptors();
    assert!(limit >= 10_200, "this test needs 10,200 descriptors, and the limit is {limit}");

    let mut echo = Server::echo("2");
    talk_on_all(&echo, 10_000);
    let mut proxy = Server::proxy(echo.address, "2");
    talk_on_all(&proxy, 5_000);
    echo.assert_running();
    proxy.assert_running();
    stall_in_the_http_proxy(2_000);
}

/// Each upload keeps a connection to the upstream, and the next client still gets one.
fn stall_in_the_http_proxy(count: usize) {
    let origin = Server::start("plaintext_server", &["127.0.0.1:0", "--threads=1"]);
    let upstream = format!("--upstream={}", origin.address);
    let proxy = Server::start("http_proxy", &["127.0.0.1:0", "--threads=1", &upstream]);
    let stall = |index| {
        let (mut client, mut status) = (proxy.connect(), [0; 12]);
        client.write_all(b"POST /echo HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nx").unwrap();
        client.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 200", "client {index}");
        client
    };
    let _stalled: Vec<_> = (0..count).map(stall).collect();
}

fn talk_on_all(server: &Server, count: usize) {
    let message = |index: usize, round: usize| seeded_pattern(index * 3 + round, 1 + index % 4000);
    let mut streams: Vec<_> = (0..count).map(|_| server.connect()).collect();
    for round in 0..2 {
        for (index, stream) in streams.iter_mut().enumerate() {
            stream.write_all(&message(index, round)).unwrap();
        }
        for (index, stream) in streams.iter_mut().enumerate() {
            let sent = message(index, round);
            let mut reply = vec![0; sent.len()];
            stream.read_exact(&mut reply).unwrap();
            assert!(reply == sent, "connection {index}, round {round}");
        }
    }
    for (index, stream) in streams.into_iter().enumerate() {
        let sent = message(index, 2);
        assert!(round_trip(&stream, &sent) == sent, "connection {index}, last round");
    }
}
