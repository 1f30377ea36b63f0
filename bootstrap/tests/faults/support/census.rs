//! The process's threads and descriptors, as the kernel lists them.

use std::path::PathBuf;
use std::{fs, thread};

use super::*;

#[derive(Debug)]
pub(crate) struct Census {
    descriptors: usize,
    threads: usize,
}

impl Census {
    pub(crate) fn take() -> Self {
        let descriptors = fs::read_dir("/proc/self/fd").unwrap().count();
        Self { descriptors, threads: threads().len() }
    }

    /// A thread outlives its loop's termination future by a moment, so this waits. For the same
    /// reason `self` may have counted one that was ending.
    #[track_caller]
    pub(crate) fn assert_restored(&self) {
        let is_restored = comes_true(|| {
            let now = Self::take();
            now.descriptors == self.descriptors && now.threads <= self.threads
        });
        assert!(is_restored, "{self:?} has become {:?}", Self::take());
    }
}

/// Waits until every other thread sleeps without being woken, as one that spins never does.
#[track_caller]
pub(crate) fn assert_all_threads_rest() {
    let rests = || {
        let before = switches_if_all_sleep();
        thread::sleep(Duration::from_millis(10));
        before.is_some() && before == switches_if_all_sleep()
    };
    assert!(comes_true(rests), "a thread keeps running");
}

/// How often each of the other threads has left the processor.
fn switches_if_all_sleep() -> Option<Vec<String>> {
    let own = fs::canonicalize("/proc/thread-self").unwrap();
    let others = threads().into_iter().filter(|thread| thread.file_name() != own.file_name());
    others
        .map(|thread| {
            let status = fs::read_to_string(thread.join("status")).ok()?;
            let switches = status.lines().filter(|line| line.contains("ctxt_switches"));
            status.contains("State:\tS").then(|| switches.collect())
        })
        .collect()
}

/// Leaves out the workers that the kernel starts and ends for a ring.
fn threads() -> Vec<PathBuf> {
    let all = fs::read_dir("/proc/self/task").unwrap().filter_map(|entry| Some(entry.ok()?.path()));
    all.filter(|it| fs::read(it.join("comm")).is_ok_and(|name| !name.starts_with(b"iou-")))
        .collect()
}
