use crate::SingleThreadEventExecutor;
use crate::sync::{Arc, AtomicU64, AtomicUsize, Ordering};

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
