#![no_main]

use libfuzzer_sys::fuzz_target;
use nioxide_fuzz::Stream;
use nioxide_handlers::{Bytes, VarintCodec};

fuzz_target!(|input: (Option<u8>, Stream)| {
    let (limit, stream) = (input.0.map_or(usize::MAX, usize::from), input.1);
    stream.check(VarintCodec::new().max_payload_len(limit), limit, Bytes::len);
});
