use std::fmt;

use crate::sync::Arc;
use crate::{
    Error, ErrorKind, EventExecutor, EventExecutorChooser, EventExecutorGroup, PromiseCombiner,
    PromiseFuture, Result, SingleThreadEventExecutor,
};

/// A cheap, cloneable way to use a group, which does not keep the group running.
///
/// Its methods are those of [`EventExecutorGroup`]. All handles share the group's chooser.
pub struct GroupHandle<E> {
    pub(super) children: Arc<[E]>,
    pub(super) membership: Arc<Membership>,
}

/// What a group is, whatever the type of its children.
pub(crate) struct Membership {
    executors: Arc<[SingleThreadEventExecutor]>,
    chooser: Arc<dyn EventExecutorChooser>,
    pub(super) termination: PromiseFuture<()>,
}

impl<E: EventExecutor> GroupHandle<E> {
    pub(super) fn new(children: Vec<E>, chooser: Arc<dyn EventExecutorChooser>) -> Result<Self> {
        let mut termination = PromiseCombiner::new();
        children.iter().for_each(|child| termination.add(child.termination_future()));
        let membership = Arc::new(Membership {
            executors: children.iter().map(|child| child.as_executor().clone()).collect(),
            chooser,
            termination: termination.finish(),
        });
        for (index, executor) in membership.executors.iter().enumerate() {
            if !executor.set_parent(Arc::downgrade(&membership)) {
                let message = format!("child {index} belongs to a group already");
                return Err(Error::new(ErrorKind::InvalidInput, message));
            }
        }
        Ok(Self { children: children.into(), membership })
    }
}

impl<E> GroupHandle<E> {
    /// A handle to the same group that shows each child as what `view` makes of it, such as a
    /// wrapper with its type erased.
    pub fn map<U>(&self, view: impl FnMut(&E) -> U) -> GroupHandle<U> {
        let children = self.children.iter().map(view).collect();
        GroupHandle { children, membership: self.membership.clone() }
    }

    pub(super) fn choose(&self) -> &E {
        let index = self.membership.chooser.choose(&self.membership.executors);
        self.children.get(index).unwrap_or_else(|| &self.children[index % self.children.len()])
    }
}

impl GroupHandle<SingleThreadEventExecutor> {
    pub(crate) fn erased(membership: Arc<Membership>) -> Self {
        Self { children: membership.executors.clone(), membership }
    }
}

impl<E: EventExecutor> EventExecutorGroup for GroupHandle<E> {
    type Executor = E;

    fn handle(&self) -> &GroupHandle<E> {
        self
    }
}

impl<E> Clone for GroupHandle<E> {
    fn clone(&self) -> Self {
        Self { children: self.children.clone(), membership: self.membership.clone() }
    }
}

/// Handles are equal if they lead to the same group.
impl<E, U> PartialEq<GroupHandle<U>> for GroupHandle<E> {
    fn eq(&self, other: &GroupHandle<U>) -> bool {
        Arc::ptr_eq(&self.membership, &other.membership)
    }
}

impl<E> Eq for GroupHandle<E> {}

impl<'a, E> IntoIterator for &'a GroupHandle<E> {
    type Item = &'a E;
    type IntoIter = std::slice::Iter<'a, E>;

    fn into_iter(self) -> Self::IntoIter {
        self.children.iter()
    }
}

impl<E> fmt::Debug for GroupHandle<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GroupHandle").field(&self.membership.executors).finish()
    }
}
