#![no_main]

use libfuzzer_sys::fuzz_target;
use nioxide_fuzz::Stream;
use nioxide_handlers::{Bytes, FixedLengthDecoder};

fuzz_target!(|input: (u8, Stream)| {
    let (len, stream) = (input.0.into(), input.1);
    if let Ok(decoder) = FixedLengthDecoder::new(len) {
        stream.check(decoder, len, Bytes::len);
    }
});
