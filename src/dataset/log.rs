//! A job's folder as its commit markers describe it.
//!
//! Markers are numbered from 0 and created only if absent. A writer reads them all, decides, and
//! tries to create the next one; if that fails it has missed something, and reads on. That one rule
//! puts all writers' commits in a single order.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::marker::{Amount, Coverage, Definition, Hash, Marker, PartFile};
use crate::error::{About, Error, Result};
use crate::sources::JOB_FOLDER;
use crate::sources::store::{Depth, Location, concurrently, unless_missing};

/// The files of a part that counts.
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

pub struct Log {
    pub folder: Location,
    next: u64,
    pub job: Option<Arc<Definition>>,
    /// By id, which is by age.
    pub parts: BTreeMap<Arc<str>, LivePart>,
    /// By shard and key.
    pub covered: HashMap<String, HashMap<String, Covered>>,
    pub finished: HashMap<String, Hash>,
    /// The files of parts that no longer count, by the part's id. An abandoned part has none.
    pub dead: HashMap<String, Vec<PartFile>>,
    /// How many times parts were superseded by none, which uncovers their recordings.
    pub losses: u64,
    /// What the markers that were read since this was last reset say has been done.
    pub done: Amount,
}

impl Log {
    /// Reads the markers in `folder`, which may have none.
    pub fn open(folder: Location) -> Result<Self> {
        let listed = commits(&folder)?.list(Depth::Children)?;
        let last = listed
            .iter()
            .filter_map(|file| file.name.strip_suffix(".json")?.parse::<u64>().ok())
            .max();
        let (parts, covered, finished, dead, done) = Default::default();
        let mut log =
            Self { folder, next: 0, job: None, parts, covered, finished, dead, losses: 0, done };
        // In rounds, so that a long log is neither read one request at a time nor held whole.
        while let Some(last) = last.filter(|&last| log.next <= last) {
            let numbers: Vec<u64> = (log.next..=last).take(32).collect();
            for marker in concurrently(&numbers, |&number| log.read(number))? {
                let gap = || {
                    Error::invalid(format!(
                        "{}: commit marker {} is missing; restore it from a copy",
                        log.folder, log.next
                    ))
                };
                log.apply(marker.ok_or_else(gap)?);
            }
        }
        log.refresh()?;
        Ok(log)
    }

    /// The same, for a folder that must hold a job.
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

    /// Commits `marker`, unless somebody committed since the log was last read. Then that is read.
    pub fn append(&mut self, marker: &Marker) -> Result<bool> {
        if self.location_of(self.next)?.create(&marker.to_json()?)? {
            self.apply(marker.clone());
            return Ok(true);
        }
        self.refresh().map(|_| false)
    }

    pub fn find(&self, shard: &str, key: &str) -> Option<&Covered> {
        self.covered.get(shard)?.get(key)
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
        if let Some(job) = marker.job {
            self.job = Some(Arc::new(job));
            self.covered.clear();
            self.finished.clear();
            self.retire(self.parts.keys().map(|id| id.to_string()).collect());
        }
        self.losses += u64::from(marker.part.is_none() && !marker.supersedes.is_empty());
        self.retire(marker.supersedes.into_iter().collect());
        self.dead.extend(marker.abandons.into_iter().map(|id| (id, Vec::new())));
        if let Some(part) = marker.part {
            let id: Arc<str> = part.id.into();
            let shards = part.recordings.keys().cloned().collect();
            for (shard, recordings) in part.recordings {
                let covered = recordings
                    .into_iter()
                    .map(|(key, coverage)| (key, Covered { part: Arc::clone(&id), coverage }));
                self.covered.entry(shard).or_default().extend(covered);
            }
            self.parts.insert(id, LivePart { data: part.data, status: part.status, shards });
        }
        self.finished.extend(marker.finished);
        self.done += marker.done.unwrap_or_default();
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

fn commits(folder: &Location) -> Result<Location> {
    folder.join(&format!("{JOB_FOLDER}/commits"))
}
