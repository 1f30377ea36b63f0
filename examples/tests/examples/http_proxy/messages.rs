//! What it changes in a head, where it sends a request, and upgrades.

use std::io::{Read, Write};
use std::net::{Shutdown, UdpSocket};
use std::sync::Arc;
use std::thread;

use nioxide_test_support::Backend;
use rustls::{ClientConnection, StreamOwned};

use super::{GET, OK, Origin, Peer, Scene, proxy};
use crate::identity::Identity;
use crate::run;
use crate::support::{Server, example};

const FOR: &str = "x-forwarded-for: 127.0.0.1";
const PROTO: &str = "x-forwarded-proto: http";

#[test]
fn hop_by_hop_fields_are_dropped_both_ways() {
    Scene::on_each_backend(|Scene { proxy: _proxy, mut client, mut upstream, .. }| {
        client.send(
            "GET /a?b HTTP/1.1\r\nHost: site\r\nConnection: keep-alive, X-One\r\n\
             Connection: x-two, host\r\nX-One: 1\r\nX-Two: 2\r\nKeep-Alive: 5\r\nTE: gzip\r\n\
             Proxy-Connection: keep-alive\r\nProxy-Authorization: secret\r\nUpgrade: unasked\r\n\
             Cookie: a\r\nCookie: b\r\n\r\n",
        );
        assert_eq!(
            upstream.head(),
            ["GET /a?b HTTP/1.1", "cookie: a", "cookie: b", "host: site", FOR, PROTO]
        );
        upstream.send(
            "HTTP/1.1 404 Not Found\r\nConnection: close, X-Own\r\nX-Own: 1\r\nKeep-Alive: 5\r\n\
             Proxy-Authenticate: Basic\r\nUpgrade: h2\r\nETag: x\r\nContent-Length: 0\r\n\r\n",
        );
        assert_eq!(client.head(), ["HTTP/1.1 404 Not Found", "content-length: 0", "etag: x"]);
        assert_eq!(upstream.expect_end(), "");
    });
}

#[test]
fn a_demand_for_an_upgrade_keeps_its_protocol() {
    Scene::on_each_backend(|Scene { proxy: _proxy, mut client, mut upstream, .. }| {
        client.send(GET);
        upstream.answer("HTTP/1.1 426 No\r\nUpgrade: websocket\r\nContent-Length: 0\r\n\r\n");
        assert_eq!(
            client.head()[1..],
            ["connection: upgrade", "content-length: 0", "upgrade: websocket"]
        );
    });
}

#[test]
fn the_upstream_hears_who_the_client_was() {
    Scene::on_each_backend(|Scene { proxy: _proxy, mut client, mut upstream, .. }| {
        let mut pass = |fields: &str| {
            client.send(&format!("GET / HTTP/1.1\r\nHost: site\r\n{fields}\r\n"));
            let head = upstream.head();
            upstream.send(OK);
            client.expect_ok();
            head[1..].join("\n").replace("host: site\n", "")
        };
        assert_eq!(
            pass("X-Forwarded-For: a\r\nX-Forwarded-For: b\r\nX-Forwarded-Proto: https\r\n"),
            format!("x-forwarded-for: a, b, 127.0.0.1\n{PROTO}")
        );
        assert_eq!(pass("Connection: x-forwarded-for\r\n"), format!("{FOR}\n{PROTO}"));
        assert_eq!(
            pass("Forwarded: for=a\r\n"),
            format!("forwarded: for=a, for=127.0.0.1\n{FOR}\n{PROTO}")
        );
        // A quote that is left open would swallow the element that the upstream trusts.
        for open in [r#"for=a;x=""#, r#"for=a;x="\""#] {
            assert_eq!(
                pass(&format!("Forwarded: for=\"b\"\r\nForwarded: {open}\r\n")),
                format!("forwarded: for=127.0.0.1\n{FOR}\n{PROTO}")
            );
        }
        assert_eq!(
            pass("Forwarded: for=\"[::1]\"\r\n"),
            format!("forwarded: for=\"[::1]\", for=127.0.0.1\n{FOR}\n{PROTO}")
        );
    });
}

#[test]
fn old_and_absolute_requests_become_plain_ones() {
    Scene::on_each_backend(|Scene { proxy, mut client, mut upstream, .. }| {
        client.send("GET http://user@real:81?q HTTP/1.1\r\nHost: other\r\n\r\n");
        assert_eq!(upstream.head(), ["GET /?q HTTP/1.1", "host: real:81", FOR, PROTO]);
        upstream.send(OK);
        client.expect_ok();

        client.send("GET / HTTP/1.0\r\n\r\n");
        let host = format!("host: {}", proxy.address);
        assert_eq!(upstream.head(), ["GET / HTTP/1.1", &host, FOR, PROTO]);
        upstream.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n");
        assert_eq!(client.head(), ["HTTP/1.1 200 OK", "connection: close"]);
        assert_eq!(client.expect_end(), "ok");

        // The client's close was not the upstream's.
        let mut next = Peer::of(&proxy);
        next.send(GET);
        upstream.answer(OK);
        next.expect_ok();
    });
}

#[test]
fn responses_without_a_body_keep_the_connection_in_step() {
    Scene::on_each_backend(|Scene { proxy: _proxy, mut client, mut upstream, .. }| {
        client.send("HEAD / HTTP/1.1\r\nHost: site\r\n\r\n");
        upstream.answer("HTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\n");
        assert_eq!(client.head(), ["HTTP/1.1 103 Early Hints", "link: x"]);
        upstream.send("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n");
        assert_eq!(client.head(), ["HTTP/1.1 200 OK", "content-length: 9"]);
        for status in ["204 No Content", "304 Not Modified"] {
            client.send(GET);
            upstream.answer(&format!("HTTP/1.1 {status}\r\n\r\n"));
            assert_eq!(client.head(), [format!("HTTP/1.1 {status}")]);
        }
    });
}

#[test]
fn pipelined_requests_are_answered_in_order() {
    let origin = Server::start("plaintext_server", &["127.0.0.1:0", "--threads=1"]);
    let upstream = format!("--upstream=http://{}/", origin.address);
    let proxy = Server::start("http_proxy", &["127.0.0.1:0", "--threads=2", &upstream]);
    let mut client = Peer::of(&proxy);
    let post = |n| format!("POST /echo HTTP/1.1\r\nHost: site\r\nContent-Length: 3\r\n\r\n{n:03}");
    client.send(&(0..100).map(|n| post(n) + GET).collect::<String>());
    for n in 0..100 {
        assert_eq!(client.response(), (200, format!("{n:03}")));
        assert_eq!(client.response(), (200, "Hello, World!".into()));
    }
    client.socket().shutdown(Shutdown::Write).unwrap();
    assert_eq!(client.expect_end(), "");
}

#[test]
fn it_takes_its_upstreams_in_turn() {
    let origins = [(); 3].map(|()| Origin::up());
    let proxy = proxy(Backend::Nio, &origins.each_ref(), &[]);
    let mut upstreams = [None, None, None];
    for turn in (0..3).cycle().take(9) {
        let mut client = Peer::of(&proxy);
        client.send(GET);
        upstreams[turn].get_or_insert_with(|| origins[turn].accept()).answer(OK);
        client.expect_ok();
    }
}

#[test]
fn bad_requests_and_tunnels_reach_no_upstream() {
    Scene::on_each_backend(|mut scene| {
        let both =
            "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n";
        assert_eq!(Peer::of(&scene.proxy).send(both).response().0, 400);
        let tunnel = "CONNECT site:1 HTTP/1.1\r\nHost: site:1\r\n\r\n";
        assert_eq!(Peer::of(&scene.proxy).send(tunnel).response().0, 501);
        scene.client.send("GET /next HTTP/1.1\r\nHost: site\r\n\r\n");
        assert_eq!(scene.upstream.answer(OK), "GET /next HTTP/1.1");
    });
}

const UPGRADE: &str =
    "GET / HTTP/1.1\r\nHost: site\r\nConnection: keep-alive, Upgrade\r\nUpgrade: h2c, chat\r\n\r\n";
const SWITCH: &str = "HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: chat\r\n\r\n";

#[test]
fn an_upgrade_passes_with_its_first_bytes_and_each_half_close() {
    Scene::on_each_backend(|Scene { proxy: _proxy, mut client, mut upstream, .. }| {
        client.send(&format!("{UPGRADE}early"));
        let fields = ["connection: upgrade", "host: site", "upgrade: chat", FOR, PROTO];
        assert_eq!(upstream.head()[1..], fields);
        upstream.send(&format!("{SWITCH}greeting"));
        assert_eq!(client.head()[1..], ["connection: upgrade", "upgrade: chat"]);
        client.expect("greeting");
        upstream.expect("early");
        client.send("last").socket().shutdown(Shutdown::Write).unwrap();
        assert_eq!(upstream.expect_end(), "last");
        upstream.send("farewell");
        drop(upstream);
        assert_eq!(client.expect_end(), "farewell");
    });
}

#[test]
fn an_upstream_may_switch_and_close_at_once() {
    Scene::on_each_backend(|Scene { proxy: _proxy, mut client, mut upstream, .. }| {
        client.send(UPGRADE);
        upstream.answer(&format!("{SWITCH}all"));
        drop(upstream);
        assert!(client.expect_end().ends_with("\r\n\r\nall"));
    });
}

#[test]
fn an_upgrade_may_be_declined_and_is_never_granted_unasked() {
    Scene::on_each_backend(|Scene { proxy: _proxy, mut client, mut upstream, .. }| {
        client.send(UPGRADE);
        upstream.answer(OK);
        client.expect_ok();
        client.send("GET / HTTP/1.1\r\nHost: site\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n");
        assert_eq!(upstream.head()[1..], ["host: site", FOR, PROTO]);
        upstream.send(SWITCH);
        assert_eq!(client.response().0, 502);
    });
}

#[test]
fn it_speaks_tls_on_both_sides_and_checks_its_upstream() {
    let (inner, outer) = (Identity::new(), Identity::new());
    let flags = ["127.0.0.1:0", "--cert", &inner.cert_path(), "--key", &inner.key_path()];
    let origin = Server::start("plaintext_server", &flags);
    let start = |host: &str, roots: &Identity, flags: &[&str]| {
        let upstream = format!("--upstream=https://{host}:{}", origin.address.port());
        let own = ["127.0.0.1:0", "--threads=1", &upstream, "--upstream-ca", &roots.cert_path()];
        Server::start("http_proxy", &[&own, flags].concat())
    };
    for untrusting in [start("localhost", &outer, &[]), start("127.0.0.1", &inner, &[])] {
        assert_eq!(Peer::of(&untrusting).send(GET).response().0, 502);
    }

    let proxy =
        start("localhost", &inner, &["--cert", &outer.cert_path(), "--key", &outer.key_path()]);
    let (config, name) = (crate::tls::client_config(&outer), "localhost".try_into().unwrap());
    let session = ClientConnection::new(Arc::new(config), name).unwrap();
    let (mut client, mut replies) = (StreamOwned::new(session, proxy.connect()), String::new());
    write!(client, "{GET}{GET}GET / HTTP/1.1\r\nHost: site\r\nConnection: close\r\n\r\n").unwrap();
    client.read_to_string(&mut replies).unwrap();
    assert_eq!(replies.matches("Hello, World!").count(), 3);
}

#[test]
fn it_asks_the_name_server_that_it_is_given() {
    let (origin, names) = (Origin::up(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let upstream = format!("--upstream={}", origin.address().replace("127.0.0.1", "origin.test"));
    let dns = format!("--dns={}", names.local_addr().unwrap());
    thread::spawn(move || {
        let mut query = [0; 512];
        while let Ok((_, asker)) = names.recv_from(&mut query) {
            let end = 12 + b"\x06origin\x04test\0".len() + 4;
            let is_ipv4 = u8::from(query[end - 3] == 1);
            let header = [query[0], query[1], 0x81, 0x80, 0, 1, 0, is_ipv4, 0, 0, 0, 0];
            let record = b"\xc0\x0c\0\x01\0\x01\0\0\0\x3c\0\x04\x7f\0\0\x01".repeat(is_ipv4.into());
            names.send_to(&[&header, &query[12..end], &record].concat(), asker).unwrap();
        }
    });
    let proxy = Server::start("http_proxy", &["127.0.0.1:0", &upstream, &dns]);
    let mut client = Peer::of(&proxy);
    client.send(GET);
    origin.accept().answer(OK);
    client.expect_ok();
}

#[test]
fn a_bad_flag_is_named() {
    let cases: [(&[&str], &str); 7] = [
        (&[], "--upstream"),
        (&["--upstream=https://localhost:1", "--upstream-ca=missing.pem"], "missing.pem"),
        (&["--upstream=localhost"], "no port"),
        (&["--upstream=localhost:1", "--dns=nowhere"], "--dns"),
        (&["--upstream=localhost:1", "--upstream-timeout=0"], "--upstream-timeout"),
        (&["--upstream=localhost:1", "--upstream-ca=missing.pem"], "missing.pem"),
        (&["--upstream=http://localhost:1/api"], "no scheme or path"),
    ];
    for (flags, cause) in cases {
        let finished = run(example("http_proxy").arg("127.0.0.1:0").args(flags));
        assert!(finished.stderr.lines().next().unwrap().contains(cause), "{}", finished.stderr);
        assert!(matches!(finished.code, Some(1 | 2)));
    }
}
