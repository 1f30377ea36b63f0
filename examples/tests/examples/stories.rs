//! The examples that print a story and end.

use crate::run;
use crate::support::example;

#[track_caller]
fn assert_tells(name: &str, story: &[&str]) {
    let finished = run(&mut example(name));
    assert_eq!(finished.code, Some(0), "{}", finished.stderr);
    assert_eq!(finished.stdout.lines().collect::<Vec<_>>(), story);
}

#[test]
fn register_by_hand() {
    let story = [
        "added",
        "registered",
        "active",
        "read b\"hello\"",
        "eof",
        "inactive: closed by the peer",
        "unregistered",
        "removed",
    ];
    assert_tells("register_by_hand", &story);
}

#[test]
fn client_and_server() {
    let story = [
        "Hello, Ada! You are number 1.",
        "Hello, Grace! You are number 2.",
        "Hello, Edsger! You are number 3.",
    ];
    assert_tells("client_and_server", &story);
}

#[test]
fn pooled_calls() {
    let story = ["\"one byte at a time\" came back over 2 connections", "the drain has closed 2"];
    assert_tells("pooled_calls", &story);
}

#[test]
fn embedded_codec() {
    let story = [
        r#""Ad" is answered by b"""#,
        r#""a\r\nGrace\n" is answered by b"Hello, Ada!\nHello, Grace!\n""#,
        "a long line: a frame is over the limit of 10 bytes",
        "a silent peer: nothing was read for 30s",
    ];
    assert_tells("embedded_codec", &story);
}

#[test]
fn rpc() {
    let story = [
        "sleep 3600 failed: no reply in 50ms (may have been seen)",
        "shout hello -> HELLO",
        "primes 10000 -> 1229",
        "fly -> cannot fly",
        "crash failed: the connection is lost: cannot read: Connection reset by peer (os error 104) \
         (may have been seen)",
        "shout hello again -> HELLO AGAIN",
    ];
    assert_tells("rpc", &story);
}

#[test]
fn inside_tokio() {
    let story = ["Hello from Tokio, Ada!", "Hello from Tokio, Grace!", "Hello from Tokio, Edsger!"];
    assert_tells("inside_tokio", &story);
}

#[test]
fn timers_and_promises() {
    let story = [
        "squares: [1, 4, 9, 16]",
        "3...",
        "2...",
        "1...",
        "lift-off",
        "orbit 1",
        "orbit 2",
        "a long nap: timed out after 10ms",
        "shut down; the pending reminder was cancelled: true",
        "a late task comes back: the executor has shut down",
        "so this thread runs it instead",
    ];
    assert_tells("timers_and_promises", &story);
}

#[test]
fn custom_driver() {
    let story = [
        "NotStarted    built, with no thread yet",
        "Started       the first task has started the thread",
        "Started       the driver reads \"hello\"",
        "Started       the driver reads \"world\"",
        "ShuttingDown  the driver has nothing left to finish",
        "Shutdown      tasks are refused, and the driver closes",
        "Terminated    the termination future has completed",
    ];
    assert_tells("custom_driver", &story);
}

#[test]
fn nio_task() {
    let story = [
        "provider: opening selector 1",
        "main: the task is registered",
        "client: sent \"before the rebuild\", got \"BEFORE THE REBUILD\"",
        "provider: opening selector 2",
        "main: the selector is rebuilt",
        "client: sent \"after the rebuild\", got \"AFTER THE REBUILD\"",
        "task: unregistered after 2 answers",
        "main: the loop has ended",
    ];
    assert_tells("nio_task", &story);
}

#[test]
fn virtual_time() {
    let story = ["hour 1: backup", "hour 2: backup", "hour 6: backup", "hour 7: backup"];
    assert_tells("virtual_time", &story);
}
