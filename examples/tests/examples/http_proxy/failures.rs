//! Upstreams that fail, and the proxy's own end.

use std::process::Stdio;

use nioxide_test_support::{Backend, eventually};
use rustix::process::{Pid, Signal, kill_process};

use super::{GET, OK, Origin, Peer, Scene, proxy};
use crate::support::{Server, example};

const POST: &str = "POST / HTTP/1.1\r\nHost: site\r\nContent-Length: 4\r\n\r\nbody";

#[test]
fn an_upstream_that_is_down_is_skipped_until_it_is_back() {
    let (first, second) = (Origin::down(), Origin::up());
    let proxy = proxy(Backend::Nio, &[&first, &second], &[]);
    let mut client = Peer::of(&proxy);
    // Nothing was sent to the first, so even a POST goes on.
    client.send(POST);
    let mut steady = second.accept();
    steady.head();
    steady.expect("body");
    steady.send(OK);
    client.expect_ok();

    first.listen();
    steady.socket().set_nonblocking(true).unwrap();
    client.send(GET);
    eventually(|| {
        if steady.socket().peek(&mut [0]).is_ok() {
            steady.answer(OK);
            client.expect_ok();
            client.send(GET);
        }
        first.try_accept().map(|mut it| it.answer(OK)).is_some()
    });
    client.expect_ok();
}

#[test]
fn with_all_upstreams_down_it_answers_502_and_the_first_to_return_serves_at_once() {
    let origins = [(); 3].map(|()| Origin::down());
    let proxy = proxy(Backend::Nio, &origins.each_ref(), &[]);
    let mut client = Peer::of(&proxy);
    for request in [GET, POST, GET] {
        assert_eq!(client.send(request).response(), (502, "502 Bad Gateway\n".into()));
    }
    origins[2].listen();
    client.send(GET);
    origins[2].accept().answer(OK);
    client.expect_ok();
}

#[test]
fn a_get_is_repeated_when_a_reused_connection_closes_under_it() {
    Scene::on_each_backend(|Scene { proxy: _proxy, origin, mut client, mut upstream }| {
        client.send("GET /again HTTP/1.1\r\nHost: site\r\n\r\n");
        let head = upstream.head();
        drop(upstream);
        let mut upstream = origin.accept();
        assert_eq!(upstream.head(), head);
        upstream.send(OK);
        client.expect_ok();
    });
}

#[test]
fn what_may_have_had_an_effect_is_never_repeated() {
    let bodiless = "POST / HTTP/1.1\r\nHost: site\r\n\r\n";
    for (request, reply) in [(POST, ""), (bodiless, ""), (GET, "HTTP/1.1 2"), (GET, "nonsense\r\n")]
    {
        Scene::on_each_backend(|mut scene| {
            scene.client.send(request);
            scene.upstream.answer(reply);
            _ = scene.upstream.socket().shutdown(std::net::Shutdown::Both);
            assert_eq!(scene.client.response().0, 502);
            assert!(scene.origin.try_accept().is_none());
            scene.reconnect();
        });
    }
}

#[test]
fn a_get_that_ends_every_connection_is_tried_once_on_each_upstream() {
    let origins = [(); 2].map(|()| Origin::up());
    let proxy = proxy(Backend::Nio, &origins.each_ref(), &[]);
    let mut client = Peer::of(&proxy);
    client.send(GET);
    for origin in &origins {
        origin.accept().head();
    }
    assert_eq!(client.response().0, 502);
    assert!(origins.iter().all(|it| it.try_accept().is_none()));
}

#[test]
fn what_an_upstream_sends_unasked_reaches_no_client() {
    const STRAY: &str = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray";
    Scene::on_each_backend(|mut scene| {
        scene.upstream.send(STRAY);
        scene.upstream.expect_reset();
        scene.reconnect();

        // The next request is at hand in the very read that has the stray response.
        for extra in [STRAY, "HTTP/1.1 200 OK\r\nX-Stray: "] {
            scene.client.send(&GET.repeat(2));
            scene.upstream.answer(&format!("{OK}{extra}"));
            scene.upstream = scene.origin.accept();
            scene.upstream.answer(OK);
            scene.client.expect_ok();
            scene.client.expect_ok();
        }
    });
}

#[test]
fn a_silent_upstream_gives_a_504_and_is_not_asked_again() {
    let origin = Origin::up();
    let proxy = proxy(Backend::Nio, &[&origin], &["--upstream-timeout=0.3"]);
    let mut client = Peer::of(&proxy);
    assert_eq!(client.send(GET).response(), (504, "504 Gateway Timeout\n".into()));
    // Unless the machine was so busy that the connect timed out.
    drop(origin.try_accept());
    assert!(origin.try_accept().is_none());
}

#[test]
fn an_upstream_that_neither_invites_a_body_nor_answers_gives_a_504() {
    let origin = Origin::up();
    let proxy = proxy(Backend::Nio, &[&origin], &["--upstream-timeout=0.3"]);
    let ask = "PUT / HTTP/1.1\r\nHost: site\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n";
    assert_eq!(Peer::of(&proxy).send(ask).response().0, 504);
}

#[test]
fn an_upstream_that_drops_a_request_is_down_though_that_is_not_repeated() {
    let origin = Origin::up();
    let flags = ["127.0.0.1:0", "--upstream", &origin.address()];
    let mut command = example("http_proxy");
    let mut proxy =
        Server::spawn(command.args(flags).env("RUST_LOG", "warn").stderr(Stdio::piped()));
    let mut client = Peer::of(&proxy);
    client.send(POST);
    origin.accept().head();
    assert_eq!(client.response().0, 502);
    let log = proxy.process.0.stderr.take().unwrap();
    drop(proxy);
    assert!(std::io::read_to_string(log).unwrap().contains("a server is down"));
}

#[test]
fn a_drain_lets_a_request_in_flight_finish() {
    Scene::on_each_backend(|mut scene| {
        let mut idle = Peer::of(&scene.proxy);
        idle.send(GET);
        scene.upstream.answer(OK);
        idle.expect_ok();
        scene.client.send(GET);
        scene.upstream.head();

        kill_process(Pid::from_child(&scene.proxy.process.0), Signal::TERM).unwrap();
        assert_eq!(idle.expect_end(), "");
        scene.upstream.send(OK);
        assert!(scene.client.head().contains(&"connection: close".into()));
        assert_eq!(scene.client.expect_end(), "ok");
        assert_eq!(scene.upstream.expect_end(), "");
        drop((idle, scene.client, scene.upstream));
        eventually(|| scene.proxy.process.0.try_wait().unwrap().is_some_and(|it| it.success()));
    });
}
