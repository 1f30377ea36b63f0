//! Many callers, while the seed draws faults.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use nioxide_bootstrap::prelude::*;
use nioxide_client::{LeaseProgress, Pool, PoolKey};
use nioxide_handlers::LineCodec;
use nioxide_sim::{Fault, Faults, Sim, Simulation};

use super::loopback::start_gateway;
use super::{Lines, MILLI, SECOND, ask, lines, start_server};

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

/// Returns how many calls got their reply, and how many heard of their upstream's end.
async fn call_through_gateway(
    client: Bootstrap,
    name: usize,
    patience: Duration,
) -> Result<[usize; 2]> {
    let (mut counts, mut open) = ([0; 2], None);
    for number in 0..60 {
        sleep(200 * MILLI).await?;
        let mut connection = match open.take() {
            Some(connection) => connection,
            None => client.connect_messages("gateway:80", |it| it.codec(LineCodec::new())).await?,
        };
        let request =
            if number % 9 == name { "slow".to_owned() } else { format!("{name}.{number}") };
        // A client that gives up leaves, and its late reply is under way.
        let Ok(Ok(reply)) = timeout(patience, ask(&mut connection, &request)).await else {
            connection.channel().abort();
            continue;
        };
        let has_failed = reply.starts_with(b"Un") || reply == "Answered";
        assert!(has_failed || reply == request, "{request} has got {reply:?}");
        counts[usize::from(has_failed)] += 1;
        open = Some(connection);
    }
    Ok(counts)
}

#[test]
fn no_handler_gets_anothers_reply() {
    let mut totals = [0; 2];
    let test = |sim: &Sim| {
        let (server, gateways) = (sim.host("server")?, sim.host("gateway")?.group(2)?);
        server.boot(|host| {
            let group = host.group(1)?;
            start_server(&group, "0.0.0.0:7000").map(|_| group)
        })?;
        let key = PoolKey::new("server:7000")?;
        let (pool, _gateway) = start_gateway(&gateways, "[::]:80", key, &Arc::default())?;
        let faults = Faults::all().every(SECOND).lasting(SECOND / 2).during(12 * SECOND);
        sim.inject(&faults, [&server])?;

        let clients = sim.host("clients")?.group(1)?;
        let start = |name: usize| {
            let patience = if name < 3 { SECOND / 2 } else { 3 * SECOND };
            clients.spawn(call_through_gateway(Bootstrap::new(&clients), name, patience))
        };
        for caller in Vec::from_iter((0..6).map(start)) {
            let [replies, failures] = caller.wait()??;
            totals = [totals[0] + replies, totals[1] + failures];
        }
        sim.run_for(200 * SECOND)?;
        let metrics = pool.metrics();
        assert_eq!((metrics.open, metrics.waiting, metrics.connecting), (0, 0, 0));
        Ok(())
    };
    Simulation::new().search(0..8, test).unwrap();
    assert!(totals.iter().all(|&count| count > 0), "{totals:?}");
}
