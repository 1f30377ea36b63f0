//! Runs a model under loom, and reports the first panic in it.
//!
//! A panic must not unwind here. The loop under test catches panics, loom's report of a deadlock
//! included, and a destructor that takes a lock after a deadlock aborts the process. So a panic hook
//! prints the counterexample and ends the process, and a model that must fail gets one of its own.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fmt::Debug;
use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::process::{self, Command};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Once};
use std::{env, panic, thread};

use tracing_subscriber::EnvFilter;

/// Bounds on how often one execution may switch away from a thread that could go on.
/// `LOOM_MAX_PREEMPTIONS` replaces them with its one bound.
const PREEMPTIONS: RangeInclusive<usize> = 2..=5;

/// A model goes on to the next bound while it takes fewer executions than this.
const CHEAP: usize = 600;

/// An execution with more steps than this is taken for a spin.
const MAX_STEPS: usize = 5_000;

const FOUND: &str = "loom found a counterexample: ";

/// Passes if no execution of `model` panics, deadlocks or spins.
#[track_caller]
pub(crate) fn check(model: impl Fn() + Send + Sync + 'static) {
    check_outcomes([()], model);
}

/// Like [`check`], and the model must return each of `expected` in some execution, and nothing else
/// in any. That shows that its race is really run both ways.
#[track_caller]
pub(crate) fn check_outcomes<T: Clone + Debug + Ord + Send + Sync + 'static>(
    expected: impl IntoIterator<Item = T>,
    model: impl Fn() -> T + Send + Sync + 'static,
) {
    let expected = BTreeSet::from_iter(expected);
    let unseen = Arc::new(Mutex::new(expected.clone()));
    search({
        let unseen = unseen.clone();
        move || {
            let outcome = model();
            assert!(expected.contains(&outcome), "{outcome:?} is not among {expected:?}");
            unseen.lock().unwrap().remove(&outcome);
        }
    });
    let unseen = unseen.lock().unwrap();
    assert!(unseen.is_empty(), "no execution gave {unseen:?}");
}

/// The first panic in any execution of `model`. It runs the calling test again in a child process,
/// so a test can call this only once.
pub(crate) fn counterexample(model: impl Fn() + Send + Sync + 'static) -> Option<String> {
    const IS_CHILD: &str = "NIOXIDE_MODEL_MAY_FAIL";
    if env::var_os(IS_CHILD).is_some() {
        search(model);
        process::exit(0);
    }
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--exact", thread::current().name().unwrap()]).env(IS_CHILD, "1");
    let output = String::from_utf8(child.output().unwrap().stdout).unwrap();
    output.split_once(FOUND).map(|(_, found)| found.to_owned())
}

thread_local! {
    static IS_SEARCHING: Cell<bool> = const { Cell::new(false) };
}

fn search(model: impl Fn() + Send + Sync + 'static) {
    static HOOK: Once = Once::new();
    HOOK.call_once(report_and_exit_on_panic);
    IS_SEARCHING.set(true);

    let model = Arc::new(model);
    let mut loom = loom::model::Builder::new();
    loom.max_branches = loom.max_branches.max(MAX_STEPS);
    let _log = loom.log.then(log_steps);
    for bound in loom.preemption_bound.map_or(PREEMPTIONS, |bound| bound..=bound) {
        let executions = Arc::new(AtomicUsize::new(0));
        let (model, count) = (model.clone(), executions.clone());
        loom.preemption_bound = Some(bound);
        loom.check(move || {
            count.fetch_add(1, Relaxed);
            model();
        });
        println!("{executions:?} executions with up to {bound} preemptions");
        if executions.load(Relaxed) >= CHEAP {
            break;
        }
    }
    IS_SEARCHING.set(false);
}

fn report_and_exit_on_panic() {
    let usual_hook = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !IS_SEARCHING.get() {
            return usual_hook(panic);
        }
        // Not `println!`, which the test harness captures and would never show.
        let test = thread::current();
        _ = writeln!(io::stdout(), "\n{}: {FOUND}{panic}", test.name().unwrap_or_default());
        process::exit(101);
    }));
}

fn log_steps() -> tracing::subscriber::DefaultGuard {
    let log = tracing_subscriber::fmt().with_env_filter(EnvFilter::from_env("LOOM_LOG"));
    tracing::subscriber::set_default(log.with_writer(io::stderr).without_time().finish())
}
