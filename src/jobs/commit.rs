//! Committing a part: stage its files, create its marker, publish.
//!
//! What a part may commit depends on the log, which others extend meanwhile. So the decision is
//! made again after every marker that is lost, and the files are staged again if it changed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use itertools::Itertools;

use super::blobs;
use super::done::Done;
use super::files::{Table, Writer};
use super::log::{Log, Name};
use super::marker::{Coverage, Hash, Marker, Part, PartFile, unique_id};
use super::plan::{Origin, Shape};
use super::publish::{discard, publish, remove};
use super::status::{self, Status};
use super::survey::Survey;
use super::work::Pending;
use crate::error::{Error, ErrorKind, Result};
use crate::secrets::redact;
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
    /// The shards and keys whose earlier results go: those recordings', under their present or
    /// former names, and damage that is no longer there.
    withdrawn: HashSet<Name>,
    /// The parts that hold those.
    supersedes: BTreeSet<Arc<str>>,
}

/// By shard and key.
type Recordings<'a> = HashMap<(&'a str, &'a str), Coverage>;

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
        let mut staged: Option<(Decision, Marker)> = None;
        log.refresh()?;
        let marker = loop {
            let parts = || staged.iter().flat_map(|(_, marker)| marker.parts());
            if log.job.as_ref().is_none_or(|job| job.id != self.job_id) {
                remove(&folder, parts().flat_map(Part::files))?;
                return Err(Error::invalid(format!("{folder} was overwritten by another run")));
            }
            // A store that loses the reply to a request says that our own marker is in the way.
            let is_committed = parts().any(|part| log.parts.contains_key(&*part.id));
            let is_abandoned = parts().any(|part| log.dead.contains_key(&part.id));
            let decision = self.decide(log, done);
            let (decision, mut marker) = match staged.take() {
                Some(earlier) if is_committed || (earlier.0 == decision && !is_abandoned) => {
                    earlier
                }
                outdated => {
                    remove(
                        &folder,
                        outdated
                            .iter()
                            .flat_map(|(_, marker)| marker.parts())
                            .flat_map(Part::files),
                    )?;
                    match self.stage(log, done, &decision) {
                        // A part to be superseded was superseded while it was being read.
                        Err(error) if error.kind() == ErrorKind::Missing && log.refresh()? => {
                            continue;
                        }
                        marker => (decision, marker?),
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
            marker.finished = finished.map(|(shard, &stamp)| (shard.clone(), stamp)).collect();
            marker.touched.clear();
            for ((shard, key), earlier, stamp) in &done.work.touched {
                if log.find(shard, key).is_some_and(|covered| covered.coverage == *earlier) {
                    marker.touched.entry(shard.clone()).or_default().insert(key.clone(), *stamp);
                }
            }
            let says_nothing = marker.part.is_none()
                && marker.supersedes.is_empty()
                && marker.finished.is_empty()
                && marker.touched.is_empty();
            if is_committed || says_nothing || log.append(&marker)? {
                break marker;
            }
            staged = Some((decision, marker));
        };
        // The old rows go first: other readers may briefly miss rows, but never see them twice.
        remove(&folder, marker.supersedes.iter().filter_map(|id| log.dead.get(id)).flatten())?;
        publish(&folder, marker.parts().flat_map(Part::files))
    }

    fn decide(&self, log: &Log, done: &Done) -> Decision {
        let recordings = &done.work.recordings;
        let is_won = |Pending { record, replaces, .. }: &Pending| {
            log.find(&record.shard, &record.key).map(|covered| covered.coverage) == *replaces
        };
        let won = recordings.iter().positions(is_won).collect_vec();
        if self.shape.combines.is_some() {
            let withdrawn = HashSet::new();
            return match won.len() == recordings.len() {
                true => {
                    Decision { won, withdrawn, supersedes: log.parts.keys().cloned().collect() }
                }
                false => Decision { won: Vec::new(), withdrawn, supersedes: BTreeSet::new() },
            };
        }
        let redone =
            won.iter().map(|&at| &recordings[at]).filter(|pending| pending.replaces.is_some());
        let redone =
            redone.map(|Pending { record, .. }| (record.shard.to_string(), record.key.clone()));
        // Good rows are not given up for a failure.
        let has_failed = |(shard, key): &Name| {
            log.find(shard, key).is_some_and(|covered| covered.coverage.status == Status::Failed)
        };
        let moved = won.iter().filter_map(|&at| {
            recordings[at]
                .moved_from
                .clone()
                .filter(|name| done.outcomes[at].status != Status::Failed || has_failed(name))
        });
        let withdrawn: HashSet<_> =
            redone.chain(moved).chain(done.work.mended.iter().cloned()).collect();
        let earlier = withdrawn.iter().filter_map(|(shard, key)| log.find(shard, key));
        Decision {
            won,
            supersedes: earlier.map(|covered| Arc::clone(&covered.part)).collect(),
            withdrawn,
        }
    }

    /// Stages the decision's files, and gives a marker for them.
    ///
    /// What is kept of superseded parts is a part of its own. Joined to the new rows, it would grow
    /// with each commit of a rerun that replaces everything, and be written again each time.
    fn stage(&self, log: &Log, done: &Done, decision: &Decision) -> Result<Marker> {
        let kept = self.stage_kept(log, decision)?;
        let undo = |_: &Error| drop(remove(&log.folder, kept.iter().flat_map(Part::files)));
        let part = self.stage_won(log, done, decision).inspect_err(undo)?;
        let supersedes = decision.supersedes.iter().map(|id| id.to_string()).collect();
        Ok(Marker {
            supersedes,
            done: part.as_ref().map(|_| done.amount()),
            part,
            kept,
            ..Marker::default()
        })
    }

    fn stage_won(&self, log: &Log, done: &Done, decision: &Decision) -> Result<Option<Part>> {
        let outcomes = decision.won.iter().map(|&at| &done.outcomes[at]).collect_vec();
        let recordings: Recordings<'_> = decision
            .won
            .iter()
            .zip(&outcomes)
            .map(|(&at, outcome)| {
                ((&*outcome.shard, &*outcome.key), done.work.recordings[at].coverage(outcome))
            })
            .collect();
        // A recipe that combines recordings may have rows that are of none of them.
        let is_kept = |row: (&str, &str)| match recordings.get(&row) {
            Some(coverage) => coverage.status != Status::Failed,
            None => self.shape.combines.is_some(),
        };
        self.stage_part(log, &recordings, |data, status| {
            done.for_each_batch(|batch| {
                let rows = keep(&batch, self.shape.origin, is_kept)?;
                data.write(&blobs::save(&rows, &log.folder, &self.resolver)?)
            })?;
            status.write(&status::batch(&outcomes)?)
        })
    }

    /// The superseded parts' other recordings.
    fn stage_kept(&self, log: &Log, decision: &Decision) -> Result<Option<Part>> {
        let ids = decision
            .supersedes
            .iter()
            .filter(|_| self.shape.combines.is_none())
            .map(|id| &**id)
            .collect_vec();
        let others = log
            .recordings_of(&ids)
            .filter(|&(shard, key, _)| !decision.withdrawn.contains(&(shard.clone(), key.clone())));
        let recordings: Recordings<'_> =
            others.map(|(shard, key, covered)| ((&**shard, &**key), covered.coverage)).collect();
        // Format 1 stored a shard's URL with its credentials.
        let is_kept = |(shard, key): (&str, &str)| recordings.contains_key(&(&*redact(shard), key));
        self.stage_part(log, &recordings, |data, status| {
            let (survey, status_table) = (Survey::take(&log.folder)?, Table::status());
            let carry = |file: &PartFile, table: &Table, origin, writer: &mut Writer<'_>| {
                let mut batches = table.read(
                    file,
                    &survey.locate(&log.folder, file)?.location,
                    &self.resolver,
                )?;
                batches.try_for_each(|batch| writer.write(&keep(&batch?, origin, is_kept)?))
            };
            for part in decision.supersedes.iter().map(|id| &log.parts[id]) {
                part.data
                    .iter()
                    .try_for_each(|file| carry(file, &self.data, self.shape.origin, data))?;
                carry(&part.status, &status_table, Some(Origin { shard: 0, key: 1 }), status)?;
            }
            Ok(())
        })
    }

    /// A part for `recordings`, if there are any, whose rows and status rows `write` gives.
    fn stage_part(
        &self,
        log: &Log,
        recordings: &Recordings<'_>,
        write: impl FnOnce(&mut Writer<'_>, &mut Writer<'_>) -> Result<()>,
    ) -> Result<Option<Part>> {
        if recordings.is_empty() {
            return Ok(None);
        }
        let (status_table, buffer) = (Table::status(), self.resolver.budget().buffer());
        let (mut data, mut status) =
            (Writer::new(&self.data, buffer), Writer::new(&status_table, buffer));
        write(&mut data, &mut status)?;

        let id = unique_id();
        let staged = data
            .stage(&log.folder, &id)
            .and_then(|data| Ok((data, status.stage(&log.folder, &id)?)));
        // On a full disk, what is left of it would be in the way of the rerun.
        let (data, mut status) = staged.inspect_err(|_| drop(discard(&log.folder, &id)))?;
        let status = status.pop().ok_or_else(|| Error::internal("a part has no status rows"))?;
        let mut part = Part { id, data, status, recordings: Default::default() };
        for (&(shard, key), &coverage) in recordings {
            part.recordings.entry(shard.into()).or_default().insert(key.into(), coverage);
        }
        Ok(Some(part))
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
