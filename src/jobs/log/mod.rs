//! A job's folder: its commit markers, its Parquet files, and the protocol that changes both.

mod blobs;
mod commit;
mod edits;
mod files;
mod marker;
mod paths;
mod publish;
mod replay;
mod results;
mod status;
mod survey;

pub use self::commit::Committer;
pub use self::edits::Edits;
pub use self::files::{Origin, SRC_KEY, Table, storable};
pub use self::marker::{
    Coverage, Definition, Hash, InputAmount, Marker, PartFile, StoredSchema, unique_id,
};
pub use self::paths::{JOB_FOLDER, unfinished};
pub use self::publish::{conclude, repair, wipe};
pub use self::replay::{LivePart, Log, RecordingId};
pub use self::results::{Processed, Results, ShardUpdates, read_spools};
pub use self::status::{Outcome, Status};
pub use self::survey::Survey;
