//! What the process has logged as a warning or an error, with the repeats that were throttled.

use std::io;

use parking_lot::Mutex;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub(super) fn record_warnings() {
    let is_warning = |line: &tracing::Metadata| {
        *line.level() <= tracing::Level::WARN || line.fields().field("repeat").is_some()
    };
    let log = tracing_subscriber::fmt::layer().with_ansi(false).with_writer(|| Recorder);
    tracing_subscriber::registry().with(log.with_filter(filter_fn(is_warning))).init();
}

/// Counts what this thread logs as information during `call` among the warnings.
pub(crate) fn recording_information<T>(call: impl FnOnce() -> T) -> T {
    let log = tracing_subscriber::fmt().with_max_level(tracing::Level::INFO).with_ansi(false);
    tracing::subscriber::with_default(log.with_writer(|| Recorder).finish(), call)
}

/// How many warnings and errors contain `text`.
pub(crate) fn warnings(text: &str) -> usize {
    WARNINGS.lock().iter().filter(|line| line.contains(text)).count()
}

struct Recorder;

impl io::Write for Recorder {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        const MOST_SHOWN: usize = 50;
        let text = String::from_utf8_lossy(line).into_owned();
        let mut warnings = WARNINGS.lock();
        if warnings.len() < MOST_SHOWN {
            print!("{text}");
        }
        warnings.push(text);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
