//! Typed values that travel with a channel.

use std::any::{Any, TypeId};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::resolver::Resolver;

/// The resolver for the [host names](crate::Remote::host) that a channel, or one of its handlers,
/// connects to. A bootstrap's `resolver` sets it, and a channel that a handler
/// [connects](crate::HandlerContext::connect) inherits it.
pub const RESOLVER: AttributeKey<Arc<dyn Resolver>> = AttributeKey::new("resolver");

/// Names an attribute of type `T`. Keys with the same name and type are the same key.
///
/// ```
/// # use nioxide_channel::{AttributeKey, Attributes};
/// const TENANT: AttributeKey<u32> = AttributeKey::new("tenant");
///
/// let mut attributes = Attributes::new();
/// attributes.set(TENANT, 7);
/// assert_eq!(attributes.get(TENANT), Some(&7));
/// ```
pub struct AttributeKey<T> {
    name: &'static str,
    value: PhantomData<fn() -> T>,
}

impl<T: Send + Sync + 'static> AttributeKey<T> {
    /// A key called `name`.
    pub const fn new(name: &'static str) -> Self {
        Self { name, value: PhantomData }
    }

    fn erased(self) -> ErasedKey {
        (self.name, TypeId::of::<T>())
    }
}

impl<T> Clone for AttributeKey<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for AttributeKey<T> {}

impl<T> fmt::Debug for AttributeKey<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AttributeKey").field(&self.name).finish()
    }
}

type ErasedKey = (&'static str, TypeId);
type Entry = (ErasedKey, Arc<dyn Any + Send + Sync>);

/// A set of attributes. Clones are cheap and independent.
#[derive(Clone, Default)]
pub struct Attributes(Option<Arc<Vec<Entry>>>);

impl Attributes {
    /// An empty set.
    pub fn new() -> Self {
        Self::default()
    }

    /// The value under `key`.
    pub fn get<T: Send + Sync + 'static>(&self, key: AttributeKey<T>) -> Option<&T> {
        let (_, value) = self.entries().iter().find(|entry| entry.0 == key.erased())?;
        value.downcast_ref()
    }

    /// Puts `value` under `key`, in place of what was there.
    pub fn set<T: Send + Sync + 'static>(&mut self, key: AttributeKey<T>, value: T) {
        self.insert((key.erased(), Arc::new(value)));
    }

    /// Removes the value under `key`.
    pub fn remove<T: Send + Sync + 'static>(&mut self, key: AttributeKey<T>) {
        if let Some(entries) = &mut self.0 {
            Arc::make_mut(entries).retain(|entry| entry.0 != key.erased());
        }
    }

    /// Adds those of `defaults` that are not set here.
    pub(crate) fn fill_from(&mut self, defaults: &Self) {
        let own = std::mem::replace(self, defaults.clone());
        own.entries().iter().cloned().for_each(|entry| self.insert(entry));
    }

    fn insert(&mut self, entry: Entry) {
        let entries = Arc::make_mut(self.0.get_or_insert_default());
        entries.retain(|old| old.0 != entry.0);
        entries.push(entry);
    }

    fn entries(&self) -> &[Entry] {
        self.0.as_deref().map_or(&[], Vec::as_slice)
    }
}

impl fmt::Debug for Attributes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.entries().iter().map(|((name, _), _)| name)).finish()
    }
}
