//! Plain web servers, whose URLs may hold credentials and whose replies may leave out a file's size.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::TryStreamExt;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_RANGE, RANGE};
use http::{HeaderValue, Method, StatusCode};
use object_store::client::{HttpClient, HttpConnector, HttpRequest, HttpResponse, HttpService};
use object_store::http::HttpBuilder;
use object_store::{ClientOptions, ObjectStore};
use percent_encoding::percent_decode_str;
use url::Url;

use super::keyring::{self, Signed};
use super::transport::{self, Reply, fatal};
use crate::error::{Error, Result};

/// The store of the web server at `root`. Its requests carry the header `authorization`.
pub fn store(root: &str, authorization: Option<HeaderValue>) -> Result<Arc<dyn ObjectStore>> {
    let builder = HttpBuilder::new().with_url(root);
    Ok(Arc::new(builder.with_http_connector(SigningConnector(authorization)).build()?))
}

/// Connects through one client for all servers, and sends this `Authorization` header.
#[derive(Debug)]
struct SigningConnector(Option<HeaderValue>);

impl HttpConnector for SigningConnector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        static CLIENT: OnceLock<HttpClient> = OnceLock::new();
        let options = ClientOptions::new().with_allow_http(true).with_timeout_disabled();
        let client = match CLIENT.get() {
            Some(client) => client.clone(),
            None => transport::Connector.connect(&options)?,
        };
        let client = CLIENT.get_or_init(|| client).clone();
        Ok(HttpClient::new(SigningClient { client, authorization: self.0.clone() }))
    }
}

/// An HTTP client that puts the credentials back into each URL that it requests.
#[derive(Debug)]
struct SigningClient {
    client: HttpClient,
    authorization: Option<HeaderValue>,
}

#[async_trait]
impl HttpService for SigningClient {
    async fn call(&self, request: HttpRequest) -> Reply {
        let url = Url::parse(&request.uri().to_string().replace("%252F", "%2F"));
        let url = url.map_err(|error| fatal(Error::invalid(error)))?;
        match keyring::sign(&url) {
            Some(Signed::Given(signed)) => self.with_size(request, &signed).await,
            Some(Signed::Borrowed(signed)) => match self.with_size(request.clone(), &signed).await?
            {
                reply if matches!(reply.status().as_u16(), 400 | 401 | 403) => {
                    self.with_size(request, &url).await
                }
                reply => Ok(reply),
            },
            None => self.with_size(request, &url).await,
        }
    }
}

impl SigningClient {
    /// The reply to `request`, with the `Content-Length` that `object_store` insists on:
    /// <https://github.com/apache/arrow-rs-object-store/issues/774>.
    async fn with_size(&self, mut request: HttpRequest, url: &Url) -> Reply {
        let mut reply = self.send(request.clone(), url).await?;
        if request.method() != Method::HEAD {
            // A body in chunks ends by itself. Readers take a size of 0 for one that is unknown.
            reply.headers_mut().entry(CONTENT_LENGTH).or_insert(0.into());
            return Ok(reply);
        }
        // A presigned URL is valid for GET alone.
        let is_refused = matches!(reply.status().as_u16(), 400 | 401 | 403 | 405 | 501);
        let lacks_size =
            reply.status().is_success() && !reply.headers().contains_key(CONTENT_LENGTH);
        if !is_refused && !lacks_size {
            return Ok(reply);
        }
        *request.method_mut() = Method::GET;
        request.headers_mut().insert(RANGE, HeaderValue::from_static("bytes=0-0"));
        let (mut head, body) = self.send(request, url).await?.into_parts();
        let number = |name| head.headers.get(name)?.to_str().ok()?.rsplit('/').next()?.parse().ok();
        let size: u64 = match (head.status, number(CONTENT_RANGE), number(CONTENT_LENGTH)) {
            (StatusCode::PARTIAL_CONTENT, Some(size), _) | (StatusCode::OK, _, Some(size)) => size,
            (StatusCode::RANGE_NOT_SATISFIABLE, ..) => 0,
            (StatusCode::OK, ..) => {
                let add =
                    |size, chunk: bytes::Bytes| std::future::ready(Ok(size + chunk.len() as u64));
                body.bytes_stream().try_fold(0, add).await?
            }
            _ => return Ok(HttpResponse::from_parts(head, body)),
        };
        head.status = StatusCode::OK;
        head.headers.insert(CONTENT_LENGTH, size.into());
        Ok(HttpResponse::from_parts(head, Vec::new().into()))
    }

    async fn send(&self, mut request: HttpRequest, url: &Url) -> Reply {
        let mut url = url.clone();
        let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let basic = (login != ":").then(|| {
            let login: Vec<u8> = percent_decode_str(&login).collect();
            HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(login))).ok()
        });
        let authorization = basic.flatten().or_else(|| self.authorization.clone());
        request.headers_mut().extend(authorization.map(|value| (AUTHORIZATION, value)));
        let _ = (url.set_username(""), url.set_password(None));
        *request.uri_mut() = url.as_str().parse().map_err(|error| fatal(Error::invalid(error)))?;
        self.client.execute(request).await
    }
}
