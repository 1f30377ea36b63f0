use std::future::{pending, poll_fn};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::Poll;
use std::{io, thread};

use nioxide_executor_core::*;

use crate::support::*;

fn predicates(executor: &impl EventExecutor) -> [bool; 3] {
    [executor.is_shutting_down(), executor.is_shutdown(), executor.is_terminated()]
}

#[test]
fn the_five_states_follow_in_order_and_predicates_stay_true() {
    let (executor, clock) = Owned::with_manual_clock();
    assert_eq!((executor.state(), predicates(&executor)), (ExecutorState::NotStarted, [false; 3]));

    let (report, while_closing) = promise();
    let handle = executor.handle();
    let witness = on_drop(move || _ = report.try_complete(Ok(predicates(&handle))));
    executor.on_loop(|local| local.schedule(100 * HOUR, || drop(witness)).unwrap());
    assert_eq!((executor.state(), predicates(&executor)), (ExecutorState::Started, [false; 3]));

    let terminated = executor.shutdown_gracefully();
    assert_eq!(predicates(&executor), [true, false, false]);
    spin_until(|| {
        clock.advance(DEFAULT_QUIET_PERIOD);
        terminated.is_done()
    });
    assert_eq!(while_closing.value(), [true, true, false]);
    assert_eq!((executor.state(), predicates(&executor)), (ExecutorState::Terminated, [true; 3]));
}

#[test]
fn each_task_restarts_the_quiet_period() {
    let clock = ManualClock::new();
    let (executor, probe) = Probe::asleep(ExecutorBuilder::new().clock(clock.clone()));
    let terminated = executor.shutdown_gracefully_with(HOUR, 20 * HOUR);
    assert_eq!(probe.next_sleep(), Some(HOUR));
    for _ in 0..5 {
        clock.advance(HOUR - ms(1));
        assert_eq!(probe.sleep_after(&executor, |_| ()), Some(HOUR));
    }
    clock.advance(HOUR);
    terminated.value();
}

#[test]
fn a_loop_that_has_long_been_idle_stops_at_once() {
    let clock = ManualClock::new();
    let (executor, _probe) = Probe::asleep(ExecutorBuilder::new().clock(clock.clone()));
    clock.advance(HOUR);
    executor.shutdown_gracefully_with(HOUR, 2 * HOUR).value();
}

#[test]
fn timers_and_futures_do_not_prolong_the_quiet_period() {
    let executor = Owned::new();
    let ticker = executor.schedule_at_fixed_rate(ZERO, ms(1), || ());
    let yielder = executor.spawn(poll_fn(|cx| {
        cx.waker().wake_by_ref();
        Poll::<()>::Pending
    }));
    executor.shutdown_gracefully_with(ms(20), HOUR).value();
    assert_eq!((ticker.failure(), yielder.failure()), (ErrorKind::Cancelled, ErrorKind::Shutdown));
}

#[test]
fn the_timeout_is_binding_even_with_no_task_budget() {
    for io_ratio in [50, 100] {
        let executor = Owned::with(ExecutorBuilder::new().io_ratio(io_ratio));
        executor.submit(requeue_for_ever).value();
        executor.shutdown_gracefully_with(ms(10), ms(30)).value();
    }
}

#[test]
fn the_timeout_counts_from_when_the_loop_notices_the_request() {
    let clock = ManualClock::new();
    let script = Script { wind_down: Box::new(|| false), ..Script::default() };
    let (executor, probe) = Probe::start(ExecutorBuilder::new().clock(clock.clone()), script);
    let late = clock.clone();
    let sleep = probe.sleep_after(&executor, move |local| {
        local.handle().shutdown_gracefully_with(ZERO, HOUR);
        late.advance(5 * HOUR);
    });
    assert_eq!(sleep, Some(HOUR));
    clock.advance(HOUR);
    executor.termination_future().value();
}

#[test]
fn timers_and_futures_run_on_until_the_driver_has_wound_down() {
    let closed = Arc::new(AtomicBool::new(false));
    let all_closed = closed.clone();
    let script =
        Script { wind_down: Box::new(move || all_closed.load(SeqCst)), ..Script::default() };
    let (executor, _probe) = Probe::start(ExecutorBuilder::new(), script);
    let terminated = executor.shutdown_gracefully_with(ZERO, HOUR);
    executor.schedule(ms(5), || ()).value();
    let closing = executor.spawn(async move {
        sleep(ms(5)).await.unwrap();
        closed.store(true, SeqCst);
    });
    closing.value();
    terminated.value();
}

#[test]
fn earlier_tasks_precede_hooks_and_hooks_precede_winding_down() {
    let log = Log::new();
    let driver_log = log.clone();
    let wind_down = move || {
        driver_log.push("wind down");
        true
    };
    let script = Script { wind_down: Box::new(wind_down), ..Script::default() };
    let (executor, _probe) = Probe::start(ExecutorBuilder::new(), script);
    executor.add_shutdown_hook(log.task("hook")).unwrap();
    let held = executor.hold();
    (0..500).for_each(|_| executor.execute(log.task("task")).unwrap());
    let terminated = executor.shutdown_gracefully_with(ZERO, HOUR);
    drop(held);
    terminated.value();
    assert_eq!(log.take()[499..], ["task", "hook", "wind down"]);
}

#[test]
fn hooks_run_once_in_order_and_may_panic_add_more_or_be_removed() {
    let (executor, log) = (Owned::new(), Log::new());
    let inner = log.clone();
    executor.on_loop(move |local| {
        local.add_shutdown_hook(inner.task("first")).unwrap();
        let removed = local.add_shutdown_hook(inner.task("removed")).unwrap();
        local.add_shutdown_hook(|| panic!("a hook")).unwrap();
        let nested = inner.task("nested");
        local.add_shutdown_hook(|| _ = current().add_shutdown_hook(nested)).unwrap();
        assert!(local.remove_shutdown_hook(removed));
        assert!(!local.remove_shutdown_hook(removed));
    });
    executor.add_shutdown_hook(log.task("remote")).unwrap();
    executor.shutdown_gracefully_with(ZERO, HOUR).value();
    assert_eq!(log.take(), ["first", "remote", "nested"]);
}

#[test]
fn steady_traffic_does_not_starve_hooks() {
    let (executor, _frozen) = Owned::with_manual_clock();
    let (stop, (hook, ran)) = (Arc::new(AtomicBool::new(false)), promise());
    fn traffic(stop: Arc<AtomicBool>) {
        if !stop.load(SeqCst) {
            current().execute(|| traffic(stop)).unwrap();
        }
    }
    executor.execute_with(stop.clone(), traffic).unwrap();
    executor.add_shutdown_hook(move || _ = hook.try_complete(Ok(()))).unwrap();
    let terminated = executor.shutdown_gracefully_with(ZERO, HOUR);
    ran.value();
    stop.store(true, SeqCst);
    terminated.value();
}

#[test]
fn the_first_request_decides() {
    let (executor, clock) = Owned::with_manual_clock();
    let terminated = executor.shutdown_gracefully_with(HOUR, HOUR);
    executor.shutdown_gracefully_with(ZERO, ZERO);
    executor.shutdown();
    assert!(!terminated.cancel());
    executor.submit(|| ()).value();
    assert_eq!(executor.state(), ExecutorState::ShuttingDown);
    spin_until(|| {
        clock.advance(HOUR);
        terminated.is_done()
    });
}

#[test]
fn a_quiet_period_above_the_timeout_is_refused_and_changes_nothing() {
    let executor = Owned::new();
    let error = executor.shutdown_gracefully_with(ms(20), ms(10)).outcome().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert!(error.to_string().contains("(20ms)") && error.to_string().contains("(10ms)"));
    assert_eq!(executor.state(), ExecutorState::NotStarted);
}

#[test]
fn an_immediate_shutdown_refuses_new_work_and_runs_what_was_queued() {
    let settings = ExecutorBuilder::new()
        .max_pending_tasks(16)
        .rejection_policy(RejectionPolicy::Backoff { retries: 1, pause: HOUR });
    let (executor, log) = (Owned::with(settings), Log::new());
    let held = executor.hold();
    (0..15).for_each(|n| executor.execute(log.task(n)).unwrap());
    executor.add_shutdown_hook(log.task(15)).unwrap();
    let terminated = executor.shutdown();

    let refusal = executor.execute(|| ()).unwrap_err();
    assert_eq!(refusal.to_string(), "the executor has shut down");
    assert!(executor.as_executor().force_execute(|| ()).is_err());
    assert_eq!(executor.submit(|| ()).failure(), ErrorKind::Shutdown);
    assert_eq!(executor.schedule(ZERO, || ()).failure(), ErrorKind::Shutdown);
    assert_eq!(executor.spawn(async {}).failure(), ErrorKind::Shutdown);
    drop(held);
    terminated.value();
    assert_eq!(log.take(), Vec::from_iter(0..16));
}

#[test]
fn a_loop_that_never_started_ends_in_the_usual_way() {
    let log = Log::new();
    let closed = log.clone();
    let script = Script { close_all: Box::new(move || closed.push("closed")), ..Script::default() };
    let (executor, _probe) = Probe::start(ExecutorBuilder::new(), script);
    executor.shutdown_gracefully().value();
    assert_eq!(log.take(), ["closed"]);
}

#[test]
fn a_shutdown_that_cannot_start_a_thread_terminates_with_the_cause() {
    let settings = ExecutorBuilder::new().thread_factory(|_| Err(io::Error::other("no threads")));
    let executor = Owned::with(settings);
    let cause = executor.shutdown_gracefully().outcome().unwrap_err();
    assert!(cause.to_string().contains("no threads"), "{cause}");
    assert!(executor.is_terminated());
    assert_eq!(executor.submit(|| ()).failure(), ErrorKind::Shutdown);
}

#[test]
fn a_task_that_races_a_shutdown_runs_or_is_handed_back() {
    for round in 0..100 {
        let (executor, ran) = (Owned::new(), Arc::new(AtomicUsize::new(0)));
        let submit = || {
            let once = || executor.execute_with(ran.clone(), |ran| _ = ran.fetch_add(1, SeqCst));
            (0..2_000).take_while(|_| once().is_ok()).count()
        };
        let accepted = thread::scope(|scope| {
            let submitters = [scope.spawn(submit), scope.spawn(submit)];
            spin_until(|| ran.load(SeqCst) >= round);
            match round % 2 {
                0 => executor.shutdown(),
                _ => executor.shutdown_gracefully_with(ZERO, ZERO),
            };
            submitters.map(|submitter| submitter.join().unwrap()).iter().sum::<usize>()
        });
        executor.termination_future().value();
        assert_eq!(ran.load(SeqCst), accepted);
    }
}

#[test]
fn teardown_that_asks_for_more_work_is_refused_and_ends() {
    fn insist(log: Log<bool>) -> impl FnOnce() + Send {
        move || {
            let local = current();
            log.push(local.execute(|| ()).is_err());
            log.push(local.schedule(HOUR, || ()).is_err());
            log.push(local.spawn(async {}).is_err());
            log.push(local.add_shutdown_hook(|| ()).is_err());
            log.push(local.handle().schedule(HOUR, || ()).is_done());
        }
    }

    let (executor, refusals) = (Owned::new(), Log::new());
    let (in_timer, in_future) =
        (on_drop(insist(refusals.clone())), on_drop(insist(refusals.clone())));
    let timer = executor.schedule(HOUR, || drop(in_timer));
    let in_listener = insist(refusals.clone());
    timer.add_listener(|_| in_listener());
    let future = executor.spawn(async {
        let _held = in_future;
        pending::<()>().await;
    });
    let panicky = on_drop(|| panic!("a destructor"));
    executor.on_loop(|local| local.schedule(HOUR, || drop(panicky)).unwrap());

    executor.shutdown_gracefully_with(ZERO, HOUR).value();
    assert_eq!(refusals.take(), [true; 15]);
    assert_eq!((timer.failure(), future.failure()), (ErrorKind::Cancelled, ErrorKind::Shutdown));
}
