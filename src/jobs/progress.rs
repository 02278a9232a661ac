//! How far a job has come, for whoever watches it.

use std::time::{Duration, Instant};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::log::Log;
use super::marker::Amount;
use super::status::Status;

/// Shared between a job and its watcher.
#[derive(Debug, Default)]
pub struct Progress(Mutex<Option<Tally>>);

/// What this run has done.
#[derive(Clone, Debug)]
pub struct Tally {
    started: Instant,
    /// What it has committed.
    pub done: Amount,
    /// Of audio that a model has been over, in parts that are not committed yet.
    pub(super) seconds_heard: f64,
    /// The input that no earlier run has covered, if its size is known.
    pub(super) bytes_to_do: Option<u64>,
}

impl Progress {
    /// `None` until the work has begun.
    pub fn tally(&self) -> Option<Tally> {
        self.0.lock().clone()
    }

    pub(super) fn update(&self) -> MappedMutexGuard<'_, Tally> {
        let begin = || Tally {
            started: Instant::now(),
            done: Amount::default(),
            seconds_heard: 0.0,
            bytes_to_do: None,
        };
        MutexGuard::map(self.0.lock(), |tally| tally.get_or_insert_with(begin))
    }
}

impl Tally {
    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn audio_seconds(&self) -> f64 {
        self.done.seconds + self.seconds_heard.max(0.0)
    }

    /// Judged by bytes, since the length of audio that has not been opened is unknown.
    pub fn time_left(&self) -> Option<Duration> {
        let done = self.done.bytes as f64 * self.audio_seconds() / self.done.seconds;
        let left = (self.bytes_to_do? as f64 - done).max(0.0);
        Duration::try_from_secs_f64(self.elapsed().as_secs_f64() * left / done).ok()
    }
}

/// A job's folder after a run: the work of all runs, and this run's share.
pub struct Summary {
    pub ok: u64,
    pub empty: u64,
    pub failed: u64,
    pub rows: u64,
    pub this_run: Tally,
}

impl Summary {
    pub(super) fn new(log: &Log, progress: &Progress) -> Self {
        let recordings = || log.covered.values().flat_map(|shard| shard.values());
        let count = |status| {
            recordings().filter(|covered| covered.coverage.status == status).count() as u64
        };
        Self {
            ok: count(Status::Ok),
            empty: count(Status::Empty),
            failed: count(Status::Failed),
            rows: log.parts.values().flat_map(|part| &part.data).map(|file| file.rows).sum(),
            this_run: progress.update().clone(),
        }
    }
}
