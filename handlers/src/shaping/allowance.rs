//! All the limits on one direction of a channel.

use std::time::Duration;

use nioxide_channel::LocalExecutor;

use super::limit::{RateLimit, Share};

#[derive(Debug, Default)]
pub(super) struct Allowance(Vec<Share>);

#[derive(PartialEq, Eq)]
pub(super) enum Verdict {
    /// This many bytes may pass, which is not zero unless none were wanted.
    Pass(usize),
    Wait(Duration),
}

impl Allowance {
    pub(super) fn add(&mut self, limit: RateLimit) {
        self.0.reserve_exact(1);
        self.0.push(Share::new(limit));
    }

    /// Spends `len` bytes if they may all pass now. If not, what it has reserved serves the next call.
    pub(super) fn take_all(&mut self, executor: &LocalExecutor, len: usize) -> bool {
        let may_pass = self.ask(executor, len) == Verdict::Pass(len);
        if may_pass {
            self.spend(len);
        }
        may_pass
    }

    /// Spends as many of the `wanted` bytes as may pass now.
    pub(super) fn take(&mut self, executor: &LocalExecutor, wanted: usize) -> Verdict {
        let verdict = self.ask(executor, wanted);
        if let Verdict::Pass(len) = verdict {
            self.spend(len);
        }
        verdict
    }

    /// Asks one limit after another, so that the channel books no time that it cannot use yet.
    fn ask(&mut self, executor: &LocalExecutor, mut wanted: usize) -> Verdict {
        if wanted == 0 || self.0.is_empty() {
            return Verdict::Pass(wanted);
        }
        let now = executor.now();
        for share in &mut self.0 {
            let (reserved, due) = share.reserve(wanted, now);
            if due > now {
                return Verdict::Wait(due - now);
            }
            wanted = reserved;
        }
        Verdict::Pass(wanted)
    }

    fn spend(&mut self, len: usize) {
        self.0.iter_mut().for_each(|share| share.spend(len));
    }
}
