//! The task that a thread factory is given, and what happens if it is dropped without being run.
//!
//! A thread may die before it reaches its body, say while it sets its priority. The drop and the
//! factory's success then each raise one flag, under its lock, and whoever comes second acts. If
//! that is the starter, the start fails and no task is accepted. If it is the drop, tasks may have
//! been accepted, so the dying thread takes the loop to its end.

use std::{io, mem};

use super::run_loop;
use crate::sync::{Arc, Mutex};
use crate::{Error, ErrorKind, Result, SingleThreadEventExecutor, Task, ThreadFactory, unwind};

/// Has `factory` give `executor` its thread. The caller holds the executor's launch lock.
pub(super) fn spawn(
    executor: &SingleThreadEventExecutor,
    factory: &dyn ThreadFactory,
) -> Result<()> {
    let meeting = Meeting::default();
    let body = Body { executor: Some(executor.clone()), meeting: meeting.clone() };
    let spawn = || factory.spawn(Task::new(|| body.run()));
    unwind::catch("a thread factory", spawn)?.map_err(cannot_start)?;
    if meeting.arrive_second() { Err(never_ran()) } else { Ok(()) }
}

struct Body {
    /// `None` once it has run.
    executor: Option<SingleThreadEventExecutor>,
    meeting: Meeting,
}

impl Body {
    fn run(mut self) {
        if let Some(executor) = self.executor.take()
            && let Some(launch) = executor.take_launch()
        {
            run_loop::run(executor, launch.driver_factory);
        }
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        if let Some(executor) = self.executor.take()
            && self.meeting.arrive_second()
        {
            unwind::discard(executor.take_launch());
            run_loop::run(executor, Box::new(|_| Err(never_ran())));
        }
    }
}

#[derive(Clone, Default)]
struct Meeting(Arc<Mutex<bool>>);

impl Meeting {
    /// Arrives, and returns whether the other side had.
    fn arrive_second(&self) -> bool {
        mem::replace(&mut *self.0.lock(), true)
    }
}

fn never_ran() -> Error {
    cannot_start(io::Error::other("the thread factory dropped the loop without running it"))
}

fn cannot_start(cause: io::Error) -> Error {
    Error::with_source(ErrorKind::Io, "cannot start the executor's thread", cause)
}
