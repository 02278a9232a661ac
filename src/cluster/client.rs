//! Handing a plan to a scheduler, and fetching its rows.

use std::sync::Arc;
use std::time::Duration;

use ballista_core::client::BallistaClient;
use ballista_core::extension::{BallistaConfigGrpcEndpoint, SessionConfigExt};
use ballista_core::serde::protobuf::execute_query_failure_result::Failure::PlanParsingFailure;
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

use super::auth::{ClusterAuth, SECRET, TIMEOUT};
use super::codec::Codec;
use super::errors::{Rejection, VERSIONS_AGREE, from_ballista};
use crate::error::{Error, ErrorKind, Result, root_cause};
use crate::jobs::unique_id;
use crate::query::Settings;

pub const USUAL_PORT: u16 = 50050;
/// A plan names every shard, and holds the rows of small tables.
pub const MAX_MESSAGE_BYTES: usize = 1 << 30;
const ASK_EVERY: Duration = Duration::from_millis(50);
/// The wait before the user is told. A scheduler that has no executor keeps a plan waiting, and says nothing.
const QUIET: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Client {
    pub host: String,
    pub port: u16,
    pub(super) auth: ClusterAuth,
    endpoint: Endpoint,
    /// Cancels what has been submitted.
    stop: CancellationToken,
}

/// Why a request to the scheduler failed.
pub enum Failure {
    /// A scheduler that is not down has hung up, as it does on a client with another secret.
    NoAnswer {
        cause: String,
        is_down: bool,
    },
    Rejected(Rejection),
}

impl Failure {
    fn no_answer(error: &(dyn std::error::Error + 'static)) -> Self {
        let cause = root_cause(error);
        let is_down = cause
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.kind() == std::io::ErrorKind::ConnectionRefused);
        Self::NoAnswer { cause: cause.to_string(), is_down }
    }
}

impl Client {
    /// `address` is `HOST:PORT`, with or without `df://`.
    pub fn new(address: &str, stop: CancellationToken) -> Result<Self> {
        let url = url::Url::parse(&format!("df://{}", address.trim_start_matches("df://"))).ok();
        let url = url.filter(|url| url.has_host() && url.path().len() <= 1);
        let url =
            url.ok_or_else(|| Error::invalid(format!("expected df://HOST:PORT, not '{address}'")))?;
        let (host, port) =
            (url.host_str().unwrap_or_default().into(), url.port().unwrap_or(USUAL_PORT));
        let auth = ClusterAuth::from_env()?;
        let endpoint = Endpoint::new(format!("http://{host}:{port}"))
            .and_then(|plain| auth.secure_endpoint(plain.connect_timeout(TIMEOUT).timeout(TIMEOUT)))
            .map_err(Error::invalid)?;
        Ok(Self { host, port, auth, endpoint, stop })
    }

    /// Connects to a scheduler of the same version.
    pub async fn connect(&self) -> Result<SchedulerGrpcClient<Channel>, Failure> {
        let channel = self.endpoint.connect().await;
        let mut scheduler =
            SchedulerGrpcClient::new(channel.map_err(|error| Failure::no_answer(&error))?)
                .max_encoding_message_size(MAX_MESSAGE_BYTES)
                .max_decoding_message_size(MAX_MESSAGE_BYTES);
        let greeting = PhysicalExtensionNode { node: Codec::greeting(), inputs: Vec::new() };
        let greeting =
            PhysicalPlanNode { physical_plan_type: Some(PhysicalPlanType::Extension(greeting)) };
        match submit(&mut scheduler, &greeting, Vec::new()).await {
            Ok(_) | Err(Failure::Rejected(Rejection::VersionsAgree)) => Ok(scheduler),
            Err(failure) => Err(failure),
        }
    }

    /// Runs `plan` to its end, and gives its rows. Dropping the future cancels the tasks that have not begun.
    pub async fn run(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &SessionConfig,
    ) -> Result<SendableRecordBatchStream> {
        let explain = |failure| self.explain(failure);
        let (schema, mut scheduler) = (plan.schema(), self.connect().await.map_err(explain)?);
        let plan = PhysicalPlanNode::try_from_physical_plan(plan, &Codec::default()).map_err(|_| {
            Error::invalid("this query cannot be sent to a cluster, as none can that is recursive or an INSERT")
        })?;
        let job = submit(&mut scheduler, &plan, settings(config)).await.map_err(explain)?;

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
        let auth = self.auth.clone();
        let rows = stream::iter(places)
            .then(move |place| fetch(place, auth.clone()))
            .err_into::<DataFusionError>();
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, rows.try_flatten())))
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
            let reply = reply.map_err(|status| self.explain(Failure::no_answer(&status)))?;
            match reply.into_inner().status.and_then(|job| job.status) {
                Some(job_status::Status::Successful(job)) => return Ok(job.partition_location),
                Some(job_status::Status::Failed(job)) => return Err(from_ballista(&job.error)),
                Some(_) => {}
                None => {
                    let cause = "it has been restarted".into();
                    return Err(self.explain(Failure::NoAnswer { cause, is_down: false }));
                }
            }
        }
        let _ = scheduler.cancel_job(CancelJobParams { job_id }).await;
        Err(Error::interrupted())
    }

    /// The error that a user is shown for `failure`.
    pub fn explain(&self, failure: Failure) -> Error {
        let rejected =
            |why: &str| Error::invalid(why).about(format_args!("the scheduler at {self}"));
        let (cause, is_down) = match failure {
            Failure::NoAnswer { cause, is_down } => (cause, is_down),
            Failure::Rejected(Rejection::VersionsAgree) => return rejected(VERSIONS_AGREE),
            Failure::Rejected(Rejection::Other(why)) => return rejected(&why),
        };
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

/// Sends `plan` to the scheduler, and gives the id of its job.
async fn submit(
    scheduler: &mut SchedulerGrpcClient<Channel>,
    plan: &PhysicalPlanNode,
    settings: Vec<KeyValuePair>,
) -> Result<String, Failure> {
    let query = Some(Query::PhysicalPlan(plan.encode_to_vec()));
    let (session_id, operation_id) = (unique_id(), unique_id());
    let mut request =
        tonic::Request::new(ExecuteQueryParams { query, settings, session_id, operation_id });
    ballista_core::version::insert_version_header(request.metadata_mut());
    let reply =
        scheduler.execute_query(request).await.map_err(|status| Failure::no_answer(&status))?;
    let why = match reply.into_inner().result {
        Some(execute_query_result::Result::Success(job)) => return Ok(job.job_id),
        Some(execute_query_result::Result::Failure(refusal)) => refusal.failure,
        None => None,
    };
    let why = match why {
        Some(PlanParsingFailure(why)) => why,
        other => format!("{other:?}"),
    };
    Err(Failure::Rejected(Rejection::parse(&why)))
}

/// The settings that differ from the defaults, so that an executor's own flags hold for the others.
fn settings(config: &SessionConfig) -> Vec<KeyValuePair> {
    let usual = Settings::default().entries();
    let config = config
        .clone()
        .upgrade_for_ballista()
        .set_usize("ballista.scheduler.max_partitions_per_task", 1);
    let entries = config.options().entries().into_iter().filter(|entry| !usual.contains(entry));
    entries.map(|ConfigEntry { key, value, .. }| KeyValuePair { key, value }).collect()
}

async fn fetch(place: PartitionLocation, auth: ClusterAuth) -> Result<SendableRecordBatchStream> {
    let layout = place.layout();
    let (executor, partition) = place
        .executor_meta
        .zip(place.partition_id)
        .ok_or_else(|| Error::internal("rows have no place"))?;
    let (host, port) = (&executor.host, executor.port as u16);
    let rows = async {
        let way = Some(Arc::new(BallistaConfigGrpcEndpoint::new(auth.for_ballista())));
        let mut client =
            BallistaClient::try_new(host, port, MAX_MESSAGE_BYTES, false, way, 3, 500, 0, 0)
                .await?;
        client.fetch_partition(&executor.id, &partition.into(), place.file_id, layout, true).await
    };
    rows.await.map_err(|error| {
        Error::new(ErrorKind::Io, error).about(format_args!("the executor at {host}:{port}"))
    })
}
