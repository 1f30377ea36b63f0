//! Random use of a loop's timers, checked against a sorted list.

use nioxide_executor_core::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::*;

#[derive(Clone, Debug)]
enum Step {
    Schedule {
        delay: u64,
        period: Option<u64>,
    },
    /// Many timers that are cancelled at once, which leaves stale entries to be swept.
    Churn {
        delay: u64,
    },
    Cancel(prop::sample::Index),
    Advance(u64),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        6 => (0..60_u64, prop::option::weighted(0.1, 1..30_u64))
            .prop_map(|(delay, period)| Step::Schedule { delay, period }),
        1 => (0..60_u64).prop_map(|delay| Step::Churn { delay }),
        3 => any::<prop::sample::Index>().prop_map(Step::Cancel),
        2 => (0..20_u64).prop_map(Step::Advance),
    ]
}

#[derive(Default)]
struct SortedList {
    now: u64,
    /// Deadline, name and period.
    timers: Vec<(u64, usize, Option<u64>)>,
}

impl SortedList {
    fn schedule(&mut self, deadline: u64, name: usize, period: Option<u64>) {
        let position = self.timers.partition_point(|(other, ..)| *other <= deadline);
        self.timers.insert(position, (deadline, name, period));
    }

    fn cancel(&mut self, name: usize) -> bool {
        let position = self.timers.iter().position(|(_, other, _)| *other == name);
        position.map(|position| self.timers.remove(position)).is_some()
    }

    /// What fires, and when.
    fn advance(&mut self, by: u64) -> Vec<(usize, u64)> {
        self.now += by;
        let mut fired = Vec::new();
        while self.timers.first().is_some_and(|(deadline, ..)| *deadline <= self.now) {
            let (deadline, name, period) = self.timers.remove(0);
            fired.push((name, deadline));
            period.inspect(|period| self.schedule(deadline + period, name, Some(*period)));
        }
        fired
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(0x71c4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn timers_behave_like_a_sorted_list(steps in prop::collection::vec(step(), 0..200)) {
        let (executor, fired) = (EmbeddedEventExecutor::new(), Log::new());
        let (local, began) = (executor.local(), executor.local().now());
        let (mut model, mut ids) = (SortedList::default(), Vec::new());
        for step in steps.into_iter().chain([Step::Advance(60)]) {
            match step {
                Step::Schedule { delay, period } => {
                    let (name, fired) = (ids.len(), fired.clone());
                    let task = move || fired.push((name, (current().now() - began).as_millis() as u64));
                    ids.push(match period {
                        None => local.schedule(ms(delay), task)?,
                        Some(period) => local.schedule_at_fixed_rate(ms(delay), ms(period), task)?,
                    });
                    model.schedule(model.now + delay, name, period);
                }
                Step::Churn { delay } => {
                    for _ in 0..50 {
                        let doomed = local.schedule(ms(delay), fired.task((usize::MAX, 0)))?;
                        prop_assert!(local.cancel_timer(doomed));
                    }
                }
                Step::Cancel(_) if ids.is_empty() => {}
                Step::Cancel(which) => {
                    let name = which.index(ids.len());
                    prop_assert_eq!(local.cancel_timer(ids[name]), model.cancel(name));
                }
                Step::Advance(by) => {
                    executor.advance_time(ms(by));
                    prop_assert_eq!(fired.take(), model.advance(by));
                }
            }
        }
    }
}
