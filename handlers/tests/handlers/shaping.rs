//! Traffic shaping, in virtual time.

use std::io;
use std::pin::Pin;
use std::task::{self, Poll};
use std::time::Duration;

use nioxide_bootstrap::prelude::*;
use nioxide_handlers::proxy_protocol::AcceptProxyHeader;
use nioxide_handlers::{
    IdleStateHandler, LineCodec, RateLimit, ReadTimeoutHandler, TrafficShaper, WriteTimeoutHandler,
};
use nioxide_test_support::pattern;

use crate::support::{assert_error, secs};

type Raw = EmbeddedChannel<Bytes, Bytes>;

fn reads(rate: u64) -> TrafficShaper {
    TrafficShaper::new().limit_reads(RateLimit::new(rate))
}

fn writes(rate: u64) -> TrafficShaper {
    TrafficShaper::new().limit_writes(RateLimit::new(rate))
}

fn shaped(shaper: TrafficShaper) -> Raw {
    EmbeddedChannel::new(|pipeline| pipeline.duplex(shaper))
}

fn delivered(channel: &Raw) -> Vec<u8> {
    std::iter::from_fn(|| channel.read_inbound()).flatten().collect()
}

#[test]
fn a_write_that_is_flushed_once_leaves_at_the_rate_and_then_succeeds() {
    let channel = shaped(writes(10_000));
    let written = channel.write_outbound(pattern(1_001_000));
    let mut sent = channel.read_outbound().to_vec();
    for second in 0..100 {
        assert_eq!(sent.len(), 1000 + second * 10_000);
        assert!(!written.is_done());
        assert!(channel.channel().pending_bytes().abs_diff(1_001_000 - sent.len()) < 200);
        channel.advance_time(secs(1));
        sent.extend(channel.read_outbound());
    }
    written.result().unwrap().unwrap();
    assert!(sent == pattern(1_001_000) && channel.channel().is_writable());
}

#[test]
fn a_quiet_time_saves_up_only_a_burst_and_small_writes_keep_the_rate() {
    let channel = shaped(writes(1000));
    channel.write_outbound("x");
    channel.advance_time(secs(3600));
    channel.read_outbound();
    (0..1000).for_each(|_| _ = channel.write_outbound("abc"));
    assert!(!channel.channel().is_writable());
    channel.advance_time(secs(2));
    assert!((2080..=2100).contains(&channel.read_outbound().len()));
}

#[test]
fn the_slowest_and_the_fastest_rate_work_and_a_rate_can_change() {
    let limit = RateLimit::new(1);
    let channel = shaped(TrafficShaper::new().limit_writes(limit.clone()));
    channel.write_outbound(vec![0; 100_000]);
    channel.advance_time(secs(5));
    assert_eq!(channel.read_outbound().len(), 5);
    limit.set(0);
    channel.advance_time(secs(1));
    assert_eq!(channel.read_outbound().len(), 99_995);
    limit.set(u64::MAX);
    channel.advance_time(secs(1));
    assert!(channel.write_outbound(vec![0; 100_000]).is_done());
}

#[test]
fn the_lowest_of_several_limits_holds() {
    for rates in [[1000, 50_000], [50_000, 1000], [1000, 1000]] {
        let channel = shaped(writes(rates[0]).limit_writes(RateLimit::new(rates[1])));
        channel.write_outbound(vec![0; 100_000]);
        channel.advance_time(secs(10));
        let sent = channel.read_outbound().len();
        assert!((10_000..=10_200).contains(&sent), "{sent} at {rates:?}");
    }
}

#[test]
fn a_shutdown_a_close_and_a_drain_wait_for_the_held_writes() {
    let endings: [fn(&Channel); 3] =
        [|it| _ = it.shutdown_output(), |it| _ = it.close(), |it| _ = it.drain(secs(60))];
    for end in endings {
        let channel = shaped(writes(1000));
        let written = channel.write_outbound(pattern(10_000));
        end(channel.channel());
        channel.advance_time(secs(9));
        assert!(!channel.is_outbound_ended());
        channel.advance_time(secs(3));
        assert!(channel.is_outbound_ended() && !channel.is_outbound_reset());
        assert_eq!(channel.read_outbound(), pattern(10_000));
        written.result().unwrap().unwrap();
    }
}

#[test]
fn nothing_is_read_or_written_behind_a_close_that_waits() {
    let channel = EmbeddedChannel::new(|pipeline| {
        pipeline.duplex(writes(1000)).codec(LineCodec::new()).on_read(|ctx, line| {
            assert_eq!(line, "QUIT");
            ctx.write_and_flush(vec![b'a'; 4999])?;
            ctx.close();
            Ok(())
        })
    });
    channel.write_inbound("QUIT\nmore\n");
    let late = channel.write_outbound("late");
    channel.advance_time(secs(6));
    assert_eq!(late.result().unwrap().unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(channel.read_outbound().len(), 5000);
    assert!(channel.is_outbound_ended() && !channel.is_outbound_reset());
}

#[test]
fn an_abort_fails_the_held_writes_and_gives_their_time_back() {
    let limit = RateLimit::new(1000);
    let sharing = || shaped(TrafficShaper::new().limit_writes(limit.clone()));
    let survivor = sharing();
    for _ in 0..500 {
        let channel = sharing();
        let held = [channel.write_outbound(vec![0; 5000]), channel.write_outbound("more")];
        let reset = io::ErrorKind::ConnectionReset;
        channel.expect_error(|channel| channel.write_inbound_error(reset));
        for write in held {
            assert_error(write.result().unwrap().unwrap_err(), ErrorKind::Io, "reset");
        }
    }
    let written = survivor.write_outbound(vec![0; 500]);
    survivor.advance_time(secs(1));
    assert!(written.is_done());
}

#[test]
fn nothing_piles_up_behind_a_peer_that_has_stopped_and_that_is_still_a_stall() {
    let channel = shaped(writes(1000));
    channel.set_peer_reading(false);
    channel.write_outbound(vec![0; 500_000]);
    channel.advance_time(secs(100));
    channel.set_peer_reading(true);
    assert!(channel.read_outbound().len() <= 200);

    channel.set_peer_reading(false);
    channel.advance_time(secs(400));
    let Some(CloseReason::Error(error)) = channel.channel().close_reason() else { panic!("open") };
    assert_eq!(error.kind(), ErrorKind::WriteStalled);
}

#[test]
fn an_echo_that_ignores_writability_stops_reading_at_the_usual_backlog() {
    let channel = EmbeddedChannel::with_settings(
        |builder| builder.option(ChannelOption::PauseReadingAt(Some(100_000))),
        |it| it.duplex(writes(50_000)).on_read(|ctx, bytes| ctx.write_and_flush(bytes)),
    );
    pattern(1_000_000).chunks(10_000).for_each(|read| channel.write_inbound(read.to_vec()));
    for _ in 0..20 {
        assert!(channel.channel().pending_bytes() < 120_000);
        channel.advance_time(secs(1));
    }
    assert!(channel.read_outbound() == pattern(1_000_000));
}

#[test]
fn reads_pass_at_the_rate_and_the_end_follows_them() {
    for is_reset in [false, true] {
        let channel = shaped(reads(10_000));
        pattern(101_000).chunks(30_000).for_each(|read| channel.write_inbound(read.to_vec()));
        match is_reset {
            true => channel.write_inbound_error(io::ErrorKind::ConnectionReset),
            false => channel.write_inbound_eof(),
        }
        let mut got = Vec::new();
        for second in 0..9 {
            got.extend(delivered(&channel));
            assert!(got.len().abs_diff(1000 + second * 10_000) <= 200, "{}", got.len());
            channel.advance_time(secs(1));
        }
        assert!(channel.channel().is_active());
        match is_reset {
            true => _ = channel.expect_error(|channel| channel.advance_time(secs(2))),
            false => channel.advance_time(secs(2)),
        }
        got.extend(delivered(&channel));
        assert!(got == pattern(101_000) && !channel.channel().is_open());
    }
}

#[test]
fn a_decoder_gets_each_piece_in_time_and_a_pause_holds_them_back() {
    let channel = EmbeddedChannel::new(|it| it.duplex(reads(1000)).codec(LineCodec::new()));
    let lines = || std::iter::from_fn(|| channel.read_inbound()).count();
    channel.write_inbound("abcd\n".repeat(1000));
    channel.advance_time(secs(1));
    assert_eq!(lines(), 220);
    let pause = channel.channel().pause_reading();
    channel.advance_time(secs(1));
    assert_eq!(lines(), 0);
    drop(pause);
    channel.advance_time(secs(3));
    assert_eq!(lines(), 780);
    channel.write_inbound("more\n");
    assert_eq!(lines(), 1);
}

#[test]
fn with_auto_read_off_one_request_brings_one_read() {
    let channel = EmbeddedChannel::with_settings(
        |builder| builder.option(ChannelOption::AutoRead(false)),
        |pipeline| pipeline.duplex(reads(1000)),
    );
    (0..2).for_each(|_| channel.write_inbound(vec![0; 2000]));
    for _ in 0..2 {
        channel.channel().read();
        channel.advance_time(secs(10));
        assert_eq!(delivered(&channel).len(), 2000);
    }
}

#[test]
fn a_drain_waits_for_held_input() {
    let channel = shaped(reads(1000));
    channel.write_inbound(vec![0; 10_000]);
    let drained = channel.channel().drain(secs(60));
    channel.advance_time(secs(15));
    assert_eq!(delivered(&channel).len(), 10_000);
    assert_eq!(drained.result().unwrap().unwrap().finished, 1);
}

#[test]
fn removing_the_shaper_lets_all_go() {
    let shaper = reads(1000).limit_writes(RateLimit::new(1000));
    let channel = EmbeddedChannel::new(|pipeline| pipeline.duplex(shaper).named("shaper"));
    (0..2).for_each(|_| channel.write_inbound(vec![0; 5000]));
    channel.write_outbound(vec![0; 5000]);
    channel.with_pipeline(|live| live.edit().remove("shaper").apply()).unwrap();
    assert_eq!((delivered(&channel).len(), channel.read_outbound().len()), (10_000, 5000));
}

#[test]
fn held_writes_keep_their_way_through_an_edit_and_their_rate_if_it_leaves_that_alone() {
    let shout = |it: Pipeline| it.map_write(|bytes: Bytes| Bytes::from(bytes.to_ascii_uppercase()));
    let channel = EmbeddedChannel::new(|pipeline| pipeline.duplex(writes(10)).named("shaper"));
    channel.write_outbound("go ahead");
    channel.with_pipeline(|live| live.edit().add_last(shout).apply()).unwrap();
    assert_eq!(channel.read_outbound(), "g");
    channel.with_pipeline(|live| live.edit().add_first(shout).apply()).unwrap();
    channel.write_outbound(", now");
    channel.advance_time(secs(2));
    assert_eq!(channel.read_outbound(), "o ahead, NOW");

    let channel = EmbeddedChannel::new(|pipeline| pipeline.duplex(writes(10)).named("shaper"));
    channel.write_outbound("go ahead");
    channel.with_pipeline(|live| live.edit().replace("shaper", shout).apply()).unwrap();
    assert_eq!(channel.read_outbound(), "go ahead");
}

#[test]
fn throttling_does_not_count_against_a_proxy_header() {
    let channel: Raw =
        EmbeddedChannel::new(|it| it.duplex(reads(1)).duplex(AcceptProxyHeader::new()));
    channel.write_inbound("PROXY UNKNOWN\r\nhello");
    channel.advance_time(secs(21));
    assert_eq!(delivered(&channel), b"hello");
}

#[test]
fn throttling_trips_no_timeout_on_either_side_and_silence_afterwards_does() {
    // At this rate a byte takes far longer than the timeouts.
    const LIMIT: Duration = Duration::from_millis(200);
    let timeouts = |pipeline: Pipeline| {
        let idle = IdleStateHandler::new().reader_idle(LIMIT).all_idle(LIMIT).close_when_idle();
        pipeline
            .duplex(idle)
            .inbound(ReadTimeoutHandler::new(LIMIT))
            .outbound(WriteTimeoutHandler::new(LIMIT))
    };
    let stall = ChannelOption::WriteStallTimeout(Some(LIMIT));
    let watched = |pipeline| timeouts(timeouts(pipeline).duplex(reads(1)));
    let reading = EmbeddedChannel::new(watched);
    reading.write_inbound(vec![0; 20]);
    let writing = EmbeddedChannel::with_settings(
        |builder| builder.option(stall),
        |pipeline| {
            let idle = || IdleStateHandler::new().writer_idle(LIMIT).close_when_idle();
            timeouts(timeouts(pipeline).duplex(idle()).duplex(writes(1)).duplex(idle()))
        },
    );
    writing.write_outbound(vec![0; 20]);
    for channel in [&reading, &writing] {
        channel.advance_time(secs(20));
        assert_eq!(delivered(channel).len() + channel.read_outbound().len(), 20);
        let error = channel.expect_error(|channel| channel.advance_time(secs(1)));
        assert_eq!(error.kind(), ErrorKind::TimedOut);
    }
}

#[test]
fn a_write_timeout_still_catches_a_peer_that_has_stopped() {
    let channel: Raw = EmbeddedChannel::new(|it| {
        it.duplex(writes(1000)).outbound(WriteTimeoutHandler::new(secs(2)))
    });
    channel.write_outbound(vec![0; 100_000]);
    channel.advance_time(secs(10));
    channel.set_peer_reading(false);
    let error = channel.expect_error(|channel| channel.advance_time(secs(3)));
    assert_error(error, ErrorKind::TimedOut, "a write took");
}

#[cfg(feature = "tls")]
#[test]
fn it_works_on_either_side_of_tls() {
    use nioxide_handlers::tls::TlsHandler;

    use crate::tls::pki;

    let both_ways = || reads(10_000).limit_writes(RateLimit::new(10_000));
    let echo = |it: Pipeline| it.on_read(|ctx, bytes| ctx.write_and_flush(bytes));
    for server in [
        EmbeddedChannel::new(|it| echo(it.duplex(both_ways()).duplex(pki::server_handler()))),
        EmbeddedChannel::new(|it| echo(it.duplex(pki::server_handler()).duplex(both_ways()))),
    ] {
        let client = EmbeddedChannel::new(|pipeline| {
            Ok(pipeline.duplex(TlsHandler::client(pki::client_config().into(), "localhost")?))
        });
        client.write_outbound(pattern(100_000));
        client.channel().shutdown_output();
        let mut tenths = 0;
        while client.channel().is_open() {
            server.write_inbound(client.read_outbound());
            server.advance_time(Duration::from_millis(100));
            client.write_inbound(server.read_outbound());
            tenths += 1;
            assert!(tenths < 150);
        }
        assert!(tenths >= 98 && delivered(&client) == pattern(100_000), "{tenths}");
    }
}

#[test]
fn a_close_waits_for_a_stream_whose_chunk_outlasts_the_stall_timeout() {
    let channel = EmbeddedChannel::with_settings(
        |builder| builder.option(ChannelOption::WriteStallTimeout(Some(secs(1)))),
        |pipeline| {
            pipeline.duplex(writes(1000)).on_read(|ctx, request| {
                ctx.write_stream(OneChunk(Some(request)))?;
                ctx.close();
                Ok(())
            })
        },
    );
    channel.write_inbound(pattern(10_000));
    channel.advance_time(secs(11));
    assert!(channel.read_outbound() == pattern(10_000) && !channel.is_outbound_reset());
}

#[test]
fn replies_that_queue_behind_a_throttled_one_stop_the_requests() {
    let channel = EmbeddedChannel::new(|pipeline| {
        pipeline.duplex(writes(1000)).on_read(|ctx, _| {
            ctx.write_stream(OneChunk(Some(pattern(1000))))?;
            ctx.flush();
            Ok(())
        })
    });
    channel.write_inbound("first");
    for _ in 0..100 {
        channel.advance_time(secs(1));
        (0..10).for_each(|_| channel.write_inbound("next"));
        assert!(channel.channel().pending_bytes() < 2 << 20);
    }
}

struct OneChunk(Option<Bytes>);

impl futures_core::Stream for OneChunk {
    type Item = Result<Bytes>;

    fn poll_next(mut self: Pin<&mut Self>, _: &mut task::Context) -> Poll<Option<Self::Item>> {
        Poll::Ready(self.0.take().map(Ok))
    }
}
