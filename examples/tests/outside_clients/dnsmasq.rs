//! The DNS resolver against a dnsmasq that knows only the names it is given.

use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, UdpSocket};
use std::process::{Command, Stdio};
use std::thread;

use nioxide_bootstrap::Resolver;
use nioxide_bootstrap::prelude::*;
use nioxide_client::dns::{DnsConfig, DnsResolver};
use nioxide_test_support::assert_names;

use crate::support::{PATIENCE, Process, in_time};

/// Serves the zone `test` with `records`, and forwards nothing.
fn dnsmasq(records: &[String]) -> (Process, SocketAddr) {
    // It cannot pick a port by itself, and another test may take ours before it binds.
    for _ in 0..10 {
        let address = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut command = Command::new("/usr/sbin/dnsmasq");
        command.args(["--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts"]);
        command.args(["--bind-interfaces", "--listen-address=127.0.0.1", "--local=/test/"]);
        command.arg("--log-facility=-").arg(format!("--port={}", address.port())).args(records);
        command.stdin(Stdio::null()).stderr(Stdio::piped());
        let mut process = Process(command.spawn().expect("dnsmasq is installed"));
        let mut log = BufReader::new(process.0.stderr.take().unwrap()).lines();
        let has_started = in_time(move || {
            let has_started = log.any(|line| line.unwrap().contains("started"));
            thread::spawn(move || log.count());
            has_started
        });
        if has_started {
            return (process, address);
        }
    }
    panic!("dnsmasq does not start");
}

#[test]
fn the_resolver_finds_both_families_aliases_and_an_answer_that_needs_tcp() -> Result<()> {
    let mut records = vec![
        "--host-record=both.test,192.0.2.1,2001:db8::1".into(),
        "--host-record=four.inner.test,192.0.2.4".into(),
        "--cname=alias.test,both.test".into(),
    ];
    records.extend((1..=100).map(|n| format!("--host-record=many.test,192.0.2.{n}")));
    let (_process, server) = dnsmasq(&records);

    let group = NioEventLoopGroup::new(1)?;
    let config = DnsConfig::new([server]).search(["unknown.test", "refused.invalid", "inner.test"]);
    let dns = DnsResolver::new(&group, config)?;
    let find = |host| -> Result<Vec<_>> {
        Ok(dns.resolve(host, 80).wait_timeout(PATIENCE)?.iter().map(Address::to_string).collect())
    };
    assert_eq!(find("both.test")?, ["[2001:db8::1]:80", "192.0.2.1:80"]);
    assert_eq!(find("alias.test")?, find("both.test")?);
    assert_eq!(find("four")?, ["192.0.2.4:80"]);
    assert_eq!(find("many.test")?.len(), 100);
    assert_names(&find("gone.test.").unwrap_err(), ErrorKind::Resolve, &["no such host"]);
    assert_names(&find("other.invalid.").unwrap_err(), ErrorKind::Resolve, &["Refused"]);
    Ok(())
}
