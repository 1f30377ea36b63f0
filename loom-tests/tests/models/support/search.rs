//! Runs a model under loom, and reports the first panic in it.
//!
//! A panic must not unwind here. The loop under test catches panics, loom's report of a deadlock
//! included, and a destructor that takes a lock after a deadlock aborts the process. So the search
//! has a thread of its own, where a panic hook hands the message over and never returns.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Once, mpsc};
use std::{panic, thread};

use tracing_subscriber::EnvFilter;

/// Bounds on how often one execution may switch away from a thread that could go on.
/// `LOOM_MAX_PREEMPTIONS` replaces them with its one bound.
const PREEMPTIONS: RangeInclusive<usize> = 2..=5;

/// A model goes on to the next bound while it takes fewer executions than this.
const CHEAP: usize = 600;

/// An execution with more steps than this is taken for a spin.
const MAX_STEPS: usize = 5_000;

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
    let found = counterexample({
        let unseen = unseen.clone();
        move || {
            let outcome = model();
            assert!(expected.contains(&outcome), "{outcome:?} is not among {expected:?}");
            unseen.lock().unwrap().remove(&outcome);
        }
    });
    if let Some(found) = found {
        panic!("loom found a counterexample: {found}");
    }
    let unseen = unseen.lock().unwrap();
    assert!(unseen.is_empty(), "no execution gave {unseen:?}");
}

thread_local! {
    static REPORT: RefCell<Option<mpsc::Sender<String>>> = const { RefCell::new(None) };
}

/// The first panic in any execution of `model`.
pub(crate) fn counterexample(model: impl Fn() + Send + Sync + 'static) -> Option<String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(report_and_halt_on_panic);

    let (report, reported) = mpsc::channel();
    thread::spawn(move || {
        REPORT.set(Some(report));
        search(model);
        REPORT.take();
    });
    reported.recv().ok()
}

fn search(model: impl Fn() + Send + Sync + 'static) {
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
            return;
        }
    }
}

fn report_and_halt_on_panic() {
    let usual_hook = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        let Some(report) = REPORT.take() else { return usual_hook(panic) };
        _ = report.send(panic.to_string());
        loop {
            thread::park();
        }
    }));
}

fn log_steps() -> tracing::subscriber::DefaultGuard {
    let log = tracing_subscriber::fmt().with_env_filter(EnvFilter::from_env("LOOM_LOG"));
    tracing::subscriber::set_default(log.with_test_writer().without_time().finish())
}
