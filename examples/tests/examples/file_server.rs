use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;
use std::path::Path;

use nioxide_test_support::{TempDir, backends};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Server, example, in_time, pattern, round_trip};

fn serve(root: &Path, backend: &str) -> Server {
    let root = root.to_str().unwrap();
    Server::start(
        "file_server",
        &["127.0.0.1:0", "--threads", "1", "--backend", backend, "--root", root],
    )
}

fn reply(content: &[u8]) -> Vec<u8> {
    [format!("OK {}\n", content.len()).as_bytes(), content].concat()
}

#[test]
fn answers_pipelined_requests_in_order_after_the_client_has_half_closed() {
    let (files, large) = (TempDir::new(), pattern(5, 20 << 20));
    fs::create_dir(files.path().join("sub")).unwrap();
    for (name, content) in [("large", &*large), ("empty", b""), ("sub/a b", b"small")] {
        fs::write(files.path().join(name), content).unwrap();
    }
    // More files than may wait at once, so that the server has to stop reading.
    let requests = ["large\r\nempty\nmissing\n", &"./sub/a b\n".repeat(2000)].concat();
    let missing = b"ERR not found\n".to_vec();
    let replies = [reply(&large), reply(b""), missing, reply(b"small").repeat(2000)].concat();
    for backend in backends() {
        let server = serve(files.path(), &backend.to_string());
        assert!(round_trip(&server.connect(), requests.as_bytes()) == replies, "on {backend}");
    }
}

#[test]
fn serves_only_regular_files_under_its_directory() {
    let files = TempDir::new();
    let [root, sibling] = ["root", "root2"].map(|name| files.path().join(name));
    for directory in [&root, &sibling] {
        fs::create_dir(directory).unwrap();
        fs::write(directory.join("file"), "text").unwrap();
    }
    symlink(sibling.join("file"), root.join("to_a_file")).unwrap();
    symlink(&sibling, root.join("to_a_directory")).unwrap();
    symlink("file", root.join("to_a_neighbour")).unwrap();
    let _socket = UnixListener::bind(root.join("socket")).unwrap();

    let (server, absolute) = (serve(&root, "nio"), sibling.join("file"));
    let ask = |name: &[u8]| round_trip(&server.connect(), &[name, b"\n"].concat());
    let outside = ["../root2/file", "../root/file", "to_a_file", "to_a_directory/file"];
    for name in outside.into_iter().chain([absolute.to_str().unwrap(), "", ".", "socket", "file\0"])
    {
        assert_eq!(ask(name.as_bytes()), b"ERR not found\n", "{name:?}");
    }
    assert_eq!(ask(b"\xff"), b"ERR not found\n");
    assert_eq!(ask(b"to_a_neighbour"), reply(b"text"));
}

#[test]
fn a_signal_lets_a_download_finish() {
    let (files, large) = (TempDir::new(), pattern(6, 20 << 20));
    fs::write(files.path().join("large"), &large).unwrap();
    let mut server = serve(files.path(), "auto");
    let (mut client, mut received) = (server.connect(), vec![0]);
    client.write_all(b"large\n").unwrap();
    client.read_exact(&mut received).unwrap();
    kill_process(Pid::from_child(&server.process.0), Signal::TERM).unwrap();
    client.read_to_end(&mut received).unwrap();
    assert!(received == reply(&large));
    assert!(in_time(move || server.process.0.wait().unwrap()).success());
}

#[test]
fn a_root_that_is_no_directory_is_named() {
    let files = TempDir::new();
    let failed = crate::run(example("file_server").arg("--root").arg(files.unused_path()));
    let first_line = failed.stderr.lines().next().unwrap();
    assert!(failed.code == Some(2) && first_line.contains("No such file"), "{}", failed.stderr);
}
