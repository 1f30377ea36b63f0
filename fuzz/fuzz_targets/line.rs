#![no_main]

use libfuzzer_sys::fuzz_target;
use nioxide_fuzz::Stream;
use nioxide_handlers::{Bytes, LineCodec};

fuzz_target!(|input: (u8, Stream)| {
    let (limit, stream) = (input.0.into(), input.1);
    let codec = LineCodec::new().max_line_len(limit);
    stream.check(codec.clone(), limit, Bytes::len);
    stream.check(codec.keep_endings(), limit + 2, Bytes::len);
});
