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
use super::edits::Edits;
use super::files::{Origin, PartWriter, Table};
use super::marker::{Coverage, Marker, Part, PartFile, unique_id};
use super::publish::{discard, publish, remove};
use super::replay::{Log, RecordingId};
use super::results::{Processed, Results, ShardUpdates, read_spools};
use super::status::{self, Status};
use super::survey::Survey;
use crate::error::{Error, ErrorKind, Result};
use crate::secrets::redact;
use crate::sources::Resolver;

/// Commits the parts of one run, in order.
pub struct Committer {
    pub job_id: String,
    pub data: Table,
    /// Where a row names its recording. Only a recipe that combines recordings may lack this.
    pub origin: Option<Origin>,
    /// Whether the recipe combines recordings, so that each part replaces all earlier ones.
    pub combines: bool,
    pub resolver: Arc<Resolver>,
    /// [`Log::losses`] when the run began, for as long as everything that the run has skipped or
    /// lost to another writer is known to be covered. Only then may it call a shard finished.
    pub losses: Option<u64>,
}

/// What a part commits, given the log as it stands.
#[derive(PartialEq)]
struct Decision {
    /// The positions of the recordings that no other writer has committed since they were chosen.
    won: Vec<usize>,
    /// The shards and keys whose earlier results go: those of the won recordings, under their present or
    /// former names, and damage that is no longer there.
    withdrawn: HashSet<RecordingId>,
    /// The parts that hold the withdrawn results.
    supersedes: BTreeSet<Arc<str>>,
}

/// The coverage of recordings, by shard and key.
type Recordings<'a> = HashMap<(&'a str, &'a str), Coverage>;

impl Committer {
    pub fn commit(&mut self, log: &mut Log, results: &Results) -> Result<()> {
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
            let decision = self.decide(log, results);
            let (decision, mut marker) = match staged.take() {
                Some(earlier) if is_committed || (earlier.0 == decision && !is_abandoned) => {
                    earlier
                }
                outdated => {
                    let parts = outdated.iter().flat_map(|(_, marker)| marker.parts());
                    remove(&folder, parts.flat_map(Part::files))?;
                    match self.stage(log, results, &decision) {
                        // A part to be superseded was superseded while it was being read.
                        Err(error) if error.kind() == ErrorKind::Missing && log.refresh()? => {
                            continue;
                        }
                        marker => (decision, marker?),
                    }
                }
            };
            let lost_to_other_version = |(at, done): (usize, &Processed)| {
                let winner = log.find(&done.outcome.shard, &done.outcome.key);
                decision.won.binary_search(&at).is_err()
                    && winner
                        .is_none_or(|won| won.coverage.fingerprint != done.coverage.fingerprint)
            };
            self.losses.take_if(|losses| {
                *losses != log.losses
                    || results.recordings.iter().enumerate().any(lost_to_other_version)
            });
            self.set_updates(&mut marker, &results.updates, log);
            let says_nothing = marker.part.is_none()
                && marker.supersedes.is_empty()
                && marker.finished.is_empty()
                && marker.touched.is_empty();
            if is_committed || says_nothing || log.append(&marker)? {
                break marker;
            }
            staged = Some((decision, marker));
        };
        swap_files(log, &marker)
    }

    /// Replaces the part `id` by one with `edits` made. Gives false, and does nothing, once
    /// [`Log::changes`] is no longer `seen`, since the edits may then be out of date.
    pub fn rewrite(&self, log: &mut Log, id: &str, edits: &Edits, seen: u64) -> Result<bool> {
        let folder = log.folder.clone();
        let decision =
            Decision { won: Vec::new(), withdrawn: HashSet::new(), supersedes: [id.into()].into() };
        while log.changes == seen {
            let part = match self.stage_kept(log, &decision, Some(edits)) {
                Err(error) if error.kind() == ErrorKind::Missing && log.refresh()? => continue,
                part => part?.ok_or_else(|| Error::internal("a part covers no recording"))?,
            };
            let new = part.id.clone();
            // As `part`, not `kept`: no recording is uncovered, so its shards stay finished.
            let mut marker =
                Marker { supersedes: vec![id.into()], part: Some(part), ..Marker::default() };
            while log.changes == seen && !log.dead.contains_key(&new) {
                marker.finished = log.finished_in(id);
                log.append(&marker)?;
            }
            if log.parts.contains_key(&*new) {
                return swap_files(log, &marker).map(|()| true);
            }
            remove(&folder, marker.parts().flat_map(Part::files))?;
        }
        Ok(false)
    }

    /// Puts in `marker` whichever of the `updates` still hold, and are not in `log` yet.
    fn set_updates(&self, marker: &mut Marker, updates: &ShardUpdates, log: &Log) {
        marker.finished.clear();
        for (shard, stamp) in updates.finished.iter().filter(|_| self.losses.is_some()) {
            if !marker.supersedes.is_empty() || log.finished.get(shard) != Some(stamp) {
                marker.finished.insert(shard.clone(), *stamp);
            }
        }
        marker.touched.clear();
        for ((shard, key), earlier, stamp) in &updates.touched {
            if log.find(shard, key).is_some_and(|covered| covered.coverage == *earlier) {
                marker.touched.entry(shard.clone()).or_default().insert(key.clone(), *stamp);
            }
        }
    }

    fn decide(&self, log: &Log, results: &Results) -> Decision {
        let recordings = &results.recordings;
        let is_won = |Processed { outcome, replaces, .. }: &Processed| {
            log.find(&outcome.shard, &outcome.key).map(|covered| covered.coverage) == *replaces
        };
        let won = recordings.iter().positions(is_won).collect_vec();
        if self.combines {
            let withdrawn = HashSet::new();
            return match won.len() == recordings.len() {
                true => {
                    Decision { won, withdrawn, supersedes: log.parts.keys().cloned().collect() }
                }
                false => Decision { won: Vec::new(), withdrawn, supersedes: BTreeSet::new() },
            };
        }
        let has_failed = |(shard, key): &RecordingId| {
            log.find(shard, key).is_some_and(|covered| covered.coverage.status == Status::Failed)
        };
        let mut withdrawn: HashSet<_> = results.updates.obsolete.iter().cloned().collect();
        for Processed { outcome, replaces, moved_from, .. } in won.iter().map(|&at| &recordings[at])
        {
            withdrawn.extend(replaces.map(|_| (outcome.shard.to_string(), outcome.key.clone())));
            // Good rows are not given up for a failure.
            let may_go =
                |former: &RecordingId| outcome.status != Status::Failed || has_failed(former);
            withdrawn.extend(moved_from.clone().filter(may_go));
        }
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
    fn stage(&self, log: &Log, results: &Results, decision: &Decision) -> Result<Marker> {
        let kept = self.stage_kept(log, decision, None)?;
        let undo = |_: &Error| drop(remove(&log.folder, kept.iter().flat_map(Part::files)));
        let part = self.stage_won(log, results, decision).inspect_err(undo)?;
        let supersedes = decision.supersedes.iter().map(|id| id.to_string()).collect();
        Ok(Marker {
            supersedes,
            done: part.as_ref().map(|_| results.amount()),
            part,
            kept,
            ..Marker::default()
        })
    }

    fn stage_won(&self, log: &Log, results: &Results, decision: &Decision) -> Result<Option<Part>> {
        let won = || decision.won.iter().map(|&at| &results.recordings[at]);
        let outcomes = won().map(|done| &done.outcome).collect_vec();
        let recordings: Recordings<'_> =
            won().map(|done| ((&*done.outcome.shard, &*done.outcome.key), done.coverage)).collect();
        // A recipe that combines recordings may have rows that are of none of them.
        let is_kept = |row: (&str, &str)| match recordings.get(&row) {
            Some(coverage) => coverage.status != Status::Failed,
            None => self.combines,
        };
        self.stage_part(log, &recordings, |data, status| {
            read_spools(&results.spools, |batch| {
                let rows = keep(&batch, self.origin, is_kept)?;
                data.write(&blobs::save(&rows, &log.folder, &self.resolver)?)
            })?;
            status.write(&status::batch(&outcomes)?)
        })
    }

    /// Stages the recordings of the superseded parts that are not withdrawn, with any `edits` made.
    fn stage_kept(
        &self,
        log: &Log,
        decision: &Decision,
        edits: Option<&Edits>,
    ) -> Result<Option<Part>> {
        let ids =
            decision.supersedes.iter().filter(|_| !self.combines).map(|id| &**id).collect_vec();
        let others = log
            .recordings_of(&ids)
            .filter(|&(shard, key, _)| !decision.withdrawn.contains(&(shard.clone(), key.clone())));
        let recordings: Recordings<'_> =
            others.map(|(shard, key, covered)| ((&**shard, &**key), covered.coverage)).collect();
        // Format 1 stored a shard's URL with its credentials.
        let is_kept = |(shard, key): (&str, &str)| recordings.contains_key(&(&*redact(shard), key));
        self.stage_part(log, &recordings, |data, status| {
            let (survey, status_table) = (Survey::take(&log.folder)?, Table::status());
            let carry = |file: &PartFile,
                         table: &Table,
                         origin,
                         edits: Option<&Edits>,
                         writer: &mut PartWriter<'_>| {
                let location = &survey.locate(&log.folder, file)?.location;
                let mut batches = table.read(file, location, &self.resolver)?;
                batches.try_for_each(|batch| {
                    let rows = keep(&batch?, origin, is_kept)?;
                    writer.write(&edits.map_or(Ok(rows.clone()), |edits| edits.apply(&rows))?)
                })
            };
            for part in decision.supersedes.iter().map(|id| &log.parts[id]) {
                part.data
                    .iter()
                    .try_for_each(|file| carry(file, &self.data, self.origin, edits, data))?;
                carry(
                    &part.status,
                    &status_table,
                    Some(Origin { shard: 0, key: 1 }),
                    None,
                    status,
                )?;
            }
            Ok(())
        })
    }

    /// A part for `recordings`, if there are any, whose rows and status rows `write` gives.
    fn stage_part(
        &self,
        log: &Log,
        recordings: &Recordings<'_>,
        write: impl FnOnce(&mut PartWriter<'_>, &mut PartWriter<'_>) -> Result<()>,
    ) -> Result<Option<Part>> {
        if recordings.is_empty() {
            return Ok(None);
        }
        let (status_table, buffer) = (Table::status(), self.resolver.budget().buffer());
        let (mut data, mut status) =
            (PartWriter::new(&self.data, buffer), PartWriter::new(&status_table, buffer));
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

/// Puts the files of a committed `marker` in the place of those that it supersedes.
fn swap_files(log: &Log, marker: &Marker) -> Result<()> {
    // The old rows go first: other readers may briefly miss rows, but never see them twice.
    remove(&log.folder, marker.supersedes.iter().filter_map(|id| log.dead.get(id)).flatten())?;
    publish(&log.folder, marker.parts().flat_map(Part::files))
}

/// The rows of `batch` whose shard and key are `wanted`, or all rows if there is no `origin`.
fn keep(
    batch: &RecordBatch,
    origin: Option<Origin>,
    wanted: impl Fn((&str, &str)) -> bool,
) -> Result<RecordBatch> {
    let Some(origin) = origin else { return Ok(batch.clone()) };
    let mask: BooleanArray = origin.of(batch.columns()).map(|row| Some(wanted(row))).collect();
    Ok(filter_record_batch(batch, &mask)?)
}
