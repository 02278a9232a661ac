//! How `--memory` is divided. What no share here has, an eighth, is for the program itself, its
//! buffers, and a job's account of its recordings.

use indicatif::HumanBytes;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::error::Error;

/// Bytes, in all.
#[derive(Clone, Copy, Debug)]
pub struct Budget(pub usize);

impl Budget {
    /// Three quarters of the machine's memory, or of what a container or batch system allows the process.
    pub fn usual() -> Self {
        let mut system = System::new();
        system.refresh_memory();
        let allowed = sysinfo::get_current_pid().ok().and_then(|own| {
            let only = ProcessesToUpdate::Some(&[own]);
            system.refresh_processes_specifics(only, false, ProcessRefreshKind::nothing());
            Some(system.process(own)?.cgroup_limits()?.total_memory)
        });
        let known = allowed.into_iter().chain([system.total_memory()]).filter(|&bytes| bytes > 0);
        Self(known.min().map_or(4 << 30, |bytes| bytes as usize / 4 * 3))
    }

    /// Sorts, joins and aggregates have whatever of this the models do not take.
    pub fn queries_and_models(self) -> usize {
        self.0 / 4 * 3
    }

    /// Weights and working memory.
    pub fn models(self) -> usize {
        self.0 / 8 * 5
    }

    /// Encoded and decoded audio. The rest goes to disk and is read back from the page cache, which
    /// costs so little that more would gain nothing.
    pub fn caches(self) -> usize {
        (self.0 / 16).min(256 << 20)
    }

    /// The samples of the rows that a function is working on, and so also those of one clip.
    pub fn clips(self) -> usize {
        self.0 / 16
    }

    /// Any one buffer of rows.
    pub fn buffer(self) -> usize {
        (self.0 / 32).min(128 << 20)
    }

    /// One page of a Parquet file, which is held up to three times over while it is decoded.
    pub fn page(self) -> usize {
        self.0 / 4
    }

    /// One side field, inflated and parsed.
    pub fn field(self) -> usize {
        (self.0 / 16).min(256 << 20)
    }

    /// A manifest's text, which is held while its rows are read.
    pub fn manifest(self) -> usize {
        self.0 / 4
    }
}

/// The refusal of something, called `what`, that takes `bytes` where there is `room` for less.
pub fn too_large(what: &str, bytes: usize, room: usize) -> Error {
    let [bytes, room] = [bytes, room].map(|bytes| HumanBytes(bytes as u64));
    Error::data(format!(
        "{what} takes {bytes}, over the limit of {room}; slice it, or raise --memory and pass --retry-failed"
    ))
}
