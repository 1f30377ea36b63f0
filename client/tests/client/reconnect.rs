//! The reconnecting client and its multiplexer.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nioxide_bootstrap::prelude::*;
use nioxide_client::{Call, Multiplexer, ReconnectingClient, ReconnectingClientBuilder, SendError};
use nioxide_handlers::{LineCodec, ReadTimeoutHandler, Utf8};
use nioxide_sim::{Faults, Host, Sim, Simulation};
use nioxide_test_support::PATIENCE;

const SECOND: Duration = Duration::from_secs(1);

nioxide_test_support::on_each_backend!(logs_in_again_before_the_queued_messages_of_another_thread);

fn logs_in_again_before_the_queued_messages_of_another_thread(backend: Backend) {
    let group = IoEventLoopGroup::new(backend, 2).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (heard, hearing) = std::sync::mpsc::channel();
    let client =
        ReconnectingClient::builder(Bootstrap::new(&group), listener.local_addr().unwrap(), lines)
            .backoff(SECOND / 1000, SECOND / 100)
            .on_connect(log_in)
            .on_message(async move |_, line| heard.send(line).map_err(Error::other))
            .start()
            .unwrap();

    for round in 0..3 {
        let deliveries: Vec<_> = (0..600).map(|n| client.write(format!("{round}.{n}"))).collect();
        let (mut peer, _) = listener.accept().unwrap();
        peer.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut input = BufReader::new(peer.try_clone().unwrap()).lines().map(Result::unwrap);
        assert_eq!(input.next().unwrap(), "LOGIN");
        assert_eq!(client.queued(), 600);
        peer.write_all(b"WELCOME\nnews\n").unwrap();
        (0..600).for_each(|n| assert_eq!(input.next().unwrap(), format!("{round}.{n}")));
        assert_eq!(hearing.recv_timeout(PATIENCE).unwrap(), "news");

        let channel = client.connected().wait_timeout(PATIENCE).unwrap();
        deliveries.into_iter().for_each(|it| assert_eq!(it.wait().unwrap(), channel));
        drop((peer, input));
        channel.closed().wait_timeout(PATIENCE).unwrap();
    }
    client.close().wait_timeout(PATIENCE).unwrap();
}

#[test]
fn under_faults_nothing_is_repeated_reordered_or_lost_in_silence() {
    let mut counts = [0; 3];
    let test = |sim: &Sim| {
        let site = Site::new(sim)?;
        site.boot()?;
        let guarded =
            |pipeline: Pipeline| lines(pipeline.inbound(ReadTimeoutHandler::new(4 * SECOND)));
        let client = ReconnectingClient::builder(site.bootstrap(), "server:7000", guarded)
            .on_connect(log_in)
            .on_message(async |_, _| Ok(()))
            .max_queued(20)
            .queue_timeout(3 * SECOND)
            .start()?;
        sim.inject(&Faults::all().every(2 * SECOND).during(30 * SECOND), [&site.server])?;

        let mut deliveries = Vec::new();
        for number in 0..300 {
            // The padding lets a cut connection leave a message half sent.
            let padding = if number % 10 == 0 { 7000 } else { 0 };
            deliveries.push(client.write(format!("{number} {:padding$}", "")));
            sim.run_for(SECOND / 10)?;
        }
        sim.run_for(200 * SECOND)?;
        let last = sim.block_on(client.connected())??;
        sim.block_on(client.write("300"))??;
        sim.block_on(client.close())??;
        sim.run_for(SECOND)?;
        assert!(matches!(last.close_reason(), Some(CloseReason::Local)));

        let number = |line: &String| line.trim_end().parse().unwrap();
        let seen: Vec<usize> = site.seen().iter().map(number).collect();
        assert!(seen.is_sorted_by(|a, b| a < b) && seen.ends_with(&[300]), "{seen:?}");
        for (number, delivery) in deliveries.into_iter().enumerate() {
            match sim.block_on(delivery)? {
                Ok(channel) => {
                    counts[0] += 1;
                    let is_clean = !matches!(channel.close_reason(), Some(CloseReason::Error(_)));
                    assert!(seen.contains(&number) || !is_clean, "{number} is lost");
                }
                Err(SendError::NotSent(rejected)) => {
                    counts[1] += 1;
                    assert!(rejected.into_inner().starts_with(&format!("{number} ")));
                    assert!(!seen.contains(&number), "{number} was sent after all");
                }
                Err(SendError::MaybeSeen(_)) => counts[2] += 1,
            }
        }
        Ok(())
    };
    Simulation::new().socket_buffers(4096).search(0..24, test).unwrap();
    assert!(counts.iter().all(|&count| count > 0), "{counts:?}");
}

#[test]
fn pauses_double_with_a_jitter_that_the_seed_decides() {
    let pauses_of = |seed| {
        let mut pauses = Vec::new();
        let test = |sim: &Sim| {
            let (site, times) = (Site::new(sim)?, Arc::new(Mutex::new(Vec::new())));
            let noted = Arc::clone(&times);
            let client =
                site.client().backoff(SECOND, 8 * SECOND).give_up_if(move |_, failures| {
                    let now = nioxide_bootstrap::executor::LocalExecutor::current().unwrap().now();
                    noted.lock().unwrap().push(now);
                    failures == 7
                });
            let client = client.queue_timeout(Duration::MAX).start()?;
            let delivery = client.write("never");
            let error = sim.block_on(client.closed())?.unwrap_err();
            assert_says(&error, "the client has given up");
            assert_says(&error, "refused");
            assert_says(not_sent(sim.block_on(delivery)?), "given up");
            assert_says(not_sent(sim.block_on(client.write("late"))?), "given up");
            pauses = times.lock().unwrap().windows(2).map(|it| it[1] - it[0]).collect();
            Ok(())
        };
        Simulation::new().run(seed, test).unwrap();
        pauses
    };
    let (pauses, others) = (pauses_of(1), pauses_of(2));
    assert_eq!((pauses.len(), &pauses), (6, &pauses_of(1)));
    for (&pause, limit) in pauses.iter().zip([1, 2, 4, 8, 8, 8].map(Duration::from_secs)) {
        assert!((limit / 2..limit + SECOND / 10).contains(&pause), "{pauses:?}");
    }
    let is_apart = |(a, b): (&Duration, &Duration)| a.abs_diff(*b) > SECOND / 10;
    assert!(std::env::var_os("NIOXIDE_SEED").is_some() || pauses.iter().zip(&others).any(is_apart));
}

#[test]
fn only_a_connection_that_lasts_ends_a_row_of_failures() {
    simulate(|site| {
        site.boot()?;
        let rows = Arc::new(Mutex::new(Vec::new()));
        let noted = Arc::clone(&rows);
        let note = move |_: &Error, failures| {
            noted.lock().unwrap().push(failures);
            false
        };
        let client = site.client().give_up_if(note).start()?;
        for seconds in [1, 1, 1, 6, 1] {
            site.sim.block_on(client.connected())??;
            site.sim.run_for(seconds * SECOND)?;
            site.server.reset_connections();
            site.sim.run_for(SECOND / 100)?;
            assert_says(client.last_error().unwrap(), "reset");
        }
        assert_eq!(*rows.lock().unwrap(), [1, 2, 3, 1, 2]);
        Ok(())
    });
}

#[test]
fn the_queue_is_bounded_in_length_and_time_and_hands_messages_back() {
    simulate(|site| {
        let client = site.client().max_queued(3).queue_timeout(5 * SECOND).start()?;
        site.sim.run_for(SECOND)?;
        let (old, unwanted) = (client.write("old"), client.write("unwanted"));
        site.sim.run_for(4 * SECOND)?;
        let young = client.write("young");
        assert_eq!(not_sent(client.write("extra").wait()).kind(), ErrorKind::QueueFull);
        assert!(unwanted.withdraw() && !unwanted.withdraw());
        assert_eq!(not_sent(unwanted.wait()).kind(), ErrorKind::Cancelled);

        let error = not_sent(old.wait());
        assert_eq!((error.kind(), site.sim.elapsed().as_secs()), (ErrorKind::TimedOut, 6));
        assert_says(error, "refused");
        assert_eq!(not_sent(young.wait()).kind(), ErrorKind::TimedOut);
        assert_eq!(site.sim.elapsed().as_secs(), 10);
        Ok(())
    });
}

#[test]
fn the_queue_is_bounded_in_bytes() {
    simulate(|site| {
        let (client, large) = (site.client().start()?, || "\0".repeat(32 << 20));
        let writes = [large(), large(), "extra".into()].map(|it| client.write(it));
        assert_eq!(client.queued(), 2);
        let [first, _, extra] = writes;
        assert_says(not_sent(extra.wait()), "max_queued_bytes");
        assert!(first.withdraw());
        drop(client.write("fits"));
        assert_eq!(client.queued(), 2);
        client.abort().wait()?;

        let client = site.client().max_queued_bytes(10).size_hint(|_| 10).start()?;
        let (first, second) = (client.write("a"), client.write("b"));
        assert_eq!(not_sent(second.wait()).kind(), ErrorKind::QueueFull);
        site.boot()?;
        first.wait()?;
        client.write("c").wait()?;
        client.close().wait()
    });
}

#[test]
fn a_peer_that_stops_reading_leaves_the_rest_queued_for_the_next_connection() {
    simulate(|site| {
        site.boot()?;
        let client = site.client().start()?;
        site.sim.block_on(client.connected())??;
        site.server.pause();
        let deliveries: Vec<_> = (0..200).map(|n| client.write(format!("{n:7000}"))).collect();
        site.sim.run_for(SECOND)?;
        let queued = client.queued();
        assert!(queued > 50, "{queued}");
        site.server.reset_connections();
        site.server.resume();

        let outcomes: Vec<_> = deliveries.into_iter().map(|it| it.wait()).collect();
        let (taken, rest) = outcomes.split_at(200 - queued);
        assert!(matches!(taken.last(), Some(Err(SendError::MaybeSeen(_)))));
        assert!(rest.iter().all(Result::is_ok));
        Ok(())
    });
}

#[test]
fn a_hook_that_fails_hangs_or_panics_lets_no_message_out() {
    let test = |sim: &Sim| {
        let site = Site::new(sim)?;
        site.boot()?;
        let (causes, attempts) = (Arc::new(Mutex::new(Vec::new())), Mutex::new(0..));
        let noted = Arc::clone(&causes);
        let client = site
            .client()
            .on_connect(async move |connection| {
                let attempt = attempts.lock().unwrap().next();
                match attempt {
                    Some(0) => Err(Error::other("no password")),
                    Some(1) => std::future::pending().await,
                    Some(2) => panic!("a bug"),
                    _ => log_in(connection).await,
                }
            })
            .setup_timeout(SECOND)
            .give_up_if(move |cause, _| {
                noted.lock().unwrap().push(cause.kind());
                false
            })
            .start()?;
        client.write("hello").wait()?;
        sim.run_for(SECOND)?;
        assert_eq!(site.seen(), ["hello"]);
        let expected = [ErrorKind::Other, ErrorKind::TimedOut, ErrorKind::Panicked];
        assert_eq!(*causes.lock().unwrap(), expected);
        Ok(())
    };
    Simulation::new().tolerate_panics().search(0..4, test).unwrap();
}

#[test]
fn the_hook_waits_for_a_handshake_and_its_failure_counts_as_an_attempt() {
    struct Handshake;

    impl InboundHandler for Handshake {
        type In = Bytes;
        type Next = Bytes;
        type Out = Bytes;

        fn handler_added(&mut self, ctx: &mut Context<Self>) -> Result<()> {
            let hold = ctx.hold_ready();
            let fail = |_: &mut Self, _: &mut Context<Self>| {
                hold.complete(Err(Error::other("bad certificate")));
                Ok(())
            };
            ctx.schedule(SECOND, fail).map(drop)
        }

        fn channel_read(&mut self, _: &mut Context<Self>, _: Bytes) -> Result<()> {
            panic!("the hook has not waited")
        }
    }

    simulate(|site| {
        site.boot()?;
        let build = |pipeline: Pipeline| Ok(lines(pipeline.inbound(Handshake)));
        let client = ReconnectingClient::builder(site.bootstrap(), "server:7000", build);
        let client = client.on_connect(log_in).give_up_if(|_, failures| failures == 2).start()?;
        assert_says(not_sent(client.write("secret").wait()), "bad certificate");
        Ok(())
    });
}

#[test]
fn input_that_nobody_takes_is_an_error() {
    simulate(|site| {
        site.boot()?;
        let client = ReconnectingClient::builder(site.bootstrap(), "server:7000", lines);
        let client = client.give_up_if(|_, _| true).start()?;
        client.write("LOGIN");
        assert_says(client.closed().wait().unwrap_err(), "on_message");
        Ok(())
    });
}

#[test]
fn dropping_the_client_still_sends_its_queue() {
    simulate(|site| {
        let client = site.client().start()?;
        client.write("last words");
        let closed = client.closed();
        drop(client);
        site.sim.run_for(SECOND)?;
        site.boot()?;
        closed.wait()?;
        site.sim.run_for(SECOND)?;
        assert_eq!(site.seen(), ["last words"]);
        Ok(())
    });
}

#[test]
fn an_abort_or_a_shutdown_fails_the_queue_at_once() {
    simulate(|site| {
        let (aborted, orphan) = (site.client().start()?, site.client().start()?);
        let (first, second) = (aborted.write("a"), orphan.write("b"));
        aborted.abort().wait()?;
        assert_says(not_sent(first.wait()), "aborted");
        assert_eq!(aborted.connected().wait().unwrap_err().kind(), ErrorKind::Closed);

        site.loops.shutdown_gracefully().wait()?;
        assert_eq!(not_sent(second.wait()).kind(), ErrorKind::Shutdown);
        assert_eq!(orphan.closed().wait().unwrap_err().kind(), ErrorKind::Shutdown);
        let late = site.client().start()?;
        assert_eq!(not_sent(late.write("c").wait()).kind(), ErrorKind::Shutdown);
        assert!(site.sim.elapsed() < 10 * SECOND);
        Ok(())
    });
}

#[test]
fn bad_settings_are_refused() {
    simulate(|site| {
        for builder in [
            site.client().backoff(Duration::ZERO, SECOND),
            site.client().backoff(2 * SECOND, SECOND),
            site.client().max_queued(0),
            site.client().max_queued_bytes(0),
            site.client().setup_timeout(Duration::ZERO),
            site.client().queue_timeout(Duration::ZERO),
            ReconnectingClient::builder(site.bootstrap(), "no port", lines),
        ] {
            assert_eq!(builder.start().unwrap_err().kind(), ErrorKind::InvalidInput);
        }
        let slow = site.client().backoff(Duration::MAX, Duration::MAX).start()?;
        site.sim.run_for(SECOND)?;
        slow.close().wait()
    });
}

#[test]
fn calls_get_their_own_replies_or_learn_whether_they_may_have_been_seen() {
    simulate(|site| {
        let sim = &site.sim;
        let client = ReconnectingClient::builder(site.bootstrap(), "server:7000", |pipeline| {
            numbered(pipeline).duplex(Multiplexer::<u64, u64>::new())
        });
        let client = client
            .on_connect(async |connection| {
                let (call, replied) = Call::new(0_u64, SECOND);
                connection.send(call).await?;
                replied.await.map(drop)
            })
            .backoff(SECOND / 10, SECOND)
            .queue_timeout(5 * SECOND)
            .start()?;
        let Err(SendError::NotSent(rejected)) = sim.block_on(client.call(7_u64, SECOND))? else {
            panic!("there is no server");
        };
        assert_eq!(rejected.into_inner(), 7);
        sim.block_on(timeout(SECOND, client.call(8_u64, SECOND)))?.unwrap_err();
        assert_eq!(client.queued(), 0);

        // Each request is the number of milliseconds for which the server waits.
        let workers = site.server.group(1)?;
        let server = ServerBootstrap::with_group(&workers).child_handler(|pipeline| {
            numbered(pipeline).serve_with(ServeOptions::unordered(), async |(number, wait)| {
                sleep(Duration::from_millis(wait)).await.map(|()| (number, wait))
            })
        });
        server.bind("0.0.0.0:7000").wait()?;
        client.connected().wait()?;
        let call = |wait: u64, limit| {
            let client = client.clone();
            site.loops.spawn(async move { client.call(wait, limit).await })
        };
        let calls = BTreeMap::from([900, 5, 400].map(|wait| (wait, call(wait, SECOND))));
        let (late, cut) = (call(1500, SECOND), call(9000, 60 * SECOND));
        for (wait, call) in calls {
            assert_eq!(call.wait()??, wait);
        }
        let is_maybe_seen =
            |outcome, kind| matches!(outcome, Err(SendError::MaybeSeen(it)) if it.kind() == kind);
        assert!(is_maybe_seen(late.wait()?, ErrorKind::TimedOut));
        sim.run_for(SECOND)?;
        site.server.reset_connections();
        assert!(is_maybe_seen(cut.wait()?, ErrorKind::Closed));
        assert_eq!(call(1, SECOND).wait()??, 1);
        Ok(())
    });
}

fn simulate(test: impl Fn(Site) -> Result<()>) {
    Simulation::new().search(0..4, |sim| test(Site::new(sim)?)).unwrap();
}

struct Site {
    sim: Sim,
    server: Host,
    loops: IoEventLoopGroup,
    seen: Arc<Mutex<Vec<String>>>,
}

impl Site {
    fn new(sim: &Sim) -> Result<Self> {
        let (server, loops) = (sim.host("server")?, sim.host("client")?.group(2)?);
        Ok(Self { sim: sim.clone(), server, loops, seen: Arc::default() })
    }

    /// Starts a server that records and acknowledges each line after a login.
    fn boot(&self) -> Result<()> {
        let seen = Arc::clone(&self.seen);
        self.server.boot(move |host| {
            let (group, seen) = (host.group(1)?, Arc::clone(&seen));
            let server = ServerBootstrap::with_group(&group).child_handler(move |pipeline| {
                let (seen, mut is_first) = (Arc::clone(&seen), true);
                lines(pipeline).on_read(move |ctx, line| {
                    if std::mem::take(&mut is_first) {
                        assert_eq!(line, "LOGIN");
                        return ctx.write_and_flush("WELCOME");
                    }
                    seen.lock().unwrap().push(line);
                    ctx.write_and_flush("OK")
                })
            });
            server.bind("[::]:7000").wait().map(|_| group)
        })
    }

    fn seen(&self) -> Vec<String> {
        self.seen.lock().unwrap().clone()
    }

    fn bootstrap(&self) -> Bootstrap {
        Bootstrap::new(&self.loops)
    }

    fn client(&self) -> ReconnectingClientBuilder<String, String> {
        ReconnectingClient::builder(self.bootstrap(), "server:7000", lines)
            .on_connect(log_in)
            .on_message(async |_, _| Ok(()))
    }
}

fn lines(pipeline: Pipeline) -> Pipeline<String, String> {
    pipeline.codec(Utf8(LineCodec::new()))
}

fn numbered(pipeline: Pipeline) -> Pipeline<(u64, u64), (u64, u64)> {
    let parse = |line: String| {
        let (number, value) = line.split_once(' ').unwrap();
        (number.parse().unwrap(), value.parse().unwrap())
    };
    lines(pipeline).map(parse).map_write(|(number, value)| format!("{number} {value}"))
}

async fn log_in(connection: &mut MessageStream<String, String>) -> Result<()> {
    connection.send("LOGIN").await?;
    match connection.recv().await?.as_deref() {
        Some("WELCOME") => Ok(()),
        other => Err(Error::other(format!("no welcome: {other:?}"))),
    }
}

#[track_caller]
fn not_sent(outcome: Result<Channel, SendError<String>>) -> Error {
    match outcome {
        Err(SendError::NotSent(rejected)) => rejected.into(),
        other => panic!("{other:?}"),
    }
}

#[track_caller]
fn assert_says(error: impl ToString, words: &str) {
    let text = error.to_string();
    assert!(text.contains(words), "{words:?} is not in: {text}");
}
