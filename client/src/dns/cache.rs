//! What is known of the hosts that were used last, until it expires.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use super::answer::{Family, Found};

pub(super) struct Cache {
    capacity: usize,
    entries: HashMap<Arc<str>, Entry>,
    /// Each host under its entry's `last_use`, so the first is the next to go.
    by_use: BTreeMap<u64, Arc<str>>,
    uses: u64,
}

#[derive(Default)]
struct Entry {
    /// What each family has, and when that expires.
    families: [Option<(Found, Instant)>; 2],
    last_use: u64,
}

impl Cache {
    pub(super) fn new(capacity: usize) -> Self {
        Self { capacity, entries: HashMap::new(), by_use: BTreeMap::new(), uses: 0 }
    }

    pub(super) fn get(&mut self, host: &str, now: Instant) -> [Option<Found>; 2] {
        let Some(entry) = self.touch(host) else { return [None, None] };
        entry.families.each_ref().map(|known| match known {
            Some((found, expiry)) if now < *expiry => Some(found.clone()),
            _ => None,
        })
    }

    /// A failure does not replace addresses that are still good.
    pub(super) fn insert(
        &mut self,
        host: &Arc<str>,
        family: Family,
        found: Found,
        now: Instant,
        expiry: Instant,
    ) {
        if expiry <= now || self.capacity == 0 {
            return;
        }
        if !self.entries.contains_key(host) {
            self.add_entry(host);
        }
        let Some(entry) = self.touch(host) else { return };
        let known = &mut entry.families[family.index()];
        if found.is_ok() || !matches!(known, Some((Ok(_), until)) if now < *until) {
            *known = Some((found, expiry));
        }
    }

    fn add_entry(&mut self, host: &Arc<str>) {
        if self.entries.len() == self.capacity
            && let Some((_, oldest)) = self.by_use.pop_first()
        {
            self.entries.remove(&oldest);
        }
        self.uses += 1;
        self.entries.insert(Arc::clone(host), Entry { last_use: self.uses, ..Entry::default() });
        self.by_use.insert(self.uses, Arc::clone(host));
    }

    /// Makes `host` the one that was used last.
    fn touch(&mut self, host: &str) -> Option<&mut Entry> {
        let entry = self.entries.get_mut(host)?;
        if entry.last_use != self.uses {
            let host = self.by_use.remove(&entry.last_use)?;
            self.uses += 1;
            entry.last_use = self.uses;
            self.by_use.insert(self.uses, host);
        }
        Some(entry)
    }
}
