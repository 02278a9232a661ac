//! Folders inside each other, which have the same files under other keys.

use crate::jobs::log::{Log, RecordingId};
use crate::storage::display_uri;

/// The shards of a job that are folders above or below one shard, and so may have its files.
pub struct NestedFolders(Vec<String>);

impl NestedFolders {
    pub fn of(shard: &str, log: &Log) -> Self {
        let is_related = |other: &&String| below(other, shard).or(below(shard, other)).is_some();
        Self(log.covered.keys().filter(is_related).cloned().collect())
    }

    /// The name under which the job has done `key` of `shard`, if it did so as part of one of these folders.
    pub fn name_for(&self, shard: &str, key: &str, log: &Log) -> Option<RecordingId> {
        let name_in = |other: &String| {
            let key = match below(other, shard) {
                Some(folder) => format!("{folder}/{key}"),
                None => key.strip_prefix(&below(shard, other)?)?.strip_prefix('/')?.to_owned(),
            };
            (log.find(other, &key).is_some() || log.history.is_removed(other, &key))
                .then(|| (other.clone(), key))
        };
        self.0.iter().find_map(name_in)
    }
}

/// The path from the folder `outer` to `inner`, as a key has it.
fn below(outer: &str, inner: &str) -> Option<String> {
    inner.strip_prefix(outer)?.strip_prefix('/')?;
    let (outer, inner) = (display_uri(outer), display_uri(inner));
    Some(inner.strip_prefix(&outer)?.trim_start_matches(['/', '\\']).replace('\\', "/"))
}
