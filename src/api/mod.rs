//! The typed API for jobs, changes to them, exports and reports. The command and the Python package both call it.
//!
//! Each operation is a struct of options with a `run` method. Its fields are the command's flags,
//! and its errors name them as flags. What an operation has to say, it logs through `tracing`.

mod changes;
pub(crate) mod console;
mod export;
mod inspect;
mod job;
mod machine;
mod monitor;
mod report;
mod transcribe;
pub(crate) mod values;

pub use tokio_util::sync::CancellationToken;

pub use self::changes::{Correct, Corrections, Relabel, Remove, Undo};
pub use self::export::{AudioFormat, Export, ExportFormat, ExportSummary};
pub use self::inspect::Inspection;
pub use self::job::{Job, JobSummary};
pub use self::machine::Machine;
pub use self::monitor::{Monitor, Progress};
pub use self::report::Report;
pub use self::transcribe::{Transcribe, Vad};
pub use crate::export::Split;
pub use crate::jobs::changes::{Entry as HistoryEntry, History, Removal, Unmatched, Which};
pub use crate::nn::Precision;
