//! Handing a plan to a scheduler, and fetching its rows.

use std::sync::Arc;
use std::time::Duration;

use ballista_core::client::BallistaClient;
use ballista_core::extension::{BallistaConfigGrpcEndpoint, SessionConfigExt};
use ballista_core::serde::protobuf::execute_query_failure_result::Failure;
use ballista_core::serde::protobuf::execute_query_params::Query;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{
    CancelJobParams, ExecuteQueryParams, GetJobStatusParams, KeyValuePair, PartitionLocation,
    execute_query_result, job_status,
};
use datafusion::config::{ConfigEntry, ExtensionOptions};
use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::SessionConfig;
use datafusion_proto::physical_plan::AsExecutionPlan;
use datafusion_proto::protobuf::physical_plan_node::PhysicalPlanType;
use datafusion_proto::protobuf::{PhysicalExtensionNode, PhysicalPlanNode};
use futures::{StreamExt, TryStreamExt, stream};
use prost::Message;
use tokio_util::sync::CancellationToken;
use tonic::transport::{Channel, Endpoint};

use super::trust::{PATIENCE, SECRET, Trust};
use super::wire::{Codec, from_ballista};
use crate::error::{Error, ErrorKind, Result, root_cause};
use crate::jobs::unique_id;
use crate::query::Settings;

pub const USUAL_PORT: u16 = 50050;
/// A plan names every shard, and holds the rows of small tables.
pub const MAX_MESSAGE_BYTES: usize = 1 << 30;
const ASK_EVERY: Duration = Duration::from_millis(50);
/// A scheduler that has no executor keeps a plan waiting, and says nothing.
const QUIET: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Client {
    pub host: String,
    pub port: u16,
    pub(super) trust: Trust,
    /// Cancels what has been submitted.
    stop: CancellationToken,
}

impl Client {
    /// `address` is `HOST:PORT`, with or without `df://`.
    pub fn new(address: &str, stop: CancellationToken) -> Result<Self> {
        let url = url::Url::parse(&format!("df://{}", address.trim_start_matches("df://"))).ok();
        let url = url.filter(|url| url.has_host() && url.path().len() <= 1);
        let url =
            url.ok_or_else(|| Error::invalid(format!("expected df://HOST:PORT, not '{address}'")))?;
        Ok(Self {
            host: url.host_str().unwrap_or_default().into(),
            port: url.port().unwrap_or(USUAL_PORT),
            trust: Trust::from_env()?,
            stop,
        })
    }

    /// Connects to a scheduler of the same version.
    pub async fn connect(&self) -> Result<SchedulerGrpcClient<Channel>> {
        let endpoint =
            Endpoint::new(format!("http://{}:{}", self.host, self.port)).map_err(Error::invalid)?;
        let endpoint = self.trust.reach(endpoint.connect_timeout(PATIENCE).timeout(PATIENCE));
        let channel = endpoint.map_err(Error::invalid)?.connect().await;
        let mut scheduler = SchedulerGrpcClient::new(channel.map_err(|error| self.lost(&error))?)
            .max_encoding_message_size(MAX_MESSAGE_BYTES)
            .max_decoding_message_size(MAX_MESSAGE_BYTES);
        let greeting = PhysicalExtensionNode { node: Codec::greeting(), inputs: Vec::new() };
        let greeting =
            PhysicalPlanNode { physical_plan_type: Some(PhysicalPlanType::Extension(greeting)) };
        match self.submit(&mut scheduler, &greeting, Vec::new()).await {
            Err(error) if !error.to_string().contains(Codec::WELCOME) => Err(error),
            _ => Ok(scheduler),
        }
    }

    /// Runs `plan` to its end, and gives its rows. Dropping the future cancels the tasks that have not begun.
    pub async fn run(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &SessionConfig,
    ) -> Result<SendableRecordBatchStream> {
        let (schema, mut scheduler) = (plan.schema(), self.connect().await?);
        let plan = PhysicalPlanNode::try_from_physical_plan(plan, &Codec::default()).map_err(|_| {
            Error::invalid("this query cannot be sent to a cluster, as none can that is recursive or an INSERT")
        })?;
        let job = self.submit(&mut scheduler, &plan, settings(config)).await?;

        let watcher = Self { stop: self.stop.child_token(), ..self.clone() };
        let _cancel_on_drop = watcher.stop.clone().drop_guard();
        let places = tokio::spawn(async move { watcher.watch(scheduler, job).await });
        let mut places = std::pin::pin!(places);
        let places = match tokio::time::timeout(QUIET, &mut places).await {
            Ok(places) => places,
            Err(_) => {
                tracing::info!("waiting for the executors of {self}");
                places.await
            }
        };
        let places = places.map_err(Error::internal)??;
        let trust = self.trust.clone();
        let rows = stream::iter(places)
            .then(move |place| fetch(place, trust.clone()))
            .err_into::<DataFusionError>();
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, rows.try_flatten())))
    }

    /// Gives the job's id.
    async fn submit(
        &self,
        scheduler: &mut SchedulerGrpcClient<Channel>,
        plan: &PhysicalPlanNode,
        settings: Vec<KeyValuePair>,
    ) -> Result<String> {
        let query = Some(Query::PhysicalPlan(plan.encode_to_vec()));
        let (session_id, operation_id) = (unique_id(), unique_id());
        let mut request =
            tonic::Request::new(ExecuteQueryParams { query, settings, session_id, operation_id });
        ballista_core::version::insert_version_header(request.metadata_mut());
        let reply = scheduler.execute_query(request).await.map_err(|status| self.lost(&status))?;
        let why = match reply.into_inner().result {
            Some(execute_query_result::Result::Success(job)) => return Ok(job.job_id),
            Some(execute_query_result::Result::Failure(refusal)) => refusal.failure,
            None => None,
        };
        let why = match why {
            Some(Failure::PlanParsingFailure(why)) => why,
            other => format!("{other:?}"),
        };
        let why = why.rsplit("External error: ").next().unwrap_or_default();
        Err(Error::invalid(why).about(format_args!("the scheduler at {self}")))
    }

    /// Waits for the job, and gives the places of its rows.
    async fn watch(
        &self,
        mut scheduler: SchedulerGrpcClient<Channel>,
        job_id: String,
    ) -> Result<Vec<PartitionLocation>> {
        while self.stop.run_until_cancelled(tokio::time::sleep(ASK_EVERY)).await.is_some() {
            let reply =
                scheduler.get_job_status(GetJobStatusParams { job_id: job_id.clone() }).await;
            match reply
                .map_err(|status| self.lost(&status))?
                .into_inner()
                .status
                .and_then(|job| job.status)
            {
                Some(job_status::Status::Successful(job)) => return Ok(job.partition_location),
                Some(job_status::Status::Failed(job)) => return Err(from_ballista(&job.error)),
                Some(_) => {}
                None => return Err(self.lost(&std::io::Error::other("it has been restarted"))),
            }
        }
        let _ = scheduler.cancel_job(CancelJobParams { job_id }).await;
        Err(Error::interrupted())
    }

    fn lost(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        let cause = root_cause(error);
        // To a stranger, a server only hangs up.
        let is_down = cause
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.kind() == std::io::ErrorKind::ConnectionRefused);
        let advice = if is_down {
            String::new()
        } else {
            format!("if it runs, check that {SECRET} is the same on both sides; ")
        };
        Error::new(
            ErrorKind::Io,
            format!(
                "no answer from the scheduler at {self} ({cause}); {advice}what is committed stays, and the same command carries on"
            ),
        )
    }
}

impl std::fmt::Display for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "df://{}:{}", self.host, self.port)
    }
}

/// Those that differ from the defaults, so that an executor's own flags hold for the others.
fn settings(config: &SessionConfig) -> Vec<KeyValuePair> {
    let usual = Settings::default().entries();
    let config = config
        .clone()
        .upgrade_for_ballista()
        .set_usize("ballista.scheduler.max_partitions_per_task", 1);
    let entries = config.options().entries().into_iter().filter(|entry| !usual.contains(entry));
    entries.map(|ConfigEntry { key, value, .. }| KeyValuePair { key, value }).collect()
}

async fn fetch(place: PartitionLocation, trust: Trust) -> Result<SendableRecordBatchStream> {
    let layout = place.layout();
    let (executor, partition) = place
        .executor_meta
        .zip(place.partition_id)
        .ok_or_else(|| Error::internal("rows have no place"))?;
    let (host, port) = (&executor.host, executor.port as u16);
    let rows = async {
        let way = Some(Arc::new(BallistaConfigGrpcEndpoint::new(trust.for_ballista())));
        let mut client =
            BallistaClient::try_new(host, port, MAX_MESSAGE_BYTES, false, way, 3, 500, 0, 0)
                .await?;
        client.fetch_partition(&executor.id, &partition.into(), place.file_id, layout, true).await
    };
    rows.await.map_err(|error| {
        Error::new(ErrorKind::Io, error).about(format_args!("the executor at {host}:{port}"))
    })
}
