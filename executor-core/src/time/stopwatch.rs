//! Real time as one integer, for a loop's two readings around each sleep.

/// Subtracting [`Instant`](std::time::Instant)s takes several times the instructions of reading
/// the clock, so on Linux it does without them.
pub(crate) struct Stopwatch(
    #[cfg(target_os = "linux")] u64,
    #[cfg(not(target_os = "linux"))] std::time::Instant,
);

#[cfg(target_os = "linux")]
impl Stopwatch {
    pub(crate) fn start() -> Self {
        Self(monotonic_nanos())
    }

    #[inline]
    pub(crate) fn nanos(&self) -> u64 {
        monotonic_nanos().saturating_sub(self.0)
    }
}

/// Through libc, since rustix's own way to the vDSO crashes under valgrind.
#[cfg(target_os = "linux")]
#[inline]
#[allow(unsafe_code)]
fn monotonic_nanos() -> u64 {
    // SAFETY: a `timespec` is integers, and the call writes to nothing else.
    let now = unsafe {
        let mut now: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut now);
        now
    };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

#[cfg(not(target_os = "linux"))]
impl Stopwatch {
    pub(crate) fn start() -> Self {
        Self(std::time::Instant::now())
    }

    pub(crate) fn nanos(&self) -> u64 {
        self.0.elapsed().as_nanos() as u64
    }
}
