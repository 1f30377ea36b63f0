//! Cancelling a timer from another thread, against its arming, its firing and its loop's end.

use std::time::Duration;

use modelled_core::EventExecutor;

use crate::support::{Ending, Tally, TestLoop, check, check_outcomes, unexplored};

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn a_timer_fires_or_is_cancelled() {
    check_outcomes([(Ending::Succeeded, 1), (Ending::Cancelled, 0)], || {
        let (executor, runs) = (TestLoop::asleep(), Tally::new());
        let timer = unexplored(|| (executor.schedule(SECOND, runs.task()), executor.sleep_out()).0);
        let cancelled = timer.cancel();
        assert!(!(cancelled && runs.is_held()), "the closure outlives its cancellation");
        executor.settle();
        let ending = Ending::of(timer.wait());
        assert_eq!(cancelled, ending == Ending::Cancelled);
        (ending, runs.count())
    });
}

#[test]
fn a_timer_that_is_cancelled_while_being_armed_leaves_nothing_behind() {
    check(|| {
        let (executor, runs) = (TestLoop::asleep(), Tally::new());
        assert!(executor.schedule(SECOND, runs.task()).cancel());
        assert!(!runs.is_held(), "the closure outlives its cancellation");
        // Removing the timer is not worth a wake-up of its own.
        executor.execute(|| ()).unwrap();
        assert_eq!(executor.settle(), None, "the loop still waits for the timer");
    });
}

#[test]
fn a_cancelled_periodic_timer_finishes_at_most_the_run_it_began() {
    check_outcomes([0, 1], || {
        let (executor, runs) = (TestLoop::asleep(), Tally::new());
        let timer = unexplored(|| {
            (executor.schedule_at_fixed_rate(SECOND, SECOND, runs.task()), executor.sleep_out()).0
        });
        assert!(timer.cancel());
        executor.execute(|| ()).unwrap();
        assert_eq!(executor.settle(), None, "the loop still waits for the timer");
        assert!(!runs.is_held(), "the closure outlives its timer");
        runs.count()
    });
}

#[test]
fn a_timer_that_races_the_end_of_its_loop_ends_too() {
    check_outcomes([Ending::Cancelled, Ending::ShutDown], || {
        let (executor, runs) = (TestLoop::asleep(), Tally::new());
        let termination = executor.shutdown_when_idle();
        let ending = Ending::of(executor.schedule(SECOND, runs.task()).wait());
        termination.wait().unwrap();
        assert_eq!((runs.count(), runs.is_held()), (0, false));
        ending
    });
}
