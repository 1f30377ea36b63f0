//! The client's stages.

use super::*;

type Client = EmbeddedChannel<Response, Outgoing<Request>>;

fn request(
    method: &str,
    uri: &str,
    fields: &[(&'static str, &str)],
    body: &'static str,
) -> Request {
    let builder =
        fields.iter().fold(http::Request::builder(), |it, (name, value)| it.header(*name, *value));
    builder.method(method).uri(uri).body(body.into()).unwrap()
}

fn having_asked(methods: &[&str]) -> Client {
    let channel =
        EmbeddedChannel::new(|it| Http1Client::new().add_to(it).inbound(Aggregator::new(100)));
    methods.iter().for_each(|method| write(&channel, request(method, "http://a/", &[], "")));
    channel
}

fn bodies(channel: &Client) -> Vec<Bytes> {
    std::iter::from_fn(|| channel.read_inbound()).map(Response::into_body).collect()
}

#[test]
fn a_request_gets_its_host_its_target_and_its_length() {
    let channel = having_asked(&[]);
    for (request, expected) in [
        (
            request("GET", "http://user:secret@a:81?q", &[], ""),
            "GET /?q HTTP/1.1\r\nhost: a:81\r\n\r\n",
        ),
        (
            request("POST", "/b", &[("host", "a")], ""),
            "POST /b HTTP/1.1\r\nhost: a\r\ncontent-length: 0\r\n\r\n",
        ),
        (
            request("PUT", "http://a/b", &[("host", "a")], "x"),
            "PUT http://a/b HTTP/1.1\r\nhost: a\r\ncontent-length: 1\r\n\r\nx",
        ),
        (
            request("CONNECT", "[::1]:443", &[], ""),
            "CONNECT [::1]:443 HTTP/1.1\r\nhost: [::1]:443\r\n\r\n",
        ),
    ] {
        write(&channel, request);
        assert_eq!(sent(&channel), expected);
    }
    let error = having_asked(&[]).expect_error(|it| it.write_outbound(Request::default()));
    assert_error(error, ErrorKind::InvalidInput, "Host");
}

#[test]
fn responses_are_paired_past_interim_ones_at_any_split() {
    let input = "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n\
        HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n\
        HTTP/1.1 304 Not Modified\r\nContent-Length: 5\r\n\r\nHTTP/1.0 200 OK\r\n\r\nto the end";
    for size in 1..input.len() {
        let channel = having_asked(&["HEAD", "GET", "GET", "GET"]);
        feed(&channel, input.as_bytes().chunks(size));
        assert_eq!(bodies(&channel), ["", "a", "", "to the end"]);
        let interim = std::iter::from_fn(|| channel.read_user_event())
            .map(|it| it.downcast::<Interim>().unwrap().0.status());
        assert!(interim.eq([StatusCode::CONTINUE, StatusCode::EARLY_HINTS]));
    }
}

#[test]
fn a_cut_body_is_an_error_and_no_response() {
    for rest in [
        "Content-Length: 2\r\n\r\nab",
        "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nA: b\r\n\r\n",
    ] {
        let input = format!("HTTP/1.1 200 OK\r\n{rest}");
        for len in 0..input.len() {
            let channel = having_asked(&["GET"]);
            let error = channel.expect_error(|it| feed(it, input.as_bytes()[..len].chunks(99)));
            assert!(error.to_string().contains("ended") && bodies(&channel).is_empty(), "{error}");
        }
    }
    let channel = having_asked(&["GET"]);
    channel.write_inbound("HTTP/1.1 200 OK\r\n\r\nno framing");
    channel.expect_error(|it| it.write_inbound_error(std::io::ErrorKind::ConnectionReset));
    assert!(bodies(&channel).is_empty());
}

#[test]
fn an_unframed_body_does_not_end_where_this_side_stops_reading() {
    let channel = having_asked(&["GET"]);
    channel.write_inbound("HTTP/1.1 200 OK\r\n\r\nno framing");
    let error = channel.expect_error(|it| {
        it.channel().shutdown_input();
        it.run_pending_tasks();
    });
    assert_error(error, ErrorKind::Decode, "shut down inside a message");
    assert!(bodies(&channel).is_empty());
}

#[test]
fn a_wrong_response_fails_the_connection() {
    for (methods, input, kind, words) in [
        (&[][..], "HTTP/1.1 200 OK\r\n\r\n", ErrorKind::Decode, "no request"),
        (&["GET"], "HTTP/1.1 101 Go\r\n\r\n", ErrorKind::Decode, "upgrade"),
        (
            &["GET"],
            "HTTP/1.1 200 OK\r\nContent-Length: 1, 2\r\n\r\n",
            ErrorKind::Decode,
            "Content-Length",
        ),
        (
            &["GET"],
            "HTTP/1.1 200 OK\r\nContent-Length: 101\r\n\r\n",
            ErrorKind::LimitExceeded,
            "100 bytes",
        ),
        (
            &["GET", "GET"],
            "HTTP/1.1 204 None\r\nConnection: close\r\n\r\n",
            ErrorKind::Closed,
            "unanswered requests: 1",
        ),
    ] {
        let channel = having_asked(methods);
        assert_error(channel.expect_error(|it| it.write_inbound(input)), kind, words);
        assert!(!channel.channel().is_active());
    }
}

#[test]
fn only_a_request_that_has_ended_times_out() {
    let channel = having_asked(&[]);
    channel.advance_time(secs(1000));
    write(&channel, Part::Head(request("PUT", "http://a/", &[], "")));
    channel.advance_time(secs(1000));
    write(&channel, Part::End(HeaderMap::new()));
    channel.advance_time(secs(299));
    assert_error(
        channel.expect_error(|it| it.advance_time(secs(80))),
        ErrorKind::TimedOut,
        "read_timeout",
    );
}

#[test]
fn a_close_inside_a_request_is_a_reset() {
    let channel = having_asked(&[]);
    write(&channel, Part::Head(request("PUT", "http://a/", &[], "x")));
    channel.channel().close();
    channel.run_pending_tasks();
    assert!(sent(&channel).ends_with("chunked\r\n\r\n1\r\nx\r\n") && channel.is_outbound_reset());
}

#[test]
fn one_manual_read_gets_past_interim_responses_and_pieces_of_a_body() {
    let channel: Client = EmbeddedChannel::with_settings(
        |it| it.option(nioxide_channel::ChannelOption::AutoRead(false)),
        |it| Http1Client::new().add_to(it).inbound(Aggregator::new(100)),
    );
    (0..2).for_each(|_| write(&channel, request("GET", "http://a/", &[], "")));
    let head = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n";
    for _ in 0..2 {
        for read in ["HTTP/1.1 103\r\n\r\n", head, "a", "b"] {
            channel.write_inbound(read);
        }
        assert!(bodies(&channel).is_empty());
        channel.channel().read();
        channel.run_pending_tasks();
        assert_eq!(bodies(&channel), ["ab"]);
    }
}

type Relay = EmbeddedChannel<Part<Response>, Outgoing<Request>>;

fn joining(requests: usize) -> Relay {
    let channel = EmbeddedChannel::new(|it| Http1Client::new().join_short_bodies().add_to(it));
    (0..requests).for_each(|_| write(&channel, request("GET", "http://a/", &[], "")));
    channel
}

/// Each whole response's body in brackets, and each other's in parentheses.
fn shapes(channel: &Relay) -> String {
    let shape = |part: Part<Response>| match part {
        Part::Whole(it) => format!("[{}]", it.body().escape_ascii()),
        Part::Head(it) => format!("({}", it.body().escape_ascii()),
        Part::Data(data) => data.escape_ascii().to_string(),
        Part::End(_) => ")".into(),
    };
    std::iter::from_fn(|| channel.read_inbound()).map(shape).collect()
}

#[test]
fn a_short_body_is_joined_only_if_all_of_it_has_come() {
    let first = "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nabc";
    let input = format!("{first}HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nd");
    for at in 1..=first.len() {
        let (channel, missing) = (joining(2), first.len() - at);
        channel.write_inbound(input[..at].to_owned());
        let before = shapes(&channel);
        channel.write_inbound(input[at..].to_owned());
        let expected = match missing {
            0 => ["[abc]".to_owned(), "[d]".into()],
            1..=3 => {
                [format!("({}", &"abc"[..3 - missing]), format!("{})[d]", &"abc"[3 - missing..])]
            }
            _ => [String::new(), "[abc][d]".into()],
        };
        assert_eq!([before, shapes(&channel)], expected);
    }
    for (len, opening) in [(8192, '['), (8193, '(')] {
        let (channel, body) = (joining(1), "x".repeat(len));
        channel.write_inbound(format!("HTTP/1.1 200 OK\r\nContent-Length: {len}\r\n\r\n{body}"));
        assert!(shapes(&channel).starts_with(&format!("{opening}{body}")));
    }
}

#[test]
fn a_forwarded_request_can_be_written_again() {
    let client = server();
    let forwarding = Forwarding::new(client.channel());
    let fields = [("host", "a"), ("connection", "keep-alive")];
    let put =
        forwarding.prepare_request(Part::Whole(request("PUT", "/b?c", &fields, "x"))).unwrap();
    let expected = "PUT /b?c HTTP/1.1\r\nhost: a\r\nx-forwarded-for: unknown\r\n\
        x-forwarded-proto: http\r\ncontent-length: 1\r\n\r\nx";
    for upstream in [joining(0), joining(0)] {
        write(&upstream, put.clone());
        assert_eq!(sent(&upstream), expected);
        upstream.write_inbound("HTTP/1.1 204 No Content\r\n\r\n");
        assert_eq!(shapes(&upstream), "[]");
    }
    let wrong = request("PUT", "/", &[("host", "a"), ("content-length", "2")], "x");
    let error = forwarding.prepare_request(Part::Whole(wrong)).unwrap_err();
    assert_error(error, ErrorKind::InvalidInput, "Content-Length");
}
