//! Where things are in a job's folder.

use crate::error::Result;
use crate::storage::Location;

/// The folder of a job's bookkeeping, which also marks the folder above it as a job's.
pub const JOB_FOLDER: &str = "_earrow";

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
