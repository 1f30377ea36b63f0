#![no_main]

use libfuzzer_sys::fuzz_target;
use nioxide_fuzz::Stream;
use nioxide_handlers::{Bytes, DelimiterCodec};

fuzz_target!(|input: (u8, Vec<Vec<u8>>, Stream)| {
    let (limit, delimiters, stream) = (input.0.into(), input.1, input.2);
    let Ok(codec) = DelimiterCodec::new(&delimiters) else { return };
    let codec = codec.max_frame_len(limit);
    stream.check(codec.clone(), limit, Bytes::len);
    let longest = delimiters.iter().map(Vec::len).max().unwrap_or(0);
    stream.check(codec.keep_delimiters(), limit + longest, Bytes::len);
});
