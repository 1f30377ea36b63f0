//! Many callers and many hosts.

use super::*;

#[test]
fn callers_share_a_lookup_and_cancel_alone() {
    simulate(|world| {
        let server = world.server(knows_all)?;
        let dns = world.resolver_of(&server);
        let [first, second, third] = [1, 2, 3].map(|port| dns.resolve("host.test", port));
        assert!(first.cancel());
        assert_eq!(second.wait()?[0].to_string(), "192.0.2.1:2");
        assert_eq!(third.wait()?[0].to_string(), "192.0.2.1:3");
        assert_eq!(server.take().len(), 2);
        Ok(())
    });
}

#[test]
fn hosts_beyond_128_wait_and_lookups_that_nobody_wants_give_way() {
    simulate(|world| {
        let server = world.server(|it| (it.name() == "good.test.").then(|| knows_all(it)))?;
        let dns = world.resolver_of(&server);
        let hanging: Vec<_> = (0..300).map(|n| dns.resolve(&format!("{n}.test"), 1)).collect();
        world.sim.run_for(SECOND / 2)?;
        assert_eq!(world.loops.iter().map(|it| it.registered_channels()).sum::<usize>(), 256);

        hanging.iter().for_each(|it| assert!(it.cancel()));
        let (found, took) = world.timed(|| ips(&dns, "good.test"));
        assert_eq!(found?, "192.0.2.1");
        assert!(took < SECOND / 4, "{took:?}");
        Ok(())
    });
}

#[test]
fn lookups_that_hang_delay_another_by_a_second_and_all_come_to_an_end() {
    simulate_seeds(1, |world| {
        let server = world.server(|it| it.name().starts_with("good").then(|| knows_all(it)))?;
        let dns = world.resolver_of(&server);
        let hanging: Vec<_> = (0..600).map(|n| dns.resolve(&format!("{n}.test"), 1)).collect();
        for number in 0..10 {
            let (found, took) = world.timed(|| ips(&dns, &format!("good{number}.test")));
            assert_eq!(found?, "192.0.2.1");
            assert!(took < SECOND * 3 / 2, "{took:?}");
            world.sim.run_for(SECOND / 3)?;
            assert!(world.loops.iter().map(|it| it.registered_channels()).sum::<usize>() <= 256);
        }
        for lookup in hanging {
            assert_names(&lookup.wait().unwrap_err(), ErrorKind::Resolve, &["timed out"]);
        }
        Ok(())
    });
}

#[test]
fn a_crowd_gets_past_a_mute_server() {
    simulate_seeds(1, |world| {
        let servers = [world.server(mute)?.address, world.server(knows_all)?.address];
        let dns = world.resolver(DnsConfig::new(servers));
        let crowd: Vec<_> = (0..600).map(|n| dns.resolve(&format!("{n}.test"), 1)).collect();
        world.sim.run_for(12 * SECOND)?;
        assert!(crowd.iter().all(|it| matches!(it.result(), Some(Ok(_)))));
        Ok(())
    });
}

#[test]
fn too_many_callers_of_one_host_are_refused() {
    simulate_seeds(1, |world| {
        let dns = world.resolver_of(&world.server(mute)?);
        let crowd: Vec<_> = (0..65_536).map(|_| dns.resolve_in_parts("host.test", 1)).collect();
        let error = ips(&dns, "host.test").unwrap_err();
        assert_names(&error, ErrorKind::LimitExceeded, &["host.test", "65536 callers"]);
        crowd[0].iter().for_each(|part| assert!(part.cancel()));
        assert!(!dns.resolve("host.test", 1).is_done());
        Ok(())
    });
}

#[test]
fn a_shutdown_fails_every_lookup() {
    simulate(|world| {
        let dns = world.resolver_of(&world.server(mute)?);
        let lookups: Vec<_> = (0..200).map(|n| dns.resolve(&format!("{n}.test"), 1)).collect();
        world.sim.run_for(SECOND / 2)?;
        world.loops.shutdown_gracefully().wait()?;
        assert!(lookups.iter().all(|it| matches!(it.result(), Some(Err(_)))));
        assert_names(&ips(&dns, "late.test").unwrap_err(), ErrorKind::Shutdown, &["shut down"]);
        Ok(())
    });
}
