//! Downloading one file of a model.
//!
//! `hf-hub` checks no hash, so it would store an error page as the file, and it waits for ever on a
//! server that stalls.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use http::header::{ACCEPT_ENCODING, AUTHORIZATION};
use http::{Method, StatusCode};
use itertools::Itertools;
use reqwest::redirect::Policy;
use reqwest::{Client, Response};

use super::blob;
use super::endpoint::{authorization, files_url, is_commit};
use crate::error::{About, Error, ErrorKind, Result, root_cause};
use crate::patience::{PATIENCE, Throttling};
use crate::workers::on_own_thread;

/// The `tracing` target of download progress, whose events have the fields `file`, `done` and `total`.
pub const DOWNLOAD_TARGET: &str = "earrow::download";
const ATTEMPTS: usize = 3;
const REDIRECTS: usize = 10;

pub struct Request<'a> {
    pub repository: &'a str,
    pub revision: &'a str,
    pub file: &'a str,
}

/// What the Hub has at a revision.
pub struct Found {
    pub commit: Option<String>,
    /// `None` if it has no such file.
    pub blob: Option<PathBuf>,
}

impl Request<'_> {
    /// Puts the file in the folder `blobs`, whole and checked, unless it is there.
    pub fn send(&self, blobs: &Path) -> Result<Found> {
        on_own_thread(|| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let attempts = (0..ATTEMPTS).map(|_| runtime.block_on(self.attempt(blobs)));
            let is_final = |attempt: &Result<_>| {
                !attempt.as_ref().is_err_and(|error: &Error| error.kind() == ErrorKind::Io)
            };
            attempts.find_or_last(is_final).expect("there are attempts")
        })
    }

    async fn attempt(&self, blobs: &Path) -> Result<Found> {
        // The Hub describes a large file in the reply that sends the client on to another host.
        let within_hub = Policy::custom(|next| {
            let is_within = next.previous().iter().all(|url| url.origin() == next.url().origin());
            if is_within && next.previous().len() < REDIRECTS { next.follow() } else { next.stop() }
        });
        let head = self.ask(Method::HEAD, self.revision, within_hub).await?;
        let header = |name: &str| head.headers().get(name)?.to_str().ok();
        let commit = header("x-repo-commit").filter(|commit| is_commit(commit)).map(String::from);
        let Self { repository, revision, .. } = self;
        match (head.status().as_u16(), header("x-error-code")) {
            (_, Some("GatedRepo")) => Err(Error::invalid(format!(
                "{repository} is gated: accept its terms on its page at Hugging Face, and set HF_TOKEN"
            ))),
            (_, Some("RevisionNotFound")) => {
                Err(Error::invalid(format!("{repository} has no revision '{revision}'")))
            }
            (401 | 403, _) | (_, Some("RepoNotFound")) => Err(Error::invalid(format!(
                "unknown model '{repository}': not a folder, nor a Hugging Face repository that you can read (a private one needs HF_TOKEN)"
            ))),
            (404, _) => Ok(Found { commit, blob: None }),
            (400.., _) => Err(refusal(head.status())),
            _ => {
                let name = header("x-linked-etag")
                    .or(header("etag"))
                    .map(|tag| tag.trim_start_matches("W/").trim_matches('"'));
                let is_name =
                    |name: &&str| Path::new(name).file_name().is_some_and(|last| last == *name);
                let (Some(name), Some(commit)) = (name.filter(is_name), commit) else {
                    return Err(Error::model(
                        "the server names no commit and ETag, as the Hub does",
                    ));
                };
                let blob = blobs.join(name);
                if !blob::is_intact(&blob).unwrap_or(false) {
                    self.save(&commit, &blob).await?;
                }
                Ok(Found { commit: Some(commit), blob: Some(blob) })
            }
        }
    }

    async fn save(&self, commit: &str, blob: &Path) -> Result<()> {
        let mut reply = self.ask(Method::GET, commit, Policy::limited(REDIRECTS)).await?;
        if reply.status() != StatusCode::OK {
            return Err(refusal(reply.status()));
        }
        let draft = blob.with_added_extension("earrow.incomplete");
        let create = || {
            fs::create_dir_all(blob.parent().unwrap_or(blob)).and_then(|()| File::create(&draft))
        };
        let mut output = create().about(draft.display())?;
        let file = format!("{}/{}", self.repository, self.file);
        let (mut done, total) = (0, reply.content_length().unwrap_or(0));
        while let Some(bytes) = reply.chunk().await.map_err(failure)? {
            output.write_all(&bytes).about(draft.display())?;
            done += bytes.len() as u64;
            tracing::info!(target: DOWNLOAD_TARGET, file, done, total);
        }
        output.sync_all().about(draft.display())?;
        if !blob::is_intact(&draft)? {
            fs::remove_file(&draft)?;
            return Err(Error::new(ErrorKind::Io, "what came does not have the file's hash"));
        }
        fs::rename(&draft, blob).about(blob.display())
    }

    async fn ask(&self, method: Method, revision: &str, redirects: Policy) -> Result<Response> {
        let client = Client::builder()
            .redirect(redirects)
            .connect_timeout(*PATIENCE)
            .read_timeout(*PATIENCE);
        let client = client
            .user_agent(concat!("earrow/", env!("CARGO_PKG_VERSION")))
            .build()
            .map_err(failure)?;
        let url = format!("{}/{}", files_url(self.repository, revision), self.file);
        let mut throttling = Throttling::default();
        loop {
            let request = client.request(method.clone(), &url).header(ACCEPT_ENCODING, "identity");
            let request = authorization()?
                .into_iter()
                .fold(request, |request, token| request.header(AUTHORIZATION, token));
            let reply = request.send().await.map_err(failure)?;
            match throttling
                .pause(reply.status(), reply.headers())
                .map_err(|error| error.with_kind(ErrorKind::Model))?
            {
                Some(pause) => tokio::time::sleep(pause).await,
                None => return Ok(reply),
            }
        }
    }
}

fn refusal(status: StatusCode) -> Error {
    Error::new(ErrorKind::Io, format_args!("the server says {status}"))
}

fn failure(error: reqwest::Error) -> Error {
    Error::new(ErrorKind::Io, root_cause(&error))
}
