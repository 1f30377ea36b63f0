#![no_main]

use libfuzzer_sys::fuzz_target;
use nioxide_fuzz::Stream;
use nioxide_handlers::FixedLengthDecoder;
use nioxide_handlers::proxy_protocol::AcceptProxyHeader;

const OPENINGS: [&[u8]; 5] = [
    b"",
    b"PROXY ",
    b"PROXY TCP4 192.0.2.7 192.0.2.8 1 ",
    b"PROXY TCP6 ::1 ::",
    b"\r\n\r\n\0\r\nQUIT\n",
];

fuzz_target!(|input: (u8, Stream)| {
    let (opening, stream) = (OPENINGS[usize::from(input.0) % OPENINGS.len()], input.1);
    stream.check_pipeline(opening, |pipeline, witness| {
        let payload = pipeline.duplex(AcceptProxyHeader::new().keep_header());
        payload.decoder(FixedLengthDecoder::new(1).unwrap()).inbound(witness.stage())
    });
});
