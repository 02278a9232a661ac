//! Starting or resuming a job, and driving its parts from the feed to their commits.

use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use parking_lot::Mutex;

use super::commit::Committer;
use super::definition::{self, Request};
use super::feed::{Feed, Selection, Work};
use super::files::Table;
use super::log::Log;
use super::marker::{Definition, Hash, Marker};
use super::part::{self, Done};
use super::plan::{Query, Shape};
use super::progress::{Progress, Summary};
use super::publish::repair;
use super::recipe::Recipe;
use super::status::Status;
use crate::error::{Error, Result};
use crate::query::{Engine, Settings};
use crate::sources::JOB_FOLDER;
use crate::sources::layouts::Corpus;
use crate::sources::store::{Depth, Location};

/// The next part starts while one is ending, so that the workers never run dry.
const PARTS_UNDER_WAY: usize = 2;

/// A recipe to run over some input, into a folder.
pub struct Job {
    pub recipe: Recipe,
    /// Names and values of the recipe's parameters, as they were typed.
    pub parameters: Vec<(String, String)>,
    pub inputs: Vec<String>,
    pub layout: Option<String>,
    pub output: String,
    /// `None` leaves it to the recipe.
    pub partition_by: Option<Vec<String>>,
    pub settings: Settings,
    pub limit: Option<u64>,
    pub overwrite: bool,
    pub retry_failed: bool,
}

/// A job whose folder is ready for parts.
struct Running {
    query: Query,
    shape: Arc<Shape>,
    committer: Mutex<Committer>,
    log: Arc<Mutex<Log>>,
    progress: Arc<Progress>,
}

impl Job {
    /// Does whatever of the job its folder does not hold yet.
    pub async fn run(self, engine: &Arc<Engine>, progress: &Arc<Progress>) -> Result<Summary> {
        let values = self.recipe.values(&self.parameters)?;
        let corpus = engine.corpus(&self.inputs, self.layout.as_deref())?;
        let running = Arc::new(self.start(values, &corpus, engine, progress).await?);

        let selection = Selection {
            limit: self.limit,
            retry_failed: self.retry_failed,
            whole: running.shape.combines.is_some(),
        };
        let shared = (Arc::clone(&running.log), Arc::clone(&engine.resolver), Arc::clone(progress));
        let feed = Feed::new(
            corpus.shards().cloned().collect(),
            selection,
            running.shape.reads.wanted(),
            engine.workers().threads(),
            shared,
        );
        let works = stream::try_unfold(feed, |mut feed| {
            blocking(move || Ok(feed.next_part()?.map(|work| (work, feed))))
        });
        let parts = works
            .try_filter(|work| std::future::ready(running.is_needed(work, selection)))
            .map_ok(|work| {
                let running = Arc::clone(&running);
                let task = SpawnedTask::spawn(async move {
                    part::run(&running.query, &running.shape, work, &running.progress).await
                });
                async { task.join_unwind().await.map_err(Error::internal)? }
            });
        // In order, so that when a part says a shard is finished, the parts before it are in.
        let mut parts =
            std::pin::pin!(parts.map(|part| async { part?.await }).buffered(PARTS_UNDER_WAY));
        while let Some(done) = parts.try_next().await? {
            let running = Arc::clone(&running);
            blocking(move || running.commit(&done)).await?;
        }

        let mut log = running.log.lock();
        repair(&mut log)?;
        Ok(Summary::new(&log, progress))
    }

    /// Checks everything that can be checked before any work, and only then touches the folder.
    async fn start(
        &self,
        values: super::recipe::Values,
        corpus: &Corpus,
        engine: &Arc<Engine>,
        progress: &Arc<Progress>,
    ) -> Result<Running> {
        let mut log = open_folder(&self.output)?;
        if log
            .folder
            .canonical()
            .is_ok_and(|folder| corpus.shards().any(|shard| **shard.name() == folder.uri()))
        {
            return Err(Error::invalid(format!(
                "{} is the input, so it cannot be the output too",
                self.output
            )));
        }
        let request = Request {
            recipe: &self.recipe,
            values: &values,
            partition_by: self.partition_by.as_deref(),
        };
        let first_shard =
            corpus.shards().next().map(|shard| shard.name().to_string()).unwrap_or_default();
        let mut stored = log.job.clone().filter(|_| !self.overwrite);
        loop {
            let refuse = |differences: Vec<String>| match differences.is_empty() {
                true => Ok(()),
                false => Err(Error::invalid(format!(
                    "{} holds a different job ({}); choose another folder, or pass --overwrite",
                    self.output,
                    differences.join("; ")
                ))),
            };
            let query = match &stored {
                Some(stored) => {
                    refuse(request.differences(stored)?)?;
                    definition::resume(stored, &self.recipe.name, engine, &self.settings)?
                }
                None => Query {
                    engine: Arc::clone(engine),
                    recipe: self.recipe.clone(),
                    values: values.clone(),
                    settings: self.settings.clone(),
                    input_schema: corpus.recordings_schema(&engine.resolver)?,
                },
            };
            let shape = query.analyse(&first_shard).await?;
            let job = match stored {
                Some(stored) => {
                    refuse(definition::differences_in_shape(&stored, &shape)).map(|()| stored)?
                }
                None => Arc::new(request.define(&query, &shape)),
            };
            let data = Table::data(&shape.schema, &job.partition_by)?;
            if log.job.as_ref().is_none_or(|current| current.id != job.id) {
                query.load(&corpus.shards().map(|shard| &**shard.name()).collect_vec()).await?;
                if !self.claim(&mut log, &job)? {
                    stored = log.job.clone();
                    continue;
                }
            }
            repair(&mut log)?;
            if let Some(how) = shape.combines {
                tracing::info!(
                    "this recipe combines recordings ({how}), so it runs as one part, and again whole if the input changes"
                );
            }
            let shape = Arc::new(shape);
            let committer = Committer::new(
                &log,
                job.id.clone(),
                Arc::clone(&shape),
                data,
                Arc::clone(&engine.resolver),
            );
            return Ok(Running {
                query,
                shape,
                committer: Mutex::new(committer),
                log: Arc::new(Mutex::new(log)),
                progress: Arc::clone(progress),
            });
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

impl Running {
    /// A recipe over the whole corpus is fed everything, and runs only if something is different.
    fn is_needed(&self, work: &Work, selection: Selection) -> bool {
        let is_settled = |pending: &super::feed::Pending| {
            pending.replaces.is_some_and(|earlier| {
                earlier.fingerprint == Hash(pending.record.fingerprint())
                    && !(selection.retry_failed && earlier.status == Status::Failed)
            })
        };
        let has_shrunk = || {
            selection.limit.is_none()
                && self.log.lock().covered.values().map(|keys| keys.len()).sum::<usize>()
                    > work.recordings.len()
        };
        !selection.whole
            || (!work.recordings.is_empty()
                && (!work.recordings.iter().all(is_settled) || has_shrunk()))
    }

    fn commit(&self, done: &Done) -> Result<()> {
        self.committer.lock().commit(&mut self.log.lock(), done)?;

        const SHOWN: usize = 5;
        let failures =
            done.outcomes.iter().filter(|outcome| outcome.status == Status::Failed).collect_vec();
        for outcome in failures.iter().take(SHOWN) {
            tracing::warn!(
                "{} failed: {}",
                if outcome.key.is_empty() { "a shard" } else { &outcome.key },
                outcome.error.as_deref().unwrap_or_default()
            );
        }
        if failures.len() > SHOWN {
            tracing::warn!("{} more failed", failures.len() - SHOWN);
        }
        let mut tally = self.progress.update();
        tally.recordings += done.outcomes.len() as u64;
        tally.bytes += done.work.bytes;
        tally.seconds += done.outcomes.iter().filter_map(|outcome| outcome.seconds).sum::<f64>();
        tally.seconds_heard -= done.seconds_heard;
        Ok(())
    }
}

/// The log of a folder that is empty or a job's.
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
    Ok(log)
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    SpawnedTask::spawn_blocking(work).join_unwind().await.map_err(Error::internal)?
}
