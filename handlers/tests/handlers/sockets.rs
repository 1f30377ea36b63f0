//! The handlers on real sockets and in real time.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use nioxide_bootstrap::prelude::*;
use nioxide_channel::FinishedPipeline;
use nioxide_handlers::{
    DelimiterCodec, FixedLengthDecoder, IdleStateEvent, IdleStateHandler, LengthField,
    LengthFieldCodec, Level, LineCodec, ReadTimeoutHandler, Utf8, VarintCodec, WriteTimeoutHandler,
};

use crate::support::{PATIENCE, assert_error, encode, log_of, logger};

nioxide_test_support::on_each_backend!(
    an_idle_writer_sends_heartbeats,
    a_silent_peer_is_closed,
    a_write_that_the_peer_does_not_take_times_out,
    an_observed_output_that_stands_still_is_idle,
    watched_writes_that_a_reset_destroys_are_reported_once,
    one_manual_read_lasts_until_a_frame_is_whole,
    each_codec_echoes_a_long_stream_in_both_read_modes,
    the_log_shows_the_addresses_and_the_bytes,
);

#[cfg(target_os = "linux")]
mod on_linux {
    use super::*;

    nioxide_test_support::on_each_backend!(
        a_manual_read_is_not_met_by_an_earlier_frame_of_its_burst
    );
}

const PERIOD: Duration = Duration::from_millis(20);

struct Connection {
    client: TcpStream,
    accepted: Channel,
    _group: IoEventLoopGroup,
}

impl Connection {
    fn to<P: IntoPipeline + 'static>(backend: Backend, build: fn(Pipeline) -> P) -> Self {
        let group = IoEventLoopGroup::new(backend, 1).unwrap();
        let (report, accepted) = mpsc::channel();
        let bootstrap = ServerBootstrap::with_group(&group).child_handler(move |pipeline| {
            report.send(pipeline.channel().clone()).unwrap();
            build(pipeline)
        });
        let server = bootstrap.bind("127.0.0.1:0").wait_timeout(PATIENCE).unwrap();
        let client = TcpStream::connect(server.local_addr().unwrap()).unwrap();
        client.set_read_timeout(Some(PATIENCE)).unwrap();
        Self { client, accepted: accepted.recv_timeout(PATIENCE).unwrap(), _group: group }
    }

    /// More than the kernel's buffers hold.
    fn flood(&self) {
        self.accepted.writer::<Bytes>().write_and_flush(vec![0; 48 << 20]).unwrap();
    }

    #[track_caller]
    fn assert_times_out(&self, words: &str) {
        self.accepted.closed().wait_timeout(PATIENCE).unwrap();
        match self.accepted.close_reason() {
            Some(CloseReason::Error(error)) => assert_error(error, ErrorKind::TimedOut, words),
            other => panic!("{other:?}"),
        }
    }
}

fn an_idle_writer_sends_heartbeats(backend: Backend) {
    struct Heartbeat;

    impl InboundHandler for Heartbeat {
        type In = Bytes;
        type Next = Infallible;
        type Out = Bytes;

        fn channel_read(&mut self, _: &mut Context<Self>, _: Bytes) -> Result<()> {
            Ok(())
        }

        fn user_event(
            &mut self,
            ctx: &mut Context<Self>,
            event: Box<dyn std::any::Any>,
        ) -> Result<()> {
            let event = event.downcast::<IdleStateEvent>().unwrap();
            ctx.write_and_flush(if event.is_first { "first " } else { "again " })
        }
    }

    let mut connection = Connection::to(backend, |pipeline| {
        pipeline.duplex(IdleStateHandler::new().writer_idle(PERIOD)).inbound(Heartbeat)
    });
    let mut beats = [0; 18];
    connection.client.read_exact(&mut beats).unwrap();
    assert_eq!(&beats, b"first first first ");
}

fn a_silent_peer_is_closed(backend: Backend) {
    let mut connection = Connection::to(backend, |it| it.inbound(ReadTimeoutHandler::new(PERIOD)));
    assert_eq!(connection.client.read(&mut [0]).unwrap(), 0);
    connection.assert_times_out("nothing was read");
}

fn a_write_that_the_peer_does_not_take_times_out(backend: Backend) {
    let connection = Connection::to(backend, |it| it.outbound(WriteTimeoutHandler::new(PERIOD)));
    connection.flood();
    connection.assert_times_out("a write took");
}

fn an_observed_output_that_stands_still_is_idle(backend: Backend) {
    let connection = Connection::to(backend, |pipeline| pipeline);
    connection.flood();
    let add = |pipeline: Pipeline| {
        pipeline.duplex(IdleStateHandler::new().all_idle(PERIOD).observe_output().close_when_idle())
    };
    connection.accepted.with_pipeline(move |live| live.edit().add_last(add).apply());
    connection.assert_times_out("nothing was read or written");
}

fn watched_writes_that_a_reset_destroys_are_reported_once(backend: Backend) {
    struct Errors(mpsc::Sender<Error>);

    impl InboundHandler for Errors {
        type In = Bytes;
        type Next = Infallible;
        type Out = Bytes;

        fn channel_read(&mut self, _: &mut Context<Self>, _: Bytes) -> Result<()> {
            Ok(())
        }

        fn exception_caught(&mut self, _: &mut Context<Self>, error: Error) -> Result<()> {
            self.0.send(error).map_err(Error::other)
        }
    }

    let connection = Connection::to(backend, |it| it.outbound(WriteTimeoutHandler::new(PATIENCE)));
    let (report, errors) = mpsc::channel();
    // So that a send, and not a read, meets the reset.
    let _pause = connection.accepted.pause_reading();
    connection.flood();
    connection.accepted.writer::<Bytes>().write_and_flush("behind the flood").unwrap();
    let add = |pipeline: Pipeline| pipeline.inbound(Errors(report));
    let added = connection.accepted.with_pipeline(|live| live.edit().add_last(add).apply());
    added.wait_timeout(PATIENCE).unwrap();
    connection.client.peek(&mut [0]).unwrap();
    drop(connection.client);

    assert_eq!(errors.recv_timeout(PATIENCE).unwrap().kind(), ErrorKind::Io);
    assert_eq!(errors.recv_timeout(PATIENCE).unwrap_err(), mpsc::RecvTimeoutError::Disconnected);
}

fn one_manual_read_lasts_until_a_frame_is_whole(backend: Backend) {
    let mut connection = Connection::to(backend, |pipeline| {
        pipeline
            .codec(LineCodec::new())
            .on_read(|ctx, line| ctx.write_and_flush(line.len().to_string()))
    });
    connection.accepted.set_option(ChannelOption::AutoRead(false)).wait_timeout(PATIENCE).unwrap();
    connection.accepted.read();
    // Far more than one read takes.
    connection.client.set_write_timeout(Some(PATIENCE)).unwrap();
    connection.client.write_all(&[&[b'a'; 1_000_000][..], b"\n"].concat()).unwrap();
    let mut reply = [0; 8];
    connection.client.read_exact(&mut reply).unwrap();
    assert_eq!(&reply, b"1000000\n");
}

#[cfg(target_os = "linux")]
fn a_manual_read_is_not_met_by_an_earlier_frame_of_its_burst(backend: Backend) {
    // A Unix socket holds all of this, which is more than one read takes. The last ends no line.
    let (mut client, socket) = std::os::unix::net::UnixStream::pair().unwrap();
    client.set_write_timeout(Some(PATIENCE)).unwrap();
    client.set_read_timeout(Some(PATIENCE)).unwrap();
    client.write_all(&[&b"one\n"[..], &[b'a'; 160_000]].concat()).unwrap();

    let group = IoEventLoopGroup::new(backend, 1).unwrap();
    let bootstrap = Bootstrap::new(&group).option(ChannelOption::AutoRead(false));
    let bootstrap = bootstrap.handler(|pipeline| {
        pipeline.codec(LineCodec::new()).on_read(|ctx, line| {
            ctx.read();
            ctx.write_and_flush(line.len().to_string())
        })
    });
    bootstrap.adopt(socket).wait_timeout(PATIENCE).unwrap().channel().read();
    let mut replies = [0; 9];
    client.read_exact(&mut replies[..2]).unwrap();
    client.write_all(b"\n").unwrap();
    client.read_exact(&mut replies[2..]).unwrap();
    assert_eq!(&replies, b"3\n160000\n");
}

fn each_codec_echoes_a_long_stream_in_both_read_modes(backend: Backend) {
    type Build = fn(Pipeline) -> FinishedPipeline;

    fn echo<M: 'static>(pipeline: Pipeline<M, M>) -> FinishedPipeline {
        let reply = pipeline.on_read(|ctx, message| {
            ctx.read();
            ctx.write_and_flush(message)
        });
        reply.finish()
    }

    let texts = || (0..300).map(|number| "größe".repeat(number * 7));
    let (lines, varints) = (LineCodec::new(), VarintCodec::new());
    let cases: [(Build, Bytes); 5] = [
        (|it| echo(it.codec(Utf8(LineCodec::new()))), encode(lines.clone(), texts())),
        (|it| echo(it.codec(DelimiterCodec::new(["e\n"]).unwrap())), encode(lines, texts())),
        (|it| echo(it.codec(VarintCodec::new())), encode(varints, texts())),
        (
            |it| echo(it.codec(LengthFieldCodec::new(LengthField::U16))),
            encode(LengthFieldCodec::new(LengthField::U16), texts()),
        ),
        (
            |it| echo(it.decoder(FixedLengthDecoder::new(49).unwrap())),
            String::from_iter(texts()).into(),
        ),
    ];
    for (build, wire) in cases {
        for auto_read in [true, false] {
            let Connection { client, accepted, _group } = Connection::to(backend, build);
            accepted.set_option(ChannelOption::AutoRead(auto_read)).wait_timeout(PATIENCE).unwrap();
            accepted.read();
            client.set_write_timeout(Some(PATIENCE)).unwrap();
            let mut reply = vec![0; wire.len()];
            thread::scope(|scope| {
                scope.spawn(|| (&client).write_all(&wire).unwrap());
                (&client).read_exact(&mut reply).unwrap();
            });
            assert!(reply == wire);
        }
    }
}

fn the_log_shows_the_addresses_and_the_bytes(backend: Backend) {
    let mut connection = Connection::to(backend, |pipeline| {
        pipeline.duplex(logger()).on_read(|ctx, bytes| ctx.write_and_flush(bytes))
    });
    connection.client.write_all(b"!").unwrap();
    connection.client.read_exact(&mut [0]).unwrap();
    let (local, peer) = (connection.client.peer_addr(), connection.client.local_addr());
    let dump = format!("1 bytes\n{:<60}|!|", "00000000  21");
    let expected = [
        format!("active: local {}, peer {}", local.unwrap(), peer.unwrap()),
        format!("read {dump}"),
        format!("write {dump}"),
    ];
    assert_eq!(log_of(&connection.accepted, Level::DEBUG)[1..4], expected);
}
