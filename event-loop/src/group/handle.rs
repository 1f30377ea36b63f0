//! A group of I/O loops, whatever their back end.

use std::slice;

use crate::sealed::Sealed;
use crate::{EventExecutorGroup, EventLoop, EventLoopHandle, GroupHandle};

/// Loops that take new channels in turn. A single loop is a group of itself.
///
/// The trait is sealed.
pub trait EventLoopGroup: Send + Sync + Sealed {
    /// A handle to this group that does not name its back end.
    fn group_handle(&self) -> EventLoopGroupHandle;

    /// The loop whose turn it is. A group and all its handles share one chooser.
    fn next_loop(&self) -> EventLoopHandle;
}

/// A handle to a group of any back end. It does not keep the group running.
#[derive(Clone, Debug)]
pub struct EventLoopGroupHandle(Members);

#[derive(Clone, Debug)]
enum Members {
    One(EventLoopHandle),
    Many(GroupHandle<EventLoopHandle>),
}

impl EventLoopGroupHandle {
    /// The loops, in the order of their creation. There is at least one.
    pub fn iter(&self) -> slice::Iter<'_, EventLoopHandle> {
        match &self.0 {
            Members::One(only) => slice::from_ref(only).iter(),
            Members::Many(group) => group.iter(),
        }
    }
}

impl<'a> IntoIterator for &'a EventLoopGroupHandle {
    type Item = &'a EventLoopHandle;
    type IntoIter = slice::Iter<'a, EventLoopHandle>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl Sealed for EventLoopGroupHandle {}

impl EventLoopGroup for EventLoopGroupHandle {
    fn group_handle(&self) -> EventLoopGroupHandle {
        self.clone()
    }

    fn next_loop(&self) -> EventLoopHandle {
        match &self.0 {
            Members::One(only) => only.clone(),
            Members::Many(group) => group.next().clone(),
        }
    }
}

impl EventLoopGroup for EventLoopHandle {
    fn group_handle(&self) -> EventLoopGroupHandle {
        EventLoopGroupHandle(Members::One(self.clone()))
    }

    fn next_loop(&self) -> EventLoopHandle {
        self.clone()
    }
}

impl<E: EventLoop> Sealed for GroupHandle<E> {}

impl<E: EventLoop> EventLoopGroup for GroupHandle<E> {
    fn group_handle(&self) -> EventLoopGroupHandle {
        EventLoopGroupHandle(Members::Many(self.map(E::loop_handle)))
    }

    fn next_loop(&self) -> EventLoopHandle {
        self.next().loop_handle()
    }
}
