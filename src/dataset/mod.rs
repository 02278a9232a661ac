//! Jobs: a recipe run over a corpus, part by part, into a folder that survives any kill.
//!
//! `docs/format.md` specifies the folder and the commit protocol.

mod blobs;
mod commit;
mod definition;
mod feed;
mod files;
mod job;
mod layout;
mod lineage;
mod log;
mod marker;
mod mix;
mod part;
mod plan;
mod progress;
mod publish;
mod recipe;
mod status;
mod tables;

pub use files::{scratch_file, unwritable};
pub use job::Job;
pub use layout::JobFolder;
pub use log::Log;
pub use marker::{Definition, unique_id};
pub use plan::{SRC_KEY, preview, storable};
pub use progress::{Progress, Summary, Tally};
pub use recipe::{Parameter, Recipe};
pub use status::Status;
pub use tables::{ALL as TABLE_FUNCTIONS, dataset, register, status};
