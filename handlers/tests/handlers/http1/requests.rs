//! What a server makes of its input.

use super::*;

const POST: &str = "POST / HTTP/1.1\r\nHost: a\r\n";
const CHUNKED: &str = "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n";

fn answer(input: impl AsRef<[u8]>) -> String {
    answers(Http1Server::new(), input)
}

#[test]
fn requests_as_clients_send_them_are_read() {
    let clean = answer(GET);
    assert!(
        clean.starts_with("HTTP/1.1 200 OK\r\n")
            && clean.contains(r#"GET / HTTP/1.1 {"host": "a"} b"" None"#)
    );
    for input in ["GET / HTTP/1.1\nHost: a\n\n", "\r\n\nGET / HTTP/1.1\r\nhOsT:\t a \r\n\r\n\r\n"] {
        assert_eq!(answer(input), clean, "{input:?}");
    }
    for (input, seen) in [
        (
            "GET http://b/c?d HTTP/1.1\r\nHost: a\r\nX-Own:\r\n\r\n".into(),
            r#"http://b/c?d HTTP/1.1 {"host": "a", "x-own": ""}"#,
        ),
        ("OPTIONS * HTTP/1.1\r\nHost: a\r\n\r\n".into(), "OPTIONS * "),
        ("GET / HTTP/1.0\r\n\r\n".into(), "GET / HTTP/1.0 {}"),
        (format!("{POST}Content-Length: 03\r\ncontent-length: 3, 3\r\n\r\nabc"), r#"b"abc""#),
        (
            format!("{POST}Transfer-Encoding: CHUNKED\r\n\r\nA\r\n0123456789\r\n0\r\n\r\n"),
            r#"b"0123456789" None"#,
        ),
        (
            format!("{CHUNKED}01 ;a=\"b\"\r\nx\r\n2\r\nyz\r\n000\r\nSum: 7\r\n\r\n"),
            r#"b"xyz" Some({"sum": "7"})"#,
        ),
    ] as [(String, &str); _]
    {
        assert!(answer(&input).contains(seen), "{input:?}");
    }
}

#[test]
fn whatever_leaves_a_length_in_doubt_gets_a_400_and_a_close() {
    let heads = [
        "Content-Length: 1\r\nContent-Length: 2",
        "Content-Length: 1, 2",
        "Content-Length: +1",
        "Content-Length: 0x1",
        "Content-Length: 1 1",
        "Content-Length:",
        "Content-Length: 18446744073709551616",
        "Content-Length : 1",
        "Content-Length: 1\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: chunked, gzip",
        "Transfer-Encoding: identity",
        "Transfer-Encoding:",
        "Transfer-Encoding:\r\n chunked",
        "Transfer-Encoding: \x0bchunked",
        "X: a\rContent-Length: 1",
        "Host: b",
    ];
    let chunks = [
        "1\nx\r\n0\r\n\r\n",
        "1\r\nx\n0\r\n\r\n",
        "1\r\nxy\r\n0\r\n\r\n",
        "0\r\n\n",
        "1;a\rb\r\nx\r\n0\r\n\r\n",
        "\r\n",
        " 1\r\nx\r\n0\r\n\r\n",
        "-1\r\n",
        "1 1\r\n",
        "10000000000000000\r\n",
        "0\r\nno colon\r\n\r\n",
    ];
    let others = [
        "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n".into(),
        "GET / HTTP/1.1\r\n\r\n".into(),
        "GET a:80 HTTP/1.1\r\nHost: a\r\n\r\n".into(),
        "CONNECT / HTTP/1.1\r\nHost: a\r\n\r\n".into(),
        "\x16\x03\x01 a handshake of TLS".into(),
        format!("{CHUNKED}1;{}\r\nx\r\n0\r\n\r\n", "e".repeat(5000)),
    ];
    let heads = heads.iter().map(|it| format!("{POST}{it}\r\n\r\n0\r\n\r\n"));
    for input in heads.chain(chunks.iter().map(|it| format!("{CHUNKED}{it}"))).chain(others) {
        let output = answer(format!("{GET}{input}{GET}"));
        let statuses = Vec::from_iter(output.lines().filter(|it| it.starts_with("HTTP/")));
        assert_eq!(statuses, ["HTTP/1.1 200 OK", "HTTP/1.1 400 Bad Request"], "{input:?}");
        assert!(output.contains("connection: close\r\n") && output.contains("bad HTTP request: "));
    }
}

#[test]
fn a_request_that_is_cut_off_is_never_whole() {
    for input in [
        format!("{POST}Content-Length: 3\r\n\r\nabc"),
        format!("{CHUNKED}1\r\nx\r\n0\r\nA: b\r\n\r\n"),
    ] {
        for len in 1..input.len() {
            let channel = describing(Http1Server::new());
            feed(&channel, [&input.as_bytes()[..len]].into_iter());
            assert!(sent(&channel).starts_with("HTTP/1.1 400"), "{:?}", &input[..len]);
        }
    }
}

#[test]
fn what_is_too_large_or_unknown_has_its_own_status() {
    let small = Http1Server::new().max_head_len(GET.len());
    assert!(answers(small, GET).starts_with("HTTP/1.1 200"));
    assert!(answers(small, GET.replace(": a", ": ab")).starts_with("HTTP/1.1 431"));
    let long_trailers = format!("{CHUNKED}0\r\nA: {}\r\n\r\n", "b".repeat(100));
    assert!(
        answers(Http1Server::new().max_head_len(100), long_trailers).starts_with("HTTP/1.1 431")
    );
    for (rest, status) in [
        (format!("{}\r\n", "A: b\r\n".repeat(128)), "431"),
        ("Transfer-Encoding: gzip, chunked\r\n\r\n".into(), "501"),
        ("Expect: tea\r\n\r\n".into(), "417"),
        ("Expect: 100-continue\r\nContent-Length: 1001\r\n\r\n".into(), "413"),
        (
            format!("Transfer-Encoding: chunked\r\n\r\n3e9\r\n{}\r\n0\r\n\r\n", "x".repeat(1001)),
            "413",
        ),
    ] {
        assert_eq!(&answer(format!("{POST}{rest}"))[9..12], status, "{rest:?}");
    }
}

#[test]
fn nothing_behind_the_last_request_is_served() {
    for last in ["GET / HTTP/1.1\r\nHost: a\r\nConnection: Close\r\n\r\n", "GET / HTTP/1.0\r\n\r\n"]
    {
        let output = answer(format!("{last}{GET}"));
        assert!(output.matches("200 OK").count() == 1 && output.contains("connection: close\r\n"));
    }
    let output = answer(format!("GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n{GET}"));
    assert!(output.matches("200 OK").count() == 2 && output.contains("connection: keep-alive\r\n"));
}

#[cfg(feature = "http")]
#[test]
fn a_warm_server_allocates_nothing_for_a_request() {
    use crate::http::ALLOCATOR;

    let channel = EmbeddedChannel::new(|pipeline| {
        Http1Server::new().add_to(pipeline).inbound(Aggregator::new(0)).on_read(|ctx, request| {
            let mut response = response_to(request, "Hello");
            response
                .headers_mut()
                .insert(http::header::SERVER, http::HeaderValue::from_static("test"));
            ctx.write_and_flush(response)
        })
    });
    let request =
        "GET /a?b HTTP/1.1\r\nHost: a\r\nSec-Fetch-Mode: cors\r\nSec-Fetch-Site: none\r\n\r\n";
    // The embedded wire takes some for each read.
    let allocations_for = |count| {
        let (input, before) = (Bytes::from(request.repeat(count)), ALLOCATOR.allocations());
        channel.write_inbound(input);
        let allocations = ALLOCATOR.allocations() - before;
        assert_eq!(sent(&channel).matches("Hello").count(), count);
        allocations
    };
    allocations_for(30);
    assert!(allocations_for(30) < 10);
}

#[test]
fn a_chunks_line_cannot_end_inside_quotes() {
    for (value, status) in [(r#""b\"\\""#, 200), (r#""b"#, 400), (r#""b\""#, 400)] {
        let output = answers(Http1Server::new(), format!("{CHUNKED}1;a={value}\r\nx\r\n0\r\n\r\n"));
        assert!(output.starts_with(&format!("HTTP/1.1 {status}")), "{value}: {output}");
    }
}

#[test]
fn a_held_head_counts_with_its_target_and_its_names() {
    use nioxide_channel::InboundHandler;

    let (channel, long) = (describing(Http1Server::new()), "a".repeat(10_000));
    channel.write_inbound(format!(
        "PUT /{long} HTTP/1.1\r\nHost: a\r\n{long}: b\r\nContent-Length: 1\r\n\r\n"
    ));
    let held =
        channel.with_pipeline(|it| it.with_handler(|it: &mut Aggregator<Request>| it.held_bytes()));
    assert!(held.unwrap() > 2 * long.len());
}

#[test]
fn nothing_of_one_request_shows_in_the_next() {
    let names = ["Accept", "ACCEPT", "accept-language", "Cookie", "te", "x-a^b", "x-a~b", "X-A^B"];
    let (channel, mut random) = (server(), fastrand::Rng::with_seed(7));
    let mut fields = vec![("Host", "a")];
    for _ in 0..3000 {
        let field = (names[random.usize(..names.len())], ["", "1", "2", "22"][random.usize(..4)]);
        match random.usize(1..6) {
            at if at >= fields.len() => fields.push(field),
            at if random.bool() => fields[at] = field,
            at => fields.truncate(at),
        }
        let (method, target) = [("GET", "/"), ("DELETE", "/x?y")][random.usize(..2)];
        let lines: String =
            fields.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        channel.write_inbound(format!("{method} {target} HTTP/1.1\r\n{lines}\r\n"));

        let Some(Part::Whole(mut request)) = channel.read_inbound() else { panic!("{lines}") };
        let builder = http::Request::builder().method(method).uri(target);
        let builder = fields.iter().fold(builder, |it, (name, value)| it.header(*name, *value));
        assert_eq!(describe(&request, None), describe(&builder.body(Bytes::new()).unwrap(), None));
        match random.usize(..6) {
            0 => _ = request.headers_mut().insert("added", 1.into()),
            1 => request.headers_mut().values_mut().for_each(|it| it.set_sensitive(true)),
            _ => {}
        }
        let mut response = response_to(request, "");
        assert!(response.headers().is_empty());
        response.headers_mut().insert("set-cookie", 1.into());
        write(&channel, response);
    }
}

#[cfg(feature = "http")]
#[test]
fn a_request_keeps_no_heads_of_those_before_it() {
    let (channel, target) = (server(), "a".repeat(1000));
    let ask = |fields: usize| {
        let lines = "accept:a\r\n".repeat(fields);
        channel.write_inbound(format!("GET /{target} HTTP/1.1\r\nHost: a\r\n{lines}\r\n"));
        let Some(Part::Whole(request)) = channel.read_inbound() else { panic!("{lines}") };
        write(&channel, response(200, &[], ""));
        sent(&channel);
        request
    };
    // Each has one field more than the last, whose values it takes over.
    let last_of_many = || {
        (1..100).for_each(|fields| _ = response_to(ask(fields), ""));
        ask(100)
    };
    let _warm = [(); 3].map(|()| last_of_many());
    let before = crate::http::ALLOCATOR.bytes();
    let held = [(); 4].map(|()| last_of_many());
    let each = (crate::http::ALLOCATOR.bytes() - before) / held.len() as isize;
    assert!(each < 64 << 10, "{each}");
}
