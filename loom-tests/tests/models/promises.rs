//! A promise ends once, and everyone who waits for it hears, even as its loop ends.

use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use modelled_core::{
    ErrorKind, EventExecutor, LocalExecutor, PromiseCombiner, PromiseFuture, Result, promise,
};

use crate::support::{Ending, Log, Tally, TestLoop, check, check_outcomes, race, unexplored};
use crate::sync::Mutex;

fn is_on_a_loop() -> bool {
    LocalExecutor::current().is_some()
}

/// Polls with a waker of its own, and returns the count of that waker's wakes unless it is ready.
fn poll(future: &mut PromiseFuture<()>) -> Option<Tally> {
    let wakes = Tally::new();
    let waker = Waker::from(Arc::new(wakes.clone()));
    Pin::new(future).poll(&mut Context::from_waker(&waker)).is_pending().then_some(wakes)
}

/// A listener that logs how the promise ended.
fn listener(log: &Log<Ending>) -> impl FnOnce(Result<()>) + Send + use<> {
    let log = log.clone();
    move |result| log.push(Ending::of(result))
}

#[test]
fn completing_and_cancelling_have_one_winner_that_all_agree_on() {
    check_outcomes([Ending::Succeeded, Ending::Cancelled], || {
        let ((promise, mut future), heard) = (promise(), Log::new());
        let canceller = future.clone();
        let cancelled = loom::thread::spawn(move || canceller.cancel());
        let completed = loom::thread::spawn(move || promise.try_complete(Ok(())));
        future.add_listener(listener(&heard));
        let wakes = poll(&mut future);
        let (cancelled, completed) = (cancelled.join().unwrap(), completed.join().unwrap());

        let ending = Ending::of(future.wait());
        assert_eq!(completed, ending == Ending::Succeeded);
        assert_eq!(cancelled, ending == Ending::Cancelled);
        assert_eq!(heard.entries(), [ending]);
        assert!(wakes.is_none_or(|wakes| wakes.count() == 1), "a pending poll was not woken");
        ending
    });
}

#[test]
fn the_waker_of_the_latest_poll_is_woken() {
    check_outcomes([(None, None), (Some(1), None), (Some(0), Some(1))], || {
        let (promise, mut future) = promise();
        let ((first, second), _) =
            race(|| (poll(&mut future), poll(&mut future)), move || promise.try_complete(Ok(())));
        (first.map(|wakes| wakes.count()), second.map(|wakes| wakes.count()))
    });
}

#[test]
fn dropping_a_promise_releases_every_blocked_thread() {
    check(|| {
        let (promise, future) = promise::<()>();
        loom::thread::spawn(move || drop(promise));
        let wait = move || future.wait().unwrap_err().kind();
        assert_eq!(race(wait.clone(), wait), (ErrorKind::Abandoned, ErrorKind::Abandoned));
    });
}

#[test]
fn listeners_run_once_and_in_order_wherever_the_promise_ends() {
    check(|| {
        let ((promise, future), heard) = (promise(), Log::new());
        let listen = |number| {
            let (heard, step) = (heard.clone(), Mutex::new(()));
            future.add_listener(move |_| {
                // A point at which loom may let the other thread overtake.
                drop(step.lock());
                heard.push(number);
            });
        };
        race(|| (1..=3).for_each(listen), move || promise.try_complete(Ok(())));
        assert_eq!(heard.entries(), [1, 2, 3]);
    });
}

#[test]
fn listeners_run_once_and_in_order_on_the_loop() {
    check(|| {
        let (executor, heard) = (TestLoop::asleep(), Log::new());
        let (promise, future) = executor.new_promise();
        let listen = |number| {
            let heard = heard.clone();
            future.add_listener(move |_| heard.push((number, is_on_a_loop())));
        };
        race(|| (1..=2).for_each(listen), move || promise.try_complete(Ok(())));
        executor.settle();
        assert_eq!(heard.entries(), [(1, true), (2, true)]);
    });
}

#[test]
fn a_listener_is_removed_or_runs() {
    check_outcomes([(true, 0), (false, 1)], || {
        let ((promise, future), heard) = (promise(), Log::new());
        let id = future.add_listener(listener(&heard));
        let (removed, _) =
            race(|| future.remove_listener(id), move || promise.try_complete(Ok(())));
        (removed, heard.entries().len())
    });
}

#[test]
fn a_listener_runs_once_though_its_loop_is_ending() {
    check_outcomes([vec![true], vec![false]], || {
        let (executor, heard) = (TestLoop::asleep(), Log::new());
        let (promise, future) = executor.new_promise();
        let (termination, log) = (unexplored(|| executor.shutdown_when_idle()), heard.clone());
        race(
            || future.add_listener(move |_| log.push(is_on_a_loop())),
            move || promise.try_complete(Ok(())),
        );
        termination.wait().unwrap();
        heard.entries()
    });
}

#[test]
fn a_local_listener_runs_once_on_its_loop_though_that_is_ending() {
    check_outcomes([vec![Ending::Succeeded], vec![Ending::ShutDown]], || {
        let ((promise, future), heard) = (promise(), Log::new());
        let listener = listener(&heard);
        let executor = TestLoop::going_to_sleep_after(move || {
            let not_send = Rc::new(());
            let on_the_loop = move |result| {
                assert!(is_on_a_loop());
                drop(not_send);
                listener(result);
            };
            future.add_local_listener(on_the_loop).unwrap();
        });
        let termination = executor.shutdown_when_idle();
        promise.try_complete(Ok(()));
        termination.wait().unwrap();
        heard.entries()
    });
}

#[test]
fn a_submitted_task_runs_or_is_cancelled_or_refused() {
    let outcomes = [(Ending::Succeeded, 1), (Ending::Cancelled, 0), (Ending::ShutDown, 0)];
    check_outcomes(outcomes, || {
        let (executor, runs) = (TestLoop::asleep(), Tally::new());
        let termination = executor.shutdown_when_idle();
        let future = executor.submit(runs.task());
        let cancelled = future.cancel();
        termination.wait().unwrap();
        let ending = Ending::of(future.wait());
        assert_eq!(cancelled, ending == Ending::Cancelled);
        (ending, runs.count())
    });
}

/// A future that never ends, and logs whether it is dropped on a loop.
fn endless(drops: &Log<bool>) -> impl Future<Output = ()> + Send + use<> {
    struct Guard(Log<bool>);

    impl Drop for Guard {
        fn drop(&mut self) {
            self.0.push(is_on_a_loop());
        }
    }

    let guard = Guard(drops.clone());
    poll_fn(move |_| {
        let _ = &guard;
        Poll::Pending
    })
}

#[test]
fn a_cancelled_future_is_dropped_on_its_loop() {
    check(|| {
        let (executor, drops) = (TestLoop::asleep(), Log::new());
        assert!(executor.spawn(endless(&drops)).cancel());
        executor.settle();
        assert_eq!(drops.entries(), [true]);
    });
}

#[test]
fn a_future_that_races_the_end_of_its_loop_is_dropped_and_reports_it() {
    // Only a future that the loop refused is dropped elsewhere.
    check_outcomes([vec![true], vec![false]], || {
        let (executor, drops) = (TestLoop::asleep(), Log::new());
        let termination = executor.shutdown_when_idle();
        assert_eq!(Ending::of(executor.spawn(endless(&drops)).wait()), Ending::ShutDown);
        termination.wait().unwrap();
        drops.entries()
    });
}

#[test]
fn a_cascade_carries_a_result_down_or_a_cancellation_up() {
    use Ending::{Cancelled, Succeeded};
    check_outcomes([(true, Succeeded), (true, Cancelled), (false, Cancelled)], || {
        let ((source, upstream), (target, downstream)) = (promise(), promise());
        upstream.cascade(target);
        let (_, completed) = race(|| downstream.cancel(), move || source.try_complete(Ok(())));
        (completed, Ending::of(downstream.wait()))
    });
}

#[test]
fn a_combiner_ends_with_its_last_member() {
    check(|| {
        let mut combiner = PromiseCombiner::new();
        let ended = Tally::new();
        for (promise, future) in [promise(), promise()] {
            let ended = ended.clone();
            loom::thread::spawn(move || (ended.add(), promise.try_complete(Ok(()))));
            combiner.add(future);
        }
        combiner.finish().wait().unwrap();
        assert_eq!(ended.count(), 2);
    });
}
