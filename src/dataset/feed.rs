//! Choosing the recordings that still need doing, and dividing them into parts.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;

use super::log::Log;
use super::marker::{Coverage, Hash};
use super::progress::Progress;
use super::running::Running;
use super::status::Status;
use crate::error::Result;
use crate::sources::Resolver;
use crate::sources::layouts::{Entries, Shard, Share};
use crate::sources::record::{Entry, Record, Wanted, read_all, take_fitting};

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

/// A recording to be done.
#[derive(Clone)]
pub struct Pending {
    pub record: Record,
    /// Of its audio file, unless the recording before it has the same.
    pub bytes: u64,
    pub position: u64,
    pub stamp: Option<Hash>,
    /// How the log covered it when it was chosen. It is only committed if that still holds.
    pub replaces: Option<Coverage>,
}

/// The input of one part.
#[derive(Default)]
pub struct Work {
    pub recordings: Vec<Pending>,
    /// The shards that end with this part, and their stamps.
    pub finished: BTreeMap<String, Hash>,
    /// The shards and keys of damage that was reported, and is no longer there.
    pub mended: Vec<(String, String)>,
}

impl Work {
    pub fn is_empty(&self) -> bool {
        self.recordings.is_empty() && self.finished.is_empty() && self.mended.is_empty()
    }
}

/// Which recordings a run takes on.
#[derive(Clone, Copy, Default)]
pub struct Selection {
    /// Only the input's first recordings, whether or not they are done.
    pub limit: Option<u64>,
    pub retry_failed: bool,
    /// All of them in one part, done or not.
    pub whole: bool,
}

impl Selection {
    /// The number of recordings in `shard`, if `log` shows that it need not even be opened.
    pub fn count_if_finished(&self, log: &Log, shard: &dyn Shard) -> Option<u64> {
        let covered =
            || log.covered.get(&**shard.name()).into_iter().flat_map(|keys| keys.values());
        let is_unchanged = *log.finished.get(&**shard.name())? == Hash(shard.stamp()?);
        (is_unchanged && !self.whole && covered().all(|covered| self.may_stand(&covered.coverage)))
            .then(|| covered().count() as u64)
    }

    /// Whether an earlier result is kept, provided that its recording has not changed.
    fn may_stand(&self, coverage: &Coverage) -> bool {
        !(self.whole || (self.retry_failed && coverage.status == Status::Failed))
    }
}

struct OpenShard {
    shard: Arc<dyn Shard>,
    entries: Entries,
    position: u64,
    /// The keys of the damage that the log has for it, and that has not been met again.
    unmet: HashSet<String>,
}

pub struct Feed {
    shards: VecDeque<Arc<dyn Shard>>,
    open: Option<OpenShard>,
    ready: VecDeque<Pending>,
    left: u64,
    part_bytes: u64,
    part_seconds: f64,
    has_warned: bool,
    selection: Selection,
    share: Share,
    wanted: Wanted,
    log: Arc<Mutex<Log>>,
    resolver: Arc<Resolver>,
    progress: Arc<Progress>,
}

impl Feed {
    pub fn new(job: &Running, mut shards: VecDeque<Arc<dyn Shard>>, share: Share) -> Self {
        let (selection, engine) = (job.selection, &job.query.engine);
        // A limit counts the recordings of all shares.
        shards.retain(|shard| selection.limit.is_some() || share.has_some_of(shard.as_ref()));
        let bytes: Option<u64> = shards.iter().map(|shard| shard.bytes()).sum();
        job.progress.update().bytes_to_do = bytes.filter(|_| selection.limit.is_none());
        let least = if job.shape.is_in_order { LEAST_SECONDS_IN_ORDER } else { 0.0 };
        let part_seconds = least.max(job.commit_every.as_secs_f64() * PART_OF_INTERVAL);
        let first_pace = FIRST_PACE * engine.workers().threads() as f64;
        Self {
            shards,
            open: None,
            ready: VecDeque::new(),
            left: selection.limit.unwrap_or(u64::MAX),
            part_bytes: ((first_pace * part_seconds) as u64).clamp(1, MAX_PART_BYTES),
            part_seconds,
            has_warned: false,
            selection,
            share,
            wanted: job.shape.reads.wanted(),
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
            if is_full && !self.selection.whole {
                break;
            }
            next.bytes = new_source.map_or(0, |source| source.place.size);
            (bytes, held) = (bytes + next.bytes, held + next.record.side_bytes());
            work.recordings.extend(self.ready.pop_front());
        }
        Ok(Some(work).filter(|work| !work.is_empty()))
    }

    /// For the side fields of one part.
    fn room(&self) -> usize {
        self.resolver.budget().buffer() / PARTS_PER_BUFFER
    }

    fn adjust_pace(&mut self) {
        let tally = self.progress.update();
        if tally.done.bytes > 0 {
            let pace = tally.done.bytes as f64 / tally.elapsed().as_secs_f64();
            let fitting = (pace * self.part_seconds) as u64;
            self.part_bytes = fitting.min(4 * self.part_bytes).clamp(1, MAX_PART_BYTES);
        }
    }

    /// Takes one step through the input. Gives whether there may be more.
    fn read_ahead(&mut self, work: &mut Work) -> Result<bool> {
        let Some(mut open) = self.open.take() else { return self.open_next() };
        let Some(first) = open.entries.next() else {
            let name = open.shard.name();
            let stamp = open.shard.stamp().filter(|_| self.share.has_all_of(open.shard.as_ref()));
            work.finished.extend(stamp.map(|stamp| (name.to_string(), Hash(stamp))));
            work.mended.extend(open.unmet.into_iter().map(|key| (name.to_string(), key)));
            return Ok(true);
        };
        if self.left == 0 {
            return Ok(false);
        }
        let count = self.left.min(READ_AHEAD as u64) as usize;
        let entries = std::iter::once(first).chain(open.entries.by_ref()).take(count);
        let entries = take_fitting(entries, &self.wanted, self.room())?;
        self.left -= entries.len() as u64;
        entries.iter().for_each(|entry| _ = open.unmet.remove(&entry.key));
        let position = open.position;
        open.position += entries.len() as u64;
        self.choose(open.shard.as_ref(), entries, position)?;
        self.open = Some(open);
        Ok(true)
    }

    fn open_next(&mut self) -> Result<bool> {
        let Some(shard) = self.shards.pop_front().filter(|_| self.left > 0) else {
            return Ok(false);
        };
        let finished = self.selection.count_if_finished(&self.log.lock(), shard.as_ref());
        match finished {
            Some(count) => {
                self.left = self.left.saturating_sub(count);
                self.skip(shard.bytes());
            }
            None => {
                let entries = shard.entries(&self.resolver, &self.wanted)?;
                let log = self.log.lock();
                let covered = log.covered.get(&**shard.name()).into_iter().flatten();
                let failed =
                    covered.filter(|(_, covered)| covered.coverage.status == Status::Failed);
                let unmet = failed
                    .map(|(key, _)| key)
                    .filter(|key| Entry::is_placeholder(key))
                    .cloned()
                    .collect();
                self.open = Some(OpenShard { shard, entries, position: 0, unmet });
            }
        }
        Ok(true)
    }

    /// Queues those of `entries` that are new or changed. A stamp can tell without reading them.
    fn choose(&mut self, of: &dyn Shard, entries: Vec<Entry>, first_position: u64) -> Result<()> {
        let (shard, mut to_read, mut places) = (of.name(), Vec::new(), Vec::new());
        for (entry, position) in entries.into_iter().zip(first_position..) {
            let earlier = self.log.lock().find(shard, &entry.key).map(|covered| covered.coverage);
            let stamp = entry.stamp.map(Hash);
            if !self.share.has(of, &entry)
                || earlier.is_some_and(|earlier| {
                    self.selection.may_stand(&earlier) && stamp.is_some() && earlier.stamp == stamp
                })
            {
                self.skip(entry.audio_bytes());
            } else {
                to_read.push(entry);
                places.push((position, stamp, earlier));
            }
        }
        for (record, (position, stamp, earlier)) in
            read_all(&to_read, shard, &self.wanted, &self.resolver)?.into_iter().zip(places)
        {
            let standing = earlier.filter(|earlier| self.selection.may_stand(earlier));
            let absence = record.error.as_ref().filter(|_| record.audio().is_none());
            if standing.is_some_and(|earlier| earlier.fingerprint == Hash(record.fingerprint())) {
                self.skip(record.audio().map(|audio| audio.source.place.size));
            } else if let Some(why) =
                absence.filter(|_| standing.is_some_and(|earlier| earlier.status != Status::Failed))
            {
                // A disk that is not mounted must not cost the work that was done on it.
                if !std::mem::replace(&mut self.has_warned, true) {
                    tracing::warn!("{why}; recordings whose audio is gone keep their rows");
                }
            } else {
                self.ready.push_back(Pending {
                    record,
                    bytes: 0,
                    position,
                    stamp,
                    replaces: earlier,
                });
            }
        }
        Ok(())
    }

    fn skip(&self, bytes: Option<u64>) {
        if let Some(to_do) = &mut self.progress.update().bytes_to_do {
            *to_do = to_do.saturating_sub(bytes.unwrap_or(0));
        }
    }
}
