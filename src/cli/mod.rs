//! The command line: flags, progress and printing.

mod changes;
mod command;
mod decoding;
mod export;
mod flags;
mod generated;
mod help;
mod inspect;
mod job;
mod print;
mod report;
#[cfg(feature = "cluster")]
mod servers;
mod setup;
mod shell;
mod signals;
mod sql;
mod status;
mod stderr;

pub use self::command::main;
