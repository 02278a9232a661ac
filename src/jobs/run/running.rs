//! The state that the parts of one run share.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use parking_lot::Mutex;

use super::moves::Moves;
use super::plan::{Analysis, BoundRecipe};
use super::progress::ProgressTracker;
use super::saved::SavedResults;
use super::work::RunScope;
use crate::error::Result;
use crate::jobs::log::{Committer, Log, Results, Status, Table};
use crate::jobs::task::blocking;
use crate::sources::layouts::Corpus;

/// A job whose recipe is planned and whose folder is ready.
pub struct RunningJob {
    pub corpus: Corpus,
    pub(super) query: BoundRecipe,
    pub(super) analysis: Analysis,
    pub(super) data: Table,
    pub(super) scope: RunScope,
    pub(super) commit_every: Duration,
    pub(super) committer: Mutex<Committer>,
    pub(super) log: Arc<Mutex<Log>>,
    pub(super) moves: Arc<Mutex<Moves>>,
    pub(super) saved: SavedResults,
    pub(super) progress: Arc<ProgressTracker>,
}

impl RunningJob {
    pub(super) async fn commit(self: &Arc<Self>, results: Results) -> Result<()> {
        if results.recordings.is_empty() && results.updates.is_empty() {
            return Ok(());
        }
        let job = Arc::clone(self);
        blocking(move || {
            job.committer.lock().commit(&mut job.log.lock(), &results)?;
            let outcomes = results.recordings.iter().map(|done| &done.outcome);
            job.saved.delete(outcomes.map(|outcome| (&*outcome.shard, &*outcome.key)))?;
            warn_of_failures(&results);
            let mut progress = job.progress.update();
            progress.done += results.amount();
            progress.seconds_heard -=
                results.recordings.iter().map(|done| done.seconds_heard).sum::<f64>();
            Ok(())
        })
        .await
    }
}

fn warn_of_failures(results: &Results) {
    const SHOWN: usize = 5;
    let outcomes = results.recordings.iter().map(|done| &done.outcome);
    let failures = outcomes.filter(|outcome| outcome.status == Status::Failed).collect_vec();
    for outcome in failures.iter().take(SHOWN) {
        let name = if outcome.key.is_empty() { "a shard" } else { &outcome.key };
        tracing::warn!("{name} failed: {}", outcome.error.as_deref().unwrap_or_default());
    }
    if failures.len() > SHOWN {
        tracing::warn!("{} more failed", failures.len() - SHOWN);
    }
}
