use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use nioxide_event_loop::executor::DefaultEventExecutorGroup;
use nioxide_event_loop::{
    ErrorKind, EventExecutor, EventExecutorGroup, EventLoop, EventLoopGroup, EventLoopGroupHandle,
    EventLoopHandle, NioEventLoop, NioEventLoopGroup, NioTaskHandle, SelectorProvider,
};

use crate::support::*;

#[test]
fn handles_are_small_and_cross_threads() {
    fn shareable<T: Clone + Send + Sync + std::fmt::Debug>() {}
    shareable::<(EventLoopHandle, EventLoopGroupHandle, NioEventLoop, NioTaskHandle)>();
    assert_eq!(size_of::<EventLoopHandle>(), size_of::<usize>());
}

#[test]
fn zero_threads_means_twice_the_cores() {
    let cores = std::thread::available_parallelism().unwrap().get();
    assert_eq!(NioEventLoopGroup::new(0).unwrap().iter().len(), 2 * cores);
}

#[test]
fn a_group_and_its_handles_share_one_rotation() {
    let group = NioEventLoopGroup::new(3).unwrap();
    let handle = group.group_handle();
    let loops: Vec<_> = handle.iter().cloned().collect();
    assert_eq!(loops, group.iter().map(EventLoop::loop_handle).collect::<Vec<_>>());

    let erased: &dyn EventLoopGroup = &group;
    let chosen =
        [erased.next_loop(), handle.next_loop(), group.next().loop_handle(), handle.next_loop()];
    assert_eq!(chosen, [0, 1, 2, 0].map(|index| loops[index].clone()));
    assert_ne!(loops[0], loops[1]);
    assert!(loops[0].parent().is_some_and(|parent| parent == *group.handle()));
}

#[test]
fn a_loop_is_a_group_of_itself() {
    let group = NioEventLoopGroup::new(2).unwrap();
    let only = group.next();
    let handle = (only as &dyn EventLoop).loop_handle();
    for alone in [only as &dyn EventLoopGroup, &handle, &handle.group_handle()] {
        assert_eq!([alone.next_loop(), alone.next_loop()], [handle.clone(), handle.clone()]);
        assert!(alone.group_handle().iter().eq([&handle]));
    }
}

#[test]
fn a_loops_thread_knows_its_loop() {
    let current = || (EventLoopHandle::current(), NioEventLoop::current());
    let test = TestLoop::new();
    let expected = (Some(test.event_loop.loop_handle()), Some(test.event_loop.clone()));
    assert_eq!(test.run(move |_| current()), expected);
    assert!(test.run(|_| std::thread::current().name().unwrap().starts_with("nio-")));

    assert_eq!(current(), (None, None));
    let no_io = DefaultEventExecutorGroup::new(1).unwrap();
    assert_eq!(finish(no_io.submit(current)).unwrap(), (None, None));
}

#[test]
fn dropping_the_owner_shuts_down_whatever_handles_remain() {
    let group = NioEventLoopGroup::new(2).unwrap();
    let handle = group.group_handle();
    drop(group);
    for event_loop in &handle {
        finish(event_loop.termination_future()).unwrap();
        assert_eq!(event_loop.execute(|| {}).unwrap_err().error().kind(), ErrorKind::Shutdown);
    }
}

#[test]
fn a_detached_group_runs_on() {
    let handle = NioEventLoopGroup::new(1).unwrap().detach();
    assert_eq!(finish(handle.next_loop().submit(|| 7)).unwrap(), 7);
    assert!(!handle.is_shutting_down());
    finish(handle.shutdown_gracefully()).unwrap();
}

#[test]
fn a_selector_that_cannot_be_opened_fails_the_group_and_closes_the_others() {
    struct OnlyTwo(Selectors);
    impl SelectorProvider for OnlyTwo {
        fn open_selector(&self) -> io::Result<Box<dyn nioxide_event_loop::Selector>> {
            if self.0.record().opened == 2 {
                return Err(io::Error::other("no third"));
            }
            self.0.open_selector()
        }
    }

    let selectors = Selectors::default();
    let builder = NioEventLoopGroup::builder().selector_provider(OnlyTwo(selectors.clone()));
    let error = builder.threads(3).build().unwrap_err();
    assert_eq!(error.to_string(), "cannot open a selector: no third");
    assert_eq!(selectors.record().closed, 2);
}

#[test]
fn the_io_ratio_is_from_1_to_100() {
    let test = TestLoop::with(NioEventLoopGroup::builder().io_ratio(70));
    for percent in [0, 101] {
        let at_build = NioEventLoopGroup::builder().io_ratio(percent).build().unwrap_err();
        for error in [at_build, test.event_loop.set_io_ratio(percent).unwrap_err()] {
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            assert!(error.to_string().ends_with(&format!(" {percent}")), "{error}");
        }
    }
    assert_eq!(test.event_loop.io_ratio(), 70);
    for percent in [1, 100] {
        test.event_loop.set_io_ratio(percent).unwrap();
        assert_eq!(test.event_loop.io_ratio(), percent);
        assert_echoes(&test.echo_client(), b"served");
    }
}

#[test]
fn a_task_that_requeues_itself_does_not_starve_io() {
    fn requeue(runs: Arc<AtomicUsize>) {
        runs.fetch_add(1, Ordering::Relaxed);
        let _ = NioEventLoop::current().unwrap().execute(|| requeue(runs));
    }

    let test = TestLoop::with(NioEventLoopGroup::builder().io_ratio(1));
    let (client, runs) = (test.echo_client(), Arc::new(AtomicUsize::new(0)));
    let counter = runs.clone();
    test.run(|_| requeue(counter));
    for _ in 0..20 {
        assert_echoes(&client, b"served");
    }
    assert!(runs.load(Ordering::Relaxed) > 20);
    finish(test.shut_down(Duration::ZERO)).unwrap();
}

#[cfg(target_os = "linux")]
#[test]
fn a_terminated_group_holds_no_descriptor_though_handles_remain() {
    in_own_process(|| {
        let descriptors = || std::fs::read_dir("/proc/self/fd").unwrap().count();
        let before = descriptors();
        let group = NioEventLoopGroup::new(2).unwrap();
        finish(group.next().rebuild_selector()).unwrap();
        assert!(descriptors() > before);
        finish(group.shutdown_gracefully()).unwrap();
        assert_eq!(descriptors(), before);
    });
}
