//! Groups on the back end under test.

use nioxide_bootstrap::executor::ExecutorBuilder;

use super::*;

pub(crate) type Group = IoEventLoopGroup;

/// A group whose threads have not started.
pub(crate) fn try_group(
    backend: Backend,
    threads: usize,
    settings: impl FnOnce(ExecutorBuilder) -> ExecutorBuilder,
) -> Result<Group> {
    Group::builder(backend).threads(threads).executor(settings).build()
}

/// A group whose threads run, so that a census includes them. A failure of its driver, which no
/// fault of a user's or a peer's may cause, would stop it for good.
pub(crate) fn group(backend: Backend, threads: usize) -> Group {
    let group = try_group(backend, threads, |settings| settings.error_pause(NEVER)).unwrap();
    group.iter().for_each(|event_loop| done(event_loop.submit(|| ())));
    group
}

pub(crate) fn registered_channels(group: &impl EventLoopGroup) -> usize {
    group.group_handle().iter().map(EventLoop::registered_channels).sum()
}

/// Has no deadline to fall back on, so it ends only if everything closes by itself.
pub(crate) fn shut_down<G: EventExecutorGroup>(group: &G) -> PromiseFuture<()> {
    group.shutdown_gracefully_with(Duration::ZERO, NEVER)
}

/// Keeps a loop inside a task until the returned guard is dropped.
pub(crate) fn stall(event_loop: &impl EventExecutor) -> impl Sized + 'static {
    let (release, released) = std::sync::mpsc::channel::<()>();
    let (begin, begun) = promise();
    let stalling = move || {
        begin.try_complete(Ok(()));
        _ = released.recv_timeout(PATIENCE);
    };
    event_loop.execute(stalling).unwrap();
    done(begun);
    release
}
