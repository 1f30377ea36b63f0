//! A client on the site's own loops, which pauses its reading at random.

use nioxide_bootstrap::executor::Promise;
use nioxide_bootstrap::prelude::*;

use super::client;
use crate::PATIENCE;
use crate::ledger::{Kind, LEDGER, Ticket, watch};
use crate::random::{Rng, Stream};
use crate::site::Site;

#[derive(Clone, Copy)]
enum Ending {
    Close,
    HalfClose,
    Abort,
}

pub(super) fn converse(site: &Site, rng: &mut Rng) -> Result<()> {
    let (mut sent, len) = (Stream::new(rng), rng.size(4 << 20));
    let (echoed, all_echoed) = promise();
    let (expected, own_rng) = (sent.clone(), rng.fork());
    let build = move |pipeline: Pipeline| {
        let ticket = Ticket::issue(Kind::Channel);
        pipeline.inbound(Checker { expected, missing: len, echoed, rng: own_rng, ticket })
    };
    let bootstrap = client(site, rng);
    let writer = site.dial(|to| bootstrap.connect_with(to, build).wait_timeout(PATIENCE))?;
    let channel = writer.channel();
    let closed = watch(channel.closed());

    let mut promised = Vec::new();
    for piece in sent.pieces(len, rng) {
        match rng.within(0..=2) {
            0 => writer.write(piece)?,
            1 => writer.write_and_flush(piece)?,
            _ => promised.push(watch(writer.write_tracked(piece)?)),
        }
    }
    match rng.pick(&[Ending::Close, Ending::HalfClose, Ending::Abort]) {
        Ending::Close => {
            writer.flush();
            all_echoed.wait_timeout(PATIENCE)?;
            promised.push(watch(channel.close()));
        }
        Ending::HalfClose => promised.extend([watch(channel.shutdown_output()), all_echoed]),
        Ending::Abort => {
            LEDGER.count(Kind::Reset, 1);
            promised = vec![watch(channel.abort())];
        }
    }
    promised.into_iter().chain([closed]).try_for_each(|future| future.wait_timeout(PATIENCE))
}

struct Checker {
    expected: Stream,
    missing: usize,
    echoed: Promise<()>,
    rng: Rng,
    ticket: Ticket,
}

impl InboundHandler for Checker {
    type In = Bytes;
    type Next = Infallible;
    type Out = Bytes;

    fn channel_read(&mut self, ctx: &mut Context<Self>, bytes: Bytes) -> Result<()> {
        self.expected.check(&bytes);
        match self.missing.checked_sub(bytes.len()) {
            Some(missing) => self.missing = missing,
            None => LEDGER.report("more bytes came back than were sent"),
        }
        if self.missing == 0 {
            self.echoed.try_complete(Ok(()));
        }
        if self.rng.one_in(4) {
            let pause = ctx.pause_reading();
            // A loop that is ending refuses the timer, which ends the pause at once.
            _ = ctx.schedule(self.rng.micros(2000), move |_, _| {
                drop(pause);
                Ok(())
            });
        }
        Ok(())
    }

    fn handler_removed(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.ticket.end();
        self.echoed.try_complete(Err(Error::other(format!("{} bytes short", self.missing))));
        Ok(())
    }
}
