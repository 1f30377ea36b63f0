//! What the loops of one group have in common.

use std::fmt;
use std::sync::Arc;

use mio::Poll;

use super::{SelectStrategy, SelectorProvider};

type StrategyFactory = dyn Fn() -> Box<dyn SelectStrategy> + Send + Sync;

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) provider: Arc<dyn SelectorProvider>,
    pub(super) new_strategy: Option<Arc<StrategyFactory>>,
    pub(super) rebuild_threshold: u32,
    pub(super) max_lingering: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            provider: Arc::new(Poll::new),
            new_strategy: None,
            rebuild_threshold: 512,
            max_lingering: 1024,
        }
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("rebuild_threshold", &self.rebuild_threshold)
            .field("max_lingering", &self.max_lingering)
            .finish_non_exhaustive()
    }
}
