//! What a run takes on, and what one part of it is given.

use super::changes::{self, ChangeHashes};
use crate::jobs::log::{Coverage, Hash, Log, RecordingId, ShardUpdates, Status};
use crate::sources::record::Record;

/// A recording to be done.
#[derive(Clone)]
pub struct Pending {
    pub record: Record,
    /// The size of its audio file, or 0 if the recording before it has the same file.
    pub bytes: u64,
    pub position: u64,
    pub hashes: ChangeHashes,
    /// The stamp of its audio's file, taken before the file is decoded.
    pub file_stamp: Option<Hash>,
    /// How the log covered it when it was chosen. It is only committed if that still holds.
    pub replaces: Option<Coverage>,
    /// Whether its earlier result is still valid. Only a recipe that combines recordings is given such
    /// recordings.
    pub is_up_to_date: bool,
    /// The name that it had before it was moved.
    pub moved_from: Option<RecordingId>,
}

impl Pending {
    /// What a marker records of this recording. `crc32` is the checksum of its audio's file.
    pub fn coverage(&self, status: Status, crc32: Option<u32>) -> Coverage {
        let ChangeHashes { stamp, sides } = self.hashes;
        let (fingerprint, sound) = (Hash(self.record.fingerprint()), changes::sound(&self.record));
        let file = self.file_stamp.filter(|_| crc32.is_none() && self.file_stamp != stamp);
        Coverage { status, fingerprint, stamp, sound, crc32, file, sides }
    }
}

/// The input of one part.
#[derive(Default)]
pub struct Work {
    pub recordings: Vec<Pending>,
    pub updates: ShardUpdates,
}

/// Which recordings a run takes on.
#[derive(Clone, Copy, Default)]
pub struct RunScope {
    /// Only the input's first recordings, whether or not they are done.
    pub limit: Option<u64>,
    pub retry_failed: bool,
    /// Whether all recordings go in one part, done or not, as a recipe that combines them needs.
    pub whole: bool,
}

impl RunScope {
    /// The number of recordings in `shard`, if `log` shows that with this `stamp` it need not even be opened.
    pub fn count_if_finished(&self, log: &Log, shard: &str, stamp: Option<u64>) -> Option<u64> {
        let covered = || log.covered.get(shard).into_iter().flat_map(|keys| keys.values());
        let is_unchanged = *log.finished.get(shard)? == Hash(stamp?);
        (is_unchanged && !self.whole && covered().all(|covered| self.keeps(&covered.coverage)))
            .then(|| covered().count() as u64)
    }

    /// Whether an earlier result is kept, provided that its recording has not changed.
    pub fn keeps(&self, coverage: &Coverage) -> bool {
        !(self.retry_failed && coverage.status == Status::Failed)
    }
}
