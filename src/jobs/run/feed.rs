//! Choosing the recordings that still need doing, and dividing them into parts.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;

use super::changes::{self, ChangeHashes};
use super::moves::{Moves, PreviousResult};
use super::nested::NestedFolders;
use super::plan::BoundRecipe;
use super::progress::ProgressTracker;
use super::running::RunningJob;
use super::sides::SideInputs;
use super::work::{Pending, RunScope, Work};
use crate::error::{Error, ErrorKind, Result};
use crate::jobs::log::{Coverage, Hash, Log, Status};
use crate::sources::Resolver;
use crate::sources::layouts::{Entries, Shard, Share};
use crate::sources::record::{Entry, Record, Wanted, read_fitting, take_fitting};

/// A part is sized to take this share of the time between commits. Two are under way at once, and
/// one whose rows are not in order can only be committed whole.
const PART_OF_INTERVAL: f64 = 0.25;
/// Before the pace is known, a thread is taken to do this many bytes a second.
const FIRST_PACE: f64 = 56_000.0;
/// Where commits can come at any recording, smaller parts would only keep batches from filling.
const LEAST_SECONDS_IN_ORDER: f64 = 60.0;
/// What a part reads must fit the spool.
const MAX_PART_BYTES: u64 = 2 << 30;
const MAX_PART_RECORDINGS: usize = 20_000;
/// A part holds its side fields three times over, and so does the next.
const PARTS_PER_BUFFER: usize = 4;
/// Entries are read this many at a time.
const READ_AHEAD: usize = 64;

struct OpenShard {
    shard: Arc<dyn Shard>,
    entries: Entries,
    position: u64,
    /// The stamp to record when the shard is finished. `None` if it would not cover all its recordings.
    stamp: Option<u64>,
    nested: Option<NestedFolders>,
    /// Entries that are to be read, and for which there has been no room yet.
    chosen: Vec<Entry>,
    /// What was decided about each of `chosen`.
    choices: Vec<ChosenEntry>,
    /// The keys whose results are removed unless the shard still has them.
    unmet: HashSet<String>,
}

struct ChosenEntry {
    /// The entry's shard, unless the job has done the entry as part of another folder.
    shard: Arc<str>,
    position: u64,
    hashes: ChangeHashes,
    earlier: Option<Coverage>,
}

/// Reads the input shard by shard, and gives the work of one part at a time.
pub struct Feed {
    shards: VecDeque<Arc<dyn Shard>>,
    open: Option<OpenShard>,
    ready: VecDeque<Pending>,
    left: u64,
    part_bytes: u64,
    part_seconds: f64,
    has_warned: bool,
    scope: RunScope,
    share: Share,
    wanted: Wanted,
    moves: Arc<Mutex<Moves>>,
    /// The recipe, if it has side inputs.
    query: Option<BoundRecipe>,
    /// The side inputs of the open shard.
    sides: Option<SideInputs>,
    log: Arc<Mutex<Log>>,
    resolver: Arc<Resolver>,
    progress: Arc<ProgressTracker>,
}

impl Feed {
    pub fn new(job: &RunningJob, mut shards: VecDeque<Arc<dyn Shard>>, share: Share) -> Self {
        let (scope, engine) = (job.scope, &job.query.engine);
        // A limit counts the recordings of all shares.
        shards.retain(|shard| scope.limit.is_some() || share.has_some_of(shard.as_ref()));
        let bytes: Option<u64> = shards.iter().map(|shard| shard.bytes()).sum();
        job.progress.update().bytes_to_do = bytes.filter(|_| scope.limit.is_none());
        let least = if job.analysis.is_in_order { LEAST_SECONDS_IN_ORDER } else { 0.0 };
        let part_seconds = least.max(job.commit_every.as_secs_f64() * PART_OF_INTERVAL);
        let first_pace = FIRST_PACE * engine.workers().threads() as f64;
        Self {
            shards,
            open: None,
            ready: VecDeque::new(),
            left: scope.limit.unwrap_or(u64::MAX),
            part_bytes: ((first_pace * part_seconds) as u64).clamp(1, MAX_PART_BYTES),
            part_seconds,
            has_warned: false,
            scope,
            share,
            wanted: job.analysis.wanted.clone(),
            moves: Arc::clone(&job.moves),
            query: job.analysis.has_sides.then(|| job.query.clone()),
            sides: None,
            log: Arc::clone(&job.log),
            resolver: Arc::clone(&engine.resolver),
            progress: Arc::clone(&job.progress),
        }
    }

    /// The next part's input, or `None` when there is nothing more to commit.
    pub fn next_part(&mut self) -> Result<Option<Work>> {
        self.adjust_pace();
        let room = self.room();
        let (mut work, mut bytes, mut held) = (Work::default(), 0, 0);
        while !self.ready.is_empty() || self.read_ahead(&mut work)? {
            let Some(next) = self.ready.front_mut() else { continue };
            let source =
                |pending: &Pending| pending.record.audio().map(|audio| Arc::clone(&audio.source));
            // Segments of one file stay together, so that it is decoded once.
            let new_source = source(next)
                .filter(|next| work.recordings.last().and_then(source).as_ref() != Some(next));
            let is_full = work.recordings.len() >= MAX_PART_RECORDINGS
                || held > room
                || (bytes >= self.part_bytes && new_source.is_some());
            if is_full && !self.scope.whole {
                break;
            }
            next.bytes = new_source.map_or(0, |source| source.place.size);
            (bytes, held) = (bytes + next.bytes, held + next.record.side_bytes());
            work.recordings.extend(self.ready.pop_front());
        }
        Ok(Some(work).filter(|work| !(work.recordings.is_empty() && work.updates.is_empty())))
    }

    /// The bytes that the side fields of one part may take.
    fn room(&self) -> usize {
        self.resolver.budget().buffer() / PARTS_PER_BUFFER
    }

    fn adjust_pace(&mut self) {
        let snapshot = self.progress.update();
        if snapshot.done.bytes > 0 {
            let pace = snapshot.done.bytes as f64 / snapshot.elapsed().as_secs_f64();
            let fitting = (pace * self.part_seconds) as u64;
            self.part_bytes = fitting.min(4 * self.part_bytes).clamp(1, MAX_PART_BYTES);
        }
    }

    /// Takes one step through the input. Gives whether there may be more.
    fn read_ahead(&mut self, work: &mut Work) -> Result<bool> {
        let Some(mut open) = self.open.take() else { return self.open_next() };
        if !open.chosen.is_empty() {
            self.read_chosen(&mut open, work)?;
        } else if let Some(first) = open.entries.next() {
            if self.left == 0 {
                return Ok(false);
            }
            let count = self.left.min(READ_AHEAD as u64) as usize;
            let entries = std::iter::once(first).chain(open.entries.by_ref()).take(count);
            let entries = take_fitting(entries, &self.wanted, self.room())?;
            self.left -= entries.len() as u64;
            entries.into_iter().for_each(|entry| self.choose(&mut open, entry));
        } else {
            let name = open.shard.name();
            work.updates.finished.extend(open.stamp.map(|stamp| (name.to_string(), Hash(stamp))));
            // The input may be only some of a folder's files, and the failure of another still stands.
            let is_gone = |key: &String| {
                Entry::is_placeholder(key)
                    || open.shard.withdraws_since().is_some()
                    || self.moves.lock().is_gone(name, key)
            };
            work.updates
                .obsolete
                .extend(open.unmet.into_iter().filter(is_gone).map(|key| (name.to_string(), key)));
            return Ok(true);
        }
        self.open = Some(open);
        Ok(true)
    }

    fn open_next(&mut self) -> Result<bool> {
        let Some(shard) = self.shards.pop_front().filter(|_| self.left > 0) else {
            return Ok(false);
        };
        let (name, mut stamp) = (shard.name(), shard.stamp());
        if let Some(query) = &self.query {
            if self.sides.is_none() || query.recipe.reads_input() {
                self.sides = SideInputs::find(query, name);
            }
            stamp = stamp.and_then(|own| Some(own ^ self.sides.as_mut()?.stamp()?.rotate_left(1)));
        }
        let finished = self.scope.count_if_finished(&self.log.lock(), name, stamp);
        if let Some(count) = finished {
            self.left = self.left.saturating_sub(count);
            self.skip(shard.bytes());
            return Ok(true);
        }
        let (entries, log) = (shard.entries(&self.resolver, &self.wanted)?, self.log.lock());
        let covered = log.covered.get(&**name).into_iter().flatten();
        let may_go = covered.filter(|(_, covered)| {
            covered.coverage.status == Status::Failed
                || shard.withdraws_since().is_some_and(|since| since < &*covered.part)
        });
        self.open = Some(OpenShard {
            entries,
            position: 0,
            stamp: stamp.filter(|_| self.share.has_all_of(shard.as_ref())),
            nested: shard.has_loose_files().then(|| NestedFolders::of(name, &log)),
            chosen: Vec::new(),
            choices: Vec::new(),
            unmet: may_go.map(|(key, _)| key.clone()).collect(),
            shard,
        });
        Ok(true)
    }

    /// Queues `entry` to be read, unless it is another share's, or a stamp shows that it is done and unchanged.
    fn choose(&mut self, open: &mut OpenShard, mut entry: Entry) {
        let (mut shard, position) = (Arc::clone(open.shard.name()), open.position);
        open.position += 1;
        open.unmet.remove(&entry.key);
        open.stamp.take_if(|_| entry.points_outside());
        if !self.share.has(open.shard.as_ref(), &entry) {
            return self.skip(entry.audio_bytes());
        }
        let log = self.log.lock();
        if log.find(&shard, &entry.key).is_none()
            && !self.scope.whole
            && let Some((relative, key)) =
                open.nested.as_ref().and_then(|all| all.name_for(&shard, &entry.key, &log))
        {
            (shard, entry.key, open.stamp) = (relative.into(), key, None);
        }
        let (earlier, is_removed) =
            (log.coverage(&shard, &entry.key), log.history.is_removed(&shard, &entry.key));
        drop(log);
        let sides = self.sides.as_mut().and_then(|sides| sides.hash(&entry.key));
        let hashes = ChangeHashes { stamp: entry.stamp.map(Hash), sides };
        let is_done = earlier
            .is_some_and(|earlier| self.scope.keeps(&earlier) && hashes.match_exactly(&earlier));
        if is_removed || (is_done && !self.scope.whole) {
            return self.skip(entry.audio_bytes());
        }
        open.chosen.push(entry);
        open.choices.push(ChosenEntry { shard, position, hashes, earlier });
    }

    /// Reads as many of the chosen entries as there is room for, and queues those that are new or changed.
    fn read_chosen(&mut self, open: &mut OpenShard, work: &mut Work) -> Result<()> {
        let (name, room) = (open.shard.name(), self.room());
        let records = read_fitting(&open.chosen, name, &self.wanted, &self.resolver, room)?;
        open.chosen.drain(..records.len());
        for (choice, record) in open.choices.drain(..records.len()).zip(records) {
            let (ChosenEntry { shard, position, hashes, earlier }, resolver) =
                (choice, &self.resolver);
            let record = Record { shard, ..record };
            if earlier.is_none() && self.is_removed(&record)? {
                continue;
            }
            let file_stamp = changes::file_stamp(&record, resolver)?;
            let hashes = ChangeHashes { stamp: hashes.stamp.or(file_stamp), ..hashes };
            let standing = earlier.filter(|earlier| self.scope.keeps(earlier));
            let alike = standing
                .filter(|earlier| changes::has_fingerprint(&record, earlier, &self.log.lock()));
            let is_up_to_date = alike.map_or(Ok(false), |earlier| {
                changes::is_unchanged(&record, hashes, &earlier, resolver)
            })?;
            let had_result = standing.is_some_and(|earlier| earlier.status != Status::Failed);
            // A disk that is not mounted must not cost the work that was done on it.
            let is_gone = record.audio().is_none() && had_result && !is_up_to_date;
            match record.error.as_ref().filter(|_| is_gone) {
                Some(why) if self.scope.whole => {
                    let why =
                        format!("{why}; the job's rows are kept, unless you pass --overwrite");
                    return Err(Error::new(ErrorKind::Missing, why));
                }
                Some(why) if !std::mem::replace(&mut self.has_warned, true) => {
                    tracing::warn!("{why}; recordings whose audio is gone keep their rows");
                }
                Some(_) => {}
                None if is_up_to_date && !self.scope.whole => {
                    let was_read = |earlier: &Coverage| {
                        earlier.crc32.is_some() && earlier.stamp != hashes.stamp
                    };
                    if let Some((earlier, stamp)) = earlier.filter(was_read).zip(hashes.stamp) {
                        let name = (record.shard.to_string(), record.key.clone());
                        work.updates.touched.push((name, earlier, stamp));
                    }
                    self.skip(record.audio().map(|audio| audio.source.place.size));
                }
                None => {
                    let is_other =
                        earlier.is_none_or(|earlier| earlier.sound != changes::sound(&record));
                    let moved_from = match is_other && !self.scope.whole {
                        false => None,
                        true => match self
                            .moves
                            .lock()
                            .previous_result(&record, file_stamp, &self.log)?
                        {
                            PreviousResult::Listed if earlier.is_none() => continue,
                            PreviousResult::Named(name) => Some(name),
                            _ => None,
                        },
                    };
                    let (bytes, replaces) = (0, earlier);
                    self.ready.push_back(Pending {
                        record,
                        bytes,
                        position,
                        hashes,
                        file_stamp,
                        replaces,
                        is_up_to_date,
                        moved_from,
                    });
                }
            }
        }
        Ok(())
    }

    /// Whether a `record` that the job does not cover was removed as missing and still is, or was removed and has moved.
    fn is_removed(&self, record: &Record) -> Result<bool> {
        match record.audio() {
            None => Ok(self.log.lock().history.tombstone(&record.shard, &record.key).is_some()),
            Some(_) => self.moves.lock().was_removed(record, &self.log),
        }
    }

    fn skip(&self, bytes: Option<u64>) {
        if let Some(to_do) = &mut self.progress.update().bytes_to_do {
            *to_do = to_do.saturating_sub(bytes.unwrap_or(0));
        }
    }
}
