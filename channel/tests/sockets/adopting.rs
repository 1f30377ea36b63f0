//! Channels on sockets that the caller has opened.

use std::net::{TcpListener, TcpStream};

use socket2::{Domain, Socket, Type};

use crate::support::*;

fn assert_serves(fx: &Fixture, stream: ChannelBuilder, peer: Peer) {
    peer.send("early");
    let it = Connection::register(&fx.event_loop, (stream, peer), |pipeline| pipeline, echo);
    it.peer.expect("early");
    // A socket that was left blocking would hold the loop here.
    it.events.expect_bytes("early");
    let (bytes, written) = it.clog();
    fx.settle();
    it.peer.expect(bytes);
    done(written);
    done(it.channel.close());
    it.peer.expect_eof();
}

fn assert_accepts(fx: &Fixture, listener: ListenerBuilder, address: &Address) {
    let (early, (sender, children)) = (Peer::dial(address), mpsc::channel());
    let hand_over = move |child| _ = sender.send(child);
    let listener = listener.handler(|pipeline| pipeline.map(hand_over));
    done(fx.event_loop.register(&listener));
    assert!(listener.is_active());
    assert_eq!(listener.local_addr().as_ref(), Some(address));
    for peer in [early, Peer::dial(address)] {
        let pair = (receive(&children), peer);
        Connection::register(&fx.event_loop, pair, |it| it, echo).peer.assert_echoes();
    }
    assert_eq!(failed(listener.bind(fx.free_address())).kind(), ErrorKind::InvalidState);
    done(listener.close());
}

on_tcp!(
    fn an_adopted_tcp_stream_is_active_and_loses_nothing(fx: &Fixture) {
        let server = fx.server();
        let stream = ChannelBuilder::from(TcpStream::connect(server.address()).unwrap());
        assert_eq!(stream.peer_addr(), Some(server.address()));
        assert_serves(fx, stream.option(SendBufferSize(KERNEL_BUFFER)), server.accept());
    }

    fn an_adopted_tcp_listener_accepts_who_was_waiting(fx: &Fixture) {
        let listener = TcpListener::bind(fx.free_address()).unwrap();
        let address = listener.local_addr().unwrap().into();
        assert_accepts(fx, listener.into(), &address);
        assert_freed(&address);
    }

    fn a_stream_that_is_not_connected_fails_its_registration(fx: &Fixture) {
        let stream = TcpStream::from(Socket::new(Domain::IPV4, Type::STREAM, None).unwrap());
        let channel = ChannelBuilder::from(stream).handler(|pipeline| pipeline);
        let error = failed(fx.event_loop.register(&channel));
        assert_names(&error, ErrorKind::Io, &["cannot adopt"]);
        assert_eq!(io_kind(&error), io::ErrorKind::NotConnected);
    }
);

#[cfg(unix)]
on_unix!(
    fn an_adopted_unix_stream_is_active_and_loses_nothing(fx: &Fixture) {
        let server = fx.server();
        let stream = std::os::unix::net::UnixStream::connect(server.address().as_path().unwrap());
        assert_serves(fx, stream.unwrap().into(), server.accept());
    }

    fn an_adopted_unix_listener_accepts_and_keeps_its_file(fx: &Fixture) {
        let path = fx.files.unused_path();
        let listener = std::os::unix::net::UnixListener::bind(&path).unwrap();
        assert_accepts(fx, listener.into(), &Address::unix(&path).unwrap());
        assert!(path.exists());
    }
);
