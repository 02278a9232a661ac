//! An export to the Hugging Face Hub. It is written to a folder in earrow's cache, and then sent in commits.
//!
//! Each commit but the last also writes [`UNDER_WAY`], which lists what has been sent, so a rerun carries on from
//! there. The first commit takes any earlier export away, and the last has the card and the export's record.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::path::PathBuf;

use hf_hub::repository::CommitOperation;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::layout::RECORD;
use super::record::{self, ExportRecord, StagedFile};
use crate::error::{About, Error, Result};
use crate::home;
use crate::hub::DatasetRepository;
use crate::jobs::blocking;
use crate::storage::{Location, unless_missing};

const UNDER_WAY: &str = ".earrow-upload.json";
/// The Hub advises at most 100 files in a commit.
const COMMIT_FILES: usize = 50;
/// This bounds what a kill loses, and keeps a fast line within the Hub's limit on commits in an hour.
const COMMIT_BYTES: u64 = 8 << 30;

/// The files of an export that are in the repository.
#[derive(Default, Serialize, Deserialize)]
struct Sent {
    digest: String,
    paths: BTreeSet<String>,
}

pub struct Upload {
    repository: DatasetRepository,
    url: String,
    is_public: bool,
    /// The repository's folder in the cache. It keeps the records of splits, whose hashes of speakers' names are not to be published.
    pub cache: PathBuf,
    /// The size of each file in the repository.
    sizes: HashMap<String, u64>,
    /// The export that is complete in the repository.
    complete: Option<ExportRecord>,
    sent: Sent,
    /// Keeps this machine's other exports to the repository waiting.
    _lock: File,
}

/// Whether `output` is on the Hub.
pub fn is_hub(output: &str) -> bool {
    output.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("hf://"))
}

fn owner_and_name(url: &str) -> Option<(&str, &str)> {
    let is_name = |name: &str| {
        !name.is_empty()
            && !name.starts_with('.')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let id = url.get(5..)?.strip_prefix("datasets/")?.trim_end_matches('/');
    id.split_once('/').filter(|(owner, name)| is_name(owner) && is_name(name))
}

impl Upload {
    /// Refuses a repository that has files of its own and no export, and a public one unless `is_public`.
    pub async fn open(url: &str, is_public: bool) -> Result<Self> {
        let (owner, name) = owner_and_name(url).ok_or_else(|| {
            Error::invalid(format!("{url}: an export to the Hub goes to hf://datasets/OWNER/NAME"))
        })?;
        let (url, uploads) =
            (format!("hf://datasets/{owner}/{name}"), home::folder()?.join("uploads"));
        let lock = uploads.join(format!("{owner}--{name}.lock"));
        let _lock = blocking(move || home::lock(&lock)).await?;
        let repository = DatasetRepository::open(owner, name).await.about(&url)?;
        match repository.head.as_ref().map(|head| head.is_private) {
            Some(false) if !is_public => {
                return Err(Error::invalid(format!(
                    "{url} is public; pass --public to publish these rows there, or choose another name"
                )));
            }
            // Its history would become public too, with whatever has been removed since.
            Some(true) if is_public => {
                tracing::warn!(
                    "{url} is private and stays so; its settings on the Hub can make it public"
                );
            }
            _ => {}
        }
        let (sizes, cache) =
            (repository.files().await.about(&url)?, uploads.join(owner).join(name));
        let (complete, sent) = (None, Sent::default());
        let upload = Self { repository, url, is_public, cache, sizes, complete, sent, _lock };
        blocking(move || upload.read_records()).await
    }

    /// Where the export is written first.
    pub fn folder(&self) -> PathBuf {
        self.cache.join("export")
    }

    fn read_records(mut self) -> Result<Self> {
        let Some(head) = &self.repository.head else { return Ok(self) };
        let remote = Location::parse(&format!("{}@{}", self.url, head.commit))?;
        self.complete = record::read(&remote.join(RECORD)?)?;
        self.sent = match &self.complete {
            Some(record) => {
                Sent { digest: record.digest.clone(), paths: record.paths().cloned().collect() }
            }
            None => record::read(&remote.join(UNDER_WAY)?)?.unwrap_or_default(),
        };
        let foreign = self.sizes.keys().filter(|path| !path.starts_with('.')).min();
        if let Some(path) = foreign.filter(|_| self.sent.digest.is_empty()) {
            return Err(Error::invalid(format!(
                "{} is not empty (it has {path}) and is not an export; choose another",
                self.url
            )));
        }
        Ok(self)
    }

    /// Starts on the export with this `digest`, or gives its files if they are all on the Hub.
    pub fn begin(&mut self, digest: u64, overwrite: bool) -> Result<Option<Vec<StagedFile>>> {
        match &self.complete {
            // Every file is then sent again.
            Some(_) if overwrite => self.sent.digest.clear(),
            Some(record) if record.digest != record::name(digest) => {
                return Err(Error::invalid(format!(
                    "{} holds an export of other rows or options; choose another name, or pass --overwrite",
                    self.url
                )));
            }
            Some(record) if record.is_among(&self.sizes) => {
                return self.clean_up().map(|()| Some(record.files.clone()));
            }
            _ => {}
        }
        Ok(None)
    }

    /// Makes the repository, if there is none. A token that may not do so shows before hours of audio are cut.
    pub async fn create(&mut self) -> Result<()> {
        match self.repository.head {
            None => self.repository.create(!self.is_public).await.about(&self.url),
            Some(_) => Ok(()),
        }
    }

    /// Sends what the Hub lacks of the export in the folder. `progress` gets the bytes sent, and their total.
    pub async fn send(
        mut self,
        progress: impl Fn(u64, u64) + Clone + Send + Sync + 'static,
    ) -> Result<()> {
        let local = Location::Local(self.folder());
        let record: ExportRecord = record::read(&local.join(RECORD)?)?
            .ok_or_else(|| Error::internal("an export is sent before it is complete"))?;
        let is_ours = |path: &&String| self.sent.paths.contains(*path);
        if let Some(path) =
            record.paths().find(|path| self.sizes.contains_key(*path) && !is_ours(path))
        {
            return Err(Error::invalid(format!(
                "{}/{path} is in the way, and is not an export's; move it and run this again",
                self.url
            )));
        }
        let mut outdated = Vec::new();
        if self.sent.digest != record.digest {
            outdated.extend(std::mem::take(&mut self.sent.paths));
            self.sent.digest = record.digest.clone();
        }
        let is_there =
            |path: &String| self.sent.paths.contains(path) && self.sizes.contains_key(path);
        let (there, to_send): (Vec<_>, Vec<_>) = record
            .files
            .iter()
            .partition(|file| is_there(&file.path) && self.sizes[&file.path] == file.bytes);
        // A card that is there may have been added to by hand.
        let mut closing =
            record.descriptions.iter().filter(|path| !is_there(path)).cloned().collect_vec();
        closing.push(RECORD.into());
        if !there.is_empty() {
            tracing::info!("carrying on after the {} files that an earlier run sent", there.len());
        }

        let bytes = |files: &[&StagedFile]| files.iter().map(|file| file.bytes).sum::<u64>();
        let (mut done, total) = (bytes(&there), bytes(&there) + bytes(&to_send));
        let commits = in_commits(&to_send);
        for (number, files) in (1..).zip(&commits) {
            let mut paths = files.iter().map(|file| file.path.clone()).collect_vec();
            self.sent.paths.extend(paths.iter().cloned());
            if number == commits.len() {
                paths.append(&mut closing);
            }
            let changes = self.changes(paths, std::mem::take(&mut outdated))?;
            let (message, progress) =
                (format!("Export with earrow ({number} of {})", commits.len()), progress.clone());
            let progress = move |sent| progress(done + sent, total);
            self.repository.commit(changes, message, progress).await.about(&self.url)?;
            done += bytes(files);
        }
        let is_private = self.repository.head.as_ref().is_some_and(|head| head.is_private);
        tracing::info!(
            "{} is uploaded, and is {}",
            self.url,
            if is_private { "private" } else { "public" }
        );
        self.clean_up()
    }

    /// A commit that adds `paths` and deletes what is `outdated`. After it, the repository has either the record,
    /// if that is among `paths`, or [`UNDER_WAY`].
    fn changes(
        &mut self,
        paths: Vec<String>,
        mut outdated: Vec<String>,
    ) -> Result<Vec<CommitOperation>> {
        let is_last = paths.iter().any(|path| path == RECORD);
        outdated.push(if is_last { UNDER_WAY } else { RECORD }.into());
        outdated.retain(|path| self.sizes.remove(path).is_some() && !paths.contains(path));
        let mut changes = outdated.into_iter().map(CommitOperation::delete).collect_vec();
        if !is_last {
            let sent = serde_json::to_vec(&self.sent).map_err(Error::internal)?;
            self.sizes.insert(UNDER_WAY.into(), sent.len() as u64);
            changes.push(CommitOperation::add_bytes(UNDER_WAY, sent));
        }
        changes.extend(
            paths.iter().map(|path| CommitOperation::add_file(path, self.folder().join(path))),
        );
        Ok(changes)
    }

    /// Deletes the local copy. It is first moved aside, so that a kill leaves no half of an export in its place.
    fn clean_up(&self) -> Result<()> {
        let aside = self.cache.join("sent");
        let remove = || unless_missing(fs::remove_dir_all(&aside).about(aside.display()));
        remove()?;
        unless_missing(fs::rename(self.folder(), &aside).about(aside.display()))?;
        remove().map(drop)
    }
}

/// `files`, divided among commits. There is always one, for the card and the record.
fn in_commits<'a>(files: &[&'a StagedFile]) -> Vec<Vec<&'a StagedFile>> {
    let (mut commits, mut bytes) = (vec![Vec::new()], 0);
    for &file in files {
        if commits[commits.len() - 1].len() == COMMIT_FILES || bytes >= COMMIT_BYTES {
            commits.push(Vec::new());
            bytes = 0;
        }
        commits.last_mut().expect("there is one").push(file);
        bytes += file.bytes;
    }
    commits
}
