//! Servers that fail, and networks that do.

use nioxide_sim::Faults;

use super::*;

#[test]
fn every_kind_of_unusable_server_is_passed_over() {
    simulate(|world| {
        let unreachable: SocketAddr = "[2001:db8::53]:53".parse().unwrap();
        let closed = SocketAddr::from((world.client.ipv4(), 53));
        let (silent, failing) = (world.server(mute)?, world.server(|it| it.reply(ServFail))?);
        let referring = world.server(|it| {
            let mut referral = it.reply(NoError);
            referral.metadata.recursion_available = false;
            referral
        })?;
        let unusable = [
            (unreachable, "unreachable"),
            (closed, "refused"),
            (silent.address, "timed out"),
            (failing.address, "Server Failure"),
            (referring.address, "does not recurse"),
        ];
        for (server, cause) in unusable {
            let error = ips(&world.resolver(DnsConfig::new([server])), "host.test").unwrap_err();
            assert_names(&error, ErrorKind::Resolve, &["host.test", &server.to_string(), cause]);
        }

        let all = unusable.map(|it| it.0).into_iter().chain([world.server(knows_all)?.address]);
        let dns = world.resolver(DnsConfig::new(all));
        // The silent one costs its timeout once, and is then asked last for a while.
        for (pause, host, seconds) in [(0, "a.test", 5), (0, "b.test", 0), (30, "c.test", 5)] {
            world.sim.run_for(pause * SECOND)?;
            let (found, took) = world.timed(|| ips(&dns, host));
            assert_eq!((&*found?, took.as_secs()), ("192.0.2.1", seconds));
        }
        Ok(())
    });
}

#[test]
fn a_lost_datagram_is_sent_again_after_a_second() {
    simulate(|world| {
        let seen = std::sync::Mutex::new(std::collections::HashSet::new());
        let server = world
            .server(move |it| (!seen.lock().unwrap().insert(it.sender)).then(|| knows_all(it)))?;
        let (found, took) = world.timed(|| ips(&world.resolver_of(&server), "host.test"));
        assert_eq!((&*found?, took.as_secs()), ("192.0.2.1", 1));
        Ok(())
    });
}

#[test]
fn under_faults_a_lookup_gives_its_own_addresses_or_an_error_and_then_recovers() {
    fn numbered(question: &Question) -> Message {
        let number: u8 = question.name().trim_end_matches(".test.").parse().unwrap();
        let mut reply = question.answer(&[&format!("192.0.2.{number}")]);
        if number.is_multiple_of(3) && question.sender.is_some() {
            reply = truncates(question);
        }
        reply
    }

    simulate_seeds(30, |world| {
        let (sim, hosts) = (world.sim, [world.sim.host("first")?, world.sim.host("second")?]);
        for host in &hosts {
            host.boot(|host| {
                let group = host.group(1)?;
                // A fault may leave the host without descriptors for a while.
                _ = NameServer::start(&group, (host.ipv4(), 53).into(), numbered);
                Ok(group)
            })?;
        }
        let servers = hosts.each_ref().map(|it| SocketAddr::from((it.ipv4(), 53)));
        let dns = world.resolver(DnsConfig::new(servers).cache_size(8));
        sim.inject(&Faults::all().every(SECOND).during(30 * SECOND), &hosts)?;
        use nioxide_sim::Fault::{FlakyDatagrams, NoDescriptors, Pause, Reset};
        let local = Faults::of([FlakyDatagrams, NoDescriptors, Pause, Reset]);
        sim.inject(&local.during(30 * SECOND), [&world.client])?;

        let mut lookups = Vec::new();
        for _ in 0..100 {
            let number = sim.random(0..20);
            lookups.push((number, dns.resolve(&format!("{number}.test"), 80)));
            sim.run_for(Duration::from_millis(sim.random(0..600)))?;
        }
        for (number, lookup) in lookups {
            match lookup.wait() {
                // A is the only family with addresses, so its failure is the lookup's.
                Ok(found) => {
                    let found: Vec<_> = found.iter().map(Address::to_string).collect();
                    assert_eq!(found, [format!("192.0.2.{number}:80")]);
                }
                Err(error) => assert_names(&error, ErrorKind::Resolve, &["name server"]),
            }
        }
        sim.run_for(60 * SECOND)?;
        assert!(world.loops.iter().all(|it| it.registered_channels() == 0));
        hosts[0].crash();
        hosts[0].restart();
        assert_eq!(ips(&dns, "3.test")?, "192.0.2.3");
        Ok(())
    });
}
