//! A driver of one's own under the run loop, taken through the executor's five states.
//! Its events are letters that arrive on a channel.
//!
//! ```text
//! cargo run --example custom_driver
//! ```

use std::cell::RefCell;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use nioxide_executor_core::{
    DriverWaker, Error, EventExecutor, ExecutorBuilder, IoDriver, Promise, Result,
    SingleThreadEventExecutor, promise,
};

fn main() -> Result<()> {
    let (post, letterbox) = channel();
    let executor = ExecutorBuilder::new().build(Doorbell(post.clone()), |local| {
        Ok(PostRoom { letterbox, arrived: RefCell::default(), executor: local.handle().clone() })
    })?;
    report(&executor, "built, with no thread yet");

    let handle = executor.clone();
    executor.submit(move || report(&handle, "the first task has started the thread")).wait()?;

    for text in ["hello", "world"] {
        let (receipt, delivered) = promise();
        post.send(Some(Letter { text, receipt })).map_err(Error::other)?;
        delivered.wait()?;
    }

    executor.shutdown_gracefully_with(Duration::ZERO, Duration::from_secs(5)).wait()?;
    report(&executor, "the termination future has completed");
    Ok(())
}

fn report(executor: &SingleThreadEventExecutor, event: &str) {
    println!("{:<12}  {event}", format!("{:?}", executor.state()));
}

struct Letter {
    text: &'static str,
    receipt: Promise<()>,
}

/// The driver. It lives on the loop's thread, so a `RefCell` is all it needs.
struct PostRoom {
    /// `None` is the doorbell.
    letterbox: Receiver<Option<Letter>>,
    arrived: RefCell<Vec<Letter>>,
    executor: SingleThreadEventExecutor,
}

impl IoDriver for PostRoom {
    fn wait(&self, timeout: Option<Duration>) -> Result<()> {
        let first = self.letterbox.recv_timeout(timeout.unwrap_or(Duration::MAX));
        self.arrived.borrow_mut().extend(first.ok().flatten());
        Ok(())
    }

    fn process(&self) -> Result<usize> {
        // Taken out first, so that nothing is borrowed while a receipt's listeners run.
        let letters = self.arrived.take();
        for letter in &letters {
            report(&self.executor, &format!("the driver reads {:?}", letter.text));
            letter.receipt.try_complete(Ok(()));
        }
        Ok(letters.len())
    }

    fn wind_down(&self) -> bool {
        report(&self.executor, "the driver has nothing left to finish");
        true
    }

    fn close_all(&self) {
        report(&self.executor, "tasks are refused, and the driver closes");
    }
}

/// The driver's other half. The channel keeps a ring until the loop waits, as a waker must.
struct Doorbell(Sender<Option<Letter>>);

impl DriverWaker for Doorbell {
    fn wake(&self) {
        // An error means that the driver is gone, and there is nobody to wake.
        _ = self.0.send(None);
    }
}
