use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::{io, thread};

use nioxide_executor_core::*;

use crate::support::*;

fn spawn_thread(body: Task) -> io::Result<()> {
    thread::Builder::new().spawn(|| body.run()).map(drop)
}

#[test]
fn racing_first_tasks_start_one_thread() {
    let threads = Log::new();
    let spawned = threads.clone();
    let executor = Owned::with(ExecutorBuilder::new().thread_factory(move |body| {
        spawned.push(());
        spawn_thread(body)
    }));
    assert_eq!(executor.state(), ExecutorState::NotStarted);
    assert!(threads.take().is_empty());

    let together = Barrier::new(8);
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                together.wait();
                executor.submit(|| ()).value();
            });
        }
    });
    assert_eq!(threads.take().len(), 1);
    assert_eq!(executor.state(), ExecutorState::Started);
}

#[test]
fn a_thread_that_cannot_start_hands_the_task_back_and_may_be_tried_again() {
    let broken = AtomicBool::new(true);
    let executor = Owned::with(ExecutorBuilder::new().thread_factory(move |body| {
        if broken.swap(false, SeqCst) {
            Err(io::Error::other("no threads left"))
        } else {
            spawn_thread(body)
        }
    }));
    let log = Log::new();
    let (error, task) = executor.execute(log.task("once")).unwrap_err().into_parts();
    assert!(error.to_string().contains("no threads left"), "{error}");
    assert_eq!((executor.state(), executor.pending_tasks()), (ExecutorState::NotStarted, 0));

    executor.submit(task).value();
    assert_eq!(log.take(), ["once"]);
}

#[test]
fn in_event_loop_holds_on_the_loops_own_thread_while_it_runs() {
    let (executor, other) = (Owned::new(), Owned::new());
    let handle = executor.handle();
    assert!(!executor.in_event_loop());
    assert!(executor.on_loop(|local| local.handle().in_event_loop()));
    assert!(!other.on_loop(move |_| handle.in_event_loop()));

    let (handle, (report, after_exit)) = (executor.handle(), promise());
    executor
        .termination_future()
        .add_listener(move |_| _ = report.try_complete(Ok(handle.in_event_loop())));
    executor.shutdown();
    assert!(!after_exit.value());
}

#[test]
fn tasks_of_each_submitter_keep_their_order() {
    let (executor, log) = (Owned::new(), Log::new());
    thread::scope(|scope| {
        for submitter in 0..4 {
            let (executor, log) = (&executor, &log);
            scope.spawn(move || {
                (0..5_000).for_each(|n| executor.execute(log.task((submitter, n))).unwrap());
            });
        }
    });
    executor.shutdown().value();
    let mut next = [0; 4];
    for (submitter, n) in log.take() {
        assert_eq!(n, next[submitter]);
        next[submitter] += 1;
    }
    assert_eq!(next, [5_000; 4]);
}

#[test]
fn local_and_remote_tasks_share_one_queue_and_never_run_inline() {
    let (executor, log) = (Owned::new(), Log::new());
    let inner = log.clone();
    executor.on_loop(move |local| {
        let (handle, log) = (local.handle(), inner);
        let remotely =
            |task| thread::scope(|scope| _ = scope.spawn(|| handle.execute(task).unwrap()));
        remotely(log.task(1));
        let not_send = Rc::new(log.clone());
        local.execute(move || not_send.push(2)).unwrap();
        remotely(log.task(3));
        handle.execute(log.task(4)).unwrap();
        remotely(log.task(5));
        local.defer(log.task(6));
        log.push(0);
    });
    executor.shutdown().value();
    assert_eq!(log.take(), [0, 1, 2, 3, 4, 5, 6]);
}

#[test]
fn a_panic_does_not_stop_the_loop() {
    struct PanicsWhenDropped;

    impl Drop for PanicsWhenDropped {
        fn drop(&mut self) {
            panic!("and again");
        }
    }

    let executor = Owned::new();
    executor.execute(|| panic!("a bare task")).unwrap();
    executor.execute(|| std::panic::panic_any(PanicsWhenDropped)).unwrap();
    executor.add_tail_task(|| panic!("a tail task")).unwrap();
    let error = executor.submit(|| -> u8 { panic!("number {}", 3) }).outcome().unwrap_err();
    assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::Panicked, "panicked: number 3"));
    assert_eq!(executor.submit(|| 7).value(), 7);
}

#[test]
fn a_submitted_task_can_be_cancelled_until_it_begins() {
    let (executor, log) = (Owned::new(), Log::new());
    let held = executor.hold();
    let waiting = executor.submit(log.task("cancelled"));
    assert!(waiting.cancel());

    let (send_future, own_future) = promise::<PromiseFuture<bool>>();
    let running = executor.submit(|| own_future.wait().unwrap().cancel());
    send_future.try_complete(Ok(running.clone()));
    drop(held);
    assert!(!running.value());
    assert_eq!(waiting.failure(), ErrorKind::Cancelled);
    assert!(log.take().is_empty());
}

#[test]
fn a_full_queue_hands_the_task_back_but_admits_control_messages() {
    let (executor, log) = (Owned::with(ExecutorBuilder::new().max_pending_tasks(1)), Log::new());
    let held = executor.hold();
    (0..16).for_each(|n| executor.execute(log.task(n)).unwrap());
    assert_eq!(executor.pending_tasks(), 16);

    let (error, value) = executor.execute_with("mine", drop).unwrap_err().into_parts();
    assert_eq!((error.kind(), value), (ErrorKind::QueueFull, "mine"));
    assert!(error.to_string().contains("16"), "{error}");
    assert_eq!(executor.lazy_execute_with(5, drop).unwrap_err().into_inner(), 5);
    assert_eq!(executor.submit(|| ()).failure(), ErrorKind::QueueFull);
    executor.as_executor().force_execute(log.task(16)).unwrap();

    drop(held);
    executor.shutdown().value();
    assert_eq!(log.take(), Vec::from_iter(0..=16));
}

#[test]
fn the_bound_covers_the_loops_own_tasks_but_not_its_timers() {
    let (executor, log) = (Owned::with(ExecutorBuilder::new().max_pending_tasks(16)), Log::new());
    let (fired, timer) = promise();
    let deferred = log.task("deferred");
    executor.on_loop(move |local| {
        (0..16).for_each(|_| local.execute(|| ()).unwrap());
        assert_eq!(local.execute(|| ()).unwrap_err().error().kind(), ErrorKind::QueueFull);
        assert!(local.add_tail_task(|| ()).is_err());
        let handle = local.handle();
        assert!(thread::scope(|scope| scope
            .spawn(|| handle.execute(|| ()).is_err())
            .join()
            .unwrap()));
        local.defer(deferred);
        local.schedule(ZERO, move || _ = fired.try_complete(Ok(()))).unwrap();
    });
    timer.value();
    assert_eq!(log.take(), ["deferred"]);
}

fn backing_off(retries: u32, pause: std::time::Duration) -> Owned {
    let policy = RejectionPolicy::Backoff { retries, pause };
    Owned::with(ExecutorBuilder::new().max_pending_tasks(16).rejection_policy(policy))
}

#[test]
fn backoff_waits_for_room() {
    let (executor, ran) = (backing_off(60_000, ms(1)), Arc::new(AtomicUsize::new(0)));
    for _ in 0..500 {
        executor.lazy_execute_with(ran.clone(), |ran| _ = ran.fetch_add(1, SeqCst)).unwrap();
    }
    executor.shutdown().value();
    assert_eq!(ran.load(SeqCst), 500);
}

#[test]
fn backoff_gives_up_after_its_retries() {
    let executor = backing_off(3, ms(5));
    let _held = executor.hold();
    (0..16).for_each(|_| executor.execute(|| ()).unwrap());
    let began = std::time::Instant::now();
    assert_eq!(executor.submit(|| ()).failure(), ErrorKind::QueueFull);
    assert!(began.elapsed() >= ms(15));
}

#[test]
fn backoff_never_sleeps_on_a_loop() {
    let (executor, other) = (backing_off(1, HOUR), Owned::new());
    let overflows = |on: &SingleThreadEventExecutor| (0..17).any(|_| on.execute(|| ()).is_err());
    let (held, handle) = (executor.hold(), executor.handle());
    assert!(other.on_loop(move |_| overflows(&handle)));
    drop(held);
    spin_until(|| executor.pending_tasks() == 0);
    assert!(executor.on_loop(move |local| overflows(local.handle())));
}

#[test]
fn tail_tasks_follow_the_batch_in_order_and_can_be_withdrawn() {
    let (executor, log) = (EmbeddedEventExecutor::new(), Log::new());
    let local = executor.local();
    let first = local.add_tail_task(log.task("tail 1")).unwrap();
    let withdrawn = local.add_tail_task(log.task("withdrawn")).unwrap();
    executor.handle().add_tail_task(log.task("tail 2")).unwrap();
    local.execute(log.task("task")).unwrap();
    assert_eq!(executor.handle().pending_tasks(), 4);
    assert!(local.remove_tail_task(withdrawn));

    executor.run_pending_tasks();
    assert_eq!(log.take(), ["task", "tail 1", "tail 2"]);
    assert!(!local.remove_tail_task(first));
    assert_eq!(executor.handle().pending_tasks(), 0);
}

#[test]
fn a_tail_task_starts_the_loop_and_cannot_lock_it_up() {
    fn again() {
        _ = current().add_tail_task(again);
    }

    let (executor, (began, beginning)) = (Owned::new(), promise());
    executor
        .add_tail_task(move || {
            again();
            began.try_complete(Ok(()));
        })
        .unwrap();
    beginning.value();
    executor.submit(|| ()).value();
    executor.shutdown().value();
    assert!(executor.add_tail_task(|| ()).is_err());
}
