use nioxide_handlers::{ErrorKind, FixedLengthDecoder};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::*;

#[test]
fn a_length_of_zero_is_refused() {
    assert_error(FixedLengthDecoder::new(0).unwrap_err(), ErrorKind::InvalidInput, "zero");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn frames_are_whole_and_a_remainder_is_reported(
        len in 1..6_usize,
        stream in vec(any::<u8>(), 0..24),
    ) {
        let outcome = |chunk: &[u8]| if chunk.len() == len { frame(chunk) } else { CORRUPT };
        let expected: Vec<_> = stream.chunks(len).map(outcome).collect();
        assert_decodes(&FixedLengthDecoder::new(len).unwrap(), stream, &expected);
    }
}
