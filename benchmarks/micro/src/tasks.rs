//! What a task costs: wall-clock nanoseconds each, from the first submission to the last run.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Sender};
use std::time::Instant;

use crate::{Loop, nanos_each};

const TASKS: u64 = 1_000_000;
const BURST: u64 = 1_000;
const ROUND_TRIPS: u64 = 20_000;

pub fn from_this_thread(on: &'static impl Loop) -> f64 {
    time(&[on], TASKS, |on, counter| submit(on, counter, TASKS))
}

/// Every loop submits to itself at the same time, and all their tasks count.
pub fn from_the_loop(loops: &[&'static impl Loop]) -> f64 {
    time(loops, TASKS, |on, counter| on.execute(move || burst(on, counter, TASKS / BURST)))
}

pub fn round_trip<L: Loop>(a: &'static L, b: &'static L) -> f64 {
    time(&[a], ROUND_TRIPS, |a, counter| serve(a, b, counter))
}

/// Times what `start` sets off, until each loop has ticked its own counter `count` times.
pub fn time<L>(
    loops: &[&'static L],
    count: u64,
    start: impl Fn(&'static L, &'static Counter),
) -> f64 {
    let (done, finished) = mpsc::channel();
    let began = Instant::now();
    for on in loops {
        start(on, Box::leak(Box::new(Counter { left: count.into(), done: done.clone() })));
    }
    finished.iter().take(loops.len()).for_each(drop);
    nanos_each(began.elapsed(), count * loops.len() as u64)
}

/// Ticked by one loop only, so it needs no read-modify-write. It has its cache lines to itself.
#[repr(align(128))]
pub struct Counter {
    left: AtomicU64,
    done: Sender<()>,
}

impl Counter {
    /// Returns whether more are to come.
    #[inline]
    pub fn tick(&self) -> bool {
        let left = self.left.load(Relaxed) - 1;
        self.left.store(left, Relaxed);
        if left == 0 {
            self.done.send(()).expect("the benchmark is waiting");
        }
        left > 0
    }
}

fn submit(on: &impl Loop, counter: &'static Counter, count: u64) {
    for _ in 0..count {
        on.execute(move || _ = counter.tick());
    }
}

fn burst(on: &'static impl Loop, counter: &'static Counter, left: u64) {
    submit(on, counter, BURST);
    if left > 1 {
        on.execute(move || burst(on, counter, left - 1));
    }
}

fn serve<L: Loop>(here: &'static L, there: &'static L, counter: &'static Counter) {
    there.execute(move || {
        here.execute(move || {
            if counter.tick() {
                serve(here, there, counter);
            }
        });
    });
}
