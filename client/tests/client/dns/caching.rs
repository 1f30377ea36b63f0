//! How long answers are kept, and how many.

use super::*;

/// The whole seconds after which `host` is asked for again.
fn lifetime(world: &World, server: &NameServer, dns: &DnsResolver, host: &str) -> Result<u64> {
    _ = ips(dns, host);
    server.take();
    for seconds in 0..100 {
        _ = ips(dns, host);
        if !server.take().is_empty() {
            return Ok(seconds);
        }
        world.sim.run_for(SECOND)?;
    }
    Ok(u64::MAX)
}

#[test]
fn answers_denials_and_failures_are_kept_for_their_time() {
    simulate(|world| {
        let server = world.server(|it| {
            let both =
                |ttl| it.with(["192.0.2.1", "2001:db8::1"].map(|ip| address(&it.name(), ip, ttl)));
            match it.name().trim_end_matches('.') {
                "seven" => both(7),
                "zero" => both(0),
                "negative" => both(1 << 31),
                "year" => both(31_536_000),
                "denied" => it.deny(NXDomain, 3),
                "denied-for-a-day" => it.deny(NXDomain, 86_400),
                "denied-without-soa" => it.reply(NXDomain),
                _ => it.reply(ServFail),
            }
        })?;
        let dns = world.resolver(DnsConfig::new([server.address]).max_ttl(90 * SECOND));
        for (host, seconds) in [
            ("seven", 7),
            ("zero", 0),
            ("negative", 0),
            ("year", 90),
            ("denied", 3),
            ("denied-for-a-day", 60),
            ("denied-without-soa", 5),
            ("failing", 1),
        ] {
            assert_eq!(lifetime(world, &server, &dns, host)?, seconds, "{host}");
        }
        assert_fails(&dns, "denied", "no such host");
        Ok(())
    });
}

#[test]
fn the_host_that_was_used_least_recently_leaves_a_full_cache() {
    simulate(|world| {
        let server = world.server(knows_all)?;
        for (size, asked) in [(2, "a.b.c.b."), (0, "a.b.a.c.a.b.")] {
            let dns = world.resolver(DnsConfig::new([server.address]).cache_size(size));
            for host in ["a", "b", "A", "c", "a", "b"] {
                ips(&dns, host)?;
            }
            assert_eq!(server.take_names().concat(), asked);
        }
        Ok(())
    });
}

#[test]
fn a_failure_does_not_replace_addresses_that_are_still_good() {
    simulate(|world| {
        let is_first = std::sync::atomic::AtomicBool::new(true);
        let server = world.server(move |it| {
            match it.is_a() && is_first.swap(false, std::sync::atomic::Ordering::Relaxed) {
                true => knows_all(it),
                false => it.reply(ServFail),
            }
        })?;
        let dns = world.resolver_of(&server);
        for _ in 0..5 {
            assert_eq!(ips(&dns, "host.test")?, "192.0.2.1");
            world.sim.run_for(2 * SECOND)?;
        }
        assert_fails(&dns, "host.test", "Server Failure");
        Ok(())
    });
}
