//! Jobs: a recipe run over a corpus, part by part, into a folder that survives any kill.
//!
//! `docs/format.md` specifies the folder and the commit protocol.

mod blobs;
mod changes;
mod commit;
mod definition;
mod done;
mod feed;
mod files;
mod follower;
mod job;
mod layout;
mod lineage;
mod log;
mod marker;
mod mix;
mod moves;
mod notes;
mod part;
mod plan;
mod progress;
mod publish;
mod recipe;
mod relatives;
mod roots;
mod running;
mod sides;
mod status;
mod survey;
mod tables;
mod work;

pub use files::{Table, scratch_file, unwritable};
pub use follower::Follower;
pub use job::Job;
pub use layout::JobFolder;
pub use log::{JOB_FOLDER, Log};
pub use marker::{Definition, PartFile, StoredSchema, unique_id};
pub use plan::{SRC_KEY, preview, storable};
pub use progress::{Progress, Summary, Tally};
pub use recipe::{Parameter, Recipe};
pub use roots::ROOT_KEY;
pub use running::{Running, blocking};
pub use status::Status;
pub use survey::Survey;
pub use tables::{ALL as TABLE_FUNCTIONS, dataset, register, status};
