//! What an archive holds, whatever its format.

use std::sync::{Arc, OnceLock};

use itertools::Itertools;

use crate::error::{Error, Result};
use crate::storage::compression::Compression;
use crate::storage::extent::Extent;
use crate::storage::store::Meta;

const MAX_MEMBER_BYTES: u64 = 64 << 30;

/// A file in an archive.
#[derive(Clone)]
pub struct Member {
    /// The file's path in the archive, without a leading `./` or `/`.
    pub name: String,
    /// Where its bytes start in the decompressed archive.
    pub offset: u64,
    pub size: u64,
}

/// Where an archive stops making sense. Everything before it is sound.
pub struct Damage {
    pub why: String,
    /// Whether it is inside the last member, and not in a header after it.
    pub in_last_member: bool,
}

/// An open archive, with the index of its members.
pub struct Archive {
    pub uri: Arc<str>,
    /// The size and stamp of the archive's own file.
    meta: Meta,
    pub compression: Option<Compression>,
    /// The members, in the order in which they are stored. A name may occur several times.
    pub members: Vec<Member>,
    pub damage: Option<Damage>,
    /// The whole archive, decompressed.
    pub(super) bytes: Extent,
    /// The positions in `members`, sorted by name. A scan in order never needs them.
    by_name: OnceLock<Vec<usize>>,
}

impl Archive {
    /// The archive in `bytes`, before a format's reader has added its members.
    pub fn new(uri: Arc<str>, meta: Meta, bytes: Extent, compression: Option<Compression>) -> Self {
        Self {
            uri,
            meta,
            compression,
            members: Vec::new(),
            damage: None,
            bytes,
            by_name: OnceLock::new(),
        }
    }

    /// The position of the first member called `name`.
    pub fn find(&self, name: &str) -> Option<usize> {
        let name_at = |at: &usize| self.members[*at].name.as_str();
        let by_name =
            self.by_name.get_or_init(|| (0..self.members.len()).sorted_by_key(name_at).collect());
        let first = by_name.partition_point(|at| name_at(at) < name);
        by_name.get(first).copied().filter(|at| name_at(at) == name)
    }

    /// Refuses the member at position `at` if it is too large, or if the archive is damaged inside it.
    pub fn check(&self, at: usize) -> Result<()> {
        if self.members[at].size > MAX_MEMBER_BYTES {
            let limit = MAX_MEMBER_BYTES >> 30;
            return Err(Error::data(format!("larger than the limit of {limit} GiB for a member")));
        }
        match &self.damage {
            Some(damage) if damage.in_last_member && at + 1 == self.members.len() => {
                Err(Error::data(&damage.why))
            }
            _ => Ok(()),
        }
    }

    /// The size of the member at position `at`, with the archive's own stamp.
    pub fn member_meta(&self, at: usize) -> Meta {
        Meta { size: self.members[at].size, ..self.meta }
    }

    /// The bytes of the member at position `at`.
    pub fn open(&self, at: usize) -> Extent {
        self.bytes.slice(self.members[at].offset, self.members[at].size)
    }
}
