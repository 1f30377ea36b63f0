//! Nioxide's I/O loops, with default settings, as contestants in the micro-benchmarks.

use std::time::{Duration, Instant};

use nioxide_bootstrap::event_loop::EventLoopHandle;
use nioxide_bootstrap::executor::{self, LocalExecutor};
use nioxide_bootstrap::prelude::*;

pub struct Nioxide(pub EventLoopHandle);

impl Nioxide {
    /// The two loops of a new group, on the back end that the command line names. They run until
    /// the process ends.
    pub fn pair() -> Result<[&'static Self; 2]> {
        let arguments: Vec<_> = std::env::args().skip(1).collect();
        let backend = match arguments.as_slice() {
            [] => Backend::Nio,
            [flag, name] if flag == "--backend" => name.parse()?,
            _ => return Err(Error::new(ErrorKind::InvalidInput, "usage: [--backend nio|uring]")),
        };
        let group = IoEventLoopGroup::new(backend, 2)?.detach();
        Ok([(); 2].map(|()| &*Box::leak(Box::new(Self(group.next_loop())))))
    }
}

impl micro::Loop for Nioxide {
    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.0.execute(task).expect("the loop is open");
    }

    fn spawn(&self, future: impl Future<Output = ()> + Send + 'static) {
        self.0.spawn(future);
    }

    async fn sleep_until(deadline: Instant) {
        executor::sleep_until(deadline).await.expect("the loop is open");
    }

    async fn schedule_and_cancel(&self, delays: impl Iterator<Item = Duration> + Send) {
        let local = this_loop();
        let schedule = |delay| local.schedule(delay, || ()).expect("the loop is open");
        for timer in delays.map(schedule).collect::<Vec<_>>() {
            assert!(local.cancel_timer(timer));
        }
    }
}

pub fn this_loop() -> LocalExecutor {
    LocalExecutor::current().expect("a loop's thread")
}
