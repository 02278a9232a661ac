//! Making `data/` and `status/` agree with the log. Every step can be repeated, by any writer.

use std::collections::{HashMap, HashSet};
use std::time::{SystemTime, UNIX_EPOCH};

use itertools::Itertools;

use super::log::Log;
use super::marker::{Marker, PartFile};
use crate::error::{Error, ErrorKind, Result};
use crate::sources::JOB_FOLDER;
use crate::sources::store::{Depth, File, Location, unless_missing};

/// A part is staged for seconds. One that has been for this long is taken for a killed writer's.
const ABANDON_AFTER_SECONDS: i64 = 3600;

fn staging(folder: &Location) -> Result<Location> {
    folder.join(&format!("{JOB_FOLDER}/staging"))
}

/// The suffix keeps it from anyone who reads `**/*.parquet`.
fn staged_name(path: &str) -> String {
    format!("{}.staged", path.rsplit('/').next().unwrap_or(path))
}

/// Where the file that will be at `path` waits for its commit.
pub fn staged(folder: &Location, path: &str) -> Result<Location> {
    staging(folder)?.join(&staged_name(path))
}

pub fn publish<'a>(folder: &Location, files: impl IntoIterator<Item = &'a PartFile>) -> Result<()> {
    // If it is no longer staged, another writer has published it.
    files.into_iter().try_for_each(|file| {
        unless_missing(staged(folder, &file.path)?.rename(&folder.join(&file.path)?)).map(drop)
    })
}

/// The staged copy goes first, so that nobody can publish it afterwards.
pub fn remove<'a>(folder: &Location, files: impl IntoIterator<Item = &'a PartFile>) -> Result<()> {
    files.into_iter().try_for_each(|file| {
        staged(folder, &file.path)?.delete().and_then(|()| folder.join(&file.path)?.delete())
    })
}

/// Deletes whatever has been staged of a part that no marker will name.
pub fn discard(folder: &Location, part: &str) -> Result<()> {
    let staged = staging(folder)?.list(Depth::Children)?;
    staged
        .iter()
        .filter(|file| file.name.contains(part))
        .try_for_each(|file| file.location.delete())
}

/// What is in a job's folder.
pub struct Survey {
    staged: HashMap<String, File>,
    published: HashMap<String, File>,
}

impl Survey {
    /// Files only move from staging to their places, so looking in that order misses none.
    pub fn take(folder: &Location) -> Result<Self> {
        let staged = staging(folder)?
            .list(Depth::Children)?
            .into_iter()
            .map(|file| (file.name.clone(), file))
            .collect();
        let mut published = HashMap::new();
        for table in ["data", "status"] {
            let files = folder.join(table)?.list(Depth::Descendants)?;
            published
                .extend(files.into_iter().map(|file| (format!("{table}/{}", file.name), file)));
        }
        Ok(Self { staged, published })
    }

    fn find(&self, file: &PartFile) -> Option<&File> {
        let is_whole = |found: &&File| found.meta.size == file.bytes;
        self.published
            .get(&file.path)
            .filter(is_whole)
            .or(self.staged.get(&staged_name(&file.path)).filter(is_whole))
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

/// Finishes what killed writers left undone, and uncovers the recordings of parts whose files are lost.
pub fn repair(log: &mut Log) -> Result<()> {
    let folder = log.folder.clone();
    let known: HashSet<_> = log.parts.keys().cloned().collect();
    let survey = Survey::take(&folder)?;
    log.refresh()?;

    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() as i64;
    let owner =
        |file: &File| Some(file.name.strip_prefix("part-")?.split(['-', '.']).next()?.to_owned());
    loop {
        let lost = log.parts.iter().filter(|(id, part)| {
            known.contains(*id) && part.files().any(|file| survey.find(file).is_none())
        });
        let stale = survey
            .staged
            .values()
            .filter(|file| now - file.meta.modified > ABANDON_AFTER_SECONDS)
            .filter_map(owner);
        // Going through the log makes this safe even if the writer is only asleep: it will stage again.
        let marker = Marker {
            supersedes: lost.map(|(id, _)| id.to_string()).collect(),
            abandons: stale
                .filter(|id| !log.parts.contains_key(id.as_str()) && !log.dead.contains_key(id))
                .unique()
                .collect(),
            ..Marker::default()
        };
        if (marker.supersedes.is_empty() && marker.abandons.is_empty()) || log.append(&marker)? {
            if !marker.supersedes.is_empty() {
                tracing::warn!(
                    "{folder}: files of {} committed parts are gone or have changed; their recordings will be done again",
                    marker.supersedes.len()
                );
            }
            break;
        }
    }

    let is_dead = |file: &&File| owner(file).is_some_and(|id| log.dead.contains_key(&id));
    survey.staged.values().filter(is_dead).try_for_each(|file| file.location.delete())?;
    for file in log.dead.values().flatten().filter_map(|file| survey.published.get(&file.path)) {
        file.location.delete()?;
        if let Some(partition) = file.location.parent().as_local() {
            // This only succeeds once the partition is empty.
            let _ = std::fs::remove_dir(partition);
        }
    }
    let live = log.parts.values().flat_map(|part| part.files());
    publish(&folder, live.filter(|file| survey.staged.contains_key(&staged_name(&file.path))))
}
