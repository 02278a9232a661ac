//! Ballista's scheduler and executor, with earrow's functions and steps.
//!
//! Executors pull their tasks, so each needs one port, and joins a scheduler again after its restart.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use arrow_flight::flight_service_server::FlightServiceServer;
use axum::extract::ConnectInfo;
use ballista_core::config::TaskSchedulingPolicy::PullStaged;
use ballista_core::error::BallistaError;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_core::utils::create_grpc_server;
use ballista_executor::ArrowFlightServerProvider;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_executor::flight_service::BallistaFlightService;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::create_scheduler;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Status};

use super::auth::{ClusterAuth, SECRET};
use super::client::{Client, Failure, MAX_MESSAGE_BYTES};
use super::codec::Codec;
use super::worker::Worker;
use crate::error::{About, Error, Result};
use crate::query::Engine;

/// How long a query's rows are kept for the client to fetch.
const RESULTS_KEPT_SECONDS: u64 = 3600;
/// How long the scheduler waits with no executor before its jobs fail.
const NO_EXECUTOR_SECONDS: u64 = 3600;

pub struct Scheduler {
    pub address: SocketAddr,
    /// After so long without a word from an executor, its tasks go to others.
    pub executor_timeout: u64,
}

impl Scheduler {
    /// Runs the scheduler. `state` has the functions that plans may name.
    pub async fn serve(self, state: SessionState) -> Result<()> {
        let auth = ClusterAuth::from_env()?;
        let listener = listen(self.address, &auth).await?;
        let address = listener.local_addr()?;
        let config = state.config().clone().upgrade_for_ballista();
        let session = move |config| {
            Ok(SessionStateBuilder::new_from_existing(state.clone()).with_config(config).build())
        };
        let config = Arc::new(SchedulerConfig {
            bind_host: address.ip().to_string(),
            bind_port: address.port(),
            scheduling_policy: PullStaged,
            executor_timeout_seconds: self.executor_timeout,
            expire_dead_executor_interval_seconds: 1,
            no_executors_grace_period_seconds: NO_EXECUTOR_SECONDS,
            finished_job_data_clean_up_interval_seconds: RESULTS_KEPT_SECONDS,
            grpc_server_max_decoding_message_size: MAX_MESSAGE_BYTES as u32,
            grpc_server_max_encoding_message_size: MAX_MESSAGE_BYTES as u32,
            override_config_producer: Some(Arc::new(move || config.clone())),
            override_session_builder: Some(Arc::new(session)),
            override_physical_codec: Some(Arc::new(Codec::default())),
            ..SchedulerConfig::default()
        });
        let cluster = BallistaCluster::new_from_config(&config).await?;
        let scheduler =
            create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, config).await?;
        tracing::info!("scheduler listening on df://{address}");
        let service = SchedulerGrpcServer::new(scheduler)
            .max_encoding_message_size(MAX_MESSAGE_BYTES)
            .max_decoding_message_size(MAX_MESSAGE_BYTES);
        let mut server = auth.secure_server(Server::builder()).map_err(BallistaError::from)?;
        let served = server
            .add_service(InterceptedService::new(service, with_caller))
            .serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true)));
        Ok(served.await.map_err(BallistaError::from)?)
    }
}

pub struct Executor {
    pub scheduler: Client,
    /// Where it serves rows to the client and to other executors. Port 0 is any that is free.
    pub address: SocketAddr,
    /// The host name by which the client and other executors reach it.
    pub advertised: Option<String>,
    /// The tasks to run at once. Each uses all threads, so a second only fills the gaps of the first.
    pub tasks: usize,
}

impl Executor {
    /// Works until `stop` is cancelled, and then commits what is finished.
    pub async fn serve(
        self,
        state: SessionState,
        engine: &Arc<Engine>,
        stop: CancellationToken,
    ) -> Result<()> {
        let auth = &self.scheduler.auth;
        let address = listen(self.address, auth).await?.local_addr()?;
        if stop.run_until_cancelled(self.wait_for_scheduler()).await.transpose()?.is_none() {
            return Ok(());
        }
        let (worker, runtime) =
            (Arc::new(Worker::new(Arc::clone(engine), stop)), Arc::clone(&engine.runtime));
        let config = state
            .config()
            .clone()
            .upgrade_for_ballista()
            .with_extension(Arc::new(Arc::clone(&worker).handler()));
        let config = config.with_ballista_override_create_grpc_client_endpoint(auth.for_ballista());
        let shuffles = tempfile::tempdir().about(std::env::temp_dir().display())?;
        let host = |ip: IpAddr| if ip.is_ipv6() { format!("[{ip}]") } else { ip.to_string() };
        let config = ExecutorProcessConfig {
            bind_host: host(address.ip()),
            port: address.port(),
            // Without a host name, the scheduler takes the address that it is called from.
            external_host: self
                .advertised
                .or((!address.ip().is_unspecified()).then(|| host(address.ip()))),
            scheduler_host: self.scheduler.host.clone(),
            scheduler_port: self.scheduler.port,
            task_scheduling_policy: PullStaged,
            vcores: self.tasks,
            work_dir: Some(shuffles.path().display().to_string()),
            grpc_max_decoding_message_size: MAX_MESSAGE_BYTES as u32,
            grpc_max_encoding_message_size: MAX_MESSAGE_BYTES as u32,
            // This leaves memory to the engine's pool.
            memory_pool_size: Some(0),
            override_runtime_producer: Some(Arc::new(move |_| Ok(Arc::clone(&runtime)))),
            override_config_producer: Some(Arc::new(move || config.clone())),
            override_function_registry: Some(Arc::new((&state).into())),
            override_physical_codec: Some(Arc::new(Codec::default())),
            override_create_grpc_client_endpoint: Some(auth.for_ballista()),
            override_arrow_flight_service: Some(serve_rows(auth.clone())),
            ..ExecutorProcessConfig::default()
        };
        tracing::info!("executor listening on {address}, for {}", self.scheduler);
        tokio::select! {
            served = start_executor_process(Arc::new(config)) => Ok(served?),
            // Ballista has seen the signal too, and gets a moment to tell the scheduler.
            () = async { worker.stopped().await; tokio::time::sleep(Duration::from_millis(300)).await } => Ok(()),
        }
    }

    async fn wait_for_scheduler(&self) -> Result<()> {
        loop {
            match self.scheduler.connect().await {
                Err(Failure::NoAnswer { is_down, .. }) => {
                    tracing::warn!("waiting for the scheduler at {}", self.scheduler);
                    if !is_down {
                        tracing::warn!(
                            "it hangs up; check that {SECRET} is the same on both sides"
                        );
                    }
                    tokio::time::sleep(Duration::from_millis(500)).await;
                }
                connected => {
                    return connected.map(drop).map_err(|failure| self.scheduler.explain(failure));
                }
            }
        }
    }
}

/// Ballista's own service for a query's rows, which only peers that have the cluster's secret may call.
fn serve_rows(auth: ClusterAuth) -> Arc<ArrowFlightServerProvider> {
    Arc::new(move |folder, address, mut shutdown, config| {
        let server = auth.secure_server(create_grpc_server(&config));
        let service = FlightServiceServer::new(BallistaFlightService::new(folder))
            .max_encoding_message_size(MAX_MESSAGE_BYTES)
            .max_decoding_message_size(MAX_MESSAGE_BYTES);
        tokio::spawn(async move {
            Ok(server?.add_service(service).serve_with_shutdown(address, shutdown.recv()).await?)
        })
    })
}

/// The scheduler looks for an executor's address where axum would have put it.
fn with_caller(mut request: Request<()>) -> Result<Request<()>, Status> {
    let caller =
        request.remote_addr().ok_or_else(|| Status::internal("the caller has no address"))?;
    request.extensions_mut().insert(ConnectInfo(caller));
    Ok(request)
}

async fn listen(address: SocketAddr, auth: &ClusterAuth) -> Result<TcpListener> {
    if !address.ip().is_loopback() && !auth.has_secret() {
        return Err(Error::invalid(format!(
            "whoever reaches {address} could read and write all that the executors can; set {SECRET} to one long random text for the scheduler, the executors and the clients"
        )));
    }
    TcpListener::bind(address).await.about(format_args!("cannot listen on {address}"))
}
