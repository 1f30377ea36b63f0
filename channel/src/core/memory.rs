//! Counting what a channel holds against its group's two budgets, and reading slowly near them.
//!
//! The stages are asked after each read burst. What they hold may also shrink with no event, as when
//! another thread empties a stream's inbox, and a peer may take bytes from the kernel with none. So a
//! timer recounts for as long as the channel has a share.

use std::rc::Rc;
use std::time::{Duration, Instant};

use nioxide_event_loop::executor::TimerId;
use nioxide_event_loop::seam::{self, Direction, Pace, Share, Waiting};

use super::{LocalChannel, ReadPause};
use crate::state::Rank;

/// Up to this much input is not counted, so that the end of a small message costs no lock.
const UNCOUNTED: usize = 4 << 10;
/// The wait for a recount doubles while nothing moves, so that many stalled peers cost little.
const SHORTEST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_millis(800);
/// How long a channel that is slowed rests after each read burst.
const REST: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub(crate) struct Memory<'a> {
    pub(super) channel: &'a LocalChannel,
}

#[derive(Default)]
pub(super) struct Extra(Option<Box<Holding>>);

struct Holding {
    /// By direction. Shared, so that each can be updated with nothing borrowed.
    shares: [Option<Rc<Share>>; 2],
    /// When the peer last sent bytes.
    last_input: Instant,
    /// When the peer last took bytes, and how many it had taken by then.
    last_output: Instant,
    taken: u64,
    next_recount: Option<TimerId>,
    wait: Duration,
    is_resting: bool,
}

impl Memory<'_> {
    /// The back end has delivered a burst of reads.
    #[inline]
    pub(super) fn burst_ended(self) {
        let may_hold =
            self.channel.pipeline().may_have_kept_input() || self.channel.reader().has_stopped();
        if may_hold || self.has_holding() {
            self.count_after_burst();
        }
    }

    #[inline(never)]
    fn count_after_burst(self) {
        let channel = self.channel;
        self.with(|holding| holding.last_input = channel.executor().now());
        self.count_input();
        if self.is_slowed() && !channel.input().is_guarded(channel.handle()) {
            let pause = ReadPause::new(channel.handle(), Rank::Firm);
            self.with(|holding| holding.is_resting = true);
            channel.schedule(REST, move |channel| {
                channel.memory().with(|holding| holding.is_resting = false);
                drop(pause);
            });
        }
    }

    fn is_slowed(self) -> bool {
        self.with(|it| it.shares.iter().flatten().any(|it| it.pace() == Pace::Slow)) == Some(true)
    }

    /// Whose doing it is that input is held. The kernel is asked only near a budget, or on a busy loop.
    fn waiting_with_input(self, since: Instant) -> Waiting {
        let channel = self.channel;
        if channel.sender().is_blocked() {
            return Waiting::ForPeer(since);
        }
        let is_reading =
            || channel.reader().is_reading() || self.with(|it| it.is_resting) == Some(true);
        // Then a pause is most likely for a future that stands in line behind others.
        let is_loop_behind = channel.executor().has_yielded_futures();
        let may_be_our_delay = is_loop_behind || self.is_slowed() && is_reading();
        if may_be_our_delay && channel.backend().waiting_input(channel.key()) > 0 {
            Waiting::ForTurn
        } else if channel.work().owes_a_reply() {
            Waiting::ForReply(since)
        } else {
            Waiting::ForPeer(since)
        }
    }

    fn count_input(self) {
        let in_stages = self.channel.pipeline().chain().held_bytes();
        let held = in_stages.saturating_add(self.channel.reader().held_bytes());
        self.count(Direction::Read, if held > UNCOUNTED { held } else { 0 });
    }

    /// Only a backlog that lasts counts: its send is blocked, or it is past the high water mark. That
    /// includes the writes that wait in tasks and in stages.
    pub(super) fn count_backlog(self) {
        let (channel, backlog) = (self.channel, self.channel.handle().pending_bytes());
        let lasts = backlog > channel.settings().water_marks.high || channel.sender().is_blocked();
        self.count(Direction::Write, if lasts { backlog } else { 0 });
    }

    pub(super) fn counts_backlog(self) -> bool {
        self.with(|holding| holding.shares[Direction::Write as usize].is_some()) == Some(true)
    }

    /// A send that had to wait has ended, so the peer has made room.
    #[inline]
    pub(super) fn peer_took_bytes(self) {
        if self.channel.extras.is_made() {
            self.note_output();
        }
    }

    #[inline(never)]
    fn note_output(self) {
        self.with(|holding| holding.last_output = self.channel.executor().now());
    }

    pub(crate) fn recount(self) {
        self.count_input();
        self.count_backlog();
    }

    pub(super) fn leave_budgets(self) {
        if let Some(holding) = self.channel.extras.look(|it| it.memory.0.take()) {
            self.channel.cancel_timer(holding.next_recount);
        }
    }

    /// This may evict channels, this one included.
    fn count(self, direction: Direction, bytes: usize) {
        let channel = self.channel;
        if bytes == 0 || channel.lifecycle().is_closed() || !channel.host.has_loop() {
            self.with(|holding| holding.shares[direction as usize] = None);
            return;
        }
        let (now, mut extras) = (channel.executor().now(), channel.extras.make());
        let holding = extras.memory.0.get_or_insert_with(|| Holding::new(now));
        if holding.next_recount.is_none() {
            holding.next_recount =
                channel.schedule(holding.wait, |it| it.memory().recount_on_time());
        }
        if holding.shares[direction as usize].is_none() {
            // It has wasted no memory until now.
            holding.note_progress(direction, now);
            let share = seam::take_share(direction, channel.handle().shared().clone(), now);
            holding.shares[direction as usize] = share.map(Rc::new);
        }
        let (share, last_progress) =
            (holding.shares[direction as usize].clone(), holding.last_progress(direction));
        drop(extras);
        if let Some(share) = share {
            let waiting = match direction {
                Direction::Read => self.waiting_with_input(last_progress),
                Direction::Write => Waiting::ForPeer(last_progress),
            };
            share.set(bytes, waiting, now);
        }
    }

    fn recount_on_time(self) {
        let now = self.channel.executor().now();
        let taken = self.counts_backlog().then(|| self.channel.sender().bytes_taken_by_peer());
        self.with(|holding| holding.note_recount(taken, now));
        self.recount();
        if self.with(|holding| holding.next_recount.is_none()) == Some(true) {
            self.leave_budgets();
        }
    }

    #[inline]
    fn has_holding(self) -> bool {
        self.with(|_| ()).is_some()
    }

    #[inline]
    fn with<T>(self, visit: impl FnOnce(&mut Holding) -> T) -> Option<T> {
        self.channel.extras.look(|it| it.memory.0.as_deref_mut().map(visit))
    }
}

impl Holding {
    fn new(now: Instant) -> Box<Self> {
        let (last_input, last_output, wait) = (now, now, SHORTEST_WAIT);
        Box::new(Self {
            shares: [None, None],
            last_input,
            last_output,
            taken: u64::MAX,
            next_recount: None,
            wait,
            is_resting: false,
        })
    }

    fn note_progress(&mut self, direction: Direction, now: Instant) {
        match direction {
            Direction::Read => self.last_input = now,
            Direction::Write => self.last_output = now,
        }
    }

    /// Input may be held up by the backlog, so a peer that takes bytes makes progress with both.
    fn last_progress(&self, direction: Direction) -> Instant {
        match direction {
            Direction::Read => self.last_input.max(self.last_output),
            Direction::Write => self.last_output,
        }
    }

    fn note_recount(&mut self, taken: Option<u64>, now: Instant) {
        if let Some(taken) = taken
            && taken > std::mem::replace(&mut self.taken, taken)
        {
            self.last_output = now;
        }
        let is_moving = now - self.last_progress(Direction::Read) <= self.wait;
        self.wait = if is_moving { SHORTEST_WAIT } else { LONGEST_WAIT.min(self.wait * 2) };
        self.next_recount = None;
    }
}
