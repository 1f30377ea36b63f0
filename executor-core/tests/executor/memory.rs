//! Allocations and retained bytes, counted per thread. An embedded loop keeps both ends of each
//! queue on the test's own thread.

use std::hint::black_box;

use nioxide_executor_core::*;
use nioxide_test_support::CountingAllocator;

use crate::support::*;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

fn allocations_once_warm(round: impl Fn()) -> usize {
    // The queue passes four buffers around, and each has to grow.
    (0..12).for_each(|_| round());
    let before = ALLOCATOR.allocations();
    round();
    ALLOCATOR.allocations() - before
}

#[test]
fn a_small_task_costs_no_allocation_and_a_large_one_costs_one() {
    fn per_task<const WORDS: usize>() -> usize {
        let executor = EmbeddedEventExecutor::new();
        let capture = [0_usize; WORDS];
        let allocations = allocations_once_warm(|| {
            (0..50)
                .for_each(|_| executor.handle().execute(move || _ = black_box(capture)).unwrap());
            (0..50).for_each(|_| executor.local().execute(move || _ = black_box(capture)).unwrap());
            executor.run_pending_tasks();
        });
        allocations.div_ceil(100)
    }

    assert_eq!([per_task::<32>(), per_task::<33>()], [0, 1]);
}

#[test]
fn a_small_local_timer_costs_no_allocation() {
    let executor = EmbeddedEventExecutor::new();
    let (local, capture) = (executor.local(), [0_usize; 4]);
    let allocations = allocations_once_warm(|| {
        for _ in 0..100 {
            local.schedule(ZERO, move || _ = black_box(capture)).unwrap();
            local.cancel_timer(local.schedule(HOUR, move || _ = black_box(capture)).unwrap());
        }
        executor.run_pending_tasks();
    });
    assert_eq!(allocations, 0);
}

#[test]
fn memory_is_given_back_after_a_spike() {
    const SPIKE: usize = 100_000;

    let executor = EmbeddedEventExecutor::new();
    let (local, before) = (executor.local(), ALLOCATOR.bytes());
    local.schedule(HOUR, || ()).unwrap();
    for _ in 0..SPIKE {
        executor.handle().execute(|| ()).unwrap();
    }
    for _ in 0..SPIKE {
        local.add_tail_task(|| ()).unwrap();
        local.spawn(async {}).unwrap();
        local.schedule(ms(1), || ()).unwrap();
    }
    assert!(ALLOCATOR.bytes() - before > 20 << 20);
    executor.advance_time(ms(1));
    let retained = ALLOCATOR.bytes() - before;
    assert!(retained < 2 << 20, "{retained} bytes");
}

#[test]
fn a_timer_that_outlives_a_spike_keeps_little_of_it_and_still_fires() {
    const SPIKE: usize = 50_000;

    for survivor in [0, SPIKE / 2, SPIKE - 1] {
        for stride in [1, 7919, SPIKE - 1] {
            let (executor, log) = (EmbeddedEventExecutor::new(), Log::new());
            let (local, before) = (executor.local(), ALLOCATOR.bytes());
            let timers: Vec<_> =
                (0..SPIKE).map(|n| local.schedule(HOUR, log.task(n)).unwrap()).collect();
            for n in (0..SPIKE).map(|n| n * stride % SPIKE).filter(|n| *n != survivor) {
                assert!(local.cancel_timer(timers[n]));
            }
            drop(timers);
            let retained = ALLOCATOR.bytes() - before;
            assert!(retained < 512 << 10, "{retained} bytes for {survivor}, by {stride}");
            executor.advance_time(HOUR);
            assert_eq!(log.take(), [survivor]);
        }
    }
}

#[test]
fn timers_that_are_cancelled_or_dropped_leave_nothing_behind() {
    let executor = EmbeddedEventExecutor::new();
    let before = ALLOCATOR.bytes();
    executor.local().schedule(ms(1), || ()).unwrap();
    for _ in 0..10_000 {
        let timer = executor.handle().schedule(HOUR, || ());
        let sleeper = executor.local().spawn(sleep(HOUR)).unwrap();
        executor.run_pending_tasks();
        assert!(timer.cancel() && sleeper.cancel());
    }
    let retained = ALLOCATOR.bytes() - before;
    assert!(retained < 32 << 10, "{retained} bytes");
}
