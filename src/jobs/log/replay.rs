//! A job's folder as its commit markers describe it.
//!
//! Markers are numbered from 0 and created only if absent. A writer reads them all, decides, and
//! tries to create the next one; if that fails it has missed something, and reads on. That one rule
//! puts all writers' commits in a single order.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::change::{Action, Change};
use super::hash::Hash;
use super::history::History;
use super::marker::{Coverage, Definition, InputAmount, Marker, Part, PartFile, PartFiles, REMEDY};
use super::paths::commits;
use crate::error::{About, Error, Result};
use crate::storage::{Depth, Location, concurrently, keyring, unless_missing};

/// The files of a part that is committed and not superseded.
pub struct LivePart {
    pub files: PartFiles,
    shards: Vec<String>,
}

impl LivePart {
    pub fn files(&self) -> impl Iterator<Item = &PartFile> {
        self.files.iter()
    }
}

/// A recording that a part accounts for.
pub struct Covered {
    pub part: Arc<str>,
    pub coverage: Coverage,
}

/// The job's id, the length of its history, and the ids of some parts' files.
#[derive(PartialEq)]
pub struct Basis(Option<String>, usize, Vec<Option<String>>);

/// The state of a job's folder, made by replaying its commit markers.
pub struct Log {
    pub folder: Location,
    next: u64,
    pub job: Option<Arc<Definition>>,
    /// The live parts, by id. Ids sort by age.
    pub parts: BTreeMap<Arc<str>, LivePart>,
    /// The ids that the files of the live parts are named after.
    live_files: HashSet<String>,
    pub history: History,
    /// Whether the last marker made a change of that history.
    pub ends_with_change: bool,
    /// The recordings that live parts cover, by shard and key.
    pub covered: HashMap<String, HashMap<String, Covered>>,
    /// The stamps of the shards that are wholly covered.
    pub finished: HashMap<String, Hash>,
    /// The ids of parts and of files that no longer count. A superseded part has its last files here.
    pub dead: HashMap<String, Vec<PartFile>>,
    /// The dead parts that were retired because files of theirs are missing.
    pub lost: HashMap<String, Part>,
    /// The URLs with credentials under which format 1 stored shards, by the shards' names.
    pub signed: HashMap<String, Vec<String>>,
    /// Whether the command that began the job has run to its end.
    pub is_complete: bool,
    /// How many markers have changed the rows.
    pub changes: u64,
    /// Whether the recipe's second query has run since the rows last changed.
    is_revised: bool,
    /// How many times parts were superseded by none, which uncovers their recordings.
    pub losses: u64,
    /// The sum of the markers' `done`, since this was last reset.
    pub done: InputAmount,
}

impl Log {
    /// The log of a folder that has no markers.
    pub fn blank(folder: Location) -> Self {
        Self {
            folder,
            next: 0,
            job: None,
            parts: BTreeMap::new(),
            live_files: HashSet::new(),
            history: History::default(),
            ends_with_change: false,
            covered: HashMap::new(),
            finished: HashMap::new(),
            dead: HashMap::new(),
            lost: HashMap::new(),
            signed: HashMap::new(),
            is_complete: false,
            changes: 0,
            is_revised: false,
            losses: 0,
            done: InputAmount::default(),
        }
    }

    /// Reads the markers in `folder`, which may have none.
    pub fn open(folder: Location) -> Result<Self> {
        let listed = commits(&folder)?.list(Depth::Children)?;
        let last = listed
            .iter()
            .filter_map(|file| file.name.strip_suffix(".json")?.parse::<u64>().ok())
            .max();
        let mut log = Self::blank(folder);
        // In rounds, so that a long log is neither read one request at a time nor held whole.
        while let Some(last) = last.filter(|&last| log.next <= last) {
            let numbers: Vec<u64> = (log.next..=last).take(32).collect();
            for marker in concurrently(&numbers, |&number| log.read(number))? {
                let gap = || {
                    Error::data(format!(
                        "{}: commit marker {} is missing; {REMEDY}",
                        log.folder, log.next
                    ))
                };
                log.apply(marker.ok_or_else(gap)?);
            }
        }
        log.refresh()?;
        Ok(log)
    }

    /// Like [`Self::open`], but a folder without a job is an error.
    pub fn open_job(folder: &str) -> Result<(Self, Arc<Definition>)> {
        let log = Self::open(Location::parse(folder)?)?;
        let job = log
            .job
            .clone()
            .ok_or_else(|| Error::invalid(format!("{folder} is not the output folder of a job")))?;
        Ok((log, job))
    }

    /// Reads what others have committed. Gives whether there was any.
    pub fn refresh(&mut self) -> Result<bool> {
        let before = self.next;
        while let Some(marker) = self.read(self.next)? {
            self.apply(marker);
        }
        Ok(self.next > before)
    }

    /// Commits `marker`, unless somebody committed since the log was last read. In that case it reads
    /// the new markers and gives false.
    pub fn append(&mut self, marker: &Marker) -> Result<bool> {
        if self.location_of(self.next)?.create(&marker.to_json()?)? {
            self.apply(marker.clone());
            return Ok(true);
        }
        self.refresh().map(|_| false)
    }

    /// Whether the job has rows that its recipe's second query is still to revise.
    pub fn awaits_revision(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.revises) && !self.is_revised
    }

    pub fn has_live_files(&self, id: &str) -> bool {
        self.live_files.contains(id)
    }

    /// Whether some marker names the files that are called after `id`.
    pub fn knows_files(&self, id: &str) -> bool {
        self.has_live_files(id) || self.dead.contains_key(id)
    }

    /// What the rows of the parts `ids` rest on. Files that were made from those are stale once this differs.
    pub fn basis<'a>(&self, ids: impl IntoIterator<Item = &'a Arc<str>>) -> Basis {
        let files = ids.into_iter().map(|id| Some(self.parts.get(id)?.files.id().to_owned()));
        Basis(
            self.job.as_ref().map(|job| job.id.clone()),
            self.history.changes.len(),
            files.collect(),
        )
    }

    pub fn coverage(&self, shard: &str, key: &str) -> Option<Coverage> {
        self.find(shard, key).map(|covered| covered.coverage)
    }

    pub fn find(&self, shard: &str, key: &str) -> Option<&Covered> {
        self.covered.get(shard)?.get(key)
    }

    /// Whether all recordings of a lost `part` have been done again.
    pub fn covers_all(&self, part: &Part) -> bool {
        part.recordings
            .iter()
            .all(|(shard, keys)| keys.keys().all(|key| self.find(shard, key).is_some()))
    }

    /// Whether any recording of a lost `part` has been done again, under whatever name.
    pub fn covers_any(&self, part: &Part) -> bool {
        let sounds: HashSet<Hash> = part
            .recordings
            .values()
            .flat_map(BTreeMap::values)
            .filter_map(|coverage| coverage.sound)
            .collect();
        let mut all = self.covered.values().flat_map(HashMap::values);
        part.recordings
            .iter()
            .any(|(shard, keys)| keys.keys().any(|key| self.find(shard, key).is_some()))
            || all
                .any(|covered| covered.coverage.sound.is_some_and(|sound| sounds.contains(&sound)))
    }

    /// The ids of the parts that cover any of `recordings`, each of which is a shard and a key.
    pub fn parts_of<'a>(
        &self,
        recordings: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Vec<Arc<str>> {
        let covered = recordings.filter_map(|(shard, key)| self.find(shard, key));
        covered.map(|covered| Arc::clone(&covered.part)).unique().sorted().collect()
    }

    /// The recordings that each of the parts `ids` covers, by shard and key.
    pub fn recordings_of<'a>(
        &'a self,
        ids: &'a [&str],
    ) -> impl Iterator<Item = (&'a String, &'a String, &'a Covered)> {
        let shards = ids.iter().filter_map(|&id| self.parts.get(id)).flat_map(|part| &part.shards);
        let all = shards.unique().flat_map(|shard| {
            self.covered[shard].iter().map(move |(key, covered)| (shard, key, covered))
        });
        all.filter(|(.., covered)| ids.contains(&&*covered.part))
    }

    fn location_of(&self, number: u64) -> Result<Location> {
        commits(&self.folder)?.join(&format!("{number:010}.json"))
    }

    fn read(&self, number: u64) -> Result<Option<Marker>> {
        let location = self.location_of(number)?;
        unless_missing(location.read())?
            .map(|json| Marker::from_json(&json).about(&location))
            .transpose()
    }

    fn apply(&mut self, marker: Marker) {
        self.next += 1;
        self.ends_with_change = marker.change.is_some();
        let changes_rows = marker.job.is_some()
            || marker.parts().next().is_some()
            || !marker.renewed.is_empty()
            || !marker.supersedes.is_empty();
        self.changes += u64::from(changes_rows);
        // A correction lies over whatever the second query gives, so that need not run again.
        let is_correction =
            matches!(marker.change, Some(Change { action: Action::Correct { .. }, .. }));
        self.is_revised = marker.revised || (self.is_revised && (!changes_rows || is_correction));
        if let Some(mut job) = marker.job {
            job.sql = keyring::remember_in_sql(&job.sql, keyring::remember_stored);
            for value in job.parameters.values_mut() {
                if let serde_json::Value::String(text) = value {
                    *text = keyring::remember_stored(text);
                }
            }
            self.retire(self.parts.keys().map(|id| id.to_string()).collect());
            self.history.overwrite();
            (self.job, self.is_complete) = (Some(Arc::new(job)), false);
            (self.covered, self.finished, self.lost, self.signed) = Default::default();
        }
        self.losses += u64::from(marker.part.is_none() && !marker.supersedes.is_empty());
        self.set_aside(&marker.lost);
        self.retire(marker.supersedes.into_iter().collect());
        self.dead.extend(marker.abandons.into_iter().map(|id| (id, Vec::new())));
        marker.kept.into_iter().chain(marker.part).for_each(|part| self.add(part));
        marker.renewed.into_iter().for_each(|(id, files)| self.renew(&id, files));
        marker.change.into_iter().for_each(|change| self.record(change));
        for (shard, stamps) in marker.touched {
            let keys = self.covered.entry(shard).or_default();
            stamps.into_iter().for_each(|(key, stamp)| {
                _ = keys.entry(key).and_modify(|covered| covered.coverage.stamp = Some(stamp))
            });
        }
        let finished = marker.finished.into_iter();
        self.finished
            .extend(finished.map(|(shard, stamp)| (keyring::remember_stored(&shard), stamp)));
        self.done += marker.done.unwrap_or_default();
        self.is_complete |= marker.complete;
    }

    fn renew(&mut self, id: &str, files: PartFiles) {
        let Some(part) = self.parts.get_mut(id) else { return };
        self.live_files.insert(files.id().into());
        let old = std::mem::replace(&mut part.files, files);
        self.live_files.remove(old.id());
        self.dead.insert(old.id().into(), Vec::new());
    }

    fn record(&mut self, change: Change) {
        if let Action::Remove { recordings, .. } = &change.action {
            for (shard, keys) in recordings {
                let covered = self.covered.entry(shard.clone()).or_default();
                keys.keys().for_each(|key| drop(covered.remove(key)));
                // A rerun must look for the files that were missing.
                if keys.values().any(|tombstone| tombstone.missing) {
                    self.finished.remove(shard);
                }
            }
        }
        self.history.add(change);
    }

    fn add(&mut self, part: Part) {
        self.dead.remove(part.files.id());
        self.live_files.insert(part.files.id().into());
        self.lost.remove(&part.id);
        let (id, mut shards): (Arc<str>, _) = (part.id.into(), Vec::new());
        for (stored, recordings) in part.recordings {
            let shard = keyring::remember_stored(&stored);
            if shard != stored {
                let forms = self.signed.entry(shard.clone()).or_default();
                forms.extend(Some(stored).filter(|stored| !forms.contains(stored)));
            }
            let covered = recordings
                .into_iter()
                .map(|(key, coverage)| (key, Covered { part: Arc::clone(&id), coverage }));
            self.covered.entry(shard.clone()).or_default().extend(covered);
            shards.push(shard);
        }
        self.parts.insert(id, LivePart { files: part.files, shards });
    }

    /// Keeps what is needed to make the parts `ids` count again.
    fn set_aside(&mut self, ids: &[String]) {
        let describe = |id: &String| {
            let files = self.parts.get(id.as_str())?.files.clone();
            Some((id.clone(), Part { id: id.clone(), files, recordings: BTreeMap::new() }))
        };
        let mut lost: HashMap<_, _> = ids.iter().filter_map(describe).collect();
        for (shard, key, covered) in
            self.recordings_of(&Vec::from_iter(ids.iter().map(String::as_str)))
        {
            if let Some(part) = lost.get_mut(&*covered.part) {
                part.recordings
                    .entry(shard.clone())
                    .or_default()
                    .insert(key.clone(), covered.coverage);
            }
        }
        self.lost.extend(lost);
    }

    fn retire(&mut self, ids: HashSet<String>) {
        let mut shards = HashSet::new();
        for id in &ids {
            if let Some(part) = self.parts.remove(id.as_str()) {
                self.live_files.remove(part.files.id());
                self.dead.insert(part.files.id().into(), Vec::new());
                self.dead.insert(id.clone(), part.files().cloned().collect());
                shards.extend(part.shards);
            }
        }
        for shard in shards {
            self.finished.remove(&shard);
            self.covered
                .entry(shard)
                .or_default()
                .retain(|_, covered| !ids.contains(&*covered.part));
        }
    }
}
