//! What is in a job's folder, and whether that is what its log says.

use std::collections::{HashMap, HashSet};
use std::io::Read;

use itertools::Itertools;

use super::hash::Hash;
use super::marker::{Part, PartFile, REMEDY};
use super::paths::{self, TABLES, staged_name, staging};
use super::replay::Log;
use crate::error::{About, Error, ErrorKind, Result};
use crate::files::checksum;
use crate::storage::{Depth, File, Location, unless_missing};

/// How a Parquet file ends.
const MAGIC: &[u8] = b"PAR1";

/// A listing of the staged and published files in a job's folder.
pub struct Survey {
    pub staged: HashMap<String, File>,
    /// The files in `data/` and `status/`, by their paths relative to the job's folder.
    pub published: HashMap<String, File>,
    /// The URIs of files that have the right size and not the right content.
    damaged: HashSet<String>,
}

/// The id that `file` is named after, if it is a part's.
pub fn owner(file: &File) -> Option<&str> {
    paths::owner(&file.name)
}

impl Survey {
    /// Lists `folder`. Files of live parts only move from staging to their places, so looking in that
    /// order misses none.
    pub fn take(folder: &Location) -> Result<Self> {
        let staged = staging(folder)?.list(Depth::Children)?;
        let staged = staged.into_iter().map(|file| (file.name.clone(), file)).collect();
        let mut published = HashMap::new();
        for table in TABLES {
            let files = folder.join(table)?.list(Depth::Descendants)?;
            published
                .extend(files.into_iter().map(|file| (format!("{table}/{}", file.name), file)));
        }
        Ok(Self { staged, published, damaged: HashSet::new() })
    }

    /// Lists the folder of `log`, and refuses one whose last markers are missing, as after a copy that
    /// was cut short.
    pub fn of(log: &mut Log) -> Result<Self> {
        let survey = Self::take(&log.folder)?;
        if survey.stray(log).is_none() {
            return Ok(survey);
        }
        // A file is published after its marker is written, so a writer's is in the log by now.
        log.refresh()?;
        match survey.stray(log) {
            None => Self::take(&log.folder),
            Some(path) => Err(Error::data(format!(
                "{}: {path} is in no commit marker, so the end of the log is missing; {REMEDY}, or delete the files that no marker names to have them done again",
                log.folder
            ))),
        }
    }

    fn stray(&self, log: &Log) -> Option<&String> {
        let is_stray = |file: &File| owner(file).is_some_and(|id| !log.knows_files(id));
        self.published.iter().filter(|(_, file)| is_stray(file)).map(|(path, _)| path).min()
    }

    /// Refuses a folder that lacks a whole table, which is more likely unmounted or not yet copied than lost.
    pub fn check_tables(&self, log: &Log) -> Result<()> {
        let missing = log
            .parts
            .values()
            .flat_map(|part| part.files())
            .filter(|file| self.find(file).is_none());
        for table in missing.filter_map(|file| file.path.split('/').next()).unique() {
            let table = log.folder.join(table)?;
            if table.as_local().is_some_and(|table| !table.exists()) {
                return Err(Error::data(format!(
                    "{table} is gone; put it back, or make an empty folder there to have its rows done again"
                )));
            }
        }
        Ok(())
    }

    /// Reads the end of each local file of `log`'s parts, and all of one that was written to since.
    pub fn inspect(&mut self, log: &Log) -> Result<()> {
        let live = log.parts.values().flat_map(|part| part.files());
        for file in live.chain(log.lost.values().flat_map(Part::files)) {
            let copies = self
                .published
                .get(&file.path)
                .into_iter()
                .chain(self.staged.get(&staged_name(&file.path)));
            for found in copies.filter(|found| {
                found.meta.size == file.bytes && found.location.as_local().is_some()
            }) {
                // One that has just been moved or superseded is not damaged.
                if unless_missing(is_intact(file, found))? == Some(false) {
                    self.damaged.insert(found.location.uri());
                }
            }
        }
        Ok(())
    }

    fn is_whole(&self, file: &PartFile, found: &File) -> bool {
        found.meta.size == file.bytes
            && (self.damaged.is_empty() || !self.damaged.contains(&found.location.uri()))
    }

    pub fn find_staged(&self, file: &PartFile) -> Option<&File> {
        self.staged.get(&staged_name(&file.path)).filter(|found| self.is_whole(file, found))
    }

    fn find(&self, file: &PartFile) -> Option<&File> {
        self.published
            .get(&file.path)
            .filter(|found| self.is_whole(file, found))
            .or(self.find_staged(file))
    }

    pub fn has_all<'a>(&self, files: impl IntoIterator<Item = &'a PartFile>) -> bool {
        files.into_iter().all(|file| self.find(file).is_some())
    }

    /// Where a committed file is: a kill may have left it staged.
    pub fn locate(&self, folder: &Location, file: &PartFile) -> Result<&File> {
        let gone = || {
            format!(
                "{folder}: {} is committed, but is gone or has changed; run the job again to redo its part",
                file.path
            )
        };
        self.find(file).ok_or_else(|| Error::new(ErrorKind::Missing, gone()))
    }
}

fn is_intact(file: &PartFile, found: &File) -> Result<bool> {
    let location = &found.location;
    if let Some(crc32) = file.crc32.filter(|_| file.stamp != Some(Hash(found.meta.stamp))) {
        return Ok(checksum(location.read_from(0)?.0).about(location)? == (file.bytes, crc32));
    }
    let mut end = Vec::new();
    location
        .read_from(file.bytes.saturating_sub(MAGIC.len() as u64))?
        .0
        .read_to_end(&mut end)
        .about(location)?;
    Ok(end == MAGIC)
}
