//! Clients that are slow, and servers that are.

use nioxide_handlers::{RateLimit, TrafficShaper};

use super::*;

#[test]
fn a_connection_without_a_request_closes_after_the_idle_timeout() {
    for opening in [&b""[..], b"\r\n", get("/").as_bytes(), HTTP2_OPENING] {
        let channel = connect(HttpServer::new());
        channel.write_inbound(opening.to_vec());
        channel.advance_time(29 * SECOND);
        assert!(!channel.is_outbound_ended());
        channel.advance_time(10 * SECOND);
        assert!(channel.is_outbound_ended() && !channel.is_outbound_reset());
    }
}

#[test]
fn requests_keep_a_connection_open_and_a_trickling_head_does_not() {
    let channel = connect(HttpServer::new());
    for _ in 0..10 {
        channel.advance_time(29 * SECOND);
        channel.write_inbound(get("/"));
        assert_eq!(channel.read_outbound(), ok("/"));
    }
    channel.write_inbound("GET /");
    let error = channel.expect_error(|channel| {
        for _ in 0..38 {
            channel.write_inbound("x");
            channel.advance_time(SECOND);
        }
    });
    assert_error(error, ErrorKind::TimedOut, "idle_timeout");
}

#[test]
fn a_body_may_be_slow_but_not_stand_still() {
    let channel = connect(HttpServer::new());
    channel.write_inbound("POST / HTTP/1.1\r\ncontent-length: 100\r\n\r\n");
    for _ in 0..10 {
        channel.advance_time(29 * SECOND);
        channel.write_inbound("x");
    }
    assert_times_out(&channel, 30 * SECOND, "read_timeout");
}

#[test]
fn an_upload_may_outlast_its_response_but_not_stand_still() {
    for stands_still in [false, true] {
        let channel = connect(HttpServer::new());
        channel.write_inbound("POST /early HTTP/1.1\r\ncontent-length: 91\r\n\r\n");
        assert_eq!(channel.read_outbound(), ok("/early"));
        for _ in 0..90 {
            channel.advance_time(SECOND);
            assert!(channel.channel().is_active());
            channel.write_inbound("x");
        }
        if stands_still {
            channel.advance_time(30 * SECOND - SECOND);
            let error = channel.expect_error(|channel| channel.advance_time(17 * SECOND));
            assert_error(error, ErrorKind::TimedOut, "read_timeout");
        } else {
            channel.write_inbound("x");
            channel.write_inbound(get("/"));
            assert_eq!(channel.read_outbound(), ok("/"));
        }
    }
}

#[test]
fn an_http2_upload_may_outlast_its_response() {
    let channel = connect2();
    // A POST, whose stream stays open.
    channel.write_inbound(frame(HEADERS, 0x04, 1, b"\x83\x86\x04\x06/early"));
    for _ in 0..90 {
        channel.advance_time(SECOND);
        assert!(channel.channel().is_active());
        channel.write_inbound(frame(DATA, 0, 1, b"x"));
    }
    assert_eq!(payloads(RST_STREAM, &channel.read_outbound()).len(), 0);
}

#[test]
fn a_head_that_trickles_in_after_a_body_is_not_taken_for_an_upload() {
    let channel = connect(HttpServer::new());
    channel.write_inbound("POST /a HTTP/1.1\r\ncontent-length: 1\r\n\r\nx");
    let error = channel.expect_error(|channel| {
        for _ in 0..4 {
            channel.write_inbound("G");
            channel.advance_time(10 * SECOND);
        }
    });
    assert_eq!(channel.read_outbound(), ok("/ax"));
    assert_error(error, ErrorKind::TimedOut, "idle_timeout");
}

#[test]
fn a_slow_service_meets_only_the_silence_timeout() {
    let channel = connect(HttpServer::new());
    channel.write_inbound(get("/slow") + &get("/never"));
    channel.advance_time(100 * SECOND);
    assert_eq!(channel.read_outbound(), ok("/slow"));
    assert_times_out(&channel, 300 * SECOND, "silence_timeout");
}

#[test]
fn throttling_trips_no_timeout_and_silence_afterwards_does() {
    // At this rate a byte takes longer than any of the timeouts.
    let (limit, slow) = (SECOND / 2, || RateLimit::new(1));
    let post = "POST /a HTTP/1.1\r\ncontent-length: 5\r\n\r\nhello".to_owned() + &get("/b");
    let post2 = [
        HTTP2_OPENING,
        &frame(HEADERS, 0x04, 1, b"\x83\x86\x04\x02/a"),
        &frame(DATA, 0x01, 1, b"hello"),
    ];
    for request in [post.into_bytes(), post2.concat()] {
        let reads = || TrafficShaper::new().limit_reads(slow());
        for shaper in
            [reads(), reads().limit_writes(slow()), TrafficShaper::new().limit_writes(slow())]
        {
            let http = HttpServer::new().idle_timeout(limit).read_timeout(limit);
            let http = http.silence_timeout(limit).http1(|it| it.auto_date_header(false));
            let channel: Connection =
                EmbeddedChannel::new(|it| http.serve(it.duplex(shaper), service_fn(answer)));
            channel.write_inbound(request.clone());
            channel.advance_time(500 * SECOND);
            match request.starts_with(b"POST") {
                true => assert_eq!(channel.read_outbound(), ok("/ahello") + &ok("/b")),
                false => assert_eq!(payloads(DATA, &channel.read_outbound()), [b"/ahello"]),
            }
            assert!(channel.is_outbound_ended() && !channel.is_outbound_reset());
        }
    }
}

#[test]
fn timeouts_can_be_turned_off_and_cannot_be_zero() {
    let patient = HttpServer::new().idle_timeout(None).read_timeout(None).silence_timeout(None);
    let channel = connect(patient);
    channel.advance_time(1000 * SECOND);
    channel.write_inbound(get("/"));
    assert_eq!(channel.read_outbound(), ok("/"));

    let refused = catch_unwind(|| {
        connect(HttpServer::new().read_timeout(Duration::ZERO));
    });
    let message = refused.unwrap_err().downcast::<String>().unwrap();
    assert!(message.contains("read_timeout must be above zero"), "{message}");
}

#[test]
fn a_client_that_has_ended_its_stream_is_answered_or_timed_out_or_cancelled() {
    let after_eof = |http, path| {
        let channel = connect(http);
        channel.write_inbound(get(path));
        channel.write_inbound_eof();
        channel
    };
    let channel = after_eof(HttpServer::new(), "/slow");
    channel.advance_time(100 * SECOND);
    assert_eq!(channel.read_outbound(), ok("/slow"));
    assert!(channel.is_outbound_ended());

    assert_times_out(&after_eof(HttpServer::new(), "/never"), 300 * SECOND, "silence_timeout");

    let channel = connect(HttpServer::new().half_close(false));
    channel.write_inbound(get("/never"));
    assert_error(channel.expect_error(|it| it.write_inbound_eof()), ErrorKind::Closed, "in flight");
}

#[test]
fn an_idle_http2_connection_ends_with_its_final_goaway() {
    for acknowledges in [true, false] {
        let channel = connect2();
        channel.write_inbound([get2(1, "/"), get2(3, "/")].concat());
        channel.advance_time(38 * SECOND);
        let output = channel.read_outbound();
        assert_eq!(goaways(&output), [ANY_STREAM]);
        match acknowledges {
            true => channel.write_inbound(frame(PING, 1, 0, &payloads(PING, &output)[0])),
            false => channel.advance_time(SECOND),
        }
        assert_eq!(goaways(&channel.read_outbound()), [3]);
        assert!(matches!(channel.channel().close_reason(), Some(CloseReason::Local)));
    }
}

#[test]
fn a_head_that_stands_still_is_a_failure() {
    let behind_a_request = get("/") + "GET / HT";
    let unfinished_frame = [HTTP2_OPENING, &get2(1, "/")[..10]].concat();
    for opening in [b"PRI", behind_a_request.as_bytes(), &unfinished_frame] {
        let channel = connect(HttpServer::new());
        channel.write_inbound(opening.to_vec());
        assert_times_out(&channel, 30 * SECOND, "idle_timeout");
    }
}

#[test]
fn a_slow_service_that_ignores_its_body_is_not_taken_for_a_slow_client() {
    for body in ["hi", ""] {
        let channel = connect(HttpServer::new());
        channel.write_inbound("POST /ignore HTTP/1.1\r\ncontent-length: 2\r\n\r\n");
        channel.write_inbound(body);
        channel.advance_time(100 * SECOND);
        assert!(channel.read_outbound().ends_with(b"\r\n\r\n/ignore"));
    }
}

#[test]
fn a_client_gets_its_whole_time_after_the_service_has_kept_it_waiting() {
    let channel = connect(HttpServer::new());
    channel.write_inbound("POST /slow HTTP/1.1\r\ncontent-length: 9\r\n\r\n");
    "123".split_inclusive(|_| true).for_each(|piece| channel.write_inbound(piece));
    channel.advance_time(100 * SECOND);
    assert_times_out(&channel, 30 * SECOND, "read_timeout");
}

#[test]
fn a_pause_of_reading_does_not_count_against_the_client() {
    let request = "POST /a HTTP/1.1\r\ncontent-length: 2\r\n\r\nhi";
    for cut in [0, 5, request.len() - 1] {
        let channel = connect(HttpServer::new());
        channel.write_inbound(&request[..cut]);
        let pause = channel.channel().pause_reading();
        channel.write_inbound(&request[cut..]);
        channel.advance_time(1000 * SECOND);
        drop(pause);
        assert_eq!(channel.read_outbound(), ok("/ahi"));
    }
}

#[test]
fn a_read_timeout_handler_in_front_waits_for_the_service_and_closes_an_idle_connection_cleanly() {
    for request in [get("/slow").into_bytes(), [HTTP2_OPENING, &get2(1, "/slow")].concat()] {
        let channel = EmbeddedChannel::new(|pipeline| {
            let pipeline = pipeline.inbound(nioxide_handlers::ReadTimeoutHandler::new(SECOND));
            HttpServer::new().serve(pipeline, service_fn(answer))
        });
        channel.write_inbound(request);
        channel.advance_time(100 * SECOND);
        assert!(channel.read_outbound().ends_with(b"/slow"));
        channel.expect_error(|it| it.advance_time(2 * SECOND));
        assert!(channel.is_outbound_ended() && !channel.is_outbound_reset());
    }
}
