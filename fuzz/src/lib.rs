//! The checks that every decoder must pass.

#[path = "../../handlers/tests/handlers/support/decoding.rs"]
mod decoding;

use std::fmt::Debug;
use std::iter;

use arbitrary::Arbitrary;
use nioxide_handlers::channel::Decoder;
use nioxide_handlers::{Bytes, Result};

use crate::decoding::decode;

/// Bytes from a peer, and how they are cut into reads.
#[derive(Arbitrary, Debug)]
pub struct Stream<'a> {
    /// One less than the lengths of the reads, repeated as needed.
    cuts: [u8; 4],
    bytes: &'a [u8],
}

impl Stream<'_> {
    /// Checks that no message is over `limit` by the measure of `len`, and that cuts change nothing.
    pub fn check<D>(&self, decoder: D, limit: usize, len: fn(&D::Message) -> usize)
    where
        D: Decoder<Message: PartialEq + Debug> + Clone,
    {
        let decoder = WithinItsLimit(decoder);
        let whole = decode(decoder.clone(), [self.bytes]);
        for message in whole.iter().flatten() {
            assert!(len(message) <= limit, "{message:?} is over the limit of {limit}");
        }
        assert_eq!(decode(decoder, self.reads()), whole);
    }

    fn reads(&self) -> impl Iterator<Item = &[u8]> {
        let (mut cuts, mut rest) = (self.cuts.into_iter().cycle(), self.bytes);
        iter::from_fn(move || {
            let len = rest.len().min(usize::from(cuts.next()?) + 1);
            rest.split_off(..len).filter(|read| !read.is_empty())
        })
    }
}

/// Panics where the pipeline would have to step in, because the decoder waits on too many bytes.
#[derive(Clone)]
struct WithinItsLimit<D>(D);

impl<D: Decoder> Decoder for WithinItsLimit<D> {
    type Message = D::Message;

    fn decode(&mut self, input: &mut Bytes) -> Result<Option<D::Message>> {
        let before = input.len();
        let outcome = self.0.decode(input);
        if input.len() == before {
            assert!(matches!(outcome, Ok(None)), "it has an outcome, and consumed nothing");
            assert!(before <= self.0.max_unread_bytes(), "it waits on {before} bytes");
        }
        outcome
    }

    fn decode_eof(&mut self, input: &mut Bytes) -> Result<Option<D::Message>> {
        self.0.decode_eof(input)
    }
}
