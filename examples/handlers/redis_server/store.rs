//! The keys and their values. Errors are the text of the reply.

use std::collections::HashMap;

use nioxide_bootstrap::prelude::Bytes;

/// About what the table and the allocator add to an entry.
const ENTRY_OVERHEAD: usize = 128;

pub(crate) struct Store {
    entries: HashMap<Box<[u8]>, Bytes>,
    used: usize,
    limit: usize,
}

impl Store {
    pub(crate) fn new(limit: usize) -> Self {
        Self { entries: HashMap::new(), used: 0, limit }
    }

    pub(crate) fn get(&self, key: &[u8]) -> Option<Bytes> {
        self.entries.get(key).cloned()
    }

    /// Copies `value`, which would otherwise pin the whole buffer that it was read into.
    pub(crate) fn set(&mut self, key: &[u8], value: &[u8]) -> Result<(), String> {
        let old = self.entries.get_mut(key);
        let used = self.used + cost(key, value) - old.as_ref().map_or(0, |old| cost(key, old));
        if used > self.limit {
            return Err(format!("OOM the store is limited to {} bytes", self.limit));
        }
        self.used = used;
        let value = Bytes::copy_from_slice(value);
        match old {
            Some(old) => *old = value,
            None => _ = self.entries.insert(key.into(), value),
        }
        Ok(())
    }

    /// Returns how many of `keys` there were.
    pub(crate) fn remove(&mut self, keys: &[Bytes]) -> i64 {
        let mut removed = 0;
        for (key, value) in keys.iter().filter_map(|key| self.entries.remove_entry(&**key)) {
            self.used -= cost(&key, &value);
            removed += 1;
        }
        removed
    }

    pub(crate) fn increment(&mut self, key: &[u8]) -> Result<i64, String> {
        let old = self.entries.get(key).map_or(Some(0), |value| integer(value));
        let old = old.ok_or("ERR value is not an integer or out of range")?;
        let new = old.checked_add(1).ok_or("ERR increment or decrement would overflow")?;
        self.set(key, new.to_string().as_bytes())?;
        Ok(new)
    }
}

fn cost(key: &[u8], value: &[u8]) -> usize {
    ENTRY_OVERHEAD + key.len() + value.len()
}

/// Only the plain spelling of a number counts: not `+1`, `01` or `-0`.
fn integer(value: &[u8]) -> Option<i64> {
    let is_plain = matches!(value, [b'0'] | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..]);
    str::from_utf8(value).ok().filter(|_| is_plain)?.parse().ok()
}
