//! `earrow scheduler` and `earrow executor`.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroUsize;

use clap::Args;

use super::flags::Machine;
use super::signals::Signals;
use super::{Host, Outcome};
use crate::cluster::{self, Client};
use crate::error::Result;

const BIND_HELP: &str =
    "The address to listen on, such as 0.0.0.0. Beyond loopback, EARROW_CLUSTER_SECRET must be set";

#[derive(Args)]
pub struct Scheduler {
    #[arg(long, value_name = "IP", default_value = "127.0.0.1", help = BIND_HELP)]
    bind: IpAddr,
    #[arg(long, default_value_t = cluster::USUAL_PORT)]
    port: u16,
    /// After so long without a word from an executor, its work is done elsewhere
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = clap::value_parser!(u64).range(7..))]
    executor_timeout: u64,
}

#[derive(Args)]
pub struct Executor {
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
    pub machine: Machine,
}

pub async fn schedule(flags: Scheduler, host: &Host) -> Result<Outcome> {
    let session =
        host.session(&Machine { threads: Some(NonZeroUsize::MIN), ..Machine::default() })?;
    let address = SocketAddr::new(flags.bind, flags.port);
    let scheduler = cluster::Scheduler { address, executor_timeout: flags.executor_timeout };
    scheduler.serve(session.context().state()).await.map(|()| Outcome::default())
}

pub async fn execute(flags: Executor, host: &Host) -> Result<Outcome> {
    let (session, signals) = (host.session(&flags.machine)?, host.listen_for_signals(|| true)?);
    let executor = cluster::Executor {
        scheduler: Client::new(&flags.scheduler, host.stop.clone())?,
        address: SocketAddr::new(flags.bind, flags.port),
        advertised: flags.advertise,
        tasks: flags.tasks.get(),
    };
    executor.serve(session.context().state(), session.engine(), host.stop.clone()).await?;
    signals.iter().for_each(Signals::obey);
    Ok(Outcome::default())
}
