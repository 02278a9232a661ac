//! `earrow correct`, `relabel`, `remove`, `history` and `undo`.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Float64Array, RecordBatch, StringArray, TimestampSecondArray, UInt64Array,
};
use clap::Args;

use super::decoding::DecodingFlags;
use super::flags::MachineFlags;
use super::print::to_stdout;
use super::signals::stoppable;
use super::status::{DONE, Exit, wrong_usage};
use crate::api::console::Console;
use crate::api::{Correct, Corrections, History, Monitor, Relabel, Removal, Remove, Undo, Which};
use crate::error::{About, Error, Result};
use crate::report::text::table;

#[derive(Args)]
pub struct Folder {
    /// The job's folder
    #[arg(value_name = "DIR")]
    folder: String,
}

#[derive(Args)]
pub struct CorrectFlags {
    #[command(flatten)]
    job: Folder,
    /// A CSV or TSV table with key and the columns to change, such as text, speaker and keep
    fixes: String,
}

#[derive(Args)]
pub struct RelabelFlags {
    #[command(flatten)]
    job: Folder,
    /// The rows for which this SQL condition holds
    #[arg(long = "where", value_name = "CONDITION")]
    condition: String,
    /// A Whisper size, parakeet, or the repository or folder of a model
    #[arg(long)]
    model: String,
    #[command(flatten, next_help_heading = "Decoding")]
    decoding: DecodingFlags,
    #[command(flatten)]
    pub machine: MachineFlags,
}

#[derive(Args)]
pub struct RemoveFlags {
    #[command(flatten)]
    job: Folder,
    /// The recordings that have a row for which this SQL condition holds
    #[arg(long = "where", value_name = "CONDITION", required_unless_present = "missing")]
    condition: Option<String>,
    /// The recordings whose files are gone
    #[arg(long, conflicts_with = "condition")]
    missing: bool,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

#[derive(Args)]
pub struct UndoFlags {
    #[command(flatten)]
    job: Folder,
    /// The change's number in `earrow history` [default: the latest correction or relabelling]
    #[arg(long, value_name = "N")]
    change: Option<usize>,
}

pub async fn correct(flags: CorrectFlags) -> Exit {
    Correct::new(flags.job.folder, Corrections::File(flags.fixes)).run(None).await?;
    Ok(DONE)
}

pub async fn relabel(flags: RelabelFlags, console: &Console) -> Exit {
    let usual = Relabel::new(flags.job.folder, flags.condition, flags.model);
    let relabel =
        Relabel { decode_options: flags.decoding.0, machine: flags.machine.parse()?, ..usual };
    relabel.check().map_err(wrong_usage)?;
    let monitor = Monitor::default();
    stoppable(relabel.run(None, &monitor), &monitor, console).await?;
    Ok(DONE)
}

pub async fn remove(flags: RemoveFlags, console: &Console) -> Exit {
    let agree = |removal: &Removal| {
        console.say(format_args!("this removes {removal}"));
        if flags.yes {
            return Ok(());
        }
        console.say("It cannot be undone. Go on? [y/N]");
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer).about("standard input")?;
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => Err(Error::invalid("nothing is removed; answer y, or pass --yes")),
        }
    };
    let which = flags.condition.clone().map_or(Which::Missing, Which::Where);
    Remove::new(&flags.job.folder, which).run(None, agree).await?;
    Ok(DONE)
}

pub async fn undo(flags: UndoFlags) -> Exit {
    Undo { change: flags.change, ..Undo::new(flags.job.folder) }.run(None).await?;
    Ok(DONE)
}

pub fn history(job: &Folder) -> Exit {
    let History { changes, unmatched } = History::of(&job.folder)?;
    if changes.is_empty() {
        return Ok(to_stdout("no changes\n").map(|()| DONE)?);
    }
    let times = TimestampSecondArray::from_iter_values(changes.iter().map(|change| change.time));
    show([
        ("change", counts(changes.iter().map(|change| change.number as u64))),
        ("time", Arc::new(times.with_timezone_utc())),
        ("command", texts(changes.iter().map(|change| Some(change.command)))),
        ("rows", counts(changes.iter().map(|change| change.rows))),
        ("state", texts(changes.iter().map(|change| Some(change.state)))),
        ("what", texts(changes.iter().map(|change| Some(&*change.description)))),
    ])?;
    if !unmatched.is_empty() {
        to_stdout(
            "\nThese corrections no longer match, since no row has their stretch of audio:\n",
        )?;
        show([
            ("change", counts(unmatched.iter().map(|fix| fix.number as u64))),
            ("key", texts(unmatched.iter().map(|fix| Some(&*fix.key)))),
            ("tstart", Arc::new(unmatched.iter().map(|fix| fix.tstart).collect::<Float64Array>())),
            ("tend", Arc::new(unmatched.iter().map(|fix| fix.tend).collect::<Float64Array>())),
            ("text", texts(unmatched.iter().map(|fix| fix.text.as_deref()))),
        ])?;
    }
    Ok(DONE)
}

fn counts(values: impl Iterator<Item = u64>) -> ArrayRef {
    Arc::new(UInt64Array::from_iter_values(values))
}

fn texts<'a>(values: impl Iterator<Item = Option<&'a str>>) -> ArrayRef {
    Arc::new(values.collect::<StringArray>())
}

fn show<const N: usize>(columns: [(&str, ArrayRef); N]) -> Result<()> {
    let rows = RecordBatch::try_from_iter(columns)?;
    to_stdout(&table(&rows.schema(), &[rows], usize::MAX)?)
}
