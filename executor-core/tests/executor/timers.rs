use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nioxide_executor_core::*;

use crate::support::*;

#[test]
fn timers_never_fire_early_on_the_real_clock() {
    let executor = Owned::new();
    let timers = Vec::from_iter((0..50).map(|step| {
        let (delay, began) = (Duration::from_micros(137 * step), Instant::now());
        executor.schedule(delay, move || began.elapsed() >= delay)
    }));
    assert!(timers.into_iter().all(Outcome::value));
}

#[test]
fn the_deadline_is_fixed_at_the_call() {
    let (executor, clock) = Owned::with_manual_clock();
    let held = executor.hold();
    let timer = executor.schedule(HOUR, || 7);
    clock.advance(HOUR);
    drop(held);
    assert_eq!(timer.value(), 7);
}

#[test]
fn a_manual_clock_wakes_a_sleeping_loop() {
    let clock = ManualClock::new();
    let (executor, probe) = Probe::asleep(ExecutorBuilder::new().clock(clock.clone()));
    let timer = executor.schedule(HOUR, || current().now());
    assert_eq!(probe.next_sleep(), Some(HOUR));
    clock.advance(HOUR);
    assert_eq!(timer.value(), clock.now());
    assert_eq!(executor.as_executor().now(), clock.now());
}

#[test]
fn a_huge_delay_never_fires_and_disturbs_nothing() {
    let executor = Owned::new();
    let never = executor.schedule(Duration::MAX, || ());
    let (first_run, ran) = promise();
    let once = executor.schedule_at_fixed_rate(ZERO, Duration::MAX, move || {
        assert!(first_run.try_complete(Ok(())))
    });
    let asleep = executor.spawn(sleep(Duration::MAX));
    ran.value();
    executor.schedule(ms(2), || ()).value();
    assert!(never.cancel() && once.cancel() && asleep.cancel());
}

#[test]
fn a_due_timer_joins_the_back_of_the_queue_and_can_still_be_cancelled_there() {
    let (executor, log) = (EmbeddedEventExecutor::new(), Log::new());
    let local = executor.local();
    local.schedule(ZERO, log.task("timer")).unwrap();
    let doomed = local.schedule(ZERO, log.task("doomed")).unwrap();
    local.execute(log.task("task")).unwrap();
    local.execute(move || assert!(current().cancel_timer(doomed))).unwrap();
    executor.run_pending_tasks();
    assert_eq!(log.take(), ["task", "timer"]);
}

/// When a timer with a period of 100 ms runs, if its first run takes 401 ms and the others 1 ms.
fn starts_after_a_stall(fixed_rate: bool) -> Vec<u128> {
    let clock = ManualClock::new();
    let (executor, probe) = Probe::asleep(ExecutorBuilder::new().clock(clock.clone()));
    let (log, began) = (Log::new(), clock.now());
    let (task_clock, starts) = (clock.clone(), log.clone());
    let mut duration = ms(401);
    let task = move || {
        starts.push((task_clock.now() - began).as_millis());
        task_clock.advance(std::mem::replace(&mut duration, ms(1)));
    };
    let mut sleep = probe.sleep_after(&executor, move |local| match fixed_rate {
        true => _ = local.handle().schedule_at_fixed_rate(ZERO, ms(100), task),
        false => _ = local.handle().schedule_with_fixed_delay(ZERO, ms(100), task),
    });
    for _ in 0..2 {
        let (clock, asleep_for) = (clock.clone(), sleep.unwrap());
        sleep = probe.sleep_after(&executor, move |_| clock.advance(asleep_for));
    }
    log.take()
}

#[test]
fn a_fixed_rate_catches_up_and_does_not_drift() {
    assert_eq!(starts_after_a_stall(true), [0, 401, 402, 403, 404, 500, 600]);
}

#[test]
fn a_fixed_delay_counts_from_the_end_of_a_run() {
    assert_eq!(starts_after_a_stall(false), [0, 501, 602]);
}

#[test]
fn a_zero_period_is_refused() {
    let executor = EmbeddedEventExecutor::new();
    let (local, handle) = (executor.local(), executor.handle());
    let kinds = [
        handle.schedule_at_fixed_rate(ZERO, ZERO, || ()).failure(),
        handle.schedule_with_fixed_delay(ZERO, ZERO, || ()).failure(),
        local.schedule_at_fixed_rate(ZERO, ZERO, || ()).unwrap_err().kind(),
        local.schedule_with_fixed_delay(ZERO, ZERO, || ()).unwrap_err().kind(),
        interval(ZERO).unwrap_err().kind(),
    ];
    assert_eq!(kinds, [ErrorKind::InvalidInput; 5]);
}

#[test]
fn a_timer_that_panics_stops_and_fails_its_future() {
    let (executor, log) = (EmbeddedEventExecutor::new(), Log::new());
    let failing = |name| {
        let log = log.clone();
        move || {
            log.push(name);
            panic!("a timer");
        }
    };
    let local = executor.local().schedule_with_fixed_delay(ms(1), ms(1), failing("local")).unwrap();
    let periodic = executor.handle().schedule_at_fixed_rate(ms(2), ms(1), failing("periodic"));
    let once = executor.handle().schedule(ms(3), failing("once"));
    executor.advance_time(ms(10));
    assert_eq!(log.take(), ["local", "periodic", "once"]);
    assert_eq!([periodic.failure(), once.failure()], [ErrorKind::Panicked; 2]);
    assert!(!executor.local().cancel_timer(local));
}

#[test]
fn cancelling_frees_the_closure_at_once_even_while_the_loop_is_busy() {
    let (executor, captured) = (Owned::new(), Arc::new(()));
    let schedule = || {
        let captured = captured.clone();
        executor.schedule(HOUR, || drop(captured))
    };
    let armed = schedule();
    let _held = executor.hold();
    let still_queued = schedule();
    assert!(armed.cancel() && still_queued.cancel());
    assert_eq!(Arc::strong_count(&captured), 1);
    assert!(armed.is_cancelled());
}

#[test]
fn a_local_timer_is_freed_by_cancelling_and_its_id_goes_stale() {
    let (executor, log) = (EmbeddedEventExecutor::new(), Log::new());
    let local = executor.local();
    let guard = on_drop(log.task("freed"));
    let first = local.schedule(ms(1), || drop(guard)).unwrap();
    assert!(local.cancel_timer(first));
    assert_eq!(log.take(), ["freed"]);

    local.schedule(ms(2), log.task("successor")).unwrap();
    assert!(!local.cancel_timer(first));
    executor.advance_time(ms(1));
    assert!(log.take().is_empty());
    executor.advance_time(ms(1));
    assert_eq!(log.take(), ["successor"]);
}

#[test]
fn only_a_periodic_timer_can_cancel_itself() {
    let (executor, log) = (EmbeddedEventExecutor::new(), Log::new());
    let local = executor.local();
    let cancelling = |name| {
        let (id, log) = (Rc::new(Cell::new(None)), log.clone());
        (id.clone(), move || log.push((name, current().cancel_timer(id.get().unwrap()))))
    };
    let (id, task) = cancelling("local once");
    id.set(local.schedule(ms(1), task).ok());
    let (id, task) = cancelling("local periodic");
    id.set(local.schedule_at_fixed_rate(ms(2), ms(1), task).ok());

    let cancelling = |name| {
        let ((own, future), log) = (promise::<PromiseFuture<()>>(), log.clone());
        (own, move || log.push((name, future.result().unwrap().unwrap().cancel())))
    };
    let (own, task) = cancelling("once");
    own.try_complete(Ok(executor.handle().schedule(ms(3), task)));
    let (own, task) = cancelling("periodic");
    own.try_complete(Ok(executor.handle().schedule_with_fixed_delay(ms(4), ms(1), task)));

    executor.advance_time(ms(20));
    let runs =
        [("local once", false), ("local periodic", true), ("once", false), ("periodic", true)];
    assert_eq!(log.take(), runs);
}

#[test]
fn a_cancel_that_races_the_deadline_either_prevents_the_run_or_fails() {
    let (executor, log) = (Owned::new(), Log::new());
    let mut survivors = Vec::new();
    for n in 0..5_000 {
        let timer = executor.schedule(ZERO, log.task(n));
        (0..n % 64 * 8).for_each(|_| std::hint::spin_loop());
        if !timer.cancel() {
            timer.value();
            survivors.push(n);
        }
    }
    executor.shutdown().value();
    assert_eq!(log.take(), survivors);
}
