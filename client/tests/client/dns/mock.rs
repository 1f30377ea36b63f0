//! A name server that a closure scripts. It runs on a simulated host or on loopback.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};

use hickory_proto::op::{Message, OpCode, ResponseCode};
use hickory_proto::rr::rdata::{CNAME, SOA};
use hickory_proto::rr::{Name, RData, Record, RecordType};
use nioxide_bootstrap::prelude::*;
use nioxide_handlers::{LengthField, LengthFieldCodec};

#[derive(Clone)]
pub(super) struct Question {
    pub(super) message: Message,
    /// The sender of a datagram, and `None` over TCP.
    pub(super) sender: Option<SocketAddr>,
}

impl Question {
    pub(super) fn name(&self) -> String {
        self.message.queries[0].name.to_ascii()
    }

    pub(super) fn is_a(&self) -> bool {
        self.message.queries[0].query_type == RecordType::A
    }

    pub(super) fn reply(&self, code: ResponseCode) -> Message {
        let mut reply = Message::error_msg(self.message.metadata.id, OpCode::Query, code);
        reply.metadata.recursion_available = true;
        reply.add_queries(self.message.queries.clone());
        reply
    }

    pub(super) fn with(&self, records: impl IntoIterator<Item = Record>) -> Message {
        let mut reply = self.reply(ResponseCode::NoError);
        reply.add_answers(records);
        reply
    }

    /// Those of `ips` that are of the family asked for, with a TTL of 10 s.
    pub(super) fn answer(&self, ips: &[&str]) -> Message {
        let of_family = ips.iter().filter(|ip| ip.contains('.') == self.is_a());
        let reply = self.with(of_family.map(|ip| address(&self.name(), ip, 10)));
        if reply.answers.is_empty() { self.deny(ResponseCode::NoError, 10) } else { reply }
    }

    pub(super) fn deny(&self, code: ResponseCode, ttl: u32) -> Message {
        let soa = SOA::new(name("ns.test."), name("admin.test."), 1, 1, 1, 1, ttl);
        let mut reply = self.reply(code);
        reply.add_authority(Record::from_rdata(name("test."), 86_400, RData::SOA(soa)));
        reply
    }
}

pub(super) fn name(text: &str) -> Name {
    Name::from_ascii(text).unwrap()
}

pub(super) fn address(owner: &str, ip: &str, ttl: u32) -> Record {
    Record::from_rdata(name(owner), ttl, ip.parse::<IpAddr>().unwrap().into())
}

pub(super) fn alias(owner: &str, target: &str, ttl: u32) -> Record {
    Record::from_rdata(name(owner), ttl, RData::CNAME(CNAME(name(target))))
}

/// What a script sends back: nothing, a message, or several of any bytes.
pub(super) trait Replies {
    fn into_bytes(self) -> Vec<Vec<u8>>;
}

impl Replies for Message {
    fn into_bytes(self) -> Vec<Vec<u8>> {
        vec![self.to_vec().unwrap()]
    }
}

impl Replies for Option<Message> {
    fn into_bytes(self) -> Vec<Vec<u8>> {
        self.map(Replies::into_bytes).unwrap_or_default()
    }
}

impl Replies for Vec<Vec<u8>> {
    fn into_bytes(self) -> Vec<Vec<u8>> {
        self
    }
}

pub(super) struct NameServer {
    pub(super) address: SocketAddr,
    questions: Arc<Mutex<Vec<Question>>>,
}

impl NameServer {
    pub(super) fn start<R: Replies>(
        group: &impl EventLoopGroup,
        local: SocketAddr,
        script: impl Fn(&Question) -> R + Send + Sync + 'static,
    ) -> Result<Self> {
        let questions = Arc::<Mutex<Vec<_>>>::default();
        let log = Arc::clone(&questions);
        let serve = Arc::new(move |bytes: &[u8], sender| {
            let question = Question { message: Message::from_vec(bytes).unwrap(), sender };
            log.lock().unwrap().push(question.clone());
            script(&question).into_bytes()
        });
        let serve_tcp = Arc::clone(&serve);
        let tcp = ServerBootstrap::with_group(group).child_handler(move |pipeline| {
            let serve = Arc::clone(&serve_tcp);
            pipeline.codec(LengthFieldCodec::new(LengthField::U16)).on_read(move |ctx, bytes| {
                serve(&bytes, None).into_iter().try_for_each(|it| ctx.write_and_flush(it))
            })
        });
        let udp = DatagramBootstrap::new(group).handler(move |pipeline| {
            let serve = Arc::clone(&serve);
            pipeline.on_read(move |ctx, datagram| {
                let replies = serve(&datagram.payload, datagram.peer);
                replies.into_iter().try_for_each(|it| ctx.write_and_flush(datagram.reply(it)))
            })
        });
        loop {
            let address = tcp.bind(local).wait()?.local_addr().unwrap().as_ip().unwrap();
            match udp.bind(address).wait() {
                Ok(_) => return Ok(Self { address, questions }),
                // The port that TCP was given may be taken for UDP.
                Err(error) if local.port() == 0 && error.to_string().contains("in use") => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// The questions since the last call.
    pub(super) fn take(&self) -> Vec<Question> {
        std::mem::take(&mut self.questions.lock().unwrap())
    }

    /// The names in the questions for A since the last call.
    pub(super) fn take_names(&self) -> Vec<String> {
        self.take().iter().filter(|it| it.is_a()).map(Question::name).collect()
    }
}
