use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use nioxide_event_loop::{EventLoop, IoEventLoopGroup};

use crate::support::*;

on_each_backend! {
    a_client_that_is_still_uploading_gets_the_reply,
    a_suspended_registration_lingers_too,
    lingering_ends_at_its_deadline,
    past_the_cap_the_oldest_is_closed,
    a_cap_of_zero_turns_lingering_off,
}

/// A client whose peer has replied and closed with `linger`.
pub(crate) fn lingering_client(test: &TestLoop<impl EventLoop>, linger: Duration) -> TcpStream {
    let (client, server) = connected_pair();
    assert_eq!(server.send(b"reply").unwrap(), 5);
    let probe = test.probe(server, 0);
    test.close(&probe, Some(linger));
    assert!(probe.is_gone());
    client
}

/// More than the sockets' buffers hold, so it completes only if the peer discards it.
pub(crate) fn upload(mut client: &TcpStream) {
    let megabyte = vec![0; 1024 * 1024];
    for _ in 0..16 {
        client.write_all(&megabyte).unwrap();
    }
}

fn await_reset(mut client: &TcpStream) {
    eventually(|| client.write_all(b"anyone?").is_err());
}

fn a_client_that_is_still_uploading_gets_the_reply(on: Backend) {
    let test = TestLoop::on(on);
    let client = lingering_client(&test, FOREVER);
    assert_eq!(test.event_loop.registered_channels(), 0);
    upload(&client);
    assert_eq!(read_to_end(&client), b"reply");
}

fn a_suspended_registration_lingers_too(on: Backend) {
    let test = TestLoop::on(on);
    let (client, server) = connected_pair();
    let probe = test.probe(server, 0);
    test.set_suspended(&probe, true);
    test.close(&probe, Some(FOREVER));
    upload(&client);
}

fn lingering_ends_at_its_deadline(on: Backend) {
    let test = TestLoop::on(on);
    await_reset(&lingering_client(&test, Duration::from_millis(20)));
}

#[test]
fn lingering_ends_when_the_peer_closes_and_leaves_no_timer() {
    let (test, selectors) = TestLoop::observed();
    let sleeps_for_good =
        || selectors.is_asleep() && selectors.record().selects.last() == Some(&None);
    let client = lingering_client(&test, FOREVER);
    eventually(|| selectors.is_asleep() && !sleeps_for_good());
    assert_eq!(read_to_end(&client), b"reply");
    drop(client);
    eventually(sleeps_for_good);
}

fn past_the_cap_the_oldest_is_closed(on: Backend) {
    let test = TestLoop::built_by(IoEventLoopGroup::builder(on).max_lingering(2));
    let [oldest, middle, newest] = [(); 3].map(|()| lingering_client(&test, FOREVER));
    await_reset(&oldest);
    upload(&middle);
    upload(&newest);
}

fn a_cap_of_zero_turns_lingering_off(on: Backend) {
    let test = TestLoop::built_by(IoEventLoopGroup::builder(on).max_lingering(0));
    await_reset(&lingering_client(&test, FOREVER));
}
