//! Committing a part: stage its files, create its marker, publish.
//!
//! What a part may commit depends on the log, which others extend meanwhile. So the decision is
//! made again after every marker that is lost, and the files are staged again if it changed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use itertools::Itertools;

use super::done::Done;
use super::files::{Table, Writer};
use super::log::Log;
use super::marker::{Coverage, Hash, Marker, Part, PartFile, unique_id};
use super::plan::{Origin, Shape};
use super::publish::{Survey, discard, publish, remove};
use super::status::{self, Status};
use super::{blobs, feed::Pending};
use crate::error::{Error, ErrorKind, Result};
use crate::sources::Resolver;

/// Commits the parts of one run, in order.
pub struct Committer {
    pub job_id: String,
    shape: Arc<Shape>,
    data: Table,
    resolver: Arc<Resolver>,
    /// The log's count of losses when the run began, for as long as everything that the run has
    /// skipped or lost to a rival is known to be covered. Only then may it call a shard finished.
    losses: Option<u64>,
}

/// What a part commits, given the log as it stands.
#[derive(PartialEq)]
struct Decision {
    /// The positions of the recordings that no other writer has committed since they were chosen.
    won: Vec<usize>,
    /// The parts that hold earlier results for those.
    supersedes: BTreeSet<Arc<str>>,
}

type Recordings<'a> = HashSet<(&'a str, &'a str)>;

impl Committer {
    pub fn new(
        log: &Log,
        job_id: String,
        shape: Arc<Shape>,
        data: Table,
        resolver: Arc<Resolver>,
    ) -> Self {
        Self { job_id, shape, data, resolver, losses: Some(log.losses) }
    }

    pub fn commit(&mut self, log: &mut Log, done: &Done) -> Result<()> {
        let folder = log.folder.clone();
        let mut staged: Option<(Decision, Option<Part>)> = None;
        log.refresh()?;
        let marker = loop {
            let part = staged.as_ref().and_then(|(_, part)| part.as_ref());
            if log.job.as_ref().is_none_or(|job| job.id != self.job_id) {
                remove(&folder, part.into_iter().flat_map(Part::files))?;
                return Err(Error::invalid(format!("{folder} was overwritten by another run")));
            }
            // A store that loses the reply to a request says that our own marker is in the way.
            let is_committed = part.is_some_and(|part| log.parts.contains_key(&*part.id));
            let decision = self.decide(log, done);
            let (decision, part) = match staged.take() {
                Some(earlier) if is_committed => earlier,
                Some((earlier, part))
                    if earlier == decision
                        && part.as_ref().is_none_or(|part| !log.dead.contains_key(&part.id)) =>
                {
                    (earlier, part)
                }
                outdated => {
                    remove(
                        &folder,
                        outdated.iter().flat_map(|(_, part)| part).flat_map(Part::files),
                    )?;
                    match self.stage(log, done, &decision) {
                        // A part to be superseded was superseded while it was being read.
                        Err(error) if error.kind() == ErrorKind::Missing && log.refresh()? => {
                            continue;
                        }
                        part => (decision, part?),
                    }
                }
            };
            let is_outdated = |(at, Pending { record, .. }): (usize, &Pending)| {
                let rivals = log
                    .find(&record.shard, &record.key)
                    .map(|covered| covered.coverage.fingerprint);
                decision.won.binary_search(&at).is_err()
                    && rivals != Some(Hash(record.fingerprint()))
            };
            self.losses.take_if(|losses| {
                *losses != log.losses || done.work.recordings.iter().enumerate().any(is_outdated)
            });
            let finished = done.work.finished.iter().filter(|_| self.losses.is_some()).filter(
                |&(shard, stamp)| {
                    !decision.supersedes.is_empty() || log.finished.get(shard) != Some(stamp)
                },
            );
            let marker = Marker {
                supersedes: decision.supersedes.iter().map(|id| id.to_string()).collect(),
                finished: finished.map(|(shard, &stamp)| (shard.clone(), stamp)).collect(),
                done: part.as_ref().map(|_| done.amount()),
                part,
                ..Marker::default()
            };
            let says_nothing =
                marker.part.is_none() && marker.supersedes.is_empty() && marker.finished.is_empty();
            if is_committed || says_nothing || log.append(&marker)? {
                break marker;
            }
            staged = Some((decision, marker.part));
        };
        // The old rows go first: other readers may briefly miss rows, but never see them twice.
        remove(&folder, marker.supersedes.iter().filter_map(|id| log.dead.get(id)).flatten())?;
        publish(&folder, marker.part.iter().flat_map(Part::files))
    }

    fn decide(&self, log: &Log, done: &Done) -> Decision {
        let current = |pending: &Pending| log.find(&pending.record.shard, &pending.record.key);
        let recordings = &done.work.recordings;
        let won = recordings
            .iter()
            .positions(|pending| {
                current(pending).map(|covered| covered.coverage) == pending.replaces
            })
            .collect_vec();
        if self.shape.combines.is_some() {
            return match won.len() == recordings.len() {
                true => Decision { won, supersedes: log.parts.keys().cloned().collect() },
                false => Decision { won: Vec::new(), supersedes: BTreeSet::new() },
            };
        }
        let replaced = won.iter().filter_map(|&at| current(&recordings[at]));
        let withdrawn = done.work.mended.iter().filter_map(|(shard, key)| log.find(shard, key));
        Decision {
            supersedes: replaced
                .chain(withdrawn)
                .map(|covered| Arc::clone(&covered.part))
                .collect(),
            won,
        }
    }

    /// Writes the rows of the recordings that were won, and those of the superseded parts' other recordings.
    fn stage(&self, log: &Log, done: &Done, decision: &Decision) -> Result<Option<Part>> {
        let won = || decision.won.iter().map(|&at| (&done.work.recordings[at], &done.outcomes[at]));
        let mut recordings: BTreeMap<String, BTreeMap<String, Coverage>> = BTreeMap::new();
        for (Pending { record, stamp, .. }, outcome) in won() {
            let coverage = Coverage {
                status: outcome.status,
                fingerprint: Hash(record.fingerprint()),
                stamp: *stamp,
            };
            recordings
                .entry(record.shard.to_string())
                .or_default()
                .insert(record.key.clone(), coverage);
        }
        let mut carried = Recordings::new();
        if self.shape.combines.is_none() && !decision.supersedes.is_empty() {
            let mended: HashSet<_> =
                done.work.mended.iter().map(|(shard, key)| (shard, key)).collect();
            let all = log.covered.iter().flat_map(|(shard, keys)| {
                keys.iter().map(move |(key, covered)| (shard, key, covered))
            });
            for (shard, key, covered) in
                all.filter(|(.., covered)| decision.supersedes.contains(&covered.part))
            {
                let is_redone = recordings.get(shard).is_some_and(|keys| keys.contains_key(key));
                if !is_redone && !mended.contains(&(shard, key)) {
                    recordings
                        .entry(shard.clone())
                        .or_default()
                        .insert(key.clone(), covered.coverage);
                    carried.insert((shard, key));
                }
            }
        }
        if recordings.is_empty() {
            return Ok(None);
        }

        let (status_table, buffer) = (Table::status(), self.resolver.budget().buffer());
        let (mut data, mut status) =
            (Writer::new(&self.data, buffer), Writer::new(&status_table, buffer));
        if !carried.is_empty() {
            let survey = Survey::take(&log.folder)?;
            let carry = |file: &PartFile,
                         table: &Table,
                         origin: Option<Origin>,
                         writer: &mut Writer<'_>| {
                let mut batches = table.read(
                    file,
                    &survey.locate(&log.folder, file)?.location,
                    &self.resolver,
                )?;
                batches.try_for_each(|batch| {
                    writer.write(&keep(&batch?, origin, |row| carried.contains(&row))?)
                })
            };
            for part in decision.supersedes.iter().map(|id| &log.parts[id]) {
                part.data
                    .iter()
                    .try_for_each(|file| carry(file, &self.data, self.shape.origin, &mut data))?;
                carry(&part.status, &status_table, Some(Origin { shard: 0, key: 1 }), &mut status)?;
            }
        }
        let statuses: HashMap<(&str, &str), Status> =
            won().map(|(_, outcome)| ((&*outcome.shard, &*outcome.key), outcome.status)).collect();
        // A recipe that combines recordings may have rows that are of none of them.
        let is_kept = |row: (&str, &str)| match statuses.get(&row) {
            Some(status) => *status != Status::Failed,
            None => self.shape.combines.is_some(),
        };
        done.for_each_batch(|batch| {
            let rows = keep(&batch, self.shape.origin, is_kept)?;
            data.write(&blobs::save(&rows, &log.folder, &self.resolver)?)
        })?;
        status.write(&status::batch(&won().map(|(_, outcome)| outcome).collect_vec())?)?;

        let id = unique_id();
        let staged = data
            .stage(&log.folder, &id)
            .and_then(|data| Ok((data, status.stage(&log.folder, &id)?)));
        // On a full disk, what is left of it would be in the way of the rerun.
        let (data, mut status) = staged.inspect_err(|_| drop(discard(&log.folder, &id)))?;
        let status = status.pop().ok_or_else(|| Error::internal("a part has no status rows"))?;
        Ok(Some(Part { id, data, status, recordings }))
    }
}

/// The rows of `batch` whose shard and key are `wanted`, or all if rows do not have those.
fn keep(
    batch: &RecordBatch,
    origin: Option<Origin>,
    wanted: impl Fn((&str, &str)) -> bool,
) -> Result<RecordBatch> {
    let Some(origin) = origin else { return Ok(batch.clone()) };
    Ok(filter_record_batch(
        batch,
        &origin.of(batch).map(|row| Some(wanted(row))).collect::<BooleanArray>(),
    )?)
}
