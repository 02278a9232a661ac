//! The HTTP client under every store. It waits out throttling, gives up on a stall, and mends the
//! replies that `object_store` would refuse.

use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};
use http_body::{Body, Frame};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService, ReqwestConnector,
};
use object_store::path::Path;
use regex::{Captures, Regex};
use tokio::time::Sleep;

use crate::error::{Error, ErrorKind};
use crate::patience::{PATIENCE, Throttling, stalled};

pub type Reply = Result<HttpResponse, HttpError>;

#[derive(Debug)]
pub struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(RetryingClient(ReqwestConnector::default().connect(options)?)))
    }
}

/// Wraps `error` so that `object_store` does not retry the request.
pub fn fatal(error: Error) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, error)
}

/// An HTTP client that sends a request again for as long as the server throttles it.
#[derive(Debug)]
struct RetryingClient(HttpClient);

#[async_trait]
impl HttpService for RetryingClient {
    async fn call(&self, request: HttpRequest) -> Reply {
        let mut throttling = Throttling::default();
        loop {
            let reply = self.attempt(request.clone()).await?;
            match throttling.pause(reply.status(), reply.headers()).map_err(fatal)? {
                Some(pause) => tokio::time::sleep(pause).await,
                None if is_listing(&request) && reply.status() == StatusCode::OK => {
                    return without_unreadable_keys(reply).await;
                }
                None => return Ok(reply),
            }
        }
    }
}

impl RetryingClient {
    async fn attempt(&self, request: HttpRequest) -> Reply {
        // Every PUT of earrow's may be repeated: a writer knows its own marker when it meets it.
        let may_repeat = matches!(*request.method(), Method::PUT | Method::DELETE);
        let reply = tokio::time::timeout(*PATIENCE, self.0.execute(request)).await;
        let mut reply =
            reply.map_err(|_| fatal(stalled()))?.map_err(|error| match error.kind() {
                HttpErrorKind::Interrupted if may_repeat => {
                    HttpError::new(HttpErrorKind::Request, Error::new(ErrorKind::Io, error))
                }
                _ => error,
            })?;
        drop_unreadable(reply.headers_mut());
        Ok(reply.map(|body| HttpResponseBody::new(TimeoutBody { body, deadline: None })))
    }
}

/// Drops headers that are not ASCII, such as a file's name. `object_store` refuses a reply that has one.
fn drop_unreadable(headers: &mut HeaderMap) {
    let unreadable = headers.iter().filter(|(_, value)| value.to_str().is_err());
    for name in unreadable.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
        headers.remove(name);
    }
}

fn is_listing(request: &HttpRequest) -> bool {
    let mut parameters = request.uri().query().unwrap_or_default().split('&');
    parameters.any(|parameter| matches!(parameter, "list-type=2" | "comp=list"))
}

/// Drops keys such as `a//b` from a listing. `object_store` fails a whole listing that has one:
/// <https://github.com/developmentseed/obstore/issues/429>.
async fn without_unreadable_keys(reply: HttpResponse) -> Reply {
    static ENTRY: LazyLock<Regex> = LazyLock::new(|| {
        let (entry, key) = ("Contents|CommonPrefixes|Blob|BlobPrefix", "Key|Prefix|Name");
        Regex::new(&format!("(?s)<(?:{entry})>.*?<(?:{key})>([^<]*)<.*?</(?:{entry})>"))
            .expect("a valid pattern")
    });
    let (head, body) = reply.into_parts();
    let body = body.bytes().await?;
    let listing = String::from_utf8_lossy(&body);
    let readable = ENTRY.replace_all(&listing, |entry: &Captures<'_>| {
        if Path::parse(&entry[1]).is_ok() {
            return entry[0].to_owned();
        }
        tracing::warn!("{} is not read: a part of its key is empty, `.` or `..`", &entry[1]);
        String::new()
    });
    Ok(HttpResponse::from_parts(head, readable.into_owned().into()))
}

/// A body that fails once its reader has waited too long. The time between reads does not count,
/// because a shard is read at the pace of a model.
struct TimeoutBody {
    body: HttpResponseBody,
    deadline: Option<Pin<Box<Sleep>>>,
}

impl Body for TimeoutBody {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
        if let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) {
            self.deadline = None;
            return Poll::Ready(frame);
        }
        let start = || Box::pin(tokio::time::sleep(*PATIENCE + Duration::from_secs(1)));
        ready!(self.deadline.get_or_insert_with(start).as_mut().poll(context));
        Poll::Ready(Some(Err(fatal(stalled()))))
    }
}
