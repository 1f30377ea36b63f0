//! The choice of a back end in a build without the feature `io-uring`.

use nioxide_event_loop::{Backend, ErrorKind, EventExecutorGroup, EventLoop, IoEventLoopGroup};

#[test]
fn an_automatic_group_runs_on_mio() {
    let group = IoEventLoopGroup::new(Backend::Auto, 1).unwrap();
    assert_eq!(group.next().backend(), Backend::Nio);
}

#[test]
fn a_forced_group_names_the_feature() {
    let error = IoEventLoopGroup::new(Backend::Uring, 1).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io);
    assert!(error.to_string().contains("the cargo feature `io-uring`"), "{error}");
}
