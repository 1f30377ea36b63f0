use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use nioxide_executor_core::*;

use crate::support::*;

struct NoWaker;

impl DriverWaker for NoWaker {
    fn wake(&self) {}
}

/// Never blocks, and is not `Send`.
struct Busy<G> {
    log: Log<&'static str>,
    _guard: Rc<G>,
}

impl<G> IoDriver for Busy<G> {
    fn wait(&self, _: Option<Duration>) -> Result<()> {
        std::thread::yield_now();
        Ok(())
    }

    fn process(&self) -> Result<usize> {
        Ok(0)
    }

    fn close_all(&self) {
        assert!(current().execute(|| ()).is_err());
        self.log.push("close all");
        let deeper = self.log.task("deferred twice");
        current().defer(|| current().defer(deeper));
    }
}

#[test]
fn a_driver_closes_before_the_final_drain_and_is_dropped_before_termination() {
    let log = Log::new();
    let (driver_log, last) = (log.clone(), log.task("deferred by the drop"));
    let executor = ExecutorBuilder::new().build(NoWaker, move |local| {
        assert!(local.handle().in_event_loop());
        let (dropped, local) = (driver_log.task("dropped"), local.clone());
        let guard = on_drop(move || {
            dropped();
            local.defer(last);
        });
        Ok(Rc::new(Busy { log: driver_log, _guard: Rc::new(guard) }))
    });
    let executor = executor.unwrap();
    executor.execute(log.task("task")).unwrap();
    executor.shutdown().value();
    let order = ["task", "close all", "deferred twice", "dropped", "deferred by the drop"];
    assert_eq!(log.take(), order);
}

#[test]
fn a_driver_that_cannot_be_built_ends_the_loop_but_loses_no_task() {
    for panics in [false, true] {
        let (accepted, acceptance) = std::sync::mpsc::channel::<()>();
        let executor = ExecutorBuilder::new().build(NoWaker, move |_| -> Result<Busy<()>> {
            _ = acceptance.recv_timeout(PATIENCE);
            assert!(!panics, "no selector");
            Err(Error::other("no selector"))
        });
        let executor = executor.unwrap();
        let task = executor.submit(|| 7);
        drop(accepted);
        let cause = executor.termination_future().outcome().unwrap_err();
        assert!(cause.to_string().contains("no selector"), "{cause}");
        assert_eq!((task.value(), executor.state()), (7, ExecutorState::Terminated));
    }
}

fn faulty_scripts() -> [Script; 4] {
    [
        Script { wait: Box::new(|| Err(Error::other("wait"))), ..Script::default() },
        Script { wait: Box::new(|| panic!("wait")), ..Script::default() },
        Script { process: Box::new(|| Err(Error::other("process"))), ..Script::default() },
        Script { process: Box::new(|| panic!("process")), ..Script::default() },
    ]
}

#[test]
fn a_failing_driver_still_lets_tasks_run_with_a_pause_between_turns() {
    for script in faulty_scripts() {
        let (executor, _probe) = Probe::start(ExecutorBuilder::new().error_pause(ms(20)), script);
        let (second_turn, ran) = promise();
        let first_turn = executor.on_loop(|local| {
            local.schedule(ZERO, move || _ = second_turn.try_complete(Ok(Instant::now()))).unwrap();
            Instant::now()
        });
        assert!(ran.value() - first_turn >= ms(20));
    }
}

#[test]
fn a_panic_ends_the_sleep_that_it_cuts_short() {
    let (block, inside, release) = gate();
    let block = Cell::new(Some(block));
    let (arm, is_armed) = std::sync::mpsc::channel::<()>();
    let wait = move || {
        if is_armed.try_recv().is_ok() {
            current().execute(block.take().unwrap()).unwrap();
            panic!("wait");
        }
        Ok(())
    };
    let script = Script { wait: Box::new(wait), ..Script::default() };
    let (executor, probe) = Probe::start(ExecutorBuilder::new(), script);
    probe.sleep_after(&executor, |_| ());
    // The wait that follows the last task is one that may block.
    executor.execute(move || arm.send(()).unwrap()).unwrap();
    inside.value();

    let (before, signals) = (executor.as_executor().metrics(), probe.signals());
    executor.execute(|| ()).unwrap();
    spin_until(|| executor.as_executor().metrics().busy > before.busy);
    assert_eq!((executor.as_executor().metrics().idle, probe.signals()), (before.idle, signals));
    drop(release);
}

#[test]
fn the_pause_after_a_failure_does_not_delay_a_shutdown() {
    let failed = Log::new();
    let failures = failed.clone();
    let wait = move || {
        failures.push(());
        Err(Error::other("broken for good"))
    };
    let script = Script { wait: Box::new(wait), ..Script::default() };
    let (executor, _probe) = Probe::start(ExecutorBuilder::new().error_pause(HOUR), script);
    executor.execute(|| ()).unwrap();
    spin_until(|| !failed.take().is_empty());
    executor.shutdown_gracefully_with(ms(10), HOUR).value();
}

#[test]
fn panics_while_closing_do_not_prevent_termination() {
    let script = Script {
        wind_down: Box::new(|| panic!("wind down")),
        close_all: Box::new(|| panic!("close all")),
        ..Script::default()
    };
    let (executor, _probe) = Probe::start(ExecutorBuilder::new(), script);
    executor.shutdown_gracefully_with(ZERO, HOUR).value();
}

#[test]
fn a_strategy_decides_whether_a_turn_waits_polls_or_is_skipped() {
    let log = Log::new();
    let (turns, (seen_all, finished)) = (Cell::new(0), promise());
    let (chosen, waited, processed) = (log.clone(), log.clone(), log.clone());
    let strategy = move |_| {
        let plan = [Select::Continue, Select::Ready, Select::BusyWait];
        let Some(&select) = plan.get(turns.replace(turns.get() + 1)) else {
            seen_all.try_complete(Ok(()));
            return Select::Select;
        };
        chosen.push("turn");
        if select == Select::Continue {
            current().execute(chosen.task("task")).unwrap();
        }
        select
    };
    let script = Script {
        strategy: Box::new(strategy),
        wait: Box::new(move || {
            waited.push("wait");
            Ok(())
        }),
        process: Box::new(move || {
            processed.push("process");
            Ok(0)
        }),
        ..Script::default()
    };
    let (executor, _probe) = Probe::start(ExecutorBuilder::new(), script);
    executor.execute(|| ()).unwrap();
    finished.value();
    assert_eq!(log.take()[..7], ["turn", "turn", "process", "task", "turn", "wait", "process"]);
}

#[test]
fn a_strategy_that_always_skips_cannot_block_a_shutdown() {
    let script = Script { strategy: Box::new(|_| Select::Continue), ..Script::default() };
    let (executor, _probe) = Probe::start(ExecutorBuilder::new(), script);
    let task = executor.submit(|| 7);
    executor.shutdown_gracefully_with(ZERO, HOUR).value();
    assert_eq!(task.value(), 7);
}

#[test]
fn pending_work_keeps_the_loop_from_blocking() {
    let left = Arc::new(AtomicUsize::new(10));
    let (asked, worked) = (left.clone(), left.clone());
    let script = Script {
        has_pending_work: Box::new(move || asked.load(SeqCst) > 0),
        process: Box::new(move || {
            Ok(worked.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).map_or(0, |_| 1))
        }),
        ..Script::default()
    };
    let (executor, probe) = Probe::start(ExecutorBuilder::new(), script);
    executor.execute(|| ()).unwrap();
    probe.next_sleep();
    assert_eq!(left.load(SeqCst), 0);
}

#[test]
fn a_driver_learns_why_its_wait_ended() {
    let (executor, probe) = Probe::asleep(ExecutorBuilder::new());
    executor.execute(|| ()).unwrap();
    assert_eq!(probe.next_cause(), WakeCause::Signal);

    let early = || Script { returns_early: true, ..Script::default() };
    let cause_under = |settings, script| {
        let (executor, probe) = Probe::start(settings, script);
        probe.sleep_after(&executor, |local| _ = local.schedule(HOUR, || ()));
        probe.next_cause()
    };
    assert_eq!(cause_under(ExecutorBuilder::new(), early()), WakeCause::Unexplained);
    let eventful = Script { process: Box::new(|| Ok(1)), ..early() };
    assert_eq!(cause_under(ExecutorBuilder::new(), eventful), WakeCause::Io);

    let clock = CountingClock::default();
    let hours = clock.hours.clone();
    let wait = move || {
        hours.fetch_add(1, SeqCst);
        Ok(())
    };
    let slow = Script { wait: Box::new(wait), ..early() };
    assert_eq!(cause_under(ExecutorBuilder::new().clock(clock), slow), WakeCause::Deadline);
}

/// Jumps without telling its loop, and counts how often it is read.
struct CountingClock {
    origin: Instant,
    hours: Arc<AtomicUsize>,
    reads: Arc<AtomicUsize>,
}

impl Default for CountingClock {
    fn default() -> Self {
        Self { origin: Instant::now(), hours: Arc::default(), reads: Arc::default() }
    }
}

impl Clock for CountingClock {
    fn now(&self) -> Instant {
        self.reads.fetch_add(1, SeqCst);
        self.origin + HOUR * self.hours.load(SeqCst) as u32
    }
}

#[test]
fn a_turn_with_only_io_does_not_read_the_clock() {
    let clock = CountingClock::default();
    let reads = clock.reads.clone();
    let script = Script { returns_early: true, process: Box::new(|| Ok(1)), ..Script::default() };
    let (executor, probe) = Probe::start(ExecutorBuilder::new().clock(clock), script);
    probe.sleep_after(&executor, |_| ());
    let before = reads.load(SeqCst);
    (0..100).for_each(|_| _ = probe.next_sleep());
    assert_eq!(reads.load(SeqCst), before);
}

/// Queues 1,000 tasks that take 1 ms each, under a driver whose events take 100 ms per turn, and
/// returns how many of them run in the next turn.
fn tasks_in_one_turn(built_with: u8, changed_to: Option<u8>, events: usize) -> usize {
    let (clock, log) = (ManualClock::new(), Log::new());
    let (io_clock, io_log) = (clock.clone(), log.clone());
    let process = move || {
        io_clock.advance(ms(100));
        io_log.push("io");
        Ok(events)
    };
    let settings = ExecutorBuilder::new().clock(clock.clone()).io_ratio(built_with);
    let script = Script { process: Box::new(process), ..Script::default() };
    let (executor, _probe) = Probe::start(settings, script);
    changed_to.inspect(|ratio| executor.as_executor().set_io_ratio(*ratio).unwrap());

    let (task_log, (last, finished)) = (log.clone(), promise());
    let queue_all = move || {
        for _ in 0..1000 {
            let (clock, record) = (clock.clone(), task_log.task("task"));
            current().defer(move || {
                clock.advance(ms(1));
                record();
            });
        }
        current().defer(move || _ = last.try_complete(Ok(())));
    };
    executor.add_tail_task(queue_all).unwrap();
    finished.value();
    log.take().into_iter().skip_while(|it| *it == "io").take_while(|it| *it == "task").count()
}

#[test]
fn tasks_get_their_share_of_a_turn_in_batches_of_64() {
    assert_eq!(tasks_in_one_turn(50, None, 1), 128);
    assert_eq!(tasks_in_one_turn(20, None, 1), 448);
    assert_eq!(tasks_in_one_turn(99, None, 1), 64);
    assert_eq!(tasks_in_one_turn(100, None, 1), 1000);
    assert_eq!(tasks_in_one_turn(20, None, 0), 64);
    assert_eq!(tasks_in_one_turn(50, Some(20), 1), 448);
}

#[test]
fn an_io_ratio_out_of_range_is_refused() {
    let executor = Owned::new();
    for ratio in [0, 101] {
        let built = DefaultEventExecutor::with_settings(&ExecutorBuilder::new().io_ratio(ratio));
        let changed = executor.as_executor().set_io_ratio(ratio);
        for error in [built.unwrap_err(), changed.unwrap_err()] {
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            assert!(error.to_string().ends_with(&format!("is {ratio}")), "{error}");
        }
    }
    assert_eq!(executor.as_executor().io_ratio(), 50);
}

#[test]
fn a_task_that_requeues_itself_starves_neither_io_nor_timers_nor_other_threads() {
    let turns = Arc::new(AtomicUsize::new(0));
    let counted = turns.clone();
    let process = move || Ok(counted.fetch_add(1, SeqCst) % 2);
    let script = Script { process: Box::new(process), ..Script::default() };
    let (executor, _probe) = Probe::start(ExecutorBuilder::new(), script);
    executor.execute(requeue_for_ever).unwrap();
    executor.schedule(ms(2), || ()).value();
    executor.submit(|| ()).value();
    let so_far = turns.load(SeqCst);
    spin_until(|| turns.load(SeqCst) > so_far + 10);
}
