//! Which connections are leased again, and which never.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use nioxide_bootstrap::prelude::*;
use nioxide_client::{LeaseProgress, Pool, PoolKey, Poolable};

use super::{MILLI, SECOND, ask, simulate};

#[test]
fn a_released_connection_is_used_again_and_only_for_its_key() {
    simulate(
        |pool| pool,
        |world| {
            assert_eq!([world.call("id")?, world.call("id")?], ["0", "0"]);
            let by_address = PoolKey::new((world.server.ipv4(), 7000))?;
            let mut other = world.pool.acquire(&by_address).wait()?;
            assert_eq!(world.ask(&mut other, "id")?, "1");
            let metrics = world.pool.metrics();
            assert_eq!((metrics.opened, metrics.reused, metrics.open, metrics.idle), (2, 1, 2, 1));
            Ok(())
        },
    );
}

#[test]
fn a_lease_that_is_dropped_is_closed_and_its_late_reply_reaches_nobody() {
    simulate(
        |pool| pool.max_connections(1),
        |world| {
            let lease = world.acquire()?;
            world.sim.block_on(lease.send("slow"))??;
            let channel = lease.channel().clone();
            drop(lease);
            assert_eq!(world.call("id")?, "1");
            let reason = channel.close_reason();
            assert!(
                matches!(reason, Some(CloseReason::Error(it)) if it.kind() == ErrorKind::Cancelled)
            );
            Ok(())
        },
    );
}

#[test]
fn an_eof_or_a_stray_byte_evicts_an_idle_connection() {
    for command in ["close later", "a byte later"] {
        simulate(
            |pool| pool,
            |world| {
                world.call(command)?;
                assert_eq!(world.open_connections()?, 1);
                world.sim.run_for(SECOND)?;
                assert_eq!(world.open_connections()?, 0);
                assert_eq!(world.call("id")?, "1");
                Ok(())
            },
        );
    }
}

#[test]
fn input_that_is_left_over_at_the_release_closes_the_connection() {
    for command in ["two lines", "a line and a half"] {
        simulate(
            |pool| pool,
            |world| {
                assert_eq!(world.call(command)?, "one");
                assert_eq!(world.call("id")?, "1");
                Ok(())
            },
        );
    }
}

#[test]
fn a_request_that_gets_no_reply_by_design_keeps_its_connection() {
    simulate(
        |pool| pool,
        |world| {
            let lease = world.acquire()?;
            world.sim.block_on(lease.send("slow"))??;
            lease.release();
            assert!(world.acquire()?.is_reused());
            Ok(())
        },
    );
}

#[test]
fn a_failure_tells_whether_the_request_may_have_been_seen() {
    simulate(
        |pool| pool,
        |world| {
            let fail_with = |line| -> Result<_> {
                let mut lease = world.acquire()?;
                world.ask(&mut lease, line).unwrap_err();
                Ok(lease.progress())
            };
            let on_a_new_one = fail_with("close")?;
            assert_eq!(on_a_new_one, LeaseProgress::Unanswered { was_reused: false });
            assert!(!on_a_new_one.may_repeat(true));

            world.call("id")?;
            let as_the_server_closes = fail_with("close")?;
            assert_eq!(as_the_server_closes, LeaseProgress::Unanswered { was_reused: true });
            assert!(
                as_the_server_closes.may_repeat(true) && !as_the_server_closes.may_repeat(false)
            );

            world.call("id")?;
            assert_eq!(fail_with("close in a reply")?, LeaseProgress::Answered);

            world.call("id")?;
            let mut lease = world.acquire()?;
            world.server.reset_connections();
            world.sim.run_for(50 * MILLI)?;
            world.ask(&mut lease, "id").unwrap_err();
            assert_eq!(lease.progress(), LeaseProgress::Unsent);
            assert!(lease.progress().may_repeat(false));
            Ok(())
        },
    );
}

#[test]
fn the_idle_timeout_counts_from_the_last_release() {
    simulate(
        |pool| pool.idle_timeout(10 * SECOND),
        |world| {
            let lease = world.acquire()?;
            world.sim.run_for(25 * SECOND)?;
            lease.release();
            world.sim.run_for(9 * SECOND)?;
            assert_eq!(world.open_connections()?, 1);
            world.sim.run_for(SECOND)?;
            assert_eq!(world.open_connections()?, 0);
            Ok(())
        },
    );
}

#[test]
fn an_old_connection_finishes_its_lease_and_gets_no_other() {
    simulate(
        |pool| pool.max_lifetime(10 * SECOND),
        |world| {
            let mut lease = world.acquire()?;
            world.sim.run_for(11 * SECOND)?;
            assert_eq!(world.ask(&mut lease, "id")?, "0");
            lease.release();
            assert_eq!(world.call("id")?, "1");
            world.sim.run_for(10 * SECOND)?;
            assert_eq!(world.open_connections()?, 0);
            Ok(())
        },
    );
}

#[test]
fn a_health_check_finds_a_silent_peer_and_does_not_count_as_use() {
    let checks = Arc::new(AtomicUsize::new(0));
    simulate(
        |pool| {
            let checks = Arc::clone(&checks);
            pool.idle_timeout(10 * SECOND).health_check(3 * SECOND, async move |connection| {
                checks.fetch_add(1, Relaxed);
                ask(connection, "ping").await.map(drop)
            })
        },
        |world| {
            world.call("id")?;
            world.sim.run_for(10 * SECOND)?;
            assert_eq!((world.open_connections()?, checks.swap(0, Relaxed)), (0, 3));

            world.call("id")?;
            world.server.pause();
            world.sim.run_for(6 * SECOND)?;
            assert_eq!((world.open_connections()?, checks.swap(0, Relaxed)), (0, 1));
            assert_eq!(world.pool.metrics().failed_checks, 1);
            Ok(())
        },
    );
}

#[test]
fn a_detached_connection_lives_on_and_frees_its_place() {
    simulate(
        |pool| pool.max_connections(1).max_lifetime(SECOND),
        |world| {
            let mut own = world.acquire()?.detach();
            assert_eq!(world.call("id")?, "1");
            world.sim.run_for(2 * SECOND)?;
            world.pool.drain(SECOND).wait()?;
            assert_eq!(world.sim.block_on(ask(&mut own, "id"))??, "0");
            Ok(())
        },
    );
}

#[test]
fn a_shared_connection_serves_all_and_is_idle_only_without_leases() {
    struct Multiplexed(Writer<Bytes>);

    impl Poolable for Multiplexed {
        fn share(&self) -> Option<Self> {
            Some(Self(self.0.clone()))
        }
    }

    simulate(
        |pool| pool,
        |world| {
            let builder = || {
                Pool::builder(&world.loops, async |dialer| {
                    Ok(Multiplexed(dialer.writer(|it| it.on_read(|_, _| Ok(()))).await?))
                })
            };
            let pool = builder().max_connections(1).idle_timeout(5 * SECOND).build()?;
            let (first, second) = (pool.acquire(&world.key), pool.acquire(&world.key));
            let (first, second) = (first.wait()?, second.wait()?);
            assert_eq!(first.channel(), second.channel());
            drop(first);
            world.sim.run_for(20 * SECOND)?;
            second.0.write_and_flush("a byte later\n")?;
            second.release();
            world.sim.run_for(4 * SECOND)?;
            assert_eq!(pool.metrics().open, 1);
            world.sim.run_for(2 * SECOND)?;
            assert_eq!(pool.metrics().open, 0);

            let pool = builder().max_idle(0).build()?;
            pool.acquire(&world.key).wait()?.release();
            world.sim.run_for(SECOND)?;
            assert_eq!(pool.metrics().open, 0);
            Ok(())
        },
    );
}
