//! What a run hands to the committer.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Seek;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;

use super::hash::Hash;
use super::history::RecordingId;
use super::marker::{Coverage, InputAmount};
use super::status::Outcome;
use crate::error::Result;

/// The content of one commit.
#[derive(Default)]
pub struct Results {
    pub recordings: Vec<Processed>,
    /// Arrow streams of the recipe's rows. They may also hold rows of failed and of other recordings.
    pub spools: Vec<Arc<File>>,
    pub updates: ShardUpdates,
}

/// A recording that the recipe has been run on.
pub struct Processed {
    pub outcome: Outcome,
    /// What the marker will record of it.
    pub coverage: Coverage,
    /// How the log covered it when it was chosen. It is only committed if that still holds.
    pub replaces: Option<Coverage>,
    /// Its shard and key before it was moved.
    pub moved_from: Option<RecordingId>,
    /// Its share of the input's bytes, for showing progress.
    pub bytes: u64,
    /// The seconds of its audio that progress has counted ahead of the commit.
    pub seconds_heard: f64,
}

/// What reading the input has shown, apart from the recordings to process.
#[derive(Default)]
pub struct ShardUpdates {
    /// The shards that have been read to their ends, and their stamps.
    pub finished: BTreeMap<String, Hash>,
    /// Results to remove: reports of damage that is gone, and rows that an input job has withdrawn.
    pub obsolete: Vec<RecordingId>,
    /// Recordings that were read whole and found unchanged: how they are covered, and their new stamps.
    pub touched: Vec<(RecordingId, Coverage, Hash)>,
}

impl ShardUpdates {
    pub fn is_empty(&self) -> bool {
        self.finished.is_empty() && self.obsolete.is_empty() && self.touched.is_empty()
    }
}

impl Results {
    pub fn amount(&self) -> InputAmount {
        InputAmount {
            recordings: self.recordings.len() as u64,
            seconds: self.recordings.iter().filter_map(|done| done.outcome.seconds).sum(),
            bytes: self.recordings.iter().map(|done| done.bytes).sum(),
        }
    }
}

/// Passes each batch in `spools` to `take`.
pub fn read_spools(
    spools: &[Arc<File>],
    mut take: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    for spool in spools {
        let mut spool = spool.as_ref();
        spool.rewind()?;
        StreamReader::try_new_buffered(spool, None)?.try_for_each(|batch| take(batch?))?;
    }
    Ok(())
}
