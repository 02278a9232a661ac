//! An export's folder. Files are staged out of sight, and put in place only when all are there.
//!
//! `.earrow-export.json` lists what was put in place. Before that begins, the same list is written
//! to `.earrow-staging/`, so that a rerun knows every file in the folder to be earrow's.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::Seek;

use itertools::Itertools;

use super::card::CARD;
use super::layout::{RECORD, STAGING};
use super::record::{self, ExportRecord, StagedFile, create, read};
use crate::error::{About, Error, Result};
use crate::jobs::unique_id;
use crate::sources::layouts::audio_rank;
use crate::storage::{DRAFT, Depth, Location, concurrently, unless_missing};

/// The prefix of the folder of clips. The export's digest follows, so that the clips of two exports never meet.
const CLIPS: &str = "clips-";
/// The suffix of a file in the staging area, named by a digest, that is created before any of that
/// export's clips.
const BEGUN: &str = ".begun";
/// The folder in an export's staging area for clips whose place the format dictates. They have the same paths below it.
const PLACED: &str = "placed";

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
        self.is_complete && self.earlier[0].digest == record::name(digest)
    }

    /// Starts on the export with this `digest`, or gives its files if they are all in place.
    pub fn begin(&mut self, digest: u64, overwrite: bool) -> Result<Option<Vec<StagedFile>>> {
        self.digest = record::name(digest);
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
        Ok(record.is_among(&self.sizes()?) && self.count_clips()? >= record.clips)
    }

    /// The size of each file in the folder, by its path.
    fn sizes(&self) -> Result<HashMap<String, u64>> {
        let files = self.root.list_as(Depth::Descendants, |file| (file.name, file.meta.size))?;
        Ok(files.into_iter().collect())
    }

    /// The paths and sizes of the clips that are staged, and of those that a stopped run has moved.
    fn placed_clips(&self) -> Result<BTreeMap<String, u64>> {
        let own = self.earlier.iter().filter(|record| record.digest == self.digest);
        let moved = own.flat_map(|record| record.placed_clips.clone());
        let staged =
            self.staged_clips()?.list_as(Depth::Descendants, |file| (file.name, file.meta.size))?;
        Ok(moved.chain(staged.into_iter().filter(|(name, _)| !name.contains(DRAFT))).collect())
    }

    fn count_clips(&self) -> Result<usize> {
        let clips = self.root.join(&self.clips().1)?.list(Depth::Descendants)?;
        Ok(clips.iter().filter(|file| audio_rank(&file.name).is_some()).count())
    }

    /// The export's folder, and the name of its subfolder for this export's clips.
    pub fn clips(&self) -> (Location, String) {
        (self.root.clone(), format!("{CLIPS}{}", self.digest))
    }

    /// Where clips wait whose place the format dictates, since an earlier export may have clips in those places.
    pub fn staged_clips(&self) -> Result<Location> {
        self.staging(PLACED)
    }

    fn staging(&self, name: &str) -> Result<Location> {
        self.root.join(&format!("{STAGING}/{}/{name}", self.digest))
    }

    /// The first files of each split, as far as an earlier run of this export staged them.
    pub fn staged(&self, splits: &[String]) -> Result<Vec<StagedFile>> {
        let mut files = Vec::new();
        for split in splits {
            for index in 0.. {
                let note = self.note(split, index)?;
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
        let note = self.note(&file.split, file.index)?;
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
            placed_clips: self.placed_clips()?,
            descriptions: descriptions.iter().map(|(name, _)| name.clone()).collect(),
        };
        let there = self.sizes()?;
        // In a store there is no lock, and the same export may be putting the same files there.
        let concurrent = [format!("{STAGING}/{}.json", self.digest), RECORD.into()];
        let concurrent: Vec<Option<ExportRecord>> =
            concurrent.iter().map(|name| read(&self.root.join(name)?)).try_collect()?;
        let concurrent = concurrent.iter().flatten().filter(|other| other.digest == self.digest);
        let ours: HashSet<&String> =
            self.earlier.iter().chain(concurrent).flat_map(ExportRecord::paths).collect();
        if let Some(path) =
            record.paths().find(|path| there.contains_key(*path) && !ours.contains(path))
        {
            return Err(Error::invalid(format!(
                "{} is in the way, and is not an export's; move it and run this again",
                self.root.join(path)?
            )));
        }

        for listed in self.earlier.iter().chain([&record]) {
            create(&self.root.join(&format!("{STAGING}/{}.json", listed.digest))?, listed)?;
        }
        self.root.join(RECORD)?.delete()?;
        // Another export that was half done loses the files that it has moved, so it must start afresh.
        for other in self.earlier.iter().filter(|earlier| earlier.digest != self.digest) {
            let notes =
                self.root.join(&format!("{STAGING}/{}", other.digest))?.list(Depth::Children)?;
            notes.iter().try_for_each(|note| note.location.delete())?;
        }
        let replaced = self
            .earlier
            .iter()
            .filter(|earlier| earlier.digest != self.digest)
            .flat_map(ExportRecord::paths);
        // A file of the same name is replaced by the move, unless that was done before a kill.
        let kept: HashSet<&String> =
            record.sizes().map(|(path, _)| path).filter(|_| self.is_half_done()).collect();
        let is_inside = |path: &&String| !path.starts_with('/') && !path.contains("..");
        replaced
            .filter(|path| !kept.contains(path))
            .filter(is_inside)
            .try_for_each(|path| self.delete(path))?;
        let clips = record
            .placed_clips
            .iter()
            .map(|(path, &bytes)| (format!("{PLACED}/{path}"), path, bytes));
        let clips = clips.collect_vec();
        let lost =
            concurrently(&clips, |(staged, path, bytes)| self.put_in_place(staged, path, *bytes))?;
        if let Some(target) = lost.into_iter().flatten().next() {
            return self.give_up(&files, &target);
        }
        for file in &files {
            if let Some(target) = self.put_in_place(&file.staged_as, &file.path, file.bytes)? {
                return self.give_up(std::slice::from_ref(file), &target);
            }
        }
        for (name, text) in descriptions {
            // A card that is there is this export's, and may have been added to by hand. The others must fit the rows.
            let file = self.root.join(&name)?;
            if !file.create(text.as_bytes())? && name != CARD && file.read()? != text.as_bytes() {
                file.delete()?;
                file.create(text.as_bytes())?;
            }
        }
        create(&self.root.join(RECORD)?, &record)?;
        self.clean_up()
    }

    /// Moves a staged file to `path`, unless that was done before a kill. Gives where it belongs if it is lost.
    fn put_in_place(&self, staged: &str, path: &str, bytes: u64) -> Result<Option<Location>> {
        let target = self.root.join(path)?;
        let is_lost = unless_missing(self.staging(staged)?.rename(&target))?.is_none()
            && target.stat()?.is_none_or(|meta| meta.size != bytes);
        Ok(is_lost.then_some(target))
    }

    /// Fails because of a `lost` file, and has the next run write `files` again.
    fn give_up(&self, files: &[StagedFile], lost: &Location) -> Result<()> {
        files.iter().try_for_each(|file| self.note(&file.split, file.index)?.delete())?;
        Err(Error::invalid(format!("{lost} was lost before it was put in place; run this again")))
    }

    /// The file in the staging area that describes a split's file `index`.
    fn note(&self, split: &str, index: usize) -> Result<Location> {
        self.staging(&format!("{split}-{index}.json"))
    }

    /// Deletes the file at `path`, and the local folders that this leaves empty.
    fn delete(&self, path: &str) -> Result<()> {
        let file = self.root.join(path)?;
        file.delete()?;
        let folders = file.as_local().into_iter().flat_map(std::path::Path::ancestors);
        // This only succeeds once a folder is empty.
        folders
            .skip(1)
            .take(path.matches('/').count())
            .for_each(|folder| _ = std::fs::remove_dir(folder));
        Ok(())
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
        let staged = files.iter().filter(|file| file.name.starts_with(STAGING));
        clips.chain(staged).try_for_each(|file| self.delete(&file.name))?;
        // The moves have left empty folders there.
        let staging = self.root.join(STAGING)?;
        staging.as_local().inspect(|folder| _ = std::fs::remove_dir_all(folder));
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
