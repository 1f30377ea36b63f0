use std::sync::mpsc::channel;
use std::time::Instant;

use nioxide_bootstrap::event_loop::LoopMetrics;
use nioxide_bootstrap::executor::{ExecutorState, LocalExecutor};
use nioxide_test_support::on_each_backend;

use super::site::Site;
use super::*;

on_each_backend!(
    traffic_is_counted_to_the_byte,
    datagrams_are_counted_to_the_byte,
    a_stuck_loop_shows_its_queue_and_grows_busy,
    an_idle_loop_grows_idle_and_is_not_woken_by_a_look,
    timers_count_from_being_set_until_they_end,
    panics_of_tasks_and_handlers_are_counted,
    pooled_memory_follows_the_pool_and_ends_with_the_loop,
);

fn one_loop(backend: Backend) -> IoEventLoopGroup {
    IoEventLoopGroup::new(backend, 1).unwrap()
}

fn look(group: &IoEventLoopGroup) -> LoopMetrics {
    group.next().metrics()
}

fn traffic_is_counted_to_the_byte(backend: Backend) {
    const REPLY: u64 = 8 << 20;
    let site = Site::on(
        one_loop(backend),
        |it| it,
        |pipeline| {
            pipeline.on_read(|ctx, bytes| match &*bytes {
                b"large" => ctx.write_and_flush(vec![0; REPLY as usize]),
                _ => ctx.write_and_flush(bytes),
            })
        },
    );
    let (client, child) = site.accept("large");
    assert_eq!(io::copy(&mut (&client).take(REPLY), &mut io::sink()).unwrap(), REPLY);
    assert_echoes(&client);
    assert_eq!(look(&site.group).channels, 2);
    done(child.close());
    let LoopMetrics { channels, bytes_in, bytes_out, pending_bytes, .. } = look(&site.group);
    assert_eq!((channels, bytes_in, bytes_out, pending_bytes), (1, 9, REPLY + 4, 0));
}

fn datagrams_are_counted_to_the_byte(backend: Backend) {
    let group = one_loop(backend);
    let server = DatagramBootstrap::new(&group)
        .handler(|pipeline| pipeline.on_read(|ctx, datagram| ctx.write_and_flush(datagram)));
    let server = done(server.bind(ANY_PORT));
    let client = std::net::UdpSocket::bind(ANY_PORT).unwrap();
    client.set_read_timeout(Some(PATIENCE)).unwrap();
    for len in [0, 7, 1000] {
        client.send_to(&vec![0; len], address_of(&server)).unwrap();
        assert_eq!(client.recv(&mut [0; 2000]).unwrap(), len);
    }
    done(server.close());
    assert_eq!((look(&group).bytes_in, look(&group).bytes_out), (1007, 1007));
}

fn a_stuck_loop_shows_its_queue_and_grows_busy(backend: Backend) {
    let builder = IoEventLoopGroup::builder(backend).threads(1);
    let group = builder.executor(|it| it.max_pending_tasks(16)).build().unwrap();
    let ((release, held), (started, is_stuck)) = (channel::<()>(), channel());
    group.submit(move || (started.send(()), held.recv_timeout(PATIENCE)));
    next(&is_stuck);
    assert_eq!((0..19).filter(|_| group.execute(|| ()).is_err()).count(), 3);

    let before = look(&group);
    assert_eq!((before.pending_tasks, before.rejections), (16, 3));
    eventually(|| look(&group).busy > before.busy + Duration::from_millis(5));
    assert_eq!(look(&group).idle, before.idle);

    drop(release);
    done(group.shutdown_gracefully_with(Duration::ZERO, PATIENCE));
    assert!(group.execute(|| ()).is_err());
    let LoopMetrics { state, pending_tasks, rejections, .. } = look(&group);
    assert_eq!((state, pending_tasks, rejections), (ExecutorState::Terminated, 0, 4));
}

fn an_idle_loop_grows_idle_and_is_not_woken_by_a_look(backend: Backend) {
    let built = Instant::now();
    let group = one_loop(backend);
    assert_eq!(
        (look(&group).state, look(&group).busy),
        (ExecutorState::NotStarted, Duration::ZERO)
    );
    let fall_asleep = || {
        done(group.submit(|| ()));
        let awake = look(&group);
        eventually(|| look(&group).idle > awake.idle + Duration::from_millis(5));
        look(&group)
    };
    let asleep = fall_asleep();
    eventually(|| look(&group).idle > asleep.idle + Duration::from_millis(5));
    let later = look(&group);
    assert_eq!((later.busy, later.wake_ups), (asleep.busy, asleep.wake_ups));
    assert!(later.idle <= built.elapsed());
    assert_eq!(fall_asleep().wake_ups, asleep.wake_ups + 1);
}

fn timers_count_from_being_set_until_they_end(backend: Backend) {
    let group = one_loop(backend);
    let (fired, has_fired) = channel();
    let set = done(group.submit(move || {
        let local = LocalExecutor::current().unwrap();
        let timers = [(); 3].map(|()| local.schedule(Duration::MAX, || ()).unwrap());
        local.cancel_timer(timers[0]);
        local.schedule(Duration::ZERO, move || _ = fired.send(())).unwrap();
        local.handle().metrics().timers
    }));
    next(&has_fired);
    assert_eq!((set, look(&group).timers), (3, 2));
    done(group.shutdown_gracefully_with(Duration::ZERO, PATIENCE));
    assert_eq!(look(&group).timers, 0);
}

fn panics_of_tasks_and_handlers_are_counted(backend: Backend) {
    let panicking = |pipeline: Pipeline| pipeline.on_read(|_, _| panic!("in a handler"));
    let site = Site::on(one_loop(backend), |it| it, panicking);
    failed(site.group.submit(|| panic!("in a task")));
    assert_eq!(look(&site.group).panics, 1);
    assert_closed(&site.accept("!").0);
    assert_eq!(look(&site.group).panics, 2);
}

fn pooled_memory_follows_the_pool_and_ends_with_the_loop(backend: Backend) {
    let (keep, kept) = channel();
    let site = Site::on(
        one_loop(backend),
        |it| it,
        move |pipeline| {
            let keep = keep.clone();
            pipeline.on_read(move |_, bytes| Ok(_ = keep.send(bytes)))
        },
    );
    assert_eq!(look(&site.group).pooled_bytes, 0);
    let (mut client, _) = site.accept("");
    let mut receive = || {
        client.write_all(&[0; 1000]).unwrap();
        (next(&kept), look(&site.group).pooled_bytes)
    };
    let (first, one_block) = receive();
    let (second, two_blocks) = receive();
    assert_eq!(two_blocks, one_block + 1024);
    drop((first, second));
    assert_eq!(receive().1, two_blocks);
    done(site.group.shutdown_gracefully_with(Duration::ZERO, PATIENCE));
    assert_eq!(look(&site.group).pooled_bytes, 0);
}

#[test]
fn selector_rebuilds_are_counted() {
    let group = group(1);
    for rebuilds in 1..=2 {
        done(group.next().rebuild_selector());
        assert_eq!(group.next().metrics().selector_rebuilds, rebuilds);
    }
}
