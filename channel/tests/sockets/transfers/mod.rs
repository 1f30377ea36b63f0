//! Files and streams, and what their tests share.

mod files;
mod streams;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use crate::support::*;

/// Passes each write on and counts its bytes. It says that it changes none if `UNCHANGED`.
struct Counter<const UNCHANGED: bool>(Arc<AtomicUsize>);

impl<const UNCHANGED: bool> OutboundHandler for Counter<UNCHANGED> {
    type Write = Bytes;
    type Out = Bytes;
    const LEAVES_BYTES_UNCHANGED: bool = UNCHANGED;

    fn write(
        &mut self,
        ctx: &mut OutboundContext<Self>,
        bytes: Bytes,
        promise: ChannelPromise,
    ) -> Result<()> {
        self.0.fetch_add(bytes.len(), SeqCst);
        ctx.forward_write(bytes, promise);
        Ok(())
    }
}

struct Upper;

impl Encoder for Upper {
    type Message = Bytes;

    fn encode(&mut self, bytes: Bytes, output: &mut EncodeBuffer) -> Result<()> {
        output.put_bytes(bytes.to_ascii_uppercase().into());
        Ok(())
    }
}

/// One connection on which the kernel sends files, and one on which they are read in chunks.
fn both_ways(fx: &Fixture, options: &[ChannelOption]) -> [Connection; 2] {
    let in_chunks = |pipeline: Pipeline| pipeline.outbound(Counter::<false>(Arc::default()));
    [fx.accepted(options, ignore), fx.accepted_behind(in_chunks, options, ignore)]
}

/// Expects the first part of `whole` and, where the transport has one, a reset.
#[track_caller]
fn expect_cut_short(it: &Connection, whole: usize) {
    match it.channel.local_addr().unwrap() {
        Address::Ip(_) => it.peer.expect_reset(),
        _ => assert!(it.peer.take_rest().len() < whole),
    }
}
