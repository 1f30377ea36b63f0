//! One question to one server: over UDP, and over TCP if the reply does not fit.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hickory_proto::op::{Edns, Header, Message, MessageType, OpCode, Query, ResponseCode};
use hickory_proto::serialize::binary::BinDecodable;
use nioxide_bootstrap::channel::EventLoopHandle;
use nioxide_bootstrap::executor::Promise;
use nioxide_bootstrap::prelude::*;

/// The largest reply over UDP that we ask for. It needs no fragments on any IPv6 path.
const MAX_PAYLOAD: u16 = 1232;
/// The wait before a datagram is sent again. It doubles each time.
const FIRST_RESEND: Duration = Duration::from_secs(1);

/// Asks `server`, for as long as the caller waits. The reply is whole, and is one to `query`.
pub(super) async fn exchange(
    event_loop: &EventLoopHandle,
    server: SocketAddr,
    query: &Query,
) -> Result<Message> {
    let mut uses_edns = true;
    loop {
        let request = Request::new(query, uses_edns)?;
        let reply = match over_udp(event_loop, server, &request).await? {
            Reply::Whole(reply) => *reply,
            Reply::Truncated => over_tcp(event_loop, server, &request).await?,
        };
        // That is how a server from before EDNS refuses it.
        let code = reply.metadata.response_code;
        if !uses_edns || !matches!(code, ResponseCode::FormErr | ResponseCode::NotImp) {
            return Ok(reply);
        }
        uses_edns = false;
    }
}

/// Each request has a socket of its own, so the kernel picks a random port for it, drops datagrams
/// from other senders, and reports a closed port.
async fn over_udp(
    event_loop: &EventLoopHandle,
    server: SocketAddr,
    request: &Request,
) -> Result<Reply> {
    let (reply, mut replied) = promise();
    let reader = ReplyReader { request: request.clone(), reply: Arc::new(reply) };
    let connecting = DatagramBootstrap::new(event_loop)
        .handler(move |pipeline| pipeline.inbound(reader.clone()))
        .connect(server);
    let socket = Socket(connecting.await?);
    let mut wait = FIRST_RESEND;
    loop {
        socket.0.write_and_flush(request.bytes.clone())?;
        match timeout(wait, &mut replied).await {
            Ok(reply) => return reply,
            Err(error) if error.kind() == ErrorKind::TimedOut => wait = wait.saturating_mul(2),
            Err(error) => return Err(error),
        }
    }
}

async fn over_tcp(
    event_loop: &EventLoopHandle,
    server: SocketAddr,
    request: &Request,
) -> Result<Message> {
    let connecting = Bootstrap::new(event_loop).connect_messages(server, |pipeline| pipeline);
    let mut stream = connecting.await?;
    let len = u16::try_from(request.bytes.len()).map_err(Error::other)?;
    stream.send([&len.to_be_bytes(), &request.bytes[..]].concat()).await?;
    let mut received = Vec::new();
    while let Some(bytes) = stream.recv().await? {
        received.extend_from_slice(&bytes);
        if let Some((len, rest)) = received.split_first_chunk()
            && let Some(message) = rest.get(..u16::from_be_bytes(*len).into())
        {
            let Some(Reply::Whole(reply)) = request.match_reply(message) else {
                return Err(Error::new(ErrorKind::Decode, "its reply over TCP is no whole answer"));
            };
            return Ok(*reply);
        }
    }
    Err(Error::new(ErrorKind::Closed, "it closed the TCP connection before it had answered"))
}

#[derive(Clone)]
struct Request {
    id: u16,
    query: Query,
    bytes: Bytes,
}

enum Reply {
    Whole(Box<Message>),
    Truncated,
}

impl Request {
    fn new(query: &Query, uses_edns: bool) -> Result<Self> {
        let mut id = [0; 2];
        getrandom::fill(&mut id).map_err(|cause| Error::other(format!("no random id: {cause}")))?;
        let id = u16::from_ne_bytes(id);
        let mut message = Message::new(id, MessageType::Query, OpCode::Query);
        message.metadata.recursion_desired = true;
        message.add_query(query.clone());
        if uses_edns {
            let mut edns = Edns::new();
            edns.set_max_payload(MAX_PAYLOAD);
            message.set_edns(edns);
        }
        let bytes = message.to_vec().map_err(Error::other)?.into();
        Ok(Self { id, query: query.clone(), bytes })
    }

    /// `None` if `bytes` are malformed, or the reply to something else.
    fn match_reply(&self, bytes: &[u8]) -> Option<Reply> {
        let header = Header::from_bytes(bytes).ok()?.metadata;
        let expected = (self.id, MessageType::Response, OpCode::Query);
        if (header.id, header.message_type, header.op_code) != expected {
            return None;
        }
        // The rest may be cut anywhere, and none of it is used.
        if header.truncation {
            return Some(Reply::Truncated);
        }
        let reply = Message::from_vec(bytes).ok()?;
        let is_ours = match &reply.queries[..] {
            [query] => *query == self.query,
            // A refusal need not repeat the question, since it says nothing about the name.
            [] => !matches!(header.response_code, ResponseCode::NoError | ResponseCode::NXDomain),
            _ => false,
        };
        is_ours.then(|| Reply::Whole(Box::new(reply)))
    }
}

/// Waits for the reply to one request. A forged or late datagram does not end that wait.
#[derive(Clone)]
struct ReplyReader {
    request: Request,
    reply: Arc<Promise<Reply>>,
}

impl InboundHandler for ReplyReader {
    type In = Datagram;
    type Next = Infallible;
    type Out = Datagram;

    fn channel_read(&mut self, _: &mut Context<Self>, datagram: Datagram) -> Result<()> {
        if let Some(reply) = self.request.match_reply(&datagram.payload) {
            self.reply.try_complete(Ok(reply));
        }
        Ok(())
    }

    fn exception_caught(&mut self, _: &mut Context<Self>, error: Error) -> Result<()> {
        self.reply.try_complete(Err(error));
        Ok(())
    }
}

/// Closes when the exchange ends or is given up.
struct Socket(Writer<Datagram>);

impl Drop for Socket {
    fn drop(&mut self) {
        self.0.channel().close();
    }
}
