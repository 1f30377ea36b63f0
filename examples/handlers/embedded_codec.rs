//! Drives stock handlers with no socket: lines in any split, one that is too long, and a timeout.
//!
//! ```text
//! cargo run --example embedded_codec
//! ```

use std::convert::Infallible;
use std::time::Duration;

use nioxide_handlers::channel::EmbeddedChannel;
use nioxide_handlers::{LineCodec, ReadTimeoutHandler, Utf8};

const PATIENCE: Duration = Duration::from_secs(30);

fn greeter() -> EmbeddedChannel<Infallible, String> {
    EmbeddedChannel::new(|pipeline| {
        pipeline
            .inbound(ReadTimeoutHandler::new(PATIENCE))
            .codec(Utf8(LineCodec::new().max_line_len(10)))
            .on_read(|ctx, name| ctx.write_and_flush(format!("Hello, {name}!")))
    })
}

fn main() {
    let channel = greeter();
    for piece in ["Ad", "a\r\nGrace\n"] {
        channel.write_inbound(piece);
        println!("{piece:?} is answered by {:?}", channel.read_outbound());
    }
    println!("a long line: {}", channel.expect_error(|it| it.write_inbound("far too many bytes")));
    println!("a silent peer: {}", greeter().expect_error(|it| it.advance_time(PATIENCE)));
}
