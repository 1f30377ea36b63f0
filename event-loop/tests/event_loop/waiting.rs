use std::io;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use nioxide_event_loop::{EventExecutor, EventLoop, NioEventLoopGroup, Select, Turn};

use crate::support::*;

on_each_backend! {
    a_timer_under_a_millisecond_is_neither_early_nor_a_spin,
    no_task_is_stranded_as_the_loop_falls_asleep,
    a_task_ends_the_wait_for_a_distant_timer,
}

#[test]
fn an_idle_loop_waits_without_a_timeout() {
    let (test, selectors) = TestLoop::observed();
    let client = test.echo_client();
    assert_echoes(&client, b"hello");
    finish(test.event_loop.schedule(Duration::from_micros(1500), || ())).unwrap();
    eventually(|| selectors.is_asleep() && selectors.record().selects.last() == Some(&None));

    // A tick or a spin would show within this time. The one allowed is a straggling event.
    let selects = selectors.record().selects.len();
    std::thread::sleep(Duration::from_millis(100));
    assert!(selectors.record().selects.len() <= selects + 1);
}

#[test]
fn a_wake_before_the_wait_is_remembered() {
    let (test, selectors) = TestLoop::observed();
    let (sender, ran) = mpsc::channel();
    let event_loop = test.event_loop.clone();
    let submit = move || event_loop.execute(move || sender.send(()).unwrap()).unwrap();
    let submit_elsewhere = move || std::thread::spawn(submit).join().unwrap();
    // The first fault lets the signal that started the loop be used up.
    let faults = [Fault::ReturnEarly, Fault::Before(Box::new(submit_elsewhere))];
    selectors.record().faults.extend(faults);
    test.run(|_| ());
    receive(&ran);
}

fn no_task_is_stranded_as_the_loop_falls_asleep(on: Backend) {
    let test = TestLoop::on(on);
    for round in 0..20_000 {
        assert_eq!(test.run(move |_| round), round);
    }
}

fn a_task_ends_the_wait_for_a_distant_timer(on: Backend) {
    let test = TestLoop::on(on);
    let century = Duration::from_secs(100 * 365 * 24 * 60 * 60);
    let timers = [century, Duration::MAX].map(|delay| test.event_loop.schedule(delay, || ()));
    for delay in [1, 900, 2500].map(Duration::from_micros) {
        let start = Instant::now();
        assert!(finish(test.event_loop.schedule(delay, move || start.elapsed())).unwrap() >= delay);
    }
    assert!(timers.iter().all(|timer| !timer.is_done()));
}

fn a_timer_under_a_millisecond_is_neither_early_nor_a_spin(on: Backend) {
    const ROUNDS: u64 = 100;

    let test = TestLoop::on(on);
    let delay = Duration::from_micros(900);
    for _ in 0..ROUNDS {
        let start = Instant::now();
        assert!(finish(test.event_loop.schedule(delay, move || start.elapsed())).unwrap() >= delay);
    }
    let wake_ups = test.event_loop.metrics().wake_ups;
    assert!(wake_ups <= 8 * ROUNDS, "{wake_ups} wake-ups");
}

#[test]
fn a_wait_that_is_rounded_down_is_no_early_return() {
    let selectors = Selectors::default();
    let builder = NioEventLoopGroup::builder().selector_provider(selectors.clone());
    let test = TestLoop::with(builder.rebuild_threshold(3));
    let (sender, ticks) = mpsc::channel();
    let period = Duration::from_micros(1700);
    test.event_loop.schedule_with_fixed_delay(period, period, move || _ = sender.send(()));
    (0..30).for_each(|_| receive(&ticks));
    assert_eq!(selectors.record().opened, 1);
}

#[test]
fn a_distant_timer_is_waited_for_in_capped_steps() {
    let (test, selectors) = TestLoop::observed();
    let century = Duration::from_secs(100 * 365 * 24 * 60 * 60);
    let timers = [century, Duration::MAX].map(|delay| test.event_loop.schedule(delay, || ()));
    finish(test.event_loop.schedule(Duration::from_millis(2), || ())).unwrap();
    eventually(|| selectors.record().selects.last().is_some_and(|last| *last > Some(FOREVER)));
    assert!(selectors.record().selects.iter().all(|timeout| *timeout <= Some(24 * FOREVER)));
    assert!(timers.iter().all(|timer| !timer.is_done()));
}

#[test]
fn interruptions_are_empty_turns() {
    let (test, selectors) = TestLoop::observed();
    let interruptions = (0..1000).map(|_| Fault::Fail(io::ErrorKind::Interrupted));
    selectors.record().faults.extend(interruptions);
    let client = test.echo_client();
    eventually(|| selectors.is_asleep());
    assert_echoes(&client, b"unharmed");
    assert_eq!(selectors.record().opened, 1);
}

#[cfg(unix)]
#[test]
fn signals_neither_hasten_a_timer_nor_put_it_off() {
    extern "C" fn ignore(_: libc::c_int) {}

    in_own_process(|| {
        // SAFETY: the handler does nothing, and the process is this test's own.
        unsafe { libc::signal(libc::SIGUSR1, ignore as *const () as libc::sighandler_t) };
        let (test, selectors) = TestLoop::observed();
        // SAFETY: it has no preconditions.
        let thread = test.run(|_| unsafe { libc::pthread_self() } as usize);

        let (start, delay) = (Instant::now(), Duration::from_millis(100));
        let timer = test.event_loop.schedule(delay, move || start.elapsed());
        eventually(|| {
            // SAFETY: the loop's thread lives until `test` is dropped.
            unsafe { libc::pthread_kill(thread as libc::pthread_t, libc::SIGUSR1) };
            timer.is_done()
        });
        assert!(finish(timer).unwrap() >= delay);
        assert_eq!(selectors.record().opened, 1);
    });
}

fn observed_with(
    strategy: impl FnMut(&mut Turn) -> Select + Clone + Send + Sync + 'static,
) -> (TestLoop, Selectors) {
    let selectors = Selectors::default();
    let builder = NioEventLoopGroup::builder().selector_provider(selectors.clone());
    (TestLoop::with(builder.select_strategy(strategy)), selectors)
}

#[test]
fn a_busy_waiting_loop_never_blocks_and_is_not_taken_for_broken() {
    let (test, selectors) = observed_with(|_| Select::BusyWait);
    assert_echoes(&test.echo_client(), b"spun");
    eventually(|| selectors.record().selects.len() > 2000);
    let record = selectors.record();
    assert!(record.selects.iter().all(|timeout| *timeout == Some(Duration::ZERO)));
    assert_eq!(record.opened, 1);
}

#[test]
fn a_strategy_can_poll_for_itself_and_skip_turns() {
    let (test, _) = observed_with(|turn| {
        if turn.select_now() > 0 || turn.has_tasks() { Select::Ready } else { Select::Continue }
    });
    assert_echoes(&test.echo_client(), b"polled");
    finish(test.shut_down(FOREVER)).unwrap();
}

#[test]
fn what_a_strategy_found_is_served_even_if_it_then_chooses_to_block() {
    let (test, _) = observed_with(|turn| {
        turn.select_now();
        Select::Select
    });
    let client = test.echo_client();
    for _ in 0..1000 {
        assert_echoes(&client, b"kept");
        test.run(|_| ());
    }
}

#[test]
fn each_loop_has_a_strategy_of_its_own() {
    let (sender, first_turns) = mpsc::channel();
    let mut sender = Some(sender);
    let strategy = move |_: &mut Turn| {
        sender.take().inspect(|sender| sender.send(()).unwrap());
        Select::Select
    };
    let group = NioEventLoopGroup::builder().threads(2).select_strategy(strategy).build().unwrap();
    for event_loop in &group {
        finish(event_loop.submit(|| ())).unwrap();
        receive(&first_turns);
    }
}
