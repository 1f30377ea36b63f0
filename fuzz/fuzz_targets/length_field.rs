#![no_main]

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use nioxide_fuzz::Stream;
use nioxide_handlers::{Bytes, LengthField as Field, LengthFieldCodec, LengthFieldDecoder};

#[derive(Arbitrary, Debug)]
struct Settings {
    width: u8,
    is_little_endian: bool,
    counts_itself: bool,
    adjustment: i8,
    offset: u8,
    strip: u8,
    limit: Option<u8>,
}

fuzz_target!(|input: (Settings, Stream)| {
    let (settings, stream) = input;
    let widths = [Field::U8, Field::U16, Field::U24, Field::U32, Field::I64];
    let field = widths[usize::from(settings.width) % widths.len()];
    let field = if settings.is_little_endian { field.little_endian() } else { field };
    let field = if settings.counts_itself { field.counting_itself() } else { field };
    let field = field.adjusted_by(settings.adjustment.into());
    let limit = settings.limit.map_or(usize::MAX, usize::from);
    stream.check(LengthFieldCodec::new(field).max_payload_len(limit), limit, Bytes::len);

    let (offset, strip) = (settings.offset.into(), settings.strip.into());
    let builder = LengthFieldDecoder::builder(field).offset(offset).strip(strip);
    if let Ok(decoder) = builder.max_frame_len(limit).build() {
        stream.check(decoder, limit - strip, Bytes::len);
    }
});
