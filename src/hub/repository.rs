//! A dataset's repository on the Hub, which is written through Hugging Face's own client.

use std::collections::HashMap;

use futures::TryStreamExt;
use hf_hub::progress::{ProgressEvent, ProgressHandler, UploadEvent};
use hf_hub::repository::{CommitOperation, RepoTreeEntry};
use hf_hub::{HFClient, HFError, HFRepository, RepoTypeDataset};

use super::endpoint::token;
use crate::download;
use crate::error::{Error, ErrorKind, Result, root_cause};

pub struct DatasetRepository {
    repository: HFRepository<RepoTypeDataset>,
    /// Its main branch, or `None` while the Hub has no such repository.
    pub head: Option<Head>,
}

/// A repository's main branch, as it was last seen.
pub struct Head {
    pub commit: String,
    pub is_private: bool,
}

impl DatasetRepository {
    pub async fn open(owner: &str, name: &str) -> Result<Self> {
        let token = token().ok_or_else(|| {
            Error::invalid(
                "uploading needs a Hugging Face token; set HF_TOKEN, or run `hf auth login`",
            )
        })?;
        let http = download::client().build().map_err(download::failure)?;
        let client = HFClient::builder().client(http).token(token).build().map_err(failure)?;
        let mut this = Self { repository: client.dataset(owner, name), head: None };
        this.head = this.ask_head().await?;
        Ok(this)
    }

    async fn ask_head(&self) -> Result<Option<Head>> {
        match self.repository.info().send().await {
            Ok(info) => Ok(Some(Head {
                commit: info
                    .sha
                    .ok_or_else(|| Error::new(ErrorKind::Io, "the Hub names no commit"))?,
                is_private: info.private == Some(true),
            })),
            Err(HFError::RepoNotFound { .. }) => Ok(None),
            Err(error) => Err(failure(error)),
        }
    }

    /// Makes the repository. It is an error if someone else has just done so.
    pub async fn create(&mut self, is_private: bool) -> Result<()> {
        let (client, id) = (self.repository.client(), self.repository.repo_path());
        let request = client.create_repository().repo_id(&id).repo_type(RepoTypeDataset);
        request.private(is_private).send().await.map_err(failure)?;
        self.head = self.ask_head().await?;
        Ok(())
    }

    /// The size of each file at the head, by its path.
    pub async fn files(&self) -> Result<HashMap<String, u64>> {
        let Some(Head { commit, .. }) = &self.head else { return Ok(HashMap::new()) };
        let tree = self.repository.list_tree().revision(commit).recursive(true).send();
        let files = tree.map_err(failure)?.try_filter_map(async |entry| match entry {
            RepoTreeEntry::File { path, size, .. } => Ok(Some((path, size))),
            RepoTreeEntry::Directory { .. } => Ok(None),
        });
        files.try_collect().await.map_err(failure)
    }

    /// Makes all `changes` or none, provided that the branch is still at the head. `progress` gets the bytes sent.
    pub async fn commit(
        &mut self,
        changes: Vec<CommitOperation>,
        message: String,
        progress: impl Fn(u64) + Send + Sync + 'static,
    ) -> Result<()> {
        let parent = self.head.as_ref().map(|head| head.commit.clone());
        let request = self.repository.create_commit().operations(changes).commit_message(message);
        let request = request.maybe_parent_commit(parent).progress(BytesSent(progress));
        let made = request.send().await.map_err(failure)?;
        if let Some((head, commit)) = self.head.as_mut().zip(made.commit_oid) {
            head.commit = commit;
        }
        Ok(())
    }
}

struct BytesSent<F>(F);

impl<F: Fn(u64) + Send + Sync> ProgressHandler for BytesSent<F> {
    fn on_progress(&self, event: &ProgressEvent) {
        if let ProgressEvent::Upload(UploadEvent::Progress { bytes_completed, .. }) = event {
            self.0(*bytes_completed);
        }
    }
}

fn failure(error: HFError) -> Error {
    const AGAIN: &str = "the same command carries on";
    match &error {
        HFError::AuthRequired { context } | HFError::Forbidden { context } => {
            Error::denied(format!(
                "the Hub refuses ({}); HF_TOKEN needs the right to write there",
                context.server_message.as_deref().unwrap_or(context.status.as_str())
            ))
        }
        HFError::Http { context } if context.status == 412 => {
            Error::new(ErrorKind::Io, format_args!("it has changed during the upload; {AGAIN}"))
        }
        _ => Error::new(ErrorKind::Io, format_args!("{}; {AGAIN}", root_cause(&error))),
    }
}
