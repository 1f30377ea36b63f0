//! How every crate of Nioxide logs. It is not covered by semver.

use std::cell::Cell;
use std::time::{Duration, Instant};
use std::{fmt, thread};

pub use tracing;

/// One place in the code logs above the debug level once in this time, for each thread.
const QUIET_TIME: Duration = Duration::from_secs(10);

/// Logs `tracing`'s fields and message, with the target `nioxide::AREA` and the field `loop`.
///
/// A peer can bring about nearly any failure again and again. So a line above the debug level is
/// throttled: repeats go to the debug level, and the next line in full says how many did.
#[doc(hidden)]
#[macro_export]
macro_rules! log_in {
    ($area:literal, DEBUG, $($line:tt)+) => {
        $crate::log_in!(@event $area, DEBUG, $($line)+)
    };
    ($area:literal, $level:ident, $($line:tt)+) => {{
        ::std::thread_local! {
            static THROTTLE: $crate::log::Throttle = const { $crate::log::Throttle::new() };
        }
        match THROTTLE.with($crate::log::Throttle::admit) {
            Some(count) => {
                let suppressed = (count > 0).then_some(count);
                $crate::log_in!(@event $area, $level, suppressed, $($line)+)
            }
            None => $crate::log_in!(@event $area, DEBUG, $($line)+),
        }
    }};
    (@event $area:literal, $level:ident, $($line:tt)+) => {
        $crate::log::tracing::event!(
            target: concat!("nioxide::", $area),
            $crate::log::tracing::Level::$level,
            "loop" = %$crate::log::LoopName,
            $($line)+
        )
    };
}

/// Displays as the name of the calling thread, which is a loop's name.
#[derive(Debug)]
pub struct LoopName;

impl fmt::Display for LoopName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let thread = thread::current();
        match thread.name() {
            Some(name) => f.write_str(name),
            None => write!(f, "{:?}", thread.id()),
        }
    }
}

#[derive(Debug, Default)]
pub struct Throttle {
    last_line: Cell<Option<Instant>>,
    suppressed: Cell<u64>,
}

impl Throttle {
    pub const fn new() -> Self {
        Self { last_line: Cell::new(None), suppressed: Cell::new(0) }
    }

    /// If a line is due, how many have been suppressed since the last.
    pub fn admit(&self) -> Option<u64> {
        self.admit_at(Instant::now())
    }

    fn admit_at(&self, now: Instant) -> Option<u64> {
        if self.last_line.get().is_some_and(|last| now - last < QUIET_TIME) {
            self.suppressed.update(|count| count + 1);
            return None;
        }
        self.last_line.set(Some(now));
        Some(self.suppressed.take())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_due_after_each_quiet_time_and_counts_those_between() {
        let (throttle, start) = (Throttle::new(), Instant::now());
        let at = |seconds| throttle.admit_at(start + Duration::from_secs(seconds));
        assert_eq!(
            [0, 1, 9, 10, 19, 45, 55].map(at),
            [Some(0), None, None, Some(2), None, Some(1), Some(0)]
        );
    }
}
