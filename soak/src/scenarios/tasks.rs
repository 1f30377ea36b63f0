//! Tasks, futures and timers, given to the loops that carry the traffic.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use nioxide_bootstrap::executor::sleep;
use nioxide_bootstrap::prelude::*;

use crate::PATIENCE;
use crate::ledger::{Kind, LEDGER, Ticket, watch};
use crate::random::Rng;
use crate::site::{NEVER, Site};

/// Each task must run, in order, or else be handed back.
pub(super) fn tasks(site: &Site, rng: &mut Rng) -> Result<()> {
    let (event_loop, ran) = (site.workers.next(), Arc::new(AtomicUsize::new(0)));
    let queued = (0..rng.size(2000)).try_for_each(|index| {
        let ran = ran.clone();
        let run = move |ticket: Ticket| {
            if ran.fetch_add(1, Relaxed) != index {
                LEDGER.report("one thread's tasks ran out of order");
            }
            ticket.end();
        };
        let ticket = Ticket::issue(Kind::Task);
        let queued = match rng.one_in(4) {
            true => event_loop.lazy_execute_with(ticket, run),
            false => event_loop.execute_with(ticket, run),
        };
        queued.map_err(|refused| {
            let (error, ticket) = refused.into_parts();
            ticket.end();
            error
        })?;
        // Waiting lets the loop fall asleep, so that the next task has to wake it.
        if rng.one_in(16) { event_loop.submit(|| ()).wait_timeout(PATIENCE) } else { Ok(()) }
    });
    watch(event_loop.submit(|| ())).wait_timeout(PATIENCE).and(queued)
}

/// A timer must fire once and not early if its future succeeds, and otherwise not at all.
pub(super) fn timers(site: &Site, rng: &mut Rng) -> Result<()> {
    let mut timers: Vec<_> = (0..rng.size(500)).map(|_| start_timer(site, rng)).collect();
    let never = watch(site.workers.schedule(NEVER, || LEDGER.report("a timer fired early")));
    let periodic = watch(site.workers.schedule_at_fixed_rate(
        rng.micros(500),
        rng.micros(500) + rng.micros(5000),
        || (),
    ));
    thread::sleep(rng.micros(2000));
    timers.retain(|timer| !(rng.one_in(3) && timer.cancel()));
    never.cancel();
    periodic.cancel();
    timers.into_iter().try_for_each(|timer| timer.wait_timeout(PATIENCE))
}

fn start_timer(site: &Site, rng: &mut Rng) -> PromiseFuture<()> {
    let (delay, fired) = (rng.micros(10_000), Arc::new(AtomicUsize::new(0)));
    let (due, counter) = (Instant::now() + delay, fired.clone());
    let fire = move || {
        if Instant::now() < due {
            LEDGER.report("a timer fired early");
        }
        counter.fetch_add(1, Relaxed);
    };
    let is_future = rng.one_in(3);
    let timer = match is_future {
        true => site.workers.spawn(async move {
            match sleep(delay).await {
                Ok(()) => fire(),
                // The loop is ending, and is about to drop this future.
                Err(_) => std::future::pending().await,
            }
        }),
        false => site.workers.schedule(delay, fire),
    };
    let ticket = Ticket::issue(Kind::Timer);
    timer.add_listener(move |result| {
        let fired = fired.load(Relaxed);
        // Unlike a timer, a future can be cancelled during its last poll.
        if fired != usize::from(result.is_ok()) && !(is_future && fired == 1) {
            LEDGER.report(format!("a timer fired {fired} times, and reported {result:?}"));
        }
        ticket.end();
    });
    timer
}
