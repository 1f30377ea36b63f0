//! Clocks, and the futures that wait for them.

mod clock;
mod interval;
mod sleep;
mod stopwatch;
mod timeline;
mod timeout;

pub use self::clock::{Clock, ManualClock};
pub use self::interval::{Interval, interval};
pub use self::sleep::{Sleep, sleep, sleep_until};
pub(crate) use self::stopwatch::Stopwatch;
pub(crate) use self::timeline::{Cadence, Tick, Timeline};
pub use self::timeout::{Timeout, timeout};
