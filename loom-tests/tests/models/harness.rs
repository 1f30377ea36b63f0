//! The models' own footing: a failure is always reported, and the atomics behave as real ones do.

use std::sync::Arc;

use modelled_core::EventExecutor;

use crate::support::{Gate, TestLoop, check_outcomes, counterexample, race};
use crate::sync::Ordering::Relaxed;

fn report_of(task: fn()) -> String {
    counterexample(move || TestLoop::asleep().execute(task).unwrap()).unwrap_or_default()
}

#[test]
fn a_panic_is_reported_though_the_loop_catches_panics() {
    assert!(report_of(|| panic!("inside a task")).contains("inside a task"));
}

#[test]
fn a_deadlock_is_reported_though_the_loop_catches_panics() {
    assert!(report_of(|| Gate::default().pass()).contains("deadlock"));
}

/// Each model below, on one of the two types of atomic.
macro_rules! litmus {
    ($atomic:ty: $here:expr, $there:expr) => {
        || {
            let (here, there): (fn(&$atomic) -> u8, fn(&$atomic) -> u8) = ($here, $there);
            let atomic = Arc::new(<$atomic>::new(0));
            let shared = atomic.clone();
            (race(|| here(&atomic), move || there(&shared)).0, atomic.load(Relaxed))
        }
    };
}

/// Gives what the load saw, and the final value.
macro_rules! load_against_load_and_swap {
    ($atomic:ty) => {
        litmus!($atomic: |it| it.load(Relaxed), |it| it.swap(it.load(Relaxed) + 1, Relaxed))
    };
}

/// Gives what the swap saw, and the final value.
macro_rules! swap_against_store {
    ($atomic:ty) => {
        litmus!($atomic: |it| it.swap(1, Relaxed), |it| (it.store(2, Relaxed), 0).1)
    };
}

#[test]
fn a_load_races_a_write_that_follows_another_load() {
    check_outcomes([(0, 1), (1, 1)], load_against_load_and_swap!(crate::sync::AtomicU8));
    // Once this fails, loom needs the correction no more.
    check_outcomes([(0, 1)], load_against_load_and_swap!(loom::sync::atomic::AtomicU8));
}

#[test]
fn a_store_overwrites_an_earlier_swap() {
    check_outcomes([(0, 2), (2, 1)], swap_against_store!(crate::sync::AtomicU8));
    // No machine gives the last outcome. Once this fails, loom needs the correction no more.
    check_outcomes([(0, 2), (2, 1), (0, 1)], swap_against_store!(loom::sync::atomic::AtomicU8));
}
