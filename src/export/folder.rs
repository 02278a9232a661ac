//! An export's folder. Files are staged out of sight, and put in place only when all are there.
//!
//! `.earrow-export.json` lists what was put in place. Before that begins, the same list is written
//! to `.earrow-staging/`, so that a rerun knows every file in the folder to be earrow's.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Seek;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::layout::{RECORD, STAGING};
use crate::error::{About, Error, Result};
use crate::jobs::unique_id;
use crate::sources::layouts::audio_rank;
use crate::storage::{DRAFT, Depth, Location, unless_missing};

/// The prefix of the folder of clips. The export's digest follows, so that the clips of two exports never meet.
const CLIPS: &str = "clips-";
/// The suffix of a file in the staging area, named by a digest, that is created before any of that
/// export's clips.
const BEGUN: &str = ".begun";

/// A finished file of a split.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct StagedFile {
    pub split: String,
    pub index: usize,
    pub rows: u64,
    pub seconds: f64,
    pub bytes: u64,
    /// Where it belongs, once the number of files is known.
    pub path: String,
    /// Its name in the staging area.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    staged_as: String,
}

impl StagedFile {
    pub fn new(split: &str, index: usize) -> Self {
        Self { split: split.into(), index, ..Self::default() }
    }
}

#[derive(Serialize, Deserialize)]
struct ExportRecord {
    digest: String,
    files: Vec<StagedFile>,
    descriptions: Vec<String>,
    clips: usize,
}

impl ExportRecord {
    fn paths(&self) -> impl Iterator<Item = &String> {
        // The descriptions go first when an export is taken away, as they came last.
        self.descriptions.iter().chain(self.files.iter().map(|file| &file.path))
    }
}

pub struct ExportFolder {
    root: Location,
    /// The exports that are in place, or were being put there.
    earlier: Vec<ExportRecord>,
    is_complete: bool,
    /// The digests of all exports that were begun here, and so may have clips.
    begun: HashSet<String>,
    digest: String,
    /// Keeps other exports out of a local folder.
    lock: Option<File>,
}

fn read<T: serde::de::DeserializeOwned>(location: &Location) -> Result<Option<T>> {
    let parse = |json: Vec<u8>| {
        serde_json::from_slice(&json)
            .map_err(|error| Error::invalid(format!("{location} is damaged ({error})")))
    };
    unless_missing(location.read())?.map(parse).transpose()
}

fn create(location: &Location, value: &impl Serialize) -> Result<bool> {
    location.create(&serde_json::to_vec(value).map_err(Error::internal)?)
}

impl ExportFolder {
    /// Refuses a folder that has files of its own and no export.
    pub fn open(output: &str) -> Result<Self> {
        let root = Location::parse(output)?;
        if root.stat()?.is_some() {
            return Err(Error::invalid(format!("{output} is a file; the output is a folder")));
        }
        let lock = root.as_local().and_then(lock);
        let mut earlier: Vec<ExportRecord> = read(&root.join(RECORD)?)?.into_iter().collect();
        let is_complete = !earlier.is_empty();
        let staged = root.join(STAGING)?.list(Depth::Children)?;
        for file in staged.iter().filter(|file| file.name.ends_with(".json")) {
            earlier.extend(read(&file.location)?);
        }
        let begun = staged.iter().filter_map(|file| file.name.strip_suffix(BEGUN));
        let begun =
            begun.chain(earlier.iter().map(|record| &*record.digest)).map(String::from).collect();
        if earlier.is_empty() {
            // A repository that was cloned to be filled has hidden files.
            let files = root.list(Depth::Descendants)?;
            if let Some(file) = files
                .iter()
                .find(|file| !file.name.starts_with('.') && !is_clip(&file.name, &begun))
            {
                return Err(Error::invalid(format!(
                    "{output} is not empty (it has {}) and is not an export; choose another",
                    file.name
                )));
            }
        }
        Ok(Self { root, earlier, is_complete, begun, digest: String::new(), lock })
    }

    /// Makes a local folder that was not there, which another export may have done meanwhile.
    pub fn occupy(self) -> Result<Self> {
        match self.root.as_local().filter(|_| self.lock.is_none()) {
            Some(path) => std::fs::create_dir_all(path)
                .about(&self.root)
                .and_then(|()| Self::open(&self.root.uri())),
            None => Ok(self),
        }
    }

    /// Whether the export with this `digest` has been completed here.
    pub fn holds(&self, digest: u64) -> bool {
        self.is_complete && self.earlier[0].digest == format!("{digest:016x}")
    }

    /// Starts on the export with this `digest`, or gives its files if they are all in place.
    pub fn begin(&mut self, digest: u64, overwrite: bool) -> Result<Option<Vec<StagedFile>>> {
        self.digest = format!("{digest:016x}");
        match self.earlier.first().filter(|_| self.is_complete && !overwrite) {
            Some(record) if record.digest != self.digest => Err(Error::invalid(format!(
                "{} holds an export of other rows or options; choose another folder, or pass --overwrite",
                self.root
            ))),
            Some(record) if self.is_in_place(record)? => {
                self.clean_up().map(|()| Some(record.files.clone()))
            }
            _ => self
                .root
                .join(&format!("{STAGING}/{}{BEGUN}", self.digest))?
                .create(&[])
                .map(|_| None),
        }
    }

    fn is_in_place(&self, record: &ExportRecord) -> Result<bool> {
        let sizes: HashMap<String, u64> = self
            .root
            .list(Depth::Descendants)?
            .into_iter()
            .map(|file| (file.name, file.meta.size))
            .collect();
        Ok(record.files.iter().all(|file| sizes.get(&file.path) == Some(&file.bytes))
            && record.descriptions.iter().all(|name| sizes.contains_key(name))
            && self.count_clips()? >= record.clips)
    }

    fn count_clips(&self) -> Result<usize> {
        let clips = self.root.join(&self.clips().1)?.list(Depth::Descendants)?;
        Ok(clips.iter().filter(|file| audio_rank(&file.name).is_some()).count())
    }

    /// The export's folder, and the name of its subfolder for this export's clips.
    pub fn clips(&self) -> (Location, String) {
        (self.root.clone(), format!("{CLIPS}{}", self.digest))
    }

    fn staging(&self, name: &str) -> Result<Location> {
        self.root.join(&format!("{STAGING}/{}/{name}", self.digest))
    }

    /// The first files of each split, as far as an earlier run of this export staged them.
    pub fn staged(&self, splits: &[String]) -> Result<Vec<StagedFile>> {
        let mut files = Vec::new();
        for split in splits {
            for index in 0.. {
                let note = self.staging(&format!("{split}-{index}.json"))?;
                let Some(file) = read::<StagedFile>(&note)? else { break };
                if self.staging(&file.staged_as)?.stat()?.is_none() && !self.is_half_done() {
                    note.delete()?;
                    break;
                }
                files.push(file);
            }
        }
        Ok(files)
    }

    /// Whether a run of this export was stopped while it moved its files.
    fn is_half_done(&self) -> bool {
        !self.is_complete && self.earlier.iter().any(|record| record.digest == self.digest)
    }

    pub fn stage(&self, mut content: File, mut file: StagedFile) -> Result<StagedFile> {
        (file.bytes, file.staged_as) = (content.metadata()?.len(), unique_id());
        content.rewind()?;
        self.staging(&file.staged_as)?.upload(content)?;
        let note = self.staging(&format!("{}-{}.json", file.split, file.index))?;
        note.delete()?;
        create(&note, &file).map(|_| file)
    }

    /// Takes away any earlier export, and puts this one's `files` and then its `descriptions` in place.
    pub fn finish(
        &self,
        files: Vec<StagedFile>,
        descriptions: Vec<(String, String)>,
    ) -> Result<()> {
        let listed =
            files.iter().map(|file| StagedFile { staged_as: String::new(), ..file.clone() });
        let listed = listed.sorted_by(|a, b| a.path.cmp(&b.path)).collect();
        let record = ExportRecord {
            digest: self.digest.clone(),
            files: listed,
            clips: self.count_clips()?,
            descriptions: descriptions.iter().map(|(name, _)| name.clone()).collect(),
        };
        // In a store there is no lock, and the same export may be putting the same files there.
        let concurrent = [format!("{STAGING}/{}.json", self.digest), RECORD.into()];
        let concurrent: Vec<Option<ExportRecord>> =
            concurrent.iter().map(|name| read(&self.root.join(name)?)).try_collect()?;
        let concurrent = concurrent.iter().flatten().filter(|other| other.digest == self.digest);
        let ours: HashSet<&String> =
            self.earlier.iter().chain(concurrent).flat_map(ExportRecord::paths).collect();
        for path in record.paths().filter(|path| !ours.contains(path)) {
            if self.root.join(path)?.stat()?.is_some() {
                return Err(Error::invalid(format!(
                    "{} is in the way, and is not an export's; move it and run this again",
                    self.root.join(path)?
                )));
            }
        }

        for listed in self.earlier.iter().chain([&record]) {
            create(&self.root.join(&format!("{STAGING}/{}.json", listed.digest))?, listed)?;
        }
        self.root.join(RECORD)?.delete()?;
        let replaced = self
            .earlier
            .iter()
            .filter(|earlier| earlier.digest != self.digest)
            .flat_map(ExportRecord::paths);
        // A file of the same name is replaced by the move, unless that was done before a kill.
        let kept: HashSet<&String> =
            record.files.iter().map(|file| &file.path).filter(|_| self.is_half_done()).collect();
        let is_inside = |path: &&String| !path.starts_with('/') && !path.contains("..");
        replaced
            .filter(|path| !kept.contains(path))
            .filter(is_inside)
            .try_for_each(|path| self.root.join(path)?.delete())?;
        for file in &files {
            let target = self.root.join(&file.path)?;
            if unless_missing(self.staging(&file.staged_as)?.rename(&target))?.is_none()
                && target.stat()?.is_none_or(|meta| meta.size != file.bytes)
            {
                self.staging(&format!("{}-{}.json", file.split, file.index))?.delete()?;
                return Err(Error::invalid(format!(
                    "{target} was lost before it was put in place; run this again"
                )));
            }
        }
        for (name, text) in descriptions {
            // If it is there it is this export's, and may have been added to by hand.
            self.root.join(&name)?.create(text.as_bytes())?;
        }
        create(&self.root.join(RECORD)?, &record)?;
        self.clean_up()
    }

    /// Deletes the staging area, the clips of other exports, and what kills left.
    fn clean_up(&self) -> Result<()> {
        let own = self.clips().1;
        let files = self.root.list(Depth::Descendants)?;
        let clips = files.iter().filter(|file| {
            (is_clip(&file.name, &self.begun) && !file.name.starts_with(&own))
                || file.name.contains(DRAFT)
        });
        // The staging area goes last, because it says which clips are ours.
        for file in clips.chain(files.iter().filter(|file| file.name.starts_with(STAGING))) {
            file.location.delete()?;
            let folders = file
                .location
                .as_local()
                .into_iter()
                .flat_map(|path| path.ancestors().skip(1).take(file.name.matches('/').count()));
            // This only succeeds once a folder is empty.
            folders.for_each(|folder| _ = std::fs::remove_dir(folder));
        }
        Ok(())
    }
}

/// Waits for the folder at `path`, if it is there and its file system has locks.
fn lock(path: &std::path::Path) -> Option<File> {
    let folder = File::open(path).ok()?;
    if let Err(std::fs::TryLockError::WouldBlock) = folder.try_lock() {
        tracing::info!("waiting for another export to {}", path.display());
        folder.lock().ok()?;
    }
    Some(folder)
}

fn is_clip(path: &str, digests: &HashSet<String>) -> bool {
    path.strip_prefix(CLIPS)
        .and_then(|rest| rest.split_once('/'))
        .is_some_and(|(digest, _)| digests.contains(digest))
}
