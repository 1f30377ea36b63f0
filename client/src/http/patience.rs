//! The timeouts of one request.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use nioxide_bootstrap::executor::{Sleep, sleep};

use super::upload::Upload;
use crate::{Error, ErrorKind, Result};

/// The server's silence is sampled this often within its limit, so that progress touches no timer.
const SAMPLES: u32 = 4;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    response: Option<Duration>,
    total: Option<Duration>,
}

pub(super) struct Deadline(Option<(Sleep, Duration)>);

/// Measures how long the server keeps one attempt waiting.
pub(super) struct Silence {
    limit: Option<Duration>,
    next_sample: Option<Sleep>,
    quiet_samples: u32,
    has_heard: bool,
}

impl Limits {
    pub(super) fn new(response: Option<Duration>, total: Option<Duration>) -> Result<Self> {
        if [response, total].contains(&Some(Duration::ZERO)) {
            let text = "response_timeout and total_timeout must be above zero";
            return Err(Error::new(ErrorKind::InvalidInput, text));
        }
        Ok(Self { response, total })
    }

    pub(super) fn deadline(&self) -> Deadline {
        Deadline(self.total.map(|limit| (sleep(limit), limit)))
    }

    pub(super) fn silence(&self) -> Silence {
        Silence { limit: self.response, next_sample: None, quiet_samples: 0, has_heard: false }
    }
}

impl Deadline {
    pub(super) fn poll_expired(&mut self, cx: &mut Context<'_>) -> Poll<Error> {
        let Some((expiry, limit)) = &mut self.0 else { return Poll::Pending };
        Poll::Ready(ready!(Pin::new(expiry).poll(cx)).err().unwrap_or_else(|| {
            let text = format!("the request took longer than {limit:?} (total_timeout)");
            Error::new(ErrorKind::TimedOut, text)
        }))
    }
}

impl Silence {
    pub(super) fn note_input(&mut self) {
        self.has_heard = true;
    }

    /// Call it only while nothing is there to read.
    pub(super) fn poll_expired(&mut self, cx: &mut Context<'_>, upload: &Upload) -> Poll<Error> {
        let Some(limit) = self.limit else { return Poll::Pending };
        while self.quiet_samples < SAMPLES {
            let sample = self.next_sample.get_or_insert_with(|| sleep(limit / SAMPLES));
            if let Err(error) = ready!(Pin::new(sample).poll(cx)) {
                return Poll::Ready(error);
            }
            self.next_sample = None;
            let is_excused = upload.take_excuse() | std::mem::take(&mut self.has_heard);
            self.quiet_samples = if is_excused { 0 } else { self.quiet_samples + 1 };
        }
        let text = format!("the server was silent for {limit:?} (response_timeout)");
        Poll::Ready(Error::new(ErrorKind::TimedOut, text))
    }
}
