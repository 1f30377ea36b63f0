//! A group's two budgets for memory: for input that its channels hold, and for their backlogs.
//!
//! Only a channel that holds memory for more than a moment has a [`Share`], so the usual read and the
//! usual write never come here. A loop adds up all the loops' shares whenever its own have changed by
//! a step. Near the budget the largest holders are slowed, which cannot deadlock as stopping them
//! could. Past it channels are evicted, wherever they live.
//!
//! The loops' locks are taken in their order, and no channel is called or dropped under one.

use std::cell::Cell;
use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nioxide_executor_core::{Figure, log_in};
use parking_lot::Mutex;
use slab::Slab;

use crate::{Error, ErrorKind, EventExecutor, EventLoopHandle};

/// The loops together may be ahead of the last sum by this fraction of the budget.
const SLACK: usize = 64;
/// Within this fraction of the budget, the largest holders are slowed.
const NEAR: usize = 4;
/// Shedding frees this fraction beyond what it must, so that its search is rare.
const HEADROOM: usize = 16;
/// A holder that has been without progress for one of these times is evicted before any that has not.
/// On a busy loop even an active peer may wait for the first.
const STALLED: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
/// The abort, the teardown, which may be postponed once, and the futures that the teardown wakes.
const PASSES_TO_FREE: usize = 4;
/// What an active holder counts as having waited, so that among such the largest goes first.
const LEAST_WAIT: Duration = Duration::from_millis(1);

/// Which of the two budgets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// `read_budget`.
    Read,
    /// `write_budget`.
    Write,
}

/// What keeps a holder from letting go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waiting {
    /// For its peer, which last made progress at this time.
    ForPeer(Instant),
    /// For a reply that this side is working out, or for a peer that holds that up. The peer last made
    /// progress at this time.
    ForReply(Instant),
    /// For its turn to read on. That is no delay of its peer's.
    ForTurn,
}

/// How fast a channel may read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// As fast as its peer sends.
    Full,
    /// The budget is nearly spent, and it holds at least as much as the average holder.
    Slow,
}

/// A channel, as a budget sees it.
pub trait Evictable: Send + Sync {
    /// A socket that serves many peers is not, since they would all lose it. This is called under a lock.
    fn may_be_evicted(&self) -> bool {
        true
    }

    /// Aborts the channel. Any loop of the group may call it.
    fn evict(self: Arc<Self>, cause: Error);
}

struct Budget {
    direction: Direction,
    limit: usize,
    step: usize,
    loops: Box<[LoopTotals]>,
}

#[derive(Default)]
#[repr(align(128))]
struct LoopTotals {
    /// For the metrics. It includes channels that have been evicted and have yet to close.
    held: Figure,
    holders: Mutex<Holders>,
}

#[derive(Default)]
struct Holders {
    entries: Slab<Holder>,
    /// The bytes of the entries that still have their channel.
    bytes: usize,
    /// The bytes of the loop's [`Reservation`]s.
    reserved: usize,
    /// By how much they have grown and shrunk since this loop last added all up.
    unchecked: usize,
    /// The size from which a holder is slowed, while the budget is nearly spent.
    slow_from: Option<usize>,
}

struct Holder {
    bytes: usize,
    waiting: Waiting,
    /// Gone once it is chosen for eviction.
    channel: Option<Arc<dyn Evictable>>,
}

impl Budget {
    fn new(direction: Direction, limit: usize, loops: usize) -> Self {
        let totals = (0..loops).map(|_| LoopTotals::default()).collect();
        Self { direction, limit, step: limit / SLACK / loops, loops: totals }
    }

    fn enforce(&self, now: Instant) {
        let victims = self.choose_victims(now);
        if victims.is_empty() {
            return;
        }
        let (limit, channels) = (self.limit, victims.len());
        let (what, setting) = match self.direction {
            Direction::Read => ("of input", "read_budget"),
            Direction::Write => ("waiting to be sent", "write_budget"),
        };
        log_in!("event_loop", WARN, limit, channels, "past {setting}; aborting");
        let message = format!(
            "the group's channels hold more than {limit} bytes {what}, and this one is among \
             those that hold the most for the least progress ({setting})"
        );
        let cause = Error::new(ErrorKind::LimitExceeded, message);
        victims.into_iter().for_each(|victim| victim.evict(cause.clone()));
        if let Some(this) =
            EventLoopHandle::current().filter(|it| it.counters().shedding.get() == 0)
        {
            hold_io(&this, PASSES_TO_FREE);
        }
    }

    /// Also tells each loop whom to slow.
    fn choose_victims(&self, now: Instant) -> Vec<Arc<dyn Evictable>> {
        let mut loops: Vec<_> = self.loops.iter().map(|it| it.holders.lock()).collect();
        let in_channels: usize = loops.iter().map(|holders| holders.bytes).sum();
        let reserved = loops.iter().fold(0_usize, |sum, it| sum.saturating_add(it.reserved));
        // No eviction frees a reservation, so they must leave the channels some room.
        let mut total = in_channels.saturating_add(reserved.min(self.limit / 2));
        let count: usize = loops.iter().map(|holders| holders.entries.len()).sum();
        let average = in_channels / count;
        let slow_from = (total > self.limit - self.limit / NEAR).then_some(average);
        loops.iter_mut().for_each(|holders| holders.slow_from = slow_from);
        if total <= self.limit {
            return Vec::new();
        }
        let mut worst_first = Vec::new();
        for (index, holders) in loops.iter().enumerate() {
            let live = holders.entries.iter().filter(|(_, it)| {
                it.bytes > 0 && it.channel.as_ref().is_some_and(|it| it.may_be_evicted())
            });
            worst_first.extend(live.map(|(key, it)| (Reverse(it.waste(now, average)), index, key)));
        }
        worst_first.sort_unstable();
        let mut victims = Vec::new();
        for (_, index, key) in worst_first {
            if total <= self.limit - self.limit / HEADROOM {
                break;
            }
            let holders = &mut *loops[index];
            total -= holders.entries[key].bytes;
            holders.bytes -= holders.entries[key].bytes;
            victims.extend(holders.entries[key].channel.take());
        }
        victims
    }
}

/// Keeps the running loop from its sockets until it has been through its task queue so many times.
/// An evicted channel's memory is freed by tasks, and a crowd can claim more faster than those would
/// run in their usual share of the time.
fn hold_io(event_loop: &EventLoopHandle, passes: usize) {
    let same = event_loop.clone();
    let next_pass = move || hold_io(&same, passes - 1);
    let is_held = passes > 0 && event_loop.as_executor().force_execute(next_pass).is_ok();
    event_loop.counters().shedding.set(is_held.into());
}

impl Holder {
    /// How badly it has stalled, and then its size times the time since its last progress. The product
    /// spares the many that hold a little, while a few that hold much free more.
    fn waste(&self, now: Instant, average: usize) -> (usize, u128) {
        // A crowd may all have an excuse, but cannot all be well below their average.
        let is_small = self.bytes <= average / 2;
        let wait = match self.waiting {
            Waiting::ForTurn => Duration::ZERO,
            Waiting::ForReply(_) if is_small => Duration::ZERO,
            // That may be no more than its round trip.
            Waiting::ForPeer(since) if is_small && now < since + STALLED[0] => Duration::ZERO,
            Waiting::ForPeer(since) | Waiting::ForReply(since) => {
                now.saturating_duration_since(since)
            }
        };
        (
            STALLED.partition_point(|&it| it <= wait),
            self.bytes as u128 * wait.max(LEAST_WAIT).as_millis(),
        )
    }
}

/// One loop's access to its group's budgets.
#[derive(Clone)]
pub(crate) struct LoopBudget(Arc<[Budget; 2]>, usize);

impl LoopBudget {
    /// Makes the budgets of a group, and returns a function to call once for each loop.
    pub(crate) fn for_group(read: usize, write: usize, loops: usize) -> impl Fn() -> Self {
        let limits = [(Direction::Read, read), (Direction::Write, write)];
        let budgets = Arc::new(limits.map(|(direction, it)| Budget::new(direction, it, loops)));
        let next = Cell::new(0);
        move || Self(budgets.clone(), next.replace(next.get() + 1))
    }

    pub(crate) fn held(&self, direction: Direction) -> usize {
        self.totals(direction).held.get() as usize
    }

    pub(crate) fn add(
        &self,
        direction: Direction,
        channel: Arc<dyn Evictable>,
        now: Instant,
    ) -> Share {
        let holder = Holder { bytes: 0, waiting: Waiting::ForPeer(now), channel: Some(channel) };
        let key = self.totals(direction).holders.lock().entries.insert(holder);
        Share { budget: self.clone(), direction, key }
    }

    fn totals(&self, direction: Direction) -> &LoopTotals {
        &self.0[direction as usize].loops[self.1]
    }
}

/// What a channel holds, counted against one of its group's budgets until this is dropped. It stays
/// on the channel's loop.
pub struct Share {
    budget: LoopBudget,
    direction: Direction,
    key: usize,
}

impl Share {
    /// Records its size. That may evict channels within the call, this one included.
    pub fn set(&self, bytes: usize, waiting: Waiting, now: Instant) {
        if self.resize(bytes, Some(waiting)) {
            self.budget.0[self.direction as usize].enforce(now);
        }
    }

    /// How fast its channel may read.
    pub fn pace(&self) -> Pace {
        let holders = self.budget.totals(self.direction).holders.lock();
        match holders.slow_from {
            Some(large) if holders.entries[self.key].bytes >= large => Pace::Slow,
            _ => Pace::Full,
        }
    }

    /// Returns whether all shares are due to be added up.
    fn resize(&self, bytes: usize, waiting: Option<Waiting>) -> bool {
        let totals = self.budget.totals(self.direction);
        let holders = &mut *totals.holders.lock();
        let holder = &mut holders.entries[self.key];
        let before = std::mem::replace(&mut holder.bytes, bytes);
        holder.waiting = waiting.unwrap_or(holder.waiting);
        totals.held.set((totals.held.get() as usize).wrapping_sub(before).wrapping_add(bytes));
        if holder.channel.is_some() {
            holders.bytes = holders.bytes - before + bytes;
        }
        holders.unchecked = holders.unchecked.saturating_add(bytes.abs_diff(before));
        // A drop must not evict, so it leaves the sum to the next change.
        let is_due =
            waiting.is_some() && holders.unchecked > self.budget.0[self.direction as usize].step;
        if is_due {
            holders.unchecked = 0;
        }
        is_due
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.resize(0, None);
        let holder = self.budget.totals(self.direction).holders.lock().entries.remove(self.key);
        drop(holder);
    }
}

impl fmt::Debug for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Share").field("direction", &self.direction).finish_non_exhaustive()
    }
}

/// Memory that counts against a group's [`read_budget`](crate::EventLoopGroupBuilder::read_budget)
/// until this is dropped, on any thread.
///
/// It is for input that has left its channel, as for a queue of another thread's. Aborting that
/// channel would not free it, so it leaves less room for the input of all channels instead, down to
/// half of the budget.
#[must_use = "it stops counting when it is dropped"]
pub struct Reservation {
    budget: LoopBudget,
    bytes: usize,
}

impl Reservation {
    /// Counts `bytes` against the group of the running loop. `None` on a
    /// thread that runs none. It calls no channel, so the caller may hold a lock.
    pub fn new(bytes: usize) -> Option<Self> {
        let budget = EventLoopHandle::current()?.budget().clone();
        let reservation = Self { budget, bytes };
        reservation.change_totals(|total| total.wrapping_add(bytes));
        Some(reservation)
    }

    fn change_totals(&self, change: impl Fn(usize) -> usize) {
        let totals = self.budget.totals(Direction::Read);
        let holders = &mut *totals.holders.lock();
        totals.held.set(change(totals.held.get() as usize));
        holders.reserved = change(holders.reserved);
        holders.unchecked = holders.unchecked.saturating_add(self.bytes);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.change_totals(|total| total.wrapping_sub(self.bytes));
    }
}

impl fmt::Debug for Reservation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reservation").field("bytes", &self.bytes).finish_non_exhaustive()
    }
}
