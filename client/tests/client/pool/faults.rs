//! Many callers, while the seed draws faults.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use nioxide_bootstrap::prelude::*;
use nioxide_client::{LeaseProgress, Pool, PoolKey};
use nioxide_handlers::LineCodec;
use nioxide_sim::{Fault, Faults, Sim, Simulation};

use super::{Lines, MILLI, SECOND, ask, lines};

const LIMIT: usize = 3;

/// Returns the requests that the pool has called unsent, and the number of replies.
async fn call_again_and_again(
    pool: Pool<Lines>,
    key: PoolKey,
    name: usize,
    patience: Duration,
) -> Result<(Vec<String>, usize)> {
    let (mut unsent, mut replies) = (Vec::new(), 0);
    for number in 0..60 {
        sleep(300 * MILLI).await?;
        let request = format!("{name}.{number}");
        let Ok(Ok(mut lease)) = timeout(patience, pool.acquire(&key)).await else { continue };
        if number % 7 == 0 {
            sleep(SECOND).await?;
        }
        match timeout(patience, ask(&mut lease, &request)).await {
            Ok(Ok(reply)) => {
                assert_eq!(reply, request, "a reply has gone to the wrong caller");
                replies += 1;
                lease.release();
            }
            _ if lease.progress() == LeaseProgress::Unsent => unsent.push(request),
            _ => {}
        }
    }
    Ok((unsent, replies))
}

fn run(sim: &Sim) -> Result<()> {
    let (server, client) = (sim.host("server")?, sim.host("client")?);
    let seen = Arc::new(Mutex::new(Vec::new()));
    let journal = Arc::clone(&seen);
    server.boot(move |host| {
        let (group, journal) = (host.group(1)?, Arc::clone(&journal));
        let server = ServerBootstrap::with_group(&group).child_handler(move |pipeline| {
            let journal = Arc::clone(&journal);
            pipeline.codec(LineCodec::new()).on_read(move |ctx, line| {
                journal.lock().unwrap().push(line.clone());
                ctx.write_and_flush(line)
            })
        });
        server.bind("0.0.0.0:7000").wait()?;
        Ok(group)
    })?;
    let (loops, key) = (client.group(2)?, PoolKey::new("server:7000")?);
    let pool = lines(&loops).max_connections(LIMIT).max_waiters(2).max_lifetime(7 * SECOND);
    let pool = pool.health_check(SECOND, async |it| ask(it, "ping").await.map(drop)).build()?;
    let kinds = [Fault::Partition, Fault::Reset, Fault::HalfOpen, Fault::Crash, Fault::Pause];
    let faults = Faults::of(kinds).every(2 * SECOND).lasting(SECOND).during(15 * SECOND);
    sim.inject(&faults, [&server])?;

    let start = |name| {
        let patience =
            Duration::from_micros(sim.random(2_000..if name < 6 { 6_000 } else { 900_000 }));
        loops.spawn(call_again_and_again(pool.clone(), key.clone(), name, patience))
    };
    let mut replies = 0;
    for caller in Vec::from_iter((0..12).map(start)) {
        let (unsent, count) = caller.wait()??;
        replies += count;
        let seen = seen.lock().unwrap();
        assert!(!unsent.iter().any(|it| seen.contains(&it.clone().into())), "{unsent:?}");
    }
    assert!(replies > 0);

    sim.run_for(30 * SECOND)?;
    assert_eq!((pool.metrics().open, pool.metrics().waiting, pool.metrics().connecting), (0, 0, 0));
    let leases = [(); LIMIT].map(|()| pool.acquire(&key)).map(|it| it.wait());
    for lease in leases.into_iter().collect::<Result<Vec<_>>>()? {
        lease.release();
    }
    assert_eq!(pool.drain(SECOND).wait()?.finished, LIMIT);
    Ok(())
}

#[test]
fn no_reply_is_crossed_and_no_place_is_lost() {
    Simulation::new().search(0..12, run).unwrap();
    Simulation::new().check_determinism(0, run).unwrap();
}
