#![no_main]

use libfuzzer_sys::fuzz_target;
use nioxide_fuzz::Stream;
use nioxide_handlers::{LineCodec, Utf8};

fuzz_target!(|input: (u8, Stream)| {
    let (limit, stream) = (input.0.into(), input.1);
    stream.check(Utf8(LineCodec::new().max_line_len(limit)), limit, String::len);
});
