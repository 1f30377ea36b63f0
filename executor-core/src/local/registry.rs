//! A slab whose keys go stale instead of naming the slot's next tenant.
//!
//! Slots come in pages, and a page is let go when its last value leaves. So memory follows the
//! number of values down after a spike, whatever the order of removal, and growing copies nothing.

use std::mem;
use std::num::NonZeroU32;

use slab::Slab;

use super::RETAINED_CAPACITY;

const PAGE_SLOTS: usize = 1024;

type Page<T> = Slab<(NonZeroU32, T)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    generation: NonZeroU32,
    slot: u32,
}

impl Key {
    /// The page, and the place in it.
    #[inline]
    fn position(self) -> (usize, usize) {
        (self.slot as usize / PAGE_SLOTS, self.slot as usize % PAGE_SLOTS)
    }
}

pub(super) struct Registry<T> {
    pages: Vec<Page<T>>,
    /// Every page that is not full, once. The last takes the next value.
    with_room: Vec<usize>,
    /// The storage of a few emptied pages, so that a steady load allocates nothing.
    spare: Vec<Page<T>>,
    len: usize,
    /// One counter for all slots, so that a slot can be freed without forgetting its history.
    next_generation: NonZeroU32,
}

impl<T> Registry<T> {
    pub(super) fn new() -> Self {
        Self {
            pages: Vec::new(),
            with_room: Vec::new(),
            spare: Vec::new(),
            len: 0,
            next_generation: NonZeroU32::MIN,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(super) fn insert_with(&mut self, value: impl FnOnce(Key) -> T) -> Key {
        let generation = self.next_generation;
        self.next_generation = generation.checked_add(1).unwrap_or(NonZeroU32::MIN);
        let number = match self.with_room.last() {
            Some(&number) if !self.pages[number].is_empty() => number,
            _ => self.open_page(),
        };
        let page = &mut self.pages[number];
        let slot = u32::try_from(number * PAGE_SLOTS + page.vacant_key());
        let key = Key { generation, slot: slot.expect("memory ends before four billion entries") };
        page.insert((generation, value(key)));
        if page.len() == PAGE_SLOTS {
            self.with_room.pop();
        }
        self.len += 1;
        key
    }

    /// Gives storage to the page that is next to be filled, which is empty or does not exist yet.
    fn open_page(&mut self) -> usize {
        if self.with_room.is_empty() {
            self.with_room.push(self.pages.len());
            self.pages.push(Page::new());
        }
        let number = self.with_room[self.with_room.len() - 1];
        // The first page grows by degrees, since most loops never fill it.
        let capacity = if number == 0 { 0 } else { PAGE_SLOTS };
        self.pages[number] = self.spare.pop().unwrap_or_else(|| Page::with_capacity(capacity));
        number
    }

    #[inline]
    pub(super) fn contains(&self, key: Key) -> bool {
        let (number, place) = key.position();
        let entry = self.pages.get(number).and_then(|page| page.get(place));
        entry.is_some_and(|(generation, _)| *generation == key.generation)
    }

    #[inline]
    pub(super) fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        let (number, place) = key.position();
        let (generation, value) = self.pages.get_mut(number)?.get_mut(place)?;
        (*generation == key.generation).then_some(value)
    }

    #[inline]
    pub(super) fn remove(&mut self, key: Key) -> Option<T> {
        self.get_mut(key)?;
        let (number, place) = key.position();
        let page = &mut self.pages[number];
        if page.len() == PAGE_SLOTS {
            self.with_room.push(number);
        }
        let (_, value) = page.remove(place);
        if page.is_empty() {
            self.close_page(number);
        }
        self.len -= 1;
        Some(value)
    }

    #[inline(never)]
    fn close_page(&mut self, number: usize) {
        let storage = mem::take(&mut self.pages[number]);
        if self.spare.len() < RETAINED_CAPACITY / PAGE_SLOTS {
            self.spare.push(storage);
        }
    }

    /// Removes everything, oldest first.
    pub(super) fn take_all(&mut self) -> Vec<T> {
        let next_generation = self.next_generation;
        let Self { pages, .. } = mem::replace(self, Self { next_generation, ..Self::new() });
        let mut all: Vec<_> = pages.into_iter().flatten().map(|(_, entry)| entry).collect();
        all.sort_by_key(|(generation, _)| generation.get().wrapping_sub(next_generation.get()));
        all.into_iter().map(|(_, value)| value).collect()
    }
}
