//! Runs every example.

mod axum_router;
mod chat_server;
mod command_line;
mod echo_server;
mod file_server;
mod framed_echo;
mod http_proxy;
mod http_server;
#[path = "../support/identity.rs"]
mod identity;
mod idle_timeout;
mod inside_tokio;
mod manual;
mod mqtt_broker;
mod protocols;
mod redis_server;
mod rpc;
mod signals;
mod simulated_cluster;
mod stories;
#[path = "../support/mod.rs"]
mod support;
mod tcp_proxy;
mod tls;
mod udp_echo;
#[cfg(unix)]
mod unix_sockets;

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::{Command, Stdio};
use std::time::Duration;

use nioxide_test_support::seeded_pattern;
use support::{Process, Server, in_time, round_trip};

struct Finished {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

fn run(command: &mut Command) -> Finished {
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut process = Process(child);
    let (stdout, stderr) = (process.0.stdout.take().unwrap(), process.0.stderr.take().unwrap());
    let (stdout, stderr) = in_time(|| (io::read_to_string(stdout), io::read_to_string(stderr)));
    let code = process.0.wait().unwrap().code();
    Finished { code, stdout: stdout.unwrap(), stderr: stderr.unwrap() }
}

fn assert_echoes_every_size(server: &Server) {
    for len in [0, 1, 2, 63, 64, 1025, 16 << 10, 65_535, 65_536, 131_073, 1 << 20, 64 << 20] {
        let sent = seeded_pattern(len, len);
        assert!(round_trip(&server.connect(), &sent) == sent, "{len} bytes");
    }
}

/// Sends without reading until the server pushes back, and then expects every byte in return.
fn assert_pushes_back_and_loses_nothing(server: &Server) {
    // Far more than the kernel's buffers and the server's backlog hold together.
    let bytes = seeded_pattern(7, 256 << 20);
    let mut stream: TcpStream = server.connect();
    stream.set_write_timeout(Some(Duration::from_millis(500))).unwrap();
    let mut sent = 0;
    loop {
        assert!(sent < bytes.len(), "the server never stopped reading");
        match stream.write(&bytes[sent..]) {
            Ok(len) => sent += len,
            Err(error) if error.kind() == ErrorKind::WouldBlock => break,
            Err(error) => panic!("{error}"),
        }
    }
    assert_eq!(round_trip(&server.connect(), b"others are served"), b"others are served");

    stream.shutdown(Shutdown::Write).unwrap();
    let mut reply = Vec::new();
    stream.read_to_end(&mut reply).unwrap();
    assert!(reply == bytes[..sent], "{} of {sent} bytes came back", reply.len());
}
