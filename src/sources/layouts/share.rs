//! Dividing a corpus between processes that do not talk to each other.

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::shard::Shard;
use crate::sources::record::Entry;

/// One of several shares, which together have each recording once. A recording's share depends on
/// nothing but names, so it stays the same as a corpus grows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Share {
    /// Which share this is, from 0.
    pub index: u64,
    /// How many shares there are.
    pub of: u64,
}

impl Share {
    pub const ALL: Self = Self { index: 0, of: 1 };

    /// Whether every recording of `shard` is in this share.
    pub fn has_all_of(self, shard: &dyn Shard) -> bool {
        self == Self::ALL || (!shard.has_loose_files() && self.has_name(shard.name()))
    }

    /// Whether any recording of `shard` may be in this share.
    pub fn has_some_of(self, shard: &dyn Shard) -> bool {
        shard.has_loose_files() || self.has_all_of(shard)
    }

    /// Whether `entry` is in this share. Segments of one file stay together, so that it is decoded once.
    pub fn has(self, shard: &dyn Shard, entry: &Entry) -> bool {
        let file = || entry.audio_file().unwrap_or_else(|| entry.key.clone());
        self.has_all_of(shard) || (shard.has_loose_files() && self.has_name(&file()))
    }

    fn has_name(self, name: &str) -> bool {
        XxHash3_64::oneshot(name.as_bytes()) % self.of == self.index
    }
}
