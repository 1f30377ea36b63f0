//! Tasks of many sizes and alignments in one queue, where they lie end to end.

use std::fmt::Debug;
use std::sync::Arc;

use nioxide_executor_core::*;

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(align(64))]
struct Aligned(u8);

/// Queues numbered tasks, each of which checks what it has captured.
#[derive(Clone)]
struct Submitter {
    executor: SingleThreadEventExecutor,
    ran: Log<usize>,
    alive: Arc<()>,
}

const SHAPES: usize = 10;

impl Submitter {
    fn submit<P: Copy + Debug + PartialEq + Send + 'static>(&self, number: usize, of: fn(u8) -> P) {
        let (payload, ran, alive) = (of(number as u8), self.ran.clone(), self.alive.clone());
        let task = move || {
            let _alive = alive;
            assert_eq!(payload, of(number as u8));
            ran.push(number);
            if number.is_multiple_of(7) {
                std::panic::resume_unwind(Box::new(()));
            }
        };
        self.executor.execute(task).unwrap();
    }

    fn submit_every_shape(&self, round: usize) {
        let first = round * SHAPES;
        self.submit(first, |_| ());
        self.submit(first + 1, |byte| byte);
        self.submit(first + 2, |byte| [byte; 9]);
        self.submit(first + 3, u128::from);
        // With the four words above, the largest that is stored in place, and the smallest in a box.
        self.submit(first + 4, |byte| [usize::from(byte); 28]);
        self.submit(first + 5, |byte| [usize::from(byte); 29]);
        self.submit(first + 6, Aligned);
        self.submit(first + 7, |_| [Aligned(0); 0]);
        self.submit(first + 8, |byte| [byte; 500]);
        self.executor.execute(|| ()).unwrap();
        self.submit(first + 9, |byte| [u16::from(byte); 3]);
    }
}

#[test]
fn tasks_of_every_shape_run_once_and_in_order_amid_panics_and_growing_buffers() {
    const ROUNDS: usize = 40;

    let executor = EmbeddedEventExecutor::new();
    let submitter =
        Submitter { executor: executor.handle().clone(), ran: Log::new(), alive: Arc::new(()) };
    let inner = submitter.clone();
    // From inside a task, and by turns through the inbox and the loop's own queue.
    let submit_the_rest = move || {
        for round in 1..ROUNDS {
            match round % 2 {
                0 => inner.submit_every_shape(round),
                _ => std::thread::scope(|it| _ = it.spawn(|| inner.submit_every_shape(round))),
            }
        }
    };
    executor.handle().execute(submit_the_rest).unwrap();
    submitter.submit_every_shape(0);

    executor.run_pending_tasks();
    assert_eq!(submitter.ran.take(), Vec::from_iter(0..ROUNDS * SHAPES));
    assert_eq!(Arc::strong_count(&submitter.alive), 1);
}
