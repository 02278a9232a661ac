//! `earrow report`.

use std::path::PathBuf;

use clap::Args;

use super::flags::MachineFlags;
use super::signals::stoppable;
use super::status::{DONE, Exit, wrong_usage};
use crate::api::console::Console;
use crate::api::{Monitor, Report};

#[derive(Args)]
pub struct ReportFlags {
    /// A job's folder, or any other input, which is then audited
    #[arg(value_name = "DIR|INPUT")]
    folder: String,
    /// The file to write
    #[arg(short, long, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,
    /// The most clips to listen to and review
    #[arg(long, value_name = "N", default_value = "24")]
    clips: usize,
    /// The recogniser that the texts are checked against [default: base]
    #[arg(long, help_heading = "Corpus")]
    model: Option<String>,
    /// A code such as en [default: detected in each clip]
    #[arg(long, help_heading = "Corpus")]
    language: Option<String>,
    /// Only the first N recordings
    #[arg(long, value_name = "N", help_heading = "Corpus")]
    limit: Option<u64>,
    #[command(flatten)]
    pub machine: MachineFlags,
}

pub async fn run(flags: ReportFlags, console: &Console) -> Exit {
    let ReportFlags { folder, output, clips, model, language, limit, machine } = flags;
    let report = Report {
        clips,
        model,
        language,
        limit,
        machine: machine.parse()?,
        ..Report::new(folder, output)
    };
    report.check().map_err(wrong_usage)?;
    let monitor = Monitor::default();
    stoppable(report.run(None, &monitor), &monitor, console).await?;
    Ok(DONE)
}
