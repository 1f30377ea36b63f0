//! Starting and ending: one thread, one set of terms, and no task both run and refused, or neither.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use modelled_core::{
    DefaultEventExecutorGroup, Error, ErrorKind, EventExecutor, EventExecutorChooser,
    EventExecutorGroup, ExecutorBuilder, ExecutorState, GenericChooser, IoDriver,
    PowerOfTwoChooser, PromiseFuture, Result, Task,
};

use crate::support::{
    Ending, Log, Selector, Tally, TestLoop, VirtualClock, check, check_outcomes, race, unexplored,
};
use crate::sync::AtomicBool;
use crate::sync::Ordering::Relaxed;

const SECOND: Duration = Duration::from_secs(1);

/// A loop whose first `failures` attempts to spawn a thread fail, and the count of all attempts.
fn unstarted_loop(failures: usize) -> (TestLoop, Tally) {
    let attempts = Tally::new();
    let counted = attempts.clone();
    let spawn = move |body: Task| {
        if counted.add() <= failures {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        loom::thread::spawn(|| body.run());
        Ok(())
    };
    (TestLoop::unstarted(ExecutorBuilder::new().thread_factory(spawn)), attempts)
}

/// Returns whether the task was accepted, in which case it has run, and otherwise has not.
fn race_a_task_against(executor: &TestLoop, shut_down: fn(&TestLoop) -> PromiseFuture<()>) -> bool {
    let runs = Tally::new();
    let (handle, task) = (executor.handle(), runs.task());
    let (termination, accepted) =
        race(|| shut_down(executor), move || handle.execute(task).is_ok());
    termination.wait().unwrap();
    assert_eq!(runs.count(), usize::from(accepted), "runs of the task");
    accepted
}

#[test]
fn racing_first_tasks_start_one_thread() {
    check(|| {
        let ((executor, spawns), runs) = (unstarted_loop(0), Tally::new());
        let (handle, task) = (executor.handle(), runs.task());
        race(|| executor.execute(runs.task()).unwrap(), move || handle.execute(task).unwrap());
        executor.settle();
        assert_eq!((spawns.count(), runs.count()), (1, 2));
    });
}

#[test]
fn a_failed_start_refuses_one_task_and_the_other_starts_the_loop() {
    check_outcomes([(true, false), (false, true)], || {
        let ((executor, _), runs) = (unstarted_loop(1), Tally::new());
        let (handle, task) = (executor.handle(), runs.task());
        let accepted =
            race(|| executor.execute(runs.task()).is_ok(), move || handle.execute(task).is_ok());
        executor.settle();
        assert_eq!(runs.count(), 1);
        accepted
    });
}

#[test]
fn a_start_that_races_a_shutdown_makes_one_thread_and_ends_it() {
    check_outcomes([false, true], || {
        let (executor, spawns) = unstarted_loop(0);
        let accepted = race_a_task_against(&executor, EventExecutor::shutdown);
        assert_eq!((spawns.count(), executor.state()), (1, ExecutorState::Terminated));
        accepted
    });
}

#[test]
fn a_shutdown_that_cannot_start_the_loop_leaves_no_task_behind() {
    // Either the shutdown fails to start the loop, or the task does and the shutdown succeeds.
    check_outcomes(
        [(Ending::Failed, Ending::ShutDown), (Ending::Succeeded, Ending::Failed)],
        || {
            let (executor, _) = unstarted_loop(1);
            let handle = executor.handle();
            let (termination, task) = race(|| executor.shutdown(), move || handle.execute(|| ()));
            (Ending::of(termination.wait()), Ending::of(task))
        },
    );
}

#[test]
fn a_thread_that_dies_before_its_loop_fails_the_start_or_ends_the_loop() {
    check_outcomes([(Ending::Failed, 0), (Ending::ShutDown, 0), (Ending::Succeeded, 1)], || {
        let die = |body: Task| Ok(_ = loom::thread::spawn(|| drop(body)));
        let executor = TestLoop::unstarted(ExecutorBuilder::new().thread_factory(die));
        let runs = Tally::new();
        let accepted = Ending::of(executor.execute(runs.task()));
        if accepted != Ending::Failed {
            executor.termination_future().wait().unwrap_err();
        }
        (accepted, runs.count())
    });
}

#[test]
fn a_task_that_races_a_graceful_shutdown_runs_or_is_handed_back() {
    check_outcomes([false, true], || {
        race_a_task_against(&TestLoop::asleep(), TestLoop::shutdown_when_idle)
    });
}

#[test]
fn a_task_that_races_an_immediate_shutdown_runs_or_is_handed_back() {
    check_outcomes([false, true], || {
        race_a_task_against(&TestLoop::asleep(), EventExecutor::shutdown)
    });
}

#[test]
fn the_first_of_two_shutdowns_sets_the_terms() {
    check_outcomes([SECOND, 2 * SECOND], || {
        let executor = TestLoop::asleep();
        // Returns the quiet period that it asked for, if it knows that it came second.
        let request = |quiet_period| {
            let handle = executor.handle();
            move || {
                let is_second = handle.is_shutting_down();
                handle.shutdown_gracefully_with(quiet_period, quiet_period);
                is_second.then_some(quiet_period)
            }
        };
        let (a, b) = race(request(SECOND), request(2 * SECOND));
        let quiet_period = executor.sleep_out();
        assert!(![a, b].contains(&Some(quiet_period)), "the second request won");
        unexplored(|| executor.termination_future().wait().unwrap());
        quiet_period
    });
}

#[test]
fn an_immediate_shutdown_does_not_cut_a_graceful_one_short() {
    check_outcomes([false, true], || {
        let executor = TestLoop::asleep();
        let handle = executor.handle();
        let graceful = move || {
            handle.shutdown_gracefully_with(SECOND, SECOND);
            handle.state() == ExecutorState::ShuttingDown
        };
        let (termination, is_graceful) = race(|| executor.shutdown(), graceful);
        if is_graceful {
            assert!(!executor.is_shutdown());
            assert_eq!(executor.sleep_out(), SECOND);
        }
        termination.wait().unwrap();
        is_graceful
    });
}

#[test]
fn states_only_advance() {
    use ExecutorState::{NotStarted, Shutdown, ShuttingDown, Started, Terminated};
    check_outcomes([NotStarted, Started, ShuttingDown, Shutdown, Terminated], || {
        let (executor, _) = unstarted_loop(0);
        let handle = executor.handle();
        let (termination, seen) =
            race(|| executor.shutdown_when_idle(), move || [handle.state(), handle.state()]);
        assert!(seen.is_sorted(), "{seen:?}");
        termination.wait().unwrap();
        assert_eq!(executor.state(), Terminated);
        seen[1]
    });
}

#[test]
fn whoever_sees_the_loop_terminated_sees_what_it_did() {
    check_outcomes([false, true], || {
        let (executor, written) = (TestLoop::asleep(), Arc::new(AtomicBool::new(false)));
        let (handle, read) = (executor.handle(), written.clone());
        let (_, is_terminated) = race(
            || {
                executor.lazy_execute(move || written.store(true, Relaxed)).unwrap();
                executor.shutdown().wait().unwrap();
            },
            move || handle.is_terminated().then(|| read.load(Relaxed)),
        );
        assert_ne!(is_terminated, Some(false), "the task's write is missing");
        is_terminated.is_some()
    });
}

#[test]
fn an_accepted_hook_runs_once() {
    check_outcomes([false, true], || {
        let (executor, early, late) = (TestLoop::asleep(), Tally::new(), Tally::new());
        unexplored(|| (executor.add_shutdown_hook(early.task()).unwrap(), executor.settle()));
        let (handle, hook) = (executor.handle(), late.task());
        let (termination, accepted) = race(
            || executor.shutdown_when_idle(),
            move || (handle.add_shutdown_hook(hook).is_ok(), handle.shutdown()).0,
        );
        termination.wait().unwrap();
        assert_eq!((early.count(), late.count()), (1, usize::from(accepted)));
        accepted
    });
}

#[test]
fn a_shutdown_ends_the_pause_after_a_driver_error() {
    struct Broken;

    impl IoDriver for Broken {
        fn wait(&self, _: Option<Duration>) -> Result<()> {
            Err(Error::new(ErrorKind::Io, "the selector is broken"))
        }

        fn process(&self) -> Result<usize> {
            Ok(0)
        }
    }

    check(|| {
        let settings = ExecutorBuilder::new().clock(VirtualClock::new());
        let executor = settings.build(Selector::new(), |_| Ok(Broken)).unwrap();
        executor.execute(|| ()).unwrap();
        executor.shutdown_gracefully_with(Duration::ZERO, SECOND).wait().unwrap();
    });
}

#[test]
fn a_group_terminates_once_and_after_its_last_child() {
    check(|| {
        let settings = ExecutorBuilder::new().clock(VirtualClock::new());
        let group = DefaultEventExecutorGroup::with_settings(2, &settings).unwrap().detach();
        let (children, heard) = (group.clone(), Log::new());
        let log = heard.clone();
        group.termination_future().add_listener(move |result| {
            log.push(result.is_ok() && children.iter().all(EventExecutor::is_terminated));
        });
        unexplored(|| group.shutdown()).wait().unwrap();
        assert!(group.iter().all(EventExecutor::is_terminated));
        // The listener runs on the last child's thread, which may have yet to reach it.
        group.termination_future().add_listener(move |_| assert_eq!(heard.entries(), [true]));
    });
}

#[test]
fn racing_callers_of_a_chooser_get_different_children() {
    fn model<C: EventExecutorChooser + Default + 'static>() -> (usize, usize) {
        let child = ExecutorBuilder::new().build(Selector::new(), |_| Ok(Selector::new())).unwrap();
        let (chooser, children) = (Arc::new(C::default()), [child.clone(), child]);
        let choose = move || chooser.choose(&children);
        race(choose.clone(), choose)
    }
    check_outcomes([(0, 1), (1, 0)], model::<PowerOfTwoChooser>);
    check_outcomes([(0, 1), (1, 0)], model::<GenericChooser>);
}
