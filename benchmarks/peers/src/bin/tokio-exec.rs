//! The executor micro-benchmarks on Tokio's `current_thread` runtimes.
//!
//! By default tasks go through `Handle::spawn` and a timer is a spawned, then aborted, task.
//! With `--channel`, the best a Tokio user can do: boxed closures over an mpsc channel, and a
//! timer is a bare `Sleep`, polled once and dropped.

use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Handle};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::time::sleep;

type Task = Box<dyn FnOnce() + Send>;

struct Tokio {
    handle: Handle,
    channel: Option<UnboundedSender<Task>>,
}

impl Tokio {
    fn start(use_channel: bool) -> &'static Self {
        let runtime = Builder::new_current_thread().enable_all().build().expect("a runtime");
        let (sender, mut receiver) = unbounded_channel::<Task>();
        runtime.spawn(async move {
            let mut batch = Vec::new();
            while receiver.recv_many(&mut batch, 256).await != 0 {
                batch.drain(..).for_each(|task| task());
            }
        });
        let handle = runtime.handle().clone();
        std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
        Box::leak(Box::new(Self { handle, channel: use_channel.then_some(sender) }))
    }
}

impl micro::Loop for Tokio {
    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        match &self.channel {
            Some(channel) => drop(channel.send(Box::new(task))),
            None => self.spawn(async { task() }),
        }
    }

    fn spawn(&self, future: impl Future<Output = ()> + Send + 'static) {
        self.handle.spawn(future);
    }

    async fn sleep_until(deadline: Instant) {
        tokio::time::sleep_until(deadline.into()).await;
    }

    async fn schedule_and_cancel(&self, delays: impl Iterator<Item = Duration> + Send) {
        if self.channel.is_some() {
            let register = |delay| {
                let mut sleep = Box::pin(tokio::task::unconstrained(sleep(delay)));
                _ = sleep.as_mut().poll(&mut Context::from_waker(Waker::noop()));
                sleep
            };
            drop(delays.map(register).collect::<Vec<_>>());
        } else {
            // The run queue is FIFO: once a later task has run, so have all before it.
            let settle = || tokio::spawn(async {});
            let tasks: Vec<_> = delays.map(sleep).map(tokio::spawn).collect();
            settle().await.expect("an empty task");
            tasks.into_iter().for_each(|task| task.abort());
            settle().await.expect("an empty task");
        }
    }
}

fn main() {
    let use_channel = peers::flag("--channel");
    micro::compare(Tokio::start(use_channel), Tokio::start(use_channel));
}
