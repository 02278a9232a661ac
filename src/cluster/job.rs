//! A job on a cluster, from the client's side.

use std::sync::Arc;
use std::time::Duration;

use datafusion::physical_plan::common::collect;
use datafusion::prelude::SessionConfig;
use itertools::Itertools;

use super::client::Client;
use super::step::{Order, Step, StepExec};
use super::ticket::{Ticket, from_rows};
use super::worker::Backlog;
use crate::error::{About, Error, ErrorKind, Result};
use crate::jobs::{Follower, Job, Progress, Recipe, Summary, blocking, unique_id};
use crate::query::Settings;
use crate::sources::absolute_input;
use crate::sources::layouts::Share;
use crate::storage::Location;

const FOLLOW_EVERY: Duration = Duration::from_secs(1);

/// An executor starts the job, so that `auto` means its device, and the client needs no model.
pub async fn run(job: &Job, cluster: &Client, progress: &Arc<Progress>) -> Result<Summary> {
    let (order, config) =
        (Order::new(job)?, SessionConfig::new().with_option_extension(job.settings.clone()));
    let run = async |step, tickets: &[Ticket]| {
        let tickets = Ticket::plan(tickets)?;
        cluster.run(StepExec::plan(step, Arc::clone(&tickets), tickets.schema()), &config).await
    };
    let rows =
        collect(run(Step::Start(order.clone()), &[Ticket::new([], Share::ALL)]).await?).await?;
    let backlog: Backlog =
        from_rows(&rows)?.pop().ok_or_else(|| Error::internal("a job has no backlog"))?;
    let mut follower = Follower::new(&order.output, backlog.bytes, progress)
        .about("the client and the executors must share the output")?;

    let mut completed = Some(backlog.job.clone());
    if !backlog.tickets.is_empty() {
        let step = Step::Work(Order { overwrite: false, ..order }, backlog.job);
        let mut work = std::pin::pin!(run(step, &backlog.tickets));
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

impl Order {
    /// Executors have working directories of their own.
    fn new(job: &Job) -> Result<Self> {
        let Job { limit, overwrite, retry_failed, commit_every, .. } = *job;
        Ok(Self {
            run: unique_id(),
            recipe: job.recipe.name.clone(),
            is_built_in: job.recipe.is_built_in,
            sql: job.recipe.sql.clone(),
            parameters: job.parameters.clone(),
            inputs: job.inputs.iter().map(|input| absolute_input(input)).try_collect()?,
            layout: job.layout.clone(),
            output: Location::parse(&job.output)?.to_string(),
            partition_by: job.partition_by.clone(),
            limit,
            overwrite,
            retry_failed,
            commit_every,
        })
    }

    pub fn into_job(self, settings: Settings) -> Result<Job> {
        let Self {
            parameters,
            inputs,
            layout,
            output,
            partition_by,
            limit,
            overwrite,
            retry_failed,
            commit_every,
            ..
        } = self;
        let recipe = Recipe::parse(&self.recipe, &self.sql, self.is_built_in)?;
        Ok(Job {
            recipe,
            parameters,
            inputs,
            layout,
            output,
            partition_by,
            settings,
            limit,
            overwrite,
            retry_failed,
            commit_every,
        })
    }
}
