//! The command line: flags, progress and printing.

mod console;
#[doc(hidden)]
pub mod embed;
mod export;
mod flags;
mod help;
mod inbox;
mod job;
mod print;
mod report;
#[cfg(feature = "cluster")]
mod servers;
mod setup;
mod shell;
mod signals;
mod sql;

use std::borrow::Cow;
use std::ffi::OsString;

use clap::Parser;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use self::console::Console;
use self::flags::{Command, Machine};
use self::signals::Signals;
use crate::error::{Error, Result};
use crate::secrets::redact;
use crate::session::Session;

const ERROR: u8 = 1;
const SOME_FAILED: u8 = 3;

/// Runs the `earrow` command with `arguments`, the program's name first, and gives its exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let command = match Command::try_parse_from(arguments) {
        Ok(command) => command,
        Err(usage) => {
            match redact(&usage.to_string()) {
                Cow::Borrowed(_) => drop(usage.print()),
                Cow::Owned(public) => Console::on_stderr().say(public.trim_end()),
            }
            return usage.exit_code() as u8;
        }
    };
    let host = Host {
        console: Console::on_stderr().install(),
        stop: CancellationToken::new(),
        session: None,
    };
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    if let Some(threads) = command.threads() {
        runtime.worker_threads(threads.get());
    }
    let runtime = runtime.enable_all().build().map_err(Error::from);
    match runtime.and_then(|runtime| runtime.block_on(host.run(command))) {
        Ok(outcome) if outcome.some_failed => SOME_FAILED,
        Ok(_) => 0,
        Err(error) => {
            host.console.say(format_args!("error: {error}"));
            ERROR
        }
    }
}

/// What a command runs in: a process of its own, or another program.
struct Host {
    console: Console,
    /// Asks the command to end early.
    stop: CancellationToken,
    /// The other program's, whose tables and loaded models the command uses.
    session: Option<Session>,
}

/// What a command has done, for a program to read.
#[derive(Default)]
struct Outcome {
    some_failed: bool,
    summary: Value,
}

impl Host {
    async fn run(&self, command: Command) -> Result<Outcome> {
        match command {
            Command::Transcribe(flags) => job::transcribe(*flags, self).await,
            Command::Run(flags) => job::run(*flags, self).await,
            Command::Export(flags) => export::run(flags, self).await,
            Command::Report(flags) => report::run(flags, self).await,
            Command::Sql(flags) => sql::run(flags, self).await.map(|()| Outcome::default()),
            Command::Setup(flags) => setup::run(&flags).map(|()| Outcome::default()),
            #[cfg(feature = "cluster")]
            Command::Scheduler(flags) => servers::schedule(flags, self).await,
            #[cfg(feature = "cluster")]
            Command::Executor(flags) => servers::execute(flags, self).await,
        }
    }

    /// Another program has its own way with signals.
    fn listen_for_signals(
        &self,
        has_work: impl Fn() -> bool + Send + 'static,
    ) -> Result<Option<Signals>> {
        let listen = || Signals::listen(self.stop.clone(), self.console.clone(), has_work);
        self.session.is_none().then(listen).transpose()
    }

    async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.stop.run_until_cancelled(work).await.unwrap_or_else(|| Err(Error::interrupted()))
    }

    /// A session for one command, on the host's threads and models unless `machine` asks for others.
    fn session(&self, machine: &Machine) -> Result<Session> {
        let engine = match &self.session {
            Some(session) if !machine.asks_for_resources() => session.engine().clone(),
            _ => Session::start_engine(machine.resources()?)?,
        };
        Session::on(engine, machine.settings()?)
    }
}
