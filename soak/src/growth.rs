//! Telling growth from the ups and downs of pools and of the allocator.

use nioxide_bootstrap::prelude::*;

use crate::usage::Usage;

/// With every group gone, only the process's own lazily grown tables may differ.
const END_HEAP_SLACK: usize = 32 << 10;
/// Per back end: a short run ends before the buffer pools of its loops are full.
const RESTING_HEAP_SLACK: usize = 4 << 20;
/// The allocator keeps what it has freed, in an arena for each of many threads.
const RESIDENT_SLACK: usize = 64 << 20;

/// Memory between rounds. A leak inside a running loop shows only here, as its end would free it.
#[derive(Default)]
pub(crate) struct Rests {
    heap: Trend,
    resident: Trend,
}

#[derive(Default)]
struct Trend {
    early_high: Option<usize>,
    last: usize,
}

impl Rests {
    pub(crate) fn record(&mut self, usage: &Usage, is_early: bool) {
        for (trend, bytes) in [(&mut self.heap, usage.heap), (&mut self.resident, usage.resident)] {
            trend.last = bytes;
            if is_early || trend.early_high.is_none() {
                trend.early_high = trend.early_high.max(Some(bytes));
            }
        }
    }

    pub(crate) fn check(&self, backends: usize) -> Result<()> {
        let check = |what, trend: &Trend, slack| {
            check_growth(what, trend.early_high.unwrap_or(trend.last), trend.last, slack)
        };
        check("the heap between rounds", &self.heap, RESTING_HEAP_SLACK * backends)?;
        check("resident memory between rounds", &self.resident, RESIDENT_SLACK)
    }
}

pub(crate) fn check_end(start: &Usage, end: &Usage) -> Result<()> {
    check_growth("the heap with no group running", start.heap, end.heap, END_HEAP_SLACK)
}

fn check_growth(what: &str, before: usize, after: usize, slack: usize) -> Result<()> {
    if after <= before + slack {
        return Ok(());
    }
    Err(Error::other(format!("{what} grew from {before} to {after} bytes")))
}
