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
mod part;
mod plan;
mod progress;
mod publish;
mod recipe;
mod status;
mod tables;

pub use job::Job;
pub use layout::JobFolder;
pub use progress::{Progress, Summary, Tally};
pub use recipe::{Parameter, Recipe};
pub use tables::register;
