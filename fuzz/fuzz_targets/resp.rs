#![no_main]

#[path = "../../examples/handlers/redis_server/inline.rs"]
mod inline;
#[allow(dead_code, reason = "only the decoder is fuzzed")]
#[path = "../../examples/handlers/redis_server/resp.rs"]
mod resp;

use libfuzzer_sys::fuzz_target;
use nioxide_fuzz::Stream;
use nioxide_handlers::Bytes;

fuzz_target!(|input: (u8, Stream)| {
    let (limit, stream) = (input.0.into(), input.1);
    let len = |command: &resp::Command| command.iter().map(Bytes::len).sum();
    stream.check(resp::RespCodec::with_limit(limit), limit, len);
});
