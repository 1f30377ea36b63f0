//! The HTTP server byte by byte and in virtual time. The examples crate has it on real sockets.

use std::convert::Infallible;
use std::future::{pending, poll_fn};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use nioxide_channel::executor::sleep;
use nioxide_channel::{CloseReason, EmbeddedChannel};
use nioxide_handlers::http::hyper::body::{Body, Incoming};
use nioxide_handlers::http::hyper::rt::Executor;
use nioxide_handlers::http::hyper::{Request, Response};
use nioxide_handlers::http::{HttpServer, HyperExecutor};
use nioxide_handlers::{Bytes, Error, ErrorKind, Result};
use tower::{Service, service_fn};

use crate::support::assert_error;

type Connection = EmbeddedChannel<Infallible, Bytes>;

const SECOND: Duration = Duration::from_secs(1);
const LARGE: usize = 1 << 20;

/// The preface, and an empty SETTINGS frame.
const HTTP2_OPENING: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const PING: u8 = 6;
const GOAWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;

/// Answers with the request's path and body, after what the path asks for.
async fn answer(mut request: Request<Incoming>) -> Result<Response<String>> {
    let mut text = request.uri().path().to_owned();
    match &*text {
        "/slow" => sleep(100 * SECOND).await?,
        "/never" => pending().await,
        "/panic" => panic!("as the request asked"),
        "/large" => text = "x".repeat(LARGE),
        "/early" => {
            HyperExecutor.execute(async move {
                let body = request.body_mut();
                while let Some(Ok(_)) = poll_fn(|cx| Pin::new(&mut *body).poll_frame(cx)).await {}
            });
            return Ok(Response::new(text));
        }
        _ => {}
    }
    while let Some(frame) = poll_fn(|cx| Pin::new(request.body_mut()).poll_frame(cx)).await {
        text += str::from_utf8(&frame.map_err(Error::other)?.into_data().unwrap_or_default())?;
    }
    Ok(Response::new(text))
}

fn connect(http: HttpServer) -> Connection {
    let http = http.http1(|it| it.auto_date_header(false));
    EmbeddedChannel::new(|pipeline| http.serve(pipeline, service_fn(answer)))
}

fn get(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nhost: test\r\n\r\n")
}

fn ok(body: &str) -> String {
    format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let len = (payload.len() as u32).to_be_bytes();
    [&len[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// A whole GET: two indexed fields for the method and the scheme, and the path as a literal.
fn get2(stream: u32, path: &str) -> Vec<u8> {
    let fields = [&[0x82, 0x86, 0x04, path.len() as u8], path.as_bytes()].concat();
    frame(HEADERS, 0x05, stream, &fields)
}

/// The payloads of the frames of one kind in `bytes`.
fn payloads(kind: u8, mut bytes: &[u8]) -> Vec<Vec<u8>> {
    let mut found = Vec::new();
    while let Some((head, rest)) = bytes.split_at_checked(9) {
        let len = u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize;
        found.extend((head[3] == kind).then(|| rest[..len].to_vec()));
        bytes = &rest[len..];
    }
    found
}

fn connect2() -> Connection {
    let channel = connect(HttpServer::new());
    channel.write_inbound(HTTP2_OPENING);
    channel
}

/// Asserts that `channel` outlasts `limit`, and then fails for `setting` within a quarter more.
#[track_caller]
fn assert_times_out(channel: &Connection, limit: Duration, setting: &str) {
    channel.advance_time(limit - SECOND);
    assert!(channel.channel().is_active());
    let error = channel.expect_error(|channel| channel.advance_time(limit / 4 + SECOND));
    assert_error(error, ErrorKind::TimedOut, setting);
    assert!(matches!(channel.channel().close_reason(), Some(CloseReason::Error(_))));
}

#[test]
fn pipelined_requests_are_answered_however_they_are_cut() {
    // The first begins like the preface of HTTP/2.
    let post = "POST /a HTTP/1.1\r\nTransfer-Encoding: Chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n";
    let requests = [post, "\r\n", &get("/b"), "GET /c HTTP/1.1\n\n"].concat();
    for size in 1..=requests.len() {
        let channel = connect(HttpServer::new());
        requests.as_bytes().chunks(size).for_each(|piece| channel.write_inbound(piece.to_vec()));
        assert_eq!(channel.read_outbound(), [ok("/ahi"), ok("/b"), ok("/c")].concat(), "{size}");
    }
}

#[test]
fn http2_is_recognized_however_it_is_cut() {
    let bytes = [HTTP2_OPENING, &get2(1, "/two")].concat();
    for size in 1..=bytes.len() {
        let channel = connect(HttpServer::new());
        bytes.chunks(size).for_each(|piece| channel.write_inbound(piece.to_vec()));
        assert_eq!(payloads(DATA, &channel.read_outbound()), [b"/two"], "{size}");
    }
}

#[test]
fn a_bad_request_gets_a_status_and_a_close() {
    let endless_head = format!("GET / HTTP/1.1\r\nx: {}", "x".repeat(LARGE));
    for (request, status) in [("\x16\x03\x01 not HTTP".to_owned(), "400"), (endless_head, "431")] {
        let channel = connect(HttpServer::new());
        let error = channel.expect_error(|channel| channel.write_inbound(request));
        assert_error(error, ErrorKind::Decode, "HTTP");
        assert!(channel.read_outbound().starts_with(format!("HTTP/1.1 {status}").as_bytes()));
        assert!(channel.is_outbound_ended());
    }
}

#[test]
fn a_connection_without_a_request_closes_after_the_idle_timeout() {
    for opening in [&b""[..], b"PRI", get("/").as_bytes(), HTTP2_OPENING] {
        let channel = connect(HttpServer::new());
        channel.write_inbound(opening.to_vec());
        channel.advance_time(29 * SECOND);
        assert!(!channel.is_outbound_ended());
        channel.advance_time(9 * SECOND);
        assert!(channel.is_outbound_ended());
        if opening == HTTP2_OPENING {
            assert_eq!(payloads(GOAWAY, &channel.read_outbound()).len(), 1);
        }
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
    for _ in 0..38 {
        channel.write_inbound("x");
        channel.advance_time(SECOND);
    }
    assert!(channel.is_outbound_ended());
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
            assert!(channel.is_outbound_ended());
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
    for _ in 0..4 {
        channel.write_inbound("G");
        channel.advance_time(10 * SECOND);
    }
    assert_eq!(channel.read_outbound(), ok("/ax"));
    assert!(channel.is_outbound_ended());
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
    let channel = after_eof(HttpServer::new().read_timeout(200 * SECOND), "/slow");
    channel.advance_time(100 * SECOND);
    assert_eq!(channel.read_outbound(), ok("/slow"));
    assert!(channel.is_outbound_ended());

    assert_times_out(&after_eof(HttpServer::new(), "/never"), 30 * SECOND, "read_timeout");
    assert!(after_eof(HttpServer::new().half_close(false), "/never").is_outbound_ended());
}

#[test]
fn a_slow_reader_gets_a_large_response_whole_and_piece_by_piece() {
    let channel = connect(HttpServer::new());
    channel.set_peer_reading(false);
    channel.write_inbound(get("/large"));
    channel.advance_time(50 * SECOND);
    assert!(channel.channel().pending_bytes() < LARGE / 4);
    channel.set_peer_reading(true);
    assert!(channel.read_outbound() == ok(&"x".repeat(LARGE)));
    assert!(!channel.is_outbound_ended());
}

#[test]
fn a_request_waits_until_its_service_is_ready() {
    /// Each value is ready at the second asking, and a clone starts over.
    struct Hesitant(u8);

    impl Clone for Hesitant {
        fn clone(&self) -> Self {
            Self(0)
        }
    }

    impl Service<Request<Incoming>> for Hesitant {
        type Response = Response<String>;
        type Error = Infallible;
        type Future = std::future::Ready<Result<Response<String>, Infallible>>;

        fn poll_ready(&mut self, _: &mut std::task::Context<'_>) -> Poll<Result<(), Infallible>> {
            self.0 += 1;
            if self.0 == 2 { Poll::Ready(Ok(())) } else { Poll::Pending }
        }

        fn call(&mut self, _: Request<Incoming>) -> Self::Future {
            std::future::ready(Ok(Response::new(format!("asked {}", self.0))))
        }
    }

    let http = HttpServer::new().http1(|it| it.auto_date_header(false));
    let channel = EmbeddedChannel::new(|pipeline| http.serve(pipeline, Hesitant(0)));
    channel.write_inbound(get("/").repeat(2));
    assert_eq!(channel.read_outbound(), ok("asked 2").repeat(2));
}

#[test]
fn a_closed_channel_drops_the_request_in_flight() {
    for request in [get("/").into_bytes(), [HTTP2_OPENING, &get2(1, "/")].concat()] {
        let witness = Arc::new(());
        let weak = Arc::downgrade(&witness);
        let service = service_fn(move |_| {
            let witness = weak.upgrade();
            async move { (pending::<Result<Response<String>>>().await, witness).0 }
        });
        let channel = EmbeddedChannel::new(|pipeline| HttpServer::new().serve(pipeline, service));
        channel.write_inbound(request);
        assert_eq!(Arc::strong_count(&witness), 2);
        channel.channel().abort();
        channel.run_pending_tasks();
        assert_eq!(Arc::strong_count(&witness), 1);
    }
}

#[test]
fn a_panic_resets_only_its_own_http2_stream() {
    let channel = connect2();
    let requests = [get2(1, "/panic"), get2(3, "/next")].concat();
    // An embedded channel passes on the panics that its loop has caught.
    let reported = catch_unwind(AssertUnwindSafe(|| channel.write_inbound(requests)));
    assert!(reported.unwrap_err().downcast::<String>().unwrap().contains("as the request asked"));
    let output = channel.read_outbound();
    assert_eq!(payloads(RST_STREAM, &output).len(), 1);
    assert_eq!(payloads(DATA, &output), [b"/next"]);
}

#[test]
fn a_drain_closes_an_idle_http1_connection_at_once() {
    for opening in [String::new(), get("/"), get("/") + "\r\n"] {
        let channel = connect(HttpServer::new());
        opening.split_inclusive('\n').for_each(|line| channel.write_inbound(line.to_owned()));
        let drained = channel.channel().drain(SECOND);
        channel.advance_time(Duration::from_millis(10));
        assert_eq!(drained.result().expect(&opening).unwrap().finished, 1);
    }
}

#[test]
fn a_drain_answers_a_request_that_was_on_its_way_and_says_that_it_is_the_last() {
    let channel = connect(HttpServer::new());
    channel.write_inbound(get("/"));
    assert_eq!(channel.read_outbound(), ok("/"));
    let drained = channel.channel().drain(SECOND);
    channel.advance_time(Duration::from_millis(9));
    channel.write_inbound(get("/"));
    assert_eq!(channel.read_outbound(), ok("/").replace("OK\r\n", "OK\r\nconnection: close\r\n"));
    assert_eq!(drained.result().unwrap().unwrap().finished, 1);
}

#[test]
fn a_drain_waits_for_an_http1_request_wherever_it_has_got_to() {
    let request = "POST /a HTTP/1.1\r\ncontent-length: 2\r\n\r\nhi";
    for (earlier, cut) in (1..request.len()).flat_map(|cut| [(0, cut), (1, cut)]) {
        let channel = connect(HttpServer::new());
        channel.write_inbound(get("/").repeat(earlier));
        channel.write_inbound(&request[..cut]);
        let drained = channel.channel().drain(20 * SECOND);
        channel.advance_time(10 * SECOND);
        channel.write_inbound(&request[cut..]);
        assert!(channel.read_outbound().ends_with(b"\r\n\r\n/ahi"), "{cut}");
        assert_eq!(drained.result().unwrap().unwrap().finished, 1);
    }
}

#[test]
fn a_drain_closes_an_idle_http2_connection_at_its_acknowledgement_or_soon() {
    for acknowledges in [true, false] {
        let channel = connect2();
        let drained = channel.channel().drain(10 * SECOND);
        channel.advance_time(Duration::from_millis(10));
        let output = channel.read_outbound();
        assert_eq!(payloads(GOAWAY, &output).len(), 1);
        match acknowledges {
            true => channel.write_inbound(frame(PING, 1, 0, &payloads(PING, &output)[0])),
            false => channel.advance_time(SECOND * 3 / 4),
        }
        assert_eq!(drained.result().unwrap().unwrap().finished, 1);
    }
}

#[test]
fn a_drain_waits_for_an_http2_response_that_flow_control_holds_back() {
    let channel = connect2();
    channel.write_inbound(get2(1, "/large"));
    let drained = channel.channel().drain(200 * SECOND);
    channel.advance_time(100 * SECOND);
    let window = |stream| frame(WINDOW_UPDATE, 0, stream, &(LARGE as u32).to_be_bytes());
    channel.write_inbound([window(0), window(1)].concat());
    assert_eq!(payloads(DATA, &channel.read_outbound()).concat().len(), LARGE);
    channel.advance_time(SECOND);
    assert_eq!(drained.result().unwrap().unwrap().finished, 1);
}
