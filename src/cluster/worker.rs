//! An executor's side of each step.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::catalog::TableProvider;
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder, TaskContext};
use datafusion::physical_plan::common::collect;
use datafusion::physical_plan::memory::MemoryStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::StreamExt;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;

use super::assignment::{Assignment, from_rows, to_row};
use super::queries::open_table;
use super::step::{Scan, Step, StepExec, StepHandler, Work};
use crate::error::{Error, ErrorKind, Result};
use crate::jobs::{JobSpec, Log, RunningJob, blocking};
use crate::query::{self, Engine, Recordings, Settings};
use crate::sources::layouts::Share;
use crate::storage::Cache;
use crate::storage::Location;

/// The listings and logs of this many of the latest commands are kept.
const KEPT: u64 = 4;

/// What a job that has been started still needs.
#[derive(Serialize, Deserialize)]
pub struct Backlog {
    pub job_id: String,
    pub assignments: Vec<Assignment>,
    pub bytes: Option<u64>,
}

/// Executes steps. An executor has one for its whole life, so that each model is loaded once.
pub struct Worker {
    engine: Arc<Engine>,
    runs: Cache<String, Arc<RunningJob>>,
    tables: Cache<String, Arc<dyn TableProvider>>,
    stop: CancellationToken,
    /// Each task that may have something to commit holds a read lock on this.
    busy: RwLock<()>,
}

impl Worker {
    pub fn new(engine: Arc<Engine>, stop: CancellationToken) -> Self {
        engine.resolver.serve_others();
        let (runs, tables) = (Cache::new(KEPT, |_| 1), Cache::new(KEPT, |_| 1));
        Self { engine, runs, tables, stop, busy: RwLock::new(()) }
    }

    /// Waits until it is told to stop, and has committed what is finished.
    pub async fn stopped(&self) {
        self.stop.cancelled().await;
        drop(self.busy.write().await);
    }

    pub fn handler(self: Arc<Self>) -> StepHandler {
        StepHandler(Box::new(move |exec, partition, context| {
            Box::pin(Arc::clone(&self).execute(exec, partition, context))
        }))
    }

    async fn execute(
        self: Arc<Self>,
        exec: StepExec,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (schema, settings) = (exec.schema(), Settings::of(context.session_config().options()));
        let assignments = async || {
            from_rows::<Assignment>(
                &collect(exec.input.execute(partition, Arc::clone(&context))?).await?,
            )
        };
        let rows: Vec<RecordBatch> = match exec.step.clone() {
            Step::Start(job) => vec![to_row(&self.start(job, settings).await?)?],
            Step::Work(work) => {
                let running = Arc::clone(&self).join(work, settings).await?;
                for assignment in assignments().await? {
                    self.work(&running, &assignment).await?;
                }
                Vec::new()
            }
            Step::Scan(scan) => {
                let mut streams = Vec::new();
                for assignment in assignments().await? {
                    let plan =
                        Arc::clone(&self).scan(scan.clone(), &assignment, &exec, &context).await?;
                    streams.push(execute_stream(plan, Arc::clone(&context))?);
                }
                let rows = futures::stream::iter(streams).flatten();
                return Ok(Box::pin(RecordBatchStreamAdapter::new(schema, rows)));
            }
            Step::Call { function, constants, audio } => {
                let call =
                    query::Lifted { function, constants: constants.values()?, audio, schema };
                let input = Arc::clone(&exec.input);
                let plan = blocking(move || call.operator(input, &self.engine, &settings)).await?;
                return Ok(plan.execute(partition, context)?);
            }
        };
        Ok(Box::pin(MemoryStream::try_new(rows, schema, None)?))
    }

    /// Starting lists a corpus and loads models, so it must not hold up the threads that Ballista runs on.
    fn open(&self, job: &JobSpec, settings: &Settings) -> Result<Arc<RunningJob>> {
        Handle::current().block_on(job.start(&self.engine, settings, &Arc::default()))
    }

    async fn start(self: Arc<Self>, job: JobSpec, settings: Settings) -> Result<Backlog> {
        let has_limit = job.limit.is_some();
        let running = blocking(move || self.open(&job, &settings)).await?;
        let shards = running.shards_to_do();
        let assignments = match running.is_one_part() {
            true => vec![Assignment::new(&shards, Share::ALL)],
            // A limit counts from the first shard, so each task must know them all.
            false if has_limit => Assignment::by_hash(&shards),
            false => Assignment::divide(&shards),
        };
        let bytes = shards.iter().map(|shard| shard.bytes().filter(|_| !has_limit)).sum();
        Ok(Backlog { job_id: running.job_id(), assignments, bytes })
    }

    async fn join(self: Arc<Self>, work: Work, settings: Settings) -> Result<Arc<RunningJob>> {
        let Work { id, job_id, job } = work;
        let open = move || {
            self.runs.get_or_compute(&id, || {
                let log = Log::open(Location::parse(&job.output)?)?;
                if log.job.is_none_or(|found| found.id != job_id) {
                    let why = "an executor does not find the job there; all must share the folder";
                    return Err(Error::invalid(why).about(&job.output));
                }
                tracing::info!("working on {}", job.output);
                self.open(&job, &settings)
            })
        };
        blocking(open).await
    }

    async fn work(&self, running: &Arc<RunningJob>, assignment: &Assignment) -> Result<()> {
        let (busy, before) = (self.busy.read().await, running.recordings_done());
        let worked = running
            .work(assignment.shards(running.corpus.shards())?, assignment.share, &self.stop)
            .await;
        drop(busy);
        if let count @ 1.. = running.recordings_done() - before {
            tracing::info!("committed {count} recordings");
        }
        match worked {
            // As a failure, it would count against the task. The scheduler gives it to another once
            // this process has gone.
            Err(error) if error.kind() == ErrorKind::Interrupted => std::future::pending().await,
            worked => worked.inspect_err(|error| tracing::warn!("{error}")),
        }
    }

    async fn scan(
        self: Arc<Self>,
        scan: Scan,
        assignment: &Assignment,
        exec: &StepExec,
        context: &TaskContext,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let limit = scan.limit;
        let open = move || {
            self.tables.get_or_compute(&scan.id, || {
                open_table(&scan.function, &scan.arguments.values()?, &self.engine)
            })
        };
        let mut table = blocking(open).await?;
        if let Some(recordings) = table.downcast_ref::<Recordings>() {
            table = recordings.part(assignment.shards(recordings.shards())?, assignment.share);
        }
        let schema = table.schema();
        let columns = exec
            .schema()
            .fields()
            .iter()
            .map(|field| schema.index_of(field.name()))
            .try_collect()?;
        let config = context.session_config().clone().with_target_partitions(1);
        let state = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(context.runtime_env())
            .build();
        Ok(table.scan(&state, Some(&columns), &[], limit).await?)
    }
}
