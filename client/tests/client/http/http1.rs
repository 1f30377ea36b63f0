//! HTTP/1.1, against servers that send exact bytes.

use super::*;

const HEAD_END: &str = "\r\n\r\n";
const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";

#[test]
fn interim_responses_are_passed_over_and_consume_no_request() {
    simulate(|site| {
        site.script(80, async |mut peer, _, _| {
            read_to(&mut peer, HEAD_END).await?;
            peer.send("HTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\n").await?;
            peer.send("HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\n").await?;
            read_to(&mut peer, "upload").await?;
            peer.send("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 102 Processing\r\n\r\n").await?;
            sleep(SECOND).await?;
            peer.send("HTTP/1.1 201 Created\r\ncontent-length: 4\r\n\r\nmade").await?;
            read_to(&mut peer, HEAD_END).await?;
            Ok(peer.send(OK).await?)
        })?;
        let client = site.client().build()?;
        let response = site.send(&client, request(Method::HEAD, "http://server", String::new()))?;
        assert_eq!((response.status().as_u16(), site.text(response)?), (200, String::new()));
        let post = Request::post("http://server").header("expect", "100-continue");
        let response = site.send(&client, post.body("upload".to_owned()).unwrap())?;
        assert_eq!((response.status().as_u16(), site.text(response)?), (201, "made".into()));
        assert_eq!(
            (site.get(&client, "http://server")?, client.metrics().opened),
            ("ok".into(), 1)
        );
        Ok(())
    });
}

#[test]
fn a_cut_body_is_an_error_and_only_one_with_no_framing_ends_at_eof() {
    const RESTS: [&str; 6] = [
        "transfer-encoding: chunked\r\n\r\n2\r\nab\r\n",
        "transfer-encoding: chunked\r\n\r\n2\r\nab\r\n0\r\nx-sum: 1\r\n",
        "transfer-encoding: chunked\r\n\r\n3\r\nab",
        "content-length: 3\r\n\r\nab",
        "\r\nreset",
        "\r\nwhole",
    ];
    simulate(|site| {
        site.script(80, async |mut peer, number, _| {
            read_to(&mut peer, HEAD_END).await?;
            peer.send(format!("HTTP/1.1 200 OK\r\n{}", RESTS[number])).await?;
            sleep(SECOND).await?;
            if RESTS[number].ends_with("reset") { peer.channel().abort().await } else { Ok(()) }
        })?;
        let client = site.client().build()?;
        for kind in [[ErrorKind::Closed; 4].as_slice(), &[ErrorKind::Io]].concat() {
            let error = site.text(site.sim.block_on(client.get("http://server"))??).unwrap_err();
            assert_eq!(error.kind(), kind, "{error}");
        }
        assert_eq!(site.get(&client, "http://server")?, "whole");
        Ok(())
    });
}

/// Answers the first request of each connection, and meets the second as its path says.
async fn answer_once(mut peer: Peer, number: usize, log: Log) -> Result<()> {
    let line = |text: &str| format!("{number} {}", text.split_once(" HTTP/").unwrap().0);
    let first = read_request(&mut peer).await?;
    log.add(line(&first));
    let body = first.split_once(HEAD_END).unwrap().1;
    let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", body.len());
    peer.send(head + body).await?;

    let second = read_request(&mut peer).await?;
    log.add(line(&second));
    if second.contains(" /reset ") {
        peer.channel().abort();
    } else if second.contains(" /begun ") {
        peer.send("HTTP/1.1 2").await?;
    }
    Ok(())
}

/// Whatever comes until the client pauses.
async fn read_request(peer: &mut Peer) -> Result<String> {
    let mut input = String::new();
    while let Ok(more) =
        timeout(if input.is_empty() { 60 * SECOND } else { SECOND }, peer.recv()).await
    {
        input += str::from_utf8(&more?.ok_or_else(|| Error::other("the client has closed"))?)?;
    }
    Ok(input)
}

#[test]
fn when_a_reused_connection_ends_only_an_idempotent_request_with_no_reply_is_repeated() {
    let unanswered = LeaseProgress::Unanswered { was_reused: true };
    for (method, path, failure) in [
        (Method::GET, "/eof", None),
        (Method::PUT, "/reset", None),
        (Method::POST, "/eof", Some(unanswered)),
        (Method::POST, "/reset", Some(unanswered)),
        (Method::PUT, "/begun", Some(LeaseProgress::Answered)),
    ] {
        simulate(|site| {
            site.script(80, answer_once)?;
            let client = site.client().build()?;
            site.get(&client, "http://server")?;
            let url = format!("http://server{path}");
            let mut expected = vec!["0 GET /".to_owned(), format!("0 {method} {path}")];
            match site.send(&client, request(method.clone(), &url, "body".to_owned())) {
                Ok(response) => {
                    assert_eq!((site.text(response)?, failure), ("body".into(), None));
                    expected.push(format!("1 {method} {path}"));
                }
                Err(error) => {
                    assert_eq!(
                        (error.may_have_been_seen(), Some(error.progress())),
                        (true, failure)
                    );
                }
            }
            assert_eq!(site.log.take(), expected);
            Ok(())
        });
    }
}

#[test]
fn a_streamed_body_is_repeated_only_while_it_is_short() {
    simulate(|site| {
        site.script(80, answer_once)?;
        let client = site.client().build()?;
        let put = |len: usize| {
            let pieces = ["a", "b", "c"].map(|it| Ok(it.repeat(len).into()));
            site.send(
                &client,
                request(Method::PUT, "http://server", Pieces::every(SECOND / 9, pieces)),
            )
        };
        site.get(&client, "http://server")?;
        assert_eq!(site.text(put(1)?)?, "abc");
        assert!(put(200_000).unwrap_err().may_have_been_seen());
        assert_eq!(site.log.take(), ["0 GET /", "0 PUT /", "1 PUT /", "1 PUT /"]);
        Ok(())
    });
}

#[test]
fn stuck_uploads_keep_a_bounded_total_and_leave_room_for_short_ones() {
    let test = |sim: &Sim| {
        let site = Site::new(sim)?;
        site.script(80, answer_once)?;
        site.script(81, async |mut peer, _, _| {
            while peer.recv().await?.is_some() {}
            Ok(())
        })?;
        let client = site.client().build()?;
        let put = |url, len: usize| {
            let pieces = ["a".repeat(len), "b".into()].map(|it| Ok(it.into()));
            client.request(request(Method::PUT, url, Pieces::every(Duration::ZERO, pieces)))
        };
        let is_repeated = |len| -> Result<bool> {
            site.get(&client, "http://server")?;
            let outcome = sim.block_on(put("http://server", len))?;
            Ok(outcome.is_ok_and(|it| site.text(it).unwrap().len() == len + 1))
        };
        let stuck = [(); 70].map(|()| site.loops.spawn(put("http://server:81", 200_000)));
        sim.run_for(SECOND)?;
        assert_eq!([is_repeated(200_000)?, is_repeated(1000)?], [false, true]);
        assert!(stuck.iter().all(|it| it.cancel()));
        sim.run_for(SECOND)?;
        assert!(is_repeated(200_000)?);
        Ok(())
    };
    Simulation::new().run(1, test).unwrap();
}

#[test]
fn what_hyper_holds_of_an_upload_counts_until_the_request_is_dropped() {
    simulate(|site| {
        site.script(80, async |_peer, _, _| std::future::pending().await)?;
        let client = site.client().build()?;
        let held = || site.loops.iter().map(|it| it.metrics().held_bytes).sum::<usize>();
        let put = request(Method::PUT, "http://server", "x".repeat(64 << 20));
        let stuck = site.loops.spawn(client.request(put));
        site.sim.run_for(10 * SECOND)?;
        assert!((256 << 10..1 << 20).contains(&held()), "{}", held());
        assert!(stuck.cancel());
        site.sim.run_for(SECOND)?;
        assert_eq!(held(), 0);
        Ok(())
    });
}

/// In a gateway, each piece of an upload is a slice of another read buffer.
#[test]
fn a_body_that_is_kept_for_a_repeat_pins_only_its_latest_piece() {
    in_each_version(|site, client, origin| {
        let (client, buffer) = (client.build()?, Arc::<[u8]>::from([0]));
        let pieces = [(); 100].map(|()| Ok(Bytes::from_owner(Arc::clone(&buffer))));
        let body = Pieces::every(Duration::ZERO, pieces);
        let put = request(Method::PUT, &format!("{origin}/mute"), body);
        let _waiting = site.loops.spawn(client.request(put));
        site.sim.run_for(SECOND)?;
        assert_eq!(Arc::strong_count(&buffer), 2);
        Ok(())
    });
}

#[test]
fn a_response_that_came_before_a_reset_waits_for_its_reader_though_the_upload_fails() {
    for (fields, stray) in [("", ""), ("connection: close\r\n", ""), ("", "stray")] {
        simulate(|site| {
            site.script(80, async move |mut peer, _, _| {
                peer.recv().await?;
                let head = format!("HTTP/1.1 413 No\r\n{fields}transfer-encoding: chunked\r\n\r\n");
                peer.send(format!("{head}{}0\r\n\r\n{stray}", "1\r\nx\r\n".repeat(9))).await?;
                sleep(SECOND / 2).await?;
                Err(Error::other("the upload is refused"))
            })?;
            let (client, buffer) = (site.client().build()?, Arc::<[u8]>::from([0]));
            let pieces = [(); 1000].map(|()| Ok(Bytes::from_owner(Arc::clone(&buffer))));
            let put = request(Method::PUT, "http://server", Pieces::every(SECOND / 5, pieces));
            let response = site.send(&client, put)?;
            site.sim.run_for(10 * SECOND)?;
            assert_eq!(site.text(response)?, "x".repeat(9));
            site.sim.run_for(if stray.is_empty() { SECOND } else { 60 * SECOND })?;
            assert_eq!(Arc::strong_count(&buffer), 1, "the upload has not ended");
            Ok(())
        });
    }
}

#[test]
fn a_request_is_seen_three_times_at_most_and_only_once_on_a_new_connection() {
    simulate(|site| {
        site.script(80, answer_once)?;
        site.script(81, async |mut peer, _, log| {
            read_to(&mut peer, HEAD_END).await.map(|_| log.add(""))
        })?;
        let client = site.client().build()?;
        let error = site.sim.block_on(client.get("http://server:81"))?.unwrap_err();
        assert_eq!(error.progress(), LeaseProgress::Unanswered { was_reused: false });
        assert_eq!(site.log.take().len(), 1);

        let home = site.loops.next();
        let first: Vec<_> = (0..5).map(|_| home.spawn(client.get("http://server"))).collect();
        first.into_iter().for_each(|it| drop(it.wait().unwrap().unwrap()));
        assert!(home.spawn(client.get("http://server")).wait()?.unwrap_err().may_have_been_seen());
        assert_eq!(site.log.take().len(), 5 + 3);
        Ok(())
    });
}

#[test]
fn a_connection_that_the_server_has_closed_or_spoiled_is_not_used() {
    simulate(|site| {
        site.script(80, async |mut peer, number, _| {
            read_to(&mut peer, "body").await?;
            peer.send(OK).await?;
            if number % 2 == 1 {
                sleep(SECOND / 2).await?;
                peer.send("HTTP/1.1 408 Request Timeout\r\n\r\n").await?;
                sleep(60 * SECOND).await?;
            }
            Ok(())
        })?;
        let client = site.client().build()?;
        for _ in 0..3 {
            let post = request(Method::POST, "http://server", "body".to_owned());
            assert_eq!(site.text(site.send(&client, post)?)?, "ok");
            site.sim.run_for(SECOND)?;
            assert_eq!(client.metrics().open, 0);
        }
        Ok(())
    });
}

#[test]
fn dropping_a_request_or_a_body_ends_the_connection_unless_the_response_has_arrived() {
    simulate(|site| {
        site.script(80, async |mut peer, number, log| {
            while let Ok(head) = read_to(&mut peer, HEAD_END).await {
                match head.split(' ').nth(1).unwrap() {
                    "/part" => peer.send(&OK[..OK.len() - 1]).await?,
                    "/none" => {}
                    _ => peer.send(OK).await?,
                }
            }
            log.add(format!("{number} has ended"));
            Ok(())
        })?;
        let client = site.client().max_connections(1).build()?;
        for path in ["/", "/", "/part", "/none", "/"] {
            let response =
                site.sim.block_on(timeout(SECOND, client.get(format!("http://server{path}"))))?;
            site.sim.run_for(SECOND)?;
            drop(response);
        }
        site.sim.run_for(SECOND)?;
        assert_eq!(site.log.take(), ["0 has ended", "1 has ended"]);
        assert_eq!((client.metrics().opened, client.metrics().idle), (3, 1));
        Ok(())
    });
}

#[test]
fn an_upload_that_outlasts_its_response_ends_before_the_next_request() {
    simulate(|site| {
        site.script(80, async |mut peer, _, log| {
            read_to(&mut peer, HEAD_END).await?;
            peer.send(OK).await?;
            log.add(read_to(&mut peer, "server\r\n\r\n").await?);
            Ok(peer.send(OK).await?)
        })?;
        let client = site.client().max_connections(1).build()?;
        let late = Pieces::every(SECOND, [Ok("a".into()), Ok("b".into())]);
        site.text(site.send(&client, request(Method::POST, "http://server", late))?)?;
        assert!(site.sim.elapsed() < SECOND);
        assert_eq!(
            (site.get(&client, "http://server")?, client.metrics().opened),
            ("ok".into(), 1)
        );
        assert_eq!(
            site.log.take(),
            ["1\r\na\r\n1\r\nb\r\n0\r\n\r\nGET / HTTP/1.1\r\nhost: server\r\n\r\n"]
        );
        Ok(())
    });
}

#[test]
fn an_upgrade_takes_its_connection_out_of_the_pool() {
    use nioxide_client::http::hyper::{rt::Write, upgrade};

    simulate(|site| {
        site.script(80, async |mut peer, _, log| {
            read_to(&mut peer, HEAD_END).await?;
            peer.send("HTTP/1.1 101 Switching\r\nconnection: upgrade\r\nupgrade: x\r\n\r\n")
                .await?;
            read_to(&mut peer, "hello").await.map(|it| log.add(it))
        })?;
        let client = site.client().build()?;
        let get =
            Request::get("http://server").header("connection", "upgrade").header("upgrade", "x");
        let response = site.send(&client, get.body(String::new()).unwrap())?;
        let mut stream = site.sim.block_on(upgrade::on(response))?.unwrap();
        site.sim.block_on(std::future::poll_fn(|cx| {
            Pin::new(&mut stream).poll_write(cx, b"hello")
        }))??;
        site.sim.run_for(SECOND)?;
        assert_eq!((site.log.take(), client.metrics().open), (vec!["hello".to_owned()], 0));
        Ok(())
    });
}
