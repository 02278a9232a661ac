//! Choosing the recordings that still need doing, and dividing them into parts.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;

use super::changes::{self, Marks};
use super::log::Log;
use super::marker::{Coverage, Hash};
use super::moves::{Moves, Past};
use super::plan::Query;
use super::progress::Progress;
use super::relatives::Relatives;
use super::running::Running;
use super::sides::Sides;
use super::status::Status;
use super::work::{Pending, Selection, Work};
use crate::error::{Error, ErrorKind, Result};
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
    /// What it will be finished with, for as long as that can vouch for all its recordings.
    stamp: Option<u64>,
    relatives: Option<Relatives>,
    /// Entries that are to be read, and for which there has been no room yet.
    chosen: Vec<Entry>,
    /// One for each of them.
    choices: Vec<Choice>,
    /// The keys whose results go unless they are met again.
    unmet: HashSet<String>,
}

struct Choice {
    /// The entry's own, unless the job has done it as part of another folder.
    shard: Arc<str>,
    position: u64,
    marks: Marks,
    earlier: Option<Coverage>,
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
    moves: Arc<Mutex<Moves>>,
    /// If it has side inputs: the query, and those of the open shard.
    query: Option<Query>,
    sides: Option<Sides>,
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
            moves: Arc::clone(&job.moves),
            query: job.shape.has_sides.then(|| job.query.clone()),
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
            work.finished.extend(open.stamp.map(|stamp| (name.to_string(), Hash(stamp))));
            work.mended.extend(open.unmet.into_iter().map(|key| (name.to_string(), key)));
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
                self.sides = Sides::find(query, name);
            }
            stamp = stamp.and_then(|own| Some(own ^ self.sides.as_mut()?.stamp()?.rotate_left(1)));
        }
        let finished = self.selection.count_if_finished(&self.log.lock(), name, stamp);
        if let Some(count) = finished {
            self.left = self.left.saturating_sub(count);
            self.skip(shard.bytes());
            return Ok(true);
        }
        let (entries, log) = (shard.entries(&self.resolver, &self.wanted)?, self.log.lock());
        let covered = log.covered.get(&**name).into_iter().flatten();
        let may_go = covered.filter(|(key, covered)| {
            let is_damage = covered.coverage.status == Status::Failed && Entry::is_placeholder(key);
            is_damage || shard.withdraws_since().is_some_and(|since| since < &*covered.part)
        });
        self.open = Some(OpenShard {
            entries,
            position: 0,
            stamp: stamp.filter(|_| self.share.has_all_of(shard.as_ref())),
            relatives: shard.has_loose_files().then(|| Relatives::of(name, &log)),
            chosen: Vec::new(),
            choices: Vec::new(),
            unmet: may_go.map(|(key, _)| key.clone()).collect(),
            shard,
        });
        Ok(true)
    }

    /// Has `entry` read, unless it is another share's, or a stamp tells that it is done and unchanged.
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
            && !self.selection.whole
            && let Some((relative, key)) =
                open.relatives.as_ref().and_then(|all| all.name_for(&shard, &entry.key, &log))
        {
            (shard, entry.key, open.stamp) = (relative.into(), key, None);
        }
        let earlier = log.find(&shard, &entry.key).map(|covered| covered.coverage);
        drop(log);
        let sides = self.sides.as_mut().and_then(|sides| sides.hash(&entry.key));
        let marks = Marks { stamp: entry.stamp.map(Hash), sides };
        let is_done = earlier
            .is_some_and(|earlier| self.selection.may_stand(&earlier) && marks.vouch_for(&earlier));
        if is_done && !self.selection.whole {
            return self.skip(entry.audio_bytes());
        }
        open.chosen.push(entry);
        open.choices.push(Choice { shard, position, marks, earlier });
    }

    /// Reads as many of the chosen entries as there is room for, and queues those that are new or changed.
    fn read_chosen(&mut self, open: &mut OpenShard, work: &mut Work) -> Result<()> {
        let records = read_fitting(
            &open.chosen,
            open.shard.name(),
            &self.wanted,
            &self.resolver,
            self.room(),
        )?;
        open.chosen.drain(..records.len());
        for (choice, record) in open.choices.drain(..records.len()).zip(records) {
            let (Choice { shard, position, marks, earlier }, resolver) = (choice, &self.resolver);
            let record = Record { shard, ..record };
            let file_stamp = changes::file_stamp(&record, resolver)?;
            let marks = Marks { stamp: marks.stamp.or(file_stamp), ..marks };
            let standing = earlier.filter(|earlier| self.selection.may_stand(earlier));
            let alike = standing
                .filter(|earlier| changes::has_fingerprint(&record, earlier, &self.log.lock()));
            let is_settled = alike.map_or(Ok(false), |earlier| {
                changes::is_unchanged(&record, marks, &earlier, resolver)
            })?;
            let was_heard = standing.is_some_and(|earlier| earlier.status != Status::Failed);
            // A disk that is not mounted must not cost the work that was done on it.
            match record
                .error
                .as_ref()
                .filter(|_| record.audio().is_none() && was_heard && !is_settled)
            {
                Some(why) if self.selection.whole => {
                    let why =
                        format!("{why}; the job's rows are kept, unless you pass --overwrite");
                    return Err(Error::new(ErrorKind::Missing, why));
                }
                Some(why) if !std::mem::replace(&mut self.has_warned, true) => {
                    tracing::warn!("{why}; recordings whose audio is gone keep their rows");
                }
                Some(_) => {}
                None if is_settled && !self.selection.whole => {
                    let was_read = |earlier: &Coverage| {
                        earlier.crc32.is_some() && earlier.stamp != marks.stamp
                    };
                    if let Some((earlier, stamp)) = earlier.filter(was_read).zip(marks.stamp) {
                        work.touched.push((
                            (record.shard.to_string(), record.key.clone()),
                            earlier,
                            stamp,
                        ));
                    }
                    self.skip(record.audio().map(|audio| audio.source.place.size));
                }
                None => {
                    let is_other =
                        earlier.is_none_or(|earlier| earlier.sound != changes::sound(&record));
                    let moved_from = match is_other && !self.selection.whole {
                        false => None,
                        true => match self.moves.lock().past_of(&record, file_stamp, &self.log)? {
                            Past::Listed if earlier.is_none() => continue,
                            Past::Named(name) => Some(name),
                            _ => None,
                        },
                    };
                    let (bytes, replaces) = (0, earlier);
                    self.ready.push_back(Pending {
                        record,
                        bytes,
                        position,
                        marks,
                        file_stamp,
                        replaces,
                        is_settled,
                        moved_from,
                    });
                }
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
