//! Settings and addresses that cannot work: a named error each, and nothing left behind.

use std::io;

use nioxide_bootstrap::BlockingResolver;
use nioxide_bootstrap::executor::DefaultEventExecutorGroup;

use crate::support::*;

#[test]
fn a_group_with_a_bad_setting_is_not_built() {
    on_each_backend(|backend| {
        let errors = [
            (DefaultEventExecutorGroup::new(0).unwrap_err(), ["thread count", "is 0"]),
            (try_group(backend, 1 << 20, |it| it).unwrap_err(), ["thread count", "1048576"]),
            (try_group(backend, 2, |it| it.io_ratio(101)).unwrap_err(), ["io_ratio", "101"]),
            (try_group(backend, 2, |it| it.thread_name("a\0")).unwrap_err(), ["NUL", "a\\0"]),
        ];
        errors
            .iter()
            .for_each(|(error, parts)| assert_names(error, ErrorKind::InvalidInput, parts));
    });
}

#[test]
fn a_quiet_period_above_the_timeout_shuts_nothing_down() {
    on_each_backend(|backend| {
        beside_a_bystander(backend, |group| {
            let (quiet, timeout) = (Duration::from_secs(3), Duration::from_secs(2));
            let error = failed(watched(group.shutdown_gracefully_with(quiet, timeout)));
            assert_names(&error, ErrorKind::InvalidInput, &["quiet period", "3s", "2s"]);
            assert!(!group.next().is_shutting_down());
        });
    });
}

#[test]
fn a_low_water_mark_above_the_high_one_is_refused_wherever_it_is_set() {
    on_each_backend(|backend| {
        beside_a_bystander(backend, |group| {
            let marks = ChannelOption::WaterMarks { low: 900, high: 800 };
            let live = Server::echo(group);
            let (peer, channel) = live.accept();
            let server = ServerBootstrap::with_group(group).child_handler(echo);
            let client = Bootstrap::new(group).option(marks.clone()).handler(ignore);
            let errors = [
                failed(watched(server.clone().option(marks.clone()).bind(ANY_PORT))),
                failed(watched(server.child_option(marks.clone()).bind(ANY_PORT))),
                failed(watched(client.connect(live.address()).detach())),
                failed(watched(channel.set_option(marks))),
            ];
            errors.iter().for_each(|it| assert_names(it, ErrorKind::InvalidInput, &["900", "800"]));
            assert_echoes(&peer);
        });
    });
}

#[test]
fn a_port_in_use_fails_the_bind_of_a_server_and_of_a_client() {
    on_each_backend(|backend| {
        beside_a_bystander(backend, |group| {
            let (_owner, taken) = plain_listener();
            let server = ServerBootstrap::with_group(group).child_handler(echo);
            let client = Bootstrap::new(group).connect_from(taken).handler(ignore);
            let errors =
                [failed(watched(server.bind(taken))), failed(client.connect(taken).detach())];
            for error in errors {
                assert_names(&error, ErrorKind::Io, &["cannot bind", &taken.to_string()]);
                assert_eq!(errno(&error), libc::EADDRINUSE);
            }
        });
    });
}

#[test]
fn a_name_that_does_not_resolve_fails_the_bind_and_the_connect() {
    on_each_backend(|backend| {
        let resolvers = [
            (BlockingResolver::new(|_, _| Err(io::Error::other("no such host"))), "no such host"),
            (BlockingResolver::new(|_, _| Ok(Vec::new())), "no address"),
            (BlockingResolver::new(|_, _| inject_panic()), INJECTED),
        ];
        beside_a_bystander(backend, |group| {
            for (resolver, cause) in resolvers {
                let server = ServerBootstrap::with_group(group).resolver(resolver.clone());
                let client = Bootstrap::new(group).resolver(resolver).handler(ignore);
                let errors = [
                    failed(watched(server.child_handler(echo).bind("mock.test:0"))),
                    failed(watched(client.connect("mock.test:80").detach())),
                ];
                for error in errors {
                    assert_names(&error, ErrorKind::Resolve, &["mock.test", cause]);
                }
            }
        });
    });
}
