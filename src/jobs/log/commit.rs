//! Committing a part: stage its files, create its marker, publish.
//!
//! What a part may commit depends on the log, which others extend meanwhile. So the decision is
//! made again after every marker that is lost, and the files are staged again if it changed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::blobs;
use super::history::RecordingId;
use super::marker::{Coverage, Marker, Part};
use super::overlay::Overlay;
use super::parts::{NewPart, Tables, keep};
use super::publish::{publish, remove};
use super::replay::{Basis, Log};
use super::results::{Processed, Results, ShardUpdates, read_spools};
use super::status::{self, Status};
use super::survey::Survey;
use crate::error::{Error, ErrorKind, Result};

/// Commits the parts of one run, in order.
pub struct Committer {
    pub job_id: String,
    tables: Tables,
    /// Whether the recipe combines recordings, so that each part replaces all earlier ones.
    combines: bool,
    /// [`Log::losses`] when the run began, for as long as everything that the run has skipped or
    /// lost to another writer is known to be covered. Only then may it call a shard finished.
    losses: Option<u64>,
    /// The changes that are laid over new rows, and the length of the history when they were read.
    overlay: Option<(usize, Overlay)>,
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
    /// A committer for a run of the job `job_id` that begins with `log` as it stands.
    pub fn new(job_id: &str, tables: Tables, combines: bool, log: &Log) -> Self {
        Self { job_id: job_id.into(), tables, combines, losses: Some(log.losses), overlay: None }
    }

    pub fn commit(&mut self, log: &mut Log, results: &Results) -> Result<()> {
        let folder = log.folder.clone();
        let mut staged: Option<((Decision, Basis), Marker)> = None;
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
            let basis = log.basis(&decision.supersedes);
            let decision = (decision, basis);
            let (decision, mut marker) = match staged.take() {
                Some(earlier) if is_committed || (earlier.0 == decision && !is_abandoned) => {
                    earlier
                }
                outdated => {
                    let parts = outdated.iter().flat_map(|(_, marker)| marker.parts());
                    remove(&folder, parts.flat_map(Part::files))?;
                    match self.stage(log, results, &decision.0) {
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
                decision.0.won.binary_search(&at).is_err()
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
            log.coverage(&outcome.shard, &outcome.key) == *replaces
                && !log.history.is_removed(&outcome.shard, &outcome.key)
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
    fn stage(&mut self, log: &Log, results: &Results, decision: &Decision) -> Result<Marker> {
        let changes = log.history.changes.len();
        let overlay = match self.overlay.take().filter(|(seen, _)| *seen == changes) {
            Some((_, overlay)) => overlay,
            None => Overlay::read(&log.folder, &log.history, &self.job_id, &self.tables.resolver)?,
        };
        let kept = self.stage_kept(log, decision, &overlay)?;
        let undo = |_: &Error| drop(remove(&log.folder, kept.iter().flat_map(Part::files)));
        let part = self.stage_won(log, results, decision, &overlay).inspect_err(undo)?;
        self.overlay = Some((changes, overlay));
        let supersedes = decision.supersedes.iter().map(|id| id.to_string()).collect();
        Ok(Marker {
            supersedes,
            done: part.as_ref().map(|_| results.amount()),
            part,
            kept,
            ..Marker::default()
        })
    }

    fn stage_won(
        &self,
        log: &Log,
        results: &Results,
        decision: &Decision,
        overlay: &Overlay,
    ) -> Result<Option<Part>> {
        let won = || decision.won.iter().map(|&at| &results.recordings[at]);
        let outcomes = won().map(|done| &done.outcome).collect_vec();
        let recordings: Recordings<'_> =
            won().map(|done| ((&*done.outcome.shard, &*done.outcome.key), done.coverage)).collect();
        // A recipe that combines recordings may have rows that are of none of them.
        let is_kept = |row: (&str, &str)| match recordings.get(&row) {
            Some(coverage) => coverage.status != Status::Failed,
            None => self.combines,
        };
        self.stage_part(log, &recordings, overlay, |part| {
            read_spools(&results.spools, |batch| {
                let rows = keep(&batch, self.tables.origin, &is_kept)?;
                let rows = blobs::save(&rows, &log.folder, &self.tables.resolver)?;
                part.write(&rows, &|shard, key| recordings.get(&(shard, key)).copied())
            })?;
            part.status.write(&status::batch(&outcomes)?)
        })
    }

    /// Stages the recordings of the superseded parts that are not withdrawn.
    fn stage_kept(
        &self,
        log: &Log,
        decision: &Decision,
        overlay: &Overlay,
    ) -> Result<Option<Part>> {
        let ids =
            decision.supersedes.iter().filter(|_| !self.combines).map(|id| &**id).collect_vec();
        let others = log
            .recordings_of(&ids)
            .filter(|&(shard, key, _)| !decision.withdrawn.contains(&(shard.clone(), key.clone())));
        let recordings: Recordings<'_> =
            others.map(|(shard, key, covered)| ((&**shard, &**key), covered.coverage)).collect();
        self.stage_part(log, &recordings, overlay, |part| {
            let (survey, is_kept) =
                (Survey::take(&log.folder)?, |row: (&str, &str)| recordings.contains_key(&row));
            ids.iter().try_for_each(|id| part.copy(log, &survey, id, &is_kept, None))
        })
    }

    /// A part for `recordings`, if there are any, whose rows and status rows `write` gives.
    fn stage_part(
        &self,
        log: &Log,
        recordings: &Recordings<'_>,
        overlay: &Overlay,
        write: impl FnOnce(&mut NewPart<'_>) -> Result<()>,
    ) -> Result<Option<Part>> {
        if recordings.is_empty() {
            return Ok(None);
        }
        let mut part = self.tables.new_part(overlay);
        write(&mut part)?;
        let files =
            part.stage(&log.folder)?.ok_or_else(|| Error::internal("a part has no status rows"))?;
        let mut part = Part { id: files.id().into(), files, recordings: Default::default() };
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
