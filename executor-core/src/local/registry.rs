//! A slab whose keys go stale instead of naming the slot's next tenant.

use std::mem;
use std::num::NonZeroU32;

use slab::Slab;

use super::RETAINED_CAPACITY;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    generation: NonZeroU32,
    slot: u32,
}

pub(super) struct Registry<T> {
    slots: Slab<(NonZeroU32, T)>,
    /// One counter for all slots, so that a slot can be freed without forgetting its history.
    next_generation: NonZeroU32,
    removals_since_shrink: usize,
}

impl<T> Registry<T> {
    pub(super) fn new() -> Self {
        Self { slots: Slab::new(), next_generation: NonZeroU32::MIN, removals_since_shrink: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    #[inline]
    pub(super) fn insert_with(&mut self, value: impl FnOnce(Key) -> T) -> Key {
        let generation = self.next_generation;
        self.next_generation = generation.checked_add(1).unwrap_or(NonZeroU32::MIN);
        let vacant = self.slots.vacant_entry();
        let slot = u32::try_from(vacant.key()).expect("memory ends before four billion entries");
        let key = Key { generation, slot };
        vacant.insert((generation, value(key)));
        key
    }

    #[inline]
    pub(super) fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        let (generation, value) = self.slots.get_mut(key.slot as usize)?;
        (*generation == key.generation).then_some(value)
    }

    pub(super) fn remove(&mut self, key: Key) -> Option<T> {
        self.get_mut(key)?;
        let (_, value) = self.slots.remove(key.slot as usize);
        self.shrink_if_sparse();
        Some(value)
    }

    /// Removes everything, oldest first.
    pub(super) fn take_all(&mut self) -> Vec<T> {
        let mut all: Vec<_> = mem::take(&mut self.slots).into_iter().map(|(_, it)| it).collect();
        let newest = self.next_generation.get();
        all.sort_by_key(|(generation, _)| generation.get().wrapping_sub(newest));
        all.into_iter().map(|(_, value)| value).collect()
    }

    /// Shrinking scans every slot, so it waits until enough removals have paid for that.
    fn shrink_if_sparse(&mut self) {
        self.removals_since_shrink += 1;
        let capacity = self.slots.capacity();
        if capacity <= RETAINED_CAPACITY {
            return;
        }
        if self.slots.is_empty() {
            self.slots = Slab::new();
        } else if self.len() < capacity / 8 && self.removals_since_shrink > capacity / 4 {
            self.slots.shrink_to_fit();
            self.removals_since_shrink = 0;
        }
    }
}
