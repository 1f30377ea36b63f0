//! The protocol without a socket, and then the whole server.

use std::time::Duration;

use nioxide_bootstrap::prelude::*;

use crate::protocol::protocol;

#[test]
fn adds_however_the_bytes_arrive() {
    let channel = EmbeddedChannel::new(protocol);
    channel.write_inbound("ADD 2\r\nad");
    channel.write_inbound("d 40\n");
    assert_eq!(channel.read_outbound(), "TOTAL 2\nTOTAL 42\n");
}

#[test]
fn goes_on_after_a_bad_command_and_stops_at_quit() {
    let channel = EmbeddedChannel::new(protocol);
    channel.write_inbound("ADD two\nADD 2\nQUIT\nADD 3\n");
    assert_eq!(channel.read_outbound(), "ERR not a number\nTOTAL 2\nBYE\n");
    assert!(!channel.channel().is_open());
}

#[test]
fn closes_on_a_long_line() {
    let channel = EmbeddedChannel::new(protocol);
    let error = channel.expect_error(|channel| channel.write_inbound("x".repeat(101)));
    assert_eq!(error.kind(), ErrorKind::LimitExceeded);
    assert!(!channel.channel().is_open());
}

#[test]
fn closes_after_a_silent_minute() {
    let channel = EmbeddedChannel::new(protocol);
    channel.advance_time(Duration::from_secs(59));
    let error = channel.expect_error(|channel| channel.advance_time(Duration::from_secs(1)));
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert!(!channel.channel().is_open());
}

#[test]
fn serves_a_tls_client_and_drains() -> Result<(), Box<dyn std::error::Error>> {
    use nioxide_handlers::tls::TlsHandler;
    use nioxide_handlers::{LineCodec, Utf8};
    const LIMIT: Duration = Duration::from_secs(30);

    let (server_config, client_config) = crate::tls::self_signed()?;
    let group = NioEventLoopGroup::new(1)?;
    let server = crate::start(&group, "127.0.0.1:0", server_config)?;

    let address = server.local_addr().expect("bound");
    let connecting = Bootstrap::new(&group).connect_messages(address, |pipeline| {
        let tls = TlsHandler::client(client_config, "localhost")?;
        Ok(pipeline.duplex(tls).codec(Utf8(LineCodec::new())))
    });
    let conversation = group.spawn(async move {
        let mut client = connecting.await?;
        client.send("ADD 42").await?;
        let reply = client.recv().await?;
        let report = server.drain(LIMIT).await?;
        Ok::<_, Error>((reply, report, client.recv().await?))
    });

    let (reply, report, after_the_drain) = conversation.wait_timeout(LIMIT)??;
    assert_eq!(reply.as_deref(), Some("TOTAL 42"));
    assert_eq!((report.finished, report.cut), (1, 0));
    assert_eq!(after_the_drain, None);
    Ok(group.shutdown_gracefully().wait()?)
}
