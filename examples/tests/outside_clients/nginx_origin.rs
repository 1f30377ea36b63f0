//! The HTTP client against nginx, with TLS and both versions of HTTP.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use nioxide_bootstrap::prelude::*;
use nioxide_client::http::hyper::{Request, Version};
use nioxide_client::http::{HttpClient, Versions};
use nioxide_test_support::{TempDir, eventually, pattern};
use rustls::RootCertStore;

use crate::identity::Identity;
use crate::support::{PATIENCE, Process, example, in_time};

const FILE_LEN: usize = 3 << 20;
const REQUESTS_PER_CONNECTION: usize = 50;

struct Nginx {
    _process: Process,
    url: String,
    identity: Identity,
    folder: TempDir,
}

impl Nginx {
    fn start() -> Self {
        let (identity, folder) = (Identity::new(), TempDir::new());
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let (cert, key, root) =
            (identity.cert_path(), identity.key_path(), folder.path().display());
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let temporary = temporary.map(|it| format!("{it}_temp_path {root};")).concat();
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
            http {{
                {temporary}
                log_format posts $args;
                access_log off;
                keepalive_requests {REQUESTS_PER_CONNECTION};
                server {{
                    listen {address} ssl http2;
                    ssl_certificate {cert};
                    ssl_certificate_key {key};
                    root {root};
                    location /post {{ access_log posts posts; return 200 $args; }}
                }}
            }}"
        );
        fs::write(folder.path().join("nginx.conf"), config).unwrap();
        fs::write(folder.path().join("file"), pattern(FILE_LEN)).unwrap();
        let mut nginx = Command::new("/usr/sbin/nginx");
        nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path());
        let process = Process(nginx.stdin(Stdio::null()).spawn().unwrap());
        eventually(|| TcpStream::connect(address).is_ok());
        let url = format!("https://localhost:{}", address.port());
        Self { _process: process, url, identity, folder }
    }
}

#[test]
fn http_get_trusts_only_the_systems_roots_and_speaks_http2() {
    let (nginx, stranger) = (Nginx::start(), Identity::new());
    let get = |roots: &Identity| {
        let mut command = example("http_get");
        command.arg(format!("{}/file", nginx.url));
        command.env("SSL_CERT_FILE", roots.cert_path()).env_remove("SSL_CERT_DIR");
        in_time(move || command.output().unwrap())
    };
    let output = get(&nginx.identity);
    assert_eq!(String::from_utf8_lossy(&output.stderr), "HTTP/2.0 200 OK\n");
    assert!(output.status.success() && output.stdout == pattern(FILE_LEN));

    let output = get(&stranger);
    assert!(!output.status.success() && output.stdout.is_empty());
    assert!(String::from_utf8_lossy(&output.stderr).contains("invalid peer certificate"));
}

#[test]
fn each_post_arrives_once_while_nginx_retires_connections() {
    for (versions, version) in
        [(Versions::Negotiated, Version::HTTP_2), (Versions::Http1, Version::HTTP_11)]
    {
        let (nginx, group) = (Nginx::start(), NioEventLoopGroup::new(1).unwrap());
        let mut roots = RootCertStore::empty();
        roots.add(nginx.identity.certificate.clone()).unwrap();
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but is quick to build"
        )]
        let client = HttpClient::builder(&group).crypto(rustls::crypto::ring::default_provider());
        let client = client.roots(roots).versions(versions).build().unwrap();

        let converse = |caller: usize| {
            let (client, url) = (client.clone(), nginx.url.clone());
            group.spawn(async move {
                for number in caller * 40..(caller + 1) * 40 {
                    let post = Request::post(format!("{url}/post?{number}")).body("x".to_owned());
                    let response = client.request(post.unwrap()).await.unwrap();
                    assert_eq!(response.version(), version);
                    assert_eq!(
                        response.into_body().into_bytes(9).await.unwrap(),
                        number.to_string()
                    );
                }
            })
        };
        for caller in Vec::from_iter((0..10).map(converse)) {
            caller.wait_timeout(PATIENCE).unwrap();
        }
        let posts = || fs::read_to_string(nginx.folder.path().join("posts")).unwrap();
        eventually(|| posts().lines().count() >= 400);
        let mut seen: Vec<usize> = posts().lines().map(|it| it.parse().unwrap()).collect();
        seen.sort_unstable();
        assert_eq!(seen, Vec::from_iter(0..400));
        let (opened, fewest) = (client.metrics().opened as usize, 400 / REQUESTS_PER_CONNECTION);
        assert!((fewest..=fewest + 10).contains(&opened), "{client:?}");
    }
}
