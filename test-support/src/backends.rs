//! Running one test on each back end.

use std::io::{self, Write};
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, thread};

use nioxide_event_loop::{Backend, Error, EventExecutorGroup, IoEventLoopGroup};

/// Set to 1, this makes a test fail that would be skipped for want of io_uring.
const REQUIRE_IO_URING: &str = "NIOXIDE_REQUIRE_IO_URING";

/// Makes the tests `nio::NAME` and `uring::NAME` of each function `NAME(Backend)` in this module.
#[macro_export]
macro_rules! on_each_backend {
    ($($(#[$attribute:meta])* $test:ident),+ $(,)?) => {
        $crate::on_backend!(nio, Nio: $($(#[$attribute])* $test),+);
        $crate::on_backend!(uring, Uring: $($(#[$attribute])* $test),+);
    };
}

/// One half of [`on_each_backend`].
#[macro_export]
macro_rules! on_backend {
    ($module:ident, $backend:ident: $($(#[$attribute:meta])* $test:ident),+ $(,)?) => {
        mod $module {
            $(
                #[test]
                $(#[$attribute])*
                fn $test() {
                    $crate::run_on($crate::Backend::$backend, super::$test);
                }
            )+
        }
    };
}

/// Runs `test`, or says that it is skipped because `backend` does not work here.
pub fn run_on(backend: Backend, test: impl FnOnce(Backend)) {
    if is_usable(backend) {
        test(backend);
    }
}

/// The back ends that work here, for a test that loops over them. It says so if one is skipped.
pub fn backends() -> impl Iterator<Item = Backend> {
    [Backend::Nio, Backend::Uring].into_iter().filter(|&backend| is_usable(backend))
}

fn is_usable(backend: Backend) -> bool {
    static REFUSAL: LazyLock<Option<Error>> = LazyLock::new(|| {
        // Waited for, so that a test which counts threads or descriptors does not see this group.
        IoEventLoopGroup::new(Backend::Uring, 1).and_then(stop_at_once).err()
    });

    if backend != Backend::Uring {
        return true;
    }
    let Some(refusal) = &*REFUSAL else { return true };
    let is_required = env::var_os(REQUIRE_IO_URING).is_some_and(|value| value == "1");
    assert!(!is_required, "{REQUIRE_IO_URING} is set: {refusal}");
    let test = thread::current().name().unwrap_or_default().to_owned();
    // The test harness hides what a passing test gives to `eprintln!`, but not this.
    _ = io::stderr().write_all(format!("SKIPPED on io_uring: {test}: {refusal}\n").as_bytes());
    false
}

fn stop_at_once(group: IoEventLoopGroup) -> Result<(), Error> {
    group.shutdown_gracefully_with(Duration::ZERO, Duration::ZERO).wait()
}
