//! Messages, fragments, and frames that break the rules.

use nioxide_test_support::pattern;

use super::*;

#[test]
fn messages_of_every_size_pass_in_both_roles() {
    let (server, client) = (server(), client(WebSocket::new(), ""));
    for len in [0, 1, 125, 126, 4095, 65_535, 65_536, 300_000, 16 << 20] {
        let message = Message::from(pattern(len));
        for (from, to) in [(&client, &server), (&server, &client)] {
            for outgoing in [message.clone().into(), Outgoing::shared(message.clone())]
                .into_iter()
                .take(if len < 1 << 20 { 2 } else { 1 })
            {
                from.write_outbound(outgoing);
                to.write_inbound(from.read_outbound());
                assert!(to.read_inbound().unwrap() == message, "{len} bytes");
            }
        }
    }
}

#[test]
fn a_client_masks_each_frame_anew() {
    let client = client(WebSocket::new(), "");
    let wire = [(); 3].map(|()| (client.write_outbound("same"), client.read_outbound()).1);
    assert!(wire.iter().all(|it| parse(it) == [(TEXT, "same".into())]));
    assert!(wire[0] != wire[1] || wire[1] != wire[2]);
}

#[test]
fn fragments_are_joined_around_pings_and_inside_characters() {
    let text = "aé€😀".as_bytes();
    let input = [
        masked(0x01, &text[..2]),
        masked(PING, "p"),
        masked(0, ""),
        masked(0, &text[2..7]),
        masked(0x80, &text[7..]),
    ];
    assert_eq!(echoed(&input.concat()), [(PONG, "p".into()), (TEXT, text.into()), (CLOSE, vec![])]);
}

#[test]
fn fragments_and_pings_can_be_written() {
    let server = server();
    for outgoing in
        [Outgoing::fragment("a"), Outgoing::ping("p"), Outgoing::fragment("b"), "c".into()]
    {
        server.write_outbound(outgoing);
    }
    assert_eq!(
        frames(&server),
        [(0x01, "a".into()), (PING, "p".into()), (0, "b".into()), (0x80, "c".into())]
    );
    server.write_inbound(masked(PONG, "p"));
    assert_eq!(*server.read_user_event().unwrap().downcast::<Pong>().unwrap(), Pong("p".into()));
    for (wrong, words) in
        [(Outgoing::ping(vec![0; 126]), "125"), (Close::new(1006, "").into(), "1006")]
    {
        assert_error(
            server.expect_error(|it| it.write_outbound(wrong)),
            ErrorKind::InvalidInput,
            words,
        );
    }
}

#[test]
fn a_bad_frame_is_answered_with_its_code_behind_the_earlier_replies() {
    let huge = [&[BINARY, 0xff][..], &(1_u64 << 62).to_be_bytes(), &[0; 4]].concat();
    for (input, code) in [
        (frame(TEXT, "unmasked", None), 1002),
        (masked(0xc1, "compressed"), 1002),
        (masked(0xa1, ""), 1002),
        (masked(0x83, ""), 1002),
        (masked(0x80, "no start"), 1002),
        ([masked(0x01, ""), masked(TEXT, "")].concat(), 1002),
        (masked(0x09, ""), 1002),
        (masked(PING, [0; 126]), 1002),
        (masked(CLOSE, [3]), 1002),
        (masked(CLOSE, 1006_u16.to_be_bytes()), 1002),
        (masked(CLOSE, [3, 232, 0xff]), 1007),
        (masked(TEXT, [0xc3]), 1007),
        (masked(0x01, [0xed, 0xa0]), 1007),
        (masked(BINARY, [0; 1001]), 1009),
        ([masked(0x02, [0; 1000]), masked(0x80, "x")].concat(), 1009),
        (huge, 1009),
    ] {
        let input = [masked(BINARY, [7; 1000]), input].concat();
        assert_eq!(echoed(&input), [(BINARY, vec![7; 1000]), close(code)]);
    }
}

#[test]
fn a_client_refuses_a_masked_frame() {
    let client = client(WebSocket::new(), "");
    assert_error(
        client.expect_error(|it| it.write_inbound(masked(TEXT, ""))),
        ErrorKind::Decode,
        "mask",
    );
    assert_eq!(frames(&client), [close(1002)]);
}

#[test]
fn a_text_is_checked_at_every_place_of_every_length() {
    for len in 1..42 {
        let text = "é".repeat(len / 8) + &"a".repeat(len - len / 8 * 2);
        assert_eq!(echoed(&masked(TEXT, &text))[0], (TEXT, text.into()));
        for at in 0..len {
            let mut wrong = vec![b'a'; len];
            wrong[at] = 0x80;
            let (channel, _) = serve(WebSocket::new(), "", echo);
            channel.write_inbound(masked(TEXT, wrong));
            assert_eq!(frames(&channel), [close(1007)], "at {at} of {len}");
        }
    }
}
