//! Compressing and inflating messages.
//!
//! A direction that keeps no context borrows its state from the thread for each message, so that an idle
//! connection holds none.

use std::cell::Cell;

use flate2::{Compress, Decompress, FlushCompress, FlushDecompress, Status};

use super::Close;
use super::frame::Violation;
use crate::{Error, ErrorKind, Result};

/// A sender leaves out these last bytes of its flush.
const TAIL: [u8; 4] = [0, 0, 0xff, 0xff];
const STEP: usize = 8 << 10;
/// Higher ones cost several times the loop's time, and gain little.
const LEVEL: u32 = 2;
/// A shorter message seldom shrinks.
const SHORTEST_COMPRESSED: usize = 32;
const MOST_GROWTH: usize = 8;
/// zlib cannot keep to a smaller window, so then nothing is compressed.
const FEWEST_WINDOW_BITS: u8 = 9;
/// About what the library allocates for each.
const COMPRESSOR_SIZE: usize = 380 << 10;
const INFLATER_SIZE: usize = 48 << 10;

thread_local! {
    /// With its window's bits.
    static SPARE_COMPRESSOR: Cell<Option<(Compress, u8)>> = const { Cell::new(None) };
    static SPARE_INFLATER: Cell<Option<Decompress>> = const { Cell::new(None) };
}

/// What a handshake has agreed on, as one side sees it.
#[derive(Clone, Copy)]
pub(super) struct Agreement {
    pub(super) sends_with_context: bool,
    pub(super) receives_with_context: bool,
    pub(super) sending_window_bits: u8,
}

pub(super) struct Deflater {
    agreement: Agreement,
    compressor: Option<Compress>,
}

impl Deflater {
    pub(super) fn new(agreement: Agreement) -> Self {
        Self { agreement, compressor: None }
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.compressor.as_ref().map_or(0, |_| COMPRESSOR_SIZE)
    }

    /// `None` if `message` is better sent as it is.
    pub(super) fn compress(&mut self, message: &[u8]) -> Result<Option<Vec<u8>>> {
        let bits = self.agreement.sending_window_bits;
        if message.len() < SHORTEST_COMPRESSED || bits < FEWEST_WINDOW_BITS {
            return Ok(None);
        }
        let spare = || SPARE_COMPRESSOR.take().filter(|it| it.1 == bits).map(|it| it.0);
        let new = || Compress::new_with_window_bits(flate2::Compression::new(LEVEL), false, bits);
        let mut compressor = self.compressor.take().or_else(spare).unwrap_or_else(new);
        let compressed = compress(&mut compressor, message)?;
        // A short message that has grown a little may still make the next ones shrink.
        if self.agreement.sends_with_context && compressed.len() < message.len() + MOST_GROWTH {
            self.compressor = Some(compressor);
            return Ok(Some(compressed));
        }
        // The peer's context has only what came compressed, but a sender may always start afresh.
        compressor.reset();
        SPARE_COMPRESSOR.set(Some((compressor, bits)));
        Ok(Some(compressed).filter(|it| it.len() < message.len()))
    }
}

pub(super) struct Inflater {
    keeps_context: bool,
    inflater: Option<Decompress>,
}

impl Inflater {
    pub(super) fn new(agreement: Agreement) -> Self {
        Self { keeps_context: agreement.receives_with_context, inflater: None }
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.inflater.as_ref().map_or(0, |_| INFLATER_SIZE)
    }

    /// Appends what `input` stands for to `message`, which may grow to `limit`.
    pub(super) fn inflate(
        &mut self,
        mut input: &[u8],
        message: &mut Vec<u8>,
        limit: usize,
    ) -> Result<(), Violation> {
        const CORRUPT: Violation =
            Violation { code: Close::INVALID_DATA, why: "a message cannot be inflated" };
        let inflater = self
            .inflater
            .get_or_insert_with(|| SPARE_INFLATER.take().unwrap_or_else(|| Decompress::new(false)));
        let mut step = [0; STEP];
        loop {
            let before = (inflater.total_in(), inflater.total_out());
            let status = inflater.decompress(input, &mut step, FlushDecompress::None);
            let (taken, made) = (
                (inflater.total_in() - before.0) as usize,
                (inflater.total_out() - before.1) as usize,
            );
            if made > limit - message.len() {
                return Err(Violation::TOO_BIG);
            }
            message.extend_from_slice(&step[..made]);
            input = &input[taken..];
            match status.map_err(|_| CORRUPT)? {
                // A sender may mark a block as final, and go on.
                Status::StreamEnd => inflater.reset(false),
                _ if taken + made == 0 && !input.is_empty() => return Err(CORRUPT),
                _ => {}
            }
            if input.is_empty() && made < STEP {
                return Ok(());
            }
        }
    }

    /// Appends the rest of a message whose last frame has been inflated.
    pub(super) fn finish(&mut self, message: &mut Vec<u8>, limit: usize) -> Result<(), Violation> {
        if self.inflater.as_ref().is_some_and(|it| it.total_in() > 0) {
            self.inflate(&TAIL, message, limit)?;
        }
        if let Some(mut inflater) = self.inflater.take_if(|_| !self.keeps_context) {
            inflater.reset(false);
            SPARE_INFLATER.set(Some(inflater));
        }
        Ok(())
    }
}

fn compress(compressor: &mut Compress, mut input: &[u8]) -> Result<Vec<u8>> {
    let (mut output, mut step) = (Vec::new(), [0; STEP]);
    loop {
        let before = (compressor.total_in(), compressor.total_out());
        compressor.compress(input, &mut step, FlushCompress::Sync).map_err(|cause| {
            Error::with_source(ErrorKind::Other, "cannot compress a message", cause)
        })?;
        let made = (compressor.total_out() - before.1) as usize;
        output.extend_from_slice(&step[..made]);
        input = &input[(compressor.total_in() - before.0) as usize..];
        if input.is_empty() && made < STEP {
            output.truncate(output.len().saturating_sub(TAIL.len()));
            return Ok(output);
        }
    }
}
