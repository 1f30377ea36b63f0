//! Load, while two upstreams stop and start in turn.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, thread};

use nioxide_bootstrap::prelude::*;
use nioxide_handlers::http1::{Aggregator, Http1Server, response_to};
use nioxide_test_support::{backends, comes_true};

use super::{Origin, PATIENCE, Peer, proxy};
use crate::support;

#[test]
fn no_response_is_wrong_or_crossed() {
    for backend in backends() {
        load(backend, 8, |restarts| restarts < 12);
    }
}

#[test]
#[ignore = "it takes a minute on each back end"]
fn a_minute_of_it_leaves_no_growth() {
    for backend in backends() {
        let start = Instant::now();
        let resident = load(backend, 64, |_| start.elapsed() < Duration::from_secs(60));
        let (early, late) = (resident[resident.len() / 4], resident[resident.len() - 1]);
        println!("{backend}: {early} KiB resident after a quarter, and {late} KiB at the end");
        assert!(late <= early + 512);
    }
}

/// The bodies of the POSTs that have arrived.
type Posts = Arc<Mutex<HashSet<Bytes>>>;

/// It answers with the path and the body, or with a 409 to a POST that has come before.
fn start_upstream(port: &Origin, posts: &Posts) -> (NioEventLoopGroup, Server) {
    let (group, posts) = (NioEventLoopGroup::new(1).unwrap(), Arc::clone(posts));
    let server = ServerBootstrap::with_group(&group).child_handler(move |pipeline| {
        let pipeline = Http1Server::new().add_to(pipeline).inbound(Aggregator::new(1024));
        let posts = Arc::clone(&posts);
        pipeline.on_read(move |ctx, request| {
            let (path, body) = (request.uri().path().to_owned(), request.body().to_vec());
            let is_repeated =
                !body.is_empty() && !posts.lock().unwrap().insert(body.clone().into());
            let mut response = response_to(request, [path.as_bytes(), &body].concat());
            if is_repeated {
                *response.status_mut() = 409.try_into().unwrap();
            }
            ctx.write_and_flush(response)
        })
    });
    (group, server.bind(port.address()).wait().unwrap())
}

/// Every GET must succeed. A POST may fail, but only with a 502.
fn ask(client: &mut Peer, token: &str, is_post: bool) -> bool {
    let (method, body) = if is_post { ("POST", token) } else { ("GET", "") };
    let length = body.len();
    client.send(&format!(
        "{method} /{token} HTTP/1.1\r\nHost: site\r\nContent-Length: {length}\r\n\r\n{body}"
    ));
    let response = client.response();
    let has_failed = is_post && response.0 == 502;
    assert!(has_failed || response == (200, format!("/{token}{body}")), "{token}: {response:?}");
    has_failed
}

/// Returns the proxy's resident memory after each restart, in KiB.
fn load(backend: Backend, clients: usize, goes_on: impl Fn(usize) -> bool) -> Vec<usize> {
    // Each keeps its port from other tests while no server has it.
    let ports = [(); 2].map(|()| Origin::down());
    ports.iter().for_each(|it| it.0.set_reuse_address(true).unwrap());
    let (proxy, posts) = (proxy(backend, &ports.each_ref(), &[]), Posts::default());
    let mut upstreams = ports.each_ref().map(|port| Some(start_upstream(port, &posts)));
    let answered: Vec<_> = (0..clients).map(|_| AtomicUsize::new(0)).collect();
    let (is_over, failed, mut resident) = (AtomicBool::new(false), AtomicUsize::new(0), Vec::new());
    let totals = || answered.iter().map(|it| it.load(Relaxed));
    // So no request meets more than one change, and one upstream is there for all of it.
    let all_go_on = || {
        let before: Vec<_> = totals().collect();
        comes_true(|| totals().zip(&before).all(|(now, before)| now > before + 20))
    };
    thread::scope(|scope| {
        for (name, count) in answered.iter().enumerate() {
            let (mut client, is_over, failed) = (Peer::of(&proxy), &is_over, &failed);
            scope.spawn(move || {
                while !is_over.load(Relaxed) {
                    let number = count.load(Relaxed);
                    let has_failed = ask(&mut client, &format!("{name}.{number}"), number % 4 == 0);
                    failed.fetch_add(has_failed.into(), Relaxed);
                    count.fetch_add(1, Relaxed);
                }
            });
        }
        while goes_on(resident.len()) && all_go_on() {
            let turn = resident.len() % 2;
            let (group, server) = upstreams[turn].take().unwrap();
            if resident.len() % 4 < 2 {
                server.drain(PATIENCE).wait().unwrap();
            }
            group.shutdown().wait().unwrap();
            if !all_go_on() {
                break;
            }
            upstreams[turn] = Some(start_upstream(&ports[turn], &posts));
            resident.push(resident_kib(&proxy));
        }
        is_over.store(true, Relaxed);
    });
    assert!(!goes_on(resident.len()), "the clients have stood still");
    let (restarts, requests) = (resident.len(), totals().sum::<usize>());
    println!("{backend}: {requests} requests, {restarts} restarts, {failed:?} POSTs got a 502");

    drop(upstreams);
    let descriptors =
        || fs::read_dir(format!("/proc/{}/fd", proxy.process.0.id())).unwrap().count();
    assert!(comes_true(|| descriptors() < 16), "{} descriptors are left", descriptors());
    resident
}

fn resident_kib(proxy: &support::Server) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", proxy.process.0.id())).unwrap();
    let line = status.lines().find_map(|it| it.strip_prefix("VmRSS:")).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}
