//! Changing a job's rows: correcting, relabelling, removing, and undoing.

use std::sync::Arc;

use arrow::array::RecordBatch;
use indicatif::HumanCount;

use super::machine::Machine;
use super::monitor::Monitor;
use super::transcribe::Transcribe;
use crate::budget::Budget;
use crate::error::{Error, Result};
use crate::jobs::changes::{self, Editor, Fixes, History, Relabelling, Removal, Which};
use crate::session::Session;
use crate::sources::Resolver;

/// New values for some of a job's rows: what `earrow correct` applies.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Correct {
    /// The job's folder.
    pub folder: String,
    /// A table with `key` and the columns to change. An empty cell changes nothing.
    pub fixes: Corrections,
}

/// Where a table of corrections is.
#[derive(Clone, Debug)]
pub enum Corrections {
    /// In this CSV or TSV file.
    File(String),
    /// In memory.
    Rows(RecordBatch),
}

/// Transcribing some of a job's rows again, in place: what `earrow relabel` does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Relabel {
    /// The job's folder.
    pub folder: String,
    /// The SQL condition that chooses the rows.
    pub condition: String,
    /// A Whisper size, `parakeet`, or the repository or folder of a model.
    pub model: String,
    /// Names and values of decoding options, such as `beam_size`.
    pub decode_options: Vec<(String, String)>,
    /// The hardware and arithmetic to use.
    pub machine: Machine,
}

/// Taking recordings out of a job, with their rows: what `earrow remove` does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Remove {
    /// The job's folder.
    pub folder: String,
    /// The recordings to take out.
    pub which: Which,
}

/// Taking a correction or a relabelling back: what `earrow undo` does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Undo {
    /// The job's folder.
    pub folder: String,
    /// The change's number in the [`History`]. The default is the latest that is in force.
    pub change: Option<usize>,
}

fn open(folder: &str, machine: &Machine, session: Option<&Session>) -> Result<(Editor, Session)> {
    let session = machine.session(session)?;
    Ok((Editor::open(folder, session.engine(), session.settings())?, session))
}

impl Correct {
    /// The corrections `fixes` for the job in `folder`.
    pub fn new(folder: impl Into<String>, fixes: Corrections) -> Self {
        Self { folder: folder.into(), fixes }
    }

    /// Applies all of them or none, and gives the number of rows that have changed.
    pub async fn run(&self, session: Option<&Session>) -> Result<u64> {
        let (editor, session) = open(&self.folder, &Machine::default(), session)?;
        let fixes = match &self.fixes {
            Corrections::File(path) => Fixes::read(path, &session.engine().resolver)?,
            Corrections::Rows(rows) => Fixes::of(rows)?,
        };
        editor.correct(fixes).await.inspect(|&rows| match rows {
            0 => tracing::info!("nothing to change: the rows have these values already"),
            _ => tracing::info!("corrected {} rows of {}", HumanCount(rows), self.folder),
        })
    }
}

impl Relabel {
    /// A relabelling with the default options.
    pub fn new(
        folder: impl Into<String>,
        condition: impl Into<String>,
        model: impl Into<String>,
    ) -> Self {
        let (folder, condition, model) = (folder.into(), condition.into(), model.into());
        Self { folder, condition, model, decode_options: Vec::new(), machine: Machine::default() }
    }

    /// Refuses bad values. The command calls these wrong usage.
    pub(crate) fn check(&self) -> Result<()> {
        if self.decode_options.iter().any(|(name, _)| name == "timestamps") {
            return Err(Error::invalid(
                "relabelled rows get the timestamps that the job has; leave that option out",
            ));
        }
        Transcribe { decode_options: self.decode_options.clone(), ..Transcribe::default() }
            .check()?;
        self.machine.check(false)
    }

    /// Relabels the rows in one commit, and gives their number. If it is stopped, running it again takes up the
    /// model's results so far.
    pub async fn run(&self, session: Option<&Session>, monitor: &Monitor) -> Result<u64> {
        self.check()?;
        let (editor, _session) = open(&self.folder, &self.machine, session)?;
        let Self { condition, model, decode_options: options, .. } = self.clone();
        let rows =
            editor.relabel(&Relabelling { condition, model, options }, monitor.row_counter()).await;
        monitor.end_progress();
        rows.inspect(|&rows| match rows {
            0 => tracing::info!(
                "nothing to relabel: no row meets the condition, or all have been relabelled so"
            ),
            _ => tracing::info!("relabelled {} rows of {}", HumanCount(rows), self.folder),
        })
    }
}

impl Remove {
    /// The removal of these recordings from the job in `folder`.
    pub fn new(folder: impl Into<String>, which: Which) -> Self {
        Self { folder: folder.into(), which }
    }

    /// Finds the recordings, and if there are any, removes them unless `agree` gives an error. Gives what is removed.
    pub async fn run(
        &self,
        session: Option<&Session>,
        agree: impl FnOnce(&Removal) -> Result<()>,
    ) -> Result<Removal> {
        let (editor, _session) = open(&self.folder, &Machine::default(), session)?;
        let removal = editor.plan_removal(&self.which).await?;
        if !removal.recordings.is_empty() {
            agree(&removal)?;
        }
        editor.remove(&self.which, &removal).await?;
        match removal.recordings.len() as u64 {
            0 => tracing::info!("nothing to remove"),
            count => {
                tracing::info!("removed {} recordings from {}", HumanCount(count), self.folder)
            }
        }
        Ok(removal)
    }
}

impl Undo {
    /// The undoing of the latest correction or relabelling of the job in `folder`.
    pub fn new(folder: impl Into<String>) -> Self {
        Self { folder: folder.into(), change: None }
    }

    /// Takes the change back, and gives its number.
    pub async fn run(&self, session: Option<&Session>) -> Result<usize> {
        let (editor, _session) = open(&self.folder, &Machine::default(), session)?;
        editor
            .undo(self.change)
            .await
            .inspect(|number| tracing::info!("change {number} of {} is undone", self.folder))
    }
}

impl History {
    /// The history of the job in `folder`. It blocks while it reads that.
    pub fn of(folder: &str) -> Result<Self> {
        changes::history(folder, &Arc::new(Resolver::new(Budget::usual())))
    }
}
