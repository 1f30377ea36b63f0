//! How long a connection may go without progress.
//!
//! One timer looks at a connection a few times per limit, so a request touches no timer or clock.

use std::time::Duration;

use crate::{Error, ErrorKind, Result};

const LOOKS_PER_LIMIT: u32 = 4;
/// How long a drain waits for an idle HTTP/2 client to acknowledge its GOAWAY, so that a request
/// which is on its way gets an answer.
const GOAWAY_GRACE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub(super) idle: Option<Duration>,
    pub(super) read: Option<Duration>,
    pub(super) silence: Option<Duration>,
    pub(super) allows_half_close: bool,
}

/// What a connection is waiting for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wait {
    Request,
    Acknowledgement,
    Client,
    Anything,
}

impl Default for Limits {
    fn default() -> Self {
        let seconds = |count| Some(Duration::from_secs(count));
        Self {
            idle: seconds(30),
            read: seconds(30),
            silence: seconds(300),
            allows_half_close: true,
        }
    }
}

impl Limits {
    pub(super) fn validate(&self) -> Result<()> {
        let mut waits = [Wait::Request, Wait::Client, Wait::Anything].into_iter();
        let Some(wait) = waits.find(|&wait| self.of(wait) == Some(Duration::ZERO)) else {
            return Ok(());
        };
        let message = format!("{} must be above zero; None turns it off", wait.setting());
        Err(Error::new(ErrorKind::InvalidInput, message))
    }

    pub(super) fn of(&self, wait: Wait) -> Option<Duration> {
        match wait {
            Wait::Request => self.idle,
            Wait::Acknowledgement => Some(GOAWAY_GRACE),
            Wait::Client => self.read,
            Wait::Anything => self.silence,
        }
    }

    /// The time between two looks.
    pub(super) fn period(&self, is_draining: bool) -> Option<Duration> {
        let limits = [self.idle, self.read, self.silence, is_draining.then_some(GOAWAY_GRACE)];
        let shortest = limits.into_iter().flatten().min()?;
        Some((shortest / LOOKS_PER_LIMIT).max(Duration::from_millis(1)))
    }
}

impl Wait {
    /// Why a connection closes when this has lasted for `limit`, if that is a failure.
    pub(super) fn expiry(self, limit: Duration) -> Option<Error> {
        let message = format!("no byte of a request moved for {limit:?} ({})", self.setting());
        self.has_request().then(|| Error::new(ErrorKind::TimedOut, message))
    }

    pub(super) fn has_request(self) -> bool {
        matches!(self, Self::Client | Self::Anything)
    }

    fn setting(self) -> &'static str {
        match self {
            Self::Request | Self::Acknowledgement => "idle_timeout",
            Self::Client => "read_timeout",
            Self::Anything => "silence_timeout",
        }
    }
}
