//! The balancer, on a loop whose time the test moves.

use std::time::Duration;

use nioxide_bootstrap::prelude::*;
use nioxide_client::{Balancer, LeaseProgress, PoolKey, Route};
use nioxide_sim::Simulation;

const REST: Duration = Duration::from_secs(5);

/// Its servers have the ports from 1 to `count`. Nothing connects to them.
fn balancer(count: u16) -> Balancer {
    let keys = (1..=count).map(|port| PoolKey::new(("server", port)).unwrap());
    Balancer::new(keys, REST).unwrap()
}

fn port(balancer: &Balancer, route: &Route) -> u16 {
    balancer.key(route).endpoint().port().unwrap()
}

fn turns<const N: usize>(balancer: &Balancer) -> [u16; N] {
    [(); N].map(|()| port(balancer, &balancer.route()))
}

fn closed() -> Error {
    Error::new(ErrorKind::Closed, "closed")
}

#[test]
fn the_others_share_the_turns_of_a_server_that_rests() {
    let run = Simulation::new().run(0, |sim| {
        let (group, balancer) = (sim.host("client")?.group(1)?, balancer(3));
        assert_eq!(turns(&balancer), [1, 2, 3]);
        let clone = balancer.clone();
        assert!(group.submit(move || clone.fail_over(&mut clone.route(), &closed())).wait()?);
        assert_eq!(turns(&balancer), [2, 3, 2, 3]);
        sim.run_for(REST + Duration::from_millis(1))?;
        assert_eq!(turns(&balancer), [1, 2, 3]);
        Ok(())
    });
    run.unwrap();
}

#[test]
fn a_request_is_repeated_a_bounded_number_of_times() {
    let tries = |count, progress, cause: Error| {
        let balancer = balancer(count);
        let mut route = balancer.route();
        let mut ports = vec![port(&balancer, &route)];
        while balancer.repeat(&mut route, true, progress, &cause) {
            ports.push(port(&balancer, &route));
        }
        ports
    };
    let [fresh, stale] = [false, true].map(|was_reused| LeaseProgress::Unanswered { was_reused });
    assert_eq!(tries(3, fresh, closed()), [1, 2, 3]);
    assert_eq!(tries(1, stale, closed()), [1, 1, 1]);
    assert_eq!(tries(2, stale, closed()), [1, 2, 1, 2]);
    assert_eq!(tries(2, LeaseProgress::Answered, closed()), [1]);
    assert_eq!(tries(2, stale, Error::new(ErrorKind::TimedOut, "silence")), [1]);
}

#[test]
fn a_server_that_does_not_answer_rests_though_the_request_is_not_repeated() {
    let [fresh, stale] = [false, true].map(|was_reused| LeaseProgress::Unanswered { was_reused });
    let silence = Error::new(ErrorKind::TimedOut, "silence");
    let run = Simulation::new().run(0, |sim| {
        let group = sim.host("client")?.group(1)?;
        for (is_safe, progress, cause, expected) in [
            (false, fresh, closed(), [2, 2]),
            (true, stale, silence.clone(), [2, 2]),
            (false, stale, closed(), [2, 1]),
            (true, LeaseProgress::Answered, silence.clone(), [2, 1]),
        ] {
            let balancer = balancer(2);
            let clone = balancer.clone();
            let repeats = move || clone.repeat(&mut clone.route(), is_safe, progress, &cause);
            assert!(!group.submit(repeats).wait()?);
            assert_eq!(turns(&balancer), expected);
        }
        Ok(())
    });
    run.unwrap();
}

#[test]
fn it_needs_a_server() {
    assert_eq!(Balancer::new([], REST).unwrap_err().kind(), ErrorKind::InvalidInput);
}
