//! Jobs: a recipe run over a corpus, part by part, into a folder that survives any kill.
//!
//! `docs/format.md` specifies the folder and the commit protocol.

// Each uses only those listed after it.
pub mod changes;

mod run;

mod recipe;

pub mod layout;
mod tables;

mod log;

mod scratch;
mod task;

pub use self::layout::JobFolder;
#[cfg(feature = "cluster")]
pub use self::log::StoredSchema;
pub use self::log::marks::{CORRECTED, MODEL_TEXT};
pub use self::log::{
    Definition, JOB_FOLDER, Log, SRC_KEY, Status, save_blobs, storable, to_parquet, unique_id,
};
pub use self::recipe::{Parameter, Recipe};
pub use self::run::{
    FolderTotals, JobSpec, ProgressSnapshot, ProgressTracker, ROOT_KEY, is_job_output, preview,
    revise,
};
#[cfg(feature = "cluster")]
pub use self::run::{LogFollower, RunningJob};
pub use self::scratch::{scratch_file, unwritable};
#[cfg(feature = "cluster")]
pub use self::tables::is_plain_parquet;
pub use self::tables::{ALL as TABLE_FUNCTIONS, dataset, register, register_log, register_output};
pub use self::task::blocking;
