use std::rc::Rc;

use nioxide_executor_core::*;

use crate::support::*;

#[test]
fn completion_on_the_executor_runs_listeners_inline_and_in_order() {
    let (executor, log) = (EmbeddedEventExecutor::new(), Log::new());
    let (promise, future) = executor.handle().new_promise();
    executor.enter(|| {
        future.add_listener(log.listener(1));
        future.add_local_listener(log.listener(2)).unwrap();
        future.add_listener(|_| panic!("a listener"));
        future.add_listener(log.listener(3));
        promise.try_complete(Ok(7));
        log.push(4);
        future.add_listener(log.listener(5));
    });
    assert_eq!(log.take(), [1, 2, 3, 4, 5]);
    assert_eq!(future.value(), 7);
}

#[test]
fn completion_elsewhere_posts_one_task_and_none_without_listeners() {
    let (executor, log) = (EmbeddedEventExecutor::new(), Log::new());
    executor.handle().new_promise().0.try_complete(Ok(()));
    assert_eq!(executor.handle().pending_tasks(), 0);

    let (promise, future) = executor.handle().new_promise();
    future.add_listener(log.listener(1));
    future.add_listener(log.listener(2));
    promise.try_complete(Ok(()));
    executor.enter(|| future.add_listener(log.listener(3)));
    assert_eq!((executor.handle().pending_tasks(), log.take()), (1, vec![]));
    executor.run_pending_tasks();
    assert_eq!(log.take(), [1, 2, 3]);
}

#[test]
fn listeners_run_on_the_executor_even_if_its_queue_is_full() {
    let executor = Owned::with(ExecutorBuilder::new().max_pending_tasks(16));
    let ((completed, future), (report, on_loop)) = (executor.new_promise(), promise());
    let (held, handle) = (executor.hold(), executor.handle());
    while executor.execute(|| ()).is_ok() {}
    future.add_listener(move |_| _ = report.try_complete(Ok(handle.in_event_loop())));
    completed.try_complete(Ok(()));
    drop(held);
    assert!(on_loop.value());
}

#[test]
fn a_listener_added_by_a_listener_waits_for_the_batch() {
    let ((promise, future), log) = (promise(), Log::new());
    let (same, inner) = (future.clone(), log.clone());
    future.add_listener(move |_| {
        same.add_listener(inner.listener(3));
        inner.push(1);
    });
    future.add_listener(log.listener(2));
    promise.try_complete(Ok(()));
    assert_eq!(log.take(), [1, 2, 3]);
}

#[test]
fn a_removed_listener_is_dropped_and_never_runs() {
    let (executor, log) = (EmbeddedEventExecutor::new(), Log::new());
    let (promise, future) = promise();
    let guard = on_drop(log.task("local dropped"));
    let shared = future.add_listener(log.listener("removed"));
    let local = executor.enter(|| future.add_local_listener(|_| drop(guard))).unwrap();
    future.add_listener(log.listener("kept"));
    assert!(future.remove_listener(local) && future.remove_listener(shared));
    assert!(!future.remove_listener(shared));
    executor.run_pending_tasks();
    assert_eq!(log.take(), ["local dropped"]);
    promise.try_complete(Ok(()));
    assert_eq!(log.take(), ["kept"]);
}

#[test]
fn a_local_listener_runs_on_the_loop_that_added_it() {
    let (owner, listening) = (EmbeddedEventExecutor::new(), EmbeddedEventExecutor::new());
    let log = Log::new();
    let listen = |future: &PromiseFuture<u8>| {
        let (log, handle) = (Rc::new(log.clone()), listening.handle().clone());
        future.add_local_listener(move |value| log.push((value.unwrap(), handle.in_event_loop())))
    };
    let (promise, future) = owner.handle().new_promise();
    assert_eq!(listen(&future).unwrap_err().kind(), ErrorKind::InvalidState);
    listening.enter(|| listen(&future)).unwrap();
    promise.try_complete(Ok(1));
    assert!(log.take().is_empty());
    listening.run_pending_tasks();
    assert_eq!(log.take(), [(1, true)]);

    let (promise, future) = owner.handle().new_promise();
    listening.enter(|| listen(&future).map(|_| promise.try_complete(Ok(2)))).unwrap();
    assert_eq!(log.take(), [(2, true)]);
}

#[test]
fn the_end_of_a_loop_runs_its_local_listeners_with_the_result_or_an_error() {
    let (executor, log) = (EmbeddedEventExecutor::new(), Log::new());
    let ((late, completed_late), (_never, pending)) = (promise(), promise());
    for future in [completed_late, pending.clone()] {
        let (log, pending) = (log.clone(), pending.clone());
        let listener = move |result: Result<u8>| {
            let tried_again = pending.add_local_listener(|_| ()).is_ok();
            log.push((result.map_err(|error| error.kind()), tried_again));
        };
        executor.enter(|| future.add_local_listener(listener)).unwrap();
    }
    executor.handle().shutdown();
    late.try_complete(Ok(7));
    drop(executor);
    assert_eq!(log.take(), [(Ok(7), false), (Err(ErrorKind::Shutdown), false)]);
}

#[test]
fn listeners_still_run_once_their_loop_is_gone() {
    let (executor, log) = (Owned::new(), Log::new());
    let (promise, future) = executor.new_promise();
    future.add_listener(log.listener("added before"));
    executor.shutdown().value();
    promise.try_complete(Ok(()));
    future.add_listener(log.listener("added after"));
    executor.submit(|| ()).add_listener(log.listener("refused task"));
    assert_eq!(log.take(), ["added before", "added after", "refused task"]);
}

const CHAIN: usize = 100_000;

/// Promises of which each completes the next from a listener: the first, and the last's future.
fn chain(
    new: impl Fn() -> (Promise<usize>, PromiseFuture<usize>),
) -> (Promise<usize>, PromiseFuture<usize>) {
    let (first, mut last) = new();
    for _ in 0..CHAIN {
        let (next, future) = new();
        last.add_listener(move |count| _ = count.map(|count| next.try_complete(Ok(count + 1))));
        last = future;
    }
    (first, last)
}

#[test]
fn a_long_chain_does_not_overflow_the_stack_on_a_loop_or_after_it() {
    let executor = Owned::new();
    for _ in ["running", "gone"] {
        let (first, last) = chain(|| executor.new_promise());
        first.try_complete(Ok(0));
        assert_eq!(last.value(), CHAIN);
        executor.shutdown().value();
    }
}

#[test]
fn a_long_chain_can_be_dropped_unfinished() {
    let executor = Owned::new();
    for (first, last) in [chain(promise), chain(|| executor.new_promise())] {
        drop(first);
        assert_eq!(last.failure(), ErrorKind::Abandoned);
    }
}

#[test]
fn a_long_cascade_can_be_cancelled_from_its_end() {
    let (first, mut last) = promise::<()>();
    for _ in 0..CHAIN {
        let (next, future) = promise();
        std::mem::replace(&mut last, future).cascade(next);
    }
    last.cancel();
    assert!(first.is_cancelled());
}

#[test]
fn notification_nests_eight_deep_and_then_goes_through_the_queue() {
    let (executor, log) = (EmbeddedEventExecutor::new(), Log::new());
    let (first, mut last) = executor.handle().new_promise();
    for link in 0..12 {
        let (next, future) = executor.handle().new_promise();
        last.add_listener(log.listener(link));
        last.add_listener(move |result| _ = next.try_complete(result));
        last = future;
    }
    executor.enter(|| first.try_complete(Ok(())));
    assert_eq!(log.take(), Vec::from_iter(0..8));
    executor.run_pending_tasks();
    assert_eq!(log.take(), Vec::from_iter(8..12));
}
