//! Running a recipe: as a job into a folder, or as a query that stores nothing.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::prelude::{DataFrame, SQLOptions};
use indicatif::HumanCount;

use super::machine::Machine;
use super::monitor::{Monitor, Progress};
use super::values::{invalid_value, needs, refuse_with};
use crate::error::{About, Error, Result};
use crate::jobs::{self, FolderTotals, JobSpec, ProgressSnapshot, ProgressTracker, Recipe};
use crate::session::Session;
use crate::sources::layouts::Share;

/// A recipe to run over recordings, into a folder: what `earrow run` does.
///
/// A job can be killed at any moment. Running it again does only what the folder does not hold yet.
///
/// ```no_run
/// # async fn example() -> earrow::Result<()> {
/// let mut job = earrow::Job::new("vad", ["corpus/*.tar"], "out");
/// job.parameters.push(("min_silence".into(), "0.5".into()));
/// let summary = job.run(None, &earrow::Monitor::default()).await?;
/// assert_eq!(summary.failed, 0);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Job {
    /// A built-in recipe's name, or the path of a `.sql` file.
    pub recipe: String,
    /// Names and values of the recipe's parameters. A value takes its default's type, and is never read as SQL.
    pub parameters: Vec<(String, String)>,
    /// Files, folders, globs, brace patterns, URLs, or an earlier job's folder.
    pub inputs: Vec<String>,
    /// The job's folder, on a disk or in an object store.
    pub output: String,
    /// The layout to read the inputs in. By default it is detected.
    pub layout: Option<String>,
    /// The columns that name the folders of the data. The default is the recipe's.
    pub partition_by: Option<Vec<String>>,
    /// Does only this many of the first recordings. A later run without a limit carries on.
    pub limit: Option<u64>,
    /// Finished recordings are committed at least this often. The default is five minutes.
    pub commit_every: Duration,
    /// The share of the input that this process does, counted from 0. It needs `world_size`.
    pub rank: Option<u64>,
    /// The number of shares that the input is divided into.
    pub world_size: Option<NonZeroU64>,
    /// The address of a scheduler whose executors do the work, as `df://HOST:PORT`.
    #[cfg(feature = "cluster")]
    pub cluster: Option<String>,
    /// Tries the recordings that failed in earlier runs again.
    pub retry_failed: bool,
    /// Starts afresh, deleting what an earlier job wrote to the folder.
    pub overwrite: bool,
    /// The hardware and arithmetic to use.
    pub machine: Machine,
}

/// What a job's folder holds after a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct JobSummary {
    /// The recordings that have rows.
    pub ok: u64,
    /// The recordings that were read and gave no rows.
    pub empty: u64,
    /// The recordings that failed, in this run or an earlier one. `read_status` has the reasons.
    pub failed: u64,
    /// The rows of all recordings.
    pub rows: u64,
    /// The recordings that this run did.
    pub new: u64,
    /// The result of the recipe's `then:` query, if it has one.
    pub closing: Option<RecordBatch>,
}

impl Job {
    /// A job with the default options.
    pub fn new(
        recipe: impl Into<String>,
        inputs: impl IntoIterator<Item = impl Into<String>>,
        output: impl Into<String>,
    ) -> Self {
        Self {
            recipe: recipe.into(),
            parameters: Vec::new(),
            inputs: inputs.into_iter().map(Into::into).collect(),
            output: output.into(),
            layout: None,
            partition_by: None,
            limit: None,
            commit_every: Duration::from_secs(300),
            rank: None,
            world_size: None,
            #[cfg(feature = "cluster")]
            cluster: None,
            retry_failed: false,
            overwrite: false,
            machine: Machine::default(),
        }
    }

    /// Refuses values that are out of range and options that conflict. The command calls these wrong usage.
    pub(crate) fn check(&self) -> Result<()> {
        let interval = self.commit_every.as_secs_f64();
        if !(0.001..=1e6).contains(&interval) {
            let expected = "expected a number of seconds, from 0.001 to 1000000";
            return Err(invalid_value("commit_every", interval, expected));
        }
        if self.inputs.is_empty() {
            return Err(Error::invalid("a job needs at least one input"));
        }
        let is_on_cluster = cfg_select! {
            feature = "cluster" => self.cluster.is_some(),
            _ => false,
        };
        self.machine.check(is_on_cluster)?;
        match (self.rank, self.world_size) {
            (None, None) => Ok(()),
            (Some(_), None) => Err(needs("rank", "world_size")),
            (None, Some(_)) => Err(needs("world_size", "rank")),
            _ => refuse_with("rank", &[("overwrite", self.overwrite), ("cluster", is_on_cluster)]),
        }
    }

    /// Does whatever of the job its folder does not hold yet. Failed recordings are no error: the
    /// summary counts them.
    ///
    /// With a `session`, the job uses its threads, caches and loaded models. This needs Tokio's
    /// multi-threaded runtime, and blocks its thread while it lists the input or fetches a model.
    pub async fn run(&self, session: Option<&Session>, monitor: &Monitor) -> Result<JobSummary> {
        self.check()?;
        let (spec, session) = (self.spec()?, self.machine.session(session)?);
        let (totals, this_run) = self.work(&spec, &session, monitor).await?;
        let is_stopped = monitor.stop_token().is_cancelled();
        self.log_summary(&totals, &this_run, is_stopped);
        revise(&spec, &session, monitor).await?;
        let closing = closing_query(&spec, &session).await;
        let closing = closing.about("the job is done, but its recipe's `then:` query failed")?;
        let FolderTotals { ok, empty, failed, rows, has_corrections } = totals;
        if has_corrections && this_run.done.recordings > 0 {
            self.warn_of_unmatched(&session)?;
        }
        if failed > 0 {
            let folder = self.output.replace('\'', "''");
            tracing::info!(
                "for the reasons: SELECT key, error FROM read_status('{folder}') WHERE status = 'failed'"
            );
        }
        Ok(JobSummary { ok, empty, failed, rows, new: this_run.done.recordings, closing })
    }

    /// Runs a job that is a step of something else, and so needs no summary.
    pub(super) async fn run_unannounced(&self, session: &Session, monitor: &Monitor) -> Result<()> {
        let (spec, session) = (self.spec()?, self.machine.session(Some(session))?);
        self.work(&spec, &session, monitor).await?;
        revise(&spec, &session, monitor).await
    }

    fn spec(&self) -> Result<JobSpec> {
        Ok(JobSpec {
            recipe: Recipe::load(&self.recipe)?,
            parameters: self.parameters.clone(),
            inputs: self.inputs.clone(),
            layout: self.layout.clone(),
            output: self.output.clone(),
            partition_by: self.partition_by.clone(),
            limit: self.limit,
            overwrite: self.overwrite,
            retry_failed: self.retry_failed,
            commit_every: self.commit_every,
        })
    }

    /// Does the recordings, and gives what the folder then holds and what this run did.
    async fn work(
        &self,
        spec: &JobSpec,
        session: &Session,
        monitor: &Monitor,
    ) -> Result<(FolderTotals, ProgressSnapshot)> {
        let tracker = Arc::<ProgressTracker>::default();
        let followed = Arc::clone(&tracker);
        monitor.follow(move || followed.snapshot().map(|now| progress(&now, now.time_left())));
        let totals = self.execute(spec, session, &tracker, monitor).await;
        monitor.end_progress();
        Ok((totals?, tracker.update().clone()))
    }

    async fn execute(
        &self,
        spec: &JobSpec,
        session: &Session,
        tracker: &Arc<ProgressTracker>,
        monitor: &Monitor,
    ) -> Result<FolderTotals> {
        let (settings, stop) = (session.settings(), monitor.stop_token());
        #[cfg(feature = "cluster")]
        if let Some(address) = &self.cluster {
            session.engine().user_functions.refuse_in(&spec.recipe.normal_form())?;
            let cluster = crate::cluster::Client::new(address, stop.clone())?;
            return crate::cluster::run(spec, &cluster, &settings, tracker).await;
        }
        let share = match self.rank.zip(self.world_size) {
            None => Share::ALL,
            Some((index, of)) if index < of.get() => Share { index, of: of.get() },
            Some((_, of)) => {
                return Err(Error::invalid(format!(
                    "--rank counts from 0, so it is less than {of}"
                )));
            }
        };
        spec.run(share, session.engine(), &settings, tracker, stop).await
    }

    fn warn_of_unmatched(&self, session: &Session) -> Result<()> {
        if let count @ 1.. =
            jobs::changes::history(&self.output, &session.engine().resolver)?.unmatched.len()
        {
            tracing::warn!(
                "{count} corrections no longer match any row's audio; `earrow history` lists them"
            );
        }
        Ok(())
    }

    fn log_summary(&self, totals: &FolderTotals, this_run: &ProgressSnapshot, is_stopped: bool) {
        let (new, seconds) =
            (HumanCount(this_run.done.recordings), this_run.elapsed().as_secs_f64());
        if is_stopped {
            tracing::info!(
                "stopped, with {new} more recordings committed; the same command carries on"
            );
        } else if new.0 == 0 {
            tracing::info!("nothing new to do");
        } else {
            tracing::info!("done: {}, in {seconds:.1} s", progress(this_run, None));
        }
        let [ok, empty, failed, rows] =
            [totals.ok, totals.empty, totals.failed, totals.rows].map(HumanCount);
        let output = &self.output;
        tracing::info!(
            "{output} has {rows} rows; recordings: {ok} ok, {empty} empty, {failed} failed"
        );
    }
}

fn progress(now: &ProgressSnapshot, left: Option<Duration>) -> Progress {
    let (recordings, audio_seconds) = (now.done.recordings, now.audio_seconds());
    Progress::Job { recordings, audio_seconds, elapsed: now.elapsed(), left }
}

/// Runs the recipe's second query, if it has one. Fails if the job has been stopped.
async fn revise(spec: &JobSpec, session: &Session, monitor: &Monitor) -> Result<()> {
    if monitor.stop_token().is_cancelled() {
        return Err(Error::interrupted());
    } else if !spec.recipe.revises() {
        return Ok(());
    }
    monitor.unless_stopped(jobs::revise(&spec.output, session.engine(), &session.settings())).await
}

/// Runs the recipe's `then:` query, if it has one, over the job's folder.
async fn closing_query(spec: &JobSpec, session: &Session) -> Result<Option<RecordBatch>> {
    let Some(query) = &spec.recipe.closing else { return Ok(None) };
    jobs::register_output(session.context(), &spec.output)?;
    let only_queries = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false);
    let rows = session.context().sql_with_options(query, only_queries).await?;
    let stream = rows.execute_stream().await?;
    let schema = stream.schema();
    let batches = datafusion::physical_plan::common::collect(stream).await?;
    Ok(Some(concat_batches(&schema, &batches)?))
}

impl Session {
    /// Plans a recipe as a query that stores nothing. The arguments are the fields of [`Job`] with their names.
    pub async fn recipe(
        &self,
        recipe: &str,
        parameters: &[(String, String)],
        inputs: &[String],
        layout: Option<&str>,
    ) -> Result<DataFrame> {
        let (recipe, corpus) = (Recipe::load(recipe)?, self.engine().corpus(inputs, layout)?);
        jobs::preview(recipe, parameters, &corpus, self.engine(), self.settings()).await
    }
}
