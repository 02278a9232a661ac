//! Starting or resuming a job.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use twox_hash::XxHash3_64;

use super::definition::{self, Request};
use super::moves::Moves;
use super::plan::BoundRecipe;
use super::presence::deleted_failures;
use super::progress::{FolderTotals, ProgressTracker};
use super::running::RunningJob;
use super::saved::SavedResults;
use super::work::RunScope;
use crate::error::{Error, ErrorKind, Result};
use crate::jobs::log::{
    Committer, Definition, Hash, JOB_FOLDER, Log, Marker, Results, ShardUpdates, Survey, Table,
    Tables, conclude, repair, wipe,
};
use crate::jobs::recipe::Recipe;
use crate::query::{Engine, Settings};
use crate::sources::layouts::{Corpus, Share};
use crate::storage::{Depth, Location};

/// A recipe to run over some input, into a folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobSpec {
    pub recipe: Recipe,
    /// Names and values of the recipe's parameters, as they were typed.
    pub parameters: Vec<(String, String)>,
    pub inputs: Vec<String>,
    pub layout: Option<String>,
    pub output: String,
    /// The partition columns. `None` takes the recipe's.
    pub partition_by: Option<Vec<String>>,
    pub limit: Option<u64>,
    pub overwrite: bool,
    pub retry_failed: bool,
    pub commit_every: Duration,
}

impl JobSpec {
    /// Does whatever of that `share` of the job its folder does not hold yet, unless it is stopped.
    pub async fn run(
        &self,
        share: Share,
        engine: &Arc<Engine>,
        settings: &Settings,
        progress: &Arc<ProgressTracker>,
        stop: &CancellationToken,
    ) -> Result<FolderTotals> {
        let running = self.start(engine, settings, progress).await?;
        let worked = running.work(running.corpus.shards().cloned().collect(), share, stop).await;
        let (committer, mut log) = (running.committer.lock(), running.log.lock());
        match worked {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            worked => worked.and_then(|()| conclude(&mut log, &committer.job_id))?,
        }
        Ok(FolderTotals::of(&log))
    }

    /// Checks everything that can be checked before any work, and only then touches the folder.
    pub async fn start(
        &self,
        engine: &Arc<Engine>,
        settings: &Settings,
        progress: &Arc<ProgressTracker>,
    ) -> Result<Arc<RunningJob>> {
        let values = self.recipe.values(&self.parameters)?;
        engine.resolver.refresh();
        let (mut log, mut is_damaged) = match open_folder(&self.output) {
            Err(error) if error.kind() == ErrorKind::Data && self.overwrite => {
                (Log::blank(Location::parse(&self.output)?), true)
            }
            log => (log?, false),
        };
        let begun = log.job.as_ref().filter(|_| self.layout.is_none() && !self.overwrite);
        let layouts =
            begun.map_or_else(|| engine.layouts.clone(), |job| engine.layouts.among(&job.layouts));
        let corpus =
            Corpus::find(&self.inputs, &layouts, self.layout.as_deref(), &engine.resolver)?;
        let shards = corpus.shards().map(|shard| &**shard.name()).collect_vec();
        if log.folder.canonical().is_ok_and(|folder| shards.contains(&folder.uri().as_str())) {
            let output = &self.output;
            return Err(Error::invalid(format!(
                "{output} is the input, so it cannot be the output too"
            )));
        }
        let request = Request {
            recipe: &self.recipe,
            values: &values,
            given: &self.parameters,
            overwrites: self
                .overwrite
                .then(|| Hash(XxHash3_64::oneshot(shards.join("\0").as_bytes()))),
            partition_by: self.partition_by.as_deref(),
        };
        let first_shard = shards.first().copied().unwrap_or_default();
        // The same command carries on with what it began, and does not overwrite that.
        let is_own = |job: &Definition| {
            job.overwrote == request.overwrites
                && !log.is_complete
                && job.sql == self.recipe.sql
                && job.partition_by == request.partition_by.unwrap_or(&self.recipe.partition_by)
        };
        let mut stored = log.job.clone().filter(|job| !self.overwrite || is_own(job));
        loop {
            // Gives whether the stored job is to be overwritten.
            let judge = |differences: Vec<String>| match differences.is_empty() {
                false if !self.overwrite => Err(Error::invalid(format!(
                    "{} holds a different job ({}); choose another folder, or pass --overwrite",
                    self.output,
                    differences.join("; ")
                ))),
                is_same => Ok(!is_same),
            };
            let query = match &stored {
                Some(job) if judge(request.differences(job)?)? => {
                    stored = None;
                    continue;
                }
                Some(job) => definition::resume(job, &self.recipe.name, engine, settings)?,
                None => BoundRecipe {
                    engine: Arc::clone(engine),
                    recipe: self.recipe.clone(),
                    values: values.clone(),
                    settings: settings.clone(),
                    input_schema: corpus.recordings_schema(&engine.resolver)?,
                    stored_schema: None,
                },
            };
            let analysis = query.analyse(first_shard).await?;
            let job = match stored.take() {
                Some(job) if judge(definition::differences_in_analysis(&job, &analysis))? => {
                    continue;
                }
                Some(job) => job,
                None => Arc::new(request.define(&query, &analysis)),
            };
            let data = Table::data(&analysis.schema, &job.partition_by)?;
            if log.job.as_ref().is_none_or(|current| current.id != job.id) {
                query.load(&shards).await?;
                if std::mem::take(&mut is_damaged) {
                    wipe(&log.folder)?;
                }
                if !self.claim(&mut log, &job)? {
                    stored = log.job.clone();
                    continue;
                }
            }
            repair(&mut log)?;
            if let Some(how) = analysis.combines {
                tracing::info!(
                    "this recipe combines recordings ({how}), so it runs as one part, and again whole if the input changes"
                );
            }
            let combines = analysis.combines.is_some();
            let mut committer =
                Committer::new(&job.id, Tables::of(&job, &engine.resolver)?, combines, &log);
            if !combines {
                let obsolete = deleted_failures(engine, &log, &shards);
                let updates = ShardUpdates { obsolete, ..ShardUpdates::default() };
                committer.commit(&mut log, &Results { updates, ..Results::default() })?;
            }
            let Self { limit, retry_failed, commit_every, .. } = *self;
            return Ok(Arc::new(RunningJob {
                scope: RunScope { limit, retry_failed, whole: combines },
                moves: Arc::new(Mutex::new(Moves::new(engine, &corpus, analysis.decodes, &log))),
                saved: SavedResults::open(&log.folder, &job.id)?,
                commit_every,
                corpus,
                query,
                analysis,
                data,
                committer: Mutex::new(committer),
                log: Arc::new(Mutex::new(log)),
                progress: Arc::clone(progress),
            }));
        }
    }

    /// Makes the folder `job`'s. Gives false if another run made it its own first.
    fn claim(&self, log: &mut Log, job: &Definition) -> Result<bool> {
        let marker = Marker { job: Some(job.clone()), ..Marker::default() };
        while !log.append(&marker)? {
            if log.job.is_some() && !self.overwrite {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// The log of a folder that is empty or a job's. A damaged job's folder is an error of [`ErrorKind::Data`].
fn open_folder(output: &str) -> Result<Log> {
    let folder = Location::parse(output)?;
    if folder.stat()?.is_some() {
        return Err(Error::invalid(format!("{output} is a file; the output is a folder")));
    }
    let mut log = Log::open(folder)?;
    if log.job.is_none() {
        let files = log.folder.list(Depth::Descendants)?;
        // They may be the files of a run that started a moment ago.
        log.refresh()?;
        if let Some(file) =
            files.iter().find(|file| log.job.is_none() && !file.name.starts_with(JOB_FOLDER))
        {
            return Err(Error::invalid(format!(
                "{output} is not empty (it has {}) and is not a job's folder; choose another",
                file.name
            )));
        }
    }
    Survey::of(&mut log)?.check_tables(&log)?;
    Ok(log)
}
