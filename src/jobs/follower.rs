//! Watching a job that other processes do, through its commit markers.

use std::sync::Arc;

use super::log::Log;
use super::marker::Amount;
use super::progress::{Progress, Summary};
use super::publish::{conclude, repair};
use crate::error::Result;

pub struct Follower {
    log: Log,
    progress: Arc<Progress>,
}

impl Follower {
    /// From now on, `progress` counts what is committed to `folder`.
    pub fn new(folder: &str, bytes_to_do: Option<u64>, progress: &Arc<Progress>) -> Result<Self> {
        let (mut log, _) = Log::open_job(folder)?;
        log.done = Amount::default();
        progress.update().bytes_to_do = bytes_to_do;
        Ok(Self { log, progress: Arc::clone(progress) })
    }

    pub fn refresh(&mut self) -> Result<()> {
        self.log.refresh()?;
        self.progress.update().done = self.log.done;
        Ok(())
    }

    /// Publishes what a writer that was killed has committed. `completed` is the job's id, if the run came to its end.
    pub fn finish(mut self, completed: Option<String>) -> Result<Summary> {
        self.refresh()?;
        match completed {
            Some(job_id) => conclude(&mut self.log, &job_id)?,
            None => repair(&mut self.log)?,
        }
        Ok(Summary::new(&self.log, &self.progress))
    }
}
