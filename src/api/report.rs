//! Writing the report on a job or a corpus.

use std::path::PathBuf;

use indicatif::HumanBytes;

use super::job::Job;
use super::machine::Machine;
use super::monitor::Monitor;
use super::values::{flag, invalid_value};
use crate::error::{About, Error, Result};
use crate::files::replace_file;
use crate::jobs::{JOB_FOLDER, unique_id};
use crate::report::{self, Subject};
use crate::session::Session;
use crate::storage::{Depth, Location};

/// More clips would make a page of hundreds of megabytes.
const MOST_CLIPS: usize = 2000;

/// One HTML file about a job or a corpus, with its hours, its faults and clips to review: what `earrow report` writes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// A job's folder, or any other input, on which the recipe `audit` is then run.
    pub folder: String,
    /// The file to write.
    pub output: PathBuf,
    /// The most clips on the page. The default is 24.
    pub clips: usize,
    /// For a corpus: the recogniser that its texts are checked against. The default is `base`.
    pub model: Option<String>,
    /// For a corpus: its language. By default that is detected in each clip.
    pub language: Option<String>,
    /// For a corpus: only this many of its first recordings.
    pub limit: Option<u64>,
    /// The hardware and arithmetic to use.
    pub machine: Machine,
}

impl Report {
    /// A report on the job or the corpus `folder`, to be written to the file `output`.
    pub fn new(folder: impl Into<String>, output: impl Into<PathBuf>) -> Self {
        let (folder, output) = (folder.into(), output.into());
        Self {
            folder,
            output,
            clips: 24,
            model: None,
            language: None,
            limit: None,
            machine: Machine::default(),
        }
    }

    /// Refuses values that are out of range. The command calls these wrong usage.
    pub(crate) fn check(&self) -> Result<()> {
        match self.clips {
            ..=MOST_CLIPS => self.machine.check(false),
            clips => Err(invalid_value("clips", clips, format!("expected at most {MOST_CLIPS}"))),
        }
    }

    /// Writes the report, in place of any earlier file. With a `session`, it uses its threads and caches.
    pub async fn run(&self, session: Option<&Session>, monitor: &Monitor) -> Result<()> {
        self.check()?;
        let (session, output) = (self.machine.session(session)?, &self.output);
        let file = std::path::absolute(output)?;
        let parameters = [("model", &self.model), ("language", &self.language)];
        let parameters = Vec::from_iter(
            parameters
                .into_iter()
                .filter_map(|(name, value)| Some((name.to_owned(), value.clone()?))),
        );

        let mut subject = Subject { job: self.folder.clone(), corpus: None, clips: self.clips };
        let mut _scratch = None;
        if !self.is_job() {
            // An audit may take hours, so a wrong place for its result must show first.
            file.parent().map(std::fs::metadata).transpose().about(output.display())?;
            let scratch = _scratch.insert(tempfile::tempdir().about("a temporary folder")?);
            subject = Subject {
                job: scratch.path().join(unique_id()).display().to_string(),
                corpus: Some(self.folder.clone()),
                ..subject
            };
            let machine = Machine {
                precision: self.machine.precision,
                batch_size: self.machine.batch_size,
                ..Machine::default()
            };
            let audit = Job {
                parameters,
                limit: self.limit,
                machine,
                ..Job::new("audit", [&self.folder], &subject.job)
            };
            audit.run_unannounced(&session, monitor).await?;
        } else if let Some(name) =
            parameters.first().map(|(name, _)| &**name).or(self.limit.map(|_| "limit"))
        {
            return Err(Error::invalid(format!(
                "{} is for the report on a corpus, and {} is a job",
                flag(name),
                self.folder
            )));
        }
        let page = monitor
            .unless_stopped(report::report(&subject, session.context(), session.engine()))
            .await?;
        replace_file(&file, page.as_bytes()).about(output.display())?;
        tracing::info!("wrote {}, {}", output.display(), HumanBytes(page.len() as u64));
        Ok(())
    }

    /// What cannot be listed as a folder, such as a pattern or a file, is no job.
    fn is_job(&self) -> bool {
        let markers = Location::parse(&self.folder)
            .and_then(|folder| folder.join(JOB_FOLDER)?.join("commits")?.list(Depth::Children));
        markers.is_ok_and(|markers| !markers.is_empty())
    }
}
