use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::rc::Rc;
use std::sync::mpsc::{self, Receiver, Sender};

use nioxide_event_loop::mio::event::Source;
use nioxide_event_loop::mio::{self, Interest, Registry, Token};
use nioxide_event_loop::{AfterReady, Error, ErrorKind, NioTask, NioTaskHandle, Ready, Result};

use crate::support::*;

#[derive(Debug)]
enum Report {
    Byte(u8),
    Eof,
    Writable,
    Unregistered(Option<Error>, mio::net::TcpStream),
}

/// Reads one byte per call, and does what that byte says.
struct Obedient {
    stream: mio::net::TcpStream,
    report: Sender<Report>,
}

impl NioTask for Obedient {
    fn source(&mut self) -> &mut dyn Source {
        &mut self.stream
    }

    fn channel_ready(&mut self, ready: Ready) -> Result<AfterReady> {
        if ready.is_writable() {
            let _ = self.report.send(Report::Writable);
        }
        let mut byte = [0];
        let (report, next) = match (self.stream.read(&mut byte), byte[0]) {
            (Err(e), _) if e.kind() == io::ErrorKind::WouldBlock => return Ok(AfterReady::Wait),
            (Err(e), _) => return Err(e.into()),
            (Ok(0), _) => (Report::Eof, AfterReady::Cancel),
            (_, b'C') => return Ok(AfterReady::Cancel),
            (_, b'F') => return Err(Error::other("on purpose")),
            (_, b'P') => panic!("on purpose"),
            (_, byte) => (Report::Byte(byte), AfterReady::Again),
        };
        let _ = self.report.send(report);
        Ok(next)
    }

    fn channel_unregistered(self: Box<Self>, cause: Option<Error>) {
        let _ = self.report.send(Report::Unregistered(cause, self.stream));
    }
}

fn obedient() -> (TcpStream, Obedient, Receiver<Report>) {
    let ((client, server), (report, reports)) = (connected_pair(), mpsc::channel());
    (client, Obedient { stream: mio::net::TcpStream::from_std(server.into()), report }, reports)
}

fn registered(test: &TestLoop) -> (TcpStream, NioTaskHandle, Receiver<Report>) {
    let (client, task, reports) = obedient();
    (client, finish(test.event_loop.register_task(task, Interest::READABLE)).unwrap(), reports)
}

#[track_caller]
fn assert_served(mut client: &TcpStream, reports: &Receiver<Report>) {
    client.write_all(b"abc").unwrap();
    for expected in *b"abc" {
        assert!(matches!(receive(reports), Report::Byte(byte) if byte == expected));
    }
}

#[track_caller]
fn cause_of_end(reports: &Receiver<Report>) -> Option<ErrorKind> {
    match receive(reports) {
        Report::Unregistered(cause, _) => cause.map(|cause| cause.kind()),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_task_is_served_until_its_source_hangs_up() {
    let test = TestLoop::new();
    let (client, _, reports) = registered(&test);
    assert_served(&client, &reports);
    assert_served(&client, &reports);
    drop(client);
    assert!(matches!(receive(&reports), Report::Eof));
    assert_eq!(cause_of_end(&reports), None);
}

#[test]
fn a_task_that_ends_itself_is_told_why_and_the_loop_goes_on() {
    let test = TestLoop::new();
    let endings = [(b"F", Some(ErrorKind::Other)), (b"P", Some(ErrorKind::Panicked)), (b"C", None)];
    for (order, cause) in endings {
        let (mut client, _, reports) = registered(&test);
        client.write_all(order).unwrap();
        assert_eq!(cause_of_end(&reports), cause);
    }
}

#[test]
fn a_cancelled_task_gets_its_source_back_fit_for_another_loop() {
    let (first, second) = (TestLoop::new(), TestLoop::new());
    let (client, handle, reports) = registered(&first);
    finish(handle.cancel()).unwrap();
    let Report::Unregistered(None, stream) = receive(&reports) else { panic!("not cancelled") };
    finish(handle.cancel()).unwrap();
    let refusal = finish(handle.set_interest(Interest::WRITABLE)).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::NotRegistered);

    let (report, reports) = mpsc::channel();
    finish(second.event_loop.register_task(Obedient { stream, report }, Interest::READABLE))
        .unwrap();
    finish(first.shut_down(FOREVER)).unwrap();
    assert_served(&client, &reports);
}

#[test]
fn a_changed_interest_applies_and_survives_a_rebuild() {
    let test = TestLoop::new();
    let (_client, handle, reports) = registered(&test);
    finish(handle.set_interest(Interest::WRITABLE)).unwrap();
    assert!(matches!(receive(&reports), Report::Writable));

    let event_loop = test.event_loop.clone();
    let (reports, rebuilt) = test.run(move |_| {
        reports.try_iter().for_each(drop);
        (reports, event_loop.rebuild_selector())
    });
    finish(rebuilt).unwrap();
    assert!(matches!(receive(&reports), Report::Writable));
}

#[test]
fn a_task_survives_a_rebuild() {
    let test = TestLoop::new();
    let (client, handle, reports) = registered(&test);
    finish(test.event_loop.rebuild_selector()).unwrap();
    assert_served(&client, &reports);
    finish(handle.cancel()).unwrap();
    assert_eq!(cause_of_end(&reports), None);
}

#[test]
fn a_task_that_cannot_move_is_told_why() {
    struct RegistersOnce(bool, Sender<Option<Error>>);
    impl Source for RegistersOnce {
        fn register(&mut self, _: &Registry, _: Token, _: Interest) -> io::Result<()> {
            let again = std::mem::replace(&mut self.0, true);
            if again { Err(io::Error::other("only once")) } else { Ok(()) }
        }

        fn reregister(&mut self, _: &Registry, _: Token, _: Interest) -> io::Result<()> {
            Ok(())
        }

        fn deregister(&mut self, _: &Registry) -> io::Result<()> {
            Ok(())
        }
    }
    impl NioTask for RegistersOnce {
        fn source(&mut self) -> &mut dyn Source {
            self
        }

        fn channel_ready(&mut self, _: Ready) -> Result<AfterReady> {
            Ok(AfterReady::Wait)
        }

        fn channel_unregistered(self: Box<Self>, cause: Option<Error>) {
            self.1.send(cause).unwrap();
        }
    }

    let (test, (sender, cause)) = (TestLoop::new(), mpsc::channel());
    let task = RegistersOnce(false, sender);
    finish(test.event_loop.register_task(task, Interest::READABLE)).unwrap();
    finish(test.event_loop.rebuild_selector()).unwrap();
    assert_eq!(receive(&cause).unwrap().to_string(), "cannot move to a new selector: only once");
}

#[test]
fn a_shutdown_ends_a_task_without_a_cause_and_refuses_new_ones() {
    let shutdowns: [fn(&TestLoop) -> _; 2] = [
        |test| test.shut_down(FOREVER),
        |t| nioxide_event_loop::EventExecutor::shutdown(&t.event_loop),
    ];
    for shut_down in shutdowns {
        let test = TestLoop::new();
        let (_client, _, reports) = registered(&test);
        finish(shut_down(&test)).unwrap();
        assert_eq!(cause_of_end(&reports), None);

        let (_client, late, reports) = obedient();
        let refusal = finish(test.event_loop.register_task(late, Interest::READABLE)).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Shutdown);
        assert_eq!(cause_of_end(&reports), Some(ErrorKind::Shutdown));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn an_interest_in_neither_reading_nor_writing_is_refused() {
    let (test, (_client, task, reports)) = (TestLoop::new(), obedient());
    let refusal = finish(test.event_loop.register_task(task, Interest::PRIORITY)).unwrap_err();
    assert!(refusal.to_string().contains("PRIORITY"), "{refusal}");
    assert_eq!(cause_of_end(&reports), Some(ErrorKind::InvalidInput));
}

#[test]
fn a_local_task_registers_only_on_its_own_loop() {
    struct NotSend {
        task: Obedient,
        _shared: Rc<()>,
    }
    impl NioTask for NotSend {
        fn source(&mut self) -> &mut dyn Source {
            self.task.source()
        }

        fn channel_ready(&mut self, ready: Ready) -> Result<AfterReady> {
            self.task.channel_ready(ready)
        }
    }

    let (home, elsewhere) = (TestLoop::new(), TestLoop::new());
    let register_from = |test: &TestLoop, task| {
        let event_loop = home.event_loop.clone();
        test.run(move |_| {
            event_loop
                .register_local_task(NotSend { task, _shared: Rc::new(()) }, Interest::READABLE)
        })
    };
    let refusal = register_from(&elsewhere, obedient().1).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::InvalidState);
    let (client, task, reports) = obedient();
    register_from(&home, task).unwrap();
    assert_served(&client, &reports);
}
