//! Every caller of the resolver gets an answer, though its threads come and go.

use std::net::{Ipv4Addr, SocketAddr};

use crate::Resolver;
use crate::shipped::resolver::BlockingResolver;
use crate::support::{Ending, Tally, check, check_outcomes};
use crate::sync::ThreadBuilder;

/// A resolver that knows every name, and the count of its lookups.
fn resolver() -> (BlockingResolver, Tally) {
    let lookups = Tally::new();
    let counted = lookups.clone();
    let look_up = move |_: &str, port| {
        counted.add();
        Ok(vec![SocketAddr::from((Ipv4Addr::LOCALHOST, port))])
    };
    (BlockingResolver::new(look_up), lookups)
}

#[test]
fn a_caller_joins_the_lookup_of_its_name_or_starts_another() {
    check_outcomes([1, 2], || {
        let (resolver, lookups) = resolver();
        for answer in [resolver.resolve("a", 80), resolver.resolve("a", 80)] {
            assert_eq!(answer.wait().unwrap()[0].port(), 80);
        }
        lookups.count()
    });
}

#[test]
fn a_caller_is_answered_though_the_one_before_it_cancelled() {
    check(|| {
        let (resolver, _) = resolver();
        resolver.resolve("a", 80).cancel();
        resolver.resolve("a", 80).wait().unwrap();
    });
}

#[test]
fn a_name_is_not_left_to_a_thread_that_is_ending() {
    check_outcomes([Ending::Succeeded, Ending::Failed], || {
        let (resolver, _) = resolver();
        let first = resolver.resolve("a", 80);
        ThreadBuilder::exhaust();
        let second = resolver.resolve("b", 80);
        first.wait().unwrap();
        Ending::of(second.wait())
    });
}
