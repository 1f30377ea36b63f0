//! What the loops of one group have in common.

use crate::nio::NioSettings;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) max_lingering: usize,
    pub(crate) nio: NioSettings,
}

impl Default for Settings {
    fn default() -> Self {
        Self { max_lingering: 1024, nio: NioSettings::default() }
    }
}
