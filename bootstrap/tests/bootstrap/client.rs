use std::net::TcpListener;
use std::rc::Rc;
use std::sync::mpsc::channel;
use std::sync::{Arc, Barrier};

use nioxide_bootstrap::channel::EventLoopHandle;

use super::*;

const ROLE: AttributeKey<&str> = AttributeKey::new("role");

fn plain(pipeline: Pipeline) -> Pipeline {
    pipeline
}

/// The error of a connect, whose channel must have closed.
#[track_caller]
fn connect_error(connecting: Connecting<Bytes>) -> Error {
    let channel = connecting.channel().clone();
    let error = failed(connecting.detach());
    done(channel.closed());
    error
}

#[test]
fn each_connect_makes_a_new_channel_that_is_set_up_before_its_initializer() {
    let group = group(2);
    let server = echo_server(&group);
    let (report, replies) = channel();
    let bootstrap = Bootstrap::new(&group)
        .attr(ROLE, "client")
        .option(ChannelOption::MaxReadsPerBurst(3))
        .handler(move |pipeline| {
            assert_eq!(pipeline.channel().attr(ROLE), Some("client"));
            assert_eq!(pipeline.channel().config().options(), [ChannelOption::MaxReadsPerBurst(3)]);
            let report = report.clone();
            pipeline.on_read(move |ctx, bytes| {
                report.send((ctx.channel().clone(), bytes)).map_err(Error::other)
            })
        });
    for (bootstrap, text) in [(bootstrap.clone(), "1"), (bootstrap, "2")] {
        let writer = bootstrap.connect(address(&server)).wait_timeout(PATIENCE).unwrap();
        assert_eq!(writer.channel().peer_addr(), server.local_addr());
        writer.write_and_flush(text).unwrap();
        assert_eq!(next(&replies), (writer.channel().clone(), Bytes::from(text)));
    }
}

#[test]
fn a_one_off_initializer_owns_its_values_and_builds_handlers_that_are_not_send() {
    let group = group(1);
    let server = echo_server(&group);
    let (reply, replied) = promise();
    let connecting = Bootstrap::new(&group).connect_with(address(&server), |pipeline| {
        let reply = Rc::new(reply);
        pipeline.on_read(move |_, bytes| Ok(reply.complete(Ok(bytes))?))
    });
    done(group.spawn(async { connecting.await?.write_and_flush("!").map_err(Error::from) }))
        .unwrap();
    assert_eq!(done(replied), "!");
}

#[test]
fn a_request_may_be_flushed_before_the_name_has_resolved() {
    let group = group(1);
    let stream = std::net::TcpListener::bind(ANY_PORT).unwrap();
    let datagram = std::net::UdpSocket::bind(ANY_PORT).unwrap();
    datagram.set_read_timeout(Some(PATIENCE)).unwrap();
    let answered_later = || {
        let (answer, found) = promise();
        (answer, move |_: &str, _| found.clone())
    };
    let ((tcp_answer, tcp_names), (udp_answer, udp_names)) = (answered_later(), answered_later());
    let tcp = Bootstrap::new(&group).resolver(tcp_names).connect_with("later.test:1", plain);
    let udp = DatagramBootstrap::new(&group).resolver(udp_names).handler(|pipeline| pipeline);
    let udp = udp.connect("later.test:1");
    tcp.writer().write_and_flush("ping").unwrap();
    udp.writer().write_and_flush("ping").unwrap();
    done(group.submit(|| ()));

    tcp_answer.complete(Ok(vec![stream.local_addr().unwrap().into()])).unwrap();
    udp_answer.complete(Ok(vec![datagram.local_addr().unwrap().into()])).unwrap();
    tcp.wait_timeout(PATIENCE).unwrap();
    let (mut peer, mut heard) = (stream.accept().unwrap().0, [[0; 4]; 2]);
    peer.set_read_timeout(Some(PATIENCE)).unwrap();
    peer.read_exact(&mut heard[0]).unwrap();
    datagram.recv(&mut heard[1]).unwrap();
    assert_eq!(heard, [*b"ping"; 2]);
}

#[test]
fn a_client_is_registered_before_it_connects_and_closed_if_that_fails() {
    let group = group(1);
    let (steps, seen) = channel();
    let bootstrap = Bootstrap::new(&group).handler(move |p| p.duplex(Steps::new(&steps)));
    let _writer = bootstrap.connect(address(&echo_server(&group))).wait_timeout(PATIENCE).unwrap();
    assert_eq!([(); 3].map(|()| next(&seen)), ["registered", "connect", "active"]);

    let (_socket, refusing) = refusing();
    let error = connect_error(bootstrap.connect(refusing));
    assert_names(&error, ErrorKind::Io, &[&refusing.to_string(), "refused"]);
    assert_eq!([(); 3].map(|()| next(&seen)), ["registered", "connect", "removed"]);
}

#[test]
fn every_failure_before_the_connect_comes_through_its_future() {
    let group = group(1);
    let server = address(&echo_server(&group));
    let bootstrap = Bootstrap::new(&group).handler(plain);

    let error = connect_error(bootstrap.connect("no port"));
    assert_names(&error, ErrorKind::InvalidInput, &["\"no port\""]);
    let error = connect_error(bootstrap.clone().connect_timeout(Duration::ZERO).connect(server));
    assert_names(&error, ErrorKind::InvalidInput, &["ConnectTimeout(Some(0ns))"]);
    let error =
        connect_error(bootstrap.clone().option(ChannelOption::Ipv6Only(true)).connect(server));
    assert_names(&error, ErrorKind::Io, &["Ipv6Only(true)"]);
    let error = connect_error(bootstrap.clone().connect_from(server).connect(server));
    assert_names(&error, ErrorKind::Io, &["bind", &server.to_string()]);
    let failing = |_| Err::<Pipeline, _>(Error::other("no certificate"));
    let error = connect_error(bootstrap.connect_with(server, failing));
    assert_names(&error, ErrorKind::Other, &["no certificate"]);

    done(group.shutdown_gracefully());
    assert_names(&connect_error(bootstrap.connect(server)), ErrorKind::Shutdown, &["shut down"]);
}

#[test]
fn a_client_connects_from_the_address_it_was_given() {
    let group = group(1);
    let peer = TcpListener::bind(ANY_PORT).unwrap();
    let bootstrap = Bootstrap::new(&group).connect_from(SocketAddr::from(([127, 0, 0, 9], 0)));
    let connecting = bootstrap.connect_with(peer.local_addr().unwrap(), plain);
    let local = address_of(connecting.wait_timeout(PATIENCE).unwrap().channel());
    assert_eq!(local.ip().to_string(), "127.0.0.9");
    assert_eq!(peer.accept().unwrap().1, local);
}

#[test]
fn a_peer_that_does_not_answer_times_out() {
    let group = group(1);
    let (_listener, silent) = silent();
    let bootstrap = Bootstrap::new(&group).connect_timeout(Duration::from_millis(50));
    let error = connect_error(bootstrap.connect_with(silent, plain));
    assert_names(&error, ErrorKind::TimedOut, &[&silent.to_string(), "50ms"]);
}

#[test]
fn a_timeout_of_zero_is_refused_with_advice_that_works() {
    let group = group(1);
    let server = address(&echo_server(&group));
    let bootstrap = Bootstrap::new(&group).handler(plain);
    let refused = bootstrap.clone().connect_timeout(Duration::ZERO).connect(server);
    assert_names(&connect_error(refused), ErrorKind::InvalidInput, &["None"]);
    bootstrap.connect_timeout(None).connect(server).wait_timeout(PATIENCE).unwrap();
}

#[test]
fn a_lookup_that_hangs_blocks_no_loop_and_counts_against_the_timeout() {
    let group = group(1);
    let server = echo_server(&group);
    let (asked, question) = channel();
    let answer = Arc::new(Barrier::new(2));
    let (late, found) = (Arc::clone(&answer), address(&server));
    let resolver = BlockingResolver::new(move |host, port| {
        asked.send((host.to_owned(), port, EventLoopHandle::current())).unwrap();
        late.wait();
        Ok(vec![found])
    });
    let bootstrap = Bootstrap::new(&group).resolver(resolver).handler(plain);
    let patient = bootstrap.connect("Slow.Test:81");
    assert_eq!(next(&question), ("slow.test".into(), 81, None));
    assert_echoes(&dial(&server));

    let hasty = bootstrap.connect_timeout(Duration::from_millis(20)).connect("slow.test:81");
    assert_names(&connect_error(hasty), ErrorKind::TimedOut, &["slow.test:81"]);
    answer.wait();
    assert_eq!(patient.wait_timeout(PATIENCE).unwrap().channel().peer_addr(), server.local_addr());
}

#[test]
fn a_name_that_does_not_resolve_is_named() {
    let group = group(1);
    let bootstrap = Bootstrap::new(&group).handler(plain);
    let error =
        connect_error(bootstrap.clone().resolver(resolving_nothing()).connect("gone.test:1"));
    assert_names(&error, ErrorKind::Resolve, &["gone.test", "no such host"]);
    let error = connect_error(bootstrap.resolver(resolving_to(&[])).connect(("gone.test", 1)));
    assert_names(&error, ErrorKind::Resolve, &["gone.test:1", "no address"]);
}

#[test]
fn a_handlers_connect_uses_the_resolver_of_its_bootstrap_and_passes_it_on() {
    fn dial_on<H: InboundHandler>(ctx: &mut Context<H>, hops: u8, peers: Sender<Option<Address>>) {
        let name: Endpoint = "upstream.test:1".parse().unwrap();
        let hop = move |pipeline: Pipeline| pipeline.inbound(Hop { hops, peers });
        ctx.connect(name, hop).detach();
    }

    struct Hop {
        hops: u8,
        peers: Sender<Option<Address>>,
    }

    impl InboundHandler for Hop {
        type In = Bytes;
        type Next = Infallible;
        type Out = Bytes;

        fn channel_active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
            match self.hops.checked_sub(1) {
                Some(hops) => dial_on(ctx, hops, self.peers.clone()),
                None => self.peers.send(ctx.channel().peer_addr()).unwrap(),
            }
            Ok(())
        }

        fn channel_read(&mut self, _: &mut Context<Self>, _: Bytes) -> Result<()> {
            Ok(())
        }
    }

    let (group, (peers, reached)) = (group(1), channel());
    let upstream = echo_server(&group);
    let hops = move |pipeline: Pipeline| pipeline.inbound(Hop { hops: 2, peers: peers.clone() });
    let names = || resolving_to(&[address(&upstream)]);

    let server = ServerBootstrap::with_group(&group).resolver(names()).child_handler(hops.clone());
    let _client = dial(&done(server.bind(ANY_PORT)));
    assert_eq!(next(&reached), upstream.local_addr());

    Bootstrap::new(&group).resolver(names()).connect_with(address(&upstream), hops).detach();
    assert_eq!(next(&reached), upstream.local_addr());
}

#[test]
fn a_numeric_address_is_not_looked_up() {
    let group = group(1);
    let server = address(&echo_server(&group)).to_string();
    let bootstrap = Bootstrap::new(&group).resolver(resolving_nothing());
    assert!(bootstrap.connect_with(&server, plain).wait_timeout(PATIENCE).is_ok());
}

#[test]
fn every_address_of_a_name_is_tried() {
    let group = group(1);
    let server = echo_server(&group);
    let ((_socket, refusing), (_listener, silent)) = (refusing(), silent());
    let bootstrap = Bootstrap::new(&group)
        .option(ChannelOption::ConnectAttemptDelay(Duration::from_millis(10)))
        .resolver(resolving_to(&[refusing, silent, address(&server)]));
    let writer = bootstrap.connect_with("many.test:1", plain).wait_timeout(PATIENCE).unwrap();
    assert_eq!(writer.channel().peer_addr(), server.local_addr());
}

#[test]
fn dropping_the_future_cancels_the_lookup_and_closes_the_channel() {
    let group = group(1);
    let (asked, lookups) = channel();
    let resolver = move |_: &str, _| {
        let (lookup, answer) = promise();
        asked.send(lookup).unwrap();
        answer
    };
    let connecting = Bootstrap::new(&group).resolver(resolver).connect_with("slow.test:1", plain);
    let (channel, lookup) = (connecting.channel().clone(), next(&lookups));
    drop(connecting);
    done(channel.closed());
    assert!(lookup.is_cancelled());
}

#[test]
fn two_loops_connect_on_each_other_at_once() {
    let groups = [group(1), group(1)];
    let server = address(&echo_server(&groups[0]));
    let together = Arc::new(Barrier::new(2));
    let connects = [(0, 1), (1, 0)].map(|(here, there)| {
        let (bootstrap, together) = (Bootstrap::new(&groups[there]), Arc::clone(&together));
        groups[here].submit(move || {
            together.wait();
            bootstrap.connect_with(server, plain)
        })
    });
    for connect in connects {
        assert!(done(connect).wait_timeout(PATIENCE).unwrap().channel().is_active());
    }
}
