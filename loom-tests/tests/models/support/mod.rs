//! What the models share: the search, a loop to race against, and ways to watch it.

mod probes;
mod search;
mod selector;
mod test_loop;

pub(crate) use self::probes::{Ending, Gate, Log, Tally, race};
pub(crate) use self::search::{check, check_outcomes, counterexample};
pub(crate) use self::selector::{Selector, VirtualClock};
pub(crate) use self::test_loop::{TestLoop, unexplored};
