use nioxide_handlers::{ErrorKind, VarintCodec};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::*;

#[test]
fn the_length_takes_a_byte_for_each_seven_bits() {
    let prefixes: [&[u8]; 5] = [b"\0", b"\x7f", b"\x80\x01", b"\xff\x7f", b"\x80\x80\x01"];
    for (len, prefix) in [0, 127, 128, 16_383, 16_384].into_iter().zip(prefixes) {
        let wire = [prefix, &vec![9; len]].concat();
        assert!(encode(VarintCodec::new(), [vec![9; len]]) == wire, "{len} bytes");
        assert!(decode(VarintCodec::new(), [&*wire]) == [frame(vec![9; len])], "{len} bytes");
    }
}

#[test]
fn the_length_alone_brings_a_refusal_that_names_the_limit() {
    let error = refusal(VarintCodec::new(), [&[0xff; 8][..], b"\x7f"].concat());
    let words = format!("{} bytes is over the limit of 8388608 bytes", i64::MAX);
    assert_error(error, ErrorKind::LimitExceeded, &words);
}

#[test]
fn a_length_that_does_not_end_is_reported_and_skipped() {
    let stream = [&[0x80; 9][..], b"\x81\0a"].concat();
    assert_decodes(&VarintCodec::new(), stream, &[CORRUPT, frame("a")]);
}

#[test]
fn a_partial_frame_at_the_end_is_reported() {
    let huge = [&[0xff; 8][..], b"\x7f"].concat();
    for stream in [&b"\x80"[..], b"\x02a", &huge] {
        assert_decodes(&VarintCodec::new().max_payload_len(usize::MAX), stream, &[CORRUPT]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, ..seeded() })]

    #[test]
    fn what_is_encoded_decodes_however_it_is_cut(
        payloads in vec(prop_oneof![vec(any::<u8>(), 0..4), vec(any::<u8>(), 126..132)], 0..4),
    ) {
        let codec = VarintCodec::new().max_payload_len(129);
        let expected: Vec<_> = payloads.iter().map(|payload| within(129, payload)).collect();
        assert_decodes(&codec, encode(codec.clone(), payloads), &expected);
    }
}
