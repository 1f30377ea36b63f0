use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread;

use nioxide_executor_core::*;

use crate::support::*;

struct NotClone(u8);

#[test]
fn a_promise_ends_once() {
    let (promise, future) = promise();
    assert!(!promise.is_done() && future.result().is_none());
    promise.complete(Ok(1)).unwrap();
    assert!(!promise.try_complete(Ok(2)) && !future.cancel() && !promise.is_cancelled());
    let (error, result) = promise.complete(Ok(3)).unwrap_err().into_parts();
    assert_eq!((error.kind(), result.unwrap()), (ErrorKind::InvalidState, 3));
    drop(promise);
    assert_eq!(future.result().unwrap().unwrap(), 1);
    assert_eq!(future.value(), 1);
}

#[test]
fn dropping_the_promise_fails_the_future_but_not_the_other_way_round() {
    let (dropped, future) = promise::<u8>();
    drop(dropped);
    assert_eq!(future.failure(), ErrorKind::Abandoned);

    let (kept, future) = promise::<u8>();
    drop(future);
    assert!(!kept.is_done());
}

#[test]
fn a_cancellation_reaches_the_promise_and_its_callback() {
    let log = Log::new();
    let (cancelled, future) = promise::<NotClone>();
    cancelled.on_cancel(log.task("before"));
    assert!(future.cancel() && !future.cancel());
    cancelled.on_cancel(log.task("after"));
    assert!(cancelled.is_cancelled() && !cancelled.set_uncancellable());
    assert_eq!(future.failure(), ErrorKind::Cancelled);

    let (completed, future) = promise();
    completed.on_cancel(log.task("never"));
    assert!(completed.set_uncancellable() && !future.cancel() && !future.is_done());
    assert!(completed.try_complete(Ok(NotClone(7))) && completed.set_uncancellable());
    assert_eq!(future.value().0, 7);
    assert_eq!(log.take(), ["before", "after"]);
}

#[test]
fn of_racing_completions_and_a_cancel_exactly_one_wins() {
    for _ in 0..300 {
        let (promise, future) = promise();
        let won = thread::scope(|scope| {
            let racers = [
                scope.spawn(|| promise.try_complete(Ok(0))),
                scope.spawn(|| promise.try_complete(Ok(1))),
                scope.spawn(|| future.cancel()),
            ];
            racers.map(|racer| racer.join().unwrap())
        });
        let winner = future.outcome().unwrap_or(2);
        assert_eq!(won, [0, 1, 2].map(|racer| racer == winner));
    }
}

#[test]
fn every_waiter_wakes_and_a_timed_wait_leaves_the_operation_running() {
    let (promise, future) = promise();
    assert_eq!(future.clone().wait_timeout(ms(1)).unwrap_err().kind(), ErrorKind::TimedOut);
    let waiters = Vec::from_iter((0..4).map(|_| {
        let future = promise.future();
        thread::spawn(|| future.value())
    }));
    assert!(promise.try_complete(Ok("done")));
    assert!(waiters.into_iter().all(|waiter| waiter.join().unwrap() == "done"));
    assert_eq!(future.wait_timeout(std::time::Duration::MAX).unwrap(), "done");
}

#[test]
fn a_future_that_comes_after_the_value_was_moved_out_says_so() {
    let (text, only) = promise();
    text.try_complete(Ok("gone".to_owned()));
    only.value();
    assert_eq!(text.future().failure(), ErrorKind::InvalidState);

    let (unit, only) = promise();
    unit.try_complete(Ok(()));
    only.value();
    unit.future().value();
}

#[test]
fn blocking_on_any_loop_is_an_error_unless_there_is_nothing_to_wait_for() {
    let (executor, other) = (Owned::new(), Owned::new());
    let (_promise, foreign) = other.new_promise::<()>();
    executor.on_loop(move |local| {
        let kind = |result: Result<()>| result.unwrap_err().kind();
        assert_eq!(kind(foreign.clone().wait()), ErrorKind::WouldDeadlock);
        assert_eq!(kind(local.handle().termination_future().outcome()), ErrorKind::WouldDeadlock);
        assert_eq!(kind(foreign.wait_timeout(ZERO)), ErrorKind::TimedOut);
        assert_eq!(PromiseFuture::ready(Ok(7)).wait().unwrap(), 7);
    });
}

#[test]
fn any_runtime_can_await_a_future_and_only_its_latest_waker_is_woken() {
    struct Named(&'static str, Log<&'static str>);

    impl Wake for Named {
        fn wake(self: Arc<Self>) {
            self.1.push(self.0);
        }
    }

    let woken = Log::new();
    let poll = |future: &mut PromiseFuture<u8>, name| {
        let waker = Waker::from(Arc::new(Named(name, woken.clone())));
        Pin::new(future).poll(&mut Context::from_waker(&waker)).map(Result::unwrap)
    };
    let (promise, mut future) = promise();
    assert_eq!(poll(&mut future, "replaced"), Poll::Pending);
    assert_eq!(poll(&mut future, "latest"), Poll::Pending);
    assert_eq!(poll(&mut future.clone(), "dropped"), Poll::Pending);
    promise.try_complete(Ok(7));
    assert_eq!(woken.take(), ["latest"]);
    assert_eq!(poll(&mut future, "unused"), Poll::Ready(7));
}

#[test]
fn a_combiner_waits_for_finish_and_every_member_and_reports_the_first_failure() {
    PromiseCombiner::new().finish().value();

    let [(a, first), (b, second), (c, third)] = [(); 3].map(|()| promise::<NotClone>());
    let mut combiner = PromiseCombiner::new();
    combiner.add(PromiseFuture::ready(Ok(())));
    [first, second, third].into_iter().for_each(|member| combiner.add(member));
    b.try_complete(Err(Error::other("earlier")));
    let combined = combiner.finish();
    a.try_complete(Err(Error::other("later")));
    assert!(!combined.is_done());
    c.try_complete(Ok(NotClone(0)));
    assert_eq!(combined.outcome().unwrap_err().to_string(), "earlier");
}

#[test]
fn a_cascade_copies_the_outcome_and_passes_cancellation_both_ways() {
    let cascade = || {
        let ((source, from), (to, target)) = (promise::<u8>(), promise());
        from.cascade(to);
        (source, target)
    };
    let (source, target) = cascade();
    source.try_complete(Ok(7));
    assert_eq!(target.value(), 7);

    let (source, target) = cascade();
    drop(source);
    assert_eq!(target.failure(), ErrorKind::Abandoned);

    let (source, target) = cascade();
    source.future().cancel();
    assert!(target.is_cancelled());

    let (source, target) = cascade();
    target.cancel();
    assert!(source.is_cancelled());
}
