use std::cell::Cell;
use std::hash::Hash;
use std::rc::Rc;
use std::sync::Arc;

use nioxide_executor_core::*;
use static_assertions::{assert_impl_all, assert_not_impl_any};

use crate::support::*;

// Handles, settings and results cross threads.
assert_impl_all!(DefaultEventExecutor: Send, Sync);
assert_impl_all!(DefaultEventExecutorGroup: Send, Sync);
assert_impl_all!(GroupHandle<DefaultEventExecutor>: Send, Sync);
assert_impl_all!(ExecutorBuilder: Send, Sync);
assert_impl_all!(ExecutorMetrics: Send, Sync);
assert_impl_all!(GenericChooser: Send, Sync);
assert_impl_all!(LeastLoadedChooser: Send, Sync);
assert_impl_all!(PowerOfTwoChooser: Send, Sync);
assert_impl_all!(ManualClock: Send, Sync);
assert_impl_all!(Watchdog: Send, Sync);
assert_impl_all!(Stall: Send, Sync);
assert_impl_all!(PromiseCombiner: Send, Sync);
assert_impl_all!(Interval: Send, Sync);
assert_impl_all!(Timeout<Sleep>: Send, Sync);
assert_impl_all!(Rejected<String>: Send, Sync);
assert_impl_all!(ListenerId: Send, Sync);
assert_impl_all!(TimerId: Send, Sync);
assert_impl_all!(HookId: Send, Sync);
assert_impl_all!(TailTaskId: Send, Sync);
assert_impl_all!(SingleThreadEventExecutor: Send, Sync, Unpin, Clone, Eq, Hash);
assert_impl_all!(Error: Send, Sync, Unpin, Clone, std::error::Error);
assert_impl_all!(Sleep: Send, Sync, Unpin);
assert_impl_all!(Promise<Cell<u8>>: Send, Sync, Unpin);
assert_impl_all!(PromiseFuture<Cell<u8>>: Send, Sync, Unpin);

// A task need only be `Send`.
assert_impl_all!(Task: Send);
assert_not_impl_any!(Task: Sync);

// What belongs to a loop stays there.
assert_not_impl_any!(LocalExecutor: Send, Sync);
assert_not_impl_any!(LocalJoinHandle<()>: Send, Sync);
assert_not_impl_any!(EmbeddedEventExecutor: Send, Sync);
assert_not_impl_any!(Promise<Rc<()>>: Send, Sync);
assert_not_impl_any!(PromiseFuture<Rc<()>>: Send, Sync);
assert_not_impl_any!(Rejected<Rc<()>>: Send, Sync);

#[test]
fn handles_are_one_pointer() {
    assert_eq!(size_of::<SingleThreadEventExecutor>(), size_of::<usize>());
    assert_eq!(size_of::<LocalExecutor>(), size_of::<usize>());
    assert_eq!(size_of::<Option<TimerId>>(), 8);
}

#[test]
fn the_traits_work_as_objects() {
    let log = Log::new();
    let executor: Arc<dyn EventExecutor> = Arc::new(Owned::new());
    executor.as_ref().execute_task(Task::new(log.task("erased"))).unwrap();
    executor.submit(log.task("generic")).value();

    let group = DefaultEventExecutorGroup::new(1).unwrap();
    let group: &dyn EventExecutorGroup<Executor = DefaultEventExecutor> = &group;
    group.execute_task(Task::new(log.task("group"))).unwrap();
    group.shutdown().value();
    assert_eq!(log.take(), ["erased", "generic", "group"]);
}

#[test]
fn a_task_of_any_size_or_alignment_runs_or_is_dropped_exactly_once() {
    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr(align(64))]
    struct Aligned(u8);

    fn check<P: Copy + PartialEq + Send + std::fmt::Debug + 'static>(payload: P) {
        let seen = Log::new();
        let alive = Arc::new(());
        let task = |panics: bool| {
            let (report, alive) = (seen.task(payload), alive.clone());
            Task::new(move || {
                let _alive = alive;
                assert!(!panics);
                report();
            })
        };
        task(false).run();
        drop(task(false));
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| task(true).run())).unwrap_err();
        assert_eq!(seen.take(), [payload]);
        assert_eq!(Arc::strong_count(&alive), 1);
    }

    check(());
    check([7_usize; 3]);
    check([7_usize; 4]);
    check([7_u8; 500]);
    check(7_u128);
    check(Aligned(7));
}

#[test]
fn an_error_shows_its_message_and_its_cause() {
    let cause = std::io::Error::other("disk on fire");
    let error = Error::with_source(ErrorKind::Io, "cannot save", cause);
    assert_eq!(error.to_string(), "cannot save: disk on fire");
    assert!(error.clone().downcast_ref::<std::io::Error>().is_some());

    let rejected = Rejected::new(error, || ());
    assert!(format!("{rejected:?}").contains("cannot save"));
    assert_eq!(Error::from(rejected).kind(), ErrorKind::Io);
}
