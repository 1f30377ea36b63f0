//! Limits, waiters, failed connects, and the pool's end.

use std::time::Duration;

use nioxide_bootstrap::prelude::*;
use nioxide_client::{Pool, PoolKey};
use nioxide_sim::Simulation;
use nioxide_test_support::assert_names;

use super::{Lines, MILLI, SECOND, World, lines, simulate};

/// The pool can lend its whole `limit` at once, and no more.
fn assert_full_limit(world: &World, limit: usize) -> Result<()> {
    let leases = (0..limit).map(|_| world.acquire()).collect::<Result<Vec<_>>>()?;
    let _one_more = world.pool.acquire(&world.key);
    assert_eq!(world.open_connections()?, leases.len() as u64);
    let metrics = world.pool.metrics();
    assert_eq!((metrics.waiting, metrics.connecting), (1, 0));
    Ok(())
}

#[test]
fn giving_up_at_any_moment_of_a_connect_loses_no_connection() {
    for micros in (0..5000).step_by(125) {
        simulate(
            |pool| pool.max_connections(1),
            |world| {
                let acquire = world.pool.acquire(&world.key);
                world.sim.run_for(Duration::from_micros(micros))?;
                drop(acquire);
                assert_eq!(world.call("id")?, "0");
                assert_full_limit(world, 1)
            },
        );
    }
}

#[test]
fn the_full_limit_is_there_after_a_storm() {
    simulate(
        |pool| pool.max_connections(4).max_waiters(100).acquire_timeout(200 * MILLI),
        |world| {
            world.server.pause();
            let storm: Vec<_> = (0..1000).map(|_| world.pool.acquire(&world.key)).collect();
            let outcomes: Vec<_> = storm.into_iter().map(|it| it.wait()).collect();
            let count = |kind| {
                outcomes.iter().filter(|it| it.as_ref().err().map(Error::kind) == kind).count()
            };
            let kinds = [None, Some(ErrorKind::TimedOut), Some(ErrorKind::LimitExceeded)];
            assert_eq!(kinds.map(count), [4, 100, 896]);
            let metrics = world.pool.metrics();
            assert_eq!((metrics.timed_out, metrics.refused), (100, 896));
            drop(outcomes);
            world.server.resume();
            assert_full_limit(world, 4)
        },
    );
}

#[test]
fn each_waiter_has_its_own_timeout_from_its_call_on() {
    simulate(
        |pool| pool.max_connections(1).acquire_timeout(200 * MILLI),
        |world| {
            let start = world.sim.elapsed();
            let mut callers: Vec<_> = (0..6).map(|_| world.pool.acquire(&world.key)).collect();
            let first = callers.remove(0).wait()?;
            world.sim.run_for(100 * MILLI)?;
            let late = world.pool.acquire(&world.key);
            first.release();
            let mut second = callers.remove(0).wait()?;
            for caller in callers {
                let error = caller.wait().unwrap_err();
                assert_names(&error, ErrorKind::TimedOut, &["acquire_timeout"]);
                assert_eq!((world.sim.elapsed() - start).as_millis(), 200);
            }
            assert_eq!(world.ask(&mut second, "id")?, "0");
            second.release();
            let mut late = late.wait()?;
            world.sim.run_for(10 * SECOND)?;
            assert_eq!(world.ask(&mut late, "id")?, "0");
            assert_eq!(world.pool.metrics().timed_out, 4);
            Ok(())
        },
    );
}

#[test]
fn a_surplus_of_idle_connections_is_closed() {
    simulate(
        |pool| pool.max_idle(1),
        |world| {
            for lease in [world.acquire()?, world.acquire()?, world.acquire()?] {
                lease.release();
            }
            assert_eq!(world.open_connections()?, 1);
            Ok(())
        },
    );
}

#[test]
fn each_caller_hears_why_its_connect_has_failed() {
    simulate(
        |pool| pool.max_connections(2).connect_timeout(SECOND),
        |world| {
            let closed_port = PoolKey::new("server:1")?;
            for caller in [(); 5].map(|()| world.pool.acquire(&closed_port)) {
                assert_names(&caller.wait().unwrap_err(), ErrorKind::Io, &["refused"]);
            }
            world.server.crash();
            assert_names(&world.acquire().unwrap_err(), ErrorKind::TimedOut, &["connect_timeout"]);
            assert_eq!(world.pool.metrics().failed_connects, 6);
            world.server.restart();
            assert_full_limit(world, 2)
        },
    );
}

#[test]
fn a_new_connection_that_is_of_no_use_fails_its_caller() {
    simulate(
        |pool| pool,
        |world| {
            let pool = Pool::builder(&world.loops, async |dialer| {
                let stream = dialer.messages(|pipeline| pipeline).await?;
                stream.send("close\n").await?;
                sleep(SECOND).await?;
                Ok(stream)
            });
            let pool = pool.build()?;
            assert_names(
                &pool.acquire(&world.key).wait().unwrap_err(),
                ErrorKind::Closed,
                &["no use"],
            );
            assert_eq!(pool.metrics().failed_connects, 1);
            Ok(())
        },
    );
}

#[test]
fn a_panic_in_a_connect_fails_its_caller_and_keeps_no_place() {
    let run = Simulation::new().tolerate_panics().run(0, |sim| {
        let loops = sim.host("client")?.group(1)?;
        let pool = Pool::<Lines>::builder(&loops, async |_| panic!("on purpose"));
        let (pool, key) = (pool.max_connections(1).build()?, PoolKey::new("client:1")?);
        for _ in 0..2 {
            assert_eq!(pool.acquire(&key).wait().unwrap_err().kind(), ErrorKind::Panicked);
        }
        Ok(())
    });
    run.unwrap();
}

#[test]
fn a_bad_setting_is_an_error() {
    let group = NioEventLoopGroup::new(1).unwrap();
    let pool = || Pool::<Lines>::builder(&group, async |it| it.messages(|it| it).await);
    let error = pool().max_connections(0).build().unwrap_err();
    assert_names(&error, ErrorKind::InvalidInput, &["max_connections"]);
    let error = pool().idle_timeout(Duration::ZERO).build().unwrap_err();
    assert_names(&error, ErrorKind::InvalidInput, &["idle_timeout"]);
    assert_eq!(pool().build().unwrap().local().unwrap_err().kind(), ErrorKind::IncompatibleLoop);
}

#[test]
fn the_longest_durations_mean_never() {
    let never = Duration::MAX;
    simulate(
        |pool| {
            pool.acquire_timeout(never)
                .connect_timeout(never)
                .idle_timeout(never)
                .max_lifetime(never)
        },
        |world| {
            assert_eq!([world.call("id")?, world.call("id")?], ["0", "0"]);
            assert_eq!(world.pool.drain(never).wait()?.finished, 1);
            Ok(())
        },
    );
}

#[test]
fn a_drain_serves_those_who_wait_and_cuts_what_outlasts_it() {
    simulate(
        |pool| pool.max_connections(2),
        |world| {
            let (brief, endless) = (world.acquire()?, world.acquire()?);
            let waiter = world.pool.acquire(&world.key);
            world.sim.run_for(MILLI)?;
            let drained = world.pool.drain(5 * SECOND);
            assert_names(&world.acquire().unwrap_err(), ErrorKind::Closed, &["drained"]);
            brief.release();
            let mut served = waiter.wait()?;
            assert_eq!(world.ask(&mut served, "id")?, "0");
            served.release();
            assert_eq!(world.open_connections()?, 1);
            let report = drained.wait()?;
            assert_eq!((report.finished, report.cut), (1, 1));
            assert!(!endless.channel().is_open());
            Ok(())
        },
    );
}

#[test]
fn dropping_the_pool_closes_each_connection_once_it_is_idle() {
    simulate(
        |pool| pool,
        |world| {
            let pool = lines(&world.loops).build()?;
            let acquire = || pool.acquire(&world.key).wait();
            let (idle, mut busy) = (acquire()?, acquire()?);
            let closed = [idle.channel().closed(), busy.channel().closed()];
            let start = world.sim.elapsed();
            idle.release();
            drop(pool);
            closed[0].clone().wait()?;
            assert_eq!(world.ask(&mut busy, "id")?, "1");
            busy.release();
            closed[1].clone().wait()?;
            assert!(world.sim.elapsed() - start < SECOND);
            Ok(())
        },
    );
}

#[test]
fn the_end_of_the_loops_fails_those_who_wait() {
    simulate(
        |pool| pool.max_connections(1),
        |world| {
            world.server.crash();
            let waiters = [(); 3].map(|()| world.pool.acquire(&world.key));
            world.sim.run_for(MILLI)?;
            world.loops.shutdown().wait()?;
            for waiter in waiters {
                assert_eq!(waiter.wait().unwrap_err().kind(), ErrorKind::Shutdown);
            }
            assert_eq!(world.acquire().unwrap_err().kind(), ErrorKind::Shutdown);
            Ok(())
        },
    );
}
