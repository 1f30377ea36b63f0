use nioxide_handlers::ErrorKind::{InvalidInput, LimitExceeded};
use nioxide_handlers::{
    LengthField as Field, LengthFieldCodec, LengthFieldDecoder, LengthFieldEncoder,
};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::*;

const FIELDS: [Field; 5] = [Field::U8, Field::U16, Field::U24, Field::U32, Field::I64];

#[test]
fn every_width_is_written_and_read_in_both_byte_orders() {
    let big_endian: [&[u8]; 5] =
        [b"\xc8", b"\x81\x02", b"\x01\x02\x03", b"\0\x01\x02\x03", b"\0\0\0\0\0\x01\x02\x03"];
    let lens = [200, 0x8102, 0x01_0203, 0x01_0203, 0x01_0203];
    for ((field, big), len) in FIELDS.into_iter().zip(big_endian).zip(lens) {
        let little: Vec<u8> = big.iter().rev().copied().collect();
        for (field, header) in [(field, big), (field.little_endian(), &little)] {
            let payload = vec![7; len];
            let wire = [header, &payload].concat();
            assert!(encode(LengthFieldEncoder::new(field), [payload.clone()]) == wire, "{field:?}");
            assert!(
                decode(LengthFieldCodec::new(field), [&*wire]) == [frame(payload)],
                "{field:?}"
            );
        }
    }
}

#[test]
fn a_frame_keeps_its_header_unless_that_is_stripped() {
    let builder = LengthFieldDecoder::builder(Field::U16).offset(1);
    let stream = b"T\0\x02hiU\0\0";
    assert_decodes(&builder.build().unwrap(), stream, &[frame("T\0\x02hi"), frame("U\0\0")]);
    assert_decodes(&builder.strip(3).build().unwrap(), stream, &[frame("hi"), frame("")]);
}

#[test]
fn a_length_may_count_itself_or_leave_bytes_out() {
    for (field, wire) in [
        (Field::U16.counting_itself(), "\0\x05abc"),
        (Field::U16.adjusted_by(1), "\0\x02abc"),
        (Field::U16.adjusted_by(-3), "\0\x06abc"),
        (Field::U16.adjusted_by(1).counting_itself(), "\0\x04abc"),
        (Field::U16.counting_itself().adjusted_by(1), "\0\x04abc"),
        (Field::U16.counting_itself().adjusted_by(7).counting_itself().adjusted_by(0), "\0\x05abc"),
    ] {
        assert_eq!(encode(LengthFieldCodec::new(field), ["abc"]), wire);
        assert_decodes(&LengthFieldCodec::new(field), wire, &[frame("abc")]);
    }
}

#[test]
fn a_frame_over_the_limit_is_skipped_with_one_error() {
    let stream = b"\x03abc\x04\x01a\x01b\x01c";
    let expected = [frame("abc"), TOO_LONG, frame("c")];
    let whole = LengthFieldDecoder::builder(Field::U8).strip(1).max_frame_len(4).build().unwrap();
    assert_decodes(&whole, stream, &expected);
    assert_decodes(&LengthFieldCodec::new(Field::U8).max_payload_len(3), stream, &expected);
}

#[test]
fn the_header_alone_brings_a_refusal_that_names_the_limit() {
    let error = refusal(LengthFieldCodec::new(Field::U32), &b"\xff\xff\xff\xff"[..]);
    assert_error(error, LimitExceeded, "4294967295 bytes is over the limit of 8388608 bytes");
    let whole = LengthFieldDecoder::builder(Field::U16).max_frame_len(10).build().unwrap();
    assert_error(refusal(whole, "\0\x09"), LimitExceeded, "11 bytes is over the limit of 10 bytes");
}

#[test]
fn extreme_lengths_and_limits_do_not_overflow() {
    let field = Field::I64.adjusted_by(i32::MAX);
    let header = i64::MAX.to_be_bytes();
    assert_decodes(&LengthFieldCodec::new(field), [header, header].concat(), &[TOO_LONG]);
    // Reserving what the header promises would abort the process.
    assert_decodes(&LengthFieldCodec::new(field).max_payload_len(usize::MAX), header, &[CORRUPT]);
}

#[test]
fn a_senseless_length_is_reported_and_its_header_skipped() {
    let negative = [&(-1_i64).to_be_bytes()[..], &0_i64.to_be_bytes(), b"ok"].concat();
    let codec = LengthFieldCodec::new(Field::I64.adjusted_by(2));
    assert_decodes(&codec, negative, &[CORRUPT, frame("ok")]);
    let codec = LengthFieldCodec::new(Field::U16.counting_itself());
    assert_decodes(&codec, "\0\x01\0\x04ok", &[CORRUPT, frame("ok")]);
}

#[test]
fn a_frame_shorter_than_what_is_stripped_is_reported_and_skipped() {
    let decoder = LengthFieldDecoder::builder(Field::U8).strip(3).build().unwrap();
    assert_decodes(&decoder, "\x01a\x04abcd\x02ab", &[CORRUPT, frame("cd"), frame("")]);
}

#[test]
fn a_partial_frame_at_the_end_is_reported() {
    for stream in ["\0\x01a\0", "\0\x01a\0\x01", "\0\x01a\0\x02b"] {
        assert_decodes(&LengthFieldCodec::new(Field::U16), stream, &[frame("a"), CORRUPT]);
    }
}

#[test]
fn settings_that_no_frame_could_pass_are_refused() {
    let builder = LengthFieldDecoder::builder(Field::U32).max_frame_len(6);
    assert!(builder.offset(2).strip(6).build().is_ok());
    for (builder, cause) in [
        (builder.max_frame_len(0), "max_frame_len of 0"),
        (builder.offset(3), "offset 3"),
        (builder.offset(usize::MAX).max_frame_len(usize::MAX), "offset"),
        (builder.strip(7), "7 bytes to strip"),
    ] {
        assert_error(builder.build().unwrap_err(), InvalidInput, cause);
    }
}

#[test]
fn a_length_that_the_field_cannot_hold_fails_the_write() {
    for (field, max) in [(Field::U8, 0xff), (Field::U16, 0xffff), (Field::U24, 0xff_ffff)] {
        let encoder = LengthFieldEncoder::new(field);
        assert_eq!(encode(encoder, [vec![0; max]])[0], 0xff);
        assert_error(write_error(encoder, vec![0; max + 1]), InvalidInput, &format!("0 to {max}"));
    }
    let encoder = LengthFieldEncoder::new(Field::I64.adjusted_by(2));
    assert_error(write_error(encoder, "a"), InvalidInput, "a length of -1");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_is_encoded_decodes_however_it_is_cut(
        field in prop::sample::select(&FIELDS[..]),
        is_little_endian: bool,
        adjustment in -3..=0,
        payloads in vec(vec(any::<u8>(), 0..14), 0..6),
    ) {
        let field = if is_little_endian { field.little_endian() } else { field };
        let codec = LengthFieldCodec::new(field.adjusted_by(adjustment)).max_payload_len(10);
        let expected: Vec<_> = payloads.iter().map(|payload| within(10, payload)).collect();
        assert_decodes(&codec, encode(codec.clone(), payloads), &expected);
    }
}
