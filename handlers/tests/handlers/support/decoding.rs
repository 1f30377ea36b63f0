//! Running a decoder in a real pipeline. The fuzz targets use this too.

use std::marker::PhantomData;

use nioxide_handlers::channel::{Context, Decoder, EmbeddedChannel, InboundHandler};
use nioxide_handlers::{Bytes, Error, ErrorKind, Result};

/// A message, or the kind of an error.
pub(crate) type Outcome<T = Bytes> = Result<T, ErrorKind>;

/// Passes errors on as messages, which keeps the channel open and shows their order.
struct Outcomes<T>(PhantomData<T>);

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
    let outcomes = Outcomes(PhantomData);
    let channel = EmbeddedChannel::new(|pipeline| pipeline.decoder(decoder).inbound(outcomes));
    reads.into_iter().for_each(|read| channel.write_inbound(read.to_vec()));
    channel.write_inbound_eof();
    std::iter::from_fn(|| channel.read_inbound()).collect()
}
