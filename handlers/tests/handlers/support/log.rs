//! One log for the whole process: `tracing` caches what is enabled across threads, so tests that
//! each had a subscriber would race.

use std::fmt::Debug;
use std::io;
use std::sync::{Mutex, Once};

use nioxide_bootstrap::prelude::Channel;
use nioxide_handlers::{Level, LoggingHandler};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

static ENTRIES: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// A handler whose entries are recorded, down to the debug level.
pub(crate) fn logger<In: Debug + 'static, Out: Debug + 'static>() -> LoggingHandler<In, Out> {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let format = tracing_subscriber::fmt::layer().without_time().with_ansi(false);
        tracing_subscriber::registry()
            .with(Targets::new().with_target("nioxide::logging", Level::DEBUG))
            .with(format.with_target(false).with_writer(|| Recorder))
            .init();
    });
    LoggingHandler::new()
}

/// What was logged for `channel` at `level`.
pub(crate) fn log_of(channel: &Channel, level: Level) -> Vec<String> {
    let (start, id) = (format!("{level} "), channel.id().to_string());
    let entries = ENTRIES.lock().unwrap();
    let text_of = |entry: &String| {
        let (text, fields) = entry.trim_start().strip_prefix(&start)?.rsplit_once(" loop=")?;
        let own_id = fields.split_once(" channel=")?.1.split_whitespace().next()?;
        (own_id == id).then(|| text.to_owned())
    };
    entries.iter().filter_map(text_of).collect()
}

/// Gets one write for each entry.
struct Recorder;

impl io::Write for Recorder {
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        ENTRIES.lock().unwrap().push(String::from_utf8(entry.to_vec()).unwrap());
        Ok(entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
