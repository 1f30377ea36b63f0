//! What a server writes.

use nioxide_test_support::TempDir;

use super::*;

const HEAD: &str = "HEAD / HTTP/1.1\r\nHost: a\r\n\r\n";
const EXPECTING: &str =
    "PUT / HTTP/1.1\r\nHost: a\r\nExpect: 100-Continue\r\nContent-Length: 1\r\n\r\n";
const CONTINUE: &str = "HTTP/1.1 100 Continue\r\n\r\n";

fn stream(channel: &Server, fields: &[(&'static str, &str)]) {
    write(channel, Part::Head(response(200, fields, "ab")));
    write(channel, Part::Data("".into()));
    write(channel, Part::Data("0123456789abcdefg".into()));
    write(
        channel,
        Part::End(
            response(200, &[("sum", "7"), ("content-length", "1")], "").into_parts().0.headers,
        ),
    );
}

#[test]
fn a_whole_response_gets_its_length_and_a_date() {
    let channel = asked(GET);
    write(&channel, response(404, &[("transfer-encoding", "chunked"), ("x", "y")], "no"));
    let output = String::from_utf8(channel.read_outbound().into()).unwrap();
    assert!(output.starts_with("HTTP/1.1 404 Not Found\r\nx: y\r\ndate: "), "{output}");
    assert!(output.ends_with(" GMT\r\ncontent-length: 2\r\n\r\nno"), "{output}");
}

#[test]
fn a_streamed_body_is_framed_as_the_client_allows() {
    let body = "ab0123456789abcdefg";
    for (request, fields, rest, stays) in [
        (GET, &[][..], "transfer-encoding: chunked\r\n\r\n2\r\nab\r\n11\r\n0123456789abcdefg\r\n0\r\nsum: 7\r\n\r\n".into(), true),
        (GET, &[("content-length", "19")], format!("content-length: 19\r\n\r\n{body}"), true),
        ("GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n", &[], format!("connection: close\r\n\r\n{body}"), false),
        (HEAD, &[("content-length", "19")], "content-length: 19\r\n\r\n".into(), true),
    ] {
        let channel = asked(request);
        stream(&channel, fields);
        assert_eq!(sent(&channel), format!("HTTP/1.1 200 OK\r\n{rest}"));
        assert_eq!((channel.channel().is_active(), channel.is_outbound_reset()), (stays, false));
    }
}

#[test]
fn some_statuses_have_no_body() {
    for (status, head) in [(204, "204 No Content"), (304, "304 Not Modified")] {
        let channel = asked(GET);
        write(&channel, response(status, &[], "dropped"));
        assert_eq!(sent(&channel), format!("HTTP/1.1 {head}\r\n\r\n"));
    }
}

#[test]
fn an_interim_response_consumes_no_request() {
    let channel = asked(HEAD);
    write(&channel, response(103, &[], ""));
    write(&channel, response(200, &[], "body"));
    assert_eq!(
        sent(&channel),
        "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\ncontent-length: 4\r\n\r\n"
    );

    let old = asked("GET / HTTP/1.0\r\n\r\n");
    write(&old, response(103, &[], ""));
    assert_eq!(sent(&old), "");
}

#[test]
fn a_body_is_invited_unless_the_handler_decides() {
    assert_eq!(sent(&asked(EXPECTING)), CONTINUE);

    let manual = || {
        let channel = EmbeddedChannel::new(|it| Http1Server::new().manual_continue().add_to(it));
        channel.write_inbound(EXPECTING);
        assert_eq!(sent(&channel), "");
        channel
    };
    let (refused, invited) = (manual(), manual());
    write(&refused, response(403, &[], ""));
    assert!(sent(&refused).contains("connection: close") && refused.is_outbound_ended());
    write(&invited, response(100, &[], ""));
    write(&invited, response(403, &[], ""));
    assert!(sent(&invited).starts_with(CONTINUE) && invited.channel().is_active());
}

#[test]
fn a_file_is_a_body_or_a_chunk() {
    let folder = TempDir::new();
    let path = folder.unused_path();
    std::fs::write(&path, "a large file").unwrap();
    for (fields, rest) in [
        (&[("content-length", "5")][..], "\r\n\r\nlarge"),
        (&[], "\r\n\r\n5\r\nlarge\r\n0\r\n\r\n"),
    ] {
        let channel = asked(GET);
        channel.write_outbound(Part::Head(response(200, fields, "")));
        channel.write_outbound(Outgoing::file(std::fs::File::open(&path).unwrap(), 2..7));
        write(&channel, Part::End(HeaderMap::new()));
        assert!(sent(&channel).ends_with(rest));
    }
}

#[test]
fn a_response_that_is_not_whole_ends_in_a_reset() {
    let ends: [fn(&Server); 4] = [
        |it| drop(it.channel().close()),
        |it| drop(it.channel().shutdown_output()),
        |it| {
            drop(
                it.channel()
                    .writer::<Outgoing<Response>>()
                    .write_tracked(Part::End(HeaderMap::new())),
            )
        },
        |it| {
            drop(
                it.channel()
                    .writer::<Outgoing<Response>>()
                    .write_tracked(Part::Data("too long".into())),
            )
        },
    ];
    for end in ends {
        let channel = asked("GET / HTTP/1.0\r\n\r\n");
        write(&channel, Part::Head(response(200, &[("content-length", "3")], "ab")));
        end(&channel);
        channel.run_pending_tasks();
        assert!(sent(&channel).ends_with("\r\n\r\nab") && channel.is_outbound_reset());
    }
}

#[test]
fn a_write_out_of_turn_sends_nothing_and_says_why() {
    let wrong: [(Server, Outgoing<Response>, &str); 4] = [
        (server(), Response::default().into(), "no request"),
        (asked(GET), Part::Data("x".into()).into(), "before its head"),
        (asked(GET), response(200, &[("content-length", "2")], "x").into(), "Content-Length"),
        (asked(GET), response(101, &[], "").into(), "upgrade"),
    ];
    for (channel, message, words) in wrong {
        assert_error(
            channel.expect_error(|it| it.write_outbound(message)),
            ErrorKind::InvalidInput,
            words,
        );
        assert_eq!(sent(&channel), "");
    }
}

#[test]
fn no_length_is_made_up_for_a_head_that_is_answered_without_a_body() {
    let channel = asked(HEAD);
    write(&channel, response(200, &[], ""));
    assert_eq!(sent(&channel), "HTTP/1.1 200 OK\r\n\r\n");
}

#[test]
fn a_response_is_the_same_within_its_requests_burst_and_after_it() {
    const LONG: &str = include_str!("responses.rs");
    let fields: [&[_]; 5] = [
        &[],
        &[("x", "1"), ("x", "2"), ("y", "")],
        &[("connection", "close")],
        &[("transfer-encoding", "chunked")],
        &[("date", "then")],
    ];
    let old = "GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n";
    let last = "GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n";
    for (request, status) in [GET, HEAD, old, last]
        .into_iter()
        .flat_map(|it| [200, 204, 304, 404, 599].map(|status| (it, status)))
    {
        for (fields, body) in
            fields.into_iter().flat_map(|it| ["", "ab", LONG].map(|body| (it, body)))
        {
            let at_once = EmbeddedChannel::new(|pipeline| {
                let answer = move || response(status, fields, body);
                Http1Server::new()
                    .add_to(pipeline)
                    .on_read(move |ctx, _| ctx.write_and_flush(answer()))
            });
            at_once.write_inbound(request);
            let later = asked(request);
            write(&later, response(status, fields, body));
            assert_eq!(sent(&at_once), sent(&later), "{request} {status} {fields:?}");
            assert_eq!(at_once.is_outbound_ended(), later.is_outbound_ended());
        }
    }
}
