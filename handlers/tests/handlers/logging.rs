use std::fmt;

use nioxide_bootstrap::prelude::*;
use nioxide_handlers::{Level, LoggingHandler};

use crate::support::{log_of, logger};

/// The lines that `handler` logs for the one message that `convert` makes of `bytes`.
fn log_of_read<M: fmt::Debug + 'static>(
    handler: LoggingHandler<M, Bytes>,
    convert: fn(Bytes) -> M,
    bytes: &'static [u8],
) -> Vec<String> {
    let channel = EmbeddedChannel::new(|pipeline| pipeline.map(convert).duplex(handler));
    channel.write_inbound(bytes);
    let log = log_of(channel.channel(), Level::DEBUG);
    log.iter().find(|it| it.starts_with("read")).unwrap().lines().map(str::to_owned).collect()
}

/// Shows its text as it is.
struct Raw(Bytes);

impl fmt::Debug for Raw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(str::from_utf8(&self.0).unwrap())
    }
}

#[test]
fn a_connection_is_logged_from_start_to_end_and_passes_unchanged() {
    let channel = EmbeddedChannel::new(|it| it.duplex(logger().max_shown(0)));
    channel.write_inbound("abc");
    channel.write_outbound("de");
    channel.set_writable(false);
    channel.set_writable(true);
    let fired = channel.with_pipeline(|live| {
        live.fire_user_event(Box::new(7));
        Ok(())
    });
    fired.unwrap();
    channel.channel().shutdown_output();
    channel.write_inbound_eof();
    assert_eq!(channel.read_inbound().unwrap(), "abc");
    assert_eq!(channel.read_outbound(), "de");
    assert!(channel.read_user_event().unwrap().is::<i32>());
    let log = log_of(channel.channel(), Level::DEBUG);
    let expected = "registered, active, read 3 bytes, read complete, write 2 bytes, flush, \
                    unwritable, writable, user event, shut down output, read complete, \
                    end of input, close, inactive: closed by the peer, unregistered";
    assert_eq!(log.join(", "), expected);
}

#[test]
fn bytes_are_dumped_with_only_printable_ones_as_text() {
    let log = log_of_read(logger(), |it| it, b"GET /\x1b[2J\r\n\0\x7f\xff ~ok");
    let expected = [
        "read 18 bytes",
        "00000000  47 45 54 20 2f 1b 5b 32  4a 0d 0a 00 7f ff 20 7e  |GET /.[2J..... ~|",
        "00000010  6f 6b                                             |ok|",
    ];
    assert_eq!(log, expected);
}

#[test]
fn a_long_message_is_cut_short() {
    let log = log_of_read(logger().max_shown(16), |it| it, &[b'a'; 100]);
    assert_eq!((log.len(), &*log[0], &*log[2]), (3, "read 100 bytes", "... and 84 more"));
    assert_eq!(log_of_read(logger().max_shown(4), Raw, "a€€".as_bytes()), ["read a€..."]);
    assert_eq!(log_of_read(logger().max_shown(4), Raw, b"abcd"), ["read abcd"]);
}

#[test]
fn a_peer_cannot_forge_a_line_through_a_message_or_an_error() {
    const FORGERY: &str = "\"é\"\r\nERROR \x1b[2J\u{9b}\u{202e}\u{2028}";
    let escaped = r#""é"\r\nERROR \u{1b}[2J\u{9b}\u{202e}\u{2028}"#;
    let log = log_of_read(logger(), Raw, FORGERY.as_bytes());
    assert_eq!(log, [format!("read {escaped}")]);

    let channel = EmbeddedChannel::new(|pipeline| {
        pipeline.on_read(|_, _| Err(Error::other(FORGERY))).duplex(logger())
    });
    channel.expect_error(|channel| channel.write_inbound("x"));
    let log = log_of(channel.channel(), Level::DEBUG);
    for event in ["error", "inactive"] {
        assert!(log.contains(&format!("{event}: {escaped}")), "{log:?}");
    }
}

#[test]
fn it_logs_at_its_level() {
    for level in [Level::ERROR, Level::WARN, Level::INFO, Level::DEBUG] {
        let channel = EmbeddedChannel::new(|pipeline| pipeline.duplex(logger().level(level)));
        assert_eq!(log_of(channel.channel(), level), ["registered", "active"]);
    }
}

#[test]
fn nothing_is_formatted_at_a_level_that_is_off() {
    let channel = EmbeddedChannel::new(|it| it.map(Raw).duplex(logger().level(Level::TRACE)));
    // Formatting this would panic.
    channel.write_inbound(&b"\xff"[..]);
    assert_eq!(channel.read_inbound().unwrap().0, b"\xff"[..]);
}
