//! The `Date` field.

use std::cell::RefCell;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// `httpdate` panics past the year 9999.
const LATEST: u64 = 253_402_300_799;
const LINE_LEN: usize = "date: Thu, 01 Jan 1970 00:00:00 GMT\r\n".len();

/// The line, and the second for which it holds.
struct Cached {
    line: [u8; LINE_LEN],
    from: SystemTime,
    until: SystemTime,
}

thread_local! {
    static CACHED: RefCell<Cached> =
        const { RefCell::new(Cached { line: [0; LINE_LEN], from: UNIX_EPOCH, until: UNIX_EPOCH }) };
}

/// Reads the clock.
pub(super) fn refresh() {
    let now = SystemTime::now();
    CACHED.with_borrow_mut(|cached| {
        if !(cached.from..cached.until).contains(&now) {
            cached.renew(now);
        }
    });
}

/// The field as of the thread's last [`refresh`].
#[inline(always)]
pub(super) fn line() -> [u8; LINE_LEN] {
    CACHED.with_borrow(|cached| cached.line)
}

impl Cached {
    #[cold]
    fn renew(&mut self, now: SystemTime) {
        use std::io::Write;

        let seconds = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().min(LATEST);
        self.from = UNIX_EPOCH + Duration::from_secs(seconds);
        self.until = self.from + Duration::from_secs(1);
        _ = write!(&mut self.line[..], "date: {}\r\n", httpdate::HttpDate::from(self.from));
    }
}
