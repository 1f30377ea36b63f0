//! Holding the load to a share of the processor.

use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};

/// A closed connection keeps its port for a minute, and other programs need ports too.
const SCENARIO_GAP: Duration = Duration::from_millis(3);

pub(crate) struct Pace {
    cores: f64,
    began: Instant,
    next_turn: Mutex<Instant>,
}

impl Pace {
    pub(crate) fn new(cores: f64) -> Self {
        let began = Instant::now();
        Self { cores, began, next_turn: Mutex::new(began) }
    }

    /// Sleeps until another scenario may begin.
    pub(crate) fn wait(&self) {
        let affordable = self.began + processor_time().div_f64(self.cores);
        let mut next_turn = self.next_turn.lock();
        // A little credit, so that scenarios begin in bunches and overlap.
        let earliest = Instant::now() - 8 * SCENARIO_GAP;
        *next_turn = earliest.max(*next_turn + SCENARIO_GAP);
        let turn = affordable.max(*next_turn);
        drop(next_turn);
        thread::sleep(turn.saturating_duration_since(Instant::now()));
    }

    pub(crate) fn cores_used(&self) -> f64 {
        processor_time().div_duration_f64(self.began.elapsed())
    }
}

fn processor_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}
