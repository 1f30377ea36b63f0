//! What a channel shares with other threads: pending bytes, writability, pauses and its lifecycle.
//!
//! The shared words and the loop are the shipped ones. [`Channel`] stands in for the pipeline and
//! the socket, and uses the words as `Writer`, `ReadPause` and the transport do.

use std::sync::Arc;

use modelled_core::{EventExecutor, SingleThreadEventExecutor};

use crate::shipped::flow::{Flow, Rank, WaterMarks};
use crate::shipped::lifecycle::{AtomicLifecycle, Change, Phase};
use crate::support::{Log, Tally, TestLoop, check, check_outcomes, race, unexplored};
use crate::sync::Ordering::Relaxed;
use crate::sync::{AtomicBool, Mutex};

const MARKS: WaterMarks = WaterMarks { low: 4, high: 10 };

#[derive(Clone)]
struct Channel {
    flow: Arc<Flow>,
    executor: SingleThreadEventExecutor,
    /// Whether each event said that the channel is unwritable.
    events: Log<bool>,
}

impl Channel {
    fn on(executor: &TestLoop) -> Self {
        Self { flow: Arc::default(), executor: executor.handle(), events: Log::new() }
    }

    /// Writes from another thread. Returns whether the channel then looks unwritable.
    fn write(&self, size: usize, flush: bool) -> bool {
        let this = self.clone();
        let arrive = move || {
            this.flow.discharge(size);
            // A flush gets its chance first, and this socket takes everything.
            this.flow.set_buffered(if flush { 0 } else { size });
            this.announce_writability();
        };
        match self.flow.charge(size, MARKS.high) || flush {
            true => self.executor.execute(arrive).unwrap(),
            false => self.executor.lazy_execute(arrive).unwrap(),
        }
        self.flow.is_unwritable()
    }

    fn announce_writability(&self) {
        let mut is_unwritable = self.events.entries().pop().unwrap_or(false);
        while self.flow.next_flip(is_unwritable, false, MARKS) {
            is_unwritable = !is_unwritable;
            self.events.push(is_unwritable);
        }
    }
}

#[test]
fn a_writer_that_sees_the_channel_unwritable_gets_its_event() {
    check_outcomes([false, true], || {
        let executor = TestLoop::asleep();
        let channel = Channel::on(&executor);
        let other = channel.clone();
        let (a, b) = race(|| channel.write(6, true), move || other.write(6, true));
        executor.settle();

        assert_eq!((channel.flow.pending(), channel.flow.is_unwritable()), (0, false));
        let events = channel.events.entries();
        assert!(events == [true, false] || (events.is_empty() && !a && !b), "{events:?}");
        a || b
    });
}

#[test]
fn an_unflushed_write_wakes_the_loop_only_if_it_crosses_the_high_mark() {
    check(|| {
        let executor = TestLoop::asleep();
        let channel = Channel::on(&executor);
        assert!(!channel.write(6, false));
        assert_eq!(executor.selector.signals(), 0);
        assert!(channel.write(6, false));
        executor.settle();
        assert_eq!(channel.events.entries(), [true]);
    });
}

#[test]
fn one_of_two_racing_writers_makes_the_channel_unwritable() {
    check_outcomes([(true, false), (false, true)], || {
        let flow = Arc::new(Flow::default());
        let charge = move || flow.charge(MARKS.high + 1, MARKS.high);
        race(charge.clone(), charge)
    });
}

#[test]
fn the_channel_is_not_called_writable_on_a_stale_count() {
    check_outcomes([false, true], || {
        let flow = Arc::new(Flow::default());
        flow.set_buffered(MARKS.high + 1);
        assert!(flow.next_flip(false, false, MARKS));

        let writer = flow.clone();
        let drain = || {
            flow.set_buffered(0);
            flow.next_flip(true, false, MARKS)
        };
        let (became_writable, wakes) =
            race(drain, move || writer.charge(MARKS.high + 1, MARKS.high));
        assert_eq!((flow.pending(), flow.is_unwritable()), (MARKS.high + 1, true));
        assert_eq!(wakes, became_writable, "a new flip needs a wake-up, and nothing else does");
        became_writable
    });
}

#[test]
fn whoever_waits_for_writability_sees_it_or_is_woken() {
    check_outcomes([false, true], || {
        let (flow, is_waiting) = (Arc::new(Flow::default()), Arc::new(Mutex::new(false)));
        flow.set_buffered(MARKS.high + 1);
        assert!(flow.next_flip(false, false, MARKS));

        let (seen, waiter) = (flow.clone(), is_waiting.clone());
        let drain_and_wake = || {
            flow.set_buffered(0);
            assert!(flow.next_flip(true, false, MARKS));
            *is_waiting.lock()
        };
        let look_and_wait = move || {
            let mut is_waiting = waiter.lock();
            *is_waiting = seen.is_unwritable();
            *is_waiting
        };
        let (woke, waited) = race(drain_and_wake, look_and_wait);
        assert_eq!(woke, waited);
        waited
    });
}

#[test]
fn input_held_by_a_pause_is_delivered_after_the_last_one_ends() {
    check(|| {
        let (executor, flow) = (TestLoop::asleep(), Arc::new(Flow::default()));
        let (pauses_ending, deliveries) = (Tally::new(), Log::new());
        let deliver = {
            let (flow, ending, deliveries) =
                (flow.clone(), pauses_ending.clone(), deliveries.clone());
            move || {
                if !flow.is_paused() {
                    deliveries.push(ending.count());
                }
            }
        };
        let unpause = {
            let (flow, handle, deliver) = (flow.clone(), executor.handle(), deliver.clone());
            move || {
                pauses_ending.add();
                let was_last = flow.unpause(Rank::Plain);
                was_last.then(|| handle.execute(deliver).unwrap()).is_some()
            }
        };
        unexplored(|| {
            (flow.pause(Rank::Plain), flow.pause(Rank::Plain), executor.execute(deliver).unwrap())
        });
        let (a, b) = race(unpause.clone(), unpause);
        executor.settle();

        assert!(a != b, "exactly one pause is the last");
        let deliveries = deliveries.entries();
        assert!(deliveries == [2] || deliveries == [2, 2], "{deliveries:?}");
    });
}

#[test]
fn whoever_sees_a_channel_closed_sees_why() {
    check_outcomes([Phase::Idle, Phase::Flushing, Phase::Closed], || {
        let lifecycle = Arc::new(AtomicLifecycle::new());
        // Relaxed, so that only the lifecycle can order it.
        let has_reason = Arc::new(AtomicBool::new(false));
        let (seen, reason) = (lifecycle.clone(), has_reason.clone());
        let close = || {
            has_reason.store(true, Relaxed);
            lifecycle.change(Change::Enter(Phase::Flushing));
            lifecycle.change(Change::Enter(Phase::Closed));
        };
        let look = move || {
            let seen = seen.load();
            assert_eq!(seen.is_closing(), seen.is_output_closed());
            assert!(!seen.is_closing() || reason.load(Relaxed), "it is closing for no reason");
            seen.phase()
        };
        race(close, look).1
    });
}
