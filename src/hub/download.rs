//! Downloading one file of a model.
//!
//! `hf-hub` checks no hash, so it would store an error page as the file, and it waits for ever on a
//! server that stalls.

use std::fs;
use std::path::{Path, PathBuf};

use http::Method;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION};
use reqwest::Response;
use reqwest::redirect::Policy;

use super::blob;
use super::endpoint::{authorization, files_url, is_commit};
use crate::download::{self, failure, refusal};
use crate::error::{About, Error, ErrorKind, Result};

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
        download::with_retries(async || self.attempt(blobs).await)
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
        let reply = self.ask(Method::GET, commit, Policy::limited(REDIRECTS)).await?;
        let draft = blob.with_added_extension("earrow.incomplete");
        download::save(reply, &draft, &format!("{}/{}", self.repository, self.file)).await?;
        if !blob::is_intact(&draft)? {
            fs::remove_file(&draft)?;
            return Err(Error::new(ErrorKind::Io, "what came does not have the file's hash"));
        }
        fs::rename(&draft, blob).about(blob.display())
    }

    async fn ask(&self, method: Method, revision: &str, redirects: Policy) -> Result<Response> {
        let client = download::client().redirect(redirects).build().map_err(failure)?;
        let url = format!("{}/{}", files_url(self.repository, revision), self.file);
        let mut request = client.request(method, url).header(ACCEPT_ENCODING, "identity");
        if let Some(token) = authorization()? {
            request = request.header(AUTHORIZATION, token);
        }
        download::send(request).await
    }
}
