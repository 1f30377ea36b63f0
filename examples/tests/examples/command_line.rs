use std::net::TcpListener;

use crate::run;
use crate::support::example;

#[track_caller]
fn assert_refused(name: &str, args: &[&str], causes: &[&str]) {
    let finished = run(example(name).args(args));
    let first_line = finished.stderr.lines().next().unwrap_or_default();
    for cause in causes {
        assert!(first_line.contains(cause), "{first_line:?} does not name {cause:?}");
    }
    assert!(matches!(finished.code, Some(1 | 2)), "{:?}: {}", finished.code, finished.stderr);
    assert_eq!(finished.stdout, "");
}

#[test]
fn an_address_in_use_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    assert_refused("echo_server", &[&address], &[&address, "in use"]);
    assert_refused("tcp_proxy", &[&address, "--upstream", &address], &[&address, "in use"]);
}

#[test]
fn a_bad_flag_is_named() {
    assert_refused("echo_server", &["--threads", "many"], &["--threads", "many"]);
    assert_refused("echo_server", &["--threads", "99999999999"], &["99999999999"]);
    assert_refused("echo_server", &["--backend", "iocp"], &["--backend", "iocp"]);
    assert_refused("echo_server", &["--verbose"], &["--verbose"]);
    assert_refused("echo_server", &["127.0.0.1"], &["127.0.0.1", "no port"]);
    assert_refused("echo_server", &["127.0.0.1:70000"], &["70000", "port"]);
    assert_refused("echo_server", &["--idle-timeout", "never"], &["--idle-timeout", "never"]);
    assert_refused("echo_server", &["127.0.0.1:0", "--watchdog", "0"], &["watchdog", "above zero"]);
    assert_refused("tcp_proxy", &[], &["--upstream"]);
    for (flag, causes) in [
        ("--send-proxy=v3", ["--send-proxy", "v3"]),
        ("--rate=0", ["--rate", "zero"]),
        ("--dns=nowhere", ["--dns", "nowhere"]),
        ("--via=ftp://a", ["proxy URL", "socks5://"]),
        ("--via=http://a", ["--via", "Unix"]),
    ] {
        assert_refused("tcp_proxy", &["--upstream", "unix:a", flag], &causes);
    }
    for seconds in ["soon", "-1", "nan", "1e99"] {
        let flag = format!("--connect-timeout={seconds}");
        let args = ["--upstream", "127.0.0.1:1", &flag];
        assert_refused("tcp_proxy", &args, &["--connect-timeout", seconds]);
    }
}
