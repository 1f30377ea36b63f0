use std::collections::HashSet;
use std::net::TcpListener;
use std::sync::mpsc::channel;

use nioxide_bootstrap::event_loop::LeastLoadedChooser;
use nioxide_test_support::on_each_backend;

use super::site::Site;
use super::*;

on_each_backend!(
    least_loaded_evens_out_what_round_robin_skews,
    least_loaded_spreads_a_burst_that_no_loop_has_seen_yet,
    each_loop_serves_what_its_own_listener_accepts,
    listeners_per_loop_fail_together_on_a_port_in_use,
    #[cfg(target_os = "linux")]
    pinned_loops_take_the_cores_in_turn,
);

fn least_loaded(backend: Backend) -> IoEventLoopGroup {
    let builder = IoEventLoopGroup::builder(backend).threads(2);
    builder.chooser(LeastLoadedChooser::default()).build().unwrap()
}

fn channels(group: &IoEventLoopGroup) -> Vec<usize> {
    group.iter().map(|event_loop| event_loop.metrics().channels).collect()
}

/// How far apart the loops' loads are after long and short connections have come in turn.
fn skew(group: IoEventLoopGroup) -> usize {
    let site = Site::on(group, |it| it, echo);
    let long_and_short = |()| {
        let (long, short) = (site.accept(""), site.accept(""));
        done(short.1.close());
        site.settle();
        long
    };
    let _long = [(); 16].map(long_and_short);
    let channels = channels(&site.group);
    channels[0].abs_diff(channels[1])
}

fn least_loaded_evens_out_what_round_robin_skews(backend: Backend) {
    // One loop has the listener too.
    assert_eq!(skew(IoEventLoopGroup::new(backend, 2).unwrap()), 15);
    assert_eq!(skew(least_loaded(backend)), 1);
}

fn least_loaded_spreads_a_burst_that_no_loop_has_seen_yet(backend: Backend) {
    let (boss, workers) = (IoEventLoopGroup::new(backend, 1).unwrap(), least_loaded(backend));
    let server = done(ServerBootstrap::new(&boss, &workers).child_handler(echo).bind(ANY_PORT));
    let hold = |event_loop: &nioxide_bootstrap::channel::EventLoopHandle| {
        let ((release, held), (started, is_held)) = (channel::<()>(), channel());
        event_loop.submit(move || (started.send(()), held.recv_timeout(PATIENCE)));
        next(&is_held);
        release
    };
    let holds: Vec<_> = workers.iter().map(hold).collect();
    let clients = [(); 20].map(|()| dial(&server));
    eventually(|| workers.iter().map(|it| it.metrics().pending_tasks).sum::<usize>() == 20);
    drop(holds);
    clients.iter().for_each(assert_echoes);
    assert_eq!(channels(&workers), [10, 10]);
}

fn each_loop_serves_what_its_own_listener_accepts(backend: Backend) {
    let group = IoEventLoopGroup::new(backend, 3).unwrap();
    let site = Site::on(group, |it| it.listener_per_loop(true), echo);
    assert_eq!(channels(&site.group), [1, 1, 1]);

    let connections = [(); 64].map(|()| site.accept(""));
    let mut loops = HashSet::new();
    for (client, child) in &connections {
        assert_echoes(client);
        assert_eq!(child.event_loop(), child.parent().unwrap().event_loop());
        loops.insert(site.group.iter().position(|it| Some(it) == child.event_loop().as_ref()));
    }
    if cfg!(target_os = "linux") {
        assert_eq!(loops.len(), 3);
    }
    assert_eq!(done(site.server.drain(PATIENCE)).finished, 64);
    done(site.server.closed());
    assert_eq!(channels(&site.group), [0, 0, 0]);
}

fn listeners_per_loop_fail_together_on_a_port_in_use(backend: Backend) {
    let group = IoEventLoopGroup::new(backend, 3).unwrap();
    let occupant = TcpListener::bind(ANY_PORT).unwrap();
    let taken = occupant.local_addr().unwrap();
    let bootstrap = ServerBootstrap::with_group(&group).listener_per_loop(true).child_handler(echo);
    assert_names(&failed(bootstrap.bind(taken)), ErrorKind::Io, &[&taken.to_string()]);
    group.iter().for_each(|event_loop| done(event_loop.submit(|| ())));
    assert_eq!(channels(&group), [0, 0, 0]);
}

#[cfg(target_os = "linux")]
fn pinned_loops_take_the_cores_in_turn(backend: Backend) {
    use rustix::thread::{CpuSet, sched_getaffinity};

    fn allowed_cores() -> Vec<usize> {
        let allowed = sched_getaffinity(None).unwrap();
        (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect()
    }
    let cores_of = |group: IoEventLoopGroup| -> Vec<_> {
        group.iter().map(|event_loop| done(event_loop.submit(allowed_cores))).collect()
    };
    let (all, builder) = (allowed_cores(), || IoEventLoopGroup::builder(backend).threads(3));
    let (last, in_turn) = (all[all.len() - 1], [0, 1, 2].map(|index| [all[index % all.len()]]));

    assert_eq!(cores_of(builder().pin_to_cores().build().unwrap()), in_turn);
    assert_eq!(cores_of(builder().pin_to([last]).build().unwrap()), [[last]; 3]);
    assert_eq!(cores_of(builder().build().unwrap()), vec![all; 3]);
    for cores in [vec![], vec![last, usize::MAX]] {
        let error = builder().pin_to(cores.clone()).build().unwrap_err();
        assert_names(&error, ErrorKind::InvalidInput, &[&format!("{cores:?}")]);
    }
}
