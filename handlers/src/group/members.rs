//! Who belongs to a group, sorted by loop.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use nioxide_channel::executor::ListenerId;
use nioxide_channel::{Channel, ChannelId, EventLoopHandle, Writer};

use super::inbox::Inbox;

/// Copied on a change only while a broadcast still has it, so that none writes under a lock.
pub(super) type Roster<M> = Arc<BTreeMap<ChannelId, Writer<M>>>;

pub(super) struct Members<M> {
    /// None is empty.
    shards: Vec<Shard<M>>,
    memberships: HashMap<ChannelId, Membership>,
}

/// The members on one loop.
pub(super) struct Shard<M> {
    /// `None` for embedded channels, and those that joined before they were registered.
    pub(super) event_loop: Option<EventLoopHandle>,
    pub(super) roster: Roster<M>,
    pub(super) inbox: Arc<Inbox<M>>,
}

/// Takes its listener off the channel when dropped, so that joining and leaving piles up nothing.
pub(super) struct Membership {
    channel: Channel,
    listener: Option<ListenerId>,
}

impl<M> Members<M> {
    pub(super) fn insert(&mut self, writer: Writer<M>) -> bool {
        let (id, event_loop) = (writer.channel().id(), writer.channel().event_loop());
        let Entry::Vacant(vacancy) = self.memberships.entry(id) else { return false };
        vacancy.insert(Membership { channel: writer.channel().clone(), listener: None });
        let found = self.shards.iter().position(|shard| shard.event_loop == event_loop);
        let index = found.unwrap_or_else(|| {
            self.shards.push(Shard { event_loop, roster: Arc::default(), inbox: Arc::default() });
            self.shards.len() - 1
        });
        Arc::make_mut(&mut self.shards[index].roster).insert(id, writer);
        true
    }

    /// False if the member has left meanwhile, or has come back with another listener.
    pub(super) fn note_listener(&mut self, id: ChannelId, listener: ListenerId) -> bool {
        let membership = self.memberships.get_mut(&id).filter(|it| it.listener.is_none());
        membership.map(|it| it.listener = Some(listener)).is_some()
    }

    /// The caller drops the membership once it has unlocked.
    pub(super) fn remove(&mut self, id: ChannelId) -> Option<Membership> {
        let index = self.shards.iter().position(|shard| shard.roster.contains_key(&id))?;
        Arc::make_mut(&mut self.shards[index].roster).remove(&id);
        if self.shards[index].roster.is_empty() {
            self.shards.swap_remove(index);
        }
        self.memberships.remove(&id)
    }

    pub(super) fn shards(&self) -> Vec<Shard<M>> {
        let copy = |Shard { event_loop, roster, inbox }: &Shard<M>| Shard {
            event_loop: event_loop.clone(),
            roster: Arc::clone(roster),
            inbox: Arc::clone(inbox),
        };
        self.shards.iter().map(copy).collect()
    }

    pub(super) fn channels(&self) -> Vec<Channel> {
        self.memberships.values().map(|it| it.channel.clone()).collect()
    }

    pub(super) fn contains(&self, id: ChannelId) -> bool {
        self.memberships.contains_key(&id)
    }

    pub(super) fn len(&self) -> usize {
        self.memberships.len()
    }
}

impl<M> Default for Members<M> {
    fn default() -> Self {
        Self { shards: Vec::new(), memberships: HashMap::new() }
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        if let Some(listener) = self.listener {
            self.channel.closed().remove_listener(listener);
        }
    }
}
