//! The manual's HTTP client.

#![allow(dead_code, reason = "it is only compiled")]

use nioxide_bootstrap::prelude::*;
use nioxide_client::http::HttpClient;
use nioxide_client::http::hyper::Request;
use rustls::crypto::CryptoProvider;

async fn shop(group: &IoEventLoopGroup, provider: CryptoProvider) -> Result<Bytes> {
    let client = HttpClient::builder(group).crypto(provider).build()?;

    let response = client.get("https://example.com/").await?;
    let page = response.into_body().into_bytes(1 << 20).await?; // fails above 1 MiB

    let order = Request::post("https://example.com/orders").body("one, please".to_owned());
    match client.request(order.map_err(Error::other)?).await {
        Ok(response) => println!("{}", response.status()),
        Err(failure) if failure.may_have_been_seen() => println!("check first: {failure}"),
        Err(failure) => println!("safe to send again: {failure}"),
    }
    Ok(page)
}
