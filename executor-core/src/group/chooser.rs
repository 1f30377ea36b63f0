use crate::sync::{Arc, AtomicU64, AtomicUsize, Ordering};
use crate::{EventExecutor, SingleThreadEventExecutor};

/// Decides which executor of a group gets the next piece of work.
pub trait EventExecutorChooser: Send + Sync {
    /// An index into `executors`, which is never empty. One past the end wraps around.
    fn choose(&self, executors: &[SingleThreadEventExecutor]) -> usize;
}

pub(super) fn round_robin(executors: usize) -> Arc<dyn EventExecutorChooser> {
    if executors.is_power_of_two() {
        Arc::new(PowerOfTwoChooser::default())
    } else {
        Arc::new(GenericChooser::default())
    }
}

/// Round robin by a mask: the default for a group whose size is a power of two, and fair only there.
#[derive(Debug, Default)]
pub struct PowerOfTwoChooser(AtomicUsize);

impl EventExecutorChooser for PowerOfTwoChooser {
    fn choose(&self, executors: &[SingleThreadEventExecutor]) -> usize {
        self.0.fetch_add(1, Ordering::Relaxed) & (executors.len() - 1)
    }
}

/// Round robin by a remainder, for any size. Its counter is too wide to wrap and skip a turn.
#[derive(Debug, Default)]
pub struct GenericChooser(AtomicU64);

impl EventExecutorChooser for GenericChooser {
    fn choose(&self, executors: &[SingleThreadEventExecutor]) -> usize {
        (self.0.fetch_add(1, Ordering::Relaxed) % executors.len() as u64) as usize
    }
}

/// Picks the executor with the least load, and takes turns among equals.
///
/// The load is the queued tasks and the [standing load](crate::LocalExecutor::set_standing_load),
/// which for an I/O loop is its channels. A connection on its way to a loop is such a task, so a
/// burst of them is spread too. It evens out connections of unequal lifetimes, where round robin
/// may pile the long ones on a few loops, and costs a look at every executor for each choice.
#[derive(Debug, Default)]
pub struct LeastLoadedChooser(AtomicUsize);

impl EventExecutorChooser for LeastLoadedChooser {
    fn choose(&self, executors: &[SingleThreadEventExecutor]) -> usize {
        let first = self.0.fetch_add(1, Ordering::Relaxed) % executors.len();
        let load = |&index: &usize| {
            let executor = &executors[index];
            let load = executor.pending_tasks() as u64 + executor.statistics().standing_load.get();
            // One that has ended has no load, and would otherwise be given everything.
            (executor.is_shutting_down(), load)
        };
        (first..executors.len()).chain(0..first).min_by_key(load).unwrap_or(first)
    }
}
