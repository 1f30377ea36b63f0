use std::future::poll_fn;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::task::Poll;
use std::thread;

use nioxide_executor_core::*;

use crate::support::*;

#[test]
fn no_task_is_stranded_as_the_loop_goes_to_sleep() {
    let executor = Owned::new();
    let done = Arc::new(AtomicUsize::new(0));
    for round in 1..=20_000 {
        executor.execute_with(done.clone(), move |done| done.store(round, SeqCst)).unwrap();
        // Without blocking, so that the next task tends to land as the loop dozes off.
        spin_until(|| done.load(SeqCst) == round);
    }
}

#[test]
fn a_task_that_arrives_after_the_loop_chose_to_sleep_is_seen() {
    let (ran, running) = promise();
    let ran = Mutex::new(Some(ran));
    let sneak_in = move || {
        if let Some(ran) = ran.lock().unwrap().take() {
            let handle = current().handle().clone();
            let submit = move || handle.execute(move || _ = ran.try_complete(Ok(()))).is_ok();
            assert!(thread::spawn(submit).join().unwrap());
        }
        false
    };
    let script = Script { has_pending_work: Box::new(sneak_in), ..Script::default() };
    let (executor, _probe) = Probe::start(ExecutorBuilder::new(), script);
    executor.execute(|| ()).unwrap();
    running.value();
}

#[test]
fn a_sleep_costs_one_signal_and_a_busy_loop_none() {
    let (executor, probe) = Probe::asleep(ExecutorBuilder::new());
    let held = executor.hold();
    assert_eq!(probe.signals(), 1);
    (0..100).for_each(|_| executor.execute(|| ()).unwrap());
    let from_the_loop = executor.submit(|| current().handle().execute(|| ()).is_ok());
    drop(held);
    assert!(from_the_loop.value());
    assert_eq!(probe.signals(), 1);
}

#[test]
fn lazy_tasks_wait_for_the_next_waking_one() {
    let ((executor, probe), log) = (Probe::asleep(ExecutorBuilder::new()), Log::new());
    executor.lazy_execute(log.task(1)).unwrap();
    executor.lazy_execute_with(log.clone(), |log| log.push(2)).unwrap();
    assert_eq!((probe.signals(), executor.pending_tasks()), (0, 2));
    executor.submit(log.task(3)).value();
    assert_eq!(log.take(), [1, 2, 3]);
}

#[test]
fn lazy_tasks_cannot_pile_up_unseen() {
    let (executor, probe) = Probe::asleep(ExecutorBuilder::new());
    (0..1023).for_each(|_| executor.lazy_execute(|| ()).unwrap());
    assert_eq!(probe.signals(), 0);
    let (last, ran) = promise();
    executor.lazy_execute(move || _ = last.try_complete(Ok(()))).unwrap();
    ran.value();
}

#[test]
fn a_remote_timer_wakes_the_loop_only_if_it_is_the_earliest() {
    let (executor, probe) = Probe::asleep(ExecutorBuilder::new().clock(ManualClock::new()));
    let sleep = probe.sleep_after(&executor, |local| _ = local.schedule(2 * HOUR, || ()));
    assert_eq!(sleep, Some(2 * HOUR));

    executor.schedule(3 * HOUR, || ());
    assert_eq!(probe.signals(), 0);
    executor.schedule(HOUR, || ());
    assert_eq!((probe.signals(), probe.next_sleep()), (1, Some(HOUR)));
}

#[test]
fn waits_are_capped_and_ignore_cancelled_and_endless_timers() {
    let (executor, probe) = Probe::asleep(ExecutorBuilder::new());
    let sleep = probe.sleep_after(&executor, |local| {
        local.schedule(std::time::Duration::MAX, || ()).unwrap();
        local.cancel_timer(local.schedule(HOUR, || ()).unwrap());
    });
    assert_eq!(sleep, None);
    let sleep = probe.sleep_after(&executor, |local| _ = local.schedule(100_000 * HOUR, || ()));
    assert_eq!(sleep, Some(24 * HOUR));
}

#[test]
fn a_future_woken_from_two_threads_misses_no_wake() {
    let executor = Owned::new();
    let (sent, seen) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let (send_waker, wakers) = mpsc::channel();
    let mut send_waker = Some(send_waker);
    let (sent_so_far, seen_so_far) = (sent.clone(), seen.clone());
    executor.spawn(poll_fn(move |cx| {
        send_waker.take().inspect(|first| first.send(cx.waker().clone()).unwrap());
        seen_so_far.store(sent_so_far.load(SeqCst), SeqCst);
        Poll::<()>::Pending
    }));

    let waker = wakers.recv_timeout(PATIENCE).unwrap();
    let wake_and_wait = || {
        for _ in 0..5_000 {
            let number = sent.fetch_add(1, SeqCst) + 1;
            waker.wake_by_ref();
            spin_until(|| seen.load(SeqCst) >= number);
        }
    };
    thread::scope(|scope| {
        scope.spawn(wake_and_wait);
        scope.spawn(wake_and_wait);
    });
}
