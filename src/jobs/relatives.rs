//! Folders inside each other, which have the same files under other keys.

use super::log::{Log, Name};
use crate::storage::display_uri;

/// The shards of a job that are folders above or below one shard, and so may have its files.
pub struct Relatives(Vec<String>);

impl Relatives {
    pub fn of(shard: &str, log: &Log) -> Self {
        let is_related = |other: &&String| below(other, shard).or(below(shard, other)).is_some();
        Self(log.covered.keys().filter(is_related).cloned().collect())
    }

    /// The name under which the job has done `key` of `shard`, if it is a relative's.
    pub fn name_for(&self, shard: &str, key: &str, log: &Log) -> Option<Name> {
        let name_in = |other: &String| {
            let key = match below(other, shard) {
                Some(folder) => format!("{folder}/{key}"),
                None => key.strip_prefix(&below(shard, other)?)?.strip_prefix('/')?.to_owned(),
            };
            log.find(other, &key).map(|_| (other.clone(), key))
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
