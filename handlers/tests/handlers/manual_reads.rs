//! With auto-read off, a decoder asks for more only while a request for a message is unmet.

use std::iter;

use nioxide_bootstrap::prelude::*;
use nioxide_handlers::{
    DelimiterCodec, FixedLengthDecoder, IdleStateHandler, LengthField, LengthFieldCodec, LineCodec,
    ReadTimeoutHandler, VarintCodec,
};

use crate::support::{logger, secs};

/// `wire` is one frame for `decoder`.
fn assert_neither_stalls_nor_overreads(decoder: impl Decoder, wire: &[u8]) {
    let channel = EmbeddedChannel::with_settings(
        |builder| builder.option(ChannelOption::AutoRead(false)),
        |pipeline| {
            pipeline
                .duplex(logger())
                .duplex(IdleStateHandler::new().all_idle(secs(1)))
                .decoder(decoder)
                .inbound(ReadTimeoutHandler::new(secs(1)))
        },
    );
    let frames = || iter::from_fn(|| channel.read_inbound()).count();
    let (front, back) = wire.split_at(wire.len() / 2);

    channel.channel().read();
    wire.iter().for_each(|&byte| channel.write_inbound(vec![byte]));
    assert_eq!(frames(), 1, "one request lasts until it has a frame");

    channel.write_inbound([wire, wire, wire, front].concat());
    channel.write_inbound(back.to_vec());
    channel.write_inbound(wire.to_vec());
    assert_eq!(frames(), 0, "nothing is read without a request");
    channel.channel().read();
    assert_eq!(frames(), 3, "the partial frame behind whole ones asks for nothing");
    for _ in 0..2 {
        channel.channel().read();
        assert_eq!(frames(), 1);
    }
}

#[test]
fn no_decoder_stalls_or_overreads() {
    assert_neither_stalls_nor_overreads(LengthFieldCodec::new(LengthField::U16), b"\0\x04abcd");
    assert_neither_stalls_nor_overreads(VarintCodec::new(), b"\x04abcd");
    assert_neither_stalls_nor_overreads(LineCodec::new(), b"abcd\r\n");
    assert_neither_stalls_nor_overreads(DelimiterCodec::new(["END"]).unwrap(), b"aEND");
    assert_neither_stalls_nor_overreads(FixedLengthDecoder::new(4).unwrap(), b"abcd");
}
