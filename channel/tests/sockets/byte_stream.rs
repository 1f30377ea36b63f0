//! A channel as a byte stream, polled by the test's thread and by its own loop.

use std::future::poll_fn;
use std::io::IoSlice;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{self, Poll, Wake, Waker};

use futures_io::{AsyncRead, AsyncWrite};

use crate::support::*;

struct Signal(mpsc::Sender<()>);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        _ = self.0.send(());
    }
}

/// Polls again only when woken, so that a lost wake-up fails the test.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    let ((signal, woken), mut future) = (mpsc::channel(), pin!(future));
    let waker = Waker::from(Arc::new(Signal(signal)));
    loop {
        match future.as_mut().poll(&mut task::Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => receive(&woken),
        }
    }
}

/// Polls once, and drops the future.
fn attempt<T>(future: impl Future<Output = T>) -> Poll<T> {
    pin!(future).poll(&mut task::Context::from_waker(Waker::noop()))
}

async fn read_some(stream: &mut ByteStream, room: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; room];
    let len = poll_fn(|cx| Pin::new(&mut *stream).poll_read(cx, &mut bytes)).await?;
    bytes.truncate(len);
    Ok(bytes)
}

async fn read_to_end(stream: &mut ByteStream) -> (Vec<u8>, io::Result<()>) {
    let mut all = Vec::new();
    loop {
        match read_some(stream, 50_000).await {
            Ok(bytes) if !bytes.is_empty() => all.extend(bytes),
            end => return (all, end.map(drop)),
        }
    }
}

async fn write_some(stream: &mut ByteStream, bytes: &[u8]) -> io::Result<usize> {
    poll_fn(|cx| Pin::new(&mut *stream).poll_write(cx, bytes)).await
}

async fn write_all(stream: &mut ByteStream, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[write_some(stream, bytes).await?..];
    }
    Ok(())
}

async fn flush(stream: &mut ByteStream) -> io::Result<()> {
    poll_fn(|cx| Pin::new(&mut *stream).poll_flush(cx)).await
}

async fn close(stream: &mut ByteStream) -> io::Result<()> {
    poll_fn(|cx| Pin::new(&mut *stream).poll_close(cx)).await
}

async fn echo_all(mut stream: ByteStream) -> io::Result<()> {
    loop {
        match read_some(&mut stream, 50_000).await? {
            bytes if bytes.is_empty() => return Ok(()),
            bytes => write_all(&mut stream, &bytes).await?,
        }
    }
}

fn accepted(fx: &Fixture) -> (ByteStream, Channel, Peer) {
    let ((child, peer), (mut stream, handler)) = (fx.accept(), ByteStream::new());
    fx.event_loop.register(&child.handler(|pipeline| pipeline.inbound(handler)));
    let channel = block_on(stream.connected()).unwrap();
    (stream, channel, peer)
}

/// Writes until the stream takes no more, dropping each write that is pending.
fn clog(fx: &Fixture, stream: &mut ByteStream, bytes: &[u8]) -> usize {
    let (mut total, mut has_settled) = (0, false);
    loop {
        assert!(total < bytes.len() / 2, "the stream took {total} bytes that nobody reads");
        let written = attempt(write_some(stream, &bytes[total..]));
        has_settled = match written {
            Poll::Pending if has_settled => return total,
            Poll::Pending => {
                fx.settle();
                true
            }
            Poll::Ready(len) => {
                total += len.unwrap();
                false
            }
        };
    }
}

on_every_transport!(
    fn another_thread_echoes_every_byte(fx: &Fixture) {
        let (stream, _, peer) = accepted(fx);
        let echo = thread::spawn(|| block_on(echo_all(stream)));
        peer.assert_echoes_exactly(&pattern(LARGE));
        drop(peer);
        echo.join().unwrap().unwrap();
    }

    fn its_own_loop_echoes_every_byte(fx: &Fixture) {
        let (stream, _, peer) = accepted(fx);
        let echo = fx.event_loop.spawn(echo_all(stream));
        peer.assert_echoes_exactly(&pattern(LARGE));
        drop(peer);
        done(echo).unwrap();
    }

    fn unread_input_pushes_back_and_is_all_there_later(fx: &Fixture) {
        let ((mut stream, _, peer), bytes) = (accepted(fx), pattern(LARGE));
        assert!(attempt(read_some(&mut stream, 1)).is_pending());
        let sent = peer.send_until_blocked(fx, &bytes);
        assert!(sent < LARGE / 2, "the channel took {sent} bytes that nobody reads");

        peer.send_eof();
        let (received, end) = block_on(read_to_end(&mut stream));
        assert_same(&received, &bytes[..sent]);
        end.unwrap();
    }

    fn a_dropped_stream_sends_exactly_what_it_took(fx: &Fixture) {
        let ((mut stream, _, peer), bytes) = (accepted(fx), pattern(LARGE));
        let taken = clog(fx, &mut stream, &bytes);
        drop(stream);
        peer.expect_last(&bytes[..taken]);
    }

    fn a_flush_waits_for_the_kernel(fx: &Fixture) {
        let ((mut stream, channel, peer), bytes) = (accepted(fx), pattern(LARGE));
        let taken = clog(fx, &mut stream, &bytes);
        assert!(attempt(flush(&mut stream)).is_pending());
        thread::scope(|scope| {
            scope.spawn(|| peer.expect(&bytes[..taken]));
            block_on(flush(&mut stream)).unwrap();
            assert_eq!(channel.pending_bytes(), 0);
        });
    }

    fn slices_of_any_size_keep_their_order(fx: &Fixture) {
        let (mut stream, _, peer) = accepted(fx);
        for lens in [[0, 0, 0], [1, 0, 511], [1, 1, 511], [40_000, 0, 3], [5, 200_000, 5]] {
            let bytes = pattern(lens.iter().sum());
            let (first, rest) = bytes.split_at(lens[0]);
            let slices = [first, &rest[..lens[1]], &rest[lens[1]..]].map(IoSlice::new);
            let write = poll_fn(|cx| Pin::new(&mut stream).poll_write_vectored(cx, &slices));
            let taken = block_on(write).unwrap();
            assert_eq!(taken, bytes.len().min(128 * KIB));
            peer.expect(&bytes[..taken]);
        }
    }

    fn each_direction_outlives_the_other(fx: &Fixture) {
        let (mut stream, _, peer) = accepted(fx);
        peer.send_eof();
        assert_eq!(block_on(read_some(&mut stream, 1)).unwrap(), b"");
        block_on(write_all(&mut stream, b"late")).unwrap();
        block_on(close(&mut stream)).unwrap();
        peer.expect_last("late");

        let (mut stream, channel, peer) = accepted(fx);
        block_on(close(&mut stream)).unwrap();
        block_on(close(&mut stream)).unwrap();
        let refused = block_on(write_all(&mut stream, b"x")).unwrap_err();
        assert_eq!(refused.kind(), io::ErrorKind::BrokenPipe);
        peer.expect_eof();
        peer.send("late");
        peer.send_eof();
        done(channel.closed());
        let (received, end) = block_on(read_to_end(&mut stream));
        assert_eq!((&received[..], end.ok()), (&b"late"[..], Some(())));
    }

    fn input_that_is_cut_short_ends_in_an_error(fx: &Fixture) {
        let (mut stream, channel, peer) = accepted(fx);
        peer.send("partial");
        assert_eq!(block_on(read_some(&mut stream, 1)).unwrap(), b"p");
        done(channel.abort());
        let (received, end) = block_on(read_to_end(&mut stream));
        assert_eq!(received, b"artial");
        assert!(end.unwrap_err().to_string().contains("aborted"));
    }

    fn a_blocked_writer_learns_that_the_peer_is_gone(fx: &Fixture) {
        let ((mut stream, _, peer), bytes) = (accepted(fx), pattern(LARGE));
        clog(fx, &mut stream, &bytes);
        peer.reset();
        block_on(write_all(&mut stream, &bytes)).unwrap_err();
        block_on(flush(&mut stream)).unwrap_err();
    }

    fn a_blocked_writer_learns_that_another_has_ended_the_output(fx: &Fixture) {
        let ((mut stream, channel, _peer), bytes) = (accepted(fx), pattern(LARGE));
        clog(fx, &mut stream, &bytes);
        let mut writing = pin!(write_all(&mut stream, &bytes));
        let end_once_blocked = poll_fn(|cx| {
            let written = writing.as_mut().poll(cx);
            channel.shutdown_output();
            written
        });
        assert_eq!(block_on(end_once_blocked).unwrap_err().kind(), io::ErrorKind::BrokenPipe);
    }

    fn a_write_waits_for_the_connect(fx: &Fixture) {
        let (server, (mut stream, handler)) = (fx.server(), ByteStream::new());
        let channel = fx.stream().handler(|pipeline| pipeline.inbound(handler));
        done(fx.event_loop.register(&channel));
        assert!(attempt(write_some(&mut stream, b"early")).is_pending());
        channel.connect(server.address());
        block_on(write_all(&mut stream, b"hello")).unwrap();
        drop(stream);
        server.accept().expect_last("hello");
    }

    fn a_stream_that_never_connects_says_why(fx: &Fixture) {
        let (unlistening, (mut stream, handler)) =
            (Server::bound(&fx.free_address()), ByteStream::new());
        let channel = fx.stream().handler(|pipeline| pipeline.inbound(handler));
        fx.event_loop.register(&channel);
        channel.connect(unlistening.address());
        let refused = block_on(read_some(&mut stream, 1)).unwrap_err();
        assert_eq!(refused.kind(), io::ErrorKind::ConnectionRefused);

        let (mut stream, _) = ByteStream::new();
        assert_names(&block_on(stream.connected()).unwrap_err(), ErrorKind::Closed, &["dropped"]);
    }

    fn a_stream_dropped_early_closes_its_channel(fx: &Fixture) {
        let ((child, peer), (_, handler)) = (fx.accept(), ByteStream::new());
        fx.event_loop.register(&child.handler(|pipeline| pipeline.inbound(handler)));
        peer.expect_eof();
    }

    fn a_drain_tells_the_owner_and_waits_for_it(fx: &Fixture) {
        let (mut stream, channel, peer) = accepted(fx);
        let draining = stream.draining();
        let drained = channel.drain(PATIENCE);
        done(draining);
        fx.settle();
        block_on(write_all(&mut stream, b"goodbye")).unwrap();
        drop(stream);
        peer.expect_last("goodbye");
        assert_eq!(done(drained).finished, 1);
    }
);

#[test]
fn a_writer_whose_peer_keeps_up_yields_its_thread() {
    let (mut stream, handler) = ByteStream::new();
    let channel = EmbeddedChannel::new(|pipeline| pipeline.inbound(handler));
    let taken = (0..1000).take_while(|_| attempt(write_some(&mut stream, b"x")).is_ready()).count();
    assert!(taken < 1000 && channel.channel().is_writable());
    block_on(write_all(&mut stream, b"x")).unwrap();
    assert_eq!(channel.read_outbound().len(), taken + 1);
}

#[test]
fn a_reader_on_another_thread_that_always_finds_input_yields_it() {
    let (mut stream, handler) = ByteStream::new();
    let channel = EmbeddedChannel::new(|pipeline| pipeline.inbound(handler));
    (0..1000).for_each(|_| channel.write_inbound("x"));
    channel.write_inbound_eof();
    let reader = thread::spawn(move || {
        let taken = (0..1000).take_while(|_| attempt(read_some(&mut stream, 9)).is_ready()).count();
        (taken, block_on(read_to_end(&mut stream)).0.len())
    });
    let (taken, rest) = reader.join().unwrap();
    assert!(taken < 1000 && taken + rest == 1000, "{taken} and {rest}");
}

#[test]
fn a_stream_that_is_added_after_the_eof_ends() {
    let half_open = |it: ChannelBuilder| it.option(ChannelOption::AllowHalfClosure(true));
    let channel = EmbeddedChannel::with_settings(half_open, |it| it);
    channel.write_inbound_eof();
    let (mut stream, handler) = ByteStream::new();
    channel.with_pipeline(|it| it.edit().add_last(|it| it.inbound(handler)).apply()).unwrap();
    assert_eq!(block_on(read_some(&mut stream, 9)).unwrap(), b"");
}
