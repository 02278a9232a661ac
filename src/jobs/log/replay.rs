//! A job's folder as its commit markers describe it.
//!
//! Markers are numbered from 0 and created only if absent. A writer reads them all, decides, and
//! tries to create the next one; if that fails it has missed something, and reads on. That one rule
//! puts all writers' commits in a single order.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::marker::{Coverage, Definition, Hash, InputAmount, Marker, Part, PartFile, REMEDY};
use super::paths::commits;
use crate::error::{About, Error, Result};
use crate::storage::{Depth, Location, concurrently, keyring, unless_missing};

/// A recording's shard and key.
pub type RecordingId = (String, String);

/// The files of a part that is committed and not superseded.
pub struct LivePart {
    pub data: Vec<PartFile>,
    pub status: PartFile,
    shards: Vec<String>,
}

impl LivePart {
    pub fn files(&self) -> impl Iterator<Item = &PartFile> {
        self.data.iter().chain([&self.status])
    }
}

/// A recording that a part accounts for.
pub struct Covered {
    pub part: Arc<str>,
    pub coverage: Coverage,
}

/// The state of a job's folder, made by replaying its commit markers.
pub struct Log {
    pub folder: Location,
    next: u64,
    pub job: Option<Arc<Definition>>,
    /// The live parts, by id. Ids sort by age.
    pub parts: BTreeMap<Arc<str>, LivePart>,
    /// The recordings that live parts cover, by shard and key.
    pub covered: HashMap<String, HashMap<String, Covered>>,
    /// The stamps of the shards that are wholly covered.
    pub finished: HashMap<String, Hash>,
    /// The files of parts that no longer count, by the part's id. An abandoned part has none.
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

    /// The stamps of the finished shards among those that the live part `id` covers.
    pub fn finished_in(&self, id: &str) -> BTreeMap<String, Hash> {
        let shards = self.parts.get(id).into_iter().flat_map(|part| &part.shards);
        shards.filter_map(|shard| Some((shard.clone(), *self.finished.get(shard)?))).collect()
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
        let changes_rows = marker.job.is_some()
            || marker.parts().next().is_some()
            || !marker.supersedes.is_empty();
        self.changes += u64::from(changes_rows);
        self.is_revised = marker.revised || (self.is_revised && !changes_rows);
        if let Some(mut job) = marker.job {
            job.sql = keyring::remember_in_sql(&job.sql, keyring::remember_stored);
            for value in job.parameters.values_mut() {
                if let serde_json::Value::String(text) = value {
                    *text = keyring::remember_stored(text);
                }
            }
            self.retire(self.parts.keys().map(|id| id.to_string()).collect());
            (self.job, self.is_complete) = (Some(Arc::new(job)), false);
            (self.covered, self.finished, self.lost, self.signed) = Default::default();
        }
        self.losses += u64::from(marker.part.is_none() && !marker.supersedes.is_empty());
        self.set_aside(&marker.lost);
        self.retire(marker.supersedes.into_iter().collect());
        self.dead.extend(marker.abandons.into_iter().map(|id| (id, Vec::new())));
        marker.kept.into_iter().chain(marker.part).for_each(|part| self.add(part));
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

    fn add(&mut self, part: Part) {
        self.dead.remove(&part.id);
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
        self.parts.insert(id, LivePart { data: part.data, status: part.status, shards });
    }

    /// Keeps what is needed to make the parts `ids` count again.
    fn set_aside(&mut self, ids: &[String]) {
        let describe = |id: &String| {
            let LivePart { data, status, .. } = self.parts.get(id.as_str())?;
            let part = Part {
                id: id.clone(),
                data: data.clone(),
                status: status.clone(),
                recordings: BTreeMap::new(),
            };
            Some((id.clone(), part))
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
