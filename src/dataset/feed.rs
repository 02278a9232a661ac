//! Choosing the recordings that still need doing, and dividing them into parts.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;

use super::log::Log;
use super::marker::{Coverage, Hash};
use super::progress::Progress;
use super::status::Status;
use crate::error::Result;
use crate::sources::Resolver;
use crate::sources::layouts::{Entries, Shard};
use crate::sources::record::{Entry, Record, Wanted, read_all};

/// A part is committed whole, so it is sized to take about this long.
const PART_SECONDS: f64 = 60.0;
/// The first part, per thread, before the pace is known: a few minutes of compressed speech.
const FIRST_PART_BYTES: u64 = 4 << 20;
/// What a part reads must fit the spool.
const MAX_PART_BYTES: u64 = 2 << 30;
const MAX_PART_RECORDINGS: usize = 20_000;
/// Entries are read this many at a time.
const READ_AHEAD: usize = 64;

/// A recording to be done.
pub struct Pending {
    pub record: Record,
    pub position: u64,
    pub stamp: Option<Hash>,
    /// How the log covered it when it was chosen. It is only committed if that still holds.
    pub replaces: Option<Coverage>,
}

/// The input of one part.
#[derive(Default)]
pub struct Work {
    pub recordings: Vec<Pending>,
    pub bytes: u64,
    /// The shards that end with this part, and their stamps.
    pub finished: BTreeMap<String, Hash>,
    /// The shards among those that were reported as damaged, and no longer are.
    pub mended: Vec<String>,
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

struct OpenShard {
    shard: Arc<dyn Shard>,
    entries: Entries,
    position: u64,
    is_damaged: bool,
}

pub struct Feed {
    shards: VecDeque<Arc<dyn Shard>>,
    open: Option<OpenShard>,
    ready: VecDeque<Pending>,
    left: u64,
    part_bytes: u64,
    selection: Selection,
    wanted: Wanted,
    log: Arc<Mutex<Log>>,
    resolver: Arc<Resolver>,
    progress: Arc<Progress>,
}

impl Feed {
    pub fn new(
        shards: VecDeque<Arc<dyn Shard>>,
        selection: Selection,
        wanted: Wanted,
        threads: usize,
        (log, resolver, progress): (Arc<Mutex<Log>>, Arc<Resolver>, Arc<Progress>),
    ) -> Self {
        let bytes: Option<u64> = shards.iter().map(|shard| shard.bytes()).sum();
        progress.update().bytes_to_do = bytes.filter(|_| selection.limit.is_none());
        let (left, part_bytes) =
            (selection.limit.unwrap_or(u64::MAX), FIRST_PART_BYTES * threads as u64);
        Self {
            shards,
            open: None,
            ready: VecDeque::new(),
            left,
            part_bytes,
            selection,
            wanted,
            log,
            resolver,
            progress,
        }
    }

    /// The next part's input, or `None` when there is nothing more to commit.
    pub fn next_part(&mut self) -> Result<Option<Work>> {
        self.adjust_pace();
        let mut work = Work::default();
        while !self.ready.is_empty() || self.read_ahead(&mut work)? {
            let Some(next) = self.ready.front() else { continue };
            let source =
                |pending: &Pending| pending.record.audio().map(|audio| Arc::clone(&audio.source));
            // Segments of one file stay together, so that it is decoded once.
            let new_source = source(next)
                .filter(|next| work.recordings.last().and_then(source).as_ref() != Some(next));
            let is_full = work.recordings.len() >= MAX_PART_RECORDINGS
                || (work.bytes >= self.part_bytes && new_source.is_some());
            if is_full && !self.selection.whole {
                break;
            }
            work.bytes += new_source.map_or(0, |source| source.place.size);
            work.recordings.extend(self.ready.pop_front());
        }
        Ok(Some(work).filter(|work| {
            !(work.recordings.is_empty() && work.finished.is_empty() && work.mended.is_empty())
        }))
    }

    fn adjust_pace(&mut self) {
        let tally = self.progress.update();
        if tally.bytes > 0 {
            let fitting =
                (tally.bytes as f64 / tally.elapsed().as_secs_f64() * PART_SECONDS) as u64;
            self.part_bytes = fitting.min(4 * self.part_bytes).clamp(1, MAX_PART_BYTES);
        }
    }

    /// Takes one step through the input. Gives whether there may be more.
    fn read_ahead(&mut self, work: &mut Work) -> Result<bool> {
        let Some(mut open) = self.open.take() else { return self.open_next() };
        let Some(first) = open.entries.next() else {
            let name = open.shard.name();
            work.finished.extend(open.shard.stamp().map(|stamp| (name.to_string(), Hash(stamp))));
            if !open.is_damaged && self.log.lock().find(name, "").is_some() {
                work.mended.push(name.to_string());
            }
            return Ok(true);
        };
        if self.left == 0 {
            return Ok(false);
        }
        let count = self.left.min(READ_AHEAD as u64) as usize;
        let entries: Vec<Entry> =
            std::iter::once(first).chain(open.entries.by_ref()).take(count).try_collect()?;
        self.left -= entries.len() as u64;
        open.is_damaged |= entries.iter().any(Entry::is_damage);
        let position = open.position;
        open.position += entries.len() as u64;
        self.choose(open.shard.name(), entries, position)?;
        self.open = Some(open);
        Ok(true)
    }

    fn open_next(&mut self) -> Result<bool> {
        let Some(shard) = self.shards.pop_front().filter(|_| self.left > 0) else {
            return Ok(false);
        };
        match self.count_if_finished(shard.as_ref()) {
            Some(count) => {
                self.left = self.left.saturating_sub(count);
                self.skip(shard.bytes());
            }
            None => {
                let entries = shard.entries(&self.resolver, &self.wanted)?;
                self.open = Some(OpenShard { shard, entries, position: 0, is_damaged: false });
            }
        }
        Ok(true)
    }

    /// The number of recordings in `shard`, if the log shows that it need not even be opened.
    fn count_if_finished(&self, shard: &dyn Shard) -> Option<u64> {
        let log = self.log.lock();
        let covered =
            || log.covered.get(&**shard.name()).into_iter().flat_map(|keys| keys.values());
        let is_unchanged = *log.finished.get(&**shard.name())? == Hash(shard.stamp()?);
        (is_unchanged && covered().all(|covered| self.may_stand(&covered.coverage)))
            .then(|| covered().count() as u64)
    }

    /// Whether an earlier result is kept, provided that its recording has not changed.
    fn may_stand(&self, coverage: &Coverage) -> bool {
        !(self.selection.whole
            || (self.selection.retry_failed && coverage.status == Status::Failed))
    }

    /// Queues those of `entries` that are new or changed. A stamp can tell without reading them.
    fn choose(&mut self, shard: &Arc<str>, entries: Vec<Entry>, first_position: u64) -> Result<()> {
        let (mut to_read, mut places) = (Vec::new(), Vec::new());
        for (entry, position) in entries.into_iter().zip(first_position..) {
            let earlier = self.log.lock().find(shard, &entry.key).map(|covered| covered.coverage);
            let stamp = entry.stamp.map(Hash);
            if earlier.is_some_and(|earlier| {
                self.may_stand(&earlier) && stamp.is_some() && earlier.stamp == stamp
            }) {
                self.skip(entry.audio_bytes());
            } else {
                to_read.push(entry);
                places.push((position, stamp, earlier));
            }
        }
        for (record, (position, stamp, earlier)) in
            read_all(&to_read, shard, &self.wanted, &self.resolver)?.into_iter().zip(places)
        {
            if earlier.is_some_and(|earlier| {
                self.may_stand(&earlier) && earlier.fingerprint == Hash(record.fingerprint())
            }) {
                self.skip(record.audio().map(|audio| audio.source.place.size));
            } else {
                self.ready.push_back(Pending { record, position, stamp, replaces: earlier });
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
