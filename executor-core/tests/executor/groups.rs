use std::{io, thread};

use nioxide_executor_core::*;

use crate::support::*;

fn turns(group: &impl EventExecutorGroup, count: usize) -> Vec<usize> {
    let position = |chosen| group.iter().position(|child| std::ptr::eq(child, chosen)).unwrap();
    (0..count).map(|_| position(group.next())).collect()
}

#[test]
fn a_thread_count_out_of_range_is_refused() {
    for threads in [0, usize::MAX] {
        let error = DefaultEventExecutorGroup::new(threads).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().ends_with(&format!("is {threads}")), "{error}");
    }
}

#[test]
fn children_take_turns_whichever_handle_asks() {
    let four = DefaultEventExecutorGroup::new(4).unwrap();
    assert_eq!(turns(&four, 6), [0, 1, 2, 3, 0, 1]);
    assert_eq!(turns(&four.handle().clone(), 1), [2]);
    assert_eq!(turns(&four.handle().map(|child| Box::new(child.clone())), 2), [3, 0]);
    assert_eq!(turns(&DefaultEventExecutorGroup::new(3).unwrap(), 7), [0, 1, 2, 0, 1, 2, 0]);
    assert!(four.iter().all(|child| child.state() == ExecutorState::NotStarted));
}

#[test]
fn a_chooser_can_go_by_load_and_cannot_point_outside() {
    struct LeastLoaded;

    impl EventExecutorChooser for LeastLoaded {
        fn choose(&self, executors: &[SingleThreadEventExecutor]) -> usize {
            let least = (0..executors.len()).min_by_key(|&index| executors[index].pending_tasks());
            least.unwrap() + executors.len()
        }
    }

    let loops = [(); 3].map(|()| EmbeddedEventExecutor::new());
    let mut handles = loops.iter().map(|embedded| embedded.handle().clone());
    let settings = ExecutorBuilder::new().chooser(LeastLoaded);
    let group =
        MultithreadEventExecutorGroup::from_fn(3, &settings, |_| Ok(handles.next().unwrap()));
    let group = group.unwrap();
    loops[0].local().execute(|| ()).unwrap();
    loops[2].local().execute(|| ()).unwrap();
    assert_eq!(turns(&group, 2), [1, 1]);
}

#[test]
fn the_least_loaded_chooser_passes_over_an_executor_that_has_ended() {
    let settings = ExecutorBuilder::new().chooser(LeastLoadedChooser::default());
    let group = DefaultEventExecutorGroup::with_settings(2, &settings).unwrap();
    group.iter().next().unwrap().shutdown_gracefully();
    assert_eq!(turns(&group, 3), [1, 1, 1]);
}

#[test]
fn every_kind_of_work_goes_to_the_next_child() {
    let (group, log) = (DefaultEventExecutorGroup::new(7).unwrap(), Log::new());
    let report = || {
        let log = log.clone();
        move || log.push(current().handle().clone())
    };
    group.lazy_execute(report()).unwrap();
    group.execute(report()).unwrap();
    group.submit(report());
    group.schedule(ZERO, report());
    group.schedule_at_fixed_rate(ZERO, HOUR, report());
    group.schedule_with_fixed_delay(ZERO, HOUR, report());
    let in_future = report();
    group.spawn(async move { in_future() });
    group.iter().for_each(|child| child.schedule(ZERO, || ()).value());

    let ran_on = log.take();
    assert_eq!(ran_on.len(), 7);
    assert!(group.iter().all(|child| ran_on.contains(child.as_executor())));
}

#[test]
fn a_child_is_its_own_next_and_knows_its_parent() {
    let group = DefaultEventExecutorGroup::new(2).unwrap();
    for child in &group {
        assert_eq!(child.next(), child);
        assert_eq!(child.parent().unwrap(), *group.handle());
    }
    assert!(Owned::new().parent().is_none());

    let adopt = |_: &_| Ok(group.next().clone());
    let error =
        MultithreadEventExecutorGroup::from_fn(1, &ExecutorBuilder::new(), adopt).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

#[test]
fn threads_are_named_by_pool_and_number() {
    let names = |settings| {
        let group = DefaultEventExecutorGroup::with_settings(2, &settings).unwrap();
        [(); 2].map(|()| group.submit(|| thread::current().name().unwrap().to_owned()).value())
    };
    let pool_of = |[first, second]: [String; 2], prefix| {
        let pool = first.strip_prefix(prefix).unwrap().strip_suffix("-1").unwrap();
        assert_eq!(second, format!("{prefix}{pool}-2"));
        pool.parse::<usize>().unwrap()
    };
    let earlier = pool_of(names(ExecutorBuilder::new()), "pool-");
    let later = pool_of(names(ExecutorBuilder::new().thread_name("db")), "db-");
    assert!(1 <= earlier && earlier < later);

    let unusable = ExecutorBuilder::new().thread_name("a\0b");
    let error = DefaultEventExecutorGroup::with_settings(1, &unusable).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

#[test]
fn a_child_that_cannot_be_built_rolls_the_others_back() {
    let mut built = Vec::new();
    let group = MultithreadEventExecutorGroup::from_fn(4, &ExecutorBuilder::new(), |settings| {
        if built.len() == 2 {
            return Err(Error::other("out of descriptors"));
        }
        let child = DefaultEventExecutor::with_settings(settings)?;
        built.push(child.clone());
        Ok(child)
    });
    assert_eq!(group.unwrap_err().to_string(), "out of descriptors");
    assert!(built.iter().all(EventExecutor::is_terminated));
}

#[test]
fn a_group_is_only_as_far_as_its_slowest_child() {
    let (group, log) = (DefaultEventExecutorGroup::new(2).unwrap(), Log::new());
    let terminated = group.termination_future();
    let (notified, heard) = promise();
    terminated.add_listener(log.listener("terminated"));
    terminated.add_listener(move |result| _ = notified.try_complete(result));
    assert_eq!(group.shutdown_gracefully_with(HOUR, ZERO).failure(), ErrorKind::InvalidInput);

    group.next().shutdown().value();
    assert!(!group.is_shutting_down() && !group.is_shutdown() && !group.is_terminated());
    assert!(!terminated.cancel() && !terminated.is_done());

    group.shutdown_gracefully().value();
    assert!(group.is_shutting_down() && group.is_shutdown() && group.is_terminated());
    heard.value();
    assert_eq!(log.take(), ["terminated"]);
}

#[test]
fn a_childs_failure_fails_the_groups_termination() {
    let settings = ExecutorBuilder::new().thread_factory(|_| Err(io::Error::other("no threads")));
    let group = DefaultEventExecutorGroup::with_settings(2, &settings).unwrap();
    assert_eq!(group.shutdown().failure(), ErrorKind::Io);
}

#[test]
fn dropping_the_owner_shuts_down_without_waiting_and_handles_do_not_prevent_it() {
    let group = MultithreadEventExecutorGroup::from_fn(1, &ExecutorBuilder::new(), |settings| {
        Ok(Owned::with(settings.clone()))
    });
    let group = group.unwrap();
    let (handle, held) = (group.handle().clone(), group.next().hold());
    drop(group);
    assert!(handle.is_shutting_down() && !handle.is_terminated());
    drop(held);
    handle.termination_future().value();
    assert_eq!(handle.submit(|| ()).failure(), ErrorKind::Shutdown);
}

#[test]
fn a_detached_group_runs_on() {
    let child = DefaultEventExecutorGroup::new(2).unwrap().detach().next().clone();
    assert_eq!(child.submit(|| current().handle().state()).value(), ExecutorState::Started);
    child.parent().unwrap().shutdown().value();
}

#[test]
fn hooks_nest_around_each_thread_once() {
    thread_local!(static ENTERED: std::cell::RefCell<String> = Default::default());
    let entering = |name| {
        move |run: Box<dyn FnOnce()>| {
            ENTERED.with_borrow_mut(|entered| entered.push(name));
            run();
        }
    };
    let settings = ExecutorBuilder::new().around_thread(entering('a')).thread_name("hooked");
    let group = DefaultEventExecutorGroup::with_settings(2, &settings.around_thread(entering('b')));
    for child in &group.unwrap() {
        let seen = child.submit(|| (ENTERED.take(), thread::current()));
        let (entered, thread) = seen.wait_timeout(PATIENCE).unwrap();
        assert_eq!(entered, "ab");
        assert!(thread.name().unwrap().starts_with("hooked-"));
    }
}

#[test]
fn a_hook_that_does_not_run_the_loop_ends_it_with_an_error() {
    let group =
        DefaultEventExecutorGroup::with_settings(1, &ExecutorBuilder::new().around_thread(drop));
    let group = group.unwrap();
    // The start fails if the thread is quick, and otherwise the loop does.
    let failure = group.submit(|| ()).wait_timeout(PATIENCE).err();
    let failure = failure.or_else(|| group.termination_future().wait_timeout(PATIENCE).err());
    assert_eq!(failure.unwrap().kind(), ErrorKind::Io);
}
