//! Groups of executors: one owner, any number of handles, and a chooser that spreads the work.

mod chooser;
mod event_executor_group;
mod handle;
mod multithread;

pub use self::chooser::{
    EventExecutorChooser, GenericChooser, LeastLoadedChooser, PowerOfTwoChooser,
};
pub use self::event_executor_group::EventExecutorGroup;
pub use self::handle::GroupHandle;
pub(crate) use self::handle::Membership;
pub use self::multithread::{DefaultEventExecutorGroup, MultithreadEventExecutorGroup};
