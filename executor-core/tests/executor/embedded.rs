use std::rc::Rc;
use std::thread;
use std::time::Duration;

use nioxide_executor_core::*;

use crate::support::*;

#[test]
fn nothing_runs_until_asked_and_then_everything_does() {
    let (executor, log) = (EmbeddedEventExecutor::new(), Log::new());
    let (handle, remote) = (executor.handle().clone(), log.task("remote"));
    thread::spawn(move || handle.execute(remote).unwrap()).join().unwrap();
    let nested = log.task("timer of a task");
    executor.local().execute(|| _ = current().schedule(ZERO, nested)).unwrap();
    assert!(log.take().is_empty());
    executor.run_pending_tasks();
    assert_eq!(log.take(), ["remote", "timer of a task"]);
}

#[test]
fn entering_nests_and_survives_a_panic() {
    let (outer, inner) = (EmbeddedEventExecutor::new(), EmbeddedEventExecutor::new());
    let inside = || [&outer, &inner].map(|executor| executor.handle().in_event_loop());
    outer.enter(|| {
        assert_eq!(inner.enter(inside), [false, true]);
        let failing = std::panic::AssertUnwindSafe(|| inner.enter(|| panic!("inside")));
        std::panic::catch_unwind(failing).unwrap_err();
        assert_eq!(inside(), [true, false]);
    });
    assert!(LocalExecutor::current().is_none());
}

#[test]
fn tasks_run_one_at_a_time_even_if_one_turns_the_loop() {
    let (executor, log) = (Rc::new(EmbeddedEventExecutor::new()), Log::new());
    let (same, first) = (executor.clone(), log.task(1));
    executor.local().defer(move || {
        same.advance_time(HOUR);
        first();
    });
    executor.local().schedule(ms(1), log.task(3)).unwrap();
    executor.local().defer(log.task(2));
    executor.run_pending_tasks();
    assert_eq!(log.take(), [1, 2, 3]);
}

#[test]
fn time_can_be_advanced_by_any_amount() {
    let executor = EmbeddedEventExecutor::new();
    let far = executor.handle().schedule(10_000 * HOUR, || ());
    let never = executor.handle().schedule(Duration::MAX, || ());
    (0..10).for_each(|_| executor.advance_time(Duration::MAX));
    assert!(far.is_done() && !never.is_done());
}

#[test]
fn a_drop_or_a_request_terminates_it_like_a_real_loop() {
    for by_request in [false, true] {
        let (executor, log) = (EmbeddedEventExecutor::new(), Log::new());
        let local = executor.local().clone();
        let timer = on_drop(log.task("timer dropped"));
        local.schedule(HOUR, || drop(timer)).unwrap();
        local.add_shutdown_hook(log.task("hook")).unwrap();
        local.execute(log.task("task")).unwrap();
        if by_request {
            local.handle().shutdown_gracefully();
            executor.run_pending_tasks();
        } else {
            drop(executor);
        }
        local.handle().termination_future().value();

        let late = on_drop(log.task("late task dropped"));
        local.defer(|| std::mem::forget(late));
        assert_eq!(log.take(), ["task", "hook", "timer dropped", "late task dropped"]);
    }
}
