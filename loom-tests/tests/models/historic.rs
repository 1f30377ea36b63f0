//! Netty's historic `wakenUp` protocol, which the shipped alarm replaces.
//!
//! A producer enqueues, and wakes the selector only if it flips the flag from false to true. The
//! loop looks at its queue and resets the flag, in either order, and selects. The repair wakes the
//! selector again if the flag is set after the select.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use crate::support::{Selector, check_outcomes, counterexample};
use crate::sync::Mutex;

const PRODUCERS: usize = 2;

#[derive(Clone, Copy)]
enum Order {
    LookThenReset,
    ResetThenLook,
}

#[derive(Clone, Copy, PartialEq)]
enum Repair {
    With,
    Without,
}

/// Locks stand for Java's volatile accesses, which loom's `SeqCst` is too weak to express.
struct Historic {
    queued: Mutex<usize>,
    woken_up: Mutex<bool>,
    selector: Selector,
}

impl Historic {
    fn execute(&self) {
        *self.queued.lock() += 1;
        if !mem::replace(&mut *self.woken_up.lock(), true) {
            self.selector.signal();
        }
    }

    /// Returns how many tasks ran.
    fn turn(&self, order: Order, repair: Repair) -> usize {
        let look = || *self.queued.lock() > 0;
        let reset = || *self.woken_up.lock() = false;
        let has_tasks = match order {
            Order::LookThenReset => (look(), reset()).0,
            Order::ResetThenLook => (reset(), look()).1,
        };
        self.selector.select(has_tasks.then_some(Duration::ZERO));
        if repair == Repair::With && *self.woken_up.lock() {
            self.selector.signal();
        }
        mem::take(&mut *self.queued.lock())
    }
}

/// Turns the loop until every task has run, and returns how many signals that took.
fn run(order: Order, repair: Repair) -> usize {
    let historic = Arc::new(Historic {
        queued: Mutex::new(0),
        woken_up: Mutex::new(false),
        selector: Selector::new(),
    });
    let producers = [(); PRODUCERS].map(|()| {
        let historic = historic.clone();
        loom::thread::spawn(move || historic.execute())
    });
    let mut ran = 0;
    while ran < PRODUCERS {
        ran += historic.turn(order, repair);
    }
    producers.into_iter().for_each(|producer| producer.join().unwrap());
    historic.selector.signals()
}

#[test]
fn looking_first_loses_a_wake_up_without_the_repair() {
    let found = counterexample(|| _ = run(Order::LookThenReset, Repair::Without));
    assert!(found.as_ref().is_some_and(|found| found.contains("deadlock")), "{found:?}");
}

#[test]
fn looking_first_loses_none_with_the_repair() {
    check_outcomes(1..=2 * PRODUCERS, || run(Order::LookThenReset, Repair::With));
}

#[test]
fn resetting_first_loses_none_without_the_repair() {
    check_outcomes(1..=PRODUCERS, || run(Order::ResetThenLook, Repair::Without));
}

#[test]
fn resetting_first_only_gains_signals_from_the_repair() {
    check_outcomes(1..=2 * PRODUCERS, || run(Order::ResetThenLook, Repair::With));
}
