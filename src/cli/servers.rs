//! `earrow scheduler` and `earrow executor`.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroUsize;

use clap::Args;
use tokio_util::sync::CancellationToken;

use super::flags::MachineFlags;
use super::signals::Signals;
use super::status::{DONE, Exit};
use crate::api::Machine;
use crate::api::console::Console;
use crate::cluster::{self, Client};

const BIND_HELP: &str =
    "The address to listen on, such as 0.0.0.0. Beyond loopback, EARROW_CLUSTER_SECRET must be set";

#[derive(Args)]
pub struct SchedulerFlags {
    #[arg(long, value_name = "IP", default_value = "127.0.0.1", help = BIND_HELP)]
    bind: IpAddr,
    #[arg(long, default_value_t = cluster::USUAL_PORT)]
    port: u16,
    /// After so long without a word from an executor, its work is done elsewhere
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = clap::value_parser!(u64).range(7..))]
    executor_timeout: u64,
}

#[derive(Args)]
pub struct ExecutorFlags {
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1")]
    scheduler: String,
    #[arg(long, value_name = "IP", default_value = "127.0.0.1", help = BIND_HELP)]
    bind: IpAddr,
    /// On which the client and other executors fetch rows [default: any that is free]
    #[arg(long, default_value = "0", hide_default_value = true)]
    port: u16,
    /// The name by which they reach this machine [default: the address that it listens on or calls from]
    #[arg(long, value_name = "HOST")]
    advertise: Option<String>,
    /// Shards at once. Each uses all threads; 2 keeps a GPU busy while the next shard is fetched
    #[arg(long, value_name = "N", default_value = "1")]
    tasks: NonZeroUsize,
    #[command(flatten)]
    machine: MachineFlags,
}

pub async fn schedule(flags: SchedulerFlags) -> Exit {
    let session =
        Machine { threads: Some(NonZeroUsize::MIN), ..Machine::default() }.session(None)?;
    let address = SocketAddr::new(flags.bind, flags.port);
    let scheduler = cluster::Scheduler { address, executor_timeout: flags.executor_timeout };
    scheduler.serve(session.context().state()).await?;
    Ok(DONE)
}

pub async fn execute(flags: ExecutorFlags, console: &Console) -> Exit {
    let (session, stop) = (flags.machine.parse()?.session(None)?, CancellationToken::new());
    let signals = Signals::listen(stop.clone(), console.clone(), || true)?;
    let executor = cluster::Executor {
        scheduler: Client::new(&flags.scheduler, stop.clone())?,
        address: SocketAddr::new(flags.bind, flags.port),
        advertised: flags.advertise,
        tasks: flags.tasks.get(),
    };
    executor.serve(session.context().state(), session.engine(), stop).await?;
    signals.exit_if_received();
    Ok(DONE)
}
