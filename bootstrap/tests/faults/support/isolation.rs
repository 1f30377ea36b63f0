//! A process for each test, and the checks that end every one.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{any, env, panic};

use super::*;

/// Set in a child process, to the back end that it is to test.
const CHILD_BACKEND: &str = "NIOXIDE_FAULTS_BACKEND";
const PASSED: &str = "the test ran to its end";

/// The message of every panic that a test causes on purpose.
pub(crate) const INJECTED: &str = "an injected fault";

static OTHER_PANICS: AtomicUsize = AtomicUsize::new(0);

/// Runs `test` once for each back end. It must be a closure written in the `#[test]` function.
pub(crate) fn on_each_backend<F: FnOnce(Backend)>(test: F) {
    match env::var(CHILD_BACKEND) {
        Ok(backend) => run_here(|| test(backend.parse().unwrap())),
        Err(_) => nioxide_test_support::backends().for_each(run_in_child::<F>),
    }
}

/// Like [`on_each_backend`], for a test that needs io_uring.
pub(crate) fn on_uring<F: FnOnce()>(test: F) {
    match env::var(CHILD_BACKEND) {
        Ok(_) => run_here(test),
        Err(_) => nioxide_test_support::run_on(Backend::Uring, run_in_child::<F>),
    }
}

/// Like [`on_each_backend`], for a test of the selector or of no back end at all.
pub(crate) fn alone<F: FnOnce()>(test: F) {
    match env::var(CHILD_BACKEND) {
        Ok(_) => run_here(test),
        Err(_) => run_in_child::<F>(Backend::Nio),
    }
}

pub(crate) fn inject_panic() -> ! {
    panic!("{INJECTED}")
}

/// Starts this binary again, for just the test function that holds the closure `F`.
fn run_in_child<F>(backend: Backend) {
    let (_crate, path) = any::type_name::<F>().split_once("::").unwrap();
    let child = Command::new(env::current_exe().unwrap())
        .args(["--exact", path.trim_end_matches("::{{closure}}"), "--nocapture"])
        .env(CHILD_BACKEND, backend.to_string())
        .output()
        .unwrap();
    let [out, err] = [&child.stdout, &child.stderr].map(|text| String::from_utf8_lossy(text));
    let has_passed = child.status.success() && out.contains(PASSED);
    assert!(has_passed, "on {backend}, {}\n{out}\n{err}", child.status);
}

fn run_here(test: impl FnOnce()) {
    // SAFETY: it takes no pointer. The signal ends a process that hangs outside any timed wait.
    unsafe { libc::alarm(4 * PATIENCE.as_secs() as u32) };
    record_warnings();
    record_other_panics();
    let before = Census::take();

    test();

    before.assert_restored();
    assert_watched_promises_ended_once();
    assert_eq!(OTHER_PANICS.load(Relaxed), 0, "a panic was caught that no test had injected");
    println!("{PASSED}");
}

fn record_other_panics() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        let formatted = panic.payload().downcast_ref().map(String::as_str);
        if formatted
            .or(panic.payload().downcast_ref::<&str>().copied())
            .is_some_and(|message| message != INJECTED)
        {
            OTHER_PANICS.fetch_add(1, Relaxed);
            report(panic);
        }
    }));
}
