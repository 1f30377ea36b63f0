//! A group of executors with tasks, timers, promises and futures, and no I/O.
//!
//! ```text
//! cargo run --example timers_and_promises
//! ```

use std::time::Duration;

use nioxide_executor_core::{
    DefaultEventExecutor, DefaultEventExecutorGroup, EventExecutor, EventExecutorGroup,
    PromiseCombiner, Result, interval, sleep, timeout,
};

const TICK: Duration = Duration::from_millis(10);
const HOUR: Duration = Duration::from_secs(3600);

fn main() -> Result<()> {
    let group = DefaultEventExecutorGroup::new(2)?;

    spread_tasks(&group)?;
    count_down(group.next())?;
    group.spawn(wait_without_blocking()).wait()??;

    let reminder = group.schedule(HOUR, || println!("an hour has passed"));
    group.shutdown_gracefully().wait()?;
    println!("shut down; the pending reminder was cancelled: {}", reminder.is_cancelled());
    if let Err(rejected) = group.execute(|| println!("so this thread runs it instead")) {
        println!("a late task comes back: {rejected}");
        rejected.into_inner()();
    }
    Ok(())
}

/// The executors take the tasks in turn, and a combiner tells when all are done.
fn spread_tasks(group: &DefaultEventExecutorGroup) -> Result<()> {
    let squares: Vec<_> = (1..=4).map(|n| group.submit(move || n * n)).collect();
    let mut all = PromiseCombiner::new();
    squares.iter().for_each(|square| all.add(square.clone()));
    all.finish().wait()?;

    let squares: Result<Vec<u32>> = squares.into_iter().map(|square| square.wait()).collect();
    println!("squares: {:?}", squares?);
    Ok(())
}

/// A periodic timer completes a promise, whose listener stops the timer.
fn count_down(executor: &DefaultEventExecutor) -> Result<()> {
    let (launch, launched) = executor.new_promise();
    let mut remaining = (1..=3).rev();
    let timer =
        executor.schedule_at_fixed_rate(Duration::ZERO, TICK, move || match remaining.next() {
            Some(count) => println!("{count}..."),
            None => _ = launch.try_complete(Ok("lift-off")),
        });
    launched.add_listener(move |_| _ = timer.cancel());
    println!("{}", launched.wait()?);
    Ok(())
}

async fn wait_without_blocking() -> Result<()> {
    let mut ticks = interval(TICK)?;
    for orbit in 1..=2 {
        ticks.tick().await?;
        println!("orbit {orbit}");
    }
    if let Err(error) = timeout(TICK, sleep(HOUR)).await {
        println!("a long nap: {error}");
    }
    Ok(())
}
