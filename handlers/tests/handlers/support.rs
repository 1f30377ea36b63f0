//! Running a decoder over a stream, however that is cut into reads.

use std::fmt::Debug;

use nioxide_bootstrap::prelude::*;
use proptest::test_runner::{Config, RngSeed};

/// A message, or the kind of an error.
pub(crate) type Outcome<T = Bytes> = Result<T, ErrorKind>;

pub(crate) const TOO_LONG: Outcome = Err(ErrorKind::LimitExceeded);
pub(crate) const CORRUPT: Outcome = Err(ErrorKind::Decode);

pub(crate) fn frame(bytes: impl AsRef<[u8]>) -> Outcome {
    Ok(Bytes::copy_from_slice(bytes.as_ref()))
}

pub(crate) fn seeded() -> Config {
    Config {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Passes errors on as messages, which keeps the channel open and shows their order.
struct Outcomes<T>(std::marker::PhantomData<T>);

impl<T: 'static> InboundHandler for Outcomes<T> {
    type In = T;
    type Next = Outcome<T>;
    type Out = Bytes;

    fn channel_read(&mut self, ctx: &mut Context<Self>, message: T) -> Result<()> {
        ctx.fire_channel_read(Ok(message));
        Ok(())
    }

    fn exception_caught(&mut self, ctx: &mut Context<Self>, error: Error) -> Result<()> {
        ctx.fire_channel_read(Err(error.kind()));
        Ok(())
    }
}

/// What `decoder` makes of `reads` and the end of the stream.
pub(crate) fn decode<'a, D: Decoder>(
    decoder: D,
    reads: impl IntoIterator<Item = &'a [u8]>,
) -> Vec<Outcome<D::Message>> {
    let outcomes = Outcomes(std::marker::PhantomData);
    let channel = EmbeddedChannel::new(|pipeline| pipeline.decoder(decoder).inbound(outcomes));
    reads.into_iter().for_each(|read| channel.write_inbound(read.to_vec()));
    channel.write_inbound_eof();
    std::iter::from_fn(|| channel.read_inbound()).collect()
}

/// Checks `stream` cut in two at every point, and in reads of one, two and three bytes.
#[track_caller]
pub(crate) fn assert_decodes<D: Decoder<Message: PartialEq + Debug> + Clone>(
    decoder: &D,
    stream: impl AsRef<[u8]>,
    expected: &[Outcome<D::Message>],
) {
    let stream = stream.as_ref();
    for at in 0..=stream.len() {
        let reads = [&stream[..at], &stream[at..]];
        assert_eq!(decode(decoder.clone(), reads), expected, "cut at {at}");
    }
    for len in 1..=3 {
        assert_eq!(decode(decoder.clone(), stream.chunks(len)), expected, "reads of {len}");
    }
}

/// The error that `decoder` gives on reading `bytes`, before anything more arrives.
#[track_caller]
pub(crate) fn refusal(decoder: impl Decoder, bytes: impl Into<Bytes>) -> Error {
    let channel = EmbeddedChannel::new(|pipeline| pipeline.decoder(decoder));
    channel.expect_error(|channel| channel.write_inbound(bytes))
}

#[track_caller]
pub(crate) fn encode<E: Encoder>(
    encoder: E,
    messages: impl IntoIterator<Item: Into<E::Message>>,
) -> Bytes {
    let channel = EmbeddedChannel::new(|pipeline| pipeline.encoder(encoder));
    messages.into_iter().for_each(|message| _ = channel.write_outbound(message));
    channel.read_outbound()
}

/// The error with which `encoder` fails the write of `message`, of which it must send nothing.
#[track_caller]
pub(crate) fn write_error<E: Encoder>(encoder: E, message: impl Into<E::Message>) -> Error {
    let channel = EmbeddedChannel::new(|pipeline| pipeline.encoder(encoder));
    let error = channel.expect_error(|channel| channel.write_outbound(message));
    assert_eq!(channel.read_outbound(), "");
    error
}

#[track_caller]
pub(crate) fn assert_error(error: Error, kind: ErrorKind, words: &str) {
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "{error:?} does not say {words:?}");
}
