//! Bodies: streamed, held back, and cut.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::thread;
use std::time::Duration;

use nioxide_test_support::pattern;

use super::{GET, OK, PATIENCE, Peer, Scene};

const UPLOAD: &str = "POST / HTTP/1.1\r\nHost: site\r\nTransfer-Encoding: chunked\r\n\r\n";
const DOWNLOAD: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";

#[test]
fn both_bodies_stream_at_once_and_end_in_their_trailers() {
    Scene::on_each_backend(|Scene { proxy: _proxy, mut client, mut upstream, .. }| {
        client.send(UPLOAD).send("2\r\nup\r\n");
        assert!(upstream.head().contains(&"transfer-encoding: chunked".into()));
        upstream.expect("2\r\nup\r\n");
        upstream.send(DOWNLOAD).send("4\r\ndown\r\n");
        client.head();
        client.expect("4\r\ndown\r\n");
        client.send("0\r\nSum: 1\r\nX-Forwarded-For: forged\r\n\r\n");
        upstream.expect("0\r\nsum: 1\r\n\r\n");
        upstream.send("0\r\nSum: 2\r\n\r\n");
        client.expect("0\r\nsum: 2\r\n\r\n");

        client.send(GET);
        upstream.answer("HTTP/1.0 200 OK\r\n\r\nto the end");
        drop(upstream);
        client.head();
        client.expect("a\r\nto the end\r\n0\r\n\r\n");
    });
}

/// Far more than the kernel's buffers and the proxy hold together.
const LARGE: usize = 64 << 20;

/// Sends until the proxy pushes back, and then expects all of it.
fn assert_pushes_back(mut from: &TcpStream, to: &mut Peer) {
    let (body, mut sent) = (pattern(LARGE), 0);
    from.set_write_timeout(Some(Duration::from_millis(300))).unwrap();
    loop {
        assert!(sent < LARGE, "the proxy never stopped reading");
        match from.write(&body[sent..]) {
            Ok(len) => sent += len,
            Err(error) if error.kind() == ErrorKind::WouldBlock => break,
            Err(error) => panic!("{error}"),
        }
    }
    from.set_write_timeout(Some(PATIENCE)).unwrap();
    let mut received = vec![0; LARGE];
    thread::scope(|scope| {
        scope.spawn(|| from.write_all(&body[sent..]).unwrap());
        to.0.read_exact(&mut received).unwrap();
    });
    assert!(received == body);
}

#[test]
fn a_side_that_does_not_read_holds_the_other_back() {
    Scene::on_each_backend(|Scene { proxy: _proxy, mut client, mut upstream, .. }| {
        client.send(&format!("PUT / HTTP/1.1\r\nHost: site\r\nContent-Length: {LARGE}\r\n\r\n"));
        upstream.head();
        assert_pushes_back(client.socket(), &mut upstream);
        upstream.send(&format!("HTTP/1.1 200 OK\r\nContent-Length: {LARGE}\r\n\r\n"));
        client.head();
        assert_pushes_back(upstream.socket(), &mut client);

        client.send(GET);
        upstream.answer(OK);
        client.expect_ok();
    });
}

#[test]
fn the_upstream_decides_whether_a_body_is_to_come() {
    const ASK: &str =
        "PUT / HTTP/1.1\r\nHost: site\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n";
    Scene::on_each_backend(|Scene { proxy: _proxy, mut client, mut upstream, .. }| {
        client.send(ASK);
        upstream.answer("HTTP/1.1 100 Continue\r\n\r\n");
        assert_eq!(client.head(), ["HTTP/1.1 100 Continue"]);
        client.send("body");
        upstream.expect("body");
        upstream.send(OK);
        client.expect_ok();

        client.send(ASK);
        upstream.answer("HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n");
        assert_eq!(client.response().0, 403);
        assert_eq!(upstream.expect_reset(), "");
    });
}

#[test]
fn after_an_early_response_the_rest_of_the_body_goes_nowhere() {
    Scene::on_each_backend(|mut scene| {
        scene.client.send(UPLOAD);
        scene.upstream.answer("HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n");
        assert_eq!(scene.client.response().0, 413);
        assert_eq!(scene.upstream.expect_reset(), "");
        scene.client.send("4\r\nrest\r\n0\r\n\r\n");
        scene.reconnect();
    });
}

#[test]
fn a_response_that_is_cut_ends_in_a_reset() {
    let sized = "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npart";
    let chunked = &*format!("{DOWNLOAD}4\r\npart\r\n");
    let malformed = &*format!("{chunked}not a chunk\r\n");
    Scene::on_each_backend(|Scene { proxy, origin, upstream, .. }| {
        let mut idle = Some(upstream);
        for request in [GET, "GET / HTTP/1.0\r\n\r\n"] {
            for response in [sized, chunked, malformed] {
                let mut client = Peer::of(&proxy);
                client.send(request);
                idle.take().unwrap_or_else(|| origin.accept()).answer(response);
                let received = client.expect_reset();
                assert!(received.trim_end().ends_with("part"), "{received:?}");
            }
        }
        assert!(origin.try_accept().is_none());
    });
}

#[test]
fn a_reset_is_not_the_end_of_a_response_that_has_no_length() {
    Scene::on_each_backend(|Scene { proxy: _proxy, mut client, mut upstream, .. }| {
        client.send(GET);
        upstream.answer("HTTP/1.0 200 OK\r\n\r\npart");
        client.head();
        client.expect("4\r\npart\r\n");
        socket2::SockRef::from(upstream.socket()).set_linger(Some(Duration::ZERO)).unwrap();
        drop(upstream);
        assert_eq!(client.expect_reset(), "");
    });
}

#[test]
fn a_request_that_is_cut_ends_in_a_reset() {
    for rest in ["", "not a chunk\r\n"] {
        Scene::on_each_backend(|Scene { proxy: _proxy, mut client, mut upstream, .. }| {
            client.send(UPLOAD).send("4\r\npart\r\n");
            upstream.head();
            upstream.expect("4\r\npart\r\n");
            client.send(rest).socket().shutdown(Shutdown::Write).unwrap();
            assert_eq!(upstream.expect_reset(), "");
        });
    }
}

#[test]
fn a_client_that_leaves_cancels_the_upstreams_work() {
    for begun in ["", DOWNLOAD] {
        Scene::on_each_backend(|Scene { proxy: _proxy, mut client, mut upstream, .. }| {
            client.send(GET);
            upstream.answer(begun);
            if !begun.is_empty() {
                client.head();
            }
            drop(client);
            assert_eq!(upstream.expect_reset(), "");
        });
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_client_that_leaves_with_requests_in_line_is_let_go() {
    use std::{collections::HashSet, fs, io::BufRead};

    Scene::on_each_backend(|Scene { proxy, mut upstream, client: _client, .. }| {
        let files = || -> HashSet<_> {
            let links = fs::read_dir(format!("/proc/{}/fd", proxy.process.0.id())).unwrap();
            links.filter_map(|it| fs::read_link(it.unwrap().path()).ok()).collect()
        };
        let (before, mut leaver) = (files(), Peer::of(&proxy));
        leaver.send(&GET.repeat(8));
        upstream.head();
        let its_socket = &files() - &before;
        assert_eq!(its_socket.len(), 1);
        socket2::SockRef::from(leaver.socket()).set_linger(Some(Duration::ZERO)).unwrap();
        drop(leaver);
        thread::spawn(move || {
            upstream.send(OK);
            while upstream.0.fill_buf().is_ok_and(|it| !it.is_empty()) {
                upstream.answer(OK);
            }
        });
        nioxide_test_support::eventually(|| files().is_disjoint(&its_socket));
    });
}

#[test]
fn a_client_that_leaves_stops_an_endless_download() {
    Scene::on_each_backend(|Scene { proxy: _proxy, mut client, mut upstream, .. }| {
        client.send(GET);
        upstream.answer("HTTP/1.0 200 OK\r\n\r\n");
        client.head();
        drop(client);
        let error = io::copy(&mut io::repeat(0), &mut upstream.socket()).unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe));
    });
}
