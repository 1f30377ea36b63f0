//! The same resolver on real sockets.

use std::collections::HashSet;
use std::net::UdpSocket;

use nioxide_test_support::{PATIENCE, backends};

use super::*;

fn groups() -> impl Iterator<Item = IoEventLoopGroup> {
    backends().map(|backend| IoEventLoopGroup::builder(backend).threads(2).build().unwrap())
}

fn any_port() -> SocketAddr {
    ([127, 0, 0, 1], 0).into()
}

#[test]
fn a_closed_port_and_a_failing_server_lead_to_one_that_answers_over_tcp() -> Result<()> {
    // A socket that is connected elsewhere keeps its port, and refuses every other sender.
    let closed = UdpSocket::bind(any_port())?;
    closed.connect(closed.local_addr()?)?;
    for group in groups() {
        let failing = NameServer::start(&group, any_port(), |it| it.reply(ServFail))?;
        let good = NameServer::start(&group, any_port(), truncates)?;
        let config = DnsConfig::new([closed.local_addr()?, failing.address, good.address]);
        let dns = DnsResolver::new(&group, config.timeout(PATIENCE))?;
        assert_eq!(dns.resolve("big.test", 80).wait_timeout(PATIENCE)?.len(), 2);
    }
    Ok(())
}

#[test]
fn ids_and_source_ports_follow_no_sequence() -> Result<()> {
    for group in groups() {
        let server = NameServer::start(&group, any_port(), knows_all)?;
        let dns = DnsResolver::new(&group, DnsConfig::new([server.address]).timeout(PATIENCE))?;
        for number in 0..20 {
            dns.resolve(&format!("{number}.test"), 80).wait_timeout(PATIENCE)?;
        }
        let questions = server.take();
        let distinct_steps = |value: fn(&Question) -> u16| {
            let steps = questions.windows(2).map(|it| value(&it[1]).wrapping_sub(value(&it[0])));
            steps.collect::<HashSet<_>>().len()
        };
        assert!(distinct_steps(|it| it.message.id) > 30);
        if cfg!(target_os = "linux") {
            assert!(distinct_steps(|it| it.sender.unwrap().port()) > 30);
        }
    }
    Ok(())
}
