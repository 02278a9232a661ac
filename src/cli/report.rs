//! `earrow report`.

use std::path::PathBuf;

use clap::Args;

use super::status::{DONE, Exit};
use crate::api::{Monitor, Report};

#[derive(Args)]
pub struct ReportFlags {
    /// A job's folder
    #[arg(value_name = "DIR")]
    folder: String,
    /// The file to write
    #[arg(short, long, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,
}

pub async fn run(flags: ReportFlags) -> Exit {
    Report::new(flags.folder, flags.output).run(None, &Monitor::default()).await?;
    Ok(DONE)
}
