//! The list of commands, and running one.

use std::borrow::Cow;
use std::ffi::OsString;
use std::num::NonZeroUsize;

use clap::{CommandFactory, Parser};

use super::flags::Setup;
#[cfg(feature = "cluster")]
use super::servers;
use super::status::{DONE, Exit, Failure};
use super::{changes, export, generated, inspect, job, report, setup, sql, stderr};
use crate::api::console::Console;
use crate::error::Error;
use crate::secrets::redact;

/// Planning a query takes stack for each level of its expressions, and the main thread's is up to `ulimit`.
const STACK_BYTES: usize = 32 << 20;

/// SQL over speech corpora: find, cut and transcribe speech, into partitioned Parquet.
#[derive(Parser)]
#[command(name = "earrow", version, max_term_width = 100)]
#[command(
    after_help = "Exit status: 0 done, 1 error, 2 wrong usage, 3 done but some recordings failed, 130 or 143 stopped."
)]
enum Command {
    /// Show how an input is read: its layout, its columns, a few rows, and what is ignored
    Inspect(inspect::InspectFlags),
    /// Transcribe recordings into a folder; the same command finishes a job that was stopped
    Transcribe(Box<job::TranscribeFlags>),
    /// Run a recipe, built in or your own, over recordings into a folder
    Run(Box<job::RunFlags>),
    /// Run SQL, from the argument, a file or standard input, or else in a shell
    Sql(sql::SqlFlags),
    /// Write a job's rows or a query's, with their audio, as a training set
    Export(Box<export::ExportFlags>),
    /// Write one HTML file about a job or a corpus: hours, faults, and clips to listen to and review
    Report(Box<report::ReportFlags>),
    /// Give some of a job's rows new values, from a table
    Correct(changes::CorrectFlags),
    /// Transcribe some of a job's rows again, in place, with another model
    Relabel(Box<changes::RelabelFlags>),
    /// Take recordings out of a job for good, with their rows
    Remove(changes::RemoveFlags),
    /// List a job's corrections, relabellings and removals
    History(changes::Folder),
    /// Take a correction or a relabelling back
    Undo(changes::UndoFlags),
    /// Fetch ONNX Runtime and the models ahead of time, and print what is in use
    Setup(Setup),
    /// Print the script that completes earrow's commands and flags in a shell
    Completions(generated::CompletionsFlags),
    /// Write a man page for earrow, and one for each of its commands
    Man(generated::ManFlags),
    /// Hand out the work of `--cluster` commands to executors
    #[cfg(feature = "cluster")]
    Scheduler(servers::SchedulerFlags),
    /// Work for a scheduler
    #[cfg(feature = "cluster")]
    Executor(servers::ExecutorFlags),
}

impl Command {
    fn threads(&self) -> Option<NonZeroUsize> {
        match self {
            Self::Transcribe(flags) => flags.machine.threads,
            Self::Run(flags) => flags.machine.threads,
            Self::Sql(flags) => flags.machine.threads,
            Self::Export(flags) => flags.machine.threads,
            Self::Relabel(flags) => flags.machine.threads,
            Self::Report(flags) => flags.machine.threads,
            _ => None,
        }
    }

    async fn run(self, console: &Console) -> Exit {
        match self {
            Self::Inspect(flags) => inspect::run(&flags),
            Self::Transcribe(flags) => job::transcribe(*flags, console).await,
            Self::Run(flags) => job::run(*flags, console).await,
            Self::Sql(flags) => sql::run(flags, console).await,
            Self::Export(flags) => export::run(*flags, console).await,
            Self::Report(flags) => report::run(*flags, console).await,
            Self::Correct(flags) => changes::correct(flags).await,
            Self::Relabel(flags) => changes::relabel(*flags, console).await,
            Self::Remove(flags) => changes::remove(flags, console).await,
            Self::History(folder) => changes::history(&folder),
            Self::Undo(flags) => changes::undo(flags).await,
            Self::Setup(flags) => Ok(setup::run(&flags).map(|()| DONE)?),
            Self::Completions(flags) => {
                Ok(generated::completions(&flags, Self::command()).map(|()| DONE)?)
            }
            Self::Man(flags) => Ok(generated::man(&flags, Self::command()).map(|()| DONE)?),
            #[cfg(feature = "cluster")]
            Self::Scheduler(flags) => servers::schedule(flags).await,
            #[cfg(feature = "cluster")]
            Self::Executor(flags) => servers::execute(flags, console).await,
        }
    }
}

/// Runs the `earrow` command with `arguments`, the program's name first, and gives its exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    run(arguments.into_iter().collect())
}

/// This is not generic, so that the commands are compiled here, and not again in each crate that calls [`main`].
fn run(arguments: Vec<OsString>) -> u8 {
    let command = match Command::try_parse_from(arguments) {
        Ok(command) => command,
        Err(usage) => {
            match redact(&usage.to_string()) {
                Cow::Borrowed(_) => drop(usage.print()),
                Cow::Owned(public) => stderr::console().say(public.trim_end()),
            }
            return usage.exit_code() as u8;
        }
    };
    let console = stderr::console().install();
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    if let Some(threads) = command.threads() {
        runtime.worker_threads(threads.get());
    }
    let exit = std::thread::scope(|scope| {
        let run =
            || runtime.enable_all().build().map_err(Error::from)?.block_on(command.run(&console));
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, run);
        thread.map_err(Error::from)?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    exit.unwrap_or_else(|Failure(error, status)| {
        console.say(format_args!("error: {error}"));
        status
    })
}
