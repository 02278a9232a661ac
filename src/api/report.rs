//! Writing the report on a job.

use std::path::PathBuf;

use indicatif::HumanBytes;

use super::machine::Machine;
use super::monitor::Monitor;
use crate::error::{About, Result};
use crate::files::replace_file;
use crate::session::Session;

/// One HTML file about a job, with its hours, failures and clips to listen to: what `earrow report` writes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The job's folder.
    pub folder: String,
    /// The file to write.
    pub output: PathBuf,
}

impl Report {
    /// A report on the job in `folder`, to be written to the file `output`.
    pub fn new(folder: impl Into<String>, output: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), output: output.into() }
    }

    /// Writes the report, in place of any earlier file. With a `session`, it uses its threads and caches.
    pub async fn run(&self, session: Option<&Session>, monitor: &Monitor) -> Result<()> {
        let (session, output) = (Machine::default().session(session)?, &self.output);
        let page = crate::report::report(&self.folder, session.context(), session.engine());
        let page = monitor.unless_stopped(page).await?;
        replace_file(&std::path::absolute(output)?, page.as_bytes()).about(output.display())?;
        tracing::info!("wrote {}, {}", output.display(), HumanBytes(page.len() as u64));
        Ok(())
    }
}
