#![no_main]

use libfuzzer_sys::fuzz_target;
use nioxide_fuzz::Stream;
use nioxide_handlers::FixedLengthDecoder;
use nioxide_handlers::tunnel::Tunnel;

/// Each proxy, with how its replies begin.
const PROXIES: [(&str, &[u8]); 4] = [
    ("socks5://proxy:1080", b""),
    ("socks5://ann:secret@proxy:1080", b"\x05"),
    ("http://proxy:3128", b"HTTP/1.1 "),
    ("http://proxy:3128", b"HTTP/1.1 200 OK\r\n"),
];

fuzz_target!(|input: (u8, Stream)| {
    let ((url, opening), stream) = (PROXIES[usize::from(input.0) % PROXIES.len()], input.1);
    let tunnel: Tunnel = url.parse().unwrap();
    stream.check_pipeline(opening, |pipeline, witness| {
        let payload = pipeline.duplex(tunnel.to("target", 443).unwrap());
        payload.decoder(FixedLengthDecoder::new(1).unwrap()).inbound(witness.stage())
    });
});
