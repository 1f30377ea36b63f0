//! How other threads end a loop's wait, on either back end.

mod open;
mod replaceable;

use nioxide_executor_core::DriverWaker;

pub(crate) use self::open::OpenWaker;
use self::replaceable::ReplaceableWaker;
pub(crate) use self::replaceable::Signal;

impl<S: Signal + Send> DriverWaker for ReplaceableWaker<S> {
    fn wake(&self) {
        ReplaceableWaker::wake(self);
    }
}
