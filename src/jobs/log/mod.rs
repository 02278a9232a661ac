//! A job's folder: its commit markers, its Parquet files, and the protocol that changes both.

mod anchor;
mod blobs;
mod change;
mod commit;
mod edits;
mod files;
mod hash;
mod history;
mod layer;
mod marker;
pub mod marks;
mod overlay;
mod parts;
mod paths;
mod publish;
mod replay;
mod results;
mod rewrite;
mod status;
mod survey;

pub use self::anchor::{Anchor, NAME, RowId};
pub use self::blobs::save as save_blobs;
pub use self::change::{Action, Change, Tombstone, Tombstones};
pub use self::commit::Committer;
pub use self::edits::Edits;
pub use self::files::{Origin, SRC_KEY, Table, read_whole, storable, to_parquet};
pub use self::hash::{Hash, unique_id};
pub use self::history::{RecordingId, Standing};
pub use self::layer::Layer;
pub use self::marker::{
    Coverage, Definition, InputAmount, Marker, PartFile, PartFiles, StoredSchema,
};
pub use self::overlay::{Match, Overlay};
pub use self::parts::{IsKept, Tables};
pub use self::paths::{JOB_FOLDER, unfinished};
pub use self::publish::{conclude, delete_old_changes, repair, wipe};
pub use self::replay::Log;
pub use self::results::{Processed, Results, ShardUpdates, read_spools};
pub use self::rewrite::Rewrite;
pub use self::status::{Outcome, Status};
pub use self::survey::Survey;
