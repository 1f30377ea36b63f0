//! What counts as an answer, and what is taken from it.

use std::collections::HashSet;

use hickory_proto::op::ResponseCode::FormErr;

use super::*;

#[test]
fn both_families_are_found_with_ipv6_first() {
    simulate(|world| {
        let server = world.server(|it| it.answer(&["192.0.2.1", "2001:db8::1", "192.0.2.1"]))?;
        assert_eq!(ips(&world.resolver_of(&server), "Both.Test")?, "2001:db8::1 192.0.2.1");
        Ok(())
    });
}

#[test]
fn a_truncated_answer_is_asked_again_over_tcp_and_never_used() {
    simulate_seeds(20, |world| {
        let dns = world.resolver_of(&world.server(truncates)?);
        assert_eq!(ips(&dns, "big.test")?, "192.0.2.1 192.0.2.2");
        assert_eq!(ips(&dns, "big.test")?, "192.0.2.1 192.0.2.2");
        world.sim.run_for(SECOND)?;
        assert!(world.loops.iter().all(|it| it.registered_channels() == 0));
        Ok(())
    });
}

#[test]
fn the_retry_over_tcp_has_the_same_deadline() {
    simulate(|world| {
        let server = world.server(|it| it.sender.map(|_| truncates(it)))?;
        let dns = world.resolver(DnsConfig::new([server.address]).attempts(1));
        let ((), took) = world.timed(|| assert_fails(&dns, "big.test", "timed out"));
        assert_eq!(took.as_secs(), 5);
        world.sim.run_for(SECOND)?;
        assert!(world.loops.iter().all(|it| it.registered_channels() == 0));
        Ok(())
    });
}

#[test]
fn replies_to_something_else_are_ignored() {
    simulate(|world| {
        let server = world.server(|question| {
            let forge = |change: fn(&mut Message)| {
                let mut forged = question.answer(&["203.0.113.6", "2001:db8::6"]);
                change(&mut forged);
                forged.to_vec().unwrap()
            };
            let whole = forge(|_| {});
            let mut replies: Vec<_> = (0..whole.len()).map(|len| whole[..len].to_vec()).collect();
            replies.extend([
                forge(|it| it.metadata.id ^= 1),
                forge(|it| it.queries[0].name = mock::name("other.test.")),
                forge(|it| it.queries[0].query_type = hickory_proto::rr::RecordType::MX),
                forge(|it| it.queries.clear()),
                forge(|it| it.metadata.message_type = hickory_proto::op::MessageType::Query),
            ]);
            replies
        })?;
        let dns = world.resolver(DnsConfig::new([server.address]).attempts(1));
        assert_fails(&dns, "host.test", "timed out");
        Ok(())
    });
}

#[test]
fn records_of_other_names_are_ignored() {
    simulate(|world| {
        let server = world.server(|it| {
            let strangers = [address("bank.test.", "203.0.113.6", 9), alias("a.", "bank.test.", 9)];
            it.with(strangers.into_iter().chain([address("HOST.test.", "192.0.2.1", 9)]))
        })?;
        assert_eq!(ips(&world.resolver_of(&server), "host.test")?, "192.0.2.1");
        Ok(())
    });
}

#[test]
fn aliases_are_followed_within_a_reply_and_across_replies() {
    simulate(|world| {
        let server = world.server(|it| match &*it.name() {
            "a.test." => it.with([alias("b.test.", "c.test.", 9), alias("a.test.", "b.test.", 2)]),
            "c.test." if it.is_a() => {
                it.with([address("d.test.", "192.0.2.4", 9), alias("c.test.", "d.test.", 9)])
            }
            "self.test." => it.with([alias("self.test.", "self.test.", 9)]),
            "ping.test." => it.with([alias("ping.test.", "pong.test.", 9)]),
            "pong.test." => it.with([alias("pong.test.", "ping.test.", 9)]),
            _ => it.deny(NoError, 9),
        })?;
        let dns = world.resolver_of(&server);
        for _ in 0..2 {
            assert_eq!(ips(&dns, "a.test")?, "192.0.2.4");
            assert_eq!(server.take_names(), ["a.test.", "c.test."]);
            world.sim.run_for(2 * SECOND)?;
        }
        assert_fails(&dns, "self.test", "more than 16 CNAMEs");
        assert_fails(&dns, "ping.test", "more than 16 CNAMEs");
        Ok(())
    });
}

#[test]
fn a_server_that_refuses_edns_is_asked_without() {
    simulate(|world| {
        let server = world.server(|it| match it.message.edns {
            Some(_) => Message::error_msg(it.message.id, it.message.op_code, FormErr),
            None => knows_all(it),
        })?;
        assert_eq!(ips(&world.resolver_of(&server), "host.test")?, "192.0.2.1");
        Ok(())
    });
}

#[test]
fn a_family_keeps_at_most_128_addresses() {
    simulate(|world| {
        let server = world.server(|it| {
            it.with((0..=255).map(|n| address("many.test.", &format!("192.0.2.{n}"), 9)))
        })?;
        let found = ips(&world.resolver_of(&server), "many.test")?;
        assert_eq!(found.split(' ').collect::<HashSet<_>>().len(), 128);
        Ok(())
    });
}

#[test]
fn a_connect_does_not_wait_for_a_family_that_never_answers() {
    simulate(|world| {
        let ip = world.client.ipv4().to_string();
        let server = world.server(move |it| it.is_a().then(|| it.answer(&[&ip])))?;
        ServerBootstrap::with_group(&world.loops)
            .child_handler(|it| it)
            .bind("0.0.0.0:80")
            .wait()?;
        let client = Bootstrap::new(&world.loops).resolver(world.resolver_of(&server));
        let (connected, took) = world.timed(|| client.connect_with("v4.test:80", |it| it).wait());
        connected?;
        assert!((50..60).contains(&took.as_millis()), "{took:?}");
        Ok(())
    });
}
