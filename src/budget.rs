//! How `--memory` is divided. What no share here has, an eighth, is for the program itself, its
//! buffers, and a job's account of its recordings.

use indicatif::HumanBytes;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::error::Error;

/// The bytes of `--memory`. Its methods give the share of each use.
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

    /// The share of queries and models together. Sorts, joins and aggregates have what the models leave.
    pub fn queries_and_models(self) -> usize {
        self.0 / 4 * 3
    }

    /// The share of models' weights and batches.
    pub fn models(self) -> usize {
        self.0 / 8 * 5
    }

    /// The share of cached audio, encoded and decoded. The rest goes to disk and is read back from the page cache, which
    /// costs so little that more would gain nothing.
    pub fn caches(self) -> usize {
        (self.0 / 16).min(256 << 20)
    }

    /// The share of the samples that a function is working on, and so the limit for one clip.
    pub fn clips(self) -> usize {
        self.0 / 16
    }

    /// The limit for any one buffer of rows.
    pub fn buffer(self) -> usize {
        (self.0 / 32).min(128 << 20)
    }

    /// The limit for one page of a Parquet file, which is held up to three times over while it is decoded.
    pub fn page(self) -> usize {
        self.0 / 4
    }

    /// The limit for one side field, inflated and parsed.
    pub fn field(self) -> usize {
        (self.0 / 16).min(256 << 20)
    }

    /// The limit for a manifest's text, which is held while its rows are read.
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
