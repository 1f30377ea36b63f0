//! What the stages pass on, and what they take.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use http::HeaderMap;

use super::asking::Asking;
use super::spare::{self, Recycled};
use crate::Bytes;

/// A request with all of its body, or with the first bytes of it in a [`Part::Head`].
pub type Request = http::Request<Bytes>;

/// A response with all of its body, or with the first bytes of it in a [`Part::Head`].
pub type Response = http::Response<Bytes>;

/// A [`Request`] or a [`Response`], or a piece of one.
///
/// A message that arrives without a body is `Whole`. Any other is a `Head`, any number of `Data`, and an
/// `End`. One that is cut off has no `End`, and an error in its place. A client can ask to get
/// [short responses whole](super::Http1Client::join_short_bodies).
#[derive(Clone, Debug)]
pub enum Part<M> {
    /// A message after which nothing of it follows.
    Whole(M),
    /// A message whose body follows. Where one is written without a `Content-Length`, it goes in chunks.
    Head(M),
    /// The next bytes of the body. Their size depends on how the stream was cut into reads.
    Data(Bytes),
    /// The end of the body, with its trailers. Only a body in chunks can carry those.
    End(HeaderMap),
}

/// What can be written: a whole message, a [`Part`], or a [`file`](Self::file). The first two convert
/// by themselves.
///
/// The stage writes `Content-Length` or `Transfer-Encoding` as the message needs. A body that
/// contradicts its `Content-Length` is an error, and resets the connection if its head has left.
#[derive(Clone, Debug)]
pub struct Outgoing<M>(pub(super) Content<M>);

#[derive(Clone, Debug)]
pub(super) enum Content<M> {
    Part(Part<M>),
    File(Arc<File>, Range<u64>),
    Forwarded(Forwarded),
}

/// A request whose head [`Forwarding`](super::Forwarding) has encoded.
#[derive(Clone, Debug)]
pub(super) struct Forwarded {
    pub(super) head: Bytes,
    pub(super) data: Bytes,
    pub(super) asking: Asking,
}

impl<M> Outgoing<M> {
    /// The bytes of `file` in `range`, in place of a [`Part::Data`]. They leave as with
    /// [`write_file`](nioxide_channel::HandlerContext::write_file).
    pub fn file(file: impl Into<Arc<File>>, range: Range<u64>) -> Self {
        Self(Content::File(file.into(), range))
    }

    pub(super) fn size_hint(&self, body: impl FnOnce(&M) -> &Bytes) -> usize {
        const USUAL_HEAD: usize = 256;
        match &self.0 {
            Content::Part(Part::Whole(it) | Part::Head(it)) => USUAL_HEAD + body(it).len(),
            Content::Part(Part::Data(bytes)) => bytes.len(),
            Content::Forwarded(it) => it.head.len() + it.data.len(),
            Content::Part(Part::End(_)) | Content::File(..) => USUAL_HEAD,
        }
    }
}

impl<M> From<Part<M>> for Outgoing<M> {
    #[inline]
    fn from(part: Part<M>) -> Self {
        Self(Content::Part(part))
    }
}

impl<M> From<M> for Outgoing<M> {
    #[inline]
    fn from(message: M) -> Self {
        Part::Whole(message).into()
    }
}

/// A response with status 200 and `body`. It keeps the request's memory for the next one, and takes that
/// of the last response, so that a warm server allocates nothing.
#[inline(always)]
pub fn response_to(mut request: Request, body: impl Into<Bytes>) -> Response {
    request.recycle_fields();
    let mut response = Response::new(body.into());
    spare::take_response_fields(response.headers_mut());
    response
}
