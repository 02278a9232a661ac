//! `earrow report`.

use std::path::PathBuf;

use clap::Args;
use indicatif::HumanBytes;

use super::flags::Machine;
use super::{Host, Outcome};
use crate::error::{About, Result};
use crate::files::replace_file;

#[derive(Args)]
pub struct Flags {
    /// A job's folder
    #[arg(value_name = "DIR")]
    folder: String,
    /// The file to write
    #[arg(short, long, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,
}

pub async fn run(Flags { folder, output }: Flags, host: &Host) -> Result<Outcome> {
    let session = host.session(&Machine::default())?;
    let page = crate::report::report(&folder, session.context(), session.engine());
    let page = host.unless_stopped(page).await?;
    replace_file(&std::path::absolute(&output)?, page.as_bytes()).about(output.display())?;
    host.console.say(format_args!("wrote {}, {}", output.display(), HumanBytes(page.len() as u64)));
    Ok(Outcome::default())
}
