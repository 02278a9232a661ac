//! Models' results for long recordings that are not finished.
//!
//! A recording is committed whole, so its models' results are saved on the way. A run after a kill takes
//! those in place of the calls. They are only a shortcut: losing them costs time, and nothing else.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use itertools::Itertools;
use parking_lot::Mutex;
use twox_hash::XxHash3_128;

use crate::error::Result;
use crate::jobs::log::{unfinished, unique_id};
use crate::storage::{Depth, Location, unless_missing};

/// The length, in seconds, from which a recording's results are saved.
pub const LONG_SECONDS: f64 = 300.0;

/// A call's result, under a name that stands for the function, its arguments and its audio.
pub type SavedResult = (String, ArrayRef);

/// The files of saved results in a job's folder. Each is some Arrow streams of one column and one row.
pub struct SavedResults {
    folder: Location,
    job_id: String,
    /// The files of each recording, by the start of their names.
    files: Mutex<HashMap<String, Vec<Location>>>,
}

impl SavedResults {
    /// Lists those of the job in `folder`, and deletes those of any job that it has replaced.
    pub fn open(folder: &Location, job_id: &str) -> Result<Self> {
        let (folder, mut files) = (unfinished(folder)?, HashMap::<_, Vec<_>>::new());
        for file in folder.list(Depth::Children)? {
            match file.name.rsplit_once('-').filter(|(owner, _)| owner.starts_with(job_id)) {
                Some((owner, _)) => files.entry(owner.into()).or_default().push(file.location),
                None => file.location.delete()?,
            }
        }
        Ok(Self { folder, job_id: job_id.into(), files: Mutex::new(files) })
    }

    pub fn is_empty(&self) -> bool {
        self.files.lock().is_empty()
    }

    fn owner(&self, shard: &str, key: &str) -> String {
        format!("{}-{:032x}", self.job_id, XxHash3_128::oneshot([shard, key].join("\0").as_bytes()))
    }

    /// What has been saved of a recording. A damaged file is passed over.
    pub fn read(&self, shard: &str, key: &str) -> Result<Vec<SavedResult>> {
        let (files, mut results) =
            (self.files.lock().get(&self.owner(shard, key)).cloned(), Vec::new());
        for file in files.iter().flatten() {
            let bytes = unless_missing(file.read())?.unwrap_or_default();
            let mut rest = verified(&bytes).unwrap_or_default();
            while let Ok(stream) = StreamReader::try_new(&mut rest, None) {
                let named = |batch: RecordBatch| {
                    (batch.schema().field(0).name().clone(), Arc::clone(batch.column(0)))
                };
                results.extend(stream.map_while(|batch| batch.ok().map(named)));
            }
        }
        Ok(results)
    }

    /// Adds `results` to what has been saved of a recording.
    pub fn write(&self, shard: &str, key: &str, results: Vec<SavedResult>) -> Result<()> {
        let mut bytes = Vec::new();
        for result in results {
            let batch = RecordBatch::try_from_iter([result])?;
            let mut stream = StreamWriter::try_new(&mut bytes, batch.schema_ref())?;
            stream.write(&batch).and_then(|()| stream.finish())?;
        }
        bytes.extend(XxHash3_128::oneshot(&bytes).to_le_bytes());
        let owner = self.owner(shard, key);
        let file = self.folder.join(&format!("{owner}-{}", unique_id()))?;
        self.files.lock().entry(owner).or_default().push(file.clone());
        file.create(&bytes).map(drop)
    }

    /// Deletes what has been saved of some `recordings`, which are committed. Each is a shard and a key.
    pub fn delete<'a>(&self, recordings: impl Iterator<Item = (&'a str, &'a str)>) -> Result<()> {
        let recordings = recordings.take_while(|_| !self.is_empty());
        let files =
            recordings.filter_map(|(shard, key)| self.files.lock().remove(&self.owner(shard, key)));
        files.flatten().collect_vec().iter().try_for_each(Location::delete)
    }
}

/// A file's content without the hash at its end, if that is right.
fn verified(bytes: &[u8]) -> Option<&[u8]> {
    let (content, hash) = bytes.split_last_chunk()?;
    (XxHash3_128::oneshot(content).to_le_bytes() == *hash).then_some(content)
}
