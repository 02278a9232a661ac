//! Where things are in a job's folder.

use crate::error::Result;
use crate::storage::Location;

/// The folder of a job's bookkeeping, which also marks the folder above it as a job's.
pub const JOB_FOLDER: &str = "_earrow";

/// The folders of a job's tables.
pub const TABLES: [&str; 3] = ["data", "status", "originals"];

/// The id that the file at `path` is named after, if it is a part's.
pub fn owner(path: &str) -> Option<&str> {
    let id = path.rsplit('/').next()?.strip_prefix("part-")?.split(['-', '.']).next()?;
    // Other programs call their Parquet files parts too.
    let is_ours = (path.ends_with(".parquet") || path.ends_with(".originals"))
        && uuid::Uuid::try_parse(id).is_ok();
    (is_ours || path.ends_with(".staged")).then_some(id)
}

/// Where the new values of corrections and relabellings are.
pub fn changes(folder: &Location) -> Result<Location> {
    folder.join(&format!("{JOB_FOLDER}/changes"))
}

pub fn commits(folder: &Location) -> Result<Location> {
    folder.join(&format!("{JOB_FOLDER}/commits"))
}

pub fn staging(folder: &Location) -> Result<Location> {
    folder.join(&format!("{JOB_FOLDER}/staging"))
}

/// The staged name of the file at `path`. Its suffix hides it from anyone who reads `**/*.parquet`.
pub fn staged_name(path: &str) -> String {
    format!("{}.staged", path.rsplit('/').next().unwrap_or(path))
}

/// Where the file that will be at `path` waits for its commit.
pub fn staged(folder: &Location, path: &str) -> Result<Location> {
    staging(folder)?.join(&staged_name(path))
}

/// Where models' results wait for their recording to be finished.
pub fn unfinished(folder: &Location) -> Result<Location> {
    folder.join(&format!("{JOB_FOLDER}/unfinished"))
}
