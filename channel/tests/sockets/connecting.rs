//! Connecting: its events, its failures, its deadline, and giving it up.

use std::cell::RefCell;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;

use nioxide_channel::{Resolver, join_addresses};

use crate::support::*;

/// A name whose lookup ends when the test says so.
fn answered_later() -> (executor::Promise<Vec<Address>>, Remote) {
    let (answer, found) = executor::promise();
    (answer, Remote::named("later.test", move || found.clone()))
}

/// A resolver whose two parts end when the test says so.
struct TwoParts([PromiseFuture<Vec<Address>>; 2]);

impl Resolver for TwoParts {
    fn resolve(&self, host: &str, port: u16) -> PromiseFuture<Vec<Address>> {
        join_addresses(self.resolve_in_parts(host, port))
    }

    fn resolve_in_parts(&self, _: &str, _: u16) -> Vec<PromiseFuture<Vec<Address>>> {
        self.0.to_vec()
    }
}

fn answered_in_parts() -> ([executor::Promise<Vec<Address>>; 2], Remote) {
    let ((preferred, first), (other, second)) = (executor::promise(), executor::promise());
    ([preferred, other], Remote::host("parts.test", 1, Arc::new(TwoParts([first, second]))))
}

/// A client that is connecting to a server that never answers.
struct Pending {
    server: Server,
    channel: Channel,
    events: Events,
    connected: ChannelFuture,
    local: Address,
}

impl Pending {
    fn new(fx: &Fixture, options: &[ChannelOption]) -> Self {
        let (channel, events) = fx.client(options, ignore);
        done(channel.bind(fx.free_address()));
        let (server, local) = (Server::silent(&fx.free_address()), channel.local_addr().unwrap());
        let connected = channel.connect(server.address());
        fx.settle();
        Self { server, channel, events, connected, local }
    }

    /// Expects the connect to fail, and to leave nothing behind.
    #[track_caller]
    fn expect_failure(&self) -> Error {
        let error = failed(self.connected.clone());
        done(self.channel.closed());
        self.events.expect(&[Unregistered, Removed]);
        assert_freed(&self.local);
        error
    }
}

on_every_transport!(
    fn a_client_sees_its_start_in_order(fx: &Fixture) {
        let (server, (probe, events)) = (fx.server(), TailProbe::new(ignore));
        let operations = Operations(events.record());
        let channel = fx.stream().handler(|it| it.outbound(operations).inbound(probe));
        let held = hold(&fx.event_loop);
        fx.event_loop.register(&channel);
        events.record().note_end(&channel.connect(server.address()), "connected");
        assert_eq!((channel.local_addr(), channel.peer_addr()), (None, None));
        drop(held);

        events.expect(&[Added, Registered, Note("connect"), Note("connected"), Active]);
        let peer = server.accept();
        assert_eq!(channel.local_addr(), Some(peer.peer_addr()));
        assert_eq!(channel.peer_addr(), Some(server.address()));
        assert_eq!(channel.parent(), None);
    }

    fn active_still_comes_when_a_listener_of_the_connect_closes(fx: &Fixture) {
        let (server, (channel, events)) = (fx.server(), fx.client(&[], ignore));
        let remote = server.address();
        fx.run(move || channel.connect(remote).add_listener(move |_| _ = channel.close()));
        events.expect(&[Active]);
        events.expect_end(Why::Local);
        server.accept().expect_eof();
    }

    fn a_refusal_names_the_address_and_closes_without_other_events(fx: &Fixture) {
        let refusing = Server::bound(&fx.free_address());
        let (channel, events) = fx.client(&[], ignore);
        let error = failed(channel.connect(refusing.address()));
        assert_names(&error, ErrorKind::Io, &["cannot connect", &refusing.address().to_string()]);
        assert_eq!(io_kind(&error), io::ErrorKind::ConnectionRefused);
        events.expect(&[Unregistered, Removed]);
        assert_eq!(close_error(&channel).to_string(), error.to_string());
    }

    fn the_failure_of_a_connect_without_a_promise_goes_to_the_pipeline(fx: &Fixture) {
        let refusing = Server::bound(&fx.free_address());
        let remote = Remote::from(refusing.address());
        let connect = once_on(Registered, |ctx| {
            ctx.forward_connect(remote, ChannelPromise::void());
            Ok(())
        });
        fx.client(&[], connect).1.expect(&[Caught(ErrorKind::Io), Unregistered, Removed]);
    }

    fn a_second_connect_fails_and_spares_the_connection(fx: &Fixture) {
        let (it, other) = (fx.connected(&[], echo), fx.server());
        let error = failed(it.channel.connect(other.address()));
        assert_names(&error, ErrorKind::InvalidState, &["connected already"]);
        assert_eq!(failed(it.channel.bind(fx.free_address())).kind(), ErrorKind::InvalidState);
        it.peer.assert_echoes();
    }

    fn the_deadline_ends_with_the_connect(fx: &Fixture) {
        let it = fx.connected(&[ConnectTimeout(Some(Duration::from_secs(1)))], echo);
        fx.advance(Duration::from_secs(3600));
        it.peer.assert_echoes();
    }

    fn a_lookup_that_answers_after_the_deadline_is_ignored(fx: &Fixture) {
        let (server, (channel, events)) = (fx.server(), fx.client(&[], ignore));
        let (answer, lookup) = executor::promise();
        answer.set_uncancellable();
        let connected = channel.connect(Remote::named("slow.test", move || lookup.clone()));
        fx.advance(Duration::from_secs(30));
        assert_names(&failed(connected), ErrorKind::TimedOut, &["slow.test"]);
        events.expect(&[Unregistered, Removed]);

        assert!(answer.try_complete(Ok(vec![server.address()])));
        fx.assert_quiet(&events);
        let next = Peer::dial(&server.address());
        next.send("first");
        server.accept().expect("first");
    }

    fn a_read_requested_before_the_connect_is_remembered(fx: &Fixture) {
        let (server, (channel, events)) = (fx.server(), fx.client(&[AutoRead(false)], ignore));
        channel.read();
        done(channel.connect(server.address()));
        server.accept().send("x");
        events.expect(&[Active, read("x")]);
    }

    fn writes_may_precede_the_connect_but_a_flush_may_not(fx: &Fixture) {
        let (server, (channel, _events)) = (fx.server(), fx.client(&[], ignore));
        let writer = channel.writer::<Bytes>();
        let too_early = writer.write_tracked("lost").unwrap();
        writer.flush();
        assert_eq!(failed(too_early).kind(), ErrorKind::NotConnected);
        assert_eq!(channel.pending_bytes(), 0);

        writer.write("kept").unwrap();
        done(channel.connect(server.address()));
        channel.close();
        server.accept().expect_last("kept");
    }

    fn a_flush_during_the_connect_waits_for_it(fx: &Fixture) {
        let (server, (channel, _events)) = (fx.server(), fx.client(&[], ignore));
        let (answer, remote) = answered_later();
        let (connected, writer) = (channel.connect(remote), channel.writer::<Bytes>());
        writer.write_and_flush("early").unwrap();
        let sent = writer.write_tracked(pattern(LARGE)).unwrap();
        writer.flush();
        fx.settle();
        assert!(!connected.is_done() && !sent.is_done() && !channel.is_writable());

        answer.complete(Ok(vec![server.address()])).unwrap();
        let peer = server.accept();
        peer.expect([b"early", &*pattern(LARGE)].concat());
        [connected, sent, channel.writable()].into_iter().for_each(done);
    }

    fn a_file_that_is_flushed_during_the_connect_waits_for_it(fx: &Fixture) {
        let (server, (channel, _events)) = (fx.server(), fx.client(&[], ignore));
        let ((answer, remote), path) = (answered_later(), fx.files.unused_path());
        std::fs::write(&path, "a file").unwrap();
        let (_connected, writer) = (channel.connect(remote), channel.writer::<Bytes>());
        let sent = writer.write_file(std::fs::File::open(path).unwrap(), ..).unwrap();
        writer.write_and_flush("!").unwrap();
        fx.settle();

        answer.complete(Ok(vec![server.address()])).unwrap();
        server.accept().expect("a file!");
        done(sent);
    }

    fn a_flush_during_the_connect_fails_with_it(fx: &Fixture) {
        let ((channel, _events), (answer, remote)) = (fx.client(&[], ignore), answered_later());
        let (connected, writer) = (channel.connect(remote), channel.writer::<Bytes>());
        let sent = writer.write_tracked("early").unwrap();
        writer.flush();
        fx.settle();

        answer.complete(Err(Error::new(ErrorKind::Resolve, "no such host"))).unwrap();
        for future in [connected, sent] {
            assert_names(&failed(future), ErrorKind::Resolve, &["no such host"]);
        }
        assert_eq!(channel.pending_bytes(), 0);
    }

    fn a_handler_connects_on_its_own_loop_and_shares_state_without_locks(fx: &Fixture) {
        let (server, it) = (fx.server(), fx.accepted(&[], ignore));
        let remote = server.address();
        let connecting = it.in_handler(|ctx| {
            let back = Rc::new(RefCell::new(ctx.writer()));
            ctx.connect(remote, |pipeline| {
                pipeline.on_read(move |_, bytes| Ok(back.borrow().write_and_flush(bytes)?))
            })
        });
        let upstream = connecting.wait_timeout(PATIENCE).unwrap();
        assert_eq!(upstream.channel().event_loop(), it.channel.event_loop());

        upstream.write_and_flush("question").unwrap();
        let far = server.accept();
        far.expect("question");
        far.send("answer");
        it.peer.expect("answer");
    }

    fn a_handler_learns_why_its_connect_failed(fx: &Fixture) {
        let (refusing, it) = (Server::bound(&fx.free_address()), fx.accepted(&[], echo));
        let remote = refusing.address();
        let [refused, unbuilt] = it.in_handler(move |ctx| {
            let fail = |_| Err::<Pipeline, _>(Error::other("no certificate"));
            [ctx.connect(remote.clone(), |pipeline| pipeline), ctx.connect(remote, fail)]
        });
        assert_eq!(io_kind(&failed(refused.detach())), io::ErrorKind::ConnectionRefused);
        assert_names(&failed(unbuilt.detach()), ErrorKind::Other, &["no certificate"]);
        it.peer.assert_echoes();
    }

    fn dropping_a_connect_that_has_not_yielded_closes_its_connection(fx: &Fixture) {
        let (server, (channel, events)) = (fx.server(), fx.client(&[], ignore));
        let connecting = Connecting::<Bytes>::start(&channel, server.address());
        events.expect(&[Active]);
        drop(connecting);
        server.accept().expect_eof();
    }
);

on_tcp!(
    fn a_client_connects_from_the_address_that_it_bound(fx: &Fixture) {
        let (server, (channel, _events)) = (fx.server(), fx.client(&[], ignore));
        done(channel.bind(fx.free_address()));
        let bound = channel.local_addr().unwrap();
        assert!(!channel.is_active());
        done(channel.connect(server.address()));
        assert_eq!(server.accept().peer_addr(), bound);
    }

    fn a_local_address_in_use_fails_the_connect(fx: &Fixture) {
        let (server, taken) = (fx.server(), fx.server());
        let channel = fx.stream().connect_from(taken.address()).handler(|pipeline| pipeline);
        fx.event_loop.register(&channel);
        let error = failed(channel.connect(server.address()));
        assert_names(&error, ErrorKind::Io, &["cannot bind", &taken.address().to_string()]);
        done(channel.closed());
    }

    fn a_connect_times_out_after_thirty_seconds(fx: &Fixture) {
        let it = Pending::new(fx, &[]);
        fx.advance(Duration::from_millis(29_999));
        assert!(!it.connected.is_done());
        fx.advance(Duration::from_millis(1));
        let address = it.server.address().to_string();
        assert_names(&it.expect_failure(), ErrorKind::TimedOut, &[&address, "30s"]);
    }

    fn the_timeout_can_be_changed_or_turned_off(fx: &Fixture) {
        let hasty = Pending::new(fx, &[ConnectTimeout(Some(Duration::from_millis(20)))]);
        let patient = [None, Some(Duration::MAX)].map(|it| Pending::new(fx, &[ConnectTimeout(it)]));
        fx.advance(Duration::from_millis(20));
        assert_names(&hasty.expect_failure(), ErrorKind::TimedOut, &["20ms"]);
        fx.advance(Duration::from_secs(1_000_000));
        assert!(patient.iter().all(|it| !it.connected.is_done()));
    }

    fn cancelling_a_connect_closes_the_channel_for_good(fx: &Fixture) {
        let it = Pending::new(fx, &[]);
        assert!(it.connected.cancel());
        assert_eq!(it.expect_failure().kind(), ErrorKind::Cancelled);
        fx.advance(Duration::from_secs(60));
        assert_eq!(it.channel.close_reason().map(Why::from), Some(Why::Aborted));
    }

    fn closing_fails_a_pending_connect_and_its_queued_writes(fx: &Fixture) {
        let it = Pending::new(fx, &[]);
        let written = it.channel.writer::<Bytes>().write_tracked("x").unwrap();
        done(it.channel.close());
        assert_eq!(it.expect_failure().kind(), ErrorKind::Closed);
        assert_eq!(failed(written).kind(), ErrorKind::Closed);
        assert_eq!(it.channel.close_reason().map(Why::from), Some(Why::Aborted));
    }

    fn a_shutdown_fails_a_pending_connect_without_waiting_for_it(fx: &Fixture) {
        let it = Pending::new(fx, &[]);
        done(fx.event_loop.shutdown_gracefully_with(Duration::ZERO, PATIENCE));
        assert_names(&it.expect_failure(), ErrorKind::Closed, &["shut down"]);
    }

    fn a_second_connect_fails_and_spares_the_pending_one(fx: &Fixture) {
        let it = Pending::new(fx, &[]);
        let error = failed(it.channel.connect(it.server.address()));
        assert_names(&error, ErrorKind::InvalidState, &["pending"]);
        assert!(it.channel.is_open() && !it.connected.is_done());
    }

    fn dropping_a_handlers_connect_cancels_it(fx: &Fixture) {
        let (silent, it) = (Server::silent(&fx.free_address()), fx.accepted(&[], ignore));
        let (remote, (probe, events)) = (silent.address(), TailProbe::new(ignore));
        it.in_handler(|ctx| drop(ctx.connect(remote, |pipeline| pipeline.inbound(probe))));
        events.expect(&[Added, Registered, Unregistered, Removed]);
    }

    fn a_handlers_connect_takes_its_own_options(fx: &Fixture) {
        let (silent, it) = (Server::silent(&fx.free_address()), fx.accepted(&[], ignore));
        let (remote, hasty) = (silent.address(), [ConnectTimeout(Some(Duration::from_secs(2)))]);
        let connected = it.in_handler(move |ctx| {
            ctx.connect_with_config(&config(&hasty), remote, |it| it).detach()
        });
        fx.advance(Duration::from_secs(2));
        assert_eq!(failed(connected).kind(), ErrorKind::TimedOut);
    }

    fn a_part_of_a_lookup_that_never_ends_delays_the_connect_by_50_ms(fx: &Fixture) {
        let (server, (channel, _events)) = (fx.server(), fx.client(&[], ignore));
        let ([preferred, other], remote) = answered_in_parts();
        other.try_complete(Ok(vec![server.address()]));
        let connected = channel.connect(remote);
        fx.settle();
        fx.advance(Duration::from_millis(49));
        fx.settle();
        assert!(!connected.is_done());

        fx.advance(Duration::from_millis(1));
        done(connected);
        assert!(preferred.is_cancelled());
    }

    fn a_preferred_part_that_comes_in_time_goes_first(fx: &Fixture) {
        let (best, second, (channel, _events)) = (fx.server(), fx.server(), fx.client(&[], ignore));
        let ([preferred, other], remote) = answered_in_parts();
        other.try_complete(Ok(vec![second.address()]));
        let connected = channel.connect(remote);
        fx.settle();
        preferred.try_complete(Ok(vec![best.address()]));
        done(connected);
        assert_eq!(channel.peer_addr(), Some(best.address()));
    }

    fn a_late_part_joins_the_race_after_the_attempt_delay(fx: &Fixture) {
        let (silent, server) = (Server::silent(&fx.free_address()), fx.server());
        for lateness in [100, 300].map(Duration::from_millis) {
            let ((channel, _events), ([preferred, other], remote)) =
                (fx.client(&[], ignore), answered_in_parts());
            preferred.try_complete(Ok(vec![silent.address()]));
            let connected = channel.connect(remote);
            fx.settle();
            fx.advance(lateness);
            other.try_complete(Ok(vec![server.address()]));
            fx.settle();
            if let Some(rest) = Duration::from_millis(250).checked_sub(lateness) {
                assert!(!connected.is_done());
                fx.advance(rest);
            }
            done(connected);
            assert_eq!(channel.peer_addr(), Some(server.address()));
        }
    }

    fn a_connect_fails_only_when_every_part_has_ended(fx: &Fixture) {
        let (channel, _events) = fx.client(&[], ignore);
        let ([preferred, other], remote) = answered_in_parts();
        let (all, connected) = (remote.addresses(), channel.connect(remote));
        preferred.try_complete(Err(Error::new(ErrorKind::Resolve, "no answer")));
        fx.settle();
        assert!(!connected.is_done() && !all.is_done());

        other.try_complete(Ok(Vec::new()));
        assert_names(&failed(connected), ErrorKind::Resolve, &["no answer"]);
        assert_names(&all.result().unwrap().unwrap_err(), ErrorKind::Resolve, &["no answer"]);
    }

    fn a_silent_address_is_overtaken_after_the_attempt_delay(fx: &Fixture) {
        let (silent, server) = (Server::silent(&fx.free_address()), fx.server());
        let (channel, _events) = fx.client(&[], ignore);
        let addresses = vec![silent.address(), server.address()];
        let look_up = move || PromiseFuture::ready(Ok(addresses.clone()));
        let connected = channel.connect(Remote::named("two.test", look_up));
        fx.settle();
        fx.advance(Duration::from_millis(249));
        fx.settle();
        assert!(!connected.is_done());

        fx.advance(Duration::from_millis(1));
        done(connected);
        assert_eq!(channel.peer_addr(), Some(server.address()));
    }

    #[cfg(target_os = "linux")]
    fn a_socket_that_connects_to_itself_has_failed_and_frees_the_port(fx: &Fixture) {
        // The kernel takes the unspecified address for the loopback one.
        for is_unspecified in [false, true] {
            let (channel, events) = fx.client(&[], ignore);
            done(channel.bind(fx.free_address()));
            let own = channel.local_addr().unwrap();
            let target = match own.as_ip().unwrap() {
                SocketAddr::V4(it) if is_unspecified => (Ipv4Addr::UNSPECIFIED, it.port()).into(),
                SocketAddr::V6(it) if is_unspecified => (Ipv6Addr::UNSPECIFIED, it.port()).into(),
                same => same,
            };
            let error = failed(channel.connect(target));
            assert_names(&error, ErrorKind::Io, &["itself"]);
            assert_eq!(io_kind(&error), io::ErrorKind::ConnectionRefused);
            events.expect(&[Unregistered, Removed]);
            assert_freed(&own);
        }
    }
);
