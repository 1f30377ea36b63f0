//! The search list, the hosts file and `resolv.conf`.

use super::*;

#[test]
fn ndots_decides_only_the_order_and_a_trailing_dot_skips_the_list() {
    simulate(|world| {
        let server = world.server(|it| it.deny(NXDomain, 9))?;
        for (ndots, host, asked) in [
            (5, "a.b.c", "a.b.c.x. a.b.c.y. a.b.c.z. a.b.c."),
            (2, "a.b.c", "a.b.c. a.b.c.x. a.b.c.y. a.b.c.z."),
            (0, "a", "a. a.x. a.y. a.z."),
            (5, "a.b.", "a.b."),
        ] {
            let config = DnsConfig::new([server.address]).search(["x", "y.", "z"]).ndots(ndots);
            assert_fails(&world.resolver(config), host, "no such host");
            assert_eq!(server.take_names().join(" "), asked);
        }
        Ok(())
    });
}

#[test]
fn the_first_name_with_an_address_decides_both_families() {
    simulate_seeds(20, |world| {
        let server = world.server(|it| match &*it.name() {
            "db.failing." => it.reply(ServFail),
            "db.empty." => it.answer(&[]),
            "db.near." => it.answer(&["192.0.2.1"]),
            "v6.near." => it.answer(&["2001:db8::1"]),
            "db.far." | "v6.far." => it.answer(&["192.0.2.2", "2001:db8::2"]),
            _ => it.deny(NXDomain, 9),
        })?;
        let domains = ["failing", "empty", "unknown", "near", "far"];
        let dns = world.resolver(DnsConfig::new([server.address]).search(domains));
        assert_eq!(ips(&dns, "db")?, "192.0.2.1");
        assert_eq!(ips(&dns, "v6")?, "2001:db8::1");
        Ok(())
    });
}

#[test]
fn the_search_ends_when_no_server_answers() {
    simulate(|world| {
        let server = world.server(mute)?;
        let dns = world.resolver(DnsConfig::new([server.address]).search(["x", "y"]));
        assert_fails(&dns, "db", "timed out");
        assert_eq!(server.take_names(), ["db.x."; 6]);
        Ok(())
    });
}

#[test]
fn a_name_whose_address_is_lost_does_not_stand_for_the_next_host() {
    simulate(|world| {
        let server = world.server(|it| match &*it.name() {
            "db.near." => (!it.is_a()).then(|| it.answer(&[])),
            _ => Some(knows_all(it)),
        })?;
        let dns = world.resolver(DnsConfig::new([server.address]).search(["near", "far"]));
        assert_fails(&dns, "db", "timed out");
        Ok(())
    });
}

#[test]
fn a_denial_of_one_family_gives_the_same_result_whichever_reply_comes_first() {
    simulate_seeds(20, |world| {
        let server = world.server(|it| match (&*it.name(), it.is_a()) {
            ("four.test.", true) | ("six.test.", false) => it.answer(&["192.0.2.1", "2001:db8::1"]),
            ("none.test.", false) => it.reply(ServFail),
            _ => it.deny(NXDomain, 9),
        })?;
        let dns = world.resolver_of(&server);
        assert_eq!(ips(&dns, "four.test")?, "192.0.2.1");
        assert_eq!(ips(&dns, "six.test")?, "2001:db8::1");
        assert_fails(&dns, "none.test", "no such host");
        Ok(())
    });
}

#[test]
fn no_server_is_asked_for_the_hosts_file_or_localhost_or_a_bad_name() {
    simulate(|world| {
        let server = world.server(knows_all)?;
        let hosts = "# 192.0.2.7 db\n192.0.2.5\tDB db.test # web\nnonsense web\n2001:db8::5 db\n";
        let dns = world.resolver(DnsConfig::new([server.address]).hosts(hosts));
        assert_eq!(ips(&dns, "db")?, "192.0.2.5 2001:db8::5");
        assert_eq!(ips(&dns, "Db.Test.")?, "192.0.2.5");
        assert_eq!(ips(&dns, "app.localhost")?, "::1 127.0.0.1");
        assert_eq!(ips(&dns, "192.0.2.8")?, "192.0.2.8");
        for bad in ["", ".", "a..b", "bücher.test", &"a".repeat(64), &"abc.".repeat(64)] {
            assert_fails(&dns, bad, "not a valid DNS name");
        }
        assert!(server.take().is_empty());
        assert_eq!(ips(&dns, "web")?, "192.0.2.1");
        Ok(())
    });
}

#[test]
fn resolv_conf_gives_the_servers_the_search_list_and_the_options() {
    simulate(|world| {
        let (first, second) = (world.server(mute)?, world.server(|it| it.deny(NXDomain, 9))?);
        let text = format!(
            "# generated\nnameserver {}\nnameserver nonsense\nnameserver {}\nsearch x . y\n\
             options ndots:0 timeout:3 attempts:0 edns0 unheard-of\n",
            first.address.ip(),
            second.address.ip()
        );
        let dns = world.resolver(DnsConfig::from_resolv_conf(&text));
        let ((), took) = world.timed(|| assert_fails(&dns, "db", "no such host"));
        assert_eq!((second.take_names().join(" "), took.as_secs()), ("db. db.x. db.y.".into(), 3));
        assert_fails(&world.resolver(DnsConfig::from_resolv_conf("")), "db", "127.0.0.1:53");
        Ok(())
    });
}

#[test]
fn a_configuration_that_cannot_work_is_refused() {
    simulate(|world| {
        let good = || DnsConfig::new([SocketAddr::from((world.client.ipv4(), 53))]);
        for (config, fault) in [
            (DnsConfig::new([]), "no server"),
            (good().timeout(Duration::ZERO), "timeout"),
            (good().attempts(0), "attempts"),
            (good().search(["a..b"]), "a..b"),
        ] {
            let error = DnsResolver::new(&world.loops, config).unwrap_err();
            assert_names(&error, ErrorKind::InvalidInput, &[fault]);
        }
        let server = world.server(knows_all)?;
        let endless =
            DnsConfig::new([server.address]).timeout(Duration::MAX).max_ttl(Duration::MAX);
        assert_eq!(ips(&world.resolver(endless), "host.test")?, "192.0.2.1");
        let failing = world.server(|it| it.reply(ServFail))?;
        let tireless = DnsConfig::new([failing.address]).attempts(u32::MAX);
        assert_fails(&world.resolver(tireless), "host.test", "Server Failure");
        Ok(())
    });
}
