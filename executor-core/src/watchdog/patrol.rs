//! The watchdog's thread.

use std::time::{Duration, Instant};

use super::{Pulse, Shared, Stall};
use crate::sync::{Arc, sleep};
use crate::unwind;

const LOOKS_PER_THRESHOLD: u32 = 8;
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
/// Also how long the thread may outlive its loops.
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

pub(super) fn run(shared: &Shared) {
    let pause = (shared.threshold / LOOKS_PER_THRESHOLD).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
    let mut charges = Vec::new();
    while take_over_newcomers(shared, &mut charges) {
        let mut is_quiet = true;
        charges.retain_mut(|charge| {
            // First, so that the last look sees the end of a stall.
            let is_gone = charge.pulse.presence.is_gone();
            is_quiet &= charge.look(shared);
            !is_gone
        });
        if charges.is_empty() {
            continue;
        }
        // Only after a whole pause without work, so that a busy loop seldom has to ring.
        if is_quiet && charges.iter().all(|charge| charge.pulse.presence.look_away()) {
            shared.bell.wait();
        } else {
            sleep(pause);
        }
    }
}

/// Returns false, and gives the thread up, if there is no loop left to watch.
fn take_over_newcomers(shared: &Shared, charges: &mut Vec<Charge>) -> bool {
    let mut roster = shared.roster.lock();
    let new = |pulse| Charge { pulse, beats: 0, working_since: None, reported: None };
    charges.extend(roster.newcomers.drain(..).map(new));
    roster.has_thread = !charges.is_empty();
    roster.has_thread
}

/// One loop, as the watchdog last saw it.
struct Charge {
    pulse: Arc<Pulse>,
    beats: u64,
    /// When it was first seen awake with that count.
    working_since: Option<Instant>,
    reported: Option<Stall>,
}

impl Charge {
    /// Returns whether the loop has slept since the last look.
    fn look(&mut self, shared: &Shared) -> bool {
        let report =
            |stall: &_| unwind::contain("a watchdog's callback", || (shared.report)(stall));
        // The clock is read before the loop and, for a new start, after it. So a delay of this
        // thread cannot make a stall look longer than it is.
        let duration = self.working_since.map(|since| since.elapsed());
        let stall = duration.filter(|&it| it >= shared.threshold).map(|it| self.pulse.describe(it));
        let (is_awake, beats) = (self.pulse.presence.is_awake(), self.pulse.beats.get());
        let has_moved = beats != self.beats;

        if is_awake && !has_moved && duration.is_some() {
            if let Some(stall) = stall.filter(|_| self.reported.is_none()) {
                report(self.reported.insert(stall));
            }
            return false;
        }
        (self.beats, self.working_since) = (beats, is_awake.then(Instant::now));
        if let Some((stall, duration)) = self.reported.take().zip(duration) {
            report(&Stall { duration, is_over: true, ..stall });
        }
        !is_awake && !has_moved
    }
}
