//! Fetching a file by HTTP: with retries, limits on waiting, and progress.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use itertools::Itertools;
use reqwest::{Client, ClientBuilder, RequestBuilder, Response, StatusCode};

use crate::error::{About, Error, ErrorKind, Result, root_cause};
use crate::patience::{PATIENCE, Throttling};
use crate::workers::on_own_thread;

/// The `tracing` target of download progress, whose events have the fields `file`, `done` and `total`.
pub const DOWNLOAD_TARGET: &str = "earrow::download";
const ATTEMPTS: usize = 3;

/// A client that gives up on a server that stalls. It follows the usual variables for proxies.
pub fn client() -> ClientBuilder {
    Client::builder()
        .connect_timeout(*PATIENCE)
        .read_timeout(*PATIENCE)
        .user_agent(concat!("earrow/", env!("CARGO_PKG_VERSION")))
}

/// Runs `attempt` and waits for it. After an error of the kind [`ErrorKind::Io`], it is tried again.
pub fn with_retries<T: Send>(attempt: impl AsyncFn() -> Result<T> + Sync) -> Result<T> {
    on_own_thread(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let attempts = (0..ATTEMPTS).map(|_| runtime.block_on(attempt()));
        let is_final = |attempt: &Result<_>| {
            !attempt.as_ref().is_err_and(|error: &Error| error.kind() == ErrorKind::Io)
        };
        attempts.find_or_last(is_final).expect("there are attempts")
    })
}

/// Sends a request that has no body, again and again for as long as the server throttles it.
pub async fn send(request: RequestBuilder) -> Result<Response> {
    let mut throttling = Throttling::default();
    loop {
        let reply = request.try_clone().expect("there is no body").send().await.map_err(failure)?;
        let pause = throttling.pause(reply.status(), reply.headers());
        // The waiting is not to be repeated by another attempt.
        match pause.map_err(|error| error.with_kind(ErrorKind::Model))? {
            Some(pause) => tokio::time::sleep(pause).await,
            None => return Ok(reply),
        }
    }
}

/// Writes the body of `reply` to `path`. Reports of progress call it `file`.
pub async fn save(mut reply: Response, path: &Path, file: &str) -> Result<()> {
    if reply.status() != StatusCode::OK {
        return Err(refusal(reply.status()));
    }
    let create =
        || fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| File::create(path));
    let mut output = create().about(path.display())?;
    let (mut done, total) = (0, reply.content_length().unwrap_or(0));
    while let Some(bytes) = reply.chunk().await.map_err(failure)? {
        output.write_all(&bytes).about(path.display())?;
        done += bytes.len() as u64;
        tracing::info!(target: DOWNLOAD_TARGET, file, done, total);
    }
    output.sync_all().about(path.display())
}

pub fn refusal(status: StatusCode) -> Error {
    Error::new(ErrorKind::Io, format_args!("the server says {status}"))
}

pub fn failure(error: reqwest::Error) -> Error {
    Error::new(ErrorKind::Io, root_cause(&error))
}
