//! Making `data/` and `status/` agree with the log. Every step can be repeated, by any writer.

use std::collections::HashSet;
use std::time::{SystemTime, UNIX_EPOCH};

use itertools::Itertools;

use super::marker::{Marker, Part, PartFile};
use super::paths::{changes, commits, staged, staged_name, staging};
use super::replay::Log;
use super::survey::{Survey, owner};
use crate::error::Result;
use crate::storage::{Depth, File, Location, unless_missing};

/// A part normally stays staged for seconds. One staged for this long is taken to be a killed writer's.
const ABANDON_AFTER_SECONDS: i64 = 3600;

pub fn publish<'a>(folder: &Location, files: impl IntoIterator<Item = &'a PartFile>) -> Result<()> {
    // If it is no longer staged, another writer has published it.
    files.into_iter().try_for_each(|file| {
        unless_missing(staged(folder, &file.path)?.rename(&folder.join(&file.path)?)).map(drop)
    })
}

/// Deletes `files`, staged or published. The staged copy goes first, so that nobody can publish it afterwards.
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

/// Deletes a job whose log is damaged. The markers go last, so that a kill leaves a job's folder.
pub fn wipe(folder: &Location) -> Result<()> {
    let survey = Survey::take(folder)?;
    let parts = survey
        .staged
        .values()
        .chain(survey.published.values())
        .filter(|file| owner(file).is_some());
    parts.chain(commits(folder)?.list(Depth::Children)?.iter().rev()).try_for_each(delete)
}

fn delete(file: &File) -> Result<()> {
    file.location.delete()?;
    if let Some(partition) = file.location.parent().as_local().filter(|_| file.name.contains('/')) {
        // This only succeeds once the partition is empty.
        let _ = std::fs::remove_dir(partition);
    }
    Ok(())
}

/// Finishes what killed writers left undone. Parts that have lost files stop counting, so that
/// their recordings are done again; their other files wait out of sight until that has happened.
pub fn repair(log: &mut Log) -> Result<()> {
    let folder = log.folder.clone();
    let known: HashSet<_> = log.parts.values().map(|part| part.files.id().to_owned()).collect();
    let mut survey = Survey::take(&folder)?;
    log.refresh()?;
    survey.inspect(log)?;

    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() as i64;
    loop {
        let lost = log
            .parts
            .iter()
            .filter(|(_, part)| known.contains(part.files.id()) && !survey.has_all(part.files()));
        let lost = lost.map(|(id, _)| id.to_string()).collect_vec();
        let is_back = |part: &&Part| survey.has_all(part.files()) && !log.covers_any(part);
        let stale = survey
            .staged
            .values()
            .filter(|file| now - file.meta.modified > ABANDON_AFTER_SECONDS)
            .filter_map(owner);
        // Going through the log makes this safe even if the writer is only asleep: it will stage again.
        let abandons = stale.filter(|&id| !log.knows_files(id));
        let marker = Marker {
            supersedes: lost.clone(),
            lost,
            kept: log.lost.values().find(is_back).cloned(),
            abandons: abandons.unique().map(String::from).collect(),
            ..Marker::default()
        };
        if marker.lost.is_empty() && marker.kept.is_none() && marker.abandons.is_empty() {
            break;
        }
        if log.append(&marker)? && !marker.lost.is_empty() {
            tracing::warn!(
                "{folder}: files of {} committed parts are gone or have changed; their recordings will be done again",
                marker.lost.len()
            );
        }
    }

    let awaited = log.lost.values().filter(|part| !log.covers_all(part)).collect_vec();
    for file in awaited
        .iter()
        .flat_map(|part| part.files())
        .filter(|file| survey.published.contains_key(&file.path))
    {
        unless_missing(folder.join(&file.path)?.rename(&staged(&folder, &file.path)?))?;
    }
    let awaited: HashSet<&str> = awaited.iter().map(|part| part.files.id()).collect();
    let is_dead = |file: &&File| {
        owner(file).is_some_and(|id| log.dead.contains_key(id) && !awaited.contains(id))
    };
    survey.staged.values().chain(survey.published.values()).filter(is_dead).try_for_each(delete)?;
    delete_old_changes(log)?;

    let live = log.parts.values().flat_map(|part| part.files());
    let (whole, damaged): (Vec<_>, Vec<_>) = live
        .filter(|file| survey.staged.contains_key(&staged_name(&file.path)))
        .partition(|file| survey.find_staged(file).is_some());
    // A part that is back has an intact file in the place of one that was set aside.
    let mut replaced = damaged.into_iter().filter(|file| survey.has_all([*file]));
    replaced.try_for_each(|file| staged(&folder, &file.path)?.delete())?;
    publish(&folder, whole)
}

/// Deletes the files of changes that no longer count, and those that a kill left without a marker.
pub fn delete_old_changes(log: &Log) -> Result<()> {
    let Some((latest, _)) = log.history.changes.last() else { return Ok(()) };
    let in_force: HashSet<&str> = log.history.in_force().map(|(.., file)| file).collect();
    // Names sort by time. A change that was begun before the latest one was made can no longer be committed.
    let is_old = |file: &&File| file.name < latest.id && !in_force.contains(&*file.name);
    changes(&log.folder)?.list(Depth::Children)?.iter().filter(is_old).try_for_each(delete)
}

/// Repairs the folder after a run that came to its end, and records in the log that it did.
pub fn conclude(log: &mut Log, job_id: &str) -> Result<()> {
    repair(log)?;
    let is_open = |log: &Log| {
        !log.is_complete
            && log.job.as_ref().is_some_and(|job| job.id == job_id && job.overwrote.is_some())
    };
    while is_open(log) {
        log.append(&Marker { complete: true, ..Marker::default() })?;
    }
    Ok(())
}
