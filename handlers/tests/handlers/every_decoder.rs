//! What every decoder promises about memory and time.

use std::iter;

use nioxide_bootstrap::prelude::*;
use nioxide_handlers::{
    DelimiterCodec, FixedLengthDecoder, LengthField, LengthFieldCodec, LineCodec, VarintCodec,
};

use crate::support::*;

trait Codec: Decoder<Message = Bytes> + Encoder<Message = Bytes> + Clone {}
impl<C: Decoder<Message = Bytes> + Encoder<Message = Bytes> + Clone> Codec for C {}

/// Calls a generic function with each codec, limited to `$limit` bytes.
macro_rules! with_each_codec {
    ($check:ident, $limit:expr) => {
        $check(LengthFieldCodec::new(LengthField::U32).max_payload_len($limit));
        $check(VarintCodec::new().max_payload_len($limit));
        $check(LineCodec::new().max_line_len($limit));
        $check(DelimiterCodec::new(["--", "never"]).unwrap().max_frame_len($limit));
    };
}

/// For each frame in `block`, whether keeping it keeps the block.
fn pins(decoder: impl Decoder<Message = Bytes>, block: Bytes) -> Vec<bool> {
    let channel = EmbeddedChannel::new(|pipeline| pipeline.decoder(decoder));
    channel.write_inbound(block.clone());
    let frames = iter::from_fn(|| channel.read_inbound());
    frames.map(|frame| block.as_ptr_range().contains(&frame.as_ptr())).collect()
}

#[test]
fn small_frames_are_copied_out_of_their_block_and_large_ones_share_it() {
    fn check(codec: impl Codec) {
        let wire = |lens: &[usize]| encode(codec.clone(), lens.iter().map(|&len| vec![1; len]));
        assert_eq!(
            pins(codec.clone(), wire(&[64, 30_000, 30_000, 64])),
            [false, true, true, false]
        );
        assert_eq!(pins(codec.clone(), wire(&[64])), [true]);
    }
    with_each_codec!(check, usize::MAX);
    let fixed = || FixedLengthDecoder::new(64).unwrap();
    assert_eq!(pins(fixed(), vec![1; 64 * 65].into()), [false; 65]);
    assert_eq!(pins(fixed(), vec![1; 64 * 64].into()), [true; 64]);
}

#[test]
fn a_small_frame_behind_a_refused_one_is_copied_too() {
    fn check(mut codec: impl Codec) {
        let block = encode(codec.clone(), [vec![1; 50_000], vec![1; 64]]);
        let mut input = block.clone();
        assert!(codec.decode(&mut input).is_err());
        let frame = codec.decode(&mut input).unwrap().unwrap();
        assert!(!block.as_ptr_range().contains(&frame.as_ptr()));
    }
    with_each_codec!(check, 64);
}

#[test]
fn a_refused_frame_is_not_kept_while_it_arrives() {
    fn check(mut codec: impl Codec) {
        let mut errors = 0;
        for read in encode(codec.clone(), [vec![1; 50_000]]).chunks(1000) {
            let mut input = Bytes::copy_from_slice(read);
            errors += usize::from(codec.decode(&mut input).is_err());
            assert_eq!(input, "");
        }
        assert_eq!(errors, 1);
    }
    with_each_codec!(check, 64);
}

#[test]
fn a_limit_above_the_pipelines_own_holds() {
    fn check(codec: impl Codec) {
        assert!(codec.max_unread_bytes() >= 1 << 30);
    }
    with_each_codec!(check, 1 << 30);
    assert_eq!(FixedLengthDecoder::new(1 << 30).unwrap().max_unread_bytes(), 1 << 30);
}

/// The marker is planted among bytes that were searched, where only a second search would find it.
#[test]
fn no_byte_is_searched_twice() {
    fn check(mut decoder: impl Decoder<Message = Bytes>) {
        assert_eq!(decoder.decode(&mut "abc".into()).unwrap(), None);
        assert_eq!(decoder.decode(&mut "a\ncd\n".into()).unwrap().unwrap(), "a\ncd");
    }
    check(LineCodec::new());
    check(DelimiterCodec::new(["\n", "never"]).unwrap());
}

/// Copying what is unread on each read would move about 60 GB.
#[test]
fn a_large_frame_may_arrive_in_many_small_reads() {
    fn check(codec: impl Codec) {
        let payload = vec![1; 4 << 20];
        let wire = encode(codec.clone(), [payload.clone()]);
        assert!(decode(codec, wire.chunks(150)) == [frame(payload)]);
    }
    with_each_codec!(check, 4 << 20);
}
