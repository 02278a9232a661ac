//! Files from the Hugging Face Hub, through the cache that its other clients use.

use std::path::PathBuf;

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClient, HFError};

use super::home;
use crate::error::{Error, Result};

/// The `tracing` target of download progress, whose events have the fields `file`, `done` and `total`.
pub const DOWNLOAD_TARGET: &str = "earrow::download";

/// `file` of `repository` at `revision`, or `None` if the repository has no such file.
///
/// A cached file is used without asking the Hub, so a warm start needs no network.
pub fn fetch(repository: &str, revision: &str, file: &str) -> Result<Option<PathBuf>> {
    // The client blocks on a runtime of its own, which cannot be done from a thread of another.
    let fetch = || fetch_here(repository, revision, file);
    std::thread::scope(|scope| scope.spawn(fetch).join())
        .map_err(|_| Error::internal("a download panicked"))?
}

fn fetch_here(repository: &str, revision: &str, file: &str) -> Result<Option<PathBuf>> {
    let cache = hf_hub::resolve_cache_dir();
    let folder = format!("models--{}", repository.replace('/', "--"));
    let commit = std::fs::read_to_string(cache.join(&folder).join("refs").join(revision));
    let commit = commit.as_deref().map_or(revision, str::trim);
    let cached = cache.join(&folder).join("snapshots").join(commit).join(file);
    if cached.is_file() {
        return Ok(Some(cached));
    }
    if cache.join(&folder).join(".no_exist").join(commit).join(file).exists() {
        return Ok(None);
    }
    if is_offline() {
        return Err(Error::model(format!(
            "{file} of {repository} is not in the Hugging Face cache, and HF_HUB_OFFLINE is set; unset it, or run `earrow setup --model {repository}` with a network"
        )));
    }

    // The client's own lock times out sooner than another process can download a model.
    let _lock = home::lock(&cache.join(".locks").join(&folder).join("earrow.lock"))?;
    let (owner, name) = hf_hub::split_id(repository);
    let download = || {
        let client = HFClient::builder().retry_max_attempts(3).build_sync()?;
        let progress = Report { file: format!("{repository}/{file}") };
        client
            .model(owner, name)
            .download_file()
            .filename(file)
            .revision(revision)
            .progress(progress)
            .send()
    };
    match download() {
        Ok(path) => Ok(Some(path)),
        Err(HFError::EntryNotFound { .. }) => Ok(None),
        Err(
            HFError::RepoNotFound { .. } | HFError::AuthRequired { .. } | HFError::Forbidden { .. },
        ) => Err(Error::invalid(format!(
            "unknown model '{repository}': not a folder, nor a Hugging Face repository that you can read (a private one needs HF_TOKEN)"
        ))),
        Err(HFError::RevisionNotFound { .. }) => {
            Err(Error::invalid(format!("{repository} has no revision '{revision}'")))
        }
        Err(error) => Err(Error::model(format!(
            "cannot fetch {file} of {repository} ({error}); check the network, or run `earrow setup --model {repository}` on a machine that has one and copy its HF_HOME here"
        ))),
    }
}

fn is_offline() -> bool {
    let value = std::env::var("HF_HUB_OFFLINE").unwrap_or_default();
    matches!(value.to_ascii_lowercase().as_str(), "1" | "on" | "yes" | "true")
}

struct Report {
    file: String,
}

impl ProgressHandler for Report {
    fn on_progress(&self, event: &ProgressEvent) {
        let (done, total) = match event {
            ProgressEvent::Download(DownloadEvent::AggregateProgress {
                bytes_completed,
                total_bytes,
                ..
            }) => (*bytes_completed, *total_bytes),
            ProgressEvent::Download(DownloadEvent::Progress { files }) if !files.is_empty() => {
                (files[0].bytes_completed, files[0].total_bytes)
            }
            _ => return,
        };
        tracing::info!(target: DOWNLOAD_TARGET, file = self.file, done, total);
    }
}
