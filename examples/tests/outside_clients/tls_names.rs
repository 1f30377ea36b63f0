//! `openssl s_client` against a server that chooses its certificate by name.

use std::io::{Read, Write};
use std::net::SocketAddr;
use std::process::{Command, Stdio};
use std::sync::Arc;

use nioxide_bootstrap::prelude::*;
use nioxide_handlers::tls::{CertificateFetcher, ServerNames, TlsHandler};
use rustls::ServerConfig;

use crate::support::{PATIENCE, Process, in_time};

/// A configuration whose certificate has `subject` for its common name.
fn config(subject: &str) -> Arc<ServerConfig> {
    let (key, mut params) =
        (rcgen::KeyPair::generate().unwrap(), rcgen::CertificateParams::default());
    params.distinguished_name.push(rcgen::DnType::CommonName, subject);
    let chain = vec![params.self_signed(&key).unwrap().into()];
    let builder = ServerConfig::builder_with_provider(nioxide_examples::crypto_provider());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    Arc::new(builder.with_single_cert(chain, key.into()).unwrap())
}

fn s_client(address: SocketAddr, flags: &[&str]) -> Command {
    let mut command = Command::new("openssl");
    command.args(["s_client", "-connect", &address.to_string()]).args(flags);
    command
}

/// What the client prints of one handshake, without spaces, which vary with its version.
fn handshake(address: SocketAddr, flags: &[&str]) -> String {
    let mut command = s_client(address, flags);
    let output = in_time(move || command.output()).expect("openssl is installed");
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).replace(' ', "")
}

fn echoed(mut client: Process) -> Process {
    in_time(move || {
        let mut reply = [0; 4];
        client.0.stdin.as_mut().unwrap().write_all(b"ping").unwrap();
        client.0.stdout.as_mut().unwrap().read_exact(&mut reply).unwrap();
        assert_eq!(&reply, b"ping");
        client
    })
}

#[test]
fn each_name_gets_its_certificate_and_a_reload_drops_no_connection() -> Result<()> {
    let fetch = async |name: &str| Ok((name == "tenant.test").then(|| config("fetched")));
    let names = ServerNames::with_fetcher(CertificateFetcher::new(fetch).timeout(PATIENCE))?;
    names.insert("www.example.test", config("exact"))?;
    names.insert("*.example.test", config("wildcard"))?;
    let (group, served) = (NioEventLoopGroup::new(2)?, names.clone());
    let server = ServerBootstrap::with_group(&group).child_handler(move |pipeline| {
        let tls = TlsHandler::server_by_name(&served);
        pipeline.duplex(tls).on_read(|ctx, bytes| ctx.write_and_flush(bytes))
    });
    let address = server.bind("127.0.0.1:0").wait()?.local_addr().unwrap().as_ip().unwrap();
    let assert_prints = |flags: &[&str], expected: &str| {
        let printed = handshake(address, flags);
        assert!(printed.contains(expected), "{flags:?} gave {printed}");
    };

    assert_prints(&["-servername", "www.example.test"], "subject=CN=exact");
    assert_prints(&["-servername", "App.Example.test", "-tls1_2"], "subject=CN=wildcard");
    assert_prints(&["-servername", "Tenant.test"], "subject=CN=fetched");
    assert_prints(&["-servername", "a.b.example.test"], "unrecognizedname");
    assert_prints(&["-noservername"], "unrecognizedname");
    let protocols = vec!["p".repeat(200); 20].join(",");
    let in_records =
        ["-servername", "x.example.test", "-max_send_frag", "512", "-alpn", &protocols];
    assert_prints(&in_records, "subject=CN=wildcard");

    let mut command = s_client(address, &["-quiet", "-servername", "www.example.test"]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let client = echoed(Process(command.spawn()?));
    names.replace_all([("*", config("renewed"))])?;
    assert_prints(&["-servername", "www.example.test"], "subject=CN=renewed");
    echoed(client);
    Ok(())
}
