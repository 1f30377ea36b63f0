//! Everything registered with a loop, and the list of what is ready to be served.

use std::collections::VecDeque;

use mio::Token;
use mio::event::Event;
use slab::Slab;

use super::connect::Connecting;
use super::linger::Lingering;
use super::registration::Registration;
use super::tasks::TaskEntry;
use crate::seam::SocketKey;

/// A key is a generation above an index. Where a token has only 32 bits, it keeps the low ones.
const INDEX_BITS: u32 = if usize::BITS >= 64 { 32 } else { 22 };
const INDEX_MASK: u64 = (1 << INDEX_BITS) - 1;

pub(super) enum Entry {
    Channel(Registration),
    Connecting(Connecting),
    Lingering(Lingering),
    Task(TaskEntry),
}

#[derive(Default)]
pub(super) struct Table {
    slots: Slab<Slot>,
    /// Each live slot is here at most once. Keys that have gone stale are skipped.
    ready: VecDeque<SocketKey>,
    last_generation: u32,
}

struct Slot {
    generation: u32,
    is_queued: bool,
    entry: Entry,
}

impl Table {
    pub(super) fn insert(&mut self, entry: Entry) -> SocketKey {
        self.last_generation = self.last_generation.wrapping_add(1);
        let generation = self.last_generation;
        key(self.slots.insert(Slot { generation, is_queued: false, entry }), generation)
    }

    /// The key that the next insert will return.
    pub(super) fn next_key(&self) -> SocketKey {
        key(self.slots.vacant_key(), self.last_generation.wrapping_add(1))
    }

    /// The caller drops the entry after releasing the table, since that runs user code.
    #[must_use]
    pub(super) fn remove(&mut self, key: SocketKey) -> Option<Entry> {
        self.get(key)?;
        Some(self.slots.remove(index(key)).entry)
    }

    #[inline]
    pub(super) fn get(&mut self, key: SocketKey) -> Option<&mut Entry> {
        live_slot(&mut self.slots, key).map(|slot| &mut slot.entry)
    }

    #[inline]
    pub(super) fn registration(&mut self, key: SocketKey) -> Option<&mut Registration> {
        match self.get(key)? {
            Entry::Channel(registration) => Some(registration),
            _ => None,
        }
    }

    /// A snapshot, for work that calls user code between entries.
    pub(super) fn keys(&self) -> Vec<SocketKey> {
        self.slots.iter().map(|(index, slot)| key(index, slot.generation)).collect()
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.slots.iter().map(|(_, slot)| &slot.entry)
    }

    /// Records an event, and queues its entry if that gives it something to do.
    #[inline]
    pub(super) fn note(&mut self, event: &Event) {
        let index = index(SocketKey(event.token().0 as u64));
        let Some(slot) = self.slots.get_mut(index) else { return };
        let key = key(index, slot.generation);
        if token(key) != event.token() {
            return;
        }
        let has_work = match &mut slot.entry {
            Entry::Channel(registration) => registration.note(event),
            Entry::Connecting(_) => true,
            Entry::Lingering(lingering) => {
                lingering.endpoint.note(event);
                true
            }
            Entry::Task(task) => {
                task.note(event);
                true
            }
        };
        if has_work && !slot.is_queued {
            slot.is_queued = true;
            self.ready.push_back(key);
        }
    }

    /// Gives an entry a turn without an event.
    pub(super) fn enqueue(&mut self, key: SocketKey) {
        if let Some(slot) = live_slot(&mut self.slots, key)
            && !slot.is_queued
        {
            slot.is_queued = true;
            self.ready.push_back(key);
        }
    }

    pub(super) fn queued(&self) -> usize {
        self.ready.len()
    }

    /// Takes one key off the ready list, and returns nothing if it has gone stale.
    #[inline]
    pub(super) fn dequeue(&mut self) -> Option<(SocketKey, &mut Entry)> {
        let key = self.ready.pop_front()?;
        let slot = live_slot(&mut self.slots, key)?;
        slot.is_queued = false;
        Some((key, &mut slot.entry))
    }
}

pub(super) fn token(key: SocketKey) -> Token {
    Token(key.0 as usize)
}

fn key(index: usize, generation: u32) -> SocketKey {
    SocketKey(u64::from(generation) << INDEX_BITS | index as u64)
}

fn index(key: SocketKey) -> usize {
    (key.0 & INDEX_MASK) as usize
}

#[inline]
fn live_slot(slots: &mut Slab<Slot>, key: SocketKey) -> Option<&mut Slot> {
    slots.get_mut(index(key)).filter(|slot| u64::from(slot.generation) == key.0 >> INDEX_BITS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_is_small() {
        // mio adds state of its own to a socket in debug builds and on some selectors.
        let added_by_mio = size_of::<mio::net::TcpStream>() - size_of::<std::net::TcpStream>();
        assert!(size_of::<Slot>() <= 64 + added_by_mio, "{} bytes", size_of::<Slot>());
    }
}
