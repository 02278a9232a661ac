//! A job on a cluster, from the client's side.

use std::sync::Arc;
use std::time::Duration;

use datafusion::physical_plan::common::collect;
use datafusion::prelude::SessionConfig;
use itertools::Itertools;

use super::assignment::{Assignment, from_rows};
use super::client::Client;
use super::step::{Step, StepExec, Work};
use super::worker::Backlog;
use crate::error::{About, Error, ErrorKind, Result};
use crate::jobs::{FolderTotals, JobSpec, LogFollower, ProgressTracker, blocking, unique_id};
use crate::query::Settings;
use crate::sources::layouts::Share;
use crate::storage::Location;
use crate::storage::pattern::absolute_input;

const FOLLOW_EVERY: Duration = Duration::from_secs(1);

/// Runs `job` on the cluster. An executor starts it, so that `auto` means its device, and the client
/// needs no model.
pub async fn run(
    job: &JobSpec,
    cluster: &Client,
    settings: &Settings,
    progress: &Arc<ProgressTracker>,
) -> Result<FolderTotals> {
    // Executors have working directories of their own.
    let job = JobSpec {
        inputs: job.inputs.iter().map(|input| absolute_input(input)).try_collect()?,
        output: Location::parse(&job.output)?.to_string(),
        ..job.clone()
    };
    let config = SessionConfig::new().with_option_extension(settings.clone());
    let run = async |step, assignments: &[Assignment]| {
        let assignments = Assignment::plan(assignments)?;
        cluster
            .run(StepExec::plan(step, Arc::clone(&assignments), assignments.schema()), &config)
            .await
    };
    let rows =
        collect(run(Step::Start(job.clone()), &[Assignment::new([], Share::ALL)]).await?).await?;
    let backlog: Backlog =
        from_rows(&rows)?.pop().ok_or_else(|| Error::internal("a job has no backlog"))?;
    let mut follower = LogFollower::new(&job.output, backlog.bytes, progress)
        .about("the client and the executors must share the output")?;

    let mut completed = Some(backlog.job_id.clone());
    if !backlog.assignments.is_empty() {
        let job = JobSpec { overwrite: false, ..job };
        let step = Step::Work(Work { id: unique_id(), job_id: backlog.job_id, job });
        let mut work = std::pin::pin!(run(step, &backlog.assignments));
        loop {
            match tokio::time::timeout(FOLLOW_EVERY, &mut work).await {
                Ok(Err(error)) if error.kind() != ErrorKind::Interrupted => return Err(error),
                Ok(ended) => {
                    completed.take_if(|_| ended.is_err());
                    break;
                }
                // Progress can do without an answer from the store.
                Err(_) => follower = blocking(move || Ok((follower.refresh(), follower).1)).await?,
            }
        }
    }
    blocking(move || follower.finish(completed)).await
}
