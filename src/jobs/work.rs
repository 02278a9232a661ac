//! What a run takes on, and what one part of it is given.

use std::collections::BTreeMap;

use super::changes::{self, Marks};
use super::log::{Log, Name};
use super::marker::{Coverage, Hash};
use super::status::{Outcome, Status};
use crate::sources::record::Record;

/// A recording to be done.
#[derive(Clone)]
pub struct Pending {
    pub record: Record,
    /// Of its audio file, unless the recording before it has the same.
    pub bytes: u64,
    pub position: u64,
    pub marks: Marks,
    /// Of the file that holds its audio, before that is decoded.
    pub file_stamp: Option<Hash>,
    /// How the log covered it when it was chosen. It is only committed if that still holds.
    pub replaces: Option<Coverage>,
    /// Whether that result would do. Only a recipe that combines recordings is given such a one.
    pub is_settled: bool,
    /// The name that it had before it was moved.
    pub moved_from: Option<Name>,
}

impl Pending {
    pub fn coverage(&self, outcome: &Outcome) -> Coverage {
        let (Marks { stamp, sides }, Outcome { status, crc32, .. }) = (self.marks, outcome);
        let (fingerprint, sound) = (Hash(self.record.fingerprint()), changes::sound(&self.record));
        let file = self.file_stamp.filter(|_| crc32.is_none() && self.file_stamp != stamp);
        Coverage { status: *status, fingerprint, stamp, sound, crc32: *crc32, file, sides }
    }
}

/// The input of one part.
#[derive(Default)]
pub struct Work {
    pub recordings: Vec<Pending>,
    /// The shards that end with this part, and their stamps.
    pub finished: BTreeMap<String, Hash>,
    /// Damage that was reported and is no longer there, and rows that an earlier job has withdrawn.
    pub mended: Vec<Name>,
    /// Recordings that were read whole and found unchanged: how they are covered, and their new stamps.
    pub touched: Vec<(Name, Coverage, Hash)>,
}

impl Work {
    pub fn is_empty(&self) -> bool {
        self.recordings.is_empty()
            && self.finished.is_empty()
            && self.mended.is_empty()
            && self.touched.is_empty()
    }
}

/// Which recordings a run takes on.
#[derive(Clone, Copy, Default)]
pub struct Selection {
    /// Only the input's first recordings, whether or not they are done.
    pub limit: Option<u64>,
    pub retry_failed: bool,
    /// All of them in one part, done or not.
    pub whole: bool,
}

impl Selection {
    /// The number of recordings in `shard`, if `log` shows that with this `stamp` it need not even be opened.
    pub fn count_if_finished(&self, log: &Log, shard: &str, stamp: Option<u64>) -> Option<u64> {
        let covered = || log.covered.get(shard).into_iter().flat_map(|keys| keys.values());
        let is_unchanged = *log.finished.get(shard)? == Hash(stamp?);
        (is_unchanged && !self.whole && covered().all(|covered| self.may_stand(&covered.coverage)))
            .then(|| covered().count() as u64)
    }

    /// Whether an earlier result is kept, provided that its recording has not changed.
    pub fn may_stand(&self, coverage: &Coverage) -> bool {
        !(self.retry_failed && coverage.status == Status::Failed)
    }
}
