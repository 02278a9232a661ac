//! The command line: flags, progress and printing.

mod console;
mod export;
mod flags;
mod job;
mod print;
mod setup;
mod sql;

use std::ffi::OsString;

use clap::Parser;

use self::console::Console;
use self::flags::Command;
use crate::error::Result;

const DONE: u8 = 0;
const ERROR: u8 = 1;
const SOME_FAILED: u8 = 3;

/// Runs the `earrow` command with `arguments`, the program's name first, and gives its exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let command = match Command::try_parse_from(arguments) {
        Ok(command) => command,
        Err(usage) => {
            let _ = usage.print();
            return usage.exit_code() as u8;
        }
    };
    let console = Console::install();
    run(command, &console).unwrap_or_else(|error| {
        console.say(format_args!("error: {error}"));
        ERROR
    })
}

fn run(command: Command, console: &Console) -> Result<u8> {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    if let Some(threads) = command.threads() {
        runtime.worker_threads(threads.get());
    }
    runtime.enable_all().build()?.block_on(async {
        match command {
            Command::Transcribe(flags) => job::transcribe(flags, console).await,
            Command::Run(flags) => job::run(flags, console).await,
            Command::Export(flags) => export::run(flags, console).await,
            Command::Sql(flags) => sql::run(flags, console).await,
            Command::Setup(flags) => setup::run(&flags),
        }
    })
}
