//! What a cluster needs of a job: the work that is left to hand out, and the progress of its executors.

use std::sync::Arc;

use super::progress::{FolderTotals, ProgressTracker};
use super::running::RunningJob;
use crate::error::Result;
use crate::jobs::log::{InputAmount, Log, conclude, repair};
use crate::sources::layouts::Shard;

impl RunningJob {
    /// The shards that may have something left to do. A limit counts the others too.
    pub fn shards_to_do(&self) -> Vec<Arc<dyn Shard>> {
        let (log, scope) = (self.log.lock(), self.scope);
        let is_left = |shard: &&Arc<dyn Shard>| {
            let stamp = shard.stamp().filter(|_| !self.analysis.has_sides);
            scope.limit.is_some() || scope.count_if_finished(&log, shard.name(), stamp).is_none()
        };
        self.corpus.shards().filter(is_left).cloned().collect()
    }

    pub fn is_one_part(&self) -> bool {
        self.scope.whole
    }

    pub fn job_id(&self) -> String {
        self.committer.lock().job_id.clone()
    }

    pub fn recordings_done(&self) -> u64 {
        self.progress.update().done.recordings
    }
}

/// Watches a job that other processes do, through its commit markers.
pub struct LogFollower {
    log: Log,
    progress: Arc<ProgressTracker>,
}

impl LogFollower {
    /// From now on, `progress` counts what is committed to `folder`.
    pub fn new(
        folder: &str,
        bytes_to_do: Option<u64>,
        progress: &Arc<ProgressTracker>,
    ) -> Result<Self> {
        let (mut log, _) = Log::open_job(folder)?;
        log.done = InputAmount::default();
        progress.update().bytes_to_do = bytes_to_do;
        Ok(Self { log, progress: Arc::clone(progress) })
    }

    pub fn refresh(&mut self) -> Result<()> {
        self.log.refresh()?;
        self.progress.update().done = self.log.done;
        Ok(())
    }

    /// Publishes what a writer that was killed has committed. `completed` is the job's id, if the run
    /// came to its end.
    pub fn finish(mut self, completed: Option<String>) -> Result<FolderTotals> {
        self.refresh()?;
        match completed {
            Some(job_id) => conclude(&mut self.log, &job_id)?,
            None => repair(&mut self.log)?,
        }
        Ok(FolderTotals::of(&self.log))
    }
}
